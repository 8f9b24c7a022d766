"""The figures that compare a study's variants: at one setting, and along a swept one with intervals over seeds."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle
from numbers import Real
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.lengths.show import by_length_figure
from interp.analyses.rescue import show as rescue
from interp.errors import shorten
from interp.report import wording
from interp.results import basis, figures
from interp.results.glossary import with_terms
from interp.results.phrases import capitalised, percent
from interp.results.result import shared_words
from interp.results.section import Chart
from interp.study.measuring import HOLDS
from interp.study.plan import Plan, describe
from interp.study.statistics import CellSummary
from interp.task.terms import Term
from interp.task.words import Words

_MOST_CURVES = 20
# A report draws these against each setting that is a number. Other figures are drawn when they are asked for by name.
OF_ANSWERS, OF_THE_INSIDE = ("free_running", "handles_depth"), ("alignment", "carry_probe")
_HOW_TO_READ = "Each large dot is a mean over the seeds, and each faint one is a seed. Bars are 95% intervals."
_SPREAD = 0.3  # Lines are shifted sideways within this much of a step, so that they do not hide each other.

Palette = dict[str, str]  # a colour for each variant


def colours(plan: Plan) -> Palette:
    names = dict.fromkeys(cell.variant for cell in sorted(plan.cells, key=lambda cell: cell.aids))
    return {name: figures.PALETTE[index % len(figures.PALETTE)] for index, name in enumerate(names)}


def at_one_setting(summaries: Sequence[CellSummary], palette: Palette) -> dict[str, dict[str, Chart]]:
    """By the name of the section that shows them, and then by their own."""
    setting, words = summaries[0].cell.setting_label, shared_words(summary.cell.words for summary in summaries)
    lead, suffix = (f"All seeds, {setting}. ", f" {setting}") if setting else ("All seeds. ", "")
    variants = [summary for summary in summaries if not summary.cell.aids]  # A rescue's cells are drawn apart.
    statistics = {
        f"accuracy{suffix}": Chart(
            "Accuracy",
            with_terms(
                f"{lead}The share of test problems that are wholly right, averaged over many {words.problem}s and over "
                "the seeds. The plain bars are free-running, and the hatched ones are teacher-forced.",
                [Term.FREE_RUNNING, Term.TEACHER_FORCED],
            ),
            partial(_accuracy_bars, variants, palette),
        ),
        f"learning{suffix}": Chart(
            "Accuracy through training",
            with_terms(f"{lead}There is a line for each seed, up to {_MOST_CURVES}.", basis.free(words)),
            partial(_learning_curves, variants, palette),
        ),
    }
    lengths = {}
    if scored := [summary for summary in variants if summary.is_scored_by_length]:
        lengths[f"lengths{suffix}"] = Chart(
            "Accuracy by length",
            with_terms(
                f"{lead}There is a line for each seed. The first variant was trained on the shaded lengths. "
                f"Free-running, averaged over up to 500 {words.problem}s at each length.",
                Term.FREE_RUNNING,
            ),
            partial(_by_length, scored, palette),
        )
    rescues = {
        f"rescue {each.cell.variant}{suffix}": rescue.chart(each.cell.variant, each.rescue, each.cell.words, lead)
        for each in variants
        if each.rescue
    }
    return {"statistics": statistics, "lengths": lengths, "rescues": rescues}


def _by_length(summaries: Sequence[CellSummary], palette: Palette) -> go.Figure:
    traces = []
    for summary in summaries:
        curves = [(range(1, len(scores) + 1), scores) for scores in summary.values("by_length")]
        traces.append(figures.line_for_each_seed(summary.cell.marked_name, palette[summary.cell.variant], curves))
    return by_length_figure(traces, summaries[0].cell.spec.task.trained_lengths)


def _accuracy_bars(summaries: Sequence[CellSummary], palette: Palette) -> go.Figure:
    shades, traces = [palette[summary.cell.variant] for summary in summaries], []
    for measure, shift in (("free_running", -0.19), ("teacher_forced", 0.19)):
        hatching = {"pattern": {"shape": "/", "size": 5, "solidity": 0.35}} if measure == "teacher_forced" else {}
        places = [place + shift for place in range(len(summaries))]
        scores = [[row[measure] for row in summary.finished] for summary in summaries]
        bars, dots = figures.means_and_dots(places, scores, {"color": shades, **hatching}, measure.replace("_", "-"))
        seeds = [f"seed {row['seed']}: {percent(row[measure])}" for summary in summaries for row in summary.finished]
        traces.append(bars.update(width=0.34, hovertemplate="%{x:.2%}"))
        traces.append(dots.update(hovertext=seeds, hoverinfo="text", showlegend=bool(hatching)))
    names = [shorten(summary.cell.marked_name, figures.LONGEST_NAME) for summary in summaries]
    x = {"title": "accuracy", "showgrid": True, **figures.SHARE_AXIS}
    y = {"range": [len(names) - 0.5, -0.5], "showgrid": False, **figures.ticks(names)}
    return figures.figure(traces, x, y, max(300, 80 + 44 * len(names)), showlegend=True, barmode="overlay")


def _learning_curves(summaries: Sequence[CellSummary], palette: Palette) -> go.Figure:
    traces = []
    for summary in summaries:
        curves = [outcome.curve for outcome in summary.outcomes if outcome.curve][:_MOST_CURVES]
        traces.append(figures.line_for_each_seed(summary.cell.marked_name, palette[summary.cell.variant], curves))
    y = {"title": "accuracy", **figures.SHARE_AXIS}
    return figures.figure(traces, {"title": "training step"}, y, 300 + 16 * max(0, len(traces) - 4), showlegend=True)


def sweep_table(summaries: Sequence[CellSummary]) -> pd.DataFrame:
    """A row for each cell and measure. It is empty if nothing is swept."""
    return pd.DataFrame(
        {"variant": summary.cell.variant, **summary.cell.setting, "measure": measure, **summary.over_seeds(measure)}
        for summary in summaries
        if summary.cell.setting and not summary.cell.aids
        for measure in _measures([summary], summary.cell.words)
    )


def sweep_charts(summaries: Sequence[CellSummary], words: Words) -> dict[str, Chart]:
    """They have names such as `depth_3 by layers`."""
    cells, drawn = [summary for summary in summaries if not summary.cell.aids], {}
    shown = {*OF_ANSWERS, *OF_THE_INSIDE}
    if not any(summary.cell.task.deepest for summary in cells):
        shown.remove("handles_depth")
    for key, value in cells[0].cell.setting.items():
        for measure, (title, meaning) in _measures(cells, words).items():
            heading, draw = f"{capitalised(title)}, by {key}", partial(_sweep_figure, cells, measure, key, title)
            is_shown = measure in shown and _is_a_number(value)
            drawn[f"{measure} by {key}"] = Chart(heading, with_terms(meaning, _HOW_TO_READ), draw, is_shown)
    return drawn


def _is_a_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _measures(summaries: Sequence[CellSummary], words: Words) -> dict[str, tuple[str, str]]:
    """The name and the meaning of each that some run has a value for."""
    known = wording.measures(words, HOLDS)
    for stem in ("depth", "column"):
        title, meaning = known.pop(stem)
        numbers = range(max(summary.cell.spec.task.digits for summary in summaries) + 1)
        known |= {f"{stem}_{number}": (title.format(number), meaning) for number in numbers}
    names = dict.fromkeys(name for each in summaries for row in each.finished for name in row if row[name] is not None)
    return {name: known[name] for name in names if name in known and name not in summaries[0].cell.setting}


def _sweep_figure(summaries: Sequence[CellSummary], measure: str, key: str, title: str) -> go.Figure:
    """There is a line for each variant, at each value of the other swept settings."""
    values = list(dict.fromkeys(summary.cell.setting[key] for summary in summaries))
    values = sorted(values) if all(map(_is_a_number, values)) else values
    has_variants = len({summary.cell.variant for summary in summaries}) > 1
    lines: dict[str, list[CellSummary]] = {}
    for summary in sorted(summaries, key=lambda summary: values.index(summary.cell.setting[key])):
        others = describe({name: value for name, value in summary.cell.setting.items() if name != key})
        name = ", ".join([summary.cell.marked_name, *others] if has_variants or not others else others)
        if summary.values(measure):
            lines.setdefault(name, []).append(summary)

    traces = []
    for number, ((name, cells), colour) in enumerate(zip(lines.items(), cycle(figures.PALETTE))):
        shift = _SPREAD * ((number + 0.5) / len(lines) - 0.5)
        places = [values.index(cell.cell.setting[key]) + shift for cell in cells]
        means = pd.DataFrame(cell.over_seeds(measure) for cell in cells)
        label, bars = figures.text(shorten(name, figures.LONGEST_NAME)), figures.error_bars(means, "mean")
        style = {"name": label, "legendgroup": label, "marker": {"color": colour, "size": 9}, "hoverinfo": "name+y"}
        style["mode"] = "lines+markers" if _is_a_number(values[0]) else "markers"
        traces.append(go.Scatter(x=places, y=figures.rounded(means["mean"]), error_y=bars | {"color": colour}, **style))
        seeds = [(place, value) for place, cell in zip(places, cells, strict=True) for value in cell.values(measure)]
        faint = {"mode": "markers", "marker": {"color": colour, "size": 5, "opacity": 0.35}, "showlegend": False}
        traces.append(go.Scatter(x=[x for x, _ in seeds], y=figures.rounded([y for _, y in seeds]), **style | faint))
    y: dict[str, Any] = {"title": title, **figures.SHARE_AXIS}
    if measure == "handles_depth":
        depths = range(-1, max(summary.cell.spec.task.digits for summary in summaries) + 1)
        y = {"title": title, "range": [-1.3, depths[-1] + 0.3], "tickvals": list(depths)}
        y["ticktext"] = ["none", *map(str, depths[1:])]
    x = {"title": key, "range": [-0.5, len(values) - 0.5], **figures.ticks(values)}
    return figures.figure(traces, x, y, 320 + 16 * max(0, len(lines) - 4), showlegend=True)
