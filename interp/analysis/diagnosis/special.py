"""Causes that predict no particular wrong answer. Each is shown by an experiment of its own, on the test part."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from interp.analysis.behaviour.observation import ask
from interp.analysis.diagnosis import inside
from interp.analysis.diagnosis.data import LEAST_ERRORS, TEST, CellMask, Data, RowMask, row_keys
from interp.analysis.diagnosis.hypothesis import Experiment, Finding, Prediction, Shown, What, exceeds
from interp.analysis.stats import Share
from interp.subjects.ladder import Adder
from interp.subjects.networks.run import Run
from interp.subjects.networks.sites import Kind
from interp.task import chance, sampling
from interp.task.counterfactuals import Place, shuffled, with_other_digit
from interp.task.marking import MISSING_KINDS
from interp.task.problems import Problems

_MOST = 0.5  # "Most" problems are more than this share of them.
_NEARLY_ALL = 0.8
_FIRST_LOOK = 30  # problems, which are enough to show that most adders are not blind to order
# Skill is the share of the way from shuffled answers (0) to perfect ones (1).
_SKILL_OF_A_GUESS, _SKILL_IF_LEARNED = 0.2, 1 / 3


@dataclass(frozen=True)
class NoNumber(What):
    """There is no number to judge: the answer is `malformed` or `unfinished`, or there was an `exception`."""

    kind: str
    is_whole = True

    @classmethod
    def kinds_in(cls, data: Data) -> list["NoNumber"]:
        return [cls(kind) for kind in (*MISSING_KINDS, "malformed") if cls(kind).predict(data).hit.any()]

    @property
    def cause(self) -> str:
        return self.kind

    def predict(self, data: Data) -> Prediction:
        return Prediction(data.starts, (data.marks.rows["kind"] == self.kind).to_numpy(), np.zeros(len(data.starts)))


def finding(data: Data, cause: str, what: What, rows: RowMask, *experiments: Experiment) -> Finding:
    cells = data.first_wrong[rows]
    columns = pd.Series(data.column[cells]).value_counts().index.tolist()
    return Finding(cause, what, rows, cells, columns, experiments=experiments)


def of_the_whole_model(data: Data) -> Finding | None:
    """With one of these faults, the model's digits are not worth a formula."""
    return _future_leak(data) or _memorised(data) or _order_blind(data)


def _future_leak(data: Data) -> Finding | None:
    """At a first error the digits so far are right, so all that teacher forcing adds is the future."""
    network = data.network
    if network is None or network.causal or Kind.SCORES not in network.anatomy.kinds:
        return None
    forced = data.teacher_forced
    mended = (forced.cells["said"] == forced.cells["truth"]).to_numpy()[data.first_wrong] & data.wrong_digit[
        data.first_wrong
    ]
    rows = data.wrong & (mended | forced.rows["correct"].to_numpy())
    tested = data.wrong & (data.part == TEST)
    if Share.of(rows[tested]).low <= _MOST:
        return None
    shown = Experiment("future-shown", Share.of(rows[tested]), Share(0, int(tested.sum())))
    return finding(data, "future-leak", Shown("future-leak"), rows, *inside.future_experiments(data, network), shown)


def _memorised(data: Data) -> Finding | None:
    """The control is other problems from the same recipe, which may be easier than uniform ones."""
    run = data.subject
    if not isinstance(run, Run) or (sets := run.training_and_unseen_problems()) is None:
        return None
    trained_on, unseen = (Share.of(run.solves(problems[: sampling.MAX_PROBLEMS])) for problems in sets)
    if trained_on.value < _NEARLY_ALL or unseen.value > _MOST * trained_on.value or not exceeds(trained_on, unseen):
        return None
    return finding(
        data, "memorised", Shown("memorised"), data.wrong, Experiment("training-set", trained_on, unseen, True)
    )


def _order_blind(data: Data) -> Finding | None:
    """It nearly always gives the same answer to the same digits, and yet not one answer to everything."""
    said, adder = row_keys(data.marks, "said"), data.adder
    anyway = Share.of(said == np.random.default_rng(0).permutation(said))
    if anyway.high > _MOST:
        return None
    if adder is None:
        unchanged = _unchanged_between_twins(data, said)
    else:
        problems = data.problems_at(np.flatnonzero(data.part == TEST)[: data.trials])
        unchanged = unchanged_by_shuffling(adder, problems[:_FIRST_LOOK])
        if unchanged.high >= _NEARLY_ALL:
            unchanged = unchanged_by_shuffling(adder, problems)
    if unchanged.low < _NEARLY_ALL:
        return None
    shuffling = Experiment("shuffled", unchanged, anyway, True if adder else None)
    return finding(data, "order-blind", Shown("order-blind"), data.wrong, shuffling)


def unchanged_by_shuffling(adder: Adder, problems: Problems) -> Share:
    """How often the answer stays the same when the operand digits are shuffled into another sum."""
    if not len(problems):
        return Share(0, 0)
    before, after = adder.answer(problems), adder.answer(other := shuffled(problems))
    return Share.of((before.digits == after.digits).all(-1)[after.asked & (other.answer != problems.answer).any(-1)])


def _unchanged_between_twins(data: Data, said: np.ndarray) -> Share:
    """A file cannot be asked, but it may hold problems that have the same digits in another order."""
    digits = row_keys(data.marks, "a", ordered=False) + row_keys(data.marks, "b", ordered=False)
    truth, by_digits = row_keys(data.marks, "truth"), np.argsort(digits, kind="stable")
    first, second = by_digits[:-1], by_digits[1:]
    return Share.of((said[first] == said[second])[(digits[first] == digits[second]) & (truth[first] != truth[second])])


