"""The structures and names of kernel.h, as ctypes sees them, and the taps that read and edit a forward pass."""

from array import array
from collections.abc import Sequence
from ctypes import Structure, c_float, c_int64, c_void_p
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import torch
from jaxtyping import Float
from torch import Tensor

from interp.model.weights import HINT

LAYER_PARAMETERS = (
    *("ln1.w", "ln1.b", "attn.W_Q", "attn.W_K", "attn.W_V", "attn.W_O", "attn.b_Q", "attn.b_K", "attn.b_V", "attn.b_O"),
    *("ln2.w", "ln2.b", "mlp.W_in", "mlp.b_in", "mlp.W_out", "mlp.b_out", "attn.b_columns"),
)
OTHER_PARAMETERS = ("embed.W_E", "pos_embed.W_pos", HINT, "ln_final.w", "ln_final.b", "unembed.W_U")

Place = IntEnum("Place", ["STREAM_IN", "HEADS", "STREAM_MID", "NEURONS", "MLP", "STREAM_OUT"], start=0)
Action = IntEnum("Action", ["READ", "BLEND", "ADD", "EXCHANGE_LINKS", "CHOOSE"], start=0)
Status = IntEnum("Status", ["DONE", "OUT_OF_MEMORY", "UNKNOWN_ID"], start=0)


def _fields(kind: type, *names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names]


class Model(Structure):
    _fields_ = [
        *_fields(c_int64, "parameters", "layers", "heads", "d_model", "d_mlp", "vocabulary", "hint_labels"),
        *_fields(c_int64, "causal", "activation", *OTHER_PARAMETERS),
        *_fields(c_void_p, "layer", "turns", "fixed_bias", "column_steps"),
        *_fields(c_int64, "bias_stride"),
        *_fields(c_float, "column_gain", "epsilon"),
    ]


class Batch(Structure):
    _fields_ = [*_fields(c_void_p, "tokens", "labels"), *_fields(c_int64, "begin", "end", "stride", "length", "first")]


class Update(Structure):
    _fields_ = [
        *_fields(c_float, "rate", "beta1", "beta2", "weight_decay", "clip", "clip_epsilon", "epsilon"),
        *_fields(c_float, "momentum_correction", "variance_correction"),
    ]


class Tap(Structure):
    _fields_ = [
        *_fields(c_int64, "place", "action"),
        *_fields(c_void_p, "data"),
        *_fields(c_int64, "problem_step", "position_step", "first_feature", "features", "position_count"),
        *_fields(c_void_p, "positions", "shares", "pattern"),
    ]


class Pass(Structure):
    _fields_ = [*_fields(c_void_p, "taps"), *_fields(c_int64, "tap_count", "begin", "end", "from")]


def address(floats: Tensor) -> c_void_p:
    if floats.dtype != torch.float32 or not floats.is_cpu or not floats.is_contiguous():
        raise ValueError("The kernel takes contiguous float32 tensors on the CPU.")
    return c_void_p(floats.data_ptr())


def place(layer: int, within: Place = Place.STREAM_IN) -> int:
    """Places are numbered in the order that they are computed. The logits are at the start of one layer more."""
    return layer * len(Place) + within


@dataclass(frozen=True, eq=False)
class KernelTap:
    """kernel.h says what each action does. It keeps alive all that its structure points to."""

    place: int
    action: Action
    data: Float[Tensor, "problem position feature"]
    positions: Sequence[int] = ()
    shares: Sequence[float] = ()  # for each position, or for each link
    first_feature: int = 0
    pattern: Float[Tensor, "problem query head key"] | None = None

    @cached_property
    def _arrays(self) -> tuple[array, array]:
        return array("q", self.positions), array("f", self.shares)

    def structure(self, problems: int, length: int, width: int, heads: int) -> Tap:
        """For tokens of this shape, at a place with `width` features. It is checked before a pointer is passed."""
        data, (positions, shares) = self.data, self._arrays
        rows, columns, features = data.shape
        fits = rows == problems and 0 <= self.first_feature <= width - features and data.stride(2) == 1
        fits &= data.dtype == torch.float32 and data.is_cpu and all(0 <= position < length for position in positions)
        if self.action is Action.READ:
            fits &= columns == len(positions)
        elif self.action is Action.CHOOSE:
            fits &= (columns, features, self.first_feature) == (len(positions), 1, 0)
        elif self.action is Action.EXCHANGE_LINKS:
            fits &= self.pattern is not None and self.pattern.shape == (problems, length, heads, length)
            fits &= (columns, features) == (length, width) and data.is_contiguous() and not positions
            fits &= len(shares) == length * heads * length and self.place % len(Place) == Place.HEADS
        else:
            fits &= len(shares) == len(positions) and max(positions, default=0) < columns
        if not fits:
            raise ValueError(f"A tap of shape {tuple(data.shape)} does not fit {problems} problems of {length} tokens.")
        return Tap(
            *(self.place, self.action, data.data_ptr(), *data.stride()[:2], self.first_feature, features),
            *(len(positions), positions.buffer_info()[0], shares.buffer_info()[0]),
            None if self.pattern is None else address(self.pattern),
        )
