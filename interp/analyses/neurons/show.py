"""The frequencies that a model adds with, the test of them, and its neurons."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from interp.analyses.circuit.show.circuit import has_not_learned
from interp.analyses.neurons.measure import (
    ByDigit,
    Frequencies,
    Layer,
    NeuronGrids,
    Neurons,
    NumberWaves,
    OnesDigit,
    on_their_circle,
    periods_of,
    shares_of_power,
    strongest_first,
)
from interp.results import basis, figures
from interp.results.glossary import with_terms
from interp.results.phrases import percent, percents, share_of
from interp.results.result import Result
from interp.results.section import Chart, Section, Table
from interp.subjects.networks.network import Network
from interp.subjects.networks.sites import Kind, Site
from interp.task.arithmetic.task import as_arithmetic
from interp.task.arithmetic.words import ArithmeticWords
from interp.task.protocol import Task
from interp.task.terms import Term
from interp.task.words import joined

_MOSTLY = 0.5  # of a variance
_MOST_LAYERS_TOLD = 4
_MOST_PERIODS_NAMED, _MOST_PEAKS_NAMED = 10, 6
_MOST_CIRCLES, _MOST_IN_A_LABEL, _DIGITS_ON_A_WAVE = 4, 5, 10
_CIRCLE_PITCH = 2.8  # in radii of the largest circle
_TOGETHER = 0.18  # Digits that are nearer than this many radii share a label.
_MOST_GRIDS, _GRIDS_ACROSS, _MOST_CELLS = 64, 8, 100_000
_GAP = 0.3  # of a grid's side
_HIDDEN_AXIS = {"visible": False, "showgrid": False}


def goes_by_period(base: int) -> bool:
    """Among many waves, most periods are awkward fractions, so those go by their frequencies."""
    return base // 2 <= _MOST_PERIODS_NAMED


def wave_name(frequency: int, base: int) -> str:
    return _periods_in_words(periods_of([frequency], base)) if goes_by_period(base) else f"frequency {frequency}"


def _what_a_wave_is(words: ArithmeticWords) -> str:
    base = words.arithmetic.base
    if base == 10:
        wraps = "a difference of -7" if words.subtracts else "a total of 13"
        return (
            "A wave of period 5 gives the same value to 0 and 5, to 1 and 6, and so on. Every period divides into 10 a "
            f"whole number of times, so a wave treats {wraps} just as it treats 3."
        )
    wraps, like = ("a difference of -1", base - 1) if words.subtracts else (f"a total of {base + 1}", 1)
    return (
        f"The {words.symbol}s go from 0 to {base - 1}. A wave of frequency k goes round k times in those {base} steps, "
        f"so its period is {base} / k. It treats {wraps} just as it treats {like}."
    )


def _periods_in_words(periods: list[float]) -> str:
    return f"period{'s' * (len(periods) > 1)} {joined([f'{period:g}' for period in periods])}"


def show(network: Network, waves: Frequencies, grids: NeuronGrids, words: ArithmeticWords) -> Result:
    spectra, test = {"logits": waves.power}, waves.test
    if waves.embeddings is not None:
        spectra["embeddings"] = shares_of_power(waves.embeddings)
    spectra |= {layer.mlp.label: layer.power for layer in grids.layers}
    filters = {"nothing filtered": test.intact, "only these": test.only_these, "without these": test.without_these}
    filtered = pd.DataFrame({"logits": how, "problems": share.total, **share.row()} for how, share in filters.items())
    spectrum = _spectrum_table(spectra, waves.base)
    tables = {"filters": Table("Accuracy with the logits filtered", filtered), "spectrum": spectrum}
    summary, evidence = list(story(waves, network.task)), [_method(waves, words), *_control(waves)]
    charts = _charts(waves, grids, spectrum.rows, words)
    section = Section("waves", f"Does it {words.solve} with waves?", summary, evidence, tables, charts)
    sections = [section, _neurons_section(grids, words)]
    data = {
        "periods": waves.periods,
        "frequencies": waves.key,
        "holds": waves.holds,
        "waves_of": "digit" if waves.pairs is None else "a + b",
        "problems": test.intact.total,
        "accuracy": test.intact.value,
        "only_these": test.only_these.value,
        "without_these": test.without_these.value,
        "without_others": [share.value for share in waves.without_others],
        "column": grids.column,
        **{name: table.rows for section in sections for name, table in section.tables.items()},
    }
    return Result(f"The neurons of {network.name}", sections, data, words)


def _spectrum_table(spectra: dict[str, dict[int, float]], base: int) -> Table:
    rows = pd.DataFrame(
        {"site": site, "frequency": frequency, "period": period, "power": shares[frequency]}
        for site, shares in spectra.items()
        for frequency, period in zip(shares, periods_of(shares, base), strict=True)
    )
    return Table("Each wave's share of the variance", rows, "saved")


def story(waves: Frequencies, task: Task) -> Iterator[str]:
    words = as_arithmetic(task, "Reading waves").words
    if not waves.has_learned:
        yield f"There is no story to test, since {has_not_learned(task)}."
        return
    logits = f"its logits (its scores for the next {words.symbol})"
    if not waves.are_few:
        verdict = f"No few waves stand out in {logits}, so it is not shown to {words.solve} with waves."
        yield f"{verdict} {_what_a_wave_is(words)}"
        return
    test, named = waves.test, _named(waves.key, waves.base)
    held = (
        f"They hold {sum(waves.power[frequency] for frequency in waves.key):.0%} of the variance of {logits}, once "
        f"those are averaged for each right {_written(words)}."
    )
    if waves.holds:
        yield f"It writes its {_written(words)}s with waves of {named}. {held}"
    else:
        lack = "are not shown to be needed" if test.are_enough else "are not enough for its answers"
        yield f"Its strongest waves have {named}, but they {lack}. {held}"
    yield _what_a_wave_is(words)
    yield (
        f"{'Shown the right digits so far, it' if task.has_carries else 'It'} gets {share_of(test.intact)} problems "
        f"right. With its logits filtered to those waves alone, it gets {percent(test.only_these.value)}. With those "
        f"filtered out, it gets {percent(test.without_these.value)}. This test is "
        f"{'adapted from ' * (waves.pairs is None)}that of Nanda et al. (2023)."
    )
    yield _in_the_embeddings(waves, words)


def _written(words: ArithmeticWords) -> str:
    """What the model writes with one token."""
    return "digit" if words.arithmetic.has_carries else "answer"


def _named(frequencies: list[int], base: int) -> str:
    if goes_by_period(base):
        return _periods_in_words(periods_of(frequencies, base))
    noun = "frequencies" if len(frequencies) > 1 else "frequency"
    return f"the {noun} {joined([str(frequency) for frequency in sorted(frequencies)])}, out of {base // 2}"


def _in_the_embeddings(waves: Frequencies, words: ArithmeticWords) -> str:
    if waves.embeddings is None:
        return "No embedding layer was found in it, so the waves of its embeddings are not shown."
    shares = shares_of_power(waves.embeddings)
    strongest = strongest_first(shares)[: len(waves.key)]
    share = sum(shares[frequency] for frequency in waves.key)
    held = f"In its {words.symbol} embeddings, the same waves hold {share:.0%} of the variance."
    if set(strongest) == set(waves.key):
        return f"{held} They are the strongest there too."
    return f"{held} The strongest there have {_named(strongest, waves.base)}."


def _method(waves: Frequencies, words: ArithmeticWords) -> str:
    if waves.pairs is None:
        return (
            "Nanda et al. follow each logit as the two inputs of a modular addition vary. We adapt their test, and "
            f"take the waves across the {words.symbol}s that the model chooses from."
        )
    which = f"all {waves.pairs:,}" if waves.pairs == waves.base**2 else f"a sample of {waves.pairs:,}"
    return f"The waves are those of a + b. We find them by following each logit over {which} pairs of a and b."


def _control(waves: Frequencies) -> Iterator[str]:
    others = [share.value for share in waves.without_others]
    if waves.has_learned and others:
        several = f"{len(others)} other sets of as many waves, with no key wave among them"
        which = "every wave but the key ones" if len(others) == 1 else several
        yield f"As a control, we filter out {which}. It then gets {percents(others)} right."


def _neurons_section(grids: NeuronGrids, words: ArithmeticWords) -> Section:
    base, charts = words.arithmetic.base, {}
    axes = "a's digit going down and b's" if words.arithmetic.has_carries else "a going down and b"
    for layer in grids.layers[-_MOST_LAYERS_TOLD:]:
        if layer.neurons:
            caption = with_terms(
                f"The most active neurons of {layer.mlp.label}, at the token that writes {words.at(grids.column)}. "
                f"Each square is one neuron's mean activation, with {axes} going across, from 0 to {base - 1}. Darker "
                f"is higher. Stripes that {'fall' if words.subtracts else 'rise'} to the right mean that a neuron "
                f"follows a {words.arithmetic.symbol} b.",
                basis.forced(words, grids.problems),
                [layer.mlp, Term.NEURON_NAMES],
                places=[grids.column],
            )
            draw = partial(_grids_figure, layer.neurons, layer.mlp)
            charts[f"layer-{layer.mlp.layer}"] = Chart(f"The neurons of layer {layer.mlp.layer}", caption, draw)
    rows = pd.DataFrame([row for layer in grids.layers for row in _neuron_rows(layer, base)])
    tables = {"neurons": Table("What accounts for each neuron's variance", rows, "saved")}
    return Section("neurons", "What its neurons respond to", (), list(_layer_sentences(grids, words)), tables, charts)


def _layer_sentences(grids: NeuronGrids, words: ArithmeticWords) -> Iterator[str]:
    base, written = words.arithmetic.base, _written(words)
    sources = "the column's two digits" if words.arithmetic.has_carries else "the two numbers a and b"
    if not grids.layers:
        yield "No MLPs were found in this model, so there are no neurons to show."
        return
    for layer in grids.layers[-_MOST_LAYERS_TOLD:]:
        text = (
            f"At the token that writes {words.at(grids.column)}, the right {written} accounts for "
            f"{layer.by_answer:.0%} of the variance of {layer.mlp.label}'s output."
        )
        if layer.by_answer >= _MOSTLY:
            strongest = strongest_first(layer.power)[:3]
            text += f" Its strongest waves have {_named(strongest, base)}."
        if neurons := layer.neurons:
            by_answer = neurons.by_answer >= _MOSTLY
            by_digits = ~by_answer & (neurons.by_digits >= _MOSTLY)
            text += (
                f" Of its {len(by_answer):,} neurons, {int(by_answer.sum()):,} mostly follow that {written}, and "
                f"{int(by_digits.sum()):,} others mostly follow {sources}."
            )
        yield with_terms(text, layer.mlp, places=[grids.column])
    if not grids.layers[0].neurons:
        yield (
            "Single neurons are drawn only for a run or an imported HookedTransformer, with a "
            f"{'base' if words.arithmetic.has_carries else 'modulus'} up to 129."
        )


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


def _charts(waves: Frequencies, grids: NeuronGrids, spectrum: pd.DataFrame, words: ArithmeticWords) -> dict[str, Chart]:
    last = grids.layers[-_MOST_LAYERS_TOLD:]
    drawn = spectrum[spectrum["site"].isin(["logits", "embeddings", *(layer.mlp.label for layer in last)])]
    places = [f"in the mean logits for each right {_written(words)}"]
    if waves.embeddings is not None:
        places.append(f"in the {words.symbol}s' embeddings")
    if last:
        each = f"digit in {words.at(grids.column)}" if words.arithmetic.has_carries else "answer"
        places.append(f"in each MLP's mean output for each right {each}")
    named_by = "period" if goes_by_period(waves.base) else "frequency"
    shares = f"Each wave's share of the variance {joined(places)}."
    caption = with_terms(shares, basis.forced(words), places=[grids.column] if last else ())
    charts = {"spectrum": Chart("Which waves stand out", caption, partial(_spectrum_figure, drawn, named_by))}
    if waves.embeddings is not None:
        charts["circles"] = Chart(
            f"The {words.symbol}s on their circles and waves",
            f"The embeddings of the {words.symbol}s from 0 to {waves.base - 1}, in the plane of each of the logits' "
            "strongest waves, all to one scale. Below each circle, the dots give how far to the right the first "
            f"{words.symbol}s lie, and the line is a pure wave, which repeats after one period. Even random vectors "
            "make a small, rough circle when the plane is chosen for it, so the evidence is the filter test and not "
            f"this picture. {basis.weights(words)}",
            partial(_circles_figure, waves.embeddings, waves.key),
        )
    return charts


def show_number_waves(network: Network, waves: NumberWaves, grids: NeuronGrids, words: ArithmeticWords) -> Result:
    """For a language model, whose embeddings are of whole numbers."""
    periods, ones = periods_of(waves.key, waves.numbers), waves.ones
    table = _spectrum_table({"embeddings": waves.power}, waves.numbers)
    spectrum = table.rows
    spectrum["height"] = list(waves.height.values())
    peaks = spectrum.iloc[[frequency - 1 for frequency in waves.key]].drop(columns="site")
    data = {
        "periods": periods,
        "frequencies": waves.key,
        "holds": ones.needs_them if ones and ones.has_learned else None,
        "problems": ones and ones.intact.total,
        "accuracy": ones and ones.intact.value,
        "only_these": ones and ones.only_these.value,
        "without_these": ones and ones.without_these.value,
        "without_others": [ones.without_others.value] if ones else [],
        "column": grids.column,
        "spectrum": spectrum,
        "neurons": [],
    }
    numbers = f"its embeddings of the numbers 0 to {waves.numbers - 1}"
    summary = [f"No wave stands out in {numbers}."]
    if periods:
        more = f", and {len(periods) - _MOST_PEAKS_NAMED} weaker ones" if len(periods) > _MOST_PEAKS_NAMED else ""
        summary = [
            f"In {numbers}, waves of {_periods_in_words(periods[:_MOST_PEAKS_NAMED])} stand out{more}.",
            "A wave of period 5 gives the same value to 0, 5, 10 and so on. A wave's height is its power over that of "
            f"nearby frequencies. The highest has {waves.height[waves.key[0]]:.1f}. With the numbers shuffled, none "
            f"has over {waves.shuffled_height:.1f}.",
            *_ones_digit_test(ones, words),
        ]
    caption = (
        f"Each wave's share of the variance of {numbers}. The waves that stand out are marked. {basis.weights(words)}"
    )
    charts = {"spectrum": Chart("Which waves stand out", caption, partial(_peaks_figure, spectrum, peaks))}
    tables = {"peaks": Table("The waves that stand out", peaks), "spectrum": table}
    section = Section("waves", "The waves in its embeddings", summary, (), tables, charts)
    return Result(f"The neurons of {network.name}", [section, _neurons_section(grids, words)], data, words)


def _ones_digit_test(ones: OnesDigit | None, words: ArithmeticWords) -> Iterator[str]:
    if ones is None:
        yield (
            "Whether its answers need them was not tested. That takes answers of one token, "
            "and a period that divides 10."
        )
    elif not ones.has_learned:
        yield (
            f"Whether it {words.solve}s with them cannot be tested: its ones digit is right on "
            f"{share_of(ones.intact)} {words.problem}s, which is not shown to beat always writing one digit."
        )
    else:
        yield (
            f"Its answers {'need' if ones.needs_them else 'are not shown to need'} the waves whose period divides 10. "
            f"Among numbers, it picks one with the right ones digit on {share_of(ones.intact)} {words.problem}s. "
            f"With its logits filtered to those waves alone, that is {percent(ones.only_these.value)}. With those "
            f"filtered out it is {percent(ones.without_these.value)}, and with their neighbours out, "
            f"{percent(ones.without_others.value)}."
        )


def _peaks_figure(spectrum: pd.DataFrame, peaks: pd.DataFrame) -> go.Figure:
    def points(rows: pd.DataFrame) -> dict[str, list[float]]:
        return {"x": (1 / rows["period"]).round(4).tolist(), "y": rows["power"].round(5).tolist()}

    named = peaks.head(_MOST_PEAKS_NAMED)
    labels = [f"period {period:g}" for period in named["period"]]
    line = go.Scatter(**points(spectrum), mode="lines", line={"color": figures.MAIN, "width": 1})
    marks = go.Scatter(
        **points(named), mode="markers+text", text=labels, textposition="top left", marker_color=figures.ACCENT
    )
    y = {"title": "share of variance", "type": "log", "tickformat": ".1%"}
    return figures.figure([line, marks], {"title": "frequency, which is 1 / period"}, y, showlegend=False)


def _spectrum_figure(table: pd.DataFrame, named_by: str) -> go.Figure:
    bars = [
        go.Bar(x=list(range(len(rows))), y=figures.rounded(rows["power"]), name=site, marker_color=colour)
        for (site, rows), colour in zip(table.groupby("site", sort=False), figures.PALETTE, strict=False)
    ]
    names = figures.ticks([f"{name:g}" for name in table[named_by].unique()], most=12)
    y = {"title": "share of variance", "tickformat": ".0%"}
    return figures.figure(bars, {"title": named_by, **names}, y, showlegend=True)


def _circles_figure(embeddings: ByDigit, key: list[int]) -> go.Figure:
    drawn = {frequency: on_their_circle(embeddings, frequency) for frequency in key[:_MOST_CIRCLES]}
    radius = max(float(points.norm(dim=-1).max()) for points in drawn.values()) or 1.0
    base, traces, titles = len(embeddings), [], []
    dots = {"mode": "markers+text", "textposition": "top center", "marker": {"size": 7, "color": figures.MAIN}}
    for index, (frequency, points) in enumerate(drawn.items()):
        (x, y), middle = (points / radius).numpy().T, index * _CIRCLE_PITCH
        labels = _shared_labels(x, y) if goes_by_period(base) else None  # Many labels would hide the circle.
        digits = np.arange(min(base, max(_DIGITS_ON_A_WAVE, base // frequency + 1)))
        steps = np.linspace(0, digits[-1], 120)
        pure = 2 * (np.fft.fft(x)[frequency] * np.exp(2j * np.pi * frequency * steps / base)).real / base
        pure /= 2 if 2 * frequency == base else 1  # The wave that only alternates has no sine.
        along = figures.rounded(middle + np.linspace(-1.15, 1.15, len(steps)))
        spaced, few = np.interp(digits, steps, along), digits if len(digits) <= _DIGITS_ON_A_WAVE else None
        traces += [
            go.Scatter(
                x=figures.rounded(x + middle), y=figures.rounded(y), text=labels, hovertext=[*range(base)], **dots
            ),
            go.Scatter(x=along, y=figures.rounded(pure / 2 - 2.2), mode="lines", line_color=figures.CONTROL),
            go.Scatter(x=figures.rounded(spaced), y=figures.rounded(x[digits] / 2 - 2.2), text=few, **dots),
        ]
        titles.append({"x": middle, "y": -3.1, "text": wave_name(frequency, base), "showarrow": False})
    across = _HIDDEN_AXIS | {"range": [-_CIRCLE_PITCH / 2, (len(drawn) - 0.5) * _CIRCLE_PITCH]}
    up = _HIDDEN_AXIS | {"range": [-3.3, 1.4], "scaleanchor": "x"}
    meta = {"min_width": 170 * len(drawn)}
    figure = figures.figure(traces, across, up, 400, annotations=titles, showlegend=False, meta=meta)
    return figure.update_traces(hoverinfo="text")


def _shared_labels(x: np.ndarray, y: np.ndarray) -> list[str]:
    """The first of several digits that fall together is labelled with them all."""
    together: dict[int, list[str]] = defaultdict(list)
    for digit in range(len(x)):
        near = (first for first in together if math.hypot(x[first] - x[digit], y[first] - y[digit]) < _TOGETHER)
        together[next(near, digit)].append(str(digit))
    return [" ".join(together.get(digit, ())[:_MOST_IN_A_LABEL]) for digit in range(len(x))]


def _grids_figure(neurons: Neurons, mlp: Site) -> go.Figure:
    """One picture, tiled with a square for each neuron. Each has its own scale of colours."""
    side = neurons.grids.shape[1]
    count = max(_GRIDS_ACROSS, min(_MOST_GRIDS, _MOST_CELLS // side**2))
    chosen, gap = neurons.spread.argsort(descending=True, stable=True)[:count].tolist(), math.ceil(_GAP * side)
    pitch, rows = side + gap, math.ceil(len(chosen) / _GRIDS_ACROSS)
    picture, labels = np.full((rows * pitch, _GRIDS_ACROSS * pitch - gap), np.nan), []
    for place, index in enumerate(chosen):
        top, left = (pitch * step for step in divmod(place, _GRIDS_ACROSS))
        grid = neurons.grids[index].numpy()
        grid = grid - np.nanmin(grid)
        picture[top + gap : top + pitch, left : left + side] = grid / (np.nanmax(grid) or 1)
        name = Site(Kind.NEURON, mlp.layer, neuron=index).label
        labels.append({"x": left + (side - 1) / 2, "y": top + 0.47 * gap, "text": name, "showarrow": False})
    cells = go.Heatmap(z=picture.round(2).tolist(), colorscale=figures.SEQUENTIAL, showscale=False, hoverinfo="skip")
    down = _HIDDEN_AXIS | {"autorange": "reversed", "scaleanchor": "x"}
    meta = {"min_width": 520, "max_width": 720}
    return figures.figure([cells], _HIDDEN_AXIS, down, 30 + 86 * rows, annotations=labels, meta=meta)
