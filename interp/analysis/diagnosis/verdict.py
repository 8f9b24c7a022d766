"""Rank the causes by the errors that each accounts for, and say so in plain sentences."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from interp.analysis import figures, learning, position
from interp.analysis.diagnosis.carries import carry
from interp.analysis.diagnosis.case import Case, Finding
from interp.analysis.diagnosis.columns import column_mixup, unlearned_column
from interp.analysis.diagnosis.inputs import future_leak, order_blind, unchanged_by_permuting
from interp.analysis.influence import influence
from interp.analysis.observation import Observation
from interp.analysis.result import Chart, Result
from interp.analysis.stats import Share, listing, percent
from interp.model.transformer import Transformer
from interp.runs.run import Run

# `none` needs both: a 5-digit adder that drops every carry beyond depth 3 still scores 99.91%.
SOLVED, _SOLVED_AT_EACH_DEPTH = 0.999, 0.99
# Blind to order, no model gets the ones of more than 22.5% of 3-digit sums right.
_WORKS = 0.25
_WORTH_A_SENTENCE = 0.1  # of the errors; smaller causes are only listed


def _malformed(case: Case, unclaimed: np.ndarray) -> Finding | None:
    rows = (case.marks.rows["kind"] == "malformed").to_numpy()
    text = f"Its answer is not a number, or does not end in place, in {Share.of(rows)} problems."
    return Finding(rows, sorted({*case.marks.rows["column"][rows]} - {-1}), text)


def _unexplained(case: Case, unclaimed: np.ndarray) -> Finding | None:
    text = f"None of the tested causes fits {Share.of(unclaimed[case.wrong])} errors."
    counts = case.marks.rows["column"][unclaimed].value_counts()
    return Finding(unclaimed, [], f"{text} Column {counts.idxmax()} is where most begin: {counts.max():,}.")


# In order of precedence: an error goes to the first cause that claims it.
_TESTS: dict[str, Callable[[Case, np.ndarray], Finding | None]] = {
    "future-leak": future_leak,
    "order-blind": order_blind,
    "column-mixup": column_mixup,
    "unlearned-column": unlearned_column,
    "carry": carry,
    "malformed": _malformed,
    "unexplained": _unexplained,
}
CAUSES = (*_TESTS, "none")


def explain(seen: Observation) -> Result:
    accuracy, adder = seen.accuracy, seen.adder
    failing_depths = seen.by_depth.loc[seen.by_depth["high"] < _SOLVED_AT_EACH_DEPTH, "depth"].tolist()
    summary = [f"{seen.name} is right on {accuracy.with_interval()} of {seen.population}."]
    evidence: list[dict[str, Any]] = []
    if accuracy.value >= SOLVED and not failing_depths:
        cause, depths = "none", listing("depth", seen.by_depth["depth"].tolist())
        headline = f"No failure to explain: of carry {depths}, none is shown to be under {_SOLVED_AT_EACH_DEPTH:.0%}."
        summary.append(headline)
    else:
        if accuracy.value >= SOLVED:
            summary.append(f"But it is under {_SOLVED_AT_EACH_DEPTH:.0%} at carry {listing('depth', failing_depths)}.")
        case = Case.of(seen)
        evidence = _rank(case)
        cause, headline = evidence[0]["cause"], evidence[0]["text"].split(". ")[0].rstrip(".") + "."
        among = ", depth-balanced problems included" * case.includes_balanced
        summary += [
            f"{'Also' if rank else 'Verdict:'} {found['cause']}, for "
            f"{percent(found['share'])} of {case.marks.errors:,} "
            f"errors{among}, at carry {listing('depth', found['depths'])}. {found['text']}"
            for rank, found in enumerate(evidence)
            if not rank or found["share"] >= _WORTH_A_SENTENCE
        ]

    data = {
        "cause": cause,
        "headline": headline,
        "columns": evidence[0]["columns"] if evidence else [],
        "still_improving": None,
        "problems": accuracy.total,
        "accuracy": accuracy.value,
        "evidence": evidence,
        "position": None,
    }
    if isinstance(adder, Run) and cause == "none":
        data["still_improving"] = False
    elif isinstance(adder, Run) and (trend := learning.improvement(adder)):
        data["still_improving"] = trend[0]
        summary.append(trend[1])
    # With one digit, a+b and b+a are the only orders, and they have one answer.
    if isinstance(adder, Transformer) and seen.problems and adder.digits > 1 and not position.embeds_position(adder):
        if cause not in ("order-blind", "none"):
            unchanged = unchanged_by_permuting(adder, seen.problems)
            summary.append(f"Shuffling the operand digits leaves its answer unchanged in {unchanged} cases.")
        if accuracy.value >= _WORKS:
            sentence, data["position"] = position.position_source(adder)
            summary.append(sentence)

    table = pd.DataFrame(evidence, columns=["cause", "errors", "share", "low", "high", "columns", "depths"])
    caption = "The share of errors that each cause accounts for, with 95% intervals. Each error counts once."
    charts = {"causes": Chart(caption, partial(_figure, table))}
    if adder and not isinstance(adder, Transformer):  # With no inside to look at, this is the next best thing.
        mapped = influence(adder, min(accuracy.total, 3000 // max(10, adder.digits)))
        data["influence"], charts["influence"] = (
            mapped.table,
            Chart(mapped.captions["influence"], mapped.figure),
        )
    return Result(
        f"Why {seen.name} fails" if evidence else f"Verdict on {seen.name}",
        summary + seen.hints,
        {"causes": table},
        data,
        charts,
    )


def _rank(case: Case) -> list[dict[str, Any]]:
    unclaimed, evidence = case.wrong.copy(), []
    for cause, test in _TESTS.items():
        finding = test(case, unclaimed) if unclaimed.any() else None
        if finding is None or not (rows := finding.rows & unclaimed).any():
            continue
        unclaimed = unclaimed & ~rows
        measurements = {
            name: {"count": value.hits, "of": value.total, **value.row("share")} if isinstance(value, Share) else value
            for name, value in finding.measurements.items()
        }
        evidence.append(
            {"cause": cause, "errors": int(rows.sum()), **Share.of(rows[case.wrong]).row("share")}
            | {"columns": finding.columns, "depths": sorted({*case.marks.rows["depth"][rows]})}
            | {"text": finding.text, "measurements": measurements}
        )
    return sorted(evidence, key=lambda found: -found["errors"])


def _figure(table: pd.DataFrame) -> go.Figure:
    shares = table.set_index("cause")[["share", "low", "high"]].astype(float).reindex(list(_TESTS), fill_value=0)
    bars = go.Bar(
        x=figures.rounded(shares["share"]),
        error_x=figures.error_bars(shares, "share"),
        orientation="h",
        marker_color=figures.MAIN,
        meta=figures.VARIANT,
    )
    x = {"title": "share of errors", "showgrid": True, **figures.SHARE_AXIS}
    return figures.figure([bars], x, {"autorange": "reversed", "showgrid": False, **figures.ticks(list(_TESTS))}, 240)
