"""Linear probes beside their controls, and the embeddings on their principal components."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
import plotly.graph_objects as go
import torch
from jaxtyping import Float
from torch import Tensor

from interp.analyses.probes.measure.probes import CONTROL_HIGHS, CONTROLS, POSITION, Probing, at_best_sites
from interp.results import basis, figures
from interp.results.glossary import with_terms
from interp.results.phrases import capitalised, percent
from interp.results.result import Result
from interp.results.section import Chart, Section, Table
from interp.results.tables import with_labels
from interp.subjects.networks.network import Network
from interp.task.terms import Term
from interp.task.words import Words

CONTROLS_IN_WORDS = {
    "untrained": "a probe of the untrained model",
    "tokens": "a probe of the raw tokens",
    "control": "a probe for random labels",
}


@dataclass(frozen=True)
class FeaturesInWords:
    """What a reader is told of the task's features. Any other feature is a researcher's own, and keeps its name."""

    meanings: Mapping[str, str]  # of each feature, and of each subset of cases
    names: Mapping[str, str]  # the same in brief, for tables
    main: str | None  # the feature that matters most, which has these sentences of its own
    summary: Sequence[str]
    details: Sequence[str]
    before_a_figures_name: str = ""  # so that --part can tell a figure of any task's variable from a mistake

    def meaning(self, feature: str) -> str:
        return self.meanings.get(feature, f"the feature {feature}")


def show(network: Network, probing: Probing, features: FeaturesInWords) -> Result:
    words = network.words
    scores, regressions = without_highs(probing.scores), without_highs(probing.regressions).drop(columns="cases")
    charts = {}
    for (feature, cases), table in scores.groupby(["feature", "cases"], sort=False):
        name, only = (feature, "") if cases == "all" else (f"{feature}-{cases}", f", {features.meanings[cases]}")
        charts[name] = scores_chart(words, features.meaning(feature) + only, table, probing.scored_on)
    for feature, table in regressions.groupby("feature", sort=False):
        charts[feature] = scores_chart(words, features.meaning(feature), table, probing.scored_on, "r_squared")

    charts = {f"{features.before_a_figures_name}{name}": chart for name, chart in charts.items()}

    def best(table: pd.DataFrame, measure: str, *left_out: str) -> pd.DataFrame:
        return without_highs(at_best_sites(table, words.place_key, measure)).drop(columns=["problems", *left_out])

    named = partial(Table, names=features.names)
    of_classes = {
        "probes": named("Probes", scores, "saved"),
        "best_site": named("Each probe at its best site", best(probing.scores, "accuracy")),
    }
    of_amounts = {
        "regressions": named("Regressions", regressions, "saved"),
        "best_regression": named("Each regression at its best site", best(probing.regressions, "r_squared", "cases")),
    }
    tables = of_amounts | of_classes if scores.empty else of_classes | of_amounts  # The first is the main one.
    summary, details = _findings(words, probing, features)
    summary.append("A probe shows what can be read, and not what is used. `interp claim` tests that.")
    sections = [Section("probes", "Probes and their controls", summary, details, tables, charts)]
    if probing.embeddings is not None:
        sections.append(_embeddings_section(network, probing.embeddings))
    data = {"problems": probing.scored_on, "probes": scores, "regressions": regressions}
    return Result(f"Probes of {network.name}", sections, data, words)


def show_variables(network: Network, probing: Probing) -> Result:
    """For a user's task."""
    meanings = {POSITION: "an input's position"}
    return show(network, probing, FeaturesInWords(meanings, {}, None, (), (), "of-"))


def without_highs(scores: pd.DataFrame) -> pd.DataFrame:
    """As a reader gets them: sites by their labels, and the controls without their intervals."""
    return with_labels(scores.drop(columns=list(CONTROL_HIGHS.values()), errors="ignore"))


def _findings(words: Words, probing: Probing, features: FeaturesInWords) -> tuple[list[str], list[str]]:
    """The answer is about the main feature and a researcher's own. If there are such, the others are evidence."""
    scores = probing.scores[(probing.scores["cases"] == "all") & (probing.scores["feature"] != features.main)]
    is_own = ~scores["feature"].isin(features.meanings)
    each_feature = partial(_each_feature, words, features, bool(probing.token))
    summary = [*features.summary, *each_feature(scores[is_own]), *each_feature(probing.regressions, "r_squared")]
    others = list(each_feature(scores[~is_own]))
    if probing.token:
        summary.insert(0, with_terms(f"Every probe reads at the token {probing.token}.", Term.TOKEN_NAMES))
    where = probing.token or f"that writes its {words.place}"
    details = [
        f"Each probe was fitted on {probing.fitted_on:,} problems and scored on {probing.scored_on:,} others, at the "
        f"token {where}. An accuracy gives every class the same weight. A number is scored by "
        "R², the share of its variance that the probe predicts.",
        *features.details,
    ]
    return (summary, details + others) if summary else (others, details)


