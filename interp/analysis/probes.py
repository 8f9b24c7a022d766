"""Linear probes, each beside the three controls that decide whether its score means anything."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd
import plotly.graph_objects as go
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int, Shaped
from torch import Tensor

from interp.analysis import figures, geometry, hooks, linear
from interp.analysis.observation import held_out
from interp.analysis.result import Chart, Result
from interp.analysis.stats import listing, percent
from interp.errors import InputError, check_range, choose
from interp.model.transformer import Transformer
from interp.task import sampling
from interp.task.layout import Layout
from interp.task.problems import Problems

FEATURES = ("carry-in", "carry-out", "sum-is-9", "column-sum", "position")
PROBLEMS = 4000
_TRAIN_SHARE = 0.6
_CONTROLS = ("untrained", "tokens", "control")

Labels = Int[Tensor, "row"]


@dataclass(frozen=True)
class _Task:
    feature: str
    column: int | None
    labels: Labels
    control: Labels  # as many classes, but assigned at random to the 100 digit pairs
    subsets: dict[str, Bool[Tensor, "row"]] = field(default_factory=dict)


def probe(
    subject: Transformer,
    features: Sequence[str] = FEATURES,
    columns: Sequence[int] | None = None,
    components: bool = False,
    count: int = PROBLEMS,
) -> Result:
    features = [choose("feature", feature, FEATURES) for feature in features]
    columns = sorted({*(range(subject.digits + 1) if columns is None else columns)})
    for column in columns:
        check_range("The column", column, 0, subject.digits)
    check_range("The number of problems", count, 100, sampling.MAX_PROBLEMS)
    problems, layout = held_out(subject.digits, count), subject.layout
    train, tokens = int(_TRAIN_SHARE * len(problems)), layout.inputs(problems)
    models = (subject, subject.untrained())
    queries = [layout.queries[column] for column in columns]
    at_queries = [read_sites(model, tokens, queries, components) for model in models] if queries else []

    rows: list[dict[str, Any]] = []
    for index, column in enumerate(columns):
        if tasks := [task for task in _column_tasks(problems, column) if task.feature in features]:
            visible = tokens[:, : queries[index] + 1] if subject.causal else tokens
            views = [{site: values[:, index] for site, values in sites.items()} for sites in at_queries]
            rows += _score(tasks, views[0], views[1], _one_hot(visible), train)
    if "position" in features:
        rows += _score_position(models, problems, components)
    if not rows:
        raise InputError("No probe is left: column 0 has no carry in, and the top column has nothing else.")

    rows.sort(key=lambda row: FEATURES.index(row["feature"]))
    scores = pd.DataFrame(rows).astype({"column": "Int64"})
    given_away = _given_away(problems[train:], layout, scores)
    keys = ["feature", "column", "cases"]
    best = scores.loc[scores.groupby(keys, dropna=False, sort=False)["accuracy"].idxmax()]
    charts = {
        f"{feature}{'' if cases == 'all' else '-sum-9'}": Chart(_caption(feature, cases), partial(_figure, table))
        for (feature, cases), table in scores.groupby(["feature", "cases"], sort=False)
    }
    charts |= geometry.charts(subject, problems, columns, at_queries[0] if at_queries else {})
    summary = [
        f"Class-balanced accuracy of linear probes, fitted on {train:,} problems and scored on "
        f"{len(problems) - train:,} others, at the position that predicts each column.",
        *_carry_sentence(best),
        *(
            f"On sum-9 cases, the previous answer digit gives {feature} away in {listing('column', found)}: a "
            "high score there need not come from the operands."
            for feature, found in given_away.items()
        ),
        "A probe shows what can be read, not what is used: `interp patch` tests that.",
    ]
    tables = {"probes": scores, "best_site": best.drop(columns="problems")}
    data = {"problems": len(problems) - train, "probes": scores, "given_away": given_away}
    return Result(f"Probes of {subject.name}", summary, tables, data, charts, ("probes",))


def read_sites(
    subject: Transformer, tokens: hooks.Tokens, positions: Sequence[int], components: bool = False
) -> dict[str, Float[Tensor, "problem position d_model"]]:
    points = hooks.residual_points(subject.model)
    cache = hooks.record(subject, tokens, [*points.values()], lambda activation: activation[:, positions])
    sites = {label: cache[name] for label, name in points.items()}
    return sites | (hooks.component_outputs(subject, tokens, positions) if components else {})


def _one_hot(tokens: hooks.Tokens) -> Float[Tensor, "problem indicator"]:
    indicators = F.one_hot(tokens.unique(return_inverse=True)[1]).flatten(1)
    return indicators[:, indicators.any(0)].float()


def _scrambled(by_pair: Shaped[Tensor, "100"], problems: Problems, column: int) -> Labels:
    order = torch.randperm(100, generator=sampling.generator(column))
    return by_pair.long()[order][10 * problems.a[:, column].long() + problems.b[:, column]]


def _column_tasks(problems: Problems, column: int) -> Iterator[_Task]:
    """A sum-9 column passes on the carry it is given, so there its own digits cannot tell the carry."""
    pair_sum = (torch.arange(10)[:, None] + torch.arange(10)).flatten()
    for feature, source in (("carry-in", column - 1), ("carry-out", column)):
        if 0 <= source < problems.digits:
            subsets = {"sum-9": problems.column_sum[:, source] == 9} if source else {}
            labels = problems.carry_in[:, source + 1].long()
            yield _Task(feature, column, labels, _scrambled(pair_sum > 9, problems, source), subsets)
    if column < problems.digits:
        sums = problems.column_sum[:, column].long()
        yield _Task("sum-is-9", column, (sums == 9).long(), _scrambled(pair_sum == 9, problems, column))
        yield _Task("column-sum", column, sums, _scrambled(pair_sum, problems, column))


def _score(
    tasks: Sequence[_Task],
    trained: dict[str, Float[Tensor, "row d_model"]],
    untrained: dict[str, Float[Tensor, "row d_model"]],
    tokens: Float[Tensor, "row indicator"],
    train: int,
) -> Iterator[dict[str, Any]]:
    views = [torch.stack([*trained.values()]), torch.stack([*untrained.values()]), tokens[None]]
    model, blank, raw = (linear.Whitened.of(view, train) for view in views)

    def predict(view: linear.Whitened, labels: Labels) -> Int[Tensor, "site test_row"]:
        return linear.fit(view.train, labels[:train]).predict(view.test).expand(len(trained), -1)

    for task in tasks:
        labels, control = task.labels[train:], task.control[train:]
        own = predict(model, task.labels)
        controls = {
            "untrained": (predict(blank, task.labels), labels),
            "tokens": (predict(raw, task.labels), labels),
            "control": (predict(model, task.control), control),
        }
        for cases, chosen in {"all": torch.ones_like(task.labels, dtype=torch.bool), **task.subsets}.items():
            rows = chosen[train:]
            if (classes := len(labels[rows].unique())) < 2:
                continue
            for index, site in enumerate(trained):
                yield {
                    "feature": task.feature,
                    "column": task.column,
                    "cases": cases,
                    "site": site,
                    "problems": int(rows.sum()),
                    **linear.balanced_accuracy(own[index, rows], labels[rows]),
                    **{
                        name: linear.balanced_accuracy(predicted[index, rows], truth[rows])["accuracy"]
                        for name, (predicted, truth) in controls.items()
                    },
                    "chance": 1 / classes,
                }


def position_sample(
    subject: Transformer, problems: Problems, components: bool = False
) -> tuple[dict[str, Float[Tensor, "problem d_model"]], Labels]:
    """Activations at one operand digit of each problem, and which digit it is. The token cannot tell."""
    layout, everyone = subject.layout, torch.arange(len(problems))
    labels = everyone % len(layout.operand_positions)
    parts = []
    for rows in subject.batches(len(problems)):
        sites = read_sites(subject, layout.inputs(problems[rows]), layout.operand_positions, components)
        parts.append({site: values[torch.arange(len(values)), labels[rows]] for site, values in sites.items()})
    return {site: torch.cat([part[site] for part in parts]) for site in parts[0]}, labels


def _score_position(models: Sequence[Transformer], problems: Problems, components: bool) -> Iterator[dict[str, Any]]:
    (trained, labels), (untrained, _) = (position_sample(model, problems, components) for model in models)
    everyone, digits = torch.arange(len(problems)), problems.digits
    column = digits - 1 - labels % digits
    pairs = Problems(problems.a[everyone, column, None], problems.b[everyone, column, None])
    task = _Task("position", None, labels, _scrambled(torch.arange(100) % (2 * digits), pairs, 0))
    token = torch.where(labels[:, None] < digits, pairs.a, pairs.b)
    return _score([task], trained, untrained, _one_hot(token), int(_TRAIN_SHARE * len(problems)))


def _given_away(problems: Problems, layout: Layout, scores: pd.DataFrame) -> dict[str, list[int]]:
    """An answer digit, less its column's operands, is the carry that entered that column."""
    found: dict[str, list[int]] = {}
    probed = {*scores.loc[scores["cases"] == "sum-9", ["feature", "column"]].itertuples(index=False, name=None)}
    for previous, column in sorted(zip(layout.columns, layout.columns[1:], strict=False)):
        for task in _column_tasks(problems, column):
            if (task.feature, column) in probed:
                cases = task.subsets["sum-9"]
                if torch.equal(problems.carry_in[cases, previous].long(), task.labels[cases]):
                    found.setdefault(task.feature, []).append(column)
    return found


