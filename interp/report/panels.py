"""Everything that the report shows about one run, as plain data that the page's script lays out."""

from dataclasses import asdict
from typing import Any

from interp.analysis.behaviour.breakdown import carry_breakdown
from interp.analysis.behaviour.influence import influence
from interp.analysis.circuits.comparison import Roles
from interp.analysis.internals.attention import Attention, attention_map
from interp.analysis.internals.directions import swap_direction
from interp.analysis.internals.learning import timeline
from interp.analysis.internals.patching import patch
from interp.analysis.internals.probes import probe
from interp.analysis.stats import Share
from interp.errors import InputError
from interp.report import playground
from interp.report.page import charts, figure_data
from interp.study.outcomes import Measured
from interp.subjects.ladder import require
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
    lengths,
    patching,
    probes,
    program,
)
from interp.views import influence as influence_view
from interp.views import rules as rules_view
from interp.views import verdict as verdict_view
from interp.views.attention_maps import maps_figure
from interp.views.causes import headline
from interp.views.models import notes
from interp.views.words import share_of

Panel = dict[str, Any]

AVERAGE = "average"
# Longer problems are probed at the patched column only.
_PROBE_ALL_COLUMNS_UP_TO = 5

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
    "patching": "Activation patching",
    "learning": "Learning over time",
}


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
    maps = [figure_data(maps_figure(found, [head], 1)) for head in found.strongest(attention.MOST_HEADS)]
    return {"sum": worked, "key": "maps", "caption": caption, "figures": maps}


def brief_panel(measured: Measured) -> Panel:
    """The verdict alone, which is quick to make."""
    verdict = measured.verdict
    claim = f"Verdict: {verdict.cause}. {headline(verdict)}"
    return {
        "cause": verdict.cause,
        "headline": headline(verdict),
        "sum": asdict(verdict.example[1]) if verdict.example else None,
        "accuracy": share_of(verdict.seen.accuracy),
        "all_right": verdict.seen.accuracy.value == 1,
        "verdict": [claim, *verdict_view.all_evidence(verdict, measured.context), *notes([measured.adder])],
    }


def full_panel(measured: Measured) -> Panel:
    adder, verdict = measured.adder, measured.verdict
    errors, mapped = carry_breakdown(verdict.seen), influence_view.show(adder, influence(adder))
    errors_shown = breakdown.show(errors)
    sections = {
        "depth": _section(
            list(breakdown.depth_sentences(errors)), charts(errors_shown, ["depth", "sum-below", "errors"])
        ),
        "columns": _section(
            list(breakdown.column_sentences(errors)), charts(errors_shown, ["column", "difference", "digits"])
        ),
        "influence": _section(mapped.summary, charts(mapped, ["influence"])),
    }
    panel = brief_panel(measured)
    panel |= {"model": playground.model_data(adder), "leading": _LEADING.get(verdict.cause, ()), "sections": sections}
    if rules := [finding.rule for finding in verdict.with_rules if finding.rule]:
        sections["rules"] = _section(list(map(rules_view.with_its_name, rules)), [])
    if measured.lengths:
        by_length = lengths.show(adder, measured.lengths)
        sections["lengths"] = _section(by_length.summary, charts(by_length, ["lengths"]))
    for name, section in _INSIDE.items():
        try:
            sections[name] = section(require(adder, Network, SECTIONS[name]), measured, panel)
        except InputError as lacking:  # Someone else's model may lack the site that one needs.
            sections[name] = _section([str(lacking)], [])
    if isinstance(adder, Run) and not adder.edited:
        through_training = timeline(adder)
        drawn = charts(learning.show(adder, through_training), ["columns", "alignment"])
        sections["learning"] = _section(learning.findings(through_training), drawn)
    return panel


def _attention(network: Network, measured: Measured, panel: Panel) -> dict[str, Any]:
    average, texts = attention_map(network), example_problems(network.digits)
    writable = network.layout.expresses(Problems.parse(texts, network.digits))
    panel["examples"] = {AVERAGE: _example(network, average)} | {
        text: _example(network, attention_map(network, text)) if fits else None
        for text, fits in zip(texts, writable, strict=True)
    }
    return _section(attention.findings(average), charts(attention.show(network, average), ["alignment"]))


def _probes(network: Network, measured: Measured, panel: Panel) -> dict[str, Any]:
    columns = None if network.digits <= _PROBE_ALL_COLUMNS_UP_TO else [network.digits - 1]
    probed = probe(network, ["carry-in"], columns, at_operands=False)
    return _section(probes.findings(probed), charts(probes.show(network, probed), ["carry-in", "carry-in-sum-9"]))


def _patching(network: Network, measured: Measured, panel: Panel) -> dict[str, Any]:
    patched, swapped = patching.show(network, patch(network)), directions.show(network, swap_direction(network))
    return _section(patched.summary + swapped.summary, charts(patched, ["denoising"]) + charts(swapped, ["direction"]))


def _circuit(network: Network, measured: Measured, panel: Panel) -> dict[str, Any]:
    found = measured.circuit
    panel["circuit"] = playground.circuit_data(found)
    panel["roles"] = asdict(Roles.of(found))
    section = _section(list(circuit.size_and_score(found)), charts(circuit.show(network, found), ["circuit"]))
    return section | {"after": list(program.sentences(found))}


# The sections that open the network. Each may also add to the rest of the panel.
_INSIDE = {"attention": _attention, "probes": _probes, "patching": _patching, "circuit": _circuit}


def beside_baseline(own: Panel, baseline: Panel, shared_links: Share) -> Panel:
    """The panel, with what its circuit has or lacks. Both must be of one seed."""
    ours, theirs = (Roles([*map(tuple, each["roles"]["found"])], each["roles"]["is_whole"]) for each in (own, baseline))
    notes = [comparison.links_sentence(shared_links), *comparison.missing_steps(ours, theirs)]
    return own | {"sections": own["sections"] | {"comparison": _section(notes, []) | {"alone": True}}}
