"""Which input digits change which answer digits."""

from functools import partial

import pandas as pd
import torch

from interp.analysis import figures
from interp.analysis.observation import held_out
from interp.analysis.result import Chart, Result
from interp.analysis.stats import Share, listing
from interp.task import sampling
from interp.task.answers import Adder
from interp.task.problems import Problems

# The table grows with the square of the length; beyond this it is left to the figure and to --out.
_MOST_DIGITS_LISTED = 5
_FAR = 0.25  # from the share of true sums that change


def default_problems(digits: int) -> int:
    """Each is asked again for every operand digit, so long ones are fewer."""
    return 3000 // max(digits, 10)


def with_other_digit(problems: Problems, operand: str, column: int) -> Problems:
    """One operand digit changed, at random, to one of the nine others."""
    rng = sampling.generator(column)
    step = torch.randint(1, 10, (len(problems),), generator=rng, dtype=torch.int8)
    a, b = problems.a[:, column], problems.b[:, column]
    return problems.with_column(column, (a + step * (operand == "a")) % 10, (b + step * (operand == "b")) % 10)


def influence(adder: Adder, count: int | None = None) -> Result:
    """Teacher-forced for a model, so that one wrong digit does not disturb those after it."""
    problems = held_out(adder.digits, default_problems(adder.digits) if count is None else count)
    before, rows = adder.teacher_forced(problems).digits, []
    for operand in "ab":
        for source in reversed(range(adder.digits)):
            changed = with_other_digit(problems, operand, source)
            moved, due = adder.teacher_forced(changed).digits != before, changed.answer != problems.answer
            rows += [
                {"input": f"{operand}{source}", "column": column, "problems": len(problems)}
                | Share.of(moved[:, column]).row("changed")
                | {"should": Share.of(due[:, column]).value}
                for column in range(adder.digits + 1)
            ]
    table = pd.DataFrame(rows)
    own = table[table["input"].str[1:].astype(int) == table["column"]]
    deaf = sorted({*own.loc[own["high"] < 0.5, "column"]})
    others = table.drop(own.index)
    stray = sorted({*others.loc[others["low"] > others["should"] + _FAR, "column"]})
    numb = sorted({*others.loc[others["high"] < others["should"] - _FAR, "column"]})
    summary = [f"Each operand digit was changed in {len(problems):,} problems."]
    if deaf:
        summary.append(
            f"In {listing('column', deaf)}, changing an own operand digit moves "
            "the answer digit less than half the time."
        )
    if stray:
        summary.append(
            f"In {listing('column', stray)}, the answer digit moves far more often than the true sum's does."
        )
    if numb:
        summary.append(
            f"In {listing('column', numb)}, lower digits move the answer far less often than their carry should."
        )
    if not (deaf or stray or numb):
        summary.append("Every answer digit follows its own operands, and the others about as often as it should.")
    caption = (
        "How often changing an operand digit (row) changes an answer digit. A right adder has 100% in the digit's "
        "own column, about 37% in the next one through the carry, and nothing below."
    )
    grid = table.pivot_table("changed", "input", "column", sort=False)
    charts = {
        "influence": Chart(caption, partial(figures.heatmap, grid, "answer column", "changed digit", shares=True))
    }
    unshown = ("influence",) if adder.digits > _MOST_DIGITS_LISTED else ()
    return Result(f"Influence in {adder.name}", summary, {"influence": table}, {"influence": table}, charts, unshown)
