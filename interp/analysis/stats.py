"""Shares and means with their 95% intervals, and the words for them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

Z = 1.959964


def percent(share: float) -> str:
    """Never rounds a near miss to 100%, or a rare event to 0%."""
    if math.isnan(share):
        return "–"
    if share in (0, 1):
        return f"{share:.0%}"
    distance = min(abs(share), abs(1 - share))
    return f"{share:.{1 if distance > 0.00999 else min(6, max(2, math.ceil(-math.log10(distance) - 1e-6) - 2))}%}"


def listing(noun: str, numbers: Sequence[int]) -> str:
    """`column 1`, `columns 1 and 3`, `columns 1 to 7`."""
    if len(numbers) == 1:
        return f"{noun} {numbers[0]}"
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"{noun}s {numbers[0]} to {numbers[-1]}"
    if len(numbers) > 8:
        return f"{len(numbers)} {noun}s from {numbers[0]} to {numbers[-1]}"
    return f"{noun}s {', '.join(map(str, numbers[:-1]))} and {numbers[-1]}"


@dataclass(frozen=True)
class Share:
    """`hits` of `total`, with Wilson's interval, which stays honest near 0 and 1."""

    hits: int
    total: int

    @classmethod
    def of(cls, outcomes: Any) -> "Share":
        return cls(int(outcomes.sum()), len(outcomes))

    @property
    def value(self) -> float:
        return self.hits / self.total if self.total else math.nan

    @property
    def low(self) -> float:
        return self._bound(-1) if self.hits else 0.0

    @property
    def high(self) -> float:
        return self._bound(1) if self.hits < self.total else 1.0

    def _bound(self, side: int) -> float:
        spread = Z * math.sqrt(self.hits * (1 - self.value) + Z**2 / 4)
        return (self.hits + Z**2 / 2 + side * spread) / (self.total + Z**2)

    def row(self, name: str = "accuracy") -> dict[str, float]:
        return {name: self.value, "low": self.low, "high": self.high}

    def chance_of_as_many(self, rate: float) -> float:
        """The one-sided binomial p-value, if each hit had probability `rate`."""
        return float(special.betainc(self.hits, self.total - self.hits + 1, min(1.0, rate))) if self.hits else 1.0

    def with_interval(self) -> str:
        interval = f"95% interval {percent(self.low)} to {percent(self.high)}"
        return f"{percent(self.value)} ({self.hits:,} of {self.total:,}; {interval})"

    def __str__(self) -> str:
        return f"{percent(self.value)} of {self.total:,}"


def mean_interval(values: Any, name: str = "mean") -> dict[str, float]:
    """Student's interval; there is none for a single value."""
    values = np.asarray(values, dtype=float)
    mean, count = float(values.mean()), len(values)
    half = float(special.stdtrit(count - 1, 0.975) * values.std(ddof=1) / count**0.5) if count > 1 else math.nan
    return {name: mean, "low": mean - half, "high": mean + half}
