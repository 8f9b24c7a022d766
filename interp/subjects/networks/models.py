"""The networks that have a model of their own: a live HookedTransformer, or a spec with its weights."""

from dataclasses import replace
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.model import edited, hooked
from interp.model.engines import find_engine
from interp.model.engines.fused.engine import FusedEngine
from interp.model.hooked import HookedTransformer
from interp.model.spec import ModelSpec
from interp.model.weights import Weights
from interp.subjects.networks.adapter import Adapter
from interp.subjects.networks.changes import Fingerprint, Watch, differences, hooked_parts_of, weights_of
from interp.subjects.networks.fused import FusedAdapter
from interp.subjects.networks.hooked import CodeAdapter, HookedAdapter, anatomy_of
from interp.subjects.networks.network import Network
from interp.subjects.networks.plain import PlainAdapter
from interp.subjects.networks.sites import Anatomy
from interp.task import sampling
from interp.task.encoded import Positions, Tokens
from interp.task.layout import Layout


def _fingerprint(model: HookedTransformer) -> Fingerprint:
    return weights_of(model) | hooked_parts_of(model)


class LentModel:
    """A HookedTransformer that a user may edit. A network shares it with its copies at other lengths.

    Whether it was edited decides which model answers, so it is read every time.
    """

    def __init__(self) -> None:
        self.adapter: HookedAdapter | None = None  # until the model is first asked for
        self._as_lent: Fingerprint = {}

    def lend(self, adapter: HookedAdapter) -> HookedAdapter:
        # Our engines run no hooks, so a global one is an edit even if it was there first.
        self.adapter, self._as_lent = adapter, _fingerprint(adapter.model) | {("hooks", "global"): ()}
        return adapter

    @property
    def changes(self) -> Fingerprint | None:
        """None while the model is as it was lent."""
        return differences(self._as_lent, _fingerprint(self.adapter.model)) if self.adapter else None

    @property
    def if_edited(self) -> HookedAdapter | None:
        return self.adapter if self.changes else None


class LiveNetwork(Network):
    """A HookedTransformer as it is, hooks and all."""

    has_users_layout = True

    def __init__(self, name: str, layout: Layout, model: HookedTransformer) -> None:
        self._adapter, self._watch = HookedAdapter(model), Watch(model, hooked_parts_of)
        super().__init__(name, layout, hooked.hint_of(model))
        self.config = hooked.config_of(model.cfg)
        while self.longest > layout.digits and layout.at_length(self.longest).length - 1 > self.config["n_ctx"]:
            self.longest -= 1

    @property
    def changes(self) -> Fingerprint | None:
        return self._watch.changes

    @property
    def adapter(self) -> Adapter:
        return self._adapter

    @property
    def model(self) -> HookedTransformer:
        return self._adapter.model

    def untrained(self) -> Network:
        return LiveNetwork("untrained", self.layout, hooked.untrained_like(self.model))


class SpecNetwork(Network):
    """A spec and its weights. An engine computes its answers, until a user edits `model`. Then that does."""

    trained_here = True

    def __init__(
        self,
        name: str,
        layout: Layout,
        spec: ModelSpec,
        weights: Weights,
        engine: str,
        device: str = "cpu",
        seed: int = 0,
    ) -> None:
        self.model_spec, self._weights, self._seed, self._own_layout = spec, weights, seed, layout
        self._lent = LentModel()
        self.config: dict[str, Any] = spec.config(layout)
        self._device, self._engine = device, find_engine(engine, spec, layout, device)(spec, layout, device, seed)
        adapter = FusedAdapter if isinstance(self._engine, FusedEngine) else PlainAdapter
        self._stored: Adapter = (
            self._hooked_adapter(device)
            if spec.edits
            else adapter(spec, layout, weights, anatomy_of(self.config), torch.device(device))
        )
        super().__init__(name, layout, spec.hint)
        self._stack_of_one = {name: weight.to(device)[None] for name, weight in weights.items()}
        self.longest, self.has_code = layout.longest.digits, bool(spec.edits)

    def _hooked_adapter(self, device: str = "cpu") -> HookedAdapter:
        """Around a new HookedTransformer with the stored weights."""
        spec, layout = self.model_spec, self._own_layout
        if not spec.edits:
            return HookedAdapter(hooked.with_weights(hooked.model_of(spec, layout), self._weights))
        built = edited.build(spec, layout, self._seed)
        built.load(self._weights)
        example = layout.encode(sampling.uniform(layout.task, 2))
        return CodeAdapter(hooked.placed(built.model, device), example, edited.is_causal(spec, layout))

    def _change_length(self, digits: int) -> None:
        super()._change_length(digits)
        self._engine = self._engine.at_length(digits)
        if isinstance(self._stored, PlainAdapter):
            self._stored = replace(self._stored, layout=self.layout)

    @property
    def changes(self) -> Fingerprint | None:
        return self._lent.changes

    @property
    def anatomy(self) -> Anatomy:
        return (self._lent.adapter or self._stored).anatomy

    @property
    def device(self) -> torch.device:
        return self.adapter.device if self.edited else self._stored.device

    @property
    def adapter(self) -> Adapter:
        return self._lent.if_edited or self._stored

    @property
    def model(self) -> HookedTransformer:
        return (self._lent.adapter or self._lent.lend(self._hooked_adapter())).model

    @property
    def weights(self) -> Weights:
        """A copy of the weights as they are now. A removed or tied one is listed only if an edit has changed it."""
        weights = self._weights
        if self.edited:
            now = hooked.all_weights(self.model)
            implied = hooked.complete(self.model, {"embed.W_E": now["embed.W_E"]}) if "embed.W_E" in now else {}
            weights = {
                name: weight
                for name, weight in now.items()
                if name in weights or not torch.equal(weight, implied.get(name, torch.zeros_like(weight)))
            }
        return {name: weight.detach().to("cpu", copy=True) for name, weight in weights.items()}

    def untrained(self) -> Network:
        return LiveNetwork("untrained", self.layout, hooked.untrained_like(self.model))

    @torch.no_grad()
    def _logits(self, tokens: Tokens, first: int, positions: Positions | None) -> Float[Tensor, "problem query token"]:
        if self.edited:
            return super()._logits(tokens, first, positions)
        return self._engine.logits(self._stack_of_one, tokens.to(self._device)[None], first)[0].cpu()

    def choices(self, tokens: Tokens, first: int, positions: Positions) -> Int[Tensor, "problem query"]:
        if isinstance(self._stored, FusedAdapter) and not self.edited:
            return self._stored.choices(tokens, first)
        return super().choices(tokens, first, positions)
