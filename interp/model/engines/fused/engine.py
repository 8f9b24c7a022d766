"""The Python side of the kernel. Every shape and token id is checked here, before a pointer is passed."""

import ctypes
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_float, c_int64, c_void_p
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.model.engines.base import Engine, Logits, Step, Tokens
from interp.model.engines.fused import build
from interp.model.engines.optimiser import ADAM_EPS, CLIP_EPS, AdamW, State
from interp.model.positions import COLUMN_GAIN, column_steps, fixed_bias, rotary_angles
from interp.model.spec import LAYERNORM_EPS, ModelSpec
from interp.model.weights import HINT, Weights, count_parameters
from interp.task.hints import NO_LABEL, Labels, label_count
from interp.task.layout import Layout

_ACTIVATIONS = ("relu", "gelu", "silu")
_LAYER_PARAMETERS = (
    *("ln1.w", "ln1.b", "attn.W_Q", "attn.W_K", "attn.W_V", "attn.W_O", "attn.b_Q", "attn.b_K", "attn.b_V", "attn.b_O"),
    *("ln2.w", "ln2.b", "mlp.W_in", "mlp.b_in", "mlp.W_out", "mlp.b_out", "attn.b_columns"),
)
_OTHER_PARAMETERS = ("embed.W_E", "pos_embed.W_pos", HINT, "ln_final.w", "ln_final.b", "unembed.W_U")
_WIDEST_VECTOR = 16
# Below this many multiplications, a part of a batch is not worth a thread of its own.
_WORK_PER_THREAD = 1e7


Ids = Int[Tensor, "problem position"]


class _Model(ctypes.Structure):
    """As in kernel.h, like the two below."""

    _fields_ = [
        *((name, c_int64) for name in ("layers", "heads", "d_model", "d_mlp", "vocabulary", "hint_labels")),
        *((name, c_int64) for name in ("causal", "activation")),
        *((name, c_int64) for name in _OTHER_PARAMETERS),
        *((name, c_void_p) for name in ("layer", "turns", "fixed_bias", "column_steps")),
        ("bias_stride", c_int64),
        ("column_gain", c_float),
        ("epsilon", c_float),
    ]


class _Batch(ctypes.Structure):
    _fields_ = [
        ("tokens", c_void_p),
        ("labels", c_void_p),
        *((name, c_int64) for name in ("problems", "stride", "length", "first")),
    ]


class _Update(ctypes.Structure):
    _fields_ = [
        *((name, c_float) for name in ("rate", "beta1", "beta2", "weight_decay", "clip", "clip_epsilon", "epsilon")),
        *((name, c_float) for name in ("momentum_correction", "variance_correction")),
    ]


@dataclass(frozen=True)
class _Inputs:
    """Checked and contiguous. It keeps alive what a `_Batch` points to."""

    tokens: Ids
    labels: Ids | None
    length: int
    first: int

    def batch(self, rows: slice) -> _Batch:
        tokens, labels = self.tokens[rows], None if self.labels is None else self.labels[rows].data_ptr()
        return _Batch(tokens.data_ptr(), labels, len(tokens), tokens.shape[1], self.length, self.first)


