"""Changes to a network's activations. Patches, lesions and circuits are all lists of these.

An edit turns itself into taps: functions that see one site's activation and may replace it.
That is all an adapter has to support, so every edit works on every kind of network. An edit's own tensors
are on the CPU, and each goes `to` the activation that it meets.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from einops import einsum
from jaxtyping import Bool, Float, Int, Shaped
from torch import Tensor

from interp.subjects.networks.sites import Kind, Site
from interp.task.encoded import Shown

Activation = Float[Tensor, "problem position *rest"]
# Some positions; or a mask over the activation's first axes; or None for everywhere.
Where = Sequence[int] | Bool[Tensor, "problem position *rest"] | None
# Which attention links are edited. Fractions are allowed, so that a gradient can be taken for each link.
Links = Shaped[Tensor, "query head key"]


@dataclass(frozen=True)
class Tap:
    site: Site  # with all its heads
    function: Callable[[Activation], Activation | None]


class Edit(ABC):
    @property
    @abstractmethod
    def first_layer(self) -> int:
        """Nothing before this layer is changed, so a run may start there."""

    @abstractmethod
    def taps(self, batch: Shown, rows: slice) -> list[Tap]:
        """A large input is run in batches. `rows` says which part of it `batch` is."""


@dataclass(frozen=True, eq=False)
class Paste(Edit):
    """Overwrite a site with `donor`: its activation on other problems, as a run reads it."""

    site: Site
    donor: Activation
    at: Where = None

    @classmethod
    def at_one_position(cls, site: Site, output: Float[Tensor, "problem width"], position: int) -> "Paste":
        return cls(site, output[:, None].expand(-1, position + 1, -1), [position])

    @property
    def first_layer(self) -> int:
        return self.site.layer or 0

    def taps(self, batch: Shown, rows: slice) -> list[Tap]:
        def paste(activation: Activation) -> Activation:
            pasted = activation.clone()
            where = _index(self.at, rows)
            self.site.select(pasted)[where] = self.donor[rows][where].to(pasted)
            return pasted

        return [Tap(self.site.whole, paste)]


@dataclass(frozen=True, eq=False)
class Blend(Edit):
    """Move each position of a site part of the way to `donor`. Unlike a paste, that has a gradient."""

    site: Site  # with all its heads
    donor: Activation
    share: Float[Tensor, "position"]

    @property
    def first_layer(self) -> int:
        return self.site.layer or 0

    def taps(self, batch: Shown, rows: slice) -> list[Tap]:
        share = self.share.view(-1, *[1] * (self.donor.dim() - 2))
        return [
            Tap(self.site, lambda activation: activation.lerp(self.donor[rows].to(activation), share.to(activation)))
        ]


@dataclass(frozen=True, eq=False)
class Shift(Edit):
    """Add a vector for each problem to a site, at one position: the same for all, or each problem's own."""

    site: Site
    by: Float[Tensor, "problem width"]
    position: int | Int[Tensor, "problem"]

    @property
    def first_layer(self) -> int:
        return self.site.layer or 0

    def taps(self, batch: Shown, rows: slice) -> list[Tap]:
        def shift(activation: Activation) -> Activation:
            shifted = activation.clone()
            position = self.position if isinstance(self.position, int) else self.position[rows]
            self.site.select(shifted)[torch.arange(len(batch)), position] += self.by[rows].to(shifted)
            return shifted

        return [Tap(self.site.whole, shift)]


@dataclass(frozen=True, eq=False)
class Scale(Edit):
    site: Site
    factor: float
    at: Where = None

    @property
    def first_layer(self) -> int:
        return self.site.layer or 0

    def taps(self, batch: Shown, rows: slice) -> list[Tap]:
        def scale(activation: Activation) -> Activation:
            scaled = activation.clone()
            self.site.select(scaled)[_index(self.at, rows)] *= self.factor
            return scaled

        return [Tap(self.site.whole, scale)]


@dataclass(frozen=True, eq=False)
class ScaleLinks(Edit):
    """Multiply the weights of some attention links, before the softmax makes all sum to 1. Zero forbids them."""

    layer: int
    links: Links
    factor: float

    @property
    def first_layer(self) -> int:
        return self.layer

    def taps(self, batch: Shown, rows: slice) -> list[Tap]:
        change = math.log(self.factor) if self.factor else -math.inf

        def scale(scores: Activation) -> Activation:
            return torch.where(self.links.to(scores.device), scores + change, scores)

        return [Tap(Site(Kind.SCORES, self.layer), scale)]


@dataclass(frozen=True, eq=False)
class PasteLinks(Edit):
    """Make some attention links carry a donor's values, and with `pattern`, at the donor's weights too."""

    layer: int
    links: Links
    values: Float[Tensor, "problem key head d_head"]
    pattern: Float[Tensor, "problem query head key"] | None = None

    @property
    def first_layer(self) -> int:
        return self.layer

    def taps(self, batch: Shown, rows: slice) -> list[Tap]:
        seen: dict[Kind, Tensor] = {}

        def carried(pattern: Tensor, values: Tensor) -> Tensor:
            values = values.repeat_interleave(pattern.shape[2] // values.shape[2], dim=2)  # Heads may share values.
            return einsum(
                pattern.to(values) * self.links.to(values), values, "b query head key, b key head d -> b query head d"
            )

        def exchange(mixed: Activation) -> Activation:
            pattern, values = seen[Kind.PATTERN], seen[Kind.VALUE]
            donor_pattern = pattern if self.pattern is None else self.pattern[rows]
            return mixed - carried(pattern, values) + carried(donor_pattern, self.values[rows].to(mixed))

        return [
            Tap(Site(Kind.VALUE, self.layer), lambda values: seen.update({Kind.VALUE: values})),
            Tap(Site(Kind.PATTERN, self.layer), lambda pattern: seen.update({Kind.PATTERN: pattern})),
            Tap(Site(Kind.HEAD, self.layer), exchange),
        ]


def _index(at: Where, rows: slice) -> Tensor | tuple[slice, slice | list[int]]:
    if isinstance(at, Tensor):
        return at[rows]
    return slice(None), slice(None) if at is None else list(at)
