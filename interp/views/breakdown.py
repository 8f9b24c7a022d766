"""The carry breakdown."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from interp.analysis.behaviour.breakdown import Breakdown
from interp.subjects.functions import FunctionAdder
from interp.subjects.ladder import Subject
from interp.task.marking import KINDS, MISSING_KINDS
from interp.views import figures, words
from interp.views.result import Chart, Result
from interp.views.words import percent

_KIND_COLOURS = ("#3b2f6b", "#9f94d1", "#000000", "#c8c8c8", "#e69f00", "#d55e00")


def depth_sentence(found: Breakdown) -> str:
    by_depth = found.seen.by_depth
    worst = by_depth.loc[by_depth["accuracy"].idxmin()]
    if worst["accuracy"] == 1:
        return f"All {by_depth['problems'].sum():,} problems scored by depth are right."
    return (
        f"Accuracy is lowest at carry depth {worst['depth']:.0f}: "
        f"{percent(worst['accuracy'])} of {worst['problems']:,.0f}."
    )


def asking(subject: Subject) -> dict[str, Any]:
    """The keys that say how a function was asked; null for anything else."""
    if not isinstance(subject, FunctionAdder):
        return {"calls": None, "stopped": None}
    return {"calls": subject.budget.spent, "stopped": asdict(subject.stop) if subject.stop else None}


def show(found: Breakdown) -> Result:
    seen, errors = found.seen, found.seen.marks.errors
    population = words.population(seen.subject, seen.exhaustive)
    summary = [f"Accuracy is {words.with_interval(seen.accuracy)} on {population}.", depth_sentence(found)]
    if any(kind in found.first_errors for kind in MISSING_KINDS):
        summary.append("The columns are scored only on the problems that got an answer.")
    if seen.at_each_depth:
        summary.append("Depths are scored on problems built for each depth; all else is on the uniform ones.")
    kinds = pd.DataFrame(found.first_errors.items(), columns=["kind", "errors"])
    kinds["share"] = kinds["errors"] / (errors or np.nan)
    examples = [asdict(worked) for worked in found.wrong_sums]
    shown = ("sum", "said", "depth", "column", "kind")
    tables = {
        "by_depth": seen.by_depth,
        "by_column": found.by_column,
        "by_sum_below": found.by_sum_below if errors else found.by_sum_below[:0],
        "first_errors": kinds if errors else kinds[:0],
        "carry_errors": found.carry_errors,
        "wrong_sums": pd.DataFrame(
            {"problem": f"{example['a']}+{example['b']}"} | {key: example[key] for key in shown} for example in examples
        ).convert_dtypes(),
    }
    data = {
        "problems": seen.accuracy.total,
        "population": population,
        "accuracy": seen.accuracy.value,
        "accuracy_interval": [seen.accuracy.low, seen.accuracy.high],
        **tables,
        "by_sum_below": found.by_sum_below,
        "first_errors": found.first_errors,
        "wrong_sums": examples,
        **asking(seen.subject),
    }
    title = f"Carry breakdown of {seen.subject.name}"
    charts = _charts(found)
    if seen.may_be_only_failures:
        # Every share of right answers would only say how the rows were chosen. What is left is counts.
        for name in ("by_depth", "by_column", "by_sum_below"):
            tables[name] = tables[name].drop(columns=["correct", "accuracy", "low", "high"])
            data[name] = tables[name].assign(correct=None, accuracy=None, low=None, high=None)
        data |= {"accuracy": None, "accuracy_interval": None}
        summary, charts = [words.no_right_rows(seen.accuracy.total)], {"errors": charts["errors"]}
        return Result(title, [*summary, *seen.subject.hints], tables, data, charts, ("by_column", "by_sum_below"))
    return Result(title, [*summary, *seen.subject.hints], tables, data, charts)


def _charts(found: Breakdown) -> dict[str, Chart]:
    by_column = (
        "How often each answer digit is right, free-running; column 0 is the ones. Guessing scores 10%, and "
        "about 50% in the top column."
    )
    if "teacher_forced" in found.by_column:
        by_column += " Diamonds are teacher-forced: the score when the model is shown the right answer."
    charts = {
        "depth": Chart(
            "Exact match by carry depth, the farthest that one carry travels, with 95% intervals. A fall to the "
            "right suggests trouble with carries, but a lost column can cause one too.",
            lambda: figures.accuracy_bars(found.seen.by_depth, "depth", "carry depth"),
        ),
        "column": Chart(by_column, lambda: _columns_figure(found.by_column)),
    }
    if found.seen.marks.errors:
        charts["sum-below"] = Chart(
            "How often a digit is right, by the sum of the column below it (teacher-forced for a model). A dip at 9 "
            "alone is a failed cascade. A dip on both sides of 9, at 8 and 10 too, is a blurred threshold.",
            lambda: figures.accuracy_bars(found.by_sum_below, "sum_below", "sum of the column below"),
        )
        caption = "Each wrong answer, by the column and kind of its first wrong digit."
        charts["errors"] = Chart(caption, lambda: _kinds_figure(found.seen.marks.rows))
    return charts


def _columns_figure(by_column: pd.DataFrame) -> go.Figure:
    figure = figures.accuracy_bars(by_column, "column", "answer column")
    if "teacher_forced" in by_column:
        figure.add_scatter(
            x=by_column["column"].tolist(),
            y=figures.rounded(by_column["teacher_forced"]),
            mode="markers",
            marker=figures.HOLLOW | {"symbol": "diamond", "size": 8},
            hovertemplate="teacher-forced: %{y:.2%}<extra></extra>",
        )
    return figure.update_layout(showlegend=False)


def _kinds_figure(rows: pd.DataFrame) -> go.Figure:
    wrong = rows[~rows["correct"]]
    width = int(rows["digits"].max()) + 1
    traces = []
    for kind, colour in zip(KINDS, _KIND_COLOURS, strict=True):
        # An answer whose only fault is that it does not end is counted past the last column.
        counts = wrong["column"][wrong["kind"] == kind].replace(-1, width).value_counts().sort_index()
        if len(counts) or kind not in MISSING_KINDS:
            traces.append(go.Bar(x=counts.index.tolist(), y=counts.tolist(), name=kind, marker_color=colour, width=0.8))
    labels = [*range(width), *(["end"] if (wrong["column"] < 0).any() else [])]
    x = {"title": "column of the first error", "range": [-0.5, len(labels) - 0.5], **figures.ticks(labels, most=12)}
    tallest = {"y_max": int(wrong["column"].value_counts().max())}  # lets the report share the scale
    return figures.figure(traces, x, {"title": "wrong answers"}, barmode="stack", showlegend=True, meta=tallest)
