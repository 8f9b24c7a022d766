"""The Python side of the kernel. Every shape is checked here before a pointer is passed, and every token id there."""

import ctypes
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_float, c_int64, c_void_p
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate
from typing import TypeVar

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.model.engines.base import Engine, Logits, Step, Tokens
from interp.model.engines.fused import build, structures
from interp.model.engines.fused.structures import (
    LAYER_PARAMETERS,
    OTHER_PARAMETERS,
    Action,
    KernelTap,
    Place,
    Status,
    address,
    place,
)
from interp.model.engines.optimiser import ADAM_EPS, CLIP_EPS, AdamW, State
from interp.model.positions import COLUMN_GAIN, column_steps, fixed_bias, rotary_angles
from interp.model.spec import LAYERNORM_EPS, ModelSpec
from interp.model.weights import Weights, count_parameters
from interp.task.encoded import Labels
from interp.task.layout import Layout

_ACTIVATIONS = ("relu", "gelu", "silu")
_WIDEST_VECTOR = 16
# Below this many multiplications, a part of a batch is not worth a thread of its own.
_WORK_PER_THREAD = 1e7

Ids = Int[Tensor, "problem position"]
_Share = TypeVar("_Share")


@dataclass(frozen=True)
class _Part:
    """One thread's rows of a batch, and room for their loss and gradient."""

    rows: range
    loss: c_float
    gradient: Float[Tensor, "parameter"]
    address: c_void_p  # of the gradient


