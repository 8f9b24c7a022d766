"""A whole study as one result: its tables, and the figures that compare its variants."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp import keeping
from interp.errors import shorten
from interp.study import by_length, statistics
from interp.study.plan import Plan, describe
from interp.study.statistics import CellSummary
from interp.views import figures, rescue
from interp.views.result import Chart, Result
from interp.views.words import percent

# By run: the log steps, and the free-running accuracy at each.
Curves = Mapping[str, tuple[list[int], list[float]]]

_MOST_CURVES = 20
_MOST_LISTED = 10
_BARS_CAPTION = (
    "Mean exact match on held-out problems, with a dot for each seed. Solid bars are free-running: the model "
    "writes its own answer. Hatched bars are teacher-forced; the two differ only if it can see the future."
)
_CURVES_CAPTION = f"Free-running accuracy through training, a line for each seed (up to {_MOST_CURVES})."


def colours(plan: Plan) -> dict[str, str]:
    names = dict.fromkeys(cell.variant for cell in sorted(plan.cells, key=lambda cell: cell.aids))
    return {name: figures.PALETTE[index % len(figures.PALETTE)] for index, name in enumerate(names)}


def by_setting(summaries: Sequence[CellSummary]) -> dict[str, list[CellSummary]]:
    groups: dict[str, list[CellSummary]] = {}
    for summary in summaries:
        groups.setdefault(", ".join(describe(summary.cell.setting)), []).append(summary)
    return groups


def charts(summaries: Sequence[CellSummary], palette: dict[str, str], curves: Curves) -> dict[str, Chart]:
    """Of the cells at one setting. A rescue's cells are drawn apart from the variants."""
    setting, own = ", ".join(describe(summaries[0].cell.setting)), [s for s in summaries if not s.cell.aids]
    lead = f"All seeds, {setting}. " if setting else "All seeds. "
    found = {
        "accuracy": Chart(lead + _BARS_CAPTION, partial(_accuracy_bars, own, palette)),
        "learning": Chart(lead + _CURVES_CAPTION, partial(_learning_curves, own, palette, curves)),
    }
    if measured := by_length.measured(own):
        found["lengths"] = Chart(lead + by_length.CAPTION, partial(by_length.figure, measured, palette))
    for summary in own:
        if summary.rescue:
            name = summary.cell.variant
            found[f"rescue {name}"] = rescue.chart(summary.rescue, f"{lead}Rescuing {name}. ")
    return {f"{name} {setting}".strip(): chart for name, chart in found.items()}


def _statistics_table(summaries: Sequence[CellSummary]) -> pd.DataFrame:
    """As text, for reading. The result's `cells` has the same as numbers."""
    rows = []
    for summary in summaries:
        stats, count = summary.statistics(), len(summary.finished)
        gap, (low, high) = stats["difference"], stats["difference_interval"]
        middle = stats["median_steps_to_99"]
        difference = "–" if math.isnan(gap) else f"{100 * gap:+z.1f}"
        rows.append(
            {
                "variant": summary.cell.label,
                "accuracy": stats["accuracy"],
                "teacher_forced": stats["teacher_forced"],
                "seeds at 99%": "{} of {} ({:.0%} to {:.0%})".format(
                    stats["succeeded"], count, *stats["succeeded_interval"]
                ),
                "points from baseline": difference
                + ("" if math.isnan(low) else f" ({100 * low:+z.1f} to {100 * high:+z.1f})"),
                "steps to 99%": f"{f'{middle:,}' if middle else 'never'} ({stats['reached_99']} of {count} got there)",
                "share a circuit": f"{stats['share_a_circuit']} of {stats['circuits']}"
                if stats["circuits"] > 1
                else "–",
                "causes": ", ".join(f"{cause} ×{times}" for cause, times in stats["causes"].items()) or "–",
            }
        )
    return pd.DataFrame(rows)


