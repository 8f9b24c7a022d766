"""The diagram of a circuit: tokens across, layers up."""

from functools import partial
from textwrap import wrap
from typing import NamedTuple

import plotly.graph_objects as go

from interp.analyses.circuit.measure.circuit import Circuit
from interp.analyses.circuit.measure.pruning import Node
from interp.analyses.circuit.measure.steps import Step
from interp.results import figures
from interp.results.glossary import with_terms
from interp.results.section import Chart
from interp.subjects.networks.sites import Kind
from interp.task.terms import Term
from interp.task.variables import Variable

_PIXELS_PER_TOKEN, _LEAST_PIXELS_PER_TOKEN, _PIXELS_PER_ROW = 50, 36, 84
_LABEL_LETTERS = 6  # on a line, which fits two short names


class Style(NamedTuple):
    """How a node is drawn."""

    colour: str
    legend: str
    labels: tuple[str, ...] = ()


def styles(circuit: Circuit) -> dict[Node, Style]:
    if circuit.steps is None:
        return {node: Style("#999999", "not examined") for node in circuit.nodes}
    return {step.node: _style(step, circuit) for step in circuit.steps.steps}


def _used(step: Step, circuit: Circuit) -> list[Variable]:
    """Those of its variables that its label gives."""
    program = circuit.program
    used = [line.variable for line in program.lines if line.node == step.node] if program else step.named
    return [variable for variable in step.named if variable in used and step.computes and not step.is_minor]


def _style(step: Step, circuit: Circuit) -> Style:
    words = circuit.task.words
    labels = tuple(map(words.label, _used(step, circuit)))
    if step.is_minor:
        return Style("#c4c4c4", "hardly needed")
    if not step.computes:
        return Style("#666666", "no simple step found", ("?",))
    if not step.worked_out:
        return Style(figures.PALETTE[0], f"passes on {words.symbol}s", labels)
    if step.writes:
        return Style(figures.PALETTE[2], "writes the answer", labels)
    return Style(figures.PALETTE[4], "holds a step of the working", labels)


def chart(heading: str, circuit: Circuit) -> Chart:
    steps = circuit.steps.steps if circuit.steps else []
    caption = with_terms(
        "Tokens go across and layers up. Each line is a kept attention link, from the token that is read up to the "
        "head (circle) that reads it. Squares are MLPs. Each label gives the variables that the part computes"
        f"{', if the program uses them' if circuit.program else ''}. It was found teacher-forced, averaged over many "
        f"{circuit.task.words.problem}s.",
        [Term.CIRCUIT, Term.TOKEN, Term.ATTENTION, Term.MLP, Term.TEACHER_FORCED, Term.TOKEN_NAMES],
        [variable for step in steps for variable in _used(step, circuit)],
    )
    return Chart(heading, caption, partial(_figure, circuit))


def _row(node: Node) -> int:
    """Row 0 holds the tokens. Each layer has a row for attention, and above it one for its MLP."""
    return 2 * (node.site.layer or 0) + (1 if node.site.kind is Kind.HEAD else 2)


def _across(circuit: Circuit, node: Node) -> float:
    """Heads at one position stand side by side."""
    together = [other for other in circuit.nodes if (other.position, _row(other)) == (node.position, _row(node))]
    return node.position + 0.6 * ((together.index(node) + 0.5) / len(together) - 0.5)


def _figure(circuit: Circuit) -> go.Figure:
    used = [position for node in circuit.nodes for position in [node.position, *node.reads]]
    length = max(*circuit.positions.queries, *used) + 1
    names = circuit.positions.roles[:length]
    traces: list[go.Scatter] = []
    drawn = styles(circuit)
    for name, colour in {style.legend: style.colour for style in drawn.values()}.items():
        nodes = [node for node in circuit.nodes if drawn[node].legend == name]
        labels = [" ".join(drawn[node].labels) for node in nodes]
        links = [(node, key) for node in nodes for key in node.reads]
        x = [value for node, key in links for value in (key, _across(circuit, node), None)]
        y = [value for node, _ in links for value in (_row(node) - 1, _row(node), None)]
        line = {"color": colour, "width": 1.6}
        traces.insert(0, go.Scatter(x=x, y=y, mode="lines", line=line, hoverinfo="skip", showlegend=False))
        traces.append(
            go.Scatter(
                x=[_across(circuit, node) for node in nodes],
                y=[_row(node) for node in nodes],
                name=name,
                mode="markers+text",
                text=["<br>".join(wrap(label, _LABEL_LETTERS, break_long_words=False)) for label in labels],
                textposition="top center",
                textfont={"size": 11},
                hovertext=[f"{node.site.label} at {names[node.position]}: {name}" for node in nodes],
                hoverinfo="text",
                marker={
                    "color": colour,
                    "size": 13,
                    "symbol": ["circle" if node.site.kind is Kind.HEAD else "square" for node in nodes],
                    "line": {"color": "white", "width": 1},
                },
            )
        )
    rows = ["token", *(f"L{layer} {name}" for layer in range(circuit.layers) for name in ("attention", "MLP"))]
    written = {
        query: f"<br>→{figures.text(circuit.task.words.label(output))}"
        for output, query in zip(circuit.task.outputs, circuit.positions.queries, strict=False)
    }
    tokens = [figures.text(token) + written.get(position, "") for position, token in enumerate(names)]
    x_axis = {"tickvals": list(range(length)), "ticktext": tokens, "tickangle": 0, "range": [-0.6, length - 0.4]}
    y_axis = {"range": [-0.1, len(rows) - 0.3], "showgrid": False, **figures.ticks(rows)}
    width = 110 + _PIXELS_PER_TOKEN * length
    short_rows = ["", *(name for layer in range(circuit.layers) for name in (f"L{layer}", "MLP"))]
    narrow = {"min_width": 50 + _LEAST_PIXELS_PER_TOKEN * length, "rows": short_rows}
    meta = {"min_width": width, "max_width": max(width, 820), "narrow": narrow}
    height = 90 + _PIXELS_PER_ROW * len(rows)
    return figures.figure(traces, x_axis | {"showgrid": True}, y_axis, height, meta=meta, showlegend=True)
