"""What the kernel can read and edit in a forward pass. Every shape is checked here, before a pointer is passed."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Float
from torch import Tensor

from interp.model.engines.fused import structures
from interp.model.engines.fused.structures import Action, Place, address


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

    def structure(self, problems: int, length: int, width: int, heads: int) -> structures.Tap:
        """For tokens of this shape, at a place with `width` features."""
        data, (positions, shares) = self.data, self._arrays
        rows, columns, features = data.shape
        fits = rows == problems and 0 <= self.first_feature <= width - features and data.stride(2) == 1
        fits &= data.dtype == torch.float32 and data.is_cpu and all(0 <= position < length for position in positions)
        if self.action is Action.READ:
            fits &= columns == len(positions)
        elif self.action is Action.EXCHANGE_LINKS:
            fits &= self.pattern is not None and self.pattern.shape == (problems, length, heads, length)
            fits &= (columns, features) == (length, width) and data.is_contiguous() and not positions
            fits &= len(shares) == length * heads * length and self.place % len(Place) == Place.HEADS
        else:
            fits &= len(shares) == len(positions) and max(positions, default=0) < columns
        if not fits:
            raise ValueError(f"A tap of shape {tuple(data.shape)} does not fit {problems} problems of {length} tokens.")
        return structures.Tap(
            *(self.place, self.action, data.data_ptr(), *data.stride()[:2], self.first_feature, features),
            *(len(positions), positions.buffer_info()[0], shares.buffer_info()[0]),
            None if self.pattern is None else address(self.pattern),
        )


@dataclass(frozen=True)
class Start:
    """Where a pass begins to compute. Taps must put in what it needs from before that place and position."""

    place: int = -1
    position: int = 0
