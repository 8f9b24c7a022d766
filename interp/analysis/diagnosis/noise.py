"""`approximate` without a formula: answers that lie near the sum, on no digit in particular."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Float

from interp.analysis.diagnosis.data import LEAST_ERRORS, TRAIN, Data, RowMask
from interp.analysis.diagnosis.hypothesis import Prediction, What

_NEAR = 0.15  # At least half of the answers must be within this share of the sum, or they are not near it.
_REACH = 6  # times the typical distance. A normal distribution has next to nothing beyond that.
_FEW_ANSWERS = 0.35  # different answers, for each different sum that was asked
_LARGEST = 1e300  # that fits a float


@dataclass(frozen=True)
class Noise(What):
    """The distance from the sum is measured in units, as a share of the sum, or in steps among a few answers."""

    ruler: Literal["units", "share", "steps"]
    typical: float  # the mean distance
    low: float  # the share of its answers that are too low
    answers: tuple[float, ...] = ()  # for `steps`, the only ones that it gives
    is_whole = True
    cause = "approximate"
    size = 2

    def predict(self, data: Data) -> Prediction:
        """Each further unit of distance is less likely than the last by the same factor: a geometric distribution."""
        truth, said = values(data)
        distance, unit = _measured(self.ruler, truth, said, self.answers)
        mean = np.maximum(self.typical * unit, 1.1)
        hit = data.wrong & (distance <= _REACH * mean)
        log_p = np.log(np.where(said < truth, self.low, 1 - self.low) / mean) + (distance - 1) * np.log1p(-1 / mean)
        return Prediction(data.starts, hit, np.where(hit, log_p, 0))


def values(data: Data) -> tuple[Float[np.ndarray, "row"], Float[np.ndarray, "row"]]:
    """The sums, and the answers. An answer that is no number is infinitely far off."""
    pairs = [(min(s.truth, _LARGEST), np.inf if s.said is None else min(s.said, _LARGEST)) for s in data.sums]
    truth, said = np.array(pairs, dtype=float).T
    return truth, said


def _measured(
    ruler: str, truth: np.ndarray, said: np.ndarray, answers: tuple[float, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Each answer's distance from the sum, and the length of the ruler's unit there."""
    if ruler != "steps":
        return abs(said - truth), np.maximum(truth, 1) if ruler == "share" else np.ones(len(truth))
    place = np.searchsorted(answers, said)
    steps = np.where(
        said < truth, np.searchsorted(answers, truth) - place, place - np.searchsorted(answers, truth, "right") + 1
    )
    return np.where(np.isin(said, answers), steps, np.inf), np.ones(len(truth))


def fit(data: Data, unexplained: RowMask) -> Iterator[Noise]:
    known = unexplained & (data.part == TRAIN)
    if known.sum() < LEAST_ERRORS / 2:
        return
    truth, said = (numbers[known] for numbers in values(data))
    if np.median(abs(said - truth) / np.maximum(truth, 1)) > _NEAR:
        return
    answers = tuple(np.unique(said[np.isfinite(said)]).tolist())
    low = ((said < truth).sum() + 1) / (len(said) + 2)
    for ruler in ("units", "share", "steps"):
        if ruler != "steps" or len(answers) <= _FEW_ANSWERS * len(np.unique(truth)):
            distance, unit = _measured(ruler, truth, said, answers)
            scaled = distance / unit
            typical = float(scaled[scaled <= _REACH * np.median(scaled)].mean())
            yield Noise(ruler, typical, low, answers if ruler == "steps" else ())
