"""Two runs side by side."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd
import plotly.graph_objects as go

from interp.analysis.circuits.comparison import ALIKE, Side, overlap, wiring
from interp.analysis.circuits.roles import Role
from interp.analysis.stats import Share
from interp.errors import shorten
from interp.subjects.networks.network import Network
from interp.views import circuit, circuit_diagram, figures
from interp.views.result import Chart, Result
from interp.views.words import listing, percent, share_of

_SIDES = ("first", "second")


def show(networks: Sequence[Network], sides: Sequence[Side]) -> Result:
    names = [network.name for network in networks]
    if names[0] == names[1]:
        names = [f"{name} ({side})" for name, side in zip(names, _SIDES, strict=True)]
    by_depth = _stacked([side.by_depth for side in sides]).sort_values("depth", kind="stable")
    alignment = _stacked([side.alignment for side in sides]).sort_values("column", kind="stable")
    first_roles, second_roles = map(_roles, sides)
    roles = pd.DataFrame(
        {"role": role.name, "column": role.column, "over_nines": role.over_nines}
        | {"first": role in first_roles, "second": role in second_roles}
        for role in dict.fromkeys([*first_roles, *second_roles])
    )
    links = overlap(*(wiring(side.circuit) for side in sides))
    comparable = (
        networks[0].order == networks[1].order and all(side.circuit.nodes for side in sides) and links.total > 0
    )
    data = {
        "runs": [
            {"name": name, "problems": side.accuracy.total, **side.accuracy.row()}
            | {"columns": side.circuit.columns, "kept": len(side.circuit.kept), "of": side.circuit.parts_in_all}
            for name, side in zip(names, sides, strict=True)
        ],
        "shared_links": links.value if comparable else None,
        "same_circuit": links.value >= ALIKE if comparable else None,
    }
    tables = {"by_depth": by_depth, "alignment": alignment, "roles": roles}
    summary = [f"The first is {names[0]}, and the second {names[1]}.", *_accuracy(sides), *_what_each_lacks(sides)]
    if comparable:
        summary.append(links_sentence(links))
    elif networks[0].order != networks[1].order:
        summary.append(
            "They write their answers in different orders, so their roles can be compared but not their links."
        )
    draw = partial(_depth_figure, names, [side.by_depth for side in sides])
    charts = {"depth": Chart("Exact match by carry depth, with 95% intervals.", draw)}
    for label, name, side in zip(_SIDES, names, sides, strict=True):
        if side.circuit.nodes:
            caption = " ".join([f"The circuit of {name}.", *circuit.algorithm(side.circuit)])
            charts[label] = Chart(caption, partial(circuit_diagram.figure, side.circuit))
    return Result(f"{names[0]} beside {names[1]}", summary, tables, data | tables, charts)


def links_sentence(links: Share) -> str:
    verdict = "They share a circuit" if links.value >= ALIKE else "Their circuits differ"
    return (
        f"{verdict}: of the {links.total} attention links that either keeps, both keep {links.hits} "
        f"({percent(links.value)}; {ALIKE:.0%} counts as shared)."
    )


def _stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(dict(zip(_SIDES, tables, strict=True)), names=["run"]).reset_index(0).reset_index(drop=True)


def _roles(side: Side) -> list[Role]:
    known = [node.role for node in side.circuit.nodes if node.role.name != "unknown"]
    return list(dict.fromkeys(Role(role.name, role.column, role.over_nines) for role in known))


def _accuracy(sides: Sequence[Side]) -> Iterator[str]:
    first, second = sides
    both = first.by_depth.merge(second.by_depth, on="depth", suffixes=("", "_second"))
    yield f"The first gets {share_of(first.accuracy)} problems right, and the second {percent(second.accuracy.value)}."
    lower = {"first": both["high"] < both["low_second"], "second": both["high_second"] < both["low"]}
    for label, where in lower.items():
        if where.any():
            yield f"The {label} is shown to be worse at carry {listing('depth', both.loc[where, 'depth'].tolist())}."


def _what_each_lacks(sides: Sequence[Side]) -> Iterator[str]:
    """A role may also be missing because no test fits a node, so those are counted."""
    for label, side, other in zip(_SIDES, sides, reversed(sides), strict=True):
        if lost := [column for column in other.circuit.columns if column not in side.circuit.columns]:
            yield f"The {label} is too often wrong in {listing('column', lost)} to have a circuit there."
        lacking = [circuit.role_in_words(role) for role in _roles(other) if role not in _roles(side)]
        if lacking and side.circuit.nodes:
            unknown = sum(node.role.name == "unknown" for node in side.circuit.nodes)
            doubt = f" ({unknown} of its parts have no known role)" if unknown else ""
            yield f"No part of the {label} was found that {'; or '.join(lacking)}{doubt}."


def _depth_figure(names: Sequence[str], by_depth: Sequence[pd.DataFrame]) -> go.Figure:
    bars = [
        figures.bars(table, "accuracy", colour, x=table["depth"].tolist(), name=figures.text(shorten(name)))
        for name, table, colour in zip(names, by_depth, figures.PALETTE, strict=False)
    ]
    return figures.figure(bars, {"title": "carry depth", "dtick": 1}, {"title": "accuracy", **figures.SHARE_AXIS})
