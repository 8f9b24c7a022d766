"""Where each head looks: the full pattern, its alignment with columns, and its attention to the future."""

from collections.abc import Sequence
from functools import partial

import pandas as pd
import plotly.graph_objects as go
import torch
from jaxtyping import Float
from torch import Tensor

from interp.analysis import figures, hooks
from interp.analysis.observation import held_out
from interp.analysis.result import Chart, Result
from interp.analysis.stats import mean_interval
from interp.model.transformer import Transformer
from interp.task.layout import Layout
from interp.task.problems import Problems

AVERAGE_OVER = 500


def column_alignment(pattern: Float[Tensor, "*batch query key"], layout: Layout) -> Float[Tensor, "*batch column"]:
    """Attention that each answer column pays to its own two operand digits.

    The query is the position before the answer digit: that is where the digit is predicted.
    """
    queries = torch.tensor(layout.queries[: layout.digits])[:, None]
    keys = torch.tensor([layout.operands(column) for column in range(layout.digits)])
    return pattern[..., queries, keys].sum(-1)


def future_mass(pattern: Float[Tensor, "*batch query key"], layout: Layout) -> Float[Tensor, "*batch"]:
    """Attention to later positions, averaged over the positions that predict answer digits."""
    return pattern.triu(1)[..., layout.queries, :].sum(-1).mean(-1)


def patterns(subject: Transformer, problems: Problems) -> Float[Tensor, "problem layer head query key"]:
    names = [f"blocks.{layer}.attn.hook_pattern" for layer in hooks.layers(subject.model)]
    return torch.stack([*hooks.record(subject, subject.layout.inputs(problems), names).values()], dim=1)


def attention_map(subject: Transformer, problem: str | None = None, count: int = AVERAGE_OVER) -> Result:
    layout = subject.layout
    if problem is None:
        problems = held_out(subject.digits, count)
        labels, about = layout.roles()[:-1], f"averaged over {len(problems):,} problems"
    else:
        problems = Problems.parse([problem], subject.digits)
        labels, about = layout.labels(layout.inputs(problems)[0]), f"on {problems.texts()[0]}"

    totals, alignments, futures = torch.zeros(()), [], []
    for rows in subject.batches(len(problems)):
        pattern = patterns(subject, problems[rows])
        totals = totals + pattern.sum(0)
        alignments.append(column_alignment(pattern, layout))
        futures.append(future_mass(pattern, layout))
    mean, aligned, ahead = totals / len(problems), torch.cat(alignments), torch.cat(futures)

    visible = torch.ones(len(labels), len(labels))
    visible = visible.tril() if subject.causal else visible
    uniform = visible / visible.sum(-1, keepdim=True)
    heads = [(layer, head) for layer in range(mean.shape[0]) for head in range(mean.shape[1])]
    alignment = pd.DataFrame(
        {"layer": layer, "head": head, "column": column}
        | mean_interval(aligned[:, layer, head, column], "mass")
        | {"uniform": even}
        for layer, head in heads
        for column, even in enumerate(column_alignment(uniform, layout).tolist())
    )
    future = pd.DataFrame(
        {"layer": layer, "head": head}
        | mean_interval(ahead[:, layer, head], "mass")
        | {"uniform": future_mass(uniform, layout).item()}
        for layer, head in heads
    )

    maps = {f"L{layer}H{head}": mean[layer, head] for layer, head in heads}
    reading = (
        "Each row is a position, and shades where it looks. Orange boxes mark the operand digits of the column "
        "that the row predicts; anything above the dotted diagonal is the future."
    )
    charts = {"attention": Chart(f"Attention {about}. {reading}", partial(_maps_figure, maps, labels, layout, 2))}
    charts["alignment"] = Chart(
        "The attention that each column pays to its own two operand digits, beside what uniform attention gives.",
        partial(_alignment_figure, alignment),
    )
    tables = {"alignment": alignment, "future_mass": future}
    data = {"problems": len(problems), "tokens": labels, **tables, "patterns": figures.rounded(mean)}
    return Result(f"Attention of {subject.name}", _summary(about, alignment, future), tables, data, charts)


