"""Linear probes beside their controls."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
import plotly.graph_objects as go

from interp.analysis.internals.probe_tasks import FEATURES
from interp.analysis.internals.probes import CONTROL_HIGHS, CONTROLS, Probing, at_best_sites
from interp.subjects.networks.network import Network
from interp.views import figures, geometry
from interp.views.result import Chart, Result
from interp.views.tables import with_labels
from interp.views.words import listing, percent, place

_IN_WORDS = {"untrained": "the untrained model", "tokens": "the raw tokens", "control": "the control task"}


def show(network: Network, found: Probing) -> Result:
    scores = _for_reading(found.scores)
    charts = {}
    for (feature, cases), table in scores.groupby(["feature", "cases"], sort=False):
        name = feature if cases == "all" else f"{feature}-{cases}"
        charts[name] = Chart(_caption(feature, cases), partial(_figure, table))
    regressions = _for_reading(found.regressions).drop(columns="cases")
    for feature, table in regressions.groupby("feature", sort=False):
        charts[feature] = Chart(_caption(feature, "all", "R²"), partial(_figure, table, "r_squared"))
    at_operands = _for_reading(found.at_operands)
    if len(at_operands):
        caption = "The same probe for each column's carry in, at the operand digit below it, where the carry is formed."
        charts["carry-in-at-operands"] = Chart(caption, partial(_figure, at_operands[at_operands["cases"] == "all"]))
    charts |= geometry.charts(found.embeddings, found.carry_cloud)
    summary = [*findings(found), "A probe shows what can be read, not what is used: `interp patch` tests that."]
    tables = {
        "probes": scores,
        "best_site": _for_reading(at_best_sites(found.scores)).drop(columns="problems"),
        "at_operands": at_operands,
        "regressions": regressions,
        "best_regression": _for_reading(at_best_sites(found.regressions, "r_squared")).drop(
            columns=["problems", "cases"]
        ),
    }
    if scores.empty:  # The first table is the main one.
        tables = {"regressions": regressions} | tables
    data = {"problems": found.scored_on, "probes": scores, "regressions": regressions, "at_operands": at_operands}
    data["given_away"] = found.given_away
    return Result(f"Probes of {network.name}", summary, tables, data, charts, ("probes", "regressions", "at_operands"))


def _for_reading(scores: pd.DataFrame) -> pd.DataFrame:
    return with_labels(scores.drop(columns=list(CONTROL_HIGHS.values()), errors="ignore"))


def findings(found: Probing) -> list[str]:
    sentences = [
        f"Linear probes were fitted on {found.fitted_on:,} problems and scored on {found.scored_on:,} others, at the "
        "position that predicts each column."
    ]
    if len(found.scores):
        sentences[0] += " An accuracy gives every class the same weight."
    if len(found.regressions):
        sentences[0] += " A number is scored by R², the share of its variance that the probe predicts."
    sentences += _own_features(found.scores[~found.scores["feature"].isin(FEATURES)], "accuracy", "an accuracy")
    sentences += _own_features(found.regressions, "r_squared", "an R²")
    if len(carries := _best_carries(found.scores)):
        sentences.append(
            f"At its best site the carry in is read at {percent(carries['accuracy'].mean())}, averaged over columns. "
            + _against_controls(carries)
        )
    if len(found.at_operands):
        formed = _best_carries(found.at_operands)
        sentences.append(
            f"At the operand digit where each is formed ({', '.join(formed['token'])}), the carry is read at "
            f"{percent(formed['accuracy'].mean())}. {_against_controls(formed)}"
        )
    for feature, columns in found.given_away.items():
        sentences.append(
            f"On sum-9 cases, the previous answer digit gives {feature} away in {listing('column', columns)}: a "
            "high score there need not come from the operands."
        )
    return sentences


def _own_features(scores: pd.DataFrame, measure: str, in_words: str) -> Iterator[str]:
    """Each at its best column and site, beside the best that each control does in any column."""
    for feature, by_column in at_best_sites(scores, measure).groupby("feature", sort=False):
        best = by_column.loc[by_column[measure].idxmax()]
        unbeaten = [_IN_WORDS[name] for name, high in CONTROL_HIGHS.items() if best["low"] <= by_column[high].max()]
        yield (
            f"The feature {feature} is read best at {best['site'].label}, for {place(best['column'])}, with {in_words} "
            f"of {percent(best[measure])}. "
            + (f"That is not shown to beat {', or '.join(unbeaten)}." if unbeaten else "That beats all three controls.")
        )


def _best_carries(scores: pd.DataFrame) -> pd.DataFrame:
    return at_best_sites(scores).query("feature == 'carry-in' and cases == 'all'")


def _against_controls(carries: pd.DataFrame) -> str:
    """The model beats a control where its whole interval lies above the control's."""
    means = {control: percent(carries[control].mean()) for control in CONTROLS}
    sentences = [
        f"Each at its own best site, the untrained model gives {means['untrained']} and the control task "
        f"{means['control']}. The raw tokens give {means['tokens']}."
    ]
    beats = pd.DataFrame({control: carries["low"] > carries[high] for control, high in CONTROL_HIGHS.items()})
    if beats_all := carries.loc[beats.all(axis=1), "column"].tolist():
        sentences.append(f"The model beats all three controls in {listing('column', beats_all)}.")
    unbeaten = [
        f"{_IN_WORDS[control]} in {listing('column', carries.loc[~beats[control], 'column'].tolist())}"
        for control in CONTROLS
        if not beats[control].all()
    ]
    if unbeaten:
        sentences.append(
            f"The model is not shown to beat {', or '.join(unbeaten)}. There, this score is no evidence that it has "
            "learned to compute the carry."
        )
    return " ".join(sentences)


def _caption(feature: str, cases: str, measure: str = "Balanced accuracy") -> str:
    only = ", only where the deciding column sums to 9" if cases == "sum-9" else ""
    return (
        f"{measure} of a probe for {feature}{only}, from the input (top) to the output. The last three "
        "rows are controls: the untrained model's best site, the raw tokens, and the best site on random labels. "
        "A score that they match says nothing about what the model has learned."
    )


def _figure(table: pd.DataFrame, measure: str = "accuracy") -> go.Figure:
    table = table.assign(column=table["column"].astype(object).fillna("operands"))
    grid = table.pivot_table(measure, "site", "column", sort=False)
    for control in CONTROLS:
        grid.loc[f"({control})"] = table.groupby("column")[control].max()
    return figures.heatmap(grid, "column", None, shares=True)
