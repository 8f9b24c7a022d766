"""Accuracy by carry depth and by column, and first errors by kind."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from interp.analysis import chance, figures
from interp.analysis.observation import Observation, accuracy_table
from interp.analysis.result import Chart, Result
from interp.analysis.stats import percent
from interp.task.marking import KINDS, Marks, mark

_EXAMPLES = 6
_FORCED_CAPTION = " Diamonds are teacher-forced: the score when the model is shown the right answer."


def carry_breakdown(seen: Observation) -> Result:
    rows, cells, by_depth = seen.marks.rows, seen.marks.cells, seen.by_depth
    by_column = accuracy_table(cells["said"] == cells["truth"], cells["column"])
    if seen.forced is not None and seen.problems:
        by_column["teacher_forced"] = (seen.forced.digits == seen.problems.answer).double().mean(0).tolist()
    counts = {kind: int(count) for kind, count in rows["kind"].value_counts(sort=False).items()}
    kinds = pd.DataFrame({"kind": KINDS, "errors": [counts[kind] for kind in KINDS]})
    kinds["share"] = kinds["errors"] / (seen.marks.errors or np.nan)
    carry_errors = _carry_errors_by_column(cells)
    examples = wrong_sums(seen)

    summary = [f"Accuracy is {seen.accuracy.with_interval()} on {seen.population}."]
    worst = by_depth.loc[by_depth["accuracy"].idxmin()]
    if worst["accuracy"] < 1:
        summary.append(
            f"Accuracy is lowest at carry depth {worst['depth']:.0f}: "
            f"{percent(worst['accuracy'])} of {worst['problems']:,.0f}."
        )
    else:
        summary.append(f"All {by_depth['problems'].sum():,} problems scored by depth are right.")
    if seen.balanced:
        summary.append("Depths are scored on problems built for each depth; all else is on the uniform ones.")
    tables = {
        "by_depth": by_depth,
        "by_column": by_column,
        "first_errors": kinds if seen.marks.errors else kinds[:0],
        "carry_errors": carry_errors,
        "wrong_sums": pd.DataFrame(
            {"problem": f"{e['a']}+{e['b']}", **{key: e[key] for key in ("sum", "said", "depth", "column", "kind")}}
            for e in examples
        ).convert_dtypes(),
    }
    data = {
        "problems": len(rows),
        "population": seen.population,
        "accuracy": seen.accuracy.value,
        "accuracy_interval": [seen.accuracy.low, seen.accuracy.high],
        **tables,
        "first_errors": counts,
        "wrong_sums": examples,
    }
    charts = {
        "depth": Chart(
            "Exact match by carry depth, the farthest that one carry travels, with 95% intervals. A fall to the "
            "right suggests trouble with carries, but a lost column can cause one too.",
            lambda: figures.accuracy_bars(by_depth, "depth", "carry depth"),
        ),
        "column": Chart(
            "How often each answer digit is right, free-running; column 0 is the ones. Guessing scores 10%, and "
            "about 50% in the top column." + _FORCED_CAPTION * ("teacher_forced" in by_column),
            lambda: _columns_figure(by_column),
        ),
    }
    if seen.marks.errors:
        caption = "Each wrong answer, by the column and kind of its first wrong digit."
        charts["errors"] = Chart(caption, lambda: _kinds_figure(rows))
    return Result(f"Carry breakdown of {seen.name}", summary + seen.hints, tables, data, charts)


def wrong_sums(seen: Observation) -> list[dict[str, Any]]:
    """A few real errors, taken from each depth in turn. Rare deep ones come from the balanced sample."""
    marks = seen.marks
    if marks.errors < _EXAMPLES and seen.adder and seen.balanced and (seen.by_depth["accuracy"] < 1).any():
        marks = Marks.join([marks, mark(seen.balanced, seen.adder.answer(seen.balanced), seen.order)])
    wrong = marks.rows[~marks.rows["correct"]]
    turn = wrong.groupby("depth").cumcount().sort_values(kind="stable")
    return sorted((marks.worked(row) for row in turn.index[:_EXAMPLES]), key=lambda example: example["depth"])


def _carry_errors_by_column(cells: pd.DataFrame) -> pd.DataFrame:
    """The share of a column's first errors that look like a carry's, and what shuffled answers give."""
    errors = chance.first_errors(cells).groupby("column")
    table = errors.agg(first_errors=("row", "size"), share=("carry_like", "mean"), shuffled=("chance", "mean"))
    return table.reset_index().astype({"shuffled": float})


def _columns_figure(by_column: pd.DataFrame) -> go.Figure:
    figure = figures.accuracy_bars(by_column, "column", "answer column")
    if "teacher_forced" in by_column:
        figure.add_scatter(
            x=by_column["column"].tolist(),
            y=figures.rounded(by_column["teacher_forced"]),
            mode="markers",
            marker={"symbol": "diamond", "color": "white", "size": 8, "line": {"color": "#222", "width": 1.2}},
            hovertemplate="teacher-forced: %{y:.2%}<extra></extra>",
        )
    return figure.update_layout(showlegend=False)


def _kinds_figure(rows: pd.DataFrame) -> go.Figure:
    wrong = rows[~rows["correct"]]
    width = int(rows["digits"].max()) + 1
    traces = []
    for kind, colour in zip(KINDS, ("#3b2f6b", "#9f94d1", "#000000", "#c8c8c8"), strict=True):
        # An answer whose only fault is that it does not end is counted past the last column.
        counts = wrong["column"][wrong["kind"] == kind].replace(-1, width).value_counts().sort_index()
        traces.append(go.Bar(x=counts.index.tolist(), y=counts.tolist(), name=kind, marker_color=colour, width=0.8))
    labels = [*range(width), *(["end"] if (wrong["column"] < 0).any() else [])]
    x = {"title": "column of the first error", "range": [-0.5, len(labels) - 0.5], **figures.ticks(labels, most=12)}
    tallest = {"y_max": int(wrong["column"].value_counts().max())}  # lets the report share the scale
    return figures.figure(traces, x, {"title": "wrong answers"}, barmode="stack", showlegend=True, meta=tallest)
