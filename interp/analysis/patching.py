"""Activation patching: which components, at which positions, move a carry."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
import plotly.graph_objects as go
import torch

from interp.analysis import figures, hooks
from interp.analysis.pairs import PAIRS, Direction, both_directions, choose_column, forged, minimal_pairs
from interp.analysis.result import Chart, Result
from interp.analysis.stats import Share, percent
from interp.model.transformer import Transformer
from interp.task.problems import Problems

# In longer sequences, only the positions of nearby columns and the signs are patched.
_ALL_POSITIONS_UP_TO = 40
_STRONGEST = 8
_READING = {
    "denoising": "Putting the carry in: a problem without it gets one activation from its twin with it.",
    "noising": "Taking the carry out: a problem with it gets one activation from its twin without it.",
}


def patch(subject: Transformer, column: int | None = None, count: int = PAIRS) -> Result:
    column = choose_column(subject.digits, column)
    pairs = minimal_pairs(subject.digits, column, count)
    directions = both_directions(subject, pairs)
    table = pd.DataFrame(
        {"direction": name, **row} for name, direction in directions.items() for row in _scan(direction, column)
    )
    routes = _routes(subject, column, count)
    parts = table[~table["component"].str.endswith("resid")]
    strongest = parts.sort_values(["effect", "flipped"], ascending=False).head(_STRONGEST)
    listed = strongest[strongest["effect"] != 0].drop(columns="position")

    summary = [
        f"{len(pairs):,} pairs differ only in whether a carry enters column {column}. Column {column - 1} sums to s "
        "in one and s + 10 in the other, so teacher forcing shows both the same, true earlier digits."
    ]
    charts = {}
    if directions["denoising"].tells_apart:
        top = next(strongest.itertuples())
        summary.append(
            f"The strongest single component is {top.component} at {top.token}: {top.direction} moves the logit "
            f"difference by {top.effect:.2f} of the gap between the twins (95% interval {top.low:.2f} to "
            f"{top.high:.2f}) and flips {percent(top.flipped)} of the answers."
        )
        scale = " 1 means that this activation alone moves the answer all the way; 0, not at all."
        charts = {
            name: Chart(_READING[name] + scale, partial(_figure, own, "effect"))
            for name, own in table.groupby("direction")
        }
    else:
        summary.append("The model does not tell the twins apart, so there is no effect to normalise.")
    charts["flipped"] = Chart(
        "The share of answers that flip to the twin's digit, averaged over noising and denoising.",
        partial(_figure, table, "flipped"),
    )
    if len(routes):
        operands, prefix = routes["share"]
        summary.append(
            f"Where the previous answer digit could give the carry away, and is forged to disagree with the "
            f"operands, the model follows the operands in {percent(operands)} and the forged digit in "
            f"{percent(prefix)} of {routes['problems'].iloc[0]:,} problems."
        )
    tables = {"patching": table, "strongest": listed, "routes": routes}
    data = {"column": column, "pairs": len(pairs), "patching": table, "routes": routes}
    return Result(f"Patching the carry in {subject.name}", summary, tables, data, charts, ("patching",))


def _components(subject: Transformer) -> Iterator[tuple[str, str, tuple[int, ...]]]:
    """A label, a hook point, and the index that follows the position there."""
    model = subject.model
    for layer in hooks.layers(model):
        yield f"L{layer} resid", f"blocks.{layer}.hook_resid_pre", ()
        for head in range(model.cfg.n_heads):
            yield f"L{layer}H{head}", f"blocks.{layer}.attn.hook_z", (head,)
        if not model.cfg.attn_only:
            yield f"L{layer}MLP", f"blocks.{layer}.hook_mlp_out", ()


def _scan(direction: Direction, column: int) -> Iterator[dict[str, Any]]:
    subject, layout = direction.subject, direction.subject.layout
    components, roles = list(_components(subject)), layout.roles()
    names = sorted({name for _, name, _ in components})
    base, donor = (hooks.record(subject, tokens, names) for tokens in (direction.base, direction.donor))
    positions = list(range(direction.base.shape[1]))
    if len(positions) > _ALL_POSITIONS_UP_TO:
        near = {f"{part}{other}" for part in "abs" for other in range(column - 2, column + 2)}
        positions = [place for place in positions if roles[place] in near or not roles[place][-1].isdigit()]

    for label, name, index in components:
        for position in positions:
            where = (position, *index)
            same = torch.equal(*(cache[name].movedim(0, -1)[where] for cache in (base, donor)))
            logits = direction.before if same else direction.logits((name, hooks.paste(donor[name], *where)))
            yield {
                "component": label,
                "position": position,
                "token": roles[position],
                **direction.effect(logits),
                "flipped": direction.flipped(logits).value,
            }


def _routes(subject: Transformer, column: int, count: int) -> pd.DataFrame:
    """Is the carry computed from the operands, or read off the previous answer digit?

    That digit betrays the carry when it passes through a 9: the column below, ones-first, or the
    column itself, highest-first. There the two sources can be made to disagree.
    """
    through = column - 1 if subject.order == "ones-first" else column
    if not 0 < through < subject.digits:
        return pd.DataFrame()
    pairs, layout = minimal_pairs(subject.digits, column, count, through), subject.layout
    operands, prefix = Problems.join([pairs.carry, pairs.plain]), Problems.join([pairs.plain, pairs.carry])
    query = layout.queries[column]
    said = hooks.run_with(subject, forged(subject, operands, prefix)[:, : query + 1])[:, query].argmax(-1)
    return pd.DataFrame(
        {"answer_follows": name, "problems": len(said)}
        | Share.of(said == layout.tokens_of(problems.answer[:, column])).row("share")
        for name, problems in (("the operands", operands), ("the forged previous digit", prefix))
    )


def _figure(table: pd.DataFrame, value: str) -> go.Figure:
    grid = table.pivot_table(value, "component", "position", sort=False)
    grid.columns = table.groupby("position")["token"].first()[grid.columns]
    return figures.heatmap(grid, "position", None, (-1, 1) if value == "effect" else (0, 1), shares=value == "flipped")
