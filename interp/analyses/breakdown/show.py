"""The carry breakdown."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from interp.analyses.breakdown.measure import CLEAR, NEAR, Breakdown
from interp.errors import shorten
from interp.results import basis, figures, phrases
from interp.results.glossary import with_terms
from interp.results.phrases import capitalised, percent
from interp.results.result import Result
from interp.results.section import Chart, Section, Table
from interp.subjects.functions import FunctionAdder
from interp.subjects.ladder import Subject
from interp.subjects.networks.network import Network
from interp.task.arithmetic import numerals
from interp.task.arithmetic.marking import KINDS, KINDS_WITHOUT_A_COLUMN, MISSING_KINDS
from interp.task.arithmetic.rules import DECIMAL
from interp.task.arithmetic.words import ArithmeticWords, words_of
from interp.task.terms import Term
from interp.task.words import joined

_KIND_COLOURS = ("#3b2f6b", "#9f94d1", "#000000", "#c8c8c8", "#e69f00", "#d55e00", "#009e73")
_MOST_DIGITS_DRAWN = 36
_TIMES_AS_OFTEN = 1.25  # Two rates get a sentence if one is shown to be this much higher.
TABLES = {  # Each is a field of `Breakdown`, here with its heading.
    "by_depth": "Accuracy by {words.depth}",
    "by_single_carry": "Accuracy with a single {words.carry}",
    "by_column": "Right digits by column",
    "by_sum_below": "Right digits by the {words.total} of the column below",
    "first_errors": "First errors",
    "carry_errors": "First errors that look like a {words.carry}",
    "by_difference": "How far off it is",
    "by_digits": "Errors by a column's two digits",
    "wrong_sums": "Wrong {words.answer}s",
}
_OF_ACCURACY = ("by_depth", "by_single_carry", "by_column", "by_sum_below")


def show(breakdown: Breakdown) -> Result:
    seen, words = breakdown.seen, words_of(breakdown.seen.marks.arithmetic)
    population = phrases.population(seen.subject, seen.exhaustive, seen.is_given)
    frames, charts = _frames(breakdown), _charts(breakdown, words)
    data = {
        "problems": seen.accuracy.total,
        "population": population,
        "accuracy": seen.accuracy.value,
        "accuracy_interval": [seen.accuracy.low, seen.accuracy.high],
        **frames,
        "by_sum_below": breakdown.by_sum_below,
        "first_errors": breakdown.first_errors,
        "wrong_sums": [asdict(worked) for worked in breakdown.wrong_sums],
        **asking(seen.subject),
    }
    saved = ["by_single_carry", "by_difference", "by_digits"]
    if seen.may_be_only_failures:
        # Every share of right answers would only say how the rows were chosen. What is left is counts.
        frames["by_digits"] = breakdown.by_digits.drop(columns=["problems", "share"])
        data["by_digits"] = frames["by_digits"].assign(problems=None, share=None)
        for name in _OF_ACCURACY:
            frames[name] = frames[name].drop(columns=["correct", "accuracy", "low", "high"], errors="ignore")
            data[name] = frames[name].assign(correct=None, accuracy=None, low=None, high=None)
        data |= {"accuracy": None, "accuracy_interval": None}
        charts = {name: charts[name] for name in ("errors", "difference") if name in charts}
        saved += ["by_column", "by_sum_below"]
    tables = {
        name: Table(heading.format(words=words), frames[name], "saved" if name in saved else "evidence", _names(words))
        for name, heading in TABLES.items()
    }

    def section(name: str, heading: str, summary: list[str], details: list[str], *parts: str) -> Section:
        own_tables = {part: tables[part] for part in parts if part in tables}
        own_charts = {part: charts[part] for part in parts if part in charts}
        return Section(name, heading, summary, details, own_tables, own_charts)

    if seen.may_be_only_failures:
        score, interval = phrases.no_right_rows(seen.accuracy.total), []
        by_column, by_depth, how_drawn, left_out = [], [], [], []
    else:
        score = f"{seen.subject.name} gets {percent(seen.accuracy.value)} of {population} right."
        interval = [f"Its accuracy is {phrases.with_interval(seen.accuracy)}."]
        by_column, by_depth = list(_column_sentences(breakdown, words)), list(_depth_sentences(breakdown, words))
        built = "Each depth is scored on problems that were built for it, and all else on uniform ones."
        how_drawn, left_out = [built] if seen.at_each_depth else [], list(_left_out(breakdown))
    of_columns = ("by_column", "by_sum_below", "by_digits", "column", "sum-below", "digits")
    of_errors = ("first_errors", "carry_errors", "by_difference", "wrong_sums", "errors", "difference")
    sections = [
        section("accuracy", "Accuracy", [score], interval, "by_depth", "depth"),  # the main table and figure
        section("columns", "Columns", by_column, [], *of_columns),
        section("depth", capitalised(words.depth), by_depth, how_drawn, "by_depth", "by_single_carry", "depth"),
        section("errors", "Its wrong answers", [*left_out, *seen.subject.hints], [], *of_errors),
    ]
    return Result(f"{capitalised(words.carry)} breakdown of {seen.subject.name}", sections, data, words)


def asking(subject: Subject) -> dict[str, Any]:
    """The keys that say how a function was asked; null for anything else."""
    if not isinstance(subject, FunctionAdder):
        return {"calls": None, "stopped": None}
    return {"calls": subject.budget.spent, "stopped": asdict(subject.stop) if subject.stop else None}


def _passing_columns(words: ArithmeticWords) -> str:
    """Those that pass a carry on, as in "the same ..."."""
    if words.subtracts:
        return "columns of equal digits"
    return "9s" if words.arithmetic == DECIMAL else f"column sums of {words.arithmetic.passing_sum}"


def _depth_sentences(breakdown: Breakdown, words: ArithmeticWords) -> Iterator[str]:
    by_depth, single = breakdown.by_depth, breakdown.by_single_carry
    worst, deepest = by_depth.loc[by_depth["accuracy"].idxmin()], by_depth.iloc[-1]
    if worst["accuracy"] == 1:
        yield with_terms(f"All {by_depth['problems'].sum():,} problems scored by depth are right.", Term.DEPTH)
        return
    if worst["high"] >= by_depth["low"].max():
        yield with_terms(f"Accuracy is not shown to differ by {words.depth}.", Term.DEPTH)
        return
    yield with_terms(
        f"Accuracy is lowest at {words.depth} {worst['depth']:.0f}, where it gets "
        f"{percent(worst['accuracy'])} of {worst['problems']:,.0f} problems right.",
        Term.DEPTH,
    )
    if pd.notna(worst.get("twins")):
        yield (
            f"Twins of those problems, with the same {_passing_columns(words)} but no {words.carry}, score "
            f"{percent(worst['twins'])}."
        )
    hardest = single.loc[single["high"].idxmin()] if len(single) else worst
    looks_easy = deepest["depth"] > 1 and deepest["low"] > min(worst["high"], hardest["high"])
    if looks_easy and breakdown.deepest_answers and not words.subtracts:  # Only sums have so narrow a range there.
        low, high = (numerals.write(answer, words.arithmetic) for answer in breakdown.deepest_answers)
        yield (
            f"Depth {deepest['depth']:.0f} scores {percent(deepest['accuracy'])}, but that does not show that long "
            f"carries are easy: all its answers lie between {low} and {high}, so there is little to work out."
        )
        if len(single):
            column = words.at(int(hardest["out_of_column"]))
            yield f"A problem whose only carry is out of {column} scores {percent(hardest['accuracy'])}."


def _column_sentences(breakdown: Breakdown, words: ArithmeticWords) -> Iterator[str]:
    """Which column fails, and whether errors are commoner near the edge of a carry, or where it has far to come."""
    if breakdown.worst_column is None:
        return
    column, share = breakdown.worst_column
    errors = "errors in digits" if "wrong-sign" in breakdown.first_errors else "errors"
    most_often = f"In this test, its {errors} begin most often in {words.at(column)}: {phrases.share_of(share)} do."
    yield with_terms(most_often, places=[column])
    contrasts = {_near_or_clear(words): breakdown.near_the_edge, _far_or_new(words): breakdown.from_afar}
    for (when_hard, when_easy), (hard, easy) in contrasts.items():
        if hard.low > _TIMES_AS_OFTEN * easy.high:
            yield (
                f"Over all columns, a digit is wrong {percent(hard.value)} of the time if {when_hard}, and "
                f"on average {percent(easy.value)} if {when_easy}."
            )


def _near_or_clear(words: ArithmeticWords) -> tuple[str, str]:
    if words.subtracts:
        return f"the digits of the column below differ by 1 or {NEAR}", f"they differ by {CLEAR} or more"
    sums = [str(words.arithmetic.passing_sum + step) for step in range(-NEAR, NEAR + 1) if step]
    clear = f"its sum is {CLEAR} or more away from {words.arithmetic.passing_sum}"
    return f"the column below sums to {joined(sums, 'or')}", clear


def _far_or_new(words: ArithmeticWords) -> tuple[str, str]:
    arithmetic = words.arithmetic
    if arithmetic == DECIMAL:
        return "its carry came through a 9", "it came from a 10"
    return (
        f"its {words.carry} came through a column whose digits {words.pass_it_on}",
        f"it began in one whose digits {words.come_to(arithmetic.passing_sum + arithmetic.direction)}",
    )


def _left_out(breakdown: Breakdown) -> Iterator[str]:
    if any(kind in breakdown.first_errors for kind in MISSING_KINDS):
        yield "The columns are scored only on the problems that got an answer."
    if "wrong-sign" in breakdown.first_errors:
        yield "An answer with the wrong sign is left out of the columns' scores."


def _frames(breakdown: Breakdown) -> dict[str, pd.DataFrame]:
    errors = breakdown.seen.marks.errors
    kinds = pd.DataFrame(breakdown.first_errors.items(), columns=["kind", "errors"])
    kinds["share"] = kinds["errors"] / (errors or np.nan)
    return {name: getattr(breakdown, name) for name in TABLES} | {
        "by_sum_below": breakdown.by_sum_below if errors else breakdown.by_sum_below[:0],
        "first_errors": kinds if errors else kinds[:0],
        "wrong_sums": pd.DataFrame(
            {"problem": f"{worked.a}{worked.sign}{worked.b}"}
            | {key: getattr(worked, key) for key in ("sum", "said", "depth", "column", "kind")}
            for worked in breakdown.wrong_sums
        ).convert_dtypes(),
    }


def _names(words: ArithmeticWords) -> dict[str, str]:
    """What a reader calls the kinds of error, and the tables' columns."""
    kinds = {"dropped-carry": f"dropped-{words.carry}", "spurious-carry": f"spurious-{words.carry}"}
    headers = {"sum": words.answer, "sum_below": f"{words.total} below"}
    return kinds | headers | ({"out_of_column": "column that borrows"} if words.subtracts else {})