class FusedEngine(Engine):
    name = "fused"

    def __init__(self, spec: ModelSpec, layout: Layout, device: str, seed: int = 0) -> None:
        super().__init__(spec, layout, device, seed)
        self._size = count_parameters(self.parameters)
        self._hint_labels = label_count(spec.hint, layout.longest)

    @classmethod
    def obstacle(cls, spec: ModelSpec, layout: Layout, device: str) -> str | None:
        if device != "cpu":
            return f"runs on the CPU, not on {device}"
        if isinstance(found := build.library(), build.Unavailable):
            return found.reason
        return None

    @classmethod
    def advice(cls, device: str, training: bool) -> str | None:
        """A missing compiler matters only to training. A build that computes wrongly is always worth telling of."""
        if device != "cpu" or not isinstance(found := build.library(), build.Unavailable):
            return None
        if not (training or found.is_faulty):
            return None
        fix = (
            "Take flags such as -ffast-math out of INTERP_CFLAGS and CC, or set CC to GCC or Clang"
            if found.is_faulty
            else "Install GCC or Clang (apt install gcc; xcode-select --install)"
        )
        return (
            f"The fused engine {found.reason}. Another engine is used, which is right but several times slower. "
            f"{fix}. To train without this note, give --engine stacked."
        )

    def _kernel(self) -> ctypes.CDLL:
        found = build.library()
        assert isinstance(found, ctypes.CDLL)
        return found

    def __getstate__(self) -> dict[str, object]:
        """A copy makes pointers of its own."""
        return {name: value for name, value in vars(self).items() if name not in ("_model", "_tables")}

    @cached_property
    def _tables(self) -> tuple[Tensor | None, ...]:
        """What `_model` points to: where each layer's parameters start, rotary turns, and the scores' bias."""
        spec, length, turns = self.spec, self.layout.length, None
        places = [[self._start(f"blocks.{layer}.{name}") for name in _LAYER_PARAMETERS] for layer in range(spec.layers)]
        if spec.positions == "rotary":
            angles = rotary_angles(length, spec.d_head)
            turns = torch.stack([angles.cos(), angles.sin()], dim=-1).float()
        steps = column_steps(self.layout, length) if spec.positions == "columns" else None
        return torch.tensor(places), turns, fixed_bias(spec, self.layout, length), steps

    @cached_property
    def _model(self) -> _Model:
        spec = self.spec
        return _Model(
            *(
                spec.layers,
                spec.heads,
                spec.d_model,
                spec.d_mlp,
                self.layout.own_vocabulary,
                self._hint_labels,
                spec.causal,
            ),
            _ACTIVATIONS.index(spec.activation),
            *map(self._start, _OTHER_PARAMETERS),
            *(None if table is None else table.data_ptr() for table in self._tables),
            *(self.layout.length, COLUMN_GAIN, LAYERNORM_EPS),
        )

    @cached_property
    def _starts(self) -> dict[str, int]:
        sizes = [parameter.size for parameter in self.parameters.values()]
        return dict(zip(self.parameters, accumulate(sizes, initial=0), strict=False))

    def _start(self, name: str) -> int:
        return self._starts.get(name, -1)

    def forward(self, weights: Weights, tokens: Tokens, labels: Labels | None, first: int) -> Logits:
        seeds, problems, length = tokens.shape
        flat = torch.cat([weights[name].detach().flatten(1) for name in self.parameters], dim=1).float()
        out = torch.empty(seeds, problems, max(0, length - first), self.layout.own_vocabulary, dtype=torch.float32)
        for seed in range(seeds):
            inputs = self._checked(tokens[seed], None if labels is None else labels[seed], length, first)
            self._logits_of_one(flat[seed], inputs, out[seed])
        return out

    def _logits_of_one(self, weights: Float[Tensor, "parameter"], inputs: _Inputs, out: Tensor) -> None:
        def run(_: int, rows: slice) -> int:
            batch = inputs.batch(rows)
            return self._kernel().logits(byref(self._model), self._pointer(weights), byref(batch), _address(out[rows]))

        _in_threads(run, self._parts(len(out), inputs.length))

    def gradient(
        self, weights: Float[Tensor, "parameter"], tokens: Ids, first: int, labels: Ids | None = None
    ) -> tuple[float, Float[Tensor, "parameter"]]:
        """The mean next-token loss of whole sequences from position `first` on, and its gradient."""
        problems, length = len(tokens), tokens.shape[1] - 1
        inputs, parts = self._checked(tokens, labels, length, first), self._parts(problems, length)
        weight = c_float(1 / (problems * (length - first)))
        losses = [c_float(0) for _ in parts]
        gradients = [torch.zeros(self._size, dtype=torch.float32) for _ in parts]

        def run(part: int, rows: slice) -> int:
            batch, outputs = inputs.batch(rows), (byref(losses[part]), self._pointer(gradients[part]))
            return self._kernel().add_gradient(
                byref(self._model), self._pointer(weights), byref(batch), weight, *outputs
            )

        _in_threads(run, parts)
        return sum(loss.value for loss in losses), sum(gradients[1:], start=gradients[0])

    def training_step(self, state: State, first: int) -> Step:
        by_seed = list(zip(state.weights, state.momentum, state.variance, strict=True))
        loss_sums = state.loss_sum.numpy()

        def step(tokens: Tokens, labels: Labels | None, optimiser: AdamW) -> None:
            state.step += 1
            settings = _Update(
                *(optimiser.rate, optimiser.beta1, optimiser.beta2, optimiser.weight_decay, optimiser.clip),
                *(CLIP_EPS, ADAM_EPS, 1 - optimiser.beta1**state.step, 1 - optimiser.beta2**state.step),
            )
            for seed, tensors in enumerate(by_seed):
                loss, gradient = self.gradient(
                    tensors[0], tokens[seed], first, None if labels is None else labels[seed]
                )
                pointers = map(self._pointer, (*tensors, gradient))
                with optimiser.sparing_the_frozen(tensors[0], gradient):
                    self._kernel().update(byref(settings), c_int64(self._size), *pointers)
                loss_sums[seed] += loss

        return step

    def _checked(self, tokens: Ids, labels: Ids | None, length: int, first: int) -> _Inputs:
        if not 0 <= first < length <= self.layout.length:
            raise ValueError(f"Cannot predict from position {first} of {length}; the model has {self.layout.length}.")
        if (None if labels is None else labels.shape) != (tokens.shape if self._hint_labels else None):
            raise ValueError("A hinted model needs a label for each token, and any other needs none.")
        labels = None if labels is None else _ids(labels, NO_LABEL, self._hint_labels)
        return _Inputs(_ids(tokens, 0, self.layout.own_vocabulary), labels, length, first)

    def _pointer(self, flat: Tensor) -> c_void_p:
        if flat.shape != (self._size,):
            raise ValueError(f"The model has {self._size:,} parameters, not {tuple(flat.shape)}.")
        return _address(flat)

    def _parts(self, problems: int, length: int) -> list[slice]:
        """A batch's rows, shared among torch's threads in whole vectors."""
        threads = min(torch.get_num_threads(), int(problems * length * self._size / _WORK_PER_THREAD))
        size = _WIDEST_VECTOR * max(1, math.ceil(problems / max(1, threads) / _WIDEST_VECTOR))
        return [slice(start, start + size) for start in range(0, problems, size)]


def _address(floats: Tensor) -> c_void_p:
    if floats.dtype != torch.float32 or not floats.is_cpu or not floats.is_contiguous():
        raise ValueError("The kernel takes contiguous float32 tensors on the CPU.")
    return c_void_p(floats.data_ptr())


def _ids(ids: Ids, lowest: int, count: int) -> Ids:
    if ids.is_floating_point():
        raise ValueError("Token ids must be whole numbers.")
    ids = ids.long().contiguous()
    values = ids.numpy()  # which finds the ends of a small array several times sooner
    if values.min(initial=lowest) < lowest or values.max(initial=lowest) >= count:
        raise IndexError(f"Token ids must be from {lowest} to {count - 1}.")
    return ids


@cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor()


# A forked child inherits the pool but not its threads, and would wait for them for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)


def _in_threads(run: Callable[[int, slice], int], parts: list[slice]) -> None:
    """ctypes lets go of Python's lock during a call, so the parts really run side by side."""
    others = [_helpers().submit(run, number, rows) for number, rows in enumerate(parts) if number]
    statuses = [run(0, parts[0])] if parts else []
    if any(statuses + [other.result() for other in others]):
        raise MemoryError("The fused engine ran out of memory.")
