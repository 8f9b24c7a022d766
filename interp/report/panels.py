"""Everything that the report shows about one run, as plain data that the page's script lays out."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from plotly.graph_objects import Figure

from interp.analysis.behaviour.breakdown import carry_breakdown
from interp.analysis.behaviour.influence import influence
from interp.analysis.behaviour.observation import observe
from interp.analysis.circuits.circuit import count_parts, find_circuit
from interp.analysis.circuits.comparison import overlap, wiring
from interp.analysis.diagnosis.context import context
from interp.analysis.diagnosis.verdict import Verdict, explain
from interp.analysis.internals.attention import Attention, attention_map
from interp.analysis.internals.directions import swap_direction
from interp.analysis.internals.learning import timeline
from interp.analysis.internals.lesions import cut_or_retrained
from interp.analysis.internals.patching import patch
from interp.analysis.internals.probes import probe
from interp.analysis.lengths.failure import lengths
from interp.errors import InputError
from interp.report import playground
from interp.study import outcomes
from interp.subjects.ladder import Adder, require
from interp.subjects.networks.network import Network
from interp.subjects.networks.run import Run
from interp.task.marking import mark
from interp.task.problems import Problems
from interp.views import (
    attention,
    breakdown,
    circuit,
    comparison,
    directions,
    learning,
    lesions,
    patching,
    probes,
    rules,
)
from interp.views import influence as influence_view
from interp.views import lengths as lengths_view
from interp.views import verdict as verdict_view
from interp.views.attention_maps import maps_figure
from interp.views.models import with_notes
from interp.views.result import Result
from interp.views.tables import plain
from interp.views.words import listing, share_of

AVERAGE = "average"
# Longer problems are probed at the patched column only.
_PROBE_ALL_COLUMNS_UP_TO = 5
_MOST_PARTS = 1500  # A larger model's circuit takes minutes.

# The evidence that decides each verdict, which the page shows first.
_LEADING = {
    "future-leak": ("attention", "patching"),
    "order-blind": ("influence", "attention"),
    "place-confusion": ("influence", "attention"),
    "column-mixup": ("influence", "attention"),
    "unlearned-column": ("columns", "attention", "influence"),
    "carry": ("depth", "columns", "patching"),
    "malformed": ("depth",),
    "blind-spot": ("rules",),
}
SECTIONS = {
    "rules": "Where errors gather",
    "lengths": "Longer sums",
    "circuit": "Circuit",
    "comparison": "What differs from the baseline",
    "attention": "Attention",
    "depth": "Carry depth",
    "columns": "Columns",
    "influence": "Which digits matter",
    "probes": "Probes and their controls",
    "patching": "Patching",
    "learning": "Learning over time",
}


def _figure_data(figure: Figure) -> dict[str, Any]:
    return json.loads(figure.to_json())


def charts(result: Result, names: Iterable[str]) -> list[dict[str, Any]]:
    """Those of the named figures that the result has."""
    captions = result.captions
    return [
        {"key": name, "caption": captions[name], "figures": [_figure_data(result.figure(name))]}
        for name in names
        if name in captions
    ]


def _section(notes: list[str], drawn: list[dict[str, Any]]) -> dict[str, list[Any]]:
    return {"notes": notes, "charts": drawn}


def example_problems(digits: int) -> list[str]:
    """No carry, a carry in every column, and one carry through them all."""
    return [
        f"{'1' * digits}+{'1' * digits}",
        f"{('587' * digits)[:digits]}+{('765' * digits)[:digits]}",
        f"{'9' * digits}+{1:0{digits}}",
    ]


def _example(network: Network, found: Attention) -> dict[str, Any]:
    """An attention map as one figure per head, for the page to arrange."""
    caption = attention.show(network, found).captions["attention"]
    worked = None
    if not found.averaged:
        worked = asdict(mark(found.problems, network.answer(found.problems), network.order).worked(0))
    maps = [_figure_data(maps_figure(found, [head], 1)) for head in found.strongest(attention.MOST_HEADS)]
    return {"sum": worked, "key": "maps", "caption": caption, "figures": maps}


def judge(adder: Adder) -> tuple[Verdict, Result]:
    verdict = explain(observe(adder))
    return verdict, with_notes(verdict_view.show(verdict, context(verdict)), [adder])


def try_lengths(adder: Adder) -> Result | None:
    """For a run that was made to be asked several."""
    is_for_it = isinstance(adder, Run) and adder.spec.task.has_several_lengths
    return lengths_view.show(adder, lengths(adder)) if is_for_it else None


def panel(
    adder: Adder, verdict: Verdict, worded: Result, by_length: Result | None, detailed: bool = True
) -> dict[str, Any]:
    example = asdict(verdict.example[1]) if verdict.example else None
    shown: dict[str, Any] = {"cause": verdict.cause, "headline": worded.headline, "sum": example}
    shown |= {"accuracy": share_of(verdict.seen.accuracy), "verdict": worded.summary}
    if not detailed:
        return shown

    where_errors_gather = [rules.sentence(rule) for rule in verdict.rules]
    shown["verdict"] = [sentence for sentence in worded.summary if sentence not in where_errors_gather]
    shown["model"] = playground.model_data(adder)
    errors, influence_shown = carry_breakdown(verdict.seen), influence_view.show(adder, influence(adder))
    errors_shown = breakdown.show(errors)
    shown["leading"] = _LEADING.get(verdict.cause, ())
    shown["sections"] = {
        "depth": _section([breakdown.depth_sentence(errors)], charts(errors_shown, ["depth", "sum-below", "errors"])),
        "columns": _section([], charts(errors_shown, ["column"])),
        "influence": _section(influence_shown.summary, charts(influence_shown, ["influence"])),
    }
    if where_errors_gather:
        shown["sections"]["rules"] = _section(where_errors_gather, [])
    if by_length:
        shown["sections"]["lengths"] = _section(by_length.summary, charts(by_length, ["lengths"]))
    for name, section in _INSIDE.items():
        try:
            shown["sections"][name] = section(require(adder, Network, SECTIONS[name]), shown)
        except InputError as lacking:  # Someone else's model may lack the site that one needs.
            shown["sections"][name] = _section([str(lacking)], [])
    if isinstance(adder, Run) and not adder.edited:
        through_training = timeline(adder)
        drawn = charts(learning.show(adder, through_training), ["columns", "alignment"])
        shown["sections"]["learning"] = _section(learning.findings(through_training), drawn)
    return shown


def _attention(network: Network, shown: dict[str, Any]) -> dict[str, Any]:
    average, texts = attention_map(network), example_problems(network.digits)
    writable = network.layout.expresses(Problems.parse(texts, network.digits))
    shown["examples"] = {AVERAGE: _example(network, average)} | {
        text: _example(network, attention_map(network, text)) if fits else None
        for text, fits in zip(texts, writable, strict=True)
    }
    return _section(attention.findings(average), charts(attention.show(network, average), ["alignment"]))


def _probes(network: Network, shown: dict[str, Any]) -> dict[str, Any]:
    columns = None if network.digits <= _PROBE_ALL_COLUMNS_UP_TO else [network.digits - 1]
    found = probe(network, ["carry-in"], columns, at_operands=False)
    return _section(probes.findings(found), charts(probes.show(network, found), ["carry-in", "carry-in-sum-9"]))


def _patching(network: Network, shown: dict[str, Any]) -> dict[str, Any]:
    patched, swapped = patching.show(network, patch(network)), directions.show(network, swap_direction(network))
    return _section(patched.summary + swapped.summary, charts(patched, ["denoising"]) + charts(swapped, ["direction"]))


def _circuit(network: Network, shown: dict[str, Any]) -> dict[str, Any]:
    if (parts := count_parts(network)) > _MOST_PARTS:
        return _section([f"With {parts:,} links and MLPs, its circuit is left to `interp circuit`."], [])
    found = find_circuit(network, thorough=False)
    shown["circuit"] = playground.circuit_data(found)
    shown["circuit_of"] = listing("column", found.columns) if found.columns else None
    shown["wiring"] = sorted(" ".join(map(str, link)) for link in wiring(found))
    section = _section(list(circuit.size_and_score(found)), charts(circuit.show(network, found), ["circuit"]))
    return section | {"after": list(circuit.algorithm(found))}


# The sections that open the network. Each may also add to the rest of what is shown.
_INSIDE = {"attention": _attention, "probes": _probes, "patching": _patching, "circuit": _circuit}


def beside_baseline(own: dict[str, Any], baseline: dict[str, Any]) -> dict[str, Any]:
    """The panel, with what its circuit has or lacks. Both must be of one seed."""
    if not own.get("wiring") or not baseline.get("wiring"):
        return own
    ours, theirs = (
        [node["words"] for node in shown["circuit"] if node["role"] != "unknown"] for shown in (own, baseline)
    )
    notes = [comparison.links_sentence(overlap(own["wiring"], baseline["wiring"]))]
    for whose, has, lacks in (("the baseline's", theirs, ours), ("its own", ours, theirs)):
        if only := [role for role in dict.fromkeys(has) if role not in lacks]:
            notes.append(f"Only in {whose} circuit was a part found that {'; or '.join(only)}.")
    return own | {"sections": own["sections"] | {"comparison": _section(notes, []) | {"alone": True}}}


def examine(run: Run, baseline: Run | None, detailed: bool) -> dict[str, Any]:
    """A study's run: its row of results.csv, its learning curve, and its panel."""
    verdict, worded = judge(run)
    by_length = try_lengths(run)
    shown = panel(run, verdict, worded, by_length, detailed)
    if baseline and (found := cut_or_retrained(baseline, run)):
        shown["verdict"] = [*shown["verdict"], lesions.versus_retraining(found)]
    curve = (run.history["step"].tolist(), run.history["free_running"].tolist())
    measures = outcomes.measure(run, verdict.seen, worded) | (outcomes.measure_lengths(by_length) if by_length else {})
    return plain({"measures": measures, "curve": curve, "panel": shown})
