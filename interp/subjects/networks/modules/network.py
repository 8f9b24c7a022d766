"""A plain torch module, as a network."""

import copy
from collections.abc import Callable

import torch
from torch.nn import Module

from interp.errors import InputError, shorten
from interp.subjects.budget import Budget
from interp.subjects.networks.adapter import Adapter
from interp.subjects.networks.changes import Fingerprint, module_fingerprint
from interp.subjects.networks.modules.adapter import Call, ModuleAdapter, Named, plain_call
from interp.subjects.networks.network import Network
from interp.task import sampling
from interp.task.layout import Layout
from interp.task.problems import Problems

# A sample holds about this many weights times problems, unless a user asks for more: half a minute of one core.
_USUAL_WORK, _LEAST_PROBLEMS = 6e10, 200


def budget_for(module: Module) -> Budget:
    weights = max(1, sum(weight.numel() for weight in module.parameters()))
    return Budget(per_sample=max(_LEAST_PROBLEMS, int(_USUAL_WORK / weights)))


class ModuleNetwork(Network):
    has_users_layout = True

    def __init__(
        self,
        name: str,
        layout: Layout,
        module: Module,
        named: Named,
        call_of: Callable[[Module], Call] = plain_call,
        prefix: int = 0,
    ) -> None:
        examples = layout.inputs(sampling.uniform_among(layout.arithmetic, layout.digits, 20, layout.has_usual_shape))
        try:
            self._adapter = ModuleAdapter(module, call_of(module), examples, named, prefix)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"On the tokens {examples[0].tolist()}, the module raised {type(error).__name__}: "
                f"{shorten(error, 200)}. Check the layout's digits and ids, and that it takes tokens alone."
            ) from error
        super().__init__(name, layout, self._adapter.anatomy)
        self.config, self.budget = {}, budget_for(module)
        self._opened_with, self._as_opened = (named, call_of, prefix), module_fingerprint(module)
        if max(layout.digit_tokens) >= self.anatomy.vocabulary:
            raise InputError(f"The module has logits for only {self.anatomy.vocabulary} tokens. Correct digit_tokens.")

    def _change_length(self, digits: int) -> None:
        """A module does not say how many positions it has, so it is tried."""
        super()._change_length(digits)
        largest = self.arithmetic.base**digits - 1
        tokens = self.layout.inputs(
            Problems.of([(largest, largest if self.arithmetic.operation == "add" else 0)], digits, self.arithmetic)
        )
        try:
            self.logits(tokens, tokens.shape[1] - 1)
        except Exception as error:
            raise InputError(
                f"At {digits} digits, {self.name} raised {type(error).__name__}: {shorten(error, 200)}. Ask for fewer."
            ) from error

    @property
    def changes(self) -> Fingerprint | None:
        now = module_fingerprint(self.model)
        return None if now == self._as_opened else now

    @property
    def adapter(self) -> Adapter:
        return self._adapter

    @property
    def model(self) -> Module:
        return self._adapter.module

    @torch.no_grad()
    def untrained(self) -> Network:
        """How it began is not known. A copy with each weight's entries shuffled has its scale, and nothing learned."""
        shuffled, rng = copy.deepcopy(self.model), sampling.generator(0)
        for weight in shuffled.parameters():
            weight.copy_(weight.flatten()[torch.randperm(weight.numel(), generator=rng)].view_as(weight))
        return ModuleNetwork("untrained", self.layout, shuffled, *self._opened_with)
