"""Shares and means with their 95% intervals, and tests against chance."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import scipy  # Its parts load on first use. `scipy.stats` is not among those used, since it takes a second and 60 MB.

CONFIDENCE = 0.95
SIGNIFICANCE = 0.01  # of every test


@dataclass(frozen=True)
class Estimate:
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def row(self, name: str) -> dict[str, float]:
        return {name: self.value, "low": self.low, "high": self.high}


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
        return _wilson(self.hits, self.total)[0]

    @property
    def high(self) -> float:
        return _wilson(self.hits, self.total)[1]

    @property
    def is_most(self) -> bool:
        """The condition of every sentence that says "most" or "usually"."""
        return self.low > 0.5

    def row(self, name: str = "accuracy") -> dict[str, float]:
        return {name: self.value, "low": self.low, "high": self.high}

    def chance_of_as_many(self, rate: float) -> float:
        """The one-sided binomial p-value, if each hit had probability `rate`."""
        return float(scipy.special.bdtrc(self.hits - 1, self.total, min(1.0, rate))) if self.hits else 1.0

    def chance_of_exceeding(self, other: "Share") -> float:
        """Fisher's one-sided p-value, if the two had one rate."""
        if not self.hits or not other.total:
            return 1.0
        hits = self.hits + other.hits
        as_many = np.arange(self.hits, min(self.total, hits) + 1)
        ways = _log_choose(self.total, as_many) + _log_choose(other.total, hits - as_many)
        return float(np.exp(ways - _log_choose(self.total + other.total, hits)).sum())


def _log_choose(count: int, chosen: int | np.ndarray) -> np.ndarray:
    """The logarithm of the number of ways to choose so many things out of `count`."""
    return -math.log(count + 1) - scipy.special.betaln(chosen + 1, count - chosen + 1)


def exceeds(share: Share, other: Share) -> bool:
    """The condition of every sentence which says that one thing happens more often than another."""
    return share.chance_of_exceeding(other) < SIGNIFICANCE


@lru_cache(maxsize=1 << 16)
def _wilson(hits: int, total: int) -> tuple[float, float]:
    if not total:
        return 0.0, 1.0
    z = float(scipy.special.ndtri((1 + CONFIDENCE) / 2))
    centre = (hits + z**2 / 2) / (total + z**2)
    reach = z * math.sqrt(hits * (total - hits) / total + z**2 / 4) / (total + z**2)
    return (centre - reach if hits else 0.0), (centre + reach if hits < total else 1.0)


def mean_of(values: Any) -> Estimate:
    """With Student's interval; there is none for a single value.

    Only the quantile is SciPy's, since its own intervals warn or give NaN when all values agree, as seeds at 100% do.
    """
    values = np.asarray(values, dtype=float)
    if len(values) < 2:
        return Estimate(*values.tolist())
    mean = float(values.mean())
    half = _student_quantile(len(values) - 1) * float(values.std(ddof=1)) / math.sqrt(len(values))
    return Estimate(mean, mean - half, mean + half)


@lru_cache
def _student_quantile(degrees: float) -> float:
    return float(scipy.special.stdtrit(degrees, (1 + CONFIDENCE) / 2))


def mean_of_shares(hits: np.ndarray, totals: np.ndarray) -> Estimate:
    """Agresti and Coull's interval, with its four imagined trials spread over the shares."""
    count, mean = len(totals), float((hits / totals).mean())
    padded = totals + 4 / count
    adjusted = (hits + 2 / count) / padded
    half = _student_quantile(math.inf) * math.sqrt((adjusted * (1 - adjusted) / padded).sum()) / count
    middle = float(adjusted.mean())
    return Estimate(mean, max(0.0, min(mean, middle - half)), min(1.0, max(mean, middle + half)))
