"""Is the carry that a probe reads also used? Swap the twins along the probe's direction alone."""

from functools import partial

import pandas as pd
import plotly.graph_objects as go
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from interp.analysis import figures, hooks, linear
from interp.analysis.observation import held_out
from interp.analysis.pairs import PAIRS, Direction, choose_column, minimal_pairs
from interp.analysis.probes import read_sites
from interp.analysis.result import Chart, Result
from interp.analysis.stats import Share, percent
from interp.model.transformer import Transformer
from interp.task import sampling
from interp.task.problems import Problems

_RANDOM_DIRECTIONS = 5
_PROBE_PROBLEMS, _TRAIN_SHARE = 3000, 0.7
# "Used" must mean more than nudging a few borderline answers.
_LEAST_FLIPPED = 0.1


def swap_direction(subject: Transformer, column: int | None = None, count: int = PAIRS) -> Result:
    """The swap is made in the probe's whitened coordinates, where every direction varies equally.

    A random direction there, moved by the same distance, is an equally natural change.
    """
    column = choose_column(subject.digits, column)
    pairs = minimal_pairs(subject.digits, column, count)
    direction = Direction(
        subject, column, Problems.join([pairs.plain, pairs.carry]), Problems.join([pairs.carry, pairs.plain])
    )
    points = hooks.residual_points(subject.model)

    def at_query(tokens: hooks.Tokens) -> Float[Tensor, "site problem d_model"]:
        return torch.stack([*read_sites(subject, tokens, [direction.query]).values()])[:, :, 0]

    problems = held_out(subject.digits, _PROBE_PROBLEMS)
    labels, train = problems.carry_in[:, column].long(), int(_TRAIN_SHARE * len(problems))
    view = linear.Whitened.of(at_query(subject.layout.inputs(problems)), train)
    probes = linear.fit(view.train, labels[:train])
    axes = F.normalize(probes.weight[:, 1] - probes.weight[:, 0], dim=-1)
    change = at_query(direction.donor) - at_query(direction.base)
    distances = (axes[:, None] @ torch.linalg.solve_triangular(view.basis, change.mT, upper=False))[:, 0]
    random_axes = F.normalize(torch.randn(_RANDOM_DIRECTIONS, axes.shape[1], generator=sampling.generator(0)), dim=-1)

    rows = []
    for index, (site, name) in enumerate(points.items()):
        moves = [distances[index, :, None] * (view.basis[index] @ axis) for axis in (axes[index], *random_axes)]
        own, *others = (
            direction.logits((name, partial(_move, direction.query, move))) if move.any() else direction.before
            for move in moves
        )
        # Each pair is swapped both ways, but counts once: its two swaps are not independent.
        flipped, by_chance = (
            Share(round(max(direction.flipped(logits).hits for logits in group) / 2), len(pairs))
            for group in ([own], others)
        )
        rows.append(
            {
                "site": site,
                "accuracy": linear.balanced_accuracy(probes.predict(view.test)[index], labels[train:])["accuracy"],
                **flipped.row("flipped"),
                "random_flipped": by_chance.value,
                "effect": direction.effect(own)["effect"],
                "used": flipped.low > max(by_chance.high, _LEAST_FLIPPED),
            }
        )
    table = pd.DataFrame(rows)
    used = bool(table["used"].any())
    best = next(table.sort_values(["used", "flipped", "accuracy"]).tail(1).itertuples())
    summary = [
        f"The carry into column {column} is {'used' if used else 'not shown to be used'} along the probe's "
        f"direction. At {best.site} the probe reads it at {percent(best.accuracy)}, and swapping {len(pairs):,} "
        f"pairs along that direction flips {percent(best.flipped)} of the answers, against "
        f"{percent(best.random_flipped)} for the best of {_RANDOM_DIRECTIONS} random directions."
    ]
    caption = (
        "Answers flipped by swapping twins along the carry probe's direction, beside the best random direction. "
        "A high probe score (diamond) over a short bar is a feature that can be read, but is not used there."
    )
    data = {"column": column, "pairs": len(pairs), "used": used, "sites": table}
    charts = {"direction": Chart(caption, partial(_figure, table))}
    return Result(f"The carry direction in {subject.name}", summary, {"sites": table}, data, charts)


def _move(query: int, by: Float[Tensor, "problem d_model"], stream: Tensor, rows: slice) -> Tensor:
    moved = stream.clone()
    moved[:, query] += by[rows]
    return moved


def _figure(table: pd.DataFrame) -> go.Figure:
    errors = figures.error_bars(table, "flipped")
    traces = [
        go.Bar(
            y=figures.rounded(table["flipped"]),
            error_y=errors,
            name="probe's",
            marker_color=figures.MAIN,
            meta=figures.VARIANT,
        ),
        go.Bar(y=figures.rounded(table["random_flipped"]), name="random", marker_color="#b8b8b8"),
        go.Scatter(
            y=figures.rounded(table["accuracy"]),
            name="probe score",
            mode="markers",
            marker={"symbol": "diamond", "color": "#222", "size": 8},
        ),
    ]
    x, y = figures.ticks(table["site"].tolist()), {"title": "answers flipped", **figures.SHARE_AXIS}
    return figures.figure(traces, x, y, height=280, meta={"min_width": 70 + 50 * len(table)})
