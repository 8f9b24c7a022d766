"""Principal-component views of the digit embeddings, and of activations by carry state."""

from collections.abc import Sequence
from functools import partial

import plotly.graph_objects as go
import torch
from jaxtyping import Float
from torch import Tensor

from interp.analysis import figures
from interp.analysis.result import Chart
from interp.model.transformer import Transformer
from interp.task.problems import Problems

_POINTS = 600


def charts(
    subject: Transformer,
    problems: Problems,
    columns: Sequence[int],
    sites: dict[str, Float[Tensor, "problem column d_model"]],
) -> dict[str, Chart]:
    drawn = {
        "embeddings": Chart(
            "The ten digit embeddings on their first two principal components, joined in order. A line or a "
            "circle means that nearby digits have nearby vectors.",
            partial(_embeddings, subject),
        )
    }
    if carried := [column for column in columns if column > 0]:
        column = min(carried, key=lambda column: abs(column - (subject.digits - 1)))
        site = [site for site in sites if site.endswith((" mid", " post"))][-2:][0]
        drawn["activations"] = Chart(
            f"The residual stream at {site}, where column {column} is predicted, on its first two principal "
            "components. Colours that separate mean the carry is one of the largest things represented there.",
            partial(_activations, sites[site][:_POINTS, columns.index(column)], problems[:_POINTS], column),
        )
    return drawn


def _plane(points: Float[Tensor, "point d_model"]) -> tuple[Float[Tensor, "point 2"], list[dict[str, object]]]:
    left, spread, _ = torch.linalg.svd(points - points.mean(0), full_matrices=False)
    shares = (spread.square() / spread.square().sum()).nan_to_num()
    axes = [{"title": f"PC{i + 1} ({shares[i]:.0%} of variance)", "showgrid": True} for i in (0, 1)]
    return left[:, :2] * spread[:2], axes


def _embeddings(subject: Transformer) -> go.Figure:
    plane, (x, y) = _plane(subject.model.W_E.detach()[list(subject.layout.digit_tokens)])
    digits = go.Scatter(
        x=figures.rounded(plane[:, 0]),
        y=figures.rounded(plane[:, 1]),
        text=[str(digit) for digit in range(10)],
        mode="lines+markers+text",
        marker={"size": 18, "color": "white", "line": {"color": figures.MAIN, "width": 1.5}},
        line={"color": "#ccc"},
    )
    return figures.figure([digits], x, y, height=320)


def _activations(points: Float[Tensor, "point d_model"], problems: Problems, column: int) -> go.Figure:
    plane, (x, y) = _plane(points)
    travel = problems.travel[:, column - 1]
    states = {"no carry in": travel == 0, "direct carry": travel == 1, "through a 9": travel > 1}
    traces = [
        go.Scatter(
            x=figures.rounded(plane[chosen, 0]),
            y=figures.rounded(plane[chosen, 1]),
            name=name,
            mode="markers",
            marker={"size": 5, "color": colour, "opacity": 0.75},
        )
        for (name, chosen), colour in zip(states.items(), figures.PALETTE, strict=False)
    ]
    return figures.figure(traces, x, y, height=320)
