"""Which input digits change which answer digits."""

from dataclasses import dataclass

import pandas as pd

from interp.analysis.behaviour.observation import held_out
from interp.analysis.stats import Share
from interp.subjects.ladder import Adder
from interp.task.counterfactuals import Place, with_other_digit

# Each problem is asked again for every operand digit, so long ones are fewer.
_PROBLEMS, _LEAST_PROBLEMS, _MOST_OPERAND_DIGITS = 300, 10, 3000
_FAR = 0.25  # from the share of true sums that change


@dataclass(frozen=True, eq=False)
class Influence:
    """`table` has a row for each input digit and answer column. The lists are of answer columns."""

    problems: int
    table: pd.DataFrame
    ignoring_own_digits: list[int]
    moved_too_often: list[int]
    moved_too_seldom: list[int]


def influence(adder: Adder, count: int | None = None) -> Influence:
    """Teacher-forced for a model, so that one wrong digit does not disturb those after it."""
    if count is None:
        usual = min(_PROBLEMS, _MOST_OPERAND_DIGITS // adder.digits)
        count = max(_LEAST_PROBLEMS, adder.budget.size(usual, asks=2 * adder.digits))
    problems = held_out(adder, count)
    before, rows = adder.teacher_forced(problems), []
    for operand in "ab":
        for source in reversed(range(adder.digits)):
            changed = with_other_digit(problems, Place(operand, source))
            after = adder.teacher_forced(changed)
            asked = before.asked & after.asked
            moved, should_move = (after.digits != before.digits)[asked], (changed.answer != problems.answer)[asked]
            rows += [
                {"input": f"{operand}{source}", "source": source, "column": column, "problems": len(moved)}
                | Share.of(moved[:, column]).row("changed")
                | {"should": Share.of(should_move[:, column]).value}
                for column in range(adder.digits + 1)
            ]
    table = pd.DataFrame(rows)
    same_column = table.pop("source") == table["column"]

    def columns(where: pd.Series) -> list[int]:
        return sorted(set(table.loc[where, "column"]))

    return Influence(
        len(problems),
        table,
        ignoring_own_digits=columns(same_column & (table["high"] < 0.5)),
        moved_too_often=columns(~same_column & (table["low"] > table["should"] + _FAR)),
        moved_too_seldom=columns(~same_column & (table["high"] < table["should"] - _FAR)),
    )
