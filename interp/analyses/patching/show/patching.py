"""Activation patching between any pairs of problems."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.patching.measure.patching import Patching
from interp.results import basis, figures
from interp.results.glossary import terms_of, with_terms
from interp.results.phrases import by_token, capitalised, counted, percent
from interp.results.result import Result
from interp.results.section import Chart, Section, Table
from interp.results.tables import with_labels
from interp.subjects.networks.network import Network
from interp.subjects.networks.sites import Kind
from interp.task.terms import Term

_STRONGEST = 8
_MOSTLY, _FEW_LAYERS = 0.5, 4


@dataclass(frozen=True)
class PairsInWords:
    """What a reader is told of the pairs."""

    sentence: str  # which pairs they are
    traced: str  # what differs within each, such as "the carry into the tens"
    copied: Mapping[str, str]  # for each direction, from where to where
    headings: Mapping[str, str]  # of each direction's figure


def show_given(network: Network, patching: Patching) -> Result:
    """For a researcher's own pairs, or for pairs in which one input was changed."""
    words, place, changed = network.words, network.words.at(patching.place), patching.changed
    differ = f" that differ only in {words.key(changed)}" if changed else ""
    watched = f"the answer's {words.symbol} in {place}" if network.places > 1 else "the answer"
    copied = {"denoising": "from each donor into its base problem", "noising": "from each base problem into its donor"}
    traced = f"the change that {words.key(changed)} makes in {place}" if changed else f"the change in {place}"
    pairs = PairsInWords(
        sentence=f"We patch between {counted(patching.pairs, 'pair')} of problems{differ}, and watch {watched}.",
        traced=with_terms(traced, places=[patching.place]),
        copied=copied,
        headings={direction: f"Patching {way}" for direction, way in copied.items()},
    )
    data = patching_data(network, patching) | {"travel": None, "routes": [], "input": changed and words.key(changed)}
    return Result(f"Patching in {network.name}", [patching_section(network, patching, pairs)], data, words)


def patching_data(network: Network, patching: Patching) -> dict[str, object]:
    arrival = patching.arrival
    return {
        network.words.place_key: patching.place,
        "pairs": patching.pairs,
        "patching": with_labels(patching.table),
        "arrives_in": arrival and [arrival.first, arrival.last],
    }


def patching_section(network: Network, patching: Patching, pairs: PairsInWords) -> Section:
    words, table = network.words, with_labels(patching.table)
    is_component = [site.kind is not Kind.STREAM_IN for site in patching.table["component"]]
    components = table[is_component] if any(is_component) else table
    ranked = components.sort_values(["effect", "flipped"], ascending=False)
    strongest = ranked.head(_STRONGEST)
    tables = {
        "patching": Table("Every patch", table, "saved"),
        "strongest": Table("The strongest parts", strongest[strongest["effect"] != 0].drop(columns="position")),
    }
    summary = [
        f"The model is not shown to tell the two {words.problem}s of a pair apart, so there is nothing to trace."
    ]
    details: list[str] = []
    charts, how = {}, basis.forced(words, patching.pairs)
    if patching.told_apart:
        # The main figure is of denoising, so the sentences are too, if that flips the answers.
        top = ranked[ranked["direction"] == "denoising"].iloc[0]
        summary, details = _findings(network, patching, pairs, top if top["flipped"] >= _MOSTLY else ranked.iloc[0])
        for direction, copied in pairs.copied.items():
            caption = with_terms(
                f"We copy one activation {copied}. A 1 means that this alone moves the answer all the way, and a 0 "
                "that it does nothing. A row that ends in resid is the whole residual stream.",
                how,
                [Term.PATCHING, Term.RESIDUAL_STREAM, *dict.fromkeys(patching.table["component"]), Term.TOKEN_NAMES],
            )
            draw = partial(_figure, table[table["direction"] == direction], "effect")
            charts[direction] = Chart(pairs.headings[direction], caption, draw)
    other = f"the other {words.problem}'s {words.symbol if network.places > 1 else 'answer'}"
    caption = with_terms(f"The share of answers that flip to {other}, over both directions.", how)
    charts["flipped"] = Chart("Answers that flip", caption, partial(_figure, table, "flipped"))
    return Section("patching", "Activation patching", summary, [pairs.sentence, *details], tables, charts)


def _findings(network: Network, patching: Patching, pairs: PairsInWords, top: pd.Series) -> tuple[list[str], list[str]]:
    """The summary and the details. `top` is the strongest patch."""
    words, part = network.words, f"{top['component']} at {top['token']}"
    traced, sees_its_answer = pairs.traced, not (network.causal or network.layout.answer_at)
    if sees_its_answer:  # The true answers of a pair differ too, and such a model may only be copying them.
        traced = f"whatever it tells the two {words.problem}s apart by"
    claim = f"{capitalised(traced)} passes through {part}."
    does = f"flips {percent(top['flipped'])} of the answers"
    if top["flipped"] < _MOSTLY <= top["effect"]:
        claim = f"The strongest part for {traced} is {part}."
        does = f"moves the logits most of the way, but {does}"
    elif top["flipped"] < _MOSTLY:
        claim = f"No one part holds {traced}. The strongest is {part}."
    copying = f"Copying that one output {pairs.copied[top['direction']]} {does}."
    site = patching.table["component"][top.name]
    summary: list[str] = [with_terms(claim, copying, site, Term.AT_A_TOKEN, terms_of(pairs.traced))]
    if sees_its_answer:
        summary.append(f"That need not be {pairs.traced}, since this model sees the true answer ahead.")
    details: list[str] = []
    if arrival := patching.arrival:
        layers = (
            f"layer {arrival.last}" if arrival.first == arrival.last else f"layers {arrival.first} to {arrival.last}"
        )
        (summary if network.anatomy.layers > _FEW_LAYERS else details).append(
            f"It reaches the token that writes {words.at(patching.place)} in {layers}. Before that, copying the whole "
            f"stream at that token moves the logits {arrival.before:.2f} of the way to the other {words.problem}'s. "
            f"After it, that moves them {arrival.after:.2f} of the way."
        )
    interval = f" (95% interval {top['low']:.2f} to {top['high']:.2f})" if patching.pairs > 1 else ""
    moves = f"Copying {part} {pairs.copied[top['direction']]} moves the logits {top['effect']:.2f} of the way"
    details.append(with_terms(f"{moves}{interval}.", Term.LOGIT))
    return summary + by_token(network), details


def _figure(table: pd.DataFrame, value: str) -> go.Figure:
    grid = table.pivot_table(value, "component", "position", sort=False)
    grid.columns = table.groupby("position")["token"].first()[grid.columns]
    return figures.heatmap(grid, "token", None, (-1, 1) if value == "effect" else (0, 1), shares=value == "flipped")
