"""Two runs side by side, led by what fine-tuning changed, or by the one difference that matters most."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.circuit.show import diagram
from interp.analyses.comparison.measure import ALIKE, FineTuning, Outline, Side, has_step, outline, overlap
from interp.analyses.comparison.show.carries import carry_or_raw_digits
from interp.analyses.verdict.show import where
from interp.errors import shorten
from interp.results import basis, figures
from interp.results.glossary import with_terms
from interp.results.phrases import counted, percent, share_of
from interp.results.result import Result
from interp.results.section import Chart, Section, Table
from interp.stats import Share
from interp.subjects.networks.network import Network
from interp.task.terms import Term
from interp.task.words import Words, joined, listing

_SIDES = ("first", "second")

_MOST_LISTED = 3
_TUNING_CAPTION = (
    "Each bar is the fine-tuned model's accuracy when that one part has its weights from before the fine-tuning. A "
    "short bar means that the model needs the part's new weights. It does not mean that the new skill is all in that "
    "part, since parts adapt to each other."
)


def show(networks: Sequence[Network], sides: Sequence[Side]) -> Result:
    names, task, words = [side.name for side in sides], networks[0].task, networks[0].words
    outlines = [outline(side.circuit) for side in sides]
    links = overlap(outlines[0]["links"], outlines[1]["links"])
    same_order = networks[0].order == networks[1].order
    comparable = same_order and all(side.circuit.nodes for side in sides) and links.total > 0
    difference = _main_difference(sides, words)
    accuracy = (
        f"{names[0]} gets {share_of(sides[0].accuracy)} problems right, and {names[1]} "
        f"{percent(sides[1].accuracy.value)}."
    )
    summary = [difference, accuracy, *(_by_depth(sides, words) if task.deepest else ())]
    summary += _programs(names, *outlines)
    if comparable:
        summary.append(_links_sentence(links))
    elif not same_order:
        summary.append("They write their answers in different orders, so their links cannot be compared.")
    summary += [_not_read_whole(name) for name, own in zip(names, outlines, strict=True) if not own["is_whole"]]

    by_depth = _stacked(names, [side.by_depth for side in sides]).sort_values("depth", kind="stable")
    alignment = _stacked(names, [side.alignment for side in sides]).sort_values(words.place_key, kind="stable")
    whose = f"each {words.place}'s own" if len(task.outputs) > 1 else "the"
    tables = {
        "by_depth": Table(f"Accuracy by {words.depth}", by_depth, "evidence" if task.deepest else "saved"),
        "alignment": Table(f"Attention to {whose} {words.sources}", alignment, names={words.place_key: words.place}),
        "steps": _steps(names, *outlines),
    }
    data = {
        "difference": difference,
        "runs": [
            {"name": side.name, "problems": side.accuracy.total, **side.accuracy.row()}
            | {f"{words.place_key}s": side.circuit.places}
            | {"kept": len(side.circuit.kept), "of": side.circuit.parts_in_all}
            for side in sides
        ],
        "algorithms": [own["algorithm"] for own in outlines],
        "shared_links": links.value if comparable else None,
        "same_circuit": links.value >= ALIKE if comparable else None,
        **{name: table.rows for name, table in tables.items()},
    }
    charts = {}
    if task.deepest:
        caption = with_terms("The bars have 95% intervals.", basis.free(words), Term.DEPTH)
        charts["depth"] = Chart(f"Accuracy by {words.depth}", caption, partial(_depth_figure, sides, words))
    for label, side in zip(_SIDES, sides, strict=True):
        if side.circuit.nodes:
            charts[label] = diagram.chart(f"The circuit of {side.name}", side.circuit)
    section = Section("comparison", "How the two differ", summary, (), tables, charts)
    return Result(f"{names[0]} beside {names[1]}", [section], data, words)


def beside_baseline(own: Outline, baseline: Outline) -> list[str]:
    """For a report: what a variant's circuit shares with its baseline's, and which steps it lacks."""
    links = overlap(own["links"], baseline["links"])
    sentences = _programs(["this run", "the baseline"], own, baseline)
    sentences += [_links_sentence(links)] if links.total else []
    if not own["is_whole"]:
        sentences.append(_not_read_whole("this run"))
    elif lacking := [label for key, label in baseline["steps"].items() if key not in own["steps"]]:
        sentences.append(f"Only in the baseline was a part found that works out {joined(lacking, 'or')}.")
    return sentences


def _programs(names: Sequence[str], first: Outline, second: Outline) -> list[str]:
    if not (first["algorithm"] and second["algorithm"]):
        return []
    own, other = first["algorithm"], second["algorithm"]
    if own == other:
        return [f"Their programs are of one kind: each {own}."]
    return [f"Their programs differ. That of {names[0]} {own}, and that of {names[1]} {other}."]


def _steps(names: Sequence[str], first: Outline, second: Outline) -> Table:
    labels = first["steps"] | second["steps"]
    rows = [(key, has_step(first, key), has_step(second, key)) for key in labels]
    headers = {side: f"in {name}" for side, name in zip(_SIDES, names, strict=True)}
    heading = "Whether a part was found that works out each variable (a dash means that it is not known)"
    return Table(heading, pd.DataFrame(rows, columns=["variable", *_SIDES]), names=labels | headers)


def _main_difference(sides: Sequence[Side], words: Words) -> str:
    worse, better = sorted(sides, key=lambda side: side.accuracy.value)
    if worse.accuracy.high >= better.accuracy.low:
        return f"Neither {sides[0].name} nor {sides[1].name} is shown to be more accurate on uniform problems."
    if explained := carry_or_raw_digits(better, worse):
        return explained
    if len(worse.circuit.task.outputs) == 1:
        return f"{better.name} is more accurate than {worse.name}."
    theirs, ours = better.by_place, worse.by_place
    place = max(range(len(ours)), key=lambda place: theirs[place].value - ours[place].value)
    if ours[place].high >= theirs[place].low:
        return f"{better.name} is more accurate than {worse.name}, but no one {words.place} is shown to be the reason."
    locations = {fault.column: fault.location for fault in worse.where}
    if location := locations.get(place):
        named = location.cleaning.site, Term.AT_A_TOKEN
        inside: str = with_terms(f"the fault is in its {where.part(location)}.", named)
    elif place in locations:
        inside = "no single part was found to be at fault."
    else:
        inside = "where that goes wrong was not tested."
    return with_terms(
        f"The largest difference is in {words.at(place)}, which {better.name} gets right "
        f"{percent(theirs[place].value)} of the time and {worse.name} {percent(ours[place].value)};",
        inside,
        places=[place],
    )


def _not_read_whole(name: str) -> str:
    return f"The steps that were found in {name} are not shown to be all that it has."


def _links_sentence(links: Share) -> str:
    verdict = "They share a circuit" if links.value >= ALIKE else "Their circuits differ"
    return with_terms(
        f"{verdict}: of the {links.total} attention links that either keeps, both keep {links.hits} "
        f"({percent(links.value)}; {ALIKE:.0%} counts as shared).",
        [Term.CIRCUIT, Term.ATTENTION],
    )


def _stacked(names: Sequence[str], tables: list[pd.DataFrame]) -> pd.DataFrame:
    both = pd.concat(tables, keys=list(zip(_SIDES, names, strict=True)), names=["run", "model"])
    return both.reset_index(["run", "model"]).reset_index(drop=True)


def _by_depth(sides: Sequence[Side], words: Words) -> Iterator[str]:
    for own, other in (sides, sides[::-1]):
        both = own.by_depth.merge(other.by_depth, on="depth", suffixes=("", "_other"))
        if depths := both.loc[both["high"] < both["low_other"], "depth"].tolist():
            yield with_terms(f"{own.name} is shown to be worse at {listing(words.depth, depths)}.", Term.DEPTH)


def _depth_figure(sides: Sequence[Side], words: Words) -> go.Figure:
    bars = []
    for side, colour in zip(sides, figures.PALETTE, strict=False):
        depths, name = side.by_depth["depth"].tolist(), figures.text(shorten(side.name))
        bars.append(figures.bars(side.by_depth, "accuracy", colour, x=depths, name=name))
    return figures.figure(bars, {"title": words.depth, "dtick": 1}, {"title": "accuracy", **figures.SHARE_AXIS})


def with_fine_tuning(comparison: Result, tuning: FineTuning) -> Result:
    """The comparison, opened by what fine-tuning changed."""
    table = pd.DataFrame({"part": each.part, "moved": each.moved, **each.put_back.row()} for each in tuning.changes)
    scores = {"before": tuning.before.value, "after": tuning.after.value, "problems": tuning.after.total}
    data = {**scores, "settings": {key: list(pair) for key, pair in tuning.settings.items()}, "parts": table}
    words, summary = comparison.words, list(_tuning_sentences(tuning))
    if tuning.base.digits != tuning.tuned.digits:
        summary.append(f"The rest compares the two on {words.problems(min(tuning.base.digits, tuning.tuned.digits))}.")
    draw = partial(_tuning_figure, table, tuning.after.value)
    caption = with_terms(_TUNING_CAPTION, basis.free(words), Term.HEAD_NAMES, Term.MLP_NAMES)
    chart = Chart("Putting each part's earlier weights back", caption, draw)
    moved = Table("How far each part's weights moved, and the accuracy with its earlier ones put back", table)
    tables, charts = {"fine_tuning": moved}, {"fine-tuning": chart}
    section = Section("fine-tuning", "What fine-tuning changed", summary, (), tables, charts)
    return replace(comparison, sections=[section, *comparison.sections], data=comparison.data | {"fine_tuning": data})


def _tuning_sentences(tuning: FineTuning) -> Iterator[str]:
    settings = [f"{key} = {_setting_text(new)}" for key, (_, new) in tuning.settings.items()]
    yield (
        f"Fine-tuning for {counted(tuning.tuned.step, 'step')}{f', with {joined(settings)},' if settings else ''} took "
        f"its accuracy on {tuning.tuned.words.problems(tuning.tuned.digits)} from {percent(tuning.before.value)} to "
        f"{share_of(tuning.after)}."
    )
    needed = [each for each in tuning.changes if each.put_back.high < tuning.after.low]
    needed.sort(key=lambda each: each.put_back.value)
    if needed:
        worst = joined([f"{percent(each.put_back.value)} for {each.part}" for each in needed[:_MOST_LISTED]])
        yield with_terms(
            f"It needs the new weights of {len(needed)} of its {len(tuning.changes)} parts. With one part's earlier "
            f"weights put back, it gets {worst}.",
            [Term.HEAD_NAMES, Term.MLP_NAMES],
        )
    else:
        yield "No one part's new weights are shown to be needed: it does about as well with any one put back as it was."
    if unchanged := [each.part for each in tuning.changes if not each.moved]:
        yield f"Nothing changed in {joined(unchanged)}."


def _setting_text(value: object) -> str:
    return " ".join(value) or "none" if isinstance(value, tuple) else str(value).lower()


def _tuning_figure(table: pd.DataFrame, whole: float) -> go.Figure:
    spread = figures.error_bars(table, "accuracy")
    bars = go.Bar(x=figures.rounded(table["accuracy"]), error_x=spread, orientation="h", marker_color=figures.MAIN)
    ends = [-0.5, len(table) - 0.5]
    line = go.Scatter(x=[whole] * 2, y=ends, mode="lines", line={"color": figures.GREY, "dash": "dash"})
    y = {"range": ends[::-1], "showgrid": False, **figures.ticks(table["part"].tolist())}
    traces = [bars.update(name="one part put back"), line.update(name="none put back")]
    x = {"title": "accuracy", **figures.SHARE_AXIS}
    return figures.figure(traces, x, y, 110 + 30 * len(table), showlegend=True)
