"""How many problems an adder may be asked. Every analysis takes the sizes of its samples from here."""

import sys
from dataclasses import dataclass

UNLIMITED = sys.maxsize


@dataclass
class Budget:
    per_sample: int = UNLIMITED  # A slow model answers no more than this for one measurement, unless a user asks.
    in_all: int = UNLIMITED  # A user may limit the calls of a function.
    spent: int = 0

    @property
    def left(self) -> int:
        return self.in_all - self.spent

    def size(self, usual: int, chosen: int | None = None, *, asks: int = 1, share: float = 1.0) -> int:
        """The size that a user has `chosen` for a sample, or else the `usual` one, as far as it can be afforded.

        Each of its problems is asked `asks` times, and the sample may spend this `share` of the calls that are left.
        """
        wanted = min(usual, self.per_sample // asks) if chosen is None else chosen
        return min(wanted, int(share * self.left) // asks)
