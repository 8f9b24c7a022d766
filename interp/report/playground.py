"""A model as the data that assets/model.js runs in the page."""

import base64
from dataclasses import asdict
from typing import Any

from interp.analyses.circuit.measure.circuit import Circuit
from interp.analyses.circuit.show.diagram import styles
from interp.model.positions import COLUMN_GAIN
from interp.model.spec import LAYERNORM_EPS, ROTARY_BASE
from interp.model.weights import count_parameters
from interp.report import wording
from interp.subjects.ladder import Adder
from interp.subjects.networks.run import Run
from interp.task.arithmetic.layout import ArithmeticLayout
from interp.task.arithmetic.task import as_arithmetic
from interp.task.text.task import TextTask

_MOST_PARAMETERS = 300_000


def model_data(adder: Adder) -> dict[str, Any]:
    """If the page cannot run it, only `why_not`."""
    if not isinstance(adder, Run) or adder.edited:
        return {"why_not": "Only a run of interp train, as it was trained, can be run in the page."}
    if adder.has_code:
        return {"why_not": "An ablation's Python function is part of it."}
    if adder.hint.startswith("scrambled"):
        return {"why_not": "The page cannot make the labels of a scrambled hint."}
    if (size := count_parameters(adder.spec.parameters)) > _MOST_PARAMETERS:
        return {"why_not": f"With {size:,} weights, it is over the page's limit of {_MOST_PARAMETERS:,}."}
    task: dict[str, Any] = {"digits": adder.digits, "shortest": adder.shortest, "longest": adder.longest}
    if isinstance(adder.task, TextTask):
        stored = adder.task.spec.model_dump(include={"template", "alphabets", "vocabulary", "scratchpad_width"})
        how = f"Write {adder.task.spec.template} with a symbol for each ?, like {adder.task.examples[1]}"
        task |= {"text": stored | {"roles": adder.layout.positions().roles[:-1]}, "typing": {"how": how}}
    else:
        task |= {"order": adder.order, "operand_order": ArithmeticLayout.only(adder.layout).operand_order}
        task |= asdict(adder.arithmetic) | {"typing": wording.for_typing(as_arithmetic(adder.task), adder.longest)}
        task["places"] = [adder.words.at(place) for place in range(adder.longest + 1)]
    constants = {"epsilon": LAYERNORM_EPS, "rotary_base": ROTARY_BASE, "column_gain": COLUMN_GAIN}
    return {
        "spec": dict(adder.spec.model) | task | constants,
        "weights": {
            name: base64.b64encode(weight.numpy().astype("<f4").tobytes()).decode()
            for name, weight in sorted(adder.weights.items())
        },
    }


def circuit_data(circuit: Circuit) -> list[dict[str, Any]]:
    """Its nodes, as assets/diagram.js draws them. `means` puts a variable's label into words."""
    words, steps = circuit.task.words, circuit.steps.steps if circuit.steps else []
    means = {step.node: {words.label(each): words.meaning(each) for each in step.named} for step in steps}
    return [
        {"layer": node.site.layer, "head": node.site.head, "position": node.position, "reads": list(node.reads)}
        | {"colour": style.colour, "legend": style.legend, "means": means.get(node, {})}
        for node, style in styles(circuit).items()
    ]