def overview(
    plan: Plan,
    summaries: Sequence[CellSummary],
    curves: Curves,
    paths: dict[str, str | None],
    moves: Sequence[keeping.Move],
) -> Result:
    rows = [row for summary in summaries for row in summary.rows]
    runs = pd.DataFrame(rows).astype({"steps_to_99": "Int64", "problems": "Int64"})
    if "holds_up_to" in runs:
        runs = runs.astype({"holds_up_to": "Int64"})
    failed = [{key: row[key] for key in ("variant", "seed", "run", "error")} for row in rows if row["error"]]
    judged = [(summary, found) for summary in summaries for found in summary.predictions()]
    warnings = statistics.warnings(plan, summaries)
    where = f" Report: {paths['report']}" if paths["report"] else ""
    summary = [
        f"{len(rows) - len(failed):,} of {len(rows):,} runs finished.{where}",
        *keeping.sentences(moves),
        *(f"Failed: {run['run']}: {run['error']}" for run in failed[:_MOST_LISTED]),
        *(f"Warning: {warning}" for warning in warnings[:_MOST_LISTED]),
    ]
    predictions = [
        {"variant": summary.cell.label, **{k: found[k] for k in ("expected", "outcome", "evidence")}}
        for summary, found in judged
    ]
    tables = {"runs": runs, "over_seeds": _statistics_table(summaries), "predictions": pd.DataFrame(predictions)}
    rescues = [(summary.cell, summary.rescue) for summary in summaries if summary.rescue]
    tables["rescues"] = pd.DataFrame(rescue.row(cell.label, found) for cell, found in rescues)
    tables["lengths"] = by_length.table(summaries)
    summary += [rescue.conclusion(cell.label, found) for cell, found in rescues[:_MOST_LISTED]]
    data = {
        "name": plan.name,
        **paths,
        **keeping.data(moves),
        "runs": runs,
        "cells": [summary.statistics() for summary in summaries],
        "predictions": [found for _, found in judged],
        "rescues": [
            {"variant": cell.variant, "setting": cell.setting, **rescue.data(cell.label, found)}
            for cell, found in rescues
        ],
        "warnings": warnings,
        "failed": failed,
    }
    palette, groups = colours(plan), by_setting(summaries).values()
    drawn = {name: chart for group in groups for name, chart in charts(group, palette, curves).items()}
    return Result(plan.name, summary, tables, data, drawn, ("runs",))


def _accuracy_bars(summaries: Sequence[CellSummary], palette: dict[str, str]) -> go.Figure:
    names, stats = [summary.cell.marked_name for summary in summaries], [summary.statistics() for summary in summaries]
    shades = [palette[summary.cell.variant] for summary in summaries]
    traces: list[Any] = []
    for mean, each, shift in (("accuracy", "free_running", -0.19), ("teacher_forced", "teacher_forced", 0.19)):
        hatching = {"pattern": {"shape": "/", "size": 5, "solidity": 0.35}} if shift > 0 else {}
        traces.append(
            go.Bar(
                y=[place + shift for place in range(len(names))],
                x=figures.rounded([cell[mean] for cell in stats]),
                orientation="h",
                width=0.34,
                marker={"color": shades, **hatching},
                hovertext=[f"{each.replace('_', '-')}: {percent(cell[mean])}" for cell in stats],
                hoverinfo="text",
            )
        )
        dots = [(place + shift, row) for place, summary in enumerate(summaries) for row in summary.finished]
        traces.append(
            go.Scatter(
                y=[place for place, _ in dots],
                x=figures.rounded([row[each] for _, row in dots]),
                mode="markers",
                marker={"color": "white", "size": 6, "line": {"color": "#222", "width": 1.2}},
                hovertext=[f"seed {row['seed']}: {percent(row[each])}" for _, row in dots],
                hoverinfo="text",
            )
        )
    x = {"title": "exact match", "showgrid": True, **figures.SHARE_AXIS}
    y = {"range": [len(names) - 0.5, -0.5], "showgrid": False, **figures.ticks([shorten(name, 44) for name in names])}
    return figures.figure(traces, x, y, max(300, 80 + 44 * len(names)), showlegend=False, barmode="overlay")


def _learning_curves(summaries: Sequence[CellSummary], palette: dict[str, str], curves: Curves) -> go.Figure:
    traces = []
    for summary in summaries:
        name = summary.cell.variant
        runs = [curves[row["run"]] for row in summary.finished[:_MOST_CURVES]]
        traces.append(
            go.Scatter(
                x=[value for steps, _ in runs for value in (*steps, None)],
                y=[value for _, accuracy in runs for value in (*figures.rounded(accuracy), None)],
                name=figures.text(shorten(summary.cell.marked_name, 44)),
                mode="lines" if all(len(steps) > 1 for steps, _ in runs) else "markers",
                line={"color": palette[name], "width": 1.5},
            )
        )
    y = {"title": "accuracy", **figures.SHARE_AXIS}
    return figures.figure(traces, {"title": "training step"}, y, 300 + 16 * max(0, len(traces) - 4), showlegend=True)