def _charts(breakdown: Breakdown, words: ArithmeticWords) -> dict[str, Chart]:
    seen, arithmetic = breakdown.seen, words.arithmetic
    own = basis.of_answers(seen.subject, seen.accuracy.total)
    digit_by_digit = basis.forced(words, seen.accuracy.total) if isinstance(seen.subject, Network) else own
    charts = {"depth": _depth_chart(breakdown, words), "column": _column_chart(breakdown.by_column, words, own)}
    if seen.marks.errors:
        below = f"{words.total} of the column below"
        beside = "8, 10 or 11" if arithmetic == DECIMAL else "the values beside it"
        caption = (
            f"All columns are pooled. A dip at {arithmetic.passing_sum} alone means that {words.carries} fail to pass "
            f"through {_passing_columns(words)}. A dip that also takes in {beside} means that the model is unsure "
            f"where {words.carry}ing begins."
        )
        draw = partial(figures.accuracy_bars, breakdown.by_sum_below, "sum_below", below)
        charts["sum-below"] = Chart(f"Right digits by the {below}", with_terms(caption, digit_by_digit), draw)
        caption = with_terms("Each wrong answer is counted once, by the column and kind of its first wrong digit.", own)
        charts["errors"] = Chart("Where its errors begin", caption, partial(_kinds_figure, seen.marks.rows, words))
    if len(differences := breakdown.by_difference):
        if_negative = ", or the opposite if the answer is negative" if seen.marks.rows["exchanged"].any() else ""
        dropped = " or ".join(f"{-arithmetic.direction * arithmetic.base**column:+}" for column in (1, 2))
        caption = with_terms(
            f"The model's answer less the true {'one' if words.subtracts else 'sum'}. The differences shown are "
            f"{percent(round(differences['share'].sum(), 9))} of its wrong answers. "
            f"A dropped {words.carry} gives {dropped}{if_negative}.",
            own,
        )
        charts["difference"] = Chart("How far off it is", caption, partial(_difference_figure, differences))
    # The top column has no digits of its own, and in a high base most pairs are never met.
    if breakdown.worst_column and 1 < breakdown.by_digits["a"].nunique() <= _MOST_DIGITS_DRAWN:
        column, grid = breakdown.worst_column[0], breakdown.by_digits.pivot_table("share", "a", "b")
        scale = (0, max(float(breakdown.by_digits["share"].max()), 0.01))
        charts["digits"] = Chart(
            f"Errors in {words.at(column)}, by that column's two digits",
            with_terms(f"Pairs of digits with the same {words.total} lie on a diagonal.", digit_by_digit),
            partial(figures.heatmap, grid, f"b{column}", f"a{column}", scale, shares=True),
        )
    return charts


