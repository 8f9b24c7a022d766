"""Claims about the answer as a whole number: each names the few wrong answers that a problem may get."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from interp.analysis.diagnosis.case import Case
from interp.analysis.diagnosis.claim import Claim, Control, Evidence
from interp.task.marking import Sum

ALWAYS = 0.9  # A fault that takes fewer of its chances than this only happens sometimes.
_FIRST_LOOK = 100  # errors that every fault is tried on
_LEAST_HITS, _LEAST_SHARE = 3, 0.04  # of those, for it to be tried on the rest
_MOST_FAULTS = 4  # of one cause
_SAMPLE = 300  # problems that show how often a fault has the chance to strike
_LUCK_TRIALS = 500


@dataclass(frozen=True)
class Fault:
    kind: str
    answers: Callable[[Sum], Collection[int]]  # that it could give. The right one among them is no prediction.
    parameters: tuple[int, ...] = ()
    # Whether it fits an answer that is wrong in one digit alone, which many other things would cause too.
    one_digit_counts: bool = False
    constant: bool = False  # whether it is always off by the same amount
    loose: bool = False  # see `Claim`
    holds: Callable[[Case, np.ndarray], bool] = lambda case, fits: True  # a check of its own, given the rows


@dataclass(frozen=True)
class WholeNumber(Evidence):
    kind: str
    parameters: tuple[int, ...]
    strikes: float | None  # the share of the problems that it could spoil, which it does; unknown from failures alone


def best_claims(case: Case, faults: Sequence[Fault]) -> Iterator[Claim]:
    """Choose the faults that fit most errors of one half. The contest then tests them on the other."""
    left = [error for row, error in case.errors.items() if case.finding[row]][:_FIRST_LOOK]
    least = max(_LEAST_HITS, _LEAST_SHARE * len(left))
    fitted = {fault: {error for error in left if error.said in fault.answers(error)} for fault in faults}
    fitted = {fault: errors for fault, errors in fitted.items() if len(errors) >= least}
    for _ in range(_MOST_FAULTS):
        # Of faults that fit as many, the first listed is the most exact.
        best = max(fitted, key=lambda fault: len(fitted[fault]), default=None)
        if best is None or len(fitted[best]) < least:
            return
        explained = fitted.pop(best)
        fits = np.zeros_like(case.wrong)
        fits[[row for row, error in case.errors.items() if error.said in best.answers(error)]] = True
        if best.holds(case, fits):
            fitted = {fault: errors - explained for fault, errors in fitted.items()}
            yield _claim(case, best, fits)


def strike_rate(case: Case, fault: Fault, fits: np.ndarray) -> float:
    sample = case.marks.sums(np.random.default_rng(0).permutation(len(fits))[:_SAMPLE])
    could_strike = np.mean([_options(fault, problem) > 0 for problem in sample])
    return float(fits.mean() / max(could_strike, fits.mean()))


def _options(fault: Fault, problem: Sum) -> int:
    answers = fault.answers(problem)
    return len(answers) - (problem.truth in answers)


def _claim(case: Case, fault: Fault, fits: np.ndarray) -> Claim:
    strikes, rows = strike_rate(case, fault, fits), np.flatnonzero(fits)
    options = np.mean([_options(fault, case.errors[row]) for row in rows[:_SAMPLE].tolist()])
    tried = np.zeros_like(fits)
    tried[list(case.errors)] = True
    if not fault.one_digit_counts:
        tried &= case.wrong_digits > 1
    controls = [Control(tried, fits, np.full(len(fits), _luck(case, fault, tried)))]

    def examine(won: np.ndarray) -> Evidence:
        rate = None if case.may_be_only_failures else strikes
        return WholeNumber(fault.kind, fault.parameters, rate, columns=case.wrong_columns(won))

    return Claim(fits, np.full(len(fits), np.log(strikes / options)), examine, controls, loose=fault.loose)


def _luck(case: Case, fault: Fault, tried: np.ndarray) -> float:
    """How often the fault would fit other wrong answers of the same sort.

    They are another problem's answer, and the sum off by as much as another's is, in either direction.
    Off by as much is just what a constant fault claims, so it gets answers that are off by one more or less.
    """
    errors = [case.errors[row] for row in np.flatnonzero(tried)[:_LUCK_TRIALS].tolist()]
    hits = []
    for error, other in zip(errors, errors[1:] + errors[:1], strict=True):
        assert other.said is not None
        answers, difference = fault.answers(error), other.said - other.truth
        differences = [-difference, difference - 1, difference + 1] if fault.constant else [-difference, difference]
        rivals = [other.said, *(error.truth + by for by in differences)]
        hits.append([rival != error.truth and rival in answers for rival in rivals])
    return float(np.mean(hits, axis=0).max()) if hits else 1.0