def _each_feature(
    words: Words, features: FeaturesInWords, is_at_one_token: bool, scores: pd.DataFrame, measure: str = "accuracy"
) -> Iterator[str]:
    """Each at its best place and site, beside the best that each control does in that place."""
    for feature, by_place in at_best_sites(scores, words.place_key, measure).groupby("feature", sort=False):
        best = by_place.loc[by_place[measure].idxmax()]
        unbeaten = [CONTROLS_IN_WORDS[name] for name, high in CONTROL_HIGHS.items() if best["low"] <= best[high]]
        has_no_place = pd.isna(best[words.place_key]) or (is_at_one_token and len(by_place) == 1)
        place = "" if has_no_place else f", for {words.at(best[words.place_key])}"
        yield with_terms(
            f"{capitalised(features.meaning(feature))} is read best at {best['site'].label}{place}, with "
            f"{'an accuracy' if measure == 'accuracy' else 'an R²'} of {percent(best[measure])}.",
            f"That is not shown to beat {', or '.join(unbeaten)}." if unbeaten else "That beats all three controls.",
            best["site"],
            places=() if has_no_place else [best[words.place_key]],
        )


def scores_chart(words: Words, subject: str, table: pd.DataFrame, problems: int, measure: str = "accuracy") -> Chart:
    caption = with_terms(
        f"The probe's {'accuracy' if measure == 'accuracy' else 'R²'}, from the model's input (embed) down to its "
        "output. The last three rows are controls: the same probe on the untrained model, on the raw tokens, and on "
        "random labels. A score that they match says nothing about what was learned.",
        basis.forced(words, problems),
        [Term.PROBE, Term.STREAM_NAMES],
    )
    return Chart(f"Reading {subject}", caption, partial(_scores_figure, words, table, measure))


def _scores_figure(words: Words, table: pd.DataFrame, measure: str) -> go.Figure:
    """An input's position belongs to no place of the answer."""
    has_places = table[words.place_key].notna().all()
    table = table.assign(read_at=table[words.place_key] if has_places else "inputs")
    grid = table.pivot_table(measure, "site", "read_at", sort=False)
    for control in CONTROLS:
        grid.loc[f"({control})"] = table.groupby("read_at")[control].max()
    if has_places:
        return figures.heatmap(figures.with_place_names(grid, words), words.place, None, shares=True)
    return figures.heatmap(grid, "read at", None, shares=True)


def _embeddings_section(network: Network, embeddings: Float[Tensor, "symbol d_model"]) -> Section:
    words, labels = network.words, network.layout.labels(torch.tensor(network.layout.symbol_tokens))
    reading = f"The embeddings of the {len(labels)} {words.symbol}s on their first two principal components"
    if len(labels) > 2:  # Two points always lie on a line.
        reading += f", joined in order. A line or a circle means that nearby {words.symbol}s have nearby vectors"
    heading = f"The {words.symbol}s as the model first sees them"
    chart = Chart(heading, f"{reading}. {basis.weights(words)}", partial(_embeddings_figure, embeddings, labels))
    return Section("embeddings", "Embeddings", charts={"embeddings": chart})


def _embeddings_figure(embeddings: Float[Tensor, "symbol d_model"], labels: Sequence[str]) -> go.Figure:
    points, x, y = principal_plane(embeddings)
    symbols = go.Scatter(
        x=figures.rounded(points[:, 0]),
        y=figures.rounded(points[:, 1]),
        text=[*map(figures.text, labels)],
        mode="lines+markers+text",
        marker={"size": 18, "color": "white", "line": {"color": figures.MAIN, "width": 1.5}},
        line={"color": "#ccc"},
    )
    return figures.figure([symbols], x, y, height=320)


def principal_plane(
    vectors: Float[Tensor, "point d_model"],
) -> tuple[Float[Tensor, "point 2"], dict[str, Any], dict[str, Any]]:
    """The vectors on their first two principal components, and a figure's two axes for those."""
    left, spread, _ = torch.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
    shares = (spread.square() / spread.square().sum()).nan_to_num()
    x, y = ({"title": f"PC{index + 1} ({shares[index]:.0%} of variance)", "showgrid": True} for index in (0, 1))
    return left[:, :2] * spread[:2], x, y
