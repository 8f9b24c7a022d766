"""Where each head looks, in sentences and as maps."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.attention.measure import Attention
from interp.results import basis, figures
from interp.results.glossary import with_terms
from interp.results.phrases import by_token, percent, percents
from interp.results.result import Result
from interp.results.section import Chart, Section, Table
from interp.subjects.networks.network import Network
from interp.subjects.networks.sites import Site
from interp.task.encoded import Positions
from interp.task.terms import Term
from interp.task.words import Words, joined

MOST_HEADS = 16  # that are drawn
# A head picks a place out if its attention there is this far along the way from an even share to all of it.
_PICKS_OUT = 1 / 3
_MOSTLY = 0.5
_NO_CHOICE = 1 - 1e-6  # An even share is all of the attention, but for rounding.
_CORNERS = [(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5)]


def show(network: Network, attention: Attention) -> Result:
    words, positions = network.words, attention.positions
    how = basis.forced(words, len(attention.problems))
    heads, drawn = attention.strongest(MOST_HEADS), attention.alignment
    if _has_one_place(attention):
        needed_for, lined_up = "to write the answer", f"picks out the {words.sources}"
        inputs, moment = f"the {words.sources}", "the answer"
        own_inputs, shown = inputs, "What follows the prompt is the true answer."
    else:
        needed_for, lined_up = f"for the next {words.symbol} of the answer", f"lines up the {words.place}s"
        inputs, moment = f"a {words.place}'s own {words.sources}", f"that {words.place}"
        own_inputs = f"each {words.place}'s own {words.sources}"
        shown = f"The {words.symbol}s after the prompt are the true answer."
    if not attention.averaged:
        which = f"the one {words.problem} {attention.problems.texts()[0]}"
        how = with_terms(f"Teacher-forced, on {which}.", shown, Term.TEACHER_FORCED)
    boxes = f" Orange boxes mark the {words.sources} that the row needs {needed_for}." * bool(len(drawn))
    reading = (
        f"Each row is a token, and its shades show where the head looks from there.{boxes} Anything above the dotted "
        "diagonal is a later token."
    )
    are_too_many = len(heads) < len(attention.heads)
    tables = {
        "alignment": Table(f"Attention to {own_inputs}", attention.alignment, "saved" if are_too_many else "evidence"),
        "future_mass": Table("Attention to later tokens", attention.future, "saved" if are_too_many else "evidence"),
    }
    if are_too_many:
        reading += (
            f" These are the {len(heads)} {'best aligned' if len(drawn) else 'first'} of {len(attention.heads)} heads."
        )
        drawn = drawn[_head_names(drawn).isin([head.label for head in heads])]
        tables["strongest"] = Table("The best aligned heads", drawn)
    terms = [Term.TOKEN, Term.ATTENTION, Term.HEAD_NAMES, Term.TOKEN_NAMES]
    caption = with_terms(reading, how, terms, [Term.MAIN_INPUTS] * bool(boxes))
    charts = {
        "attention": Chart("Where each head looks", caption, partial(maps_figure, attention, heads, 2)),
        "alignment": Chart(
            f"How well each head {lined_up}",
            with_terms(
                f"The share of a head's attention that goes to {inputs}, as {moment} is written. The last row is what "
                "looking at every token equally would give.",
                how,
                [Term.HEAD_NAMES, Term.MAIN_INPUTS],
            ),
            partial(_alignment_figure, drawn, words),
        ),
    }
    if drawn.empty:
        del charts["alignment"]
    data = {
        "problems": len(attention.problems),
        "tokens": attention.labels,
        "alignment": attention.alignment,
        "future_mass": attention.future,
        "patterns": figures.rounded(attention.patterns),
        "operands": [
            {words.place_key: place, "query": positions.queries[place], "keys": keys}
            for place, keys in enumerate(positions.sources)
        ],
    }
    section = Section(
        "attention",
        "Attention",
        _findings(attention, not network.layout.answer_at) + by_token(network),
        [how],
        tables,
        charts,
    )
    return Result(f"Attention of {network.name}", [section], data, words)


def _has_one_place(attention: Attention) -> bool:
    """Then there is nothing to line up, and a head only has to pick the inputs out."""
    return len(attention.positions.queries) == 1


def _head_names(rows: pd.DataFrame) -> pd.Series:
    return "L" + rows["layer"].astype(str) + "H" + rows["head"].astype(str)


def _findings(attention: Attention, writes_in_turn: bool) -> list[str]:
    """Which heads line up the places. A head that mostly looks ahead matters more, and comes first."""
    sentences, boldest = list(_lining_up(attention)), next(attention.future.nlargest(1, "mass").itertuples())
    if boldest.mass > 0 and writes_in_turn:
        ahead = with_terms(
            f"L{boldest.layer}H{boldest.head} gives {percent(boldest.mass)} of its attention to later tokens. Those "
            "are there in training, but not when the model writes its own answer.",
            Term.HEAD_NAMES,
        )
        sentences.insert(0 if boldest.mass > _MOSTLY else len(sentences), ahead)
    if not attention.averaged:
        sentences[0] = with_terms(f"On {attention.problems.texts()[0]}:", sentences[0])
    return sentences


def _lining_up(attention: Attention) -> Iterator[str]:
    words, best = attention.words, attention.best_heads.assign(name=_head_names)
    unscored = [place for place, sources in enumerate(attention.positions.sources) if not sources]
    if (has_no_choice := best["uniform"] > _NO_CHOICE).any():
        yield with_terms(
            f"Alignment cannot be told for {words.places(best.loc[has_no_choice, words.place_key])}. A head sees "
            f"nothing there but the {words.sources}, so any attention at all would score 100%.",
            Term.MAIN_INPUTS,
            places=best.loc[has_no_choice, words.place_key],
        )
    best = best[~has_no_choice]
    even = best["uniform"].max()  # One bar serves all places, so that none that fails has more than one that passes.
    picks_out = best["mass"] >= (needed := even + _PICKS_OUT * (1 - even))
    lined_up, missed = best[picks_out], best[~picks_out]
    if _has_one_place(attention):
        does_it, moment, inputs = f"picks out the {words.sources}", "the answer", "them"
    else:
        does_it, moment = f"lines up the {words.place}s", f"a {words.place}"
        inputs = f"that {words.place}'s {words.sources}"
    if len(lined_up):
        by_head = {name: words.places(rows[words.place_key]) for name, rows in lined_up.groupby("name", sort=False)}
        if len(by_head) == 1 and len(lined_up) == len(attention.positions.sources):
            claim = f"{next(iter(by_head))} {does_it}."
        else:
            each = joined([f"{name} lines up {places}" for name, places in by_head.items()])
            claim = with_terms(f"{each}.", places=lined_up[words.place_key])
        yield with_terms(
            claim,
            f"As the model writes {moment}, {'this head gives' if len(by_head) == 1 else 'these heads give'} "
            f"{percents(lined_up['mass'])} of the attention to {inputs}. Looking at every token equally would give "
            f"{percents(lined_up['uniform'])}.",
            [Term.HEAD_NAMES, Term.ATTENTION, Term.MAIN_INPUTS],
        )
    if len(missed):
        is_everywhere = len(missed) == len(attention.positions.sources)
        lacking = does_it if is_everywhere else f"lines up {words.places(missed[words.place_key])}"
        yield with_terms(
            f"No head {lacking}. The best gives the {words.sources} that are needed {percents(missed['mass'])} of its "
            f"attention. Looking at every token equally would give {percents(missed['uniform'])}, and it takes "
            f"{percent(needed)} to count.",
            [Term.ATTENTION, Term.MAIN_INPUTS],
            places=() if is_everywhere else missed[words.place_key],
        )
    if unscored:
        why = "since no few fixed inputs decide the token there."
        yield with_terms(f"Alignment is not scored for {words.places(unscored)},", why, places=unscored)


def _alignment_figure(alignment: pd.DataFrame, words: Words) -> go.Figure:
    grid = alignment.assign(name=_head_names).pivot_table("mass", "name", words.place_key, sort=False)
    grid.loc["equal"] = alignment.groupby(words.place_key)["uniform"].first()
    return figures.heatmap(figures.with_place_names(grid, words), words.place, None, shares=True)


def maps_figure(attention: Attention, heads: Sequence[Site], across: int) -> go.Figure:
    """A map for each of these heads, `across` to a row.

    All of each is shown, since a model without the mask cheats above the diagonal.
    """
    size, across = len(attention.labels), min(across, len(heads))
    down = math.ceil(len(heads) / across)
    step, angle = figures.pitch(attention.labels)
    side = min(1100, max(240, size * step))
    marks = figures.ticks(attention.labels, most=side // step)
    axis = marks | {"showgrid": False, "zeroline": False, "tickfont": {"size": 11}, "constrain": "domain"}
    height, ends = 22 + down * (side + 85), [-0.5, size - 0.5]
    traces, axes, titles = [], {}, []
    for index, head in enumerate(heads):
        row, slot = divmod(index, across)
        suffix = str(index + 1) if index else ""
        traces += _traces(attention, head, ends, {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"})
        left = slot / across + (0.06 if slot > 0 else 0)
        right = (slot + 1) / across - (0.06 if slot < across - 1 else 0)
        bottom = 1 - (row + 1) / down + (80 / height if row < down - 1 else 0)
        axes[f"xaxis{suffix}"] = axis | {
            "domain": [left, right],
            "anchor": f"y{suffix}",
            "tickangle": angle,
            "range": ends,
            "title": {"text": "looks at", "standoff": 4},
        }
        axes[f"yaxis{suffix}"] = axis | {
            "domain": [bottom, 1 - row / down],
            "anchor": f"x{suffix}",
            "range": ends[::-1],
            "scaleanchor": f"x{suffix}",
        }
        titles.append(
            {"text": f"<b>{head.label}</b>", "x": 0.5, "y": 1, "yanchor": "bottom", "showarrow": False}
            | {"xref": f"x{suffix} domain", "yref": f"y{suffix} domain"}
        )
    bar = {"thickness": 8, "outlinewidth": 0, "len": 200, "lenmode": "pixels", "xpad": 2, "tickformat": ".0%"}
    traces[-1].update(showlegend=not attention.alignment.empty, name=f"the {attention.words.symbol}s that are needed")
    return figures.figure(
        traces,
        {},
        {},
        height,
        annotations=titles,
        coloraxis={"colorscale": figures.SEQUENTIAL, "cmin": 0, "cmax": 1, "colorbar": bar},
        margin={"l": 32, "r": 10, "t": 50, "b": 52},
        showlegend=True,
        legend={"orientation": "h", "yref": "container", "yanchor": "top", "y": 1, "x": 0},
        meta={"min_width": across * (side + 85), "max_width": across * (side + 105)},
        **axes,
    )


def _traces(attention: Attention, head: Site, ends: list[float], axes: dict[str, str]) -> list[Any]:
    """The pattern, its diagonal, and boxes around the inputs that each place needs."""
    pattern = attention.patterns[head.layer, head.head].double().round(decimals=2)
    hover = "%{y} looks at %{x}: %{z:.2f}<extra></extra>"
    overlay = {"mode": "lines", "hoverinfo": "skip", "showlegend": False, **axes}
    x, y = _boxes(attention.positions)
    return [
        go.Heatmap(z=figures.rounded(pattern), coloraxis="coloraxis", hovertemplate=hover, **axes),
        go.Scatter(x=ends, y=ends, line={"color": figures.GREY, "width": 1, "dash": "dot"}, **overlay),
        go.Scatter(x=x, y=y, line={"color": figures.ACCENT, "width": 2}, **overlay),
    ]


def _boxes(positions: Positions) -> tuple[list[float | None], list[float | None]]:
    """One line for all of them, in which None lifts the pen."""
    x: list[float | None] = []
    y: list[float | None] = []
    for query, keys in zip(positions.queries, positions.sources, strict=False):
        for key in keys:
            x += [key + right for right, _ in _CORNERS] + [None]
            y += [query + down for _, down in _CORNERS] + [None]
    return x, y