class FusedEngine(Engine):
    name = "fused"
    holds_whole_batches = False

    def __init__(self, spec: ModelSpec, layout: Layout, device: str, seed: int = 0) -> None:
        super().__init__(spec, layout, device, seed)
        self._size, self._length = count_parameters(self.parameters), layout.length
        sizes = [parameter.size for parameter in self.parameters.values()]
        self._starts = dict(zip(self.parameters, accumulate(sizes, initial=0), strict=False))
        self._hint_labels = layout.longest.count_hint_labels(spec.hint)

    @classmethod
    def obstacle(cls, spec: ModelSpec, layout: Layout, device: str) -> str | None:
        if device != "cpu":
            return f"runs on the CPU, not on {device}"
        if isinstance(found := build.library(), build.Unavailable):
            return found.reason
        return None

    @cached_property
    def kernel(self) -> ctypes.CDLL:
        found = build.library()
        assert isinstance(found, ctypes.CDLL)
        return found

    def __getstate__(self) -> dict[str, object]:
        """A copy makes pointers of its own."""
        return {name: value for name, value in vars(self).items() if name not in ("kernel", "_model", "_tables")}

    @cached_property
    def _tables(self) -> tuple[Tensor | None, ...]:
        """What `_model` points to: where each layer's parameters start, rotary turns, and the scores' bias."""
        spec, length, turns = self.spec, self.layout.length, None
        places = [[self._start(f"blocks.{layer}.{name}") for name in LAYER_PARAMETERS] for layer in range(spec.layers)]
        if spec.positions == "rotary":
            angles = rotary_angles(length, spec.d_head)
            turns = torch.stack([angles.cos(), angles.sin()], dim=-1).float()
        steps = column_steps(self.layout, length) if spec.positions == "columns" else None
        return torch.tensor(places), turns, fixed_bias(spec, self.layout, length), steps

    @cached_property
    def _model(self) -> structures.Model:
        spec, vocabulary = self.spec, self.layout.own_vocabulary
        return structures.Model(
            *(self._size, spec.layers, spec.heads, spec.d_model, spec.d_mlp, vocabulary, self._hint_labels),
            *(spec.causal, _ACTIVATIONS.index(spec.activation), *map(self._start, OTHER_PARAMETERS)),
            *(None if table is None else table.data_ptr() for table in self._tables),
            *(self._length, COLUMN_GAIN, LAYERNORM_EPS),
        )

    def _start(self, name: str) -> int:
        return self._starts.get(name, -1)

    def forward(self, weights: Weights, tokens: Tokens, labels: Labels | None, first: int) -> Logits:
        seeds, problems, length = tokens.shape
        flat = torch.cat([weights[name].detach().flatten(1) for name in self.parameters], dim=1).float()
        out = torch.empty(seeds, problems, max(0, length - first), self.layout.own_vocabulary, dtype=torch.float32)
        for seed in range(seeds):
            logits = KernelTap(place(self.spec.layers), Action.READ, out[seed], range(first, length))
            self.run(flat[seed], tokens[seed], None if labels is None else labels[seed], [logits])
        return out

    def choices(self, weights: Float[Tensor, "parameter"], tokens: Ids, first: int) -> Int[Tensor, "problem query"]:
        """The likeliest next tokens. No logits are held, so it takes any number of problems at once."""
        positions = range(first, tokens.shape[1])
        chosen = torch.empty(len(tokens), len(positions), 1, dtype=torch.float32)
        tap = KernelTap(place(self.spec.layers), Action.CHOOSE, chosen, positions)
        self.run(weights, tokens, self.labels(tokens), [tap])
        return chosen[..., 0].long()

    def run(
        self,
        weights: Float[Tensor, "parameter"],
        tokens: Ids,
        labels: Ids | None,
        taps: Sequence[KernelTap],
        start: int = -1,
        position: int = 0,
    ) -> None:
        """A forward pass, as far as its taps read. Those at one place are applied in their order.

        It begins to compute at the place `start` and at `position`. Taps must put in what it needs from before those.
        """
        spec, (problems, length) = self.spec, tokens.shape
        reads = [tap for tap in taps if tap.action in (Action.READ, Action.CHOOSE)]
        wanted, end = [at for tap in reads for at in tap.positions], max(tap.place for tap in reads)
        first, taps = min(wanted, default=length), [tap for tap in taps if tap.place <= end]
        tokens, labels = self._checked(tokens, labels, length, first)
        checked = (structures.Tap * len(taps))(
            *(tap.structure(problems, length, self._width_at(tap.place), spec.heads) for tap in taps)
        )
        if spec.causal and all(tap.pattern is None for tap in taps):
            length = max(wanted) + 1
        asked = structures.Pass(ctypes.addressof(checked), len(taps), start, end, min(position, first))
        model, pointer = byref(self._model), self._pointer(weights)

        def run(rows: range) -> int:
            return self.kernel.run(model, pointer, byref(_batch(tokens, labels, rows, length, first)), byref(asked))

        self._check(_in_threads(run, self._shared_out(problems, length)))

    def _width_at(self, number: int) -> int:
        if number == place(self.spec.layers):
            return self.layout.own_vocabulary
        if not 0 <= number < place(self.spec.layers):
            raise ValueError(f"The model has no place {number}.")
        return self.spec.d_mlp if number % len(Place) == Place.NEURONS else self.spec.d_model

    def _gradient(self, weights: c_void_p, tokens: Ids, labels: Ids | None, first: int, parts: list[_Part]) -> float:
        """Gives the mean next-token loss from position `first` on, and leaves its gradient in the first part."""
        problems, length = tokens.shape[0], tokens.shape[1] - 1
        tokens, labels = self._checked(tokens, labels, length, first)
        model, weight = byref(self._model), c_float(1 / (problems * (length - first)))

        def run(part: _Part) -> int:
            batch = _batch(tokens, labels, part.rows, length, first)
            return self.kernel.gradient(model, weights, byref(batch), weight, byref(part.loss), part.address)

        self._check(_in_threads(run, parts))
        for part in parts[1:]:
            parts[0].gradient.add_(part.gradient)
        return sum(part.loss.value for part in parts)

    def training_step(self, state: State, first: int) -> Step:
        """A step is short, and leaves Python's own code out of the cache. So all that can be is made ready here."""
        by_seed = list(zip(state.weights, state.momentum, state.variance, strict=True))
        pointers = [[self._pointer(tensor) for tensor in tensors] for tensors in by_seed]
        loss_sums, parts_for = state.loss_sum.numpy(), cache(self._parts)

        def step(tokens: Tokens, labels: Labels | None, optimiser: AdamW) -> None:
            state.step += 1
            settings = structures.Update(
                *(optimiser.rate, optimiser.beta1, optimiser.beta2, optimiser.weight_decay, optimiser.clip),
                *(CLIP_EPS, ADAM_EPS, 1 - optimiser.beta1**state.step, 1 - optimiser.beta2**state.step),
            )
            parts = parts_for(*tokens.shape[1:])
            for seed, (weights, *moments) in enumerate(pointers):
                own_labels = None if labels is None else labels[seed]
                loss_sums[seed] += self._gradient(weights, tokens[seed], own_labels, first, parts)
                with optimiser.sparing_the_frozen(by_seed[seed][0], parts[0].gradient):
                    self.kernel.update(byref(settings), c_int64(self._size), weights, *moments, parts[0].address)

        return step

    def _checked(self, tokens: Ids, labels: Ids | None, length: int, first: int) -> tuple[Ids, Ids | None]:
        if not 0 <= first < length <= self._length:
            raise ValueError(f"Cannot predict from position {first} of {length}; the model has {self._length}.")
        if (None if labels is None else labels.shape) != (tokens.shape if self._hint_labels else None):
            raise ValueError("A hinted model needs a label for each token, and any other needs none.")
        return _ids(tokens), None if labels is None else _ids(labels)

    def _check(self, statuses: list[int]) -> None:
        if Status.UNKNOWN_ID in statuses:
            raise IndexError(f"Token ids must be from 0 to {self.layout.own_vocabulary - 1}.")
        if any(statuses):
            raise MemoryError("The fused engine ran out of memory.")

    def _pointer(self, flat: Tensor) -> c_void_p:
        if flat.shape != (self._size,):
            raise ValueError(f"The model has {self._size:,} parameters, not {tuple(flat.shape)}.")
        return address(flat)

    def _shared_out(self, problems: int, length: int) -> list[range]:
        """A batch's rows, shared among torch's threads in whole vectors."""
        threads = min(torch.get_num_threads(), int(problems * length * self._size / _WORK_PER_THREAD))
        size = _WIDEST_VECTOR * max(1, math.ceil(problems / max(1, threads) / _WIDEST_VECTOR))
        return [range(problems)[start : start + size] for start in range(0, problems, size)]

    def _parts(self, problems: int, tokens_each: int) -> list[_Part]:
        shares = self._shared_out(problems, tokens_each - 1)
        gradients = [torch.empty(self._size, dtype=torch.float32) for _ in shares]
        return [_Part(rows, c_float(), room, address(room)) for rows, room in zip(shares, gradients, strict=True)]


def _batch(tokens: Ids, labels: Ids | None, rows: range, length: int, first: int) -> structures.Batch:
    of_labels = None if labels is None else labels.data_ptr()
    return structures.Batch(tokens.data_ptr(), of_labels, rows.start, rows.stop, tokens.shape[1], length, first)


def _ids(ids: Ids) -> Ids:
    if ids.dtype == torch.int64 and ids.is_cpu and ids.is_contiguous():
        return ids
    if ids.is_floating_point():
        raise ValueError("Token ids must be whole numbers.")
    return ids.to("cpu", torch.int64).contiguous()


@cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor()


# A forked child inherits the pool but not its threads, and would wait for them for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)


def _in_threads(run: Callable[[_Share], int], shares: Sequence[_Share]) -> list[int]:
    """ctypes lets go of Python's lock during a call, so the shares really run side by side."""
    others = [_helpers().submit(run, share) for share in shares[1:]]
    return [*map(run, shares[:1]), *(other.result() for other in others)]