def _depth_chart(breakdown: Breakdown, words: ArithmeticWords) -> Chart:
    table, passing = breakdown.by_depth, _passing_columns(words)
    note = f"A fall to the right suggests trouble with {words.carries}, but a lost column can cause one too."
    if "twins" in table:
        note = (
            f"Diamonds are {words.problem}s with the same {passing} and no {words.carry}. Where one is above its "
            f"bar, the gap is what {words.carry}ing costs."
        )

    def draw() -> go.Figure:
        bars = figures.accuracy_bars(table, "depth", words.depth, f"with the {words.carry}")
        return _with_diamonds(bars, table, "twins", f"same {passing}, no {words.carry}")

    caption = with_terms("The bars have 95% intervals.", note, basis.of_answers(breakdown.seen.subject), Term.DEPTH)
    return Chart(f"Accuracy by {words.depth}", caption, draw)


def _column_chart(table: pd.DataFrame, words: ArithmeticWords, how: str) -> Chart:
    in_the_top = "" if words.subtracts or words.arithmetic.base == 2 else ", and about 50% in the top column"
    caption = f"Guessing scores {100 * words.arithmetic.chance:.3g}%{in_the_top}."
    if "teacher_forced" in table:
        caption = with_terms(caption, "The diamonds alone are teacher-forced.", Term.TEACHER_FORCED)

    def draw() -> go.Figure:
        labels = words.place_names(table["column"].tolist())
        bars = figures.accuracy_bars(table, "column", "answer column", "free-running", labels)
        return _with_diamonds(bars, table, "teacher_forced", "teacher-forced")

    return Chart("Right digits by column", with_terms(caption, how), draw)


