"""What the report shows about one run: its analyses' sections, as plain data that the page's script lays out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch

from interp.analyses.attention import show as attention
from interp.analyses.attention.measure import Attention
from interp.analyses.breakdown import show as breakdown
from interp.analyses.circuit.measure.carries import algorithm
from interp.analyses.circuit.measure.steps import CONFIRMED
from interp.analyses.circuit.show.circuit import show as show_circuit
from interp.analyses.comparison.show import comparison
from interp.analyses.influence import show as influence
from interp.analyses.lengths import show as lengths
from interp.analyses.lesions.show import versus_retraining
from interp.analyses.neurons import show as neurons
from interp.analyses.patching.measure.patching import Patching
from interp.analyses.patching.show.carries import show_carry
from interp.analyses.patching.show.patching import show_given
from interp.analyses.probes.measure.probes import Probing
from interp.analyses.probes.show import carries as probes
from interp.analyses.probes.show.probes import show_variables
from interp.analyses.timeline import show as learning
from interp.analyses.verdict.measure.context import Context
from interp.analyses.verdict.measure.explain import NEARLY_ALWAYS, Verdict
from interp.analyses.verdict.measure.text import TextVerdict
from interp.analyses.verdict.show import text as text_verdict
from interp.analyses.verdict.show import verdict as verdict_view
from interp.analyses.verdict.show.story import Story, story
from interp.analyses.verdict.show.where import even_attention
from interp.errors import InputError
from interp.report import playground, wording
from interp.report.page import captioned, charts, sentences
from interp.results.glossary import meanings, terms_of, with_terms
from interp.results.result import Result, notes
from interp.results.section import Section
from interp.study.measuring import Details, Measured
from interp.study.statistics import Outcome
from interp.subjects.networks.network import Network
from interp.subjects.networks.run import Run
from interp.subjects.networks.sites import Kind, Site
from interp.task.answers import Answers
from interp.task.arithmetic.marking import mark
from interp.task.arithmetic.sums import Sums
from interp.task.words import Words

Panel = dict[str, Any]

# The sections that a panel has, in their order. The comparison is added once the baseline's run is examined too.
SECTIONS = (
    *("amount", "where", "lengths", "program", "circuit", "comparison", "attention", "depth", "columns"),
    *("errors", "scratchpad", "influence", "probes", "patching", "learning"),
)
# These have more figures than a report has room for. The attention maps are drawn apart, one for each head.
_ONLY_THESE_FIGURES = {
    "circuit": ("circuit",),
    "attention": ("alignment",),
    "patching": ("denoising",),
    "learning": ("accuracy", "columns", "places", "alignment", "waves"),
}
_MOST_TELLING = 2
IN_DOUBT = "fits the model only in part"


def describe(measured: Measured) -> dict[str, Any]:
    """All that a study keeps of one run in words and figures."""
    told = _story(measured)
    said = {"verdict": told.headline, "gist": told.gist, "wider_gist": told.wider_gist}
    gist_terms = meanings(terms_of(told.gist), measured.adder.words)
    return said | {"gist_terms": gist_terms, "traits": _traits(measured, told), "panel": _panel(measured, told)}


def _story(measured: Measured) -> Story:
    verdict, context = measured.verdict, measured.context
    return text_verdict.story(verdict, context) if isinstance(verdict, TextVerdict) else story(verdict, context)


def panel(measured: Measured) -> Panel:
    return _panel(measured, _story(measured))


def _panel(measured: Measured, told: Story) -> Panel:
    """With no details, it has the verdict alone."""
    adder, words = measured.adder, measured.adder.words
    beside_lesion = [versus_retraining(measured.beside_lesion)] if measured.beside_lesion else []
    brief: Panel = {
        "words": wording.for_scripts(adder.task),
        "claim": sentences([told.claim], words),
        "sum": asdict(told.example) if told.example else None,
        "story": sentences([*told.short, *notes([adder])], words),
        "verdict": sentences([*told.evidence, *beside_lesion], words),
    }
    if measured.details is None:
        return brief
    sections = {section.name: section for section in _sections(measured, measured.details)}
    shown = {name: _section_data(sections[name], words) for name in SECTIONS if name in sections}
    full = brief | {"sections": shown, "model": playground.model_data(adder), "telling": told.figures}
    full |= _own_story(measured, sections, told.short) | _attention_maps(measured, measured.details)
    drawn = {chart["key"] for section in shown.values() for chart in section["charts"]}
    available = [name for name in full["telling"] if name in drawn or (name == "attention" and full.get("telling_map"))]
    circuit_nodes = playground.circuit_data(measured.circuit) if measured.circuit else []
    return full | {"telling": available[:_MOST_TELLING], "circuit": circuit_nodes}


def _section_data(section: Section, words: Words) -> dict[str, Any]:
    names = _ONLY_THESE_FIGURES.get(section.name, section.charts)
    return {
        "heading": section.heading,
        "notes": sentences(dict.fromkeys([*section.summary, *section.details]), words),
        "charts": charts(section.charts, names, words),
    }


def _own_story(measured: Measured, sections: Mapping[str, Section], short: list[str]) -> Panel:
    """For some runs, the verdict is not what is most worth telling."""
    adder, words = measured.adder, measured.adder.words
    if adder.task.is_learned_by_heart and measured.waves and "learning" in sections:
        texts = [*sections["learning"].summary, *neurons.story(measured.waves, adder.task)]
        return {"story": sentences(texts, words), "telling": ["accuracy", "waves"]}
    if measured.lengths:
        texts = [*short, *notes([adder]), *sections["lengths"].summary]
        return {"story": sentences(texts, words), "telling": ["lengths"]}
    if measured.verdict.accuracy.value < NEARLY_ALWAYS:
        return {}
    # It has no fault to speak of, so its story is its algorithm.
    if "program" not in sections:
        return {"telling": []}
    uses = sections["scratchpad"].summary if "scratchpad" in sections else ()
    texts = [*uses, *sections["program"].summary, *notes([adder])]
    return {"story": sentences(texts, words), "sum": None, "telling": ["circuit"]}


def _attention_maps(measured: Measured, details: Details) -> Panel:
    network, average = measured.adder, details.attention
    if not isinstance(network, Network) or isinstance(average, InputError):
        return {}
    whole, examples = _maps(network, average), [each and _maps(network, each) for each in details.examples]
    return {"examples": [whole, *examples], "telling_map": _telling_map(measured, average, whole["caption"])}


def head_in_question(context: Context, looks: Attention, columns: Sequence[int]) -> tuple[Site, int | None] | None:
    """The head that a story blames for these columns, and for which. Failing that, the best aligned with the first."""
    for site in context.sites:
        if site.column in columns and site.location and site.location.cleaning.site.kind is Kind.HEAD:
            return site.location.cleaning.site, site.column
    if context.looks_ahead:
        return context.looks_ahead[0], None
    rows = looks.alignment[looks.alignment[looks.words.place_key].isin(columns[:1])]
    rows = rows[rows["layer"] == 0] if even_attention(context) else rows
    best = next(rows.sort_values("mass", ascending=False).itertuples(), None)
    return best and (Site(Kind.HEAD, best.layer, best.head), columns[0])


def _telling_map(measured: Measured, looks: Attention, caption: str) -> dict[str, Any] | None:
    verdict = measured.verdict
    columns = verdict.told_columns if isinstance(verdict, Verdict) else []
    if (found := head_in_question(measured.context, looks, columns)) is None:
        return None
    figure, column = attention.maps_figure(looks, found[:1], 1), found[1]
    if column is not None:
        row = looks.positions.queries[column]
        figure.add_hrect(row - 0.5, row + 0.5, line={"color": "black", "width": 2})
        caption = with_terms(f"The black frame marks the row that writes {looks.words.at(column)}.", caption)
    return captioned("attention", "Where it looks", caption, [figure], looks.words)


def _maps(network: Network, looks: Attention) -> dict[str, Any]:
    """An attention map as one figure per head, for the page to arrange. Its answer is the true one, as the map's is."""
    chart, worked = attention.show(network, looks).charts["attention"], None
    if not looks.averaged and isinstance(looks.problems, Sums):
        right = Answers(looks.problems.answer, ended=torch.tensor([True]))
        worked = asdict(mark(looks.problems, right, network.order).worked(0)) | {"said": None}
    maps = [attention.maps_figure(looks, [head], 1) for head in looks.strongest(attention.MOST_HEADS)]
    return captioned("attention", chart.heading, chart.caption, maps, looks.words) | {"sum": worked}


