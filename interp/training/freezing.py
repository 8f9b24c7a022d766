"""Which parameters training leaves as they are."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

import torch
from jaxtyping import Bool
from torch import Tensor

from interp.errors import InputError, shorten
from interp.model.weights import Parameter


def matching(patterns: Sequence[str], names: Collection[str]) -> set[str]:
    """A pattern is a parameter's name, in which * stands for anything; or a module's, for all that it holds."""
    found: set[str] = set()
    for pattern in patterns:
        forms = (pattern.lower(), f"{pattern.lower()}.*")
        matches = {name for name in names if any(fnmatchcase(name.lower(), form) for form in forms)}
        if not matches:
            raise InputError(
                f"No parameter matches {shorten(pattern)!r}, so it would freeze nothing. Write a pattern such as "
                f"'blocks.*.attn.W_Q', for some of: {shorten(', '.join(names), 700)}."
            )
        found |= matches
    return found


def mask(listed: dict[str, Parameter], frozen: Collection[str]) -> Bool[Tensor, "parameter"] | None:
    """Over the flat weights. None if nothing is frozen."""
    if not frozen:
        return None
    return torch.cat([torch.full((parameter.size,), name in frozen) for name, parameter in listed.items()])
