"""Noticing that a user has edited a model.

An edit through `.data` leaves no trace in torch's version counters, so the weights themselves are read each time.
"""

import zlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn import Module

from interp.model import hooked

# Two fingerprints are equal if nothing that decides the model's answers has changed between them.
Fingerprint = tuple[Any, ...]

# These attributes change as a model is used, and leave what it computes alone.
_BOOKKEEPING = ("training", "is_caching", "context_level")
_READ_WHOLE_UP_TO = 1 << 16


def module_fingerprint(model: Module) -> Fingerprint:
    """Of any module: its parts, their hooks and their parameters."""
    parts = [
        (name, type(part), *part._forward_pre_hooks, *part._forward_hooks, vars(part).get("forward"))
        for name, part in model.named_modules()
    ]
    return parts, [(name, _checksum(weight)) for name, weight in model.named_parameters()]


def hooked_fingerprint(model: hooked.HookedTransformer) -> Fingerprint:
    """Of a HookedTransformer, where we also know which settings and buffers matter."""
    removed = [(name, _checksum(weight)) for name, weight in hooked.removed_weights(model).items()]
    return module_fingerprint(model), removed, list(_settings(model)), hooked.function_config(hooked.config_of(model))


def _settings(model: Module) -> Iterator[tuple[str, Any]]:
    """Attributes such as an MLP's `act_fn`, or an attention layer's `attn_scale`."""
    for part in model.modules():
        for key, value in vars(part).items():
            if key[0] != "_" and key not in _BOOKKEEPING and (isinstance(value, int | float | str) or callable(value)):
                yield key, value


def _checksum(weight: torch.Tensor) -> tuple[torch.Size, int]:
    """A large matrix is summed along each axis where it lies, as whole numbers, so that no bit is rounded away."""
    bits = weight.detach().contiguous().view(-1).view(torch.int16 if weight.element_size() > 1 else torch.int8)
    if bits.numel() > _READ_WHOLE_UP_TO:
        rows = bits.view(len(weight), -1)
        bits = torch.cat([rows.sum(axis, dtype=bits.dtype) for axis in (0, 1)])
    return weight.shape, zlib.crc32(bits.cpu().numpy().data)
