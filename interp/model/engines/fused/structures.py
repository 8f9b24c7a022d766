"""The structures and names of kernel.h, as ctypes sees them."""

from ctypes import Structure, c_float, c_int64, c_void_p
from enum import IntEnum

import torch
from torch import Tensor

from interp.model.weights import HINT

LAYER_PARAMETERS = (
    *("ln1.w", "ln1.b", "attn.W_Q", "attn.W_K", "attn.W_V", "attn.W_O", "attn.b_Q", "attn.b_K", "attn.b_V", "attn.b_O"),
    *("ln2.w", "ln2.b", "mlp.W_in", "mlp.b_in", "mlp.W_out", "mlp.b_out", "attn.b_columns"),
)
OTHER_PARAMETERS = ("embed.W_E", "pos_embed.W_pos", HINT, "ln_final.w", "ln_final.b", "unembed.W_U")

Place = IntEnum("Place", ["STREAM_IN", "HEADS", "STREAM_MID", "NEURONS", "MLP", "STREAM_OUT"], start=0)
Action = IntEnum("Action", ["READ", "BLEND", "ADD", "EXCHANGE_LINKS"], start=0)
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