def _carry_sentence(best: pd.DataFrame) -> Iterator[str]:
    carries = best[(best["feature"] == "carry-in") & (best["cases"] == "all")]
    if len(carries):
        beaten = carries[carries["low"] > carries[["untrained", "control"]].max(axis=1)]["column"].tolist()
        means = {name: percent(carries[name].mean()) for name in ("accuracy", *_CONTROLS)}
        yield (
            f"At its best site the carry in is read at {means['accuracy']}, averaged over columns; the untrained "
            f"model gives {means['untrained']}, the raw tokens {means['tokens']} and the control task "
            f"{means['control']}. It beats the untrained model and the control task in "
            f"{listing('column', beaten) if beaten else 'no column'}."
        )


def _caption(feature: str, cases: str) -> str:
    only = ", only where the deciding column sums to 9" if cases == "sum-9" else ""
    return (
        f"Balanced accuracy of a probe for {feature}{only}, from the input (top) to the output. The last three "
        "rows are controls: the untrained model's best site, the raw tokens, and the best site on random labels. "
        "A score that they match says nothing about what the model has learned."
    )


def _figure(table: pd.DataFrame) -> go.Figure:
    table = table.assign(column=table["column"].astype(object).fillna("operands"))
    grid = table.pivot_table("accuracy", "site", "column", sort=False)
    for control in _CONTROLS:
        grid.loc[f"({control})"] = table.groupby("column")[control].max()
    return figures.heatmap(grid, "column", None, shares=True)
