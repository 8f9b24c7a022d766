"""The frequencies that a model adds with, the test of them, and its neurons."""

from collections.abc import Iterable, Iterator
from functools import partial
from statistics import median
from typing import Any

import pandas as pd

from interp.analysis.internals.frequencies import Frequencies
from interp.analysis.internals.neuron_grids import Layer, NeuronGrids
from interp.subjects.networks.network import Network
from interp.subjects.networks.sites import Kind, Site
from interp.views import basis, neuron_figures
from interp.views.result import Chart, Result
from interp.views.words import joined, percent, percents, place, share_of

_MOSTLY = 0.5  # of a variance
_MOST_LAYERS_TOLD = 4
_MOST_PERIODS_NAMED = 10  # Among more waves, most periods are awkward fractions.


def _what_a_wave_is(base: int) -> str:
    if base == 10:
        return (
            "A wave of period 5 gives the same value to 0 and 5, to 1 and 6, and so on. Every period divides into 10 a "
            "whole number of times, so a wave treats a total of 13 just as it treats 3."
        )
    return (
        f"A wave of frequency k goes round k times from 0 to {base}, so its period is {base} / k. It treats a total of "
        f"{base + 1} just as it treats 1."
    )


def periods_of(frequencies: Iterable[int], base: int) -> list[float]:
    return [round(base / frequency, 2) for frequency in frequencies]


def periods_in_words(periods: list[float]) -> str:
    return f"period{'s' * (len(periods) > 1)} {joined([f'{period:g}' for period in periods])}"


def show(network: Network, found: Frequencies, grids: NeuronGrids) -> Result:
    base = network.arithmetic.base
    spectra = {"embeddings": found.power} | {layer.mlp.label: layer.power for layer in grids.layers}
    filters = {"nothing filtered": found.intact, "only these": found.only_these, "without these": found.without_these}
    tables = {
        "filters": pd.DataFrame({"logits": how, "problems": s.total, **s.row()} for how, s in filters.items()),
        "spectrum": pd.DataFrame(
            {"site": site, "frequency": frequency, "period": period, "power": shares[frequency]}
            for site, shares in spectra.items()
            for frequency, period in zip(shares, periods_of(shares, base), strict=True)
        ),
        "neurons": pd.DataFrame([row for layer in grids.layers for row in _neuron_rows(layer, base)]),
    }
    data = {
        "periods": periods_of(found.key, base),
        "frequencies": found.key,
        "holds": found.holds,
        "problems": found.intact.total,
        "accuracy": found.intact.value,
        "only_these": found.only_these.value,
        "without_these": found.without_these.value,
        "without_others": [share.value for share in found.without_others],
        "column": grids.column,
        **tables,
    }
    charts, details = _charts(found, grids, tables["spectrum"]), [*_control(found), *layer_sentences(grids, base)]
    title, unshown = f"The neurons of {network.name}", ("spectrum", "neurons")
    return Result(title, list(story(found)), tables, data, charts, unshown, details=details)


def story(found: Frequencies) -> Iterator[str]:
    if not found.has_learned:
        yield "There is no story to test, since no column is shown to be right more often than a constant digit is."
        return
    periods = periods_in_words(periods_of(found.key, len(found.embeddings)))
    if len(found.power) > _MOST_PERIODS_NAMED:
        periods = f"the frequencies {joined([str(k) for k in sorted(found.key)])}, out of {len(found.power)}"
    power = sum(found.power[frequency] for frequency in found.key)
    held = f"They hold {power:.0%} of the variance of the digits' embeddings."
    if not found.are_few:
        yield (
            "No few waves stand out in its digit embeddings, so it is not shown to add with waves. "
            f"{_what_a_wave_is(len(found.embeddings))}"
        )
        return
    if found.holds:
        yield f"It writes its digits with waves of {periods}. {held}"
    else:
        lack = "its answers survive without them" if found.are_enough else "they are not enough for its answers"
        yield f"Its strongest waves have {periods}, but {lack}. {held}"
    yield _what_a_wave_is(len(found.embeddings))
    yield (
        f"Shown the right digits so far, it gets {share_of(found.intact)} problems right. With its logits (its scores "
        f"for the next digit) filtered to those waves alone, it gets {percent(found.only_these.value)}. With those "
        f"filtered out, it gets {percent(found.without_these.value)}."
    )


