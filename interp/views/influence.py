"""The influence map."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from interp.analysis.behaviour.influence import Influence
from interp.subjects.ladder import Adder
from interp.views import figures
from interp.views.result import Chart, Result
from interp.views.words import percent, place

# The table grows with the square of the length; beyond this it is left to the figure and to --out.
_MOST_DIGITS_LISTED = 5
_MOST_SENTENCES = 3


def show(adder: Adder, found: Influence) -> Result:
    table = found.table
    changed = "digit of a, of b and of the answer so far" if found.is_teacher_forced else "digit of a and b"
    summary = [f"Each {changed} was changed in {found.problems:,} problems."]
    if found.is_teacher_forced:
        summary.append(
            "This is teacher-forced: the model is shown the right answer, but for any digit that is changed."
        )
    summary += [*_findings(table), *adder.hints]
    caption = (
        "How often changing a digit (row) changes an answer digit. A right adder has 100% in an operand digit's "
        "own column, about 37% in the next one through the carry, and nothing below."
    )
    if found.is_teacher_forced:
        caption += (
            " It is teacher-forced. The rows s0, s1 and so on are forged answer digits, which should change nothing."
        )
    grid = table.pivot_table("changed", "input", "column", sort=False).sort_index(axis=1)
    charts = {
        "influence": Chart(caption, partial(figures.heatmap, grid, "answer column", "changed digit", shares=True))
    }
    unshown = ("influence",) if adder.digits > _MOST_DIGITS_LISTED else ()
    return Result(f"Influence in {adder.name}", summary, {"influence": table}, {"influence": table}, charts, unshown)


def _findings(table: pd.DataFrame) -> Iterator[str]:
    """The largest differences from a right adder, one for each column at most."""
    table = table.assign(gap=abs(table["changed"] - table["should"])).sort_values("gap", ascending=False, kind="stable")
    unlike = table[table["differs"]]
    if not len(unlike):
        largest = 100 * table["gap"].max()
        yield f"No share is shown to differ from a right adder's. The largest gap is {largest:.0f} points."
        return
    for row in unlike.drop_duplicates("column")[:_MOST_SENTENCES].to_dict("records"):
        yield (
            f"Changing {row['input']} changes the digit in {place(row['column'])} {percent(row['changed'])} of the "
            f"time, where a right adder's changes {percent(row['should'])} of the time."
        )
    yield f"In all, {len(unlike):,} of the {len(table):,} shares are shown to differ from a right adder's."
