"""The influence map."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import pandas as pd

from interp.analyses.influence.measure import TRIFLE, Influence
from interp.results import basis, figures
from interp.results.glossary import with_terms
from interp.results.phrases import percent
from interp.results.result import Result
from interp.results.section import Chart, Section, Table
from interp.subjects.ladder import Adder
from interp.task.terms import Term
from interp.task.words import Words, joined

# The table grows with the square of the length; beyond this it is left to the figure and to --out.
_MOST_DIGITS_LISTED = 5
_MOST_SENTENCES = 3


def show(adder: Adder, influence: Influence) -> Result:
    table, words, count = influence.table, adder.words, influence.problems
    changed = f"{words.symbol} of the problem" + " and of the answer that it is shown" * bool(influence.shown)
    how = basis.forced(words, count) if influence.is_teacher_forced else basis.of_answers(adder, count)
    details = [
        with_terms(f"Each {changed} was changed in turn.", how),
        f"In all, {table['differs'].sum():,} of the {len(table):,} shares are shown to differ from a right "
        f"{words.solver}'s.",
    ]
    grid = table.pivot_table("changed", "input", words.place_key, sort=False).sort_index(axis=1)
    grid = figures.with_place_names(grid, words)
    draw = partial(figures.heatmap, grid, f"answer {words.place}", f"changed {words.symbol}", shares=True)
    heading = f"Which {words.symbol}s matter"
    section = Section(
        "influence",
        heading,
        [*_findings(influence, words, len(grid.columns)), *adder.hints],
        details,
        {"influence": Table("Influence", table, "saved" if adder.digits > _MOST_DIGITS_LISTED else "evidence")},
        {"influence": Chart(heading, with_terms(_how_to_read(influence, adder), how), draw)},
    )
    sections, steps = [section], _steps(influence)
    if len(steps):
        tables = {"scratchpad": Table("Forging each token of the scratchpad", steps)}
        sections.insert(0, Section("scratchpad", "Does it use its scratchpad?", list(_uses(steps)), tables=tables))
    return Result(f"Influence in {adder.name}", sections, {"influence": table, "scratchpad": steps}, words)


def _steps(influence: Influence) -> pd.DataFrame:
    return pd.DataFrame(
        {"token": token, "problems": share.total, **share.row("changed"), "used": share.low > TRIFLE}
        for token, share in influence.scratchpad.items()
    )


def _uses(steps: pd.DataFrame) -> Iterator[str]:
    method = "We forge one token of its scratchpad, let the model go on, and see whether its answer changes."
    yield with_terms(method, Term.TOKEN_NAMES)
    for step in steps.itertuples():
        claim = "It uses" if step.used else "It ignores" if step.high < 2 * TRIFLE else "It is not shown to use"
        yield f"{claim} {step.token}: the answer changes on {percent(step.changed)} of {step.problems:,} problems."


def _how_to_read(influence: Influence, adder: Adder) -> str:
    words = adder.words
    first = words.key([*adder.task.inputs_by_place[0], *adder.task.inputs][0])
    right = influence.table.loc[influence.table["input"] == first, "should"]
    shares = [f"{percent(share)} in {words.at(place)}" for place, share in enumerate(right[:2])]
    return with_terms(
        f"We change the {words.symbol} that a row names, and count how often each {words.symbol} of the answer "
        f"changes. For {first}, a right {words.solver} has {joined(shares)}.",
        "In the last rows we change the answer that it reads." if influence.shown else "",
        Term.TOKEN_NAMES,
        places=range(len(shares)),
    )


def _findings(influence: Influence, words: Words, places: int) -> Iterator[str]:
    """The largest differences from a right model, one for each place at most."""
    table = influence.table.assign(gap=abs(influence.table["changed"] - influence.table["should"]))
    unlike = table[table["differs"]].sort_values("gap", ascending=False, kind="stable")
    is_shown = unlike["input"].isin(influence.shown)

    def changes(row: Mapping[Any, Any]) -> str:
        what = f"the {words.symbol} in {words.at(row[words.place_key])}" if places > 1 else "the answer"
        sentence = f"{row['input']} changes {what} on {percent(row['changed'])} of {words.problem}s."
        return with_terms(sentence, Term.TOKEN_NAMES, places=[row[words.place_key]])

    if is_shown.all():
        no = "With the true answer in view, no" if len(unlike) else "No"
        yield f"{no} {words.symbol} of the problem is shown to matter more, or less, than in a right {words.solver}."
    for row in unlike[~is_shown].drop_duplicates(words.place_key)[:_MOST_SENTENCES].to_dict("records"):
        should = f"In a right {words.solver}, that would be {percent(row['should'])}."
        yield with_terms("Changing", changes(row), should)
    for row in unlike[is_shown][:1].to_dict("records"):
        yield with_terms("It also leans on the answer that it is shown: a wrong", changes(row))
