"""Accuracy by length, and why it ends."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.breakdown.show import asking
from interp.analyses.lengths.measure import HOLDS, KINDS, Failure, Lengths, Remedy, Scores
from interp.results import basis, figures
from interp.results.glossary import with_terms
from interp.results.phrases import counted, percent, share_of
from interp.results.result import Result
from interp.results.section import Chart, Section, Table
from interp.subjects.functions import was_stopped
from interp.subjects.ladder import Adder, Subject
from interp.task.arithmetic.rules import DECIMAL
from interp.task.arithmetic.words import ArithmeticWords, words_of
from interp.task.terms import Term
from interp.task.words import joined, listing

_PROBLEMS = {"uniform": "uniform problems", "cascades": "full-length cascades", "unlike": "operands of unlike lengths"}
_MOST_ROWS_SHOWN = 24


def claim(cause: str, words: ArithmeticWords) -> str:
    """Why a length fails."""
    return {
        "ending": "the digits are right, but the answer ends in the wrong place",
        "carry": f"the {words.carry} does not travel that far",
        "diluted": "attention is spread over too many keys",
        "misaligned": "the columns are no longer aligned",
        "unexplained": "no remedy that was tried passes its test, so the cause is unexplained",
        "not-learned": "it was trained on this length, so length is not the trouble. `interp explain` may say what is",
    }[cause]


def show(subject: Subject, lengths: Lengths) -> Result:
    scores, failure, trained = lengths.scores, lengths.failure, lengths.scores.ever_trained
    words = words_of(subject.arithmetic)
    names = _PROBLEMS if isinstance(subject, Adder) else _PROBLEMS | {"uniform": "the problems given"}
    by_kind = {kind: _table(scores, kind) for kind in KINDS}
    frames = {"by_length": by_kind["uniform"], "cascades": by_kind["cascades"], "unlike": by_kind["unlike"]}
    data = {
        **frames,
        "trained": [trained[0], trained[-1]] if trained and scores.trained_earlier is not None else None,
        "holds_up_to": scores.holds_up_to,
        "cause": failure.cause if failure else "unexplained" if was_stopped(subject) else "none",
        "failure": _failure_data(failure) if failure else None,
        **asking(subject),
    }
    summary, details = _reach(subject, scores, names), []
    if failure:
        summary += _why(failure, names, words)
        remedies = sorted(failure.remedies, key=lambda remedy: remedy.cause != failure.cause)
        details = [_evidence(remedy, words) for remedy in remedies]
        summary += [_evidence(remedy, words) for remedy in remedies if remedy.cause == failure.cause]
    summary += subject.hints
    caption = with_terms(
        f"The length is that of the longer number, and the bars are 95% intervals. In a cascade, one {words.carry} "
        f"crosses every column.{' It was trained on the shaded lengths.' if trained else ''}",
        basis.of_answers(subject),
    )
    tables = {
        name: Table(f"Accuracy by length, on {names[kind]}", rows, "saved")
        for (name, rows), kind in zip(frames.items(), KINDS, strict=True)
    }
    tables["accuracy_by_length"] = Table("Accuracy by length", _side_by_side(scores, names, failure))
    charts = {"lengths": Chart("Accuracy by length", caption, partial(_figure, by_kind, names, trained))}
    section = Section("lengths", f"Longer {words.problem}s", summary, details, tables, charts)
    return Result(f"Lengths that {subject.name} can {words.solve}", [section], data, words)


def _table(scores: Scores, kind: str) -> pd.DataFrame:
    return pd.DataFrame(
        {"digits": digits, "problems": share.total, "correct": share.hits, **share.row()}
        for digits, share in scores.shares[kind].items()
    )


def _side_by_side(scores: Scores, names: dict[str, str], failure: Failure | None) -> pd.DataFrame:
    """For reading. Of many lengths, every fifth, and those around the first failure."""
    rows, uniform = [], scores.shares["uniform"]
    telling = {scores.longest, *(scores.trained or ()), *((failure.digits - 1, failure.digits) if failure else ())}
    for digits, share in uniform.items():
        if len(uniform) <= _MOST_ROWS_SHOWN or digits % 5 == 0 or digits in telling:
            others = {names[kind]: scores.shares[kind].get(digits) for kind in KINDS[1:]}
            rows.append(
                {"digits": digits, "problems": share.total, **share.row()}
                | {name: share_of(other) if other else "–" for name, other in others.items()}
            )
    return pd.DataFrame(rows)


def _reach(subject: Subject, scores: Scores, names: dict[str, str]) -> list[str]:
    trained, holds = scores.trained, scores.holds_up_to
    sentences = []
    if holds is not None:
        reach = f"It holds up to {counted(holds, 'digit')}"
        if holds == scores.longest:
            reach += ", where the work was stopped" if was_stopped(subject) else ", the longest tried"
        sentences.append(
            f"{reach}. It gets {share_of(scores.shares['uniform'][holds])} right there, and no length on the way is "
            f"shown to be under {HOLDS:.0%} on {names['uniform']}."
        )
    if trained:
        sentences.append(_trained_on(trained, scores.trained_earlier))
    for kind in KINDS[1:]:
        if failing := scores.failing(kind):
            share = scores.shares[kind][failing[0]]
            fails = f"On {names[kind]}, it first fails at {counted(failing[0], 'digit')}, with {share_of(share)} right."
            sentences.append(with_terms(fails, Term.CASCADE) if kind == "cascades" else fails)
    uniform = scores.shares["uniform"]
    if shorter := [digits for digits in uniform if digits < scores.shortest and uniform[digits].high < HOLDS]:
        sentences.append(f"It also fails at {listing('length', shorter)}, written without the padding it is used to.")
    if isinstance(subject, Adder) and trained and subject.longest == trained[-1]:
        sentences.append(
            f"It cannot be asked longer {subject.words.problem}s. For that, train it with --set max_digits=N."
        )
    return sentences


def _trained_on(own: range, earlier: Sequence[int] | None) -> str:
    def lengths(some: Sequence[int]) -> str:
        if len(some) == 1:
            return counted(some[0], "digit")
        has_gaps = len(some) <= some[-1] - some[0]
        return f"{joined(list(map(str, some)))} digits" if has_gaps else f"{some[0]} to {some[-1]} digits"

    if earlier is None:
        return f"It was fine-tuned on {lengths(own)}. What it was trained on before that was not stored."
    if earlier:
        return f"It was trained on {lengths(earlier)}, and then fine-tuned on {lengths(own)}."
    return f"It was trained on {lengths(own)}."


def _why(failure: Failure, names: dict[str, str], words: ArithmeticWords) -> list[str]:
    sentences = [f"At {counted(failure.digits, 'digit')}, on {names[failure.kind]}, {claim(failure.cause, words)}."]
    if example := failure.example:
        a, b, truth, said = example.written()
        does = "gives no number" if example.as_asked().said is None else f"says {said}"
        sentences.append(f"For {a}{example.arithmetic.symbol}{b} = {truth}, it {does}.")
    return sentences


def _evidence(remedy: Remedy, words: ArithmeticWords) -> str:
    treated, control = share_of(remedy.treated), percent(remedy.control.value)
    if remedy.cause == "ending":
        return f"With the answer's length put right, {treated} are right, against {control}."
    if remedy.cause == "carry" and remedy.only_observed:
        return f"Where {words.carries} are shorter, {treated} are right, against {control} where they are as long."
    if remedy.cause == "carry":
        passing = "another 9 there" if words.arithmetic == DECIMAL else f"digits there that {words.pass_it_on}"
        return (
            f"With the longest {words.carry} started anew halfway, {treated} are right, against {control} with "
            f"{passing}."
        )
    if remedy.cause == "diluted":
        whose = f"layer {remedy.site.layer}'s" if remedy.site else "all"
        return f"With {whose} attention scores multiplied by {remedy.factor:g}, {treated} are right, against {control}."
    realigned = (
        f"With each token attending as it would in a short {words.problem}, {treated} digits are right, against "
        f"{control}."
    )
    if not (remedy.site and remedy.on_target):
        return f"{realigned} But no head is seen to lose its column."
    holding, at_errors = remedy.on_target
    return with_terms(
        f"{realigned} {remedy.site.label} finds its column {percent(holding.value)} of the time in short "
        f"{words.problem}s, and at {share_of(at_errors)} wrong digits here.",
        remedy.site,
    )


def _failure_data(failure: Failure) -> dict[str, Any]:
    remedies = [
        {"cause": remedy.cause, "counts": "digits" if remedy.of_digits else "answers", "of": remedy.treated.total}
        | {"control": remedy.control.value, "treated": remedy.treated.value, "works": remedy.works}
        for remedy in failure.remedies
    ]
    supported = True if failure.by_intervention and failure.cause != "unexplained" else None
    return {
        "digits": failure.digits,
        "kind": failure.kind,
        "cause": failure.cause,
        "supported": supported,
        "remedies": remedies,
    }


def _figure(by_kind: dict[str, pd.DataFrame], names: dict[str, str], trained: Sequence[int]) -> go.Figure:
    traces = [
        go.Scatter(
            x=table["digits"].tolist(),
            y=figures.rounded(table["accuracy"]),
            error_y=figures.error_bars(table, "accuracy") | {"color": colour, "width": 0},
            name=names[kind],
            mode="lines+markers",
            line={"color": colour, "dash": dash, "width": 1.5},
            marker_size=4,
        )
        for (kind, table), colour, dash in zip(by_kind.items(), figures.PALETTE, ("solid", "dash", "dot"), strict=False)
        if len(table)
    ]
    return by_length_figure(traces, trained)


def by_length_figure(traces: Sequence[go.Scatter], trained: Sequence[int]) -> go.Figure:
    longest = max(digits for trace in traces for digits in trace.x if digits)
    x = {"title": "digits"} | ({"dtick": 1} if longest <= 12 else {})
    figure = figures.figure(traces, x, {"title": "accuracy", **figures.SHARE_AXIS}, 320, showlegend=True)
    for digits in trained:
        figure.add_vrect(digits - 0.5, digits + 0.5, fillcolor="#e6e6e6", line_width=0, layer="below")
    return figure