def _control(found: Frequencies) -> Iterator[str]:
    if found.has_learned and (others := [share.value for share in found.without_others]):
        yield (
            f"As a control, we filter out other sets of as many waves. Those leave {percents(others)}, with a median "
            f"of {percent(median(others))}."
        )


def layer_sentences(grids: NeuronGrids, base: int) -> Iterator[str]:
    if not grids.layers:
        yield "No MLPs were found in this model, so there are no neurons to show."
        return
    for layer in grids.layers[-_MOST_LAYERS_TOLD:]:
        text = (
            f"At the token that writes {place(grids.column)}, the right digit accounts for {layer.by_answer:.0%} of "
            f"the variance of {layer.mlp.label}'s output."
        )
        if layer.by_answer >= _MOSTLY:
            strongest = sorted(layer.power, key=layer.power.__getitem__, reverse=True)[:3]
            text += f" Its strongest waves have {periods_in_words(periods_of(strongest, base))}."
        if neurons := layer.neurons:
            by_answer = neurons.by_answer >= _MOSTLY
            by_digits = ~by_answer & (neurons.by_digits >= _MOSTLY)
            text += (
                f" Of its {len(by_answer):,} neurons, {int(by_answer.sum()):,} mostly follow that digit, and "
                f"{int(by_digits.sum()):,} others mostly follow the column's two digits."
            )
        yield text
    if not grids.layers[0].neurons:
        yield "Single neurons are drawn only for a run or an imported HookedTransformer, in a base up to 129."


def _neuron_rows(layer: Layer, base: int) -> Iterator[dict[str, Any]]:
    if (neurons := layer.neurons) is None:
        return
    shares, frequencies = neurons.by_frequency.nan_to_num().max(0)
    for index, spread in enumerate(neurons.spread.tolist()):
        yield {
            "neuron": Site(Kind.NEURON, layer.mlp.layer, neuron=index).label,
            "layer": layer.mlp.layer,
            "spread": spread,
            "by_digits": neurons.by_digits[index].item(),
            "by_answer": neurons.by_answer[index].item(),
            "period": periods_of([int(frequencies[index]) + 1], base)[0] if shares[index] else None,
            "by_period": shares[index].item(),
        }


def _charts(found: Frequencies, grids: NeuronGrids, spectrum: pd.DataFrame) -> dict[str, Chart]:
    last = grids.layers[-_MOST_LAYERS_TOLD:]
    drawn = spectrum[spectrum["site"].isin(["embeddings", *(layer.mlp.label for layer in last)])]
    charts = {
        "spectrum": Chart(
            "Which waves stand out",
            "Each wave's share of the variance over the ten digits: in their embeddings, and in each MLP's mean output "
            f"for each right digit in {place(grids.column)}. {basis.forced(grids.problems)}",
            partial(neuron_figures.spectrum, drawn),
        ),
        "circles": Chart(
            "The digits on their circles",
            "The ten digit embeddings, in the plane of each of the strongest waves, all to one scale. Digits that are "
            "a period apart fall together. Even random vectors make a small, rough circle when the plane is chosen "
            f"for it, so the evidence is the filter test and not this picture. {basis.WEIGHTS}",
            partial(neuron_figures.circles, found),
        ),
    }
    how = basis.forced(grids.problems)
    for layer in last:
        if layer.neurons:
            caption = (
                f"The most active neurons of {layer.mlp.label}, at the token that writes {place(grids.column)}. Each "
                "square is one neuron's mean activation, with a's digit going down and b's going across, from 0 to 9. "
                f"Darker is higher. Stripes that rise to the right mean that a neuron follows a + b. {how}"
            )
            charts[f"layer-{layer.mlp.layer}"] = Chart(
                f"The neurons of layer {layer.mlp.layer}",
                caption,
                partial(neuron_figures.grids, layer.neurons, layer.mlp),
            )
    return charts
