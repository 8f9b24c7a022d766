"""Free-running and teacher-forced, side by side."""

from collections.abc import Sequence

import pandas as pd
import plotly.graph_objects as go

from interp.analysis import figures
from interp.analysis.observation import held_out, population
from interp.analysis.result import Chart, Result
from interp.analysis.stats import Share
from interp.errors import InputError
from interp.model.transformer import Transformer
from interp.task import sampling
from interp.task.problems import Problems, to_texts

NEAR_ZERO = 0.01


def layout_hint(model: Transformer) -> str:
    return (
        f"Accuracy is near zero, so the layout may be wrong: check the token ids, the order (now {model.order}), "
        "and the BOS, sign and EOS tokens."
    )


def predict(model: Transformer, texts: Sequence[str]) -> Result:
    if not texts:
        raise InputError("There is nothing to predict. Give at least one problem, such as 999+1.")
    problems = Problems.parse(texts, model.digits)
    free = model.answer(problems)
    table = pd.DataFrame(
        {
            "problem": problems.texts(),
            "depth": problems.depth.tolist(),
            "sum": to_texts(problems.answer),
            "free_running": free.texts(),
            "teacher_forced": model.teacher_forced(problems).texts(),
            "correct": free.correct(problems).tolist(),
        }
    )
    summary = [f"{table['correct'].sum()} of {len(table)} right, free-running. Answers are shown highest digit first."]
    if table[["free_running", "teacher_forced"]].stack().str.contains("[?…]").any():
        summary.append("? is a token that is no digit; … is an answer that did not end in place.")
    return Result(f"Answers of {model.name}", summary, {"predictions": table}, {"predictions": table})


def evaluate(model: Transformer, count: int | None = None, exhaustive: bool = False) -> Result:
    described = population(model, exhaustive)
    parts = sampling.every_problem(model.digits) if exhaustive else [held_out(model.digits, count)]
    total = free_hits = forced_hits = 0
    for problems in parts:
        forced = model.teacher_forced(problems)
        total += len(problems)
        forced_hits += int(forced.correct(problems).sum())
        free_hits += int(model.solves(problems, forced).sum())

    shares = {"free_running": Share(free_hits, total), "teacher_forced": Share(forced_hits, total)}
    table = pd.DataFrame(
        {"decoding": name.replace("_", "-"), "problems": total, "correct": share.hits, **share.row()}
        for name, share in shares.items()
    )
    summary = [f"Exact match on {'all ' * exhaustive}{total:,} {described}."]
    if shares["teacher_forced"].low > shares["free_running"].high:
        summary.append("Teacher forcing shows this model the answer. Free-running is the score that counts.")
    if not model.trained_here and shares["free_running"].value < NEAR_ZERO:
        summary.append(layout_hint(model))
    data = {"problems": total, "population": described} | {name: share.value for name, share in shares.items()}
    data |= {f"{name}_interval": [share.low, share.high] for name, share in shares.items()}
    caption = "Exact match when the model writes its own answer, and when each digit follows the right ones."
    return Result(
        f"Accuracy of {model.name}",
        summary,
        {"accuracy": table},
        data,
        {"accuracy": Chart(caption, lambda: _bars(table))},
    )


def _bars(table: pd.DataFrame) -> go.Figure:
    bars = go.Bar(
        y=figures.rounded(table["accuracy"]), error_y=figures.error_bars(table, "accuracy"), marker_color=figures.MAIN
    )
    return figures.figure(
        [bars], figures.ticks(table["decoding"].tolist()), {"title": "accuracy", **figures.SHARE_AXIS}
    )
