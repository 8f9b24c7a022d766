"""What is known of a module's make, from its user and from a first look at it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

# A layer's MLP reads what attention has added (`after`), or else the same stream as attention does. It is then added
# `last`, as in x + attention + MLP, or `first`, as in MLP + attention + x.
MlpPlace = Literal["after", "last", "first", "none"]


@dataclass(frozen=True)
class Named:
    """Modules that a user has pointed to, by their names in `named_modules()`."""

    blocks: Sequence[str] = ()  # each takes the stream as its first argument, and returns it
    attention: Sequence[str] = ()  # each returns a layer's pattern


@dataclass(frozen=True)
class Wiring:
    named: Named
    prefix: int = 0  # the length of a cached prompt
    softmaxes_in_a_layer: int = 1  # more, where each head is computed by itself
    has_heads: bool = True
    heads_first: bool = False  # whether scores are laid out head by head, and not problem by problem
    mlp: MlpPlace = "after"
    position_first: bool | None = None  # whether the stream is (position, problem, d_model)
    entrance: str | None = None  # the first module that is handed the stream
    embedding: str | None = None  # the one that looks the tokens up
