"""Accuracy by carry depth and by column, and first errors by kind."""

from dataclasses import dataclass

import pandas as pd

from interp.analysis.behaviour.observation import Observation, accuracy_table
from interp.task import chance
from interp.task.arithmetic import Arithmetic
from interp.task.marking import MISSING_KINDS, Marks, WorkedSum

_EXAMPLES = 6


@dataclass(frozen=True, eq=False)
class Breakdown:
    seen: Observation
    by_column: pd.DataFrame
    by_sum_below: pd.DataFrame
    first_errors: dict[str, int]  # by kind
    carry_errors: pd.DataFrame
    wrong_sums: list[WorkedSum]


def carry_breakdown(seen: Observation) -> Breakdown:
    rows, cells = seen.marks.rows, _answered(seen.marks)
    by_column = accuracy_table(cells["said"] == cells["truth"], cells["column"])
    if seen.forced is not None and seen.problems:
        by_column["teacher_forced"] = (seen.forced.digits == seen.problems.answer).double().mean(0).tolist()
    counted = rows["kind"].value_counts(sort=False).items()
    counts = {kind: int(count) for kind, count in counted if count or kind not in MISSING_KINDS}
    return Breakdown(
        seen,
        by_column,
        _by_sum_below(_answered(seen.forced_marks)),
        counts,
        _carry_errors_by_column(seen.marks.arithmetic, cells),
        _wrong_sums(seen),
    )


def _answered(marks: Marks) -> pd.DataFrame:
    """The digits of the answers that were given. A reply that was cut off is no fault of any column."""
    is_missing = marks.rows["kind"].isin(MISSING_KINDS).to_numpy()
    return marks.cells[~is_missing[marks.cells["row"]]] if is_missing.any() and not is_missing.all() else marks.cells


def _by_sum_below(cells: pd.DataFrame) -> pd.DataFrame:
    """How often a digit is right, by the sum of the column below it: the sum that decides its carry."""
    above_ones = cells[cells["column"] > 0]
    return accuracy_table(above_ones["said"] == above_ones["truth"], above_ones["sum_below"])


def _wrong_sums(seen: Observation) -> list[WorkedSum]:
    """A few real errors, taken from each depth in turn. Rare deep ones come from the balanced sample."""
    marks = seen.marks
    if marks.errors < _EXAMPLES and seen.at_each_depth:
        marks = Marks.join([marks, seen.at_each_depth[0]])
    wrong = marks.rows[~marks.rows["correct"]]
    turn = wrong.groupby("depth").cumcount().sort_values(kind="stable")
    return sorted((marks.worked(row) for row in turn.index[:_EXAMPLES]), key=lambda example: example.depth)


def _carry_errors_by_column(arithmetic: Arithmetic, cells: pd.DataFrame) -> pd.DataFrame:
    """The share of a column's first errors that look like a carry's, and what shuffled answers give."""
    errors = chance.first_errors(arithmetic, cells).groupby("column")
    table = errors.agg(first_errors=("row", "size"), share=("carry_like", "mean"), shuffled=("chance", "mean"))
    return table.reset_index().astype({"shuffled": float})