def _with_diamonds(bars: go.Figure, table: pd.DataFrame, control: str, name: str) -> go.Figure:
    """Beside the bars goes the table's `control`, if it has one."""
    if control in table:
        bars.add_scatter(
            x=bars.data[0].x,
            y=figures.rounded(table[control]),
            name=name,
            mode="markers",
            marker=figures.HOLLOW | {"symbol": "diamond", "size": 8},
            hovertemplate=f"{name}: %{{y:.2%}}<extra></extra>",
        )
    return bars


def _difference_figure(table: pd.DataFrame) -> go.Figure:
    labels = [shorten(f"{difference:+}", 12) for difference in table["difference"]]
    bars = go.Bar(y=table["errors"].tolist(), marker_color=figures.MAIN, meta=figures.VARIANT)
    x = {"title": "said less true", **figures.ticks(labels), "tickangle": -90}
    return figures.figure([bars], x, {"title": "wrong answers"}, height=280)


def _kinds_figure(rows: pd.DataFrame, words: ArithmeticWords) -> go.Figure:
    wrong = rows[~rows["correct"]]
    width = int(rows["digits"].max()) + 1
    # An answer whose only fault is that it does not end is counted past the last column, and a wrong sign after that.
    has_wrong_sign = wrong["kind"] == "wrong-sign"
    does_not_end = (wrong["column"] < 0) & ~has_wrong_sign
    labels = [*words.place_names(range(width)), *(["end"] if does_not_end.any() else [])]
    places = wrong["column"].mask(does_not_end, width).mask(has_wrong_sign, len(labels))
    labels += ["sign"] if has_wrong_sign.any() else []
    traces = []
    for kind, colour in zip(KINDS, _KIND_COLOURS, strict=True):
        counts = places[wrong["kind"] == kind].value_counts().sort_index()
        if len(counts) or kind not in KINDS_WITHOUT_A_COLUMN:
            name = _names(words).get(kind, kind)
            traces.append(go.Bar(x=counts.index.tolist(), y=counts.tolist(), name=name, marker_color=colour, width=0.8))
    x = {"title": "column of the first error", "range": [-0.5, len(labels) - 0.5], **figures.ticks(labels, most=12)}
    tallest = {"y_max": int(places.value_counts().max())}  # lets the report share the scale
    return figures.figure(traces, x, {"title": "wrong answers"}, barmode="stack", showlegend=True, meta=tallest)