def _summary(about: str, alignment: pd.DataFrame, future: pd.DataFrame) -> list[str]:
    best = alignment.loc[alignment.groupby("column")["mass"].idxmax()]
    weakest = next(best.nsmallest(1, "mass").itertuples())
    sentences = [
        f"Teacher-forced attention, {about}.",
        f"The least aligned column is {weakest.column}: its best head, L{weakest.layer}H{weakest.head}, puts "
        f"{weakest.mass:.2f} on the column's operands, where uniform attention gives {weakest.uniform:.2f}.",
    ]
    boldest = next(future.nlargest(1, "mass").itertuples())
    if boldest.mass > 0:
        sentences.append(
            f"L{boldest.layer}H{boldest.head} puts {boldest.mass:.2f} on future positions (uniform: "
            f"{boldest.uniform:.2f}), which are not there when the model writes its own answer."
        )
    return sentences


def head_figures(result: Result, layout: Layout) -> list[go.Figure]:
    """An attention map as one figure per head, for a page that arranges them itself."""
    return [
        _maps_figure({f"L{layer}H{head}": torch.tensor(pattern)}, result.tokens, layout, 1)
        for layer, heads in enumerate(result.patterns)
        for head, pattern in enumerate(heads)
    ]


def _maps_figure(
    maps: dict[str, Float[Tensor, "query key"]], labels: Sequence[str], layout: Layout, across: int
) -> go.Figure:
    """The whole matrix: the upper triangle is exactly where a model without the mask cheats."""
    size, across = len(labels), min(across, len(maps))
    down, (step, angle) = -(-len(maps) // across), figures.pitch(labels)
    side = min(1100, max(240, size * step))
    marks = figures.ticks(labels, most=side // step)
    axis = marks | {"showgrid": False, "zeroline": False, "tickfont": {"size": 11}, "constrain": "domain"}
    height = down * (side + 85)
    corners = [(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5)]
    boxes = [
        point
        for column in range(layout.digits)
        for key in layout.operands(column)
        for point in [*((key + dx, layout.queries[column] + dy) for dx, dy in corners), (None, None)]
    ]
    traces, axes, titles = [], {}, []
    for index, (name, pattern) in enumerate(maps.items()):
        row, place = divmod(index, across)
        suffix = str(index + 1) if index else ""
        on = {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"}
        overlay = {"mode": "lines", "hoverinfo": "skip", "showlegend": False, **on}
        hover = "%{y} looks at %{x}: %{z:.2f}<extra></extra>"
        ends = [-0.5, size - 0.5]
        traces += [
            go.Heatmap(
                z=figures.rounded(pattern.double().round(decimals=2)), coloraxis="coloraxis", hovertemplate=hover, **on
            ),
            go.Scatter(x=ends, y=ends, line={"color": figures.GREY, "width": 1, "dash": "dot"}, **overlay),
            go.Scatter(
                x=[x for x, _ in boxes], y=[y for _, y in boxes], line={"color": figures.ACCENT, "width": 2}, **overlay
            ),
        ]
        gap = 0.06 * (across > 1)
        top, bottom = 1 - row / down, 1 - (row + 1) / down + 80 * (row < down - 1) / height
        axes[f"xaxis{suffix}"] = axis | {
            "domain": [place / across + gap * (place > 0), (place + 1) / across - gap * (place < across - 1)],
            "anchor": f"y{suffix}",
            "tickangle": angle,
            "range": ends,
            "title": {"text": "looks at", "standoff": 4},
        }
        axes[f"yaxis{suffix}"] = axis | {
            "domain": [bottom, top],
            "anchor": f"x{suffix}",
            "range": ends[::-1],
            "scaleanchor": f"x{suffix}",
        }
        titles.append(
            {"text": f"<b>{name}</b>", "x": 0.5, "y": 1, "yanchor": "bottom", "showarrow": False}
            | {"xref": f"x{suffix} domain", "yref": f"y{suffix} domain"}
        )
    bar = {"thickness": 8, "outlinewidth": 0, "len": 200, "lenmode": "pixels", "xpad": 2}
    return figures.figure(
        traces,
        {},
        {},
        height,
        annotations=titles,
        coloraxis={"colorscale": figures.SEQUENTIAL, "cmin": 0, "cmax": 1, "colorbar": bar},
        margin={"l": 32, "r": 10, "t": 28, "b": 52},
        meta={"min_width": across * (side + 85), "max_width": across * (side + 105)},
        **axes,
    )


def _alignment_figure(alignment: pd.DataFrame) -> go.Figure:
    heads = alignment.assign(name="L" + alignment["layer"].astype(str) + "H" + alignment["head"].astype(str))
    grid = heads.pivot_table("mass", "name", "column", sort=False)
    grid.loc["uniform"] = alignment.groupby("column")["uniform"].first()
    return figures.heatmap(grid, "column", None)
