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
    first_position: int = 0  # It neither changes nor needs what is at earlier positions.


class Edit(ABC):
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

    def taps(self, batch: Shown, rows: slice) -> list[Tap]:
        def paste(activation: Activation) -> Activation:
            pasted = activation.clone()
            where = _index(self.at, rows)
            self.site.select(pasted)[where] = self.donor[rows][where].to(pasted)
            return pasted

        return [Tap(self.site.whole, paste, min(self.at, default=0) if isinstance(self.at, Sequence) else 0)]


@dataclass(frozen=True, eq=False)
class Blend(Edit):
    """Move each position of a site part of the way to `donor`. Unlike a paste, that has a gradient."""

    site: Site  # with all its heads
    donor: Activation
    share: Float[Tensor, "position"]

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

    def taps(self, batch: Shown, rows: slice) -> list[Tap]:
        position = torch.tensor(self.position) if isinstance(self.position, int) else self.position[rows]

        def shift(activation: Activation) -> Activation:
            shifted = activation.clone()
            self.site.select(shifted)[torch.arange(len(batch)), position] += self.by[rows].to(shifted)
            return shifted

        return [Tap(self.site.whole, shift, int(position.min()))]


@dataclass(frozen=True, eq=False)
class Scale(Edit):
    site: Site
    factor: float
    at: Where = None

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

    def taps(self, batch: Shown, rows: slice) -> list[Tap]:
        seen: dict[Kind, Tensor] = {}

        def carried(pattern: Tensor, values: Tensor) -> Tensor:
            if (sharing := pattern.shape[2] // values.shape[2]) > 1:  # Heads may share values.
                values = values.repeat_interleave(sharing, dim=2)
            weights = pattern.to(values) * self.links.to(values)
            return (weights.transpose(1, 2) @ values.transpose(1, 2)).transpose(1, 2)

        def exchange(mixed: Activation) -> Activation:
            pattern, values = seen[Kind.PATTERN], seen[Kind.VALUE]
            donor_pattern = pattern if self.pattern is None else self.pattern[rows]
            return carried(donor_pattern, self.values[rows].to(mixed)).sub_(carried(pattern, values)).add_(mixed)

        return [
            Tap(Site(Kind.VALUE, self.layer), lambda values: seen.update({Kind.VALUE: values})),
            Tap(Site(Kind.PATTERN, self.layer), lambda pattern: seen.update({Kind.PATTERN: pattern})),
            Tap(Site(Kind.HEAD, self.layer), exchange),
        ]


def _index(at: Where, rows: slice) -> Tensor | tuple[slice, slice | list[int]]:
    if isinstance(at, Tensor):
        return at[rows]
    return slice(None), slice(None) if at is None else list(at)
