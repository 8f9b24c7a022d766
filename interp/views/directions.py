"""The swap along a probe's direction."""

from functools import partial

import pandas as pd
import plotly.graph_objects as go

from interp.analysis.internals.directions import RANDOM_DIRECTIONS, DirectionSwap
from interp.subjects.networks.network import Network
from interp.views import figures
from interp.views.result import Chart, Result
from interp.views.tables import with_labels
from interp.views.words import percent


def show(network: Network, found: DirectionSwap) -> Result:
    table, column = with_labels(found.table), found.column
    used = bool(table["used"].any())
    best = next(table.sort_values(["used", "flipped", "accuracy"]).tail(1).itertuples())
    summary = [
        f"The carry into column {column} is {'used' if used else 'not shown to be used'} along the probe's "
        f"direction. At {best.site} the probe reads it at {percent(best.accuracy)}, and swapping {found.pairs:,} "
        f"pairs along that direction flips {percent(best.flipped)} of the answers, against "
        f"{percent(best.random_flipped)} for the best of {RANDOM_DIRECTIONS} random directions.",
        f"Twins differ in the answer digit too. From an unrelated problem, that direction hands over just the carry in "
        f"{percent(best.unrelated)} of pairs.",
    ]
    if column == network.digits:
        summary.append("In the top column the carry is the digit, so no swap can tell the two apart.")
    caption = (
        "Answers flipped by swapping twins along the carry probe's direction, beside the best random direction. "
        "A high probe score (diamond) over a short bar is a feature that can be read, but is not used there."
    )
    data = {"column": column, "pairs": found.pairs, "used": used, "sites": table}
    charts = {"direction": Chart(caption, partial(_figure, table))}
    return Result(f"The carry direction in {network.name}", summary, {"sites": table}, data, charts)


def _figure(table: pd.DataFrame) -> go.Figure:
    diamond = {"symbol": "diamond", "color": "#222", "size": 8}
    traces = [
        figures.bars(table, "flipped", name="probe's", meta=figures.VARIANT),
        go.Bar(y=figures.rounded(table["random_flipped"]), name="random", marker_color=figures.CONTROL),
        go.Scatter(y=figures.rounded(table["accuracy"]), name="probe score", mode="markers", marker=diamond),
    ]
    x, y = figures.ticks(table["site"].tolist()), {"title": "answers flipped", **figures.SHARE_AXIS}
    return figures.figure(traces, x, y, height=280, meta={"min_width": 70 + 50 * len(table)})
