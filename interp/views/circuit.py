"""A circuit as an outline, a few plain sentences, and tables."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean
from typing import Any

import pandas as pd

from interp.analysis.circuits.circuit import GETS_RIGHT, Circuit
from interp.analysis.circuits.parts import Part
from interp.analysis.circuits.roles import Node, Role
from interp.analysis.circuits.variable import CarryVariable, Interchange
from interp.subjects.networks.network import Network
from interp.subjects.networks.sites import Kind
from interp.views import circuit_diagram, figures
from interp.views.result import Chart, Result
from interp.views.words import counted, listing, percent, share_of

_ROLES = {
    "fetches-digits": "fetches the digits of {}",
    "adds": "adds the digits of {}",
    "makes-carry": "makes the carry out of {}",
    "passes-carry": "passes the carry into {}",
    "uses-carry": "uses the carry to write {}",
}
_DIAGRAM = (
    "The circuit: tokens across, layers up. Each line is a kept attention link, from the token that is read up to the "
    "head (circle) that reads it; squares are MLPs. Colours and labels give the role and its column. Everything that "
    "is not drawn was replaced by its value on an unrelated problem."
)


def role_in_words(role: Role) -> str:
    if role.name == "unknown":
        return "fits no tested role"
    words = _ROLES[role.name].format(f"column {role.column}")
    return f"{words}, over any 9s" if role.over_nines else words


def show(network: Network, found: Circuit) -> Result:
    scores = found.scores
    parts = pd.DataFrame(_node_row(found, node) for node in found.nodes)
    if len(parts):
        parts = parts.astype({"column": "Int64", "problems": "Int64"})
    carry = pd.DataFrame(
        _interchange_row(found, variable, variable.best) | {"scrambled": variable.scrambled.value}
        for variable in found.carries
    )
    everywhere = pd.DataFrame(
        _interchange_row(found, variable, tried) for variable in found.carries for tried in variable.tried
    )
    tables = {"parts": parts, "by_depth": scores.by_depth if scores else pd.DataFrame(), "carry": carry}
    tables["carry_sites"] = everywhere
    data = {
        "columns": found.columns,
        "kept": len(found.kept),
        "of": found.parts_in_all,
        "problems": scores.circuit.total if scores else 0,
        "accuracy": scores.circuit.value if scores else None,
        "accuracy_interval": [scores.circuit.low, scores.circuit.high] if scores else None,
        "model_accuracy": scores.whole_network.value if scores else None,
        "random_accuracy": fmean(share.value for share in scores.random_sets) if scores else None,
        "sealed_accuracy": scores.sealed.value if scores else None,
        "redundant": [
            {
                "part": _label(found, part),
                "backup": None if backup is None else [_label(found, other) for other in backup],
            }
            for part, backup in found.redundant.items()
        ],
        **tables,
    }
    charts = {"circuit": Chart(_DIAGRAM, partial(circuit_diagram.figure, found))} if found.nodes else {}
    for variable in found.carries:
        caption = (
            f"How often one trained direction hands over the carry into column {variable.column}, at each site and "
            "token. Changing nothing scores 50%. A blank is where even the whole stream hardly moves that digit."
        )
        charts[f"carry-{variable.column}"] = Chart(caption, partial(_carry_figure, network, found, variable))
    summary = [*size_and_score(found), *_outline(found), *algorithm(found), *_redundancy(found), *_carries(found)]
    return Result(f"The circuit of {network.name}", summary, tables, data, charts, ("parts", "carry_sites"))


def size_and_score(found: Circuit) -> Iterator[str]:
    scores, failing = found.scores, [c for c in range(len(found.column_accuracy)) if c not in found.columns]
    if scores is None:
        best = percent(max(share.value for share in found.column_accuracy))
        yield f"There is no circuit to find: no column is right {GETS_RIGHT:.0%} of the time (the best: {best})."
        return
    if failing:
        yield (
            f"It gets {listing('column', failing)} right less than {GETS_RIGHT:.0%} of the time, so this is the "
            f"circuit of {listing('column', found.columns)} alone."
        )
    by_luck = percent(fmean(share.value for share in scores.random_sets))
    yield (
        f"{len(found.kept):,} of {found.parts_in_all:,} links and MLPs get {share_of(scores.circuit)} fresh problems "
        f"right, over all carry depths. The whole model gets {percent(scores.whole_network.value)}, and "
        f"{len(scores.random_sets)} random sets of that size {by_luck}."
    )
    yield (
        "A kept link's weight also depends on the keys that are left out, through the softmax. With their scores "
        f"replaced too, it gets {percent(scores.sealed.value)}."
    )


def _outline(found: Circuit) -> Iterator[str]:
    roles = found.positions.roles
    for layer in sorted({node.site.layer or 0 for node in found.nodes}):
        yield f"Layer {layer}:"
        for node in (node for node in found.nodes if node.site.layer == layer):
            reads = f" reads {', '.join(roles[key] for key in node.reads)} and" if node.reads else ""
            evidence = f" ({share_of(node.role.moves_as_predicted)})" if node.role.moves_as_predicted else ""
            yield f"  {node.site.label} at {roles[node.position]}{reads} {role_in_words(node.role)}{evidence}."


def algorithm(found: Circuit) -> Iterator[str]:
    """A sentence for each sub-layer, from the roles that held there."""
    queries = found.positions.queries
    for layer in range(found.layers):
        for kind, name in ((Kind.HEAD, "attention"), (Kind.MLP, "the MLP")):
            nodes = [node for node in found.nodes if (node.site.layer, node.site.kind) == (layer, kind)]
            groups: dict[tuple[str, bool], list[Node]] = {}
            for node in (node for node in nodes if node.role.name != "unknown"):
                groups.setdefault((node.role.name, node.position in queries), []).append(node)
            steps = [_step(found, group, predicting) for (_, predicting), group in groups.items()]
            if steps:
                yield f"In layer {layer}, {name} {'; and '.join(steps)}."
    if unknown := sum(node.role.name == "unknown" for node in found.nodes):
        yield f"For {unknown} of the {len(found.nodes)} kept heads and MLPs, no tested role holds."


def _step(found: Circuit, nodes: list[Node], predicting: bool) -> str:
    columns = sorted({node.role.column or 0 for node in nodes})
    step = _ROLES[nodes[0].role.name].format(listing("column", columns))
    if any(node.role.over_nines for node in nodes):
        step += ", over any column that sums to 9"
    if predicting:
        return step
    return f"{step}, at {' and '.join(dict.fromkeys(found.positions.roles[node.position] for node in nodes))}"


def _redundancy(found: Circuit) -> Iterator[str]:
    if not found.redundant:
        return
    text = f"The whole model can do without {counted(len(found.redundant), 'kept part')}, one at a time."
    part, backup = next(iter(found.redundant.items()))
    if backup:
        others = ", ".join(_label(found, other) for other in backup[:3])
        text += f" For example, {_label(found, part)} is backed up by {others}{' and more' if len(backup) > 3 else ''}."
    yield text


def _carries(found: Circuit) -> Iterator[str]:
    for variable in found.carries:
        best, column = variable.best, variable.column
        spot = f"{best.site.label}, token {found.positions.roles[best.position]}"
        if column == found.positions.digits:
            claim = f"The carry into column {column} is that column's digit, so no swap can tell the two apart"
        elif variable.is_shown:
            claim = f"The carry into column {column} is a variable"
        elif not variable.control_holds:
            claim = f"The search shows nothing about the carry into column {column}, since it finds a made-up one too"
        else:
            claim = f"The carry into column {column} is not shown to be one direction"
        yield (
            f"{claim}. At {spot}, one direction hands over an unrelated problem's carry in "
            f"{share_of(best.along_direction)} pairs. The same search for a scrambled variable gets "
            f"{percent(variable.scrambled.value)}, and changing nothing gets about 50%."
        )


def _label(found: Circuit, part: Part) -> str:
    roles = found.positions.roles
    place = f"{part.site.label} at {roles[part.position]}"
    return place if part.key is None else f"{place} reading {roles[part.key]}"


def _node_row(found: Circuit, node: Node) -> dict[str, Any]:
    roles, moved = found.positions.roles, node.role.moves_as_predicted
    own_parts = [Part(node.site, node.position, key) for key in node.reads] or [Part(node.site, node.position)]
    return {
        "component": node.site.label,
        "token": roles[node.position],
        "position": node.position,
        "reads": [roles[key] for key in node.reads],
        "role": node.role.name,
        "column": node.role.column,
        "over_nines": node.role.over_nines,
        "redundant": all(part in found.redundant for part in own_parts),
        "problems": moved.total if moved else None,
        **(moved.row("as_predicted") if moved else dict.fromkeys(("as_predicted", "low", "high"))),
    }


def _interchange_row(found: Circuit, variable: CarryVariable, tried: Interchange) -> dict[str, Any]:
    return {
        "column": variable.column,
        "site": tried.site.label,
        "token": found.positions.roles[tried.position],
        "pairs": tried.along_direction.total,
        **tried.along_direction.row("interchange"),
        "whole_stream": tried.whole_stream.value,
    }


def _carry_figure(network: Network, found: Circuit, variable: CarryVariable) -> Any:
    positions = sorted({tried.position for tried in variable.tried})
    grid = pd.DataFrame(index=[site.label for site in network.anatomy.stream], columns=positions, dtype=float)
    for tried in variable.tried:
        grid.loc[tried.site.label, tried.position] = tried.along_direction.value
    grid.columns = [found.positions.roles[position] for position in positions]
    return figures.heatmap(grid, "token", None, (0.5, 1), shares=True)