def unlearned_columns(data: Data, given_by_formulas: CellMask, unexplained: RowMask) -> Finding | None:
    """Columns in which nothing beats a constant, beside one that is learned. Pure noise has no learned column."""
    if data.may_be_only_failures:  # Among failures alone, any faulty column is never right.
        return None
    cells, features = data.teacher_forced.cells, data.features
    is_top = data.column == data.column.max()
    has_operands = data.column < np.maximum(features["length_a"], features["length_b"])
    usable = (
        (has_operands | is_top)
        & (cells["said"] >= 0).to_numpy()
        & (data.counted & (unexplained | ~data.wrong))[data.row]
    )
    known, tested = (cells[usable & ((data.cell_part == TEST) == is_test)] for is_test in (False, True))
    if not len(known) or not len(tested):
        return None
    right = {column: Share.of(here["said"] == here["truth"]) for column, here in tested.groupby("column")}
    guessed, learned = [], []
    for (column, top), total, hits, luck in chance.digit_scores(data.arithmetic, known).itertuples():
        wrong_here = data.wrong_digit & (data.column == column)
        if column not in right:
            continue
        if not top and min(Share(hits, total).low, right[column].value) > luck + _SKILL_IF_LEARNED * (1 - luck):
            learned.append(column)
        elif Share(hits, total).high < luck + _SKILL_OF_A_GUESS * (1 - luck) > right[column].low:
            # Any wrong top digit looks like a carry, so there it is the variety of its answers that shows a guess.
            varies = known.loc[known["column"] == column, "said"].nunique() > 1
            if varies if top else 3 * given_by_formulas[wrong_here].sum() < wrong_here.sum():
                guessed.append(column)
    guessed = [column for column in guessed if not _is_foretold(known, tested, column)]
    blamed = np.where(np.isin(data.column[data.lowest_wrong], guessed), data.lowest_wrong, data.first_wrong)
    rows = unexplained & np.isin(data.column[blamed], guessed)
    if not learned or not rows.any():
        return None
    column, best = guessed[0], max(learned, key=lambda column: right[column].value)
    about: dict[str, Any] = {"column": column, "control_column": best}
    experiments = [Experiment("column-right", right[column], right[best], about=about)]
    if data.adder and data.trials and column < data.adder.digits:
        follows, control = (_follows_its_digit(data, data.adder, place) for place in (column, best))
        is_learned = follows.low > data.arithmetic.chance + _SKILL_OF_A_GUESS
        experiments.insert(
            0,
            Experiment(
                "column-follows", follows, control, False if is_learned else exceeds(control, follows) or None, about
            ),
        )
        experiments += inside.column_experiments(data, column, best)
    return Finding(
        "unlearned-column", Shown("unlearned-column"), rows, blamed[rows], guessed, experiments=tuple(experiments)
    )


def _is_foretold(known: pd.DataFrame, tested: pd.DataFrame, column: int) -> bool:
    """Whether a table from the column's own digits to what it writes does far better than the commonest digit."""
    known, tested = known[known["column"] == column], tested[tested["column"] == column]
    constant = (tested["said"] == known["said"].mode()[0]).mean()
    for key in (["a"], ["b"], ["truth"], ["a", "b"]):
        table = known.value_counts([*key, "said"]).reset_index().drop_duplicates(key)
        if Share(len(tested.merge(table, on=[*key, "said"])), len(tested)).low > constant + _SKILL_OF_A_GUESS:
            return True
    return False


def _follows_its_digit(data: Data, adder: Adder, column: int) -> Share:
    """How often the digit moves by the right amount when a's digit in its column is changed."""
    problems = data.problems_at(np.flatnonzero(data.part == TEST)[: data.trials])
    changed = with_other_digit(problems, Place("a", column))
    before, after = adder.teacher_forced(problems), adder.teacher_forced(changed)
    slips = [
        data.arithmetic.slip(said.digits, asked.answer)[:, column]
        for said, asked in ((before, problems), (after, changed))
    ]
    return Share.of(torch.eq(*slips)[after.asked])


@dataclass(frozen=True)
class Limit:
    """It is nearly always right while the sum is below `size`, and nearly always wrong from there on."""

    size: int
    digits: int | None  # the most that it can write, if the limit is a power of the base
    wrong_below: Share
    wrong_from: Share


def size_limit(data: Data) -> Limit | None:
    by_size = sorted(range(len(data.sums)), key=lambda row: data.sums[row].truth)
    wrong = data.wrong[by_size]
    split = int(np.argmax(np.cumsum(1 - 2 * wrong.astype(int)))) + 1  # It leaves fewest rows on the wrong side.
    below, beyond = Share.of(wrong[:split]), Share.of(wrong[split:])
    # One exception in fifty is allowed, since an answer that has overflowed may be right by luck.
    if (
        min(below.total, beyond.total) < LEAST_ERRORS
        or 50 * max(below.value, 1 - beyond.value, below.hits / beyond.total) > 1
    ):
        return None
    right, size = (data.sums[by_size[place]].truth for place in (split - 1, split))
    digits = len(data.arithmetic.spelled(right))
    if size >= data.arithmetic.base**digits:
        return Limit(data.arithmetic.base**digits, digits, below, beyond)
    while data.adder and data.problems and size - right > 1 and data.arithmetic.operation == "add":  # Halve the gap.
        middle = (right + size) // 2
        marks, _ = ask(
            data.adder, Problems.of([(middle // 2, middle - middle // 2)], data.problems.digits, data.arithmetic)
        )
        if not len(marks.rows):
            break
        right, size = (right, middle) if marks.errors else (middle, size)
    return Limit(size, None, below, beyond) if size > right else None