def beside_baseline(own: Outcome, baseline: Outcome, words: Words) -> Panel:
    """Its panel, with what its circuit has or lacks. Both runs must be of one seed."""
    assert own.circuit
    assert baseline.circuit
    texts = sentences(comparison.beside_baseline(own.circuit, baseline.circuit), words)
    added = {"heading": "What differs from the baseline", "notes": texts, "charts": [], "alone": True}
    sections = own.panel["sections"] | {"comparison": added}
    return {**own.panel, "sections": {name: sections[name] for name in SECTIONS if name in sections}}


def _traits(measured: Measured, told: Story) -> dict[str, list[str] | None]:
    """What other seeds may have too, by kind. None means that a kind was not tested."""
    words, waves, variables = measured.adder.words, measured.waves, None
    if steps := measured.circuit and measured.circuit.steps:
        variables = [f"{words.label(variable)} in {where}" for variable, where in steps.intermediates()]
    periods = [f"{period:g}" for period in waves.periods] if waves and waves.holds else []
    programs = None if variables is None else list[str]()  # None is sought in a circuit that has no steps.
    if program := measured.circuit and measured.circuit.program:
        programs = [algorithm(program), *[IN_DOUBT] * bool(program.doubted or program.matches.value < CONFIRMED)]
    return {"programs": programs, "formulas": told.formulas, "variables": variables, "periods": periods}


def _show_probes(network: Network, probed: Any) -> Result:
    return show_variables(network, probed) if isinstance(probed, Probing) else probes.show(network, *probed)


def _show_patching(network: Network, patched: Any) -> Result:
    return show_given(network, patched) if isinstance(patched, Patching) else show_carry(network, patched)


def _sections(measured: Measured, details: Details) -> Iterator[Section]:
    adder = measured.adder
    if not isinstance(measured.verdict, TextVerdict):
        yield from verdict_view.show(measured.verdict, measured.context).sections
    if measured.lengths:
        yield from lengths.show(adder, measured.lengths).sections
    if details.breakdown and not isinstance(details.breakdown, InputError):
        yield from (section for section in breakdown.show(details.breakdown).sections if section.charts)
    yield from influence.show(adder, details.influence).sections
    inside: list[tuple[str, Callable[[Any, Any], Result], Any]] = [
        ("attention", attention.show, details.attention),
        ("probes", _show_probes, details.probes),
        ("patching", _show_patching, details.patching),
        ("circuit", show_circuit, details.circuit),
    ]
    for name, show, measurement in inside:
        if isinstance(measurement, InputError):  # Someone else's model may lack the site that an analysis needs.
            yield Section(name, name.capitalize(), [str(measurement)])
        else:
            yield from show(adder, measurement).sections
    if details.learning and isinstance(adder, Run):
        yield from learning.show(adder, *details.learning).sections
