"""`place-confusion`: a column uses some digits, but cannot tell their places apart.

If it cannot tell a0 from a1, swapping the two leaves its wrong digit as it was. So would a column that
ignores a0, and so the control is to change a0 alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from interp.analysis.diagnosis import inside
from interp.analysis.diagnosis.case import SIGNIFICANT, Case
from interp.analysis.diagnosis.claim import Claim, Evidence
from interp.analysis.stats import Share
from interp.subjects.ladder import Adder
from interp.task import sampling
from interp.task.counterfactuals import Place, swapped, with_digits, with_other_digit
from interp.task.problems import Problems

# How much more often a wrong digit must survive the swap than the control. Adders that are wrong for
# other reasons reach about 0.1 on their luckiest pair.
_LEAST_EXCESS = 0.15
_MOST_COLUMNS, _LEAST_SHARE_OF_ERRORS = 4, 0.03
_NEARLY_AS_STRONG = 0.6
_SUREST = 0.99
_LEAST_HARMLESS = 50  # With all its digits made equal, only ten sums are left, and they are like no others.
_SHOWN = 0.05  # the p-value of the test that is made after the confusion has been found
_REACH = 2  # in columns, between the digits that are swapped
_FIRST_LOOK, _TRIALS, _LEAST_TRIALS = 30, 200, 15


@dataclass(frozen=True)
class Swap:
    """How often a wrong digit of `column` stays the same."""

    column: int
    own: Place
    other: Place
    swapped: Share
    control: Share

    @property
    def excess(self) -> float:
        return self.swapped.value - self.control.value if self.swapped.total else 0.0

    @property
    def strength(self) -> float:
        """From 0, as under the control, to 1, where the swap never changes the digit."""
        return self.excess / (1 - self.control.value)


@dataclass(frozen=True)
class Confusion:
    column: int
    digits: list[Place]


@dataclass(frozen=True)
class PlaceConfusion(Evidence):
    confused: list[Confusion]  # the costliest that an intervention bears out comes first
    swaps: list[Swap]
    survive_a_swap: Share  # of the errors that it claims
    accuracy: Share
    accuracy_when_equal: Share  # with the first confusion's digits made equal, so that it is harmless
    accuracy_when_others_equal: Share | None  # with the same digits of the other operand made equal instead
    attention: list[float] | None  # to each of the first confusion's digits


def propose(case: Case) -> Iterator[Claim]:
    adder, cells = case.adder, case.forced.cells
    assert adder is not None
    wrong = cells[(case.slip != 0) & cells["said"].between(0, 9)]
    blamed = case.to_blame(wrong)
    by_importance = dict.fromkeys([*_often_wrong(case, blamed), *_often_wrong(case, wrong)])
    columns = list(by_importance)[:_MOST_COLUMNS]
    swaps = [swap for column in columns for swap in _confusing_swaps(case, adder, wrong[wrong["column"] == column])]
    if not swaps:
        return

    survives = np.zeros_like(case.wrong)
    for swap in swaps:
        left = blamed[(blamed["column"] == swap.column) & ~survives[blamed["row"]]]
        stayed, _ = _stays(case, adder, left, swapped(case.problems_at(left["row"]), swap.own, swap.other), swap.own)
        survives[left["row"].to_numpy()[stayed]] = True
    # A confusion may be a blur, which a swap moves too. Such an error is claimed if it goes when the confusion does.
    fits, confused = survives.copy(), _groups(swaps)
    for confusion in confused:
        left = blamed[(blamed["column"] == confusion.column) & ~fits[blamed["row"]]]
        fits[left["row"].to_numpy()[_mended_when_equal(case, adder, left, confusion)]] = True

    # A wrong digit is predicted to be the swapped problem's. Those that were not asked count as the average one.
    is_wrong, asked = case.slip != 0, cells.index.isin(blamed.index)
    log_p = case.digit_log_p(is_wrong, case.wrong_below, cells["column"].to_numpy())
    columns = sorted({swap.column for swap in swaps})
    for column in columns:
        rate = min(_SUREST, max(swap.swapped.value for swap in swaps if swap.column == column))
        here = is_wrong & (cells["column"] == column).to_numpy()
        stayed = np.where(asked, survives[cells["row"]], rate)[here]
        log_p[here] += stayed * np.log(rate) + (1 - stayed) * np.log((1 - rate) / 8)

    def examine(rows: np.ndarray) -> Evidence:
        return _examine(case, adder, swaps, confused, Share.of(survives[rows & case.counted]))

    yield Claim(fits, case.answer_log_p(cells["column"].isin(columns).to_numpy(), log_p), examine, by_experiment=True)


def _mended_when_equal(case: Case, adder: Adder, wrong: pd.DataFrame, confusion: Confusion) -> np.ndarray:
    if not len(wrong):
        return np.zeros(0, dtype=bool)
    equal = _made_equal(case.problems_at(wrong["row"]), confusion.digits)
    return (adder.teacher_forced(equal).digits == equal.answer)[:, confusion.column].numpy()


def _often_wrong(case: Case, wrong: pd.DataFrame) -> list[int]:
    counts = wrong["column"].value_counts()
    return counts[counts >= _LEAST_SHARE_OF_ERRORS * case.wrong.sum()].index.tolist()


def _confusing_swaps(case: Case, adder: Adder, wrong: pd.DataFrame) -> list[Swap]:
    """Look at every pair on one half of this column's wrong digits, and test the likely ones on the other."""
    column = int(wrong["column"].iloc[0])
    source = min(column, adder.digits - 1)  # The top digit is the carry out of the column below.
    near = [other for other in range(adder.digits) if 0 < abs(other - source) <= _REACH]
    pairs = [(Place(own, source), Place(operand, other)) for own in "ab" for operand in "ab" for other in near]
    # Half of the calls that are left may go to the first look, in all columns together.
    first_look = min(_FIRST_LOOK, adder.budget.left // (4 * _MOST_COLUMNS * max(1, len(pairs))))
    finding, unseen = wrong[case.finding[wrong["row"]]], wrong[case.unseen[wrong["row"]]]
    found = []
    for own, other in pairs if first_look >= _LEAST_TRIALS // 2 else ():
        if _try_swap(case, adder, finding[:first_look], own, other).excess < _LEAST_EXCESS / 2:
            continue
        swap = _try_swap(case, adder, unseen[: min(_TRIALS, case.trials)], own, other)
        enough = swap.swapped.total >= _LEAST_TRIALS and swap.excess >= _LEAST_EXCESS
        if enough and swap.swapped.chance_of_exceeding(swap.control) < SIGNIFICANT:
            found.append(swap)
    # A weak link may only follow from a strong one: whatever is taken for a0 can also be swapped with b0.
    found.sort(key=lambda swap: -swap.strength)
    return [swap for swap in found if swap.strength >= _NEARLY_AS_STRONG * found[0].strength]


def _try_swap(case: Case, adder: Adder, wrong: pd.DataFrame, own: Place, other: Place) -> Swap:
    problems, column = case.problems_at(wrong["row"]), int(wrong["column"].max()) if len(wrong) else 0
    under_swap, swap_tried = _stays(case, adder, wrong, swapped(problems, own, other), own)
    under_control, control_tried = _stays(case, adder, wrong, with_other_digit(problems, own), own)
    # A column that adds just these two digits gives the same sum either way round. That is a mix-up, not this.
    is_their_sum = (wrong["said"].to_numpy() - (own.of(problems) + other.of(problems)).numpy()) % 10 <= 1
    tried = swap_tried & control_tried & ~is_their_sum
    return Swap(column, own, other, Share.of(under_swap[tried]), Share.of(under_control[tried]))


def _stays(case: Case, adder: Adder, wrong: pd.DataFrame, changed: Problems, own: Place) -> tuple[np.ndarray, ...]:
    """Where each wrong digit is said again for the changed problem, and where that was a real test.

    The answer so far is kept as it was, so that only the operands differ.
    """
    if not len(wrong):
        return np.zeros(0, dtype=bool), np.zeros(0, dtype=bool)
    problems = case.problems_at(wrong["row"])
    answers = adder.teacher_forced(changed, shown=problems.answer)
    tried = (answers.asked & (own.of(changed) != own.of(problems))).numpy()
    said = answers.digits.numpy()[np.arange(len(wrong)), wrong["column"]]
    return tried & (said == wrong["said"].to_numpy()), tried


def _examine(case: Case, adder: Adder, swaps: list[Swap], confused: list[Confusion], survive: Share) -> Evidence:
    problems = case.problems_at(np.flatnonzero(case.counted)[: case.trials])
    supported, vetoed = _make_harmless(adder, problems, confused, _SHOWN)
    later = list(dict.fromkeys(confusion.column for confusion in confused))[1:]
    for column in later if not supported and not vetoed else ():  # The verdict leads with what is borne out.
        reordered = sorted(confused, key=lambda confusion: confusion.column != column)
        if _make_harmless(adder, problems, reordered, _SHOWN / (1 + len(later)))[0]:
            supported, confused = True, reordered
            break
    digits = confused[0].digits
    mirrored = [Place("b" if place.operand == "a" else "a", place.column) for place in digits]
    others_equal = None if set(mirrored) & set(digits) else _accuracy(adder, _made_equal(problems, mirrored))
    return PlaceConfusion(
        confused,
        swaps,
        survive,
        _accuracy(adder, problems),
        _accuracy(adder, _made_equal(problems, digits)),
        others_equal,
        inside.attention_to(case, confused[0].column, digits),
        columns=sorted({swap.column for swap in swaps}),
        supported=supported,
        vetoed=vetoed,
    )


def _make_harmless(
    adder: Adder, problems: Problems, confused: list[Confusion], level: float
) -> tuple[bool | None, bool]:
    """Whether that helps the first confused column, and whether it harms it."""
    as_they_come, harmless = _column_accuracies(adder, problems, confused)
    if harmless.total >= _LEAST_HARMLESS:
        return harmless.chance_of_exceeding(as_they_come) < level, as_they_come.chance_of_exceeding(harmless) < level
    # Too few sums are left. Equal digits within each operand also hide the confusion, since a+b is b+a.
    by_operand = [
        Confusion(confusion.column, digits)
        for confusion in confused
        for operand in "ab"
        if (digits := [place for place in confusion.digits if place.operand == operand])
    ]
    as_they_come, harmless = _column_accuracies(adder, problems, by_operand)
    return harmless.chance_of_exceeding(as_they_come) < level or None, False


def _column_accuracies(adder: Adder, problems: Problems, confused: list[Confusion]) -> tuple[Share, Share]:
    """Of the first confused column: as the problems come, and with its confusions made harmless.

    If that makes the column worse, it is like digits that trouble it, and they merely survive a swap.
    """
    column, harmless = confused[0].column, problems
    for confusion in (confusion for confusion in confused if confusion.column == column):
        harmless = _made_equal(harmless, confusion.digits)

    def accuracy(asked: Problems) -> Share:
        asked = sampling.without_repeats(asked)
        answers = adder.teacher_forced(asked)
        return Share.of((answers.digits == asked.answer)[answers.asked, column])

    return (accuracy(problems), accuracy(harmless)) if len(problems) else (Share(0, 0), Share(0, 0))


def _groups(swaps: Sequence[Swap]) -> list[Confusion]:
    """Each column's digits, joined wherever a swap links them."""
    groups: list[tuple[int, set[Place]]] = []
    for swap in swaps:
        linked = [digits for column, digits in groups if column == swap.column and digits & {swap.own, swap.other}]
        if not linked:
            groups.append((swap.column, {swap.own, swap.other}))
            continue
        linked[0].update({swap.own, swap.other}, *linked[1:])
        groups = [group for group in groups if not any(group[1] is merged for merged in linked[1:])]
    return [Confusion(column, sorted(digits)) for column, digits in groups]


def _made_equal(problems: Problems, digits: Sequence[Place]) -> Problems:
    return with_digits(problems, dict.fromkeys(digits, digits[0].of(problems)))


def _accuracy(adder: Adder, problems: Problems) -> Share:
    if not len(problems):
        return Share(0, 0)
    problems = sampling.without_repeats(problems)
    answers = adder.answer(problems)
    return Share.of(answers.correct(problems)[answers.asked])
