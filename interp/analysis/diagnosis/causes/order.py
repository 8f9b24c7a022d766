"""`order-blind`: the answer depends on which digits there are, and not on where."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool
from torch import Tensor

from interp.analysis.diagnosis.case import Case
from interp.analysis.diagnosis.claim import Claim, Evidence
from interp.analysis.stats import Share
from interp.subjects.ladder import Adder
from interp.task.counterfactuals import shuffled
from interp.task.problems import Problems

# Nearly always the same answer to the same digits, but not one answer to everything.
_LEAST_UNCHANGED, _MOST_ALIKE_ANYWAY = 0.8, 0.5
_FIRST_LOOK = 30  # problems: enough to rule it out for most adders


@dataclass(frozen=True)
class OrderBlind(Evidence):
    unchanged_by_permuting: Share
    alike_anyway: Share


def propose(case: Case) -> Iterator[Claim]:
    said = case.row_keys("said")
    anyway = Share.of(said == np.random.default_rng(0).permutation(said))
    if anyway.high > _MOST_ALIKE_ANYWAY:
        return
    fits, adder = case.wrong.copy(), case.adder
    if adder and case.problems:
        if unchanged_by_shuffling(adder, case.problems[: min(_FIRST_LOOK, case.trials)]).high < _LEAST_UNCHANGED:
            return
        unchanged = unchanged_by_shuffling(adder, case.problems[: case.trials])
    else:
        unchanged = _unchanged_between_twins(case, said)
    if unchanged.low < _LEAST_UNCHANGED:
        return
    if adder and adder.budget.left > 2 * fits.sum():
        same, asked = _same_answer(adder, case.problems_at(np.flatnonzero(fits)))
        fits[case.wrong] = (same | ~asked).numpy()

    def examine(rows: np.ndarray) -> Evidence:
        return OrderBlind(unchanged, anyway, columns=case.wrong_columns(rows), supported=True if adder else None)

    yield Claim(fits, np.full(len(fits), np.log(unchanged.value)), examine, by_experiment=adder is not None)


def unchanged_by_shuffling(adder: Adder, problems: Problems) -> Share:
    """How often the answer stays the same when the operand digits are shuffled into another sum."""
    same, asked = _same_answer(adder, problems)
    return Share.of(same[asked & (shuffled(problems).answer != problems.answer).any(-1)])


def _same_answer(adder: Adder, problems: Problems) -> tuple[Bool[Tensor, "problem"], Bool[Tensor, "problem"]]:
    before, after = adder.answer(problems), adder.answer(shuffled(problems))
    return (before.digits == after.digits).all(-1), after.asked


def _unchanged_between_twins(case: Case, said: np.ndarray) -> Share:
    """A file cannot be asked, but may hold problems that are each other's permutations."""
    digits, truth = case.row_keys("a", ordered=False) + case.row_keys("b", ordered=False), case.row_keys("truth")
    by_digits = np.argsort(digits, kind="stable")
    first, second = by_digits[:-1], by_digits[1:]
    twins = (digits[first] == digits[second]) & (truth[first] != truth[second])
    return Share.of((said[first] == said[second])[twins])
