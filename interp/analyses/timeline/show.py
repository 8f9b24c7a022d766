"""A run through training."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.neurons.show import wave_name
from interp.analyses.timeline.measure import LEARNED, Timeline, Trend
from interp.results import basis, figures
from interp.results.glossary import terms_of, with_terms
from interp.results.phrases import percent
from interp.results.result import Result, distinct_names, shared_words
from interp.results.section import Chart, Section, Table
from interp.subjects.networks.run import Run
from interp.task.terms import Term
from interp.task.words import Words, joined
from interp.training.monitor import UNIFORM_PROBLEMS

_HEADING = "Learning over time"
_SEES_AHEAD = "Here it can see the true answer ahead, so this need not show that it can work one out."
_FLAT = 0.02  # A loss that falls by a smaller share has levelled off.


def trend_sentence(trend: Trend) -> str:
    change = (
        f"The loss in its history went from {trend.loss_before:.3f} to {trend.loss_after:.3f} between steps "
        f"{trend.first_step:,} and {trend.last_step:,}."
    )
    if trend.improving:
        return f"It was still improving late in training, so more training might help. {change}"
    if trend.loss_before - trend.loss_after > _FLAT * trend.loss_before:
        return change
    return f"Its loss had levelled off before training was wound down. {change}"


def _scored_on(timelines: Sequence[Timeline], problems: str = "problems") -> str:
    if all(timeline.is_held_out for timeline in timelines):
        return with_terms(f"held-out {problems}", Term.HELD_OUT)
    return f"{problems} that include training problems"


def _findings(timeline: Timeline, name: str = "it") -> list[str]:
    history, task = timeline.history, timeline.logged_task
    if not len(history):
        return []
    learned, problems = f"{LEARNED:.0%}", _scored_on([timeline], task.words.problems(task.digits))
    checks, last = f"Writing its own answers to up to {UNIFORM_PROBLEMS} {problems}", history.iloc[-1]
    reached = f"first reached {learned} at step {timeline.steps_to_learn or 0:,}"
    progress = f"{checks}, {name} {reached if timeline.steps_to_learn else f'never reached {learned}'}."
    ending = f"At step {last['step']:,.0f} it got {percent(last['free_running'])}."
    sentences: list[str] = [with_terms(progress, ending, terms_of(problems))]
    if timeline.steps_to_fit and timeline.is_held_out:
        then = history.loc[history["step"] == timeline.steps_to_fit, "free_running"].iloc[0]
        sentences.append(
            f"It got {learned} of its own training problems right at step {timeline.steps_to_fit:,}, and at that step "
            f"{percent(then)} of the held-out ones."
        )
    return sentences


def show(run: Run, timeline: Timeline, waves: pd.DataFrame) -> Result:
    """`waves` has rows only for a model whose answers are made of a few waves."""
    history = timeline.history
    charts = _history_charts(run, timeline) if len(history) else {}
    if len(timeline.alignment):
        charts["alignment"] = _alignment_chart(run, timeline)
    if len(waves):
        charts["waves"] = _waves_chart(run, waves)
    main = history.reindex(columns=["step", "loss", "held_out_loss", "free_running", "teacher_forced"])
    tables = {
        "history": Table("History", history, "saved"),
        "alignment": Table("The best head's alignment through training", timeline.alignment, "saved"),
        "progress": Table("Loss and accuracy through training", main.iloc[::-5].iloc[::-1]),
        "waves": Table("Key waves through training", waves, "saved"),
    }
    sections = [
        Section("learning", _HEADING, _findings(timeline), tables=tables, charts=charts),
        Section("snapshots", "Snapshots", [f"You can open it with --step at {joined([*map(str, run.snapshots)])}."]),
    ]
    data = {"steps_to_99": timeline.steps_to_learn, "history": history, "alignment": timeline.alignment}
    data |= {"steps_to_fit": timeline.steps_to_fit, "waves": waves}
    return Result(f"{run.name} through training", sections, data, run.words)


def _history_charts(run: Run, timeline: Timeline) -> dict[str, Chart]:
    words, history, charts = run.words, timeline.history, {}
    logged, accuracy = history["step"].tolist(), {"title": "accuracy", **figures.SHARE_AXIS}
    if "on_training" in history and timeline.is_held_out:
        curves = {"training problems": history["on_training"], "held-out problems": history["free_running"]}
        caption = with_terms(
            "While the first line is above the second, the model has memorised more than it has understood. A late "
            "rise of the second is called grokking. Free-running, averaged over "
            f"{UNIFORM_PROBLEMS} {words.problem}s at each point.",
            Term.FREE_RUNNING,
        )
        draw = partial(_through_training, run, logged, curves, accuracy)
        charts["accuracy"] = Chart("Accuracy on its training problems, and on others", caption, draw)
    names = words.place_names(range(len(timeline.logged_task.outputs)))
    by_place = {name: history[f"{words.place_key}_{place}"] for place, name in enumerate(names)}
    part, symbol = (f"each {words.place}", f"each {words.symbol}") if len(names) > 1 else ("the answer", "the answer")
    how = f"Teacher-forced, averaged over up to {UNIFORM_PROBLEMS} {words.problem}s at each point."
    how = with_terms(how, Term.TEACHER_FORCED)
    charts[f"{words.place_key}s"] = Chart(
        f"When {part} was learned",
        with_terms(f"How often {symbol} is right, through training.", "" if run.causal else _SEES_AHEAD, how),
        partial(figures.lines, logged, by_place, accuracy),
    )
    losses = {"train": history["loss"], "test": history["held_out_loss"]}
    which = f"Train loss is on the training batches, and test loss is on {_scored_on([timeline])}."
    charts["loss"] = Chart(
        "Loss",
        with_terms(which, *_unlike(run), how),
        partial(figures.lines, logged, losses, {"title": "loss", "rangemode": "tozero"}),
    )
    return charts


def _unlike(run: Run) -> list[str]:
    """Why its two losses cannot be compared, if they cannot."""
    training, filler = run.spec.training, "zeros" if run.task.has_carries else "repeats of one input"
    reasons = {
        f"Early batches are easier than the test, since they have extra {filler}.": training.zero_share,
        with_terms("The batches have extra cascades, which are harder.", Term.CASCADE): training.nine_share,
        "Only the train loss counts the prompt's tokens too.": training.loss == "all",
    }
    return [reason for reason, holds in reasons.items() if holds]


def _alignment_in_words(words: Words, places: int) -> str:
    if places == 1:
        return f"The share of its attention that the best head gives to the {words.sources}"
    return (
        f"The share of its attention that each {words.place}'s best head gives to that {words.place}'s {words.sources}"
    )


def _alignment_chart(run: Run, timeline: Timeline) -> Chart:
    words, steps = run.words, timeline.alignment["step"].unique().tolist()
    names = words.place_names(range(run.places))
    by_place = {names[place]: rows["mass"] for place, rows in timeline.alignment.groupby(words.place_key)}
    reading = f"{_alignment_in_words(words, run.places)}. Compare when it rises with when the accuracy does."
    return Chart(
        f"When the {words.sources} were picked out" if run.places == 1 else f"When each {words.place} was lined up",
        with_terms(reading, basis.forced(words, timeline.problems), Term.ATTENTION, Term.MAIN_INPUTS),
        partial(figures.lines, steps, by_place, {"title": "attention", **figures.SHARE_AXIS}, run.places),
    )


def _waves_chart(run: Run, waves: pd.DataFrame) -> Chart:
    by_wave = waves.pivot_table("power", "step", "frequency", sort=False)
    curves = {"all of them": by_wave.sum(axis=1)} | {wave_name(k, run.arithmetic.base): by_wave[k] for k in by_wave}
    y = {"title": "share of variance", **figures.SHARE_AXIS}
    caption = with_terms(
        f"The share of the {run.words.symbol} embeddings' variance in the waves that stand out in its final logits. "
        f"`interp neurons` tests whether its answers need them. {basis.weights(run.words)}",
        Term.LOGIT,
    )
    return Chart("When its key waves formed", caption, partial(_through_training, run, list(by_wave.index), curves, y))


def _through_training(run: Run, steps: Sequence[int], curves: Mapping[str, Any], y: Mapping[str, Any]) -> go.Figure:
    figure = figures.lines(steps, curves, y)
    return figure.update_xaxes(type="log", dtick=1) if run.spec.training.snapshot_spacing == "log" else figure


def show_together(runs: Sequence[Run], timelines: Sequence[Timeline]) -> Result:
    """A fine-tuned run's line goes on from where its base's ended."""
    names, words = distinct_names(runs), shared_words(run.words for run in runs)
    places = max(run.places for run in runs)
    over_places = f", averaged over the {words.place}s" if places > 1 else ""

    def stacked(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(
            table.assign(model=name, steps_in_all=table["step"] + run.spec.earlier_steps)[
                ["model", "steps_in_all", *table]
            ]
            for name, run, table in zip(names, runs, tables, strict=True)
        ).reset_index(drop=True)

    history, alignment = stacked([each.history for each in timelines]), stacked([each.alignment for each in timelines])
    mean_alignment = alignment.groupby(["model", "steps_in_all"], sort=False)["mass"].mean().reset_index()
    how = "Each run is scored on its own task, and one that was fine-tuned starts at the step where its base ended."
    sample = f"At each point, it is averaged over up to {UNIFORM_PROBLEMS} {_scored_on(timelines)}."
    aligned = f"{_alignment_in_words(words, places)}{over_places}."
    free, forced = with_terms("Free-running.", Term.FREE_RUNNING), with_terms("Teacher-forced.", Term.TEACHER_FORCED)
    drawn = {
        "accuracy": ("Accuracy", with_terms(how, free, sample), history, "free_running"),
        "loss": ("Test loss", with_terms(how, forced, sample), history, "held_out_loss"),
        "alignment": (
            "Alignment",
            with_terms(aligned, basis.forced(words, timelines[0].problems)),
            mean_alignment,
            "mass",
        ),
    }
    charts = {
        name: Chart(heading, caption, partial(_a_line_for_each, names, table, measure, heading.lower()))
        for name, (heading, caption, table, measure) in drawn.items()
        if measure in table and len(table)
    }
    ends = pd.DataFrame(
        {"model": name, "digits": each.logged_task.digits, "steps": run.step, "steps_to_99": each.steps_to_learn}
        for name, run, each in zip(names, runs, timelines, strict=True)
    ).astype({"steps_to_99": "Int64"})
    summary = [sentence for name, each in zip(names, timelines, strict=True) for sentence in _findings(each, name)]
    if any(run.spec.init for run in runs):
        summary.append("These sentences count a fine-tuned run's own steps, and the figures also count its base's.")
    tables = {
        "history": Table("History", history, "saved"),
        "alignment": Table("The best head's alignment through training", alignment, "saved"),
        "runs": Table("Runs", ends),
    }
    section = Section("learning", _HEADING, summary, tables=tables, charts=charts)
    data = {name: table.rows for name, table in tables.items()}
    return Result(f"{len(runs)} runs through training", [section], data, words)


def _a_line_for_each(names: Sequence[str], table: pd.DataFrame, measure: str, title: str) -> go.Figure:
    traces = []
    for name, colour in zip(names, cycle(figures.PALETTE)):
        own = table[table["model"] == name]
        traces.append(figures.line_for_each_seed(name, colour, [(own["steps_in_all"].tolist(), own[measure])]))
    y = {"title": title, **({"rangemode": "tozero"} if measure == "held_out_loss" else figures.SHARE_AXIS)}
    return figures.figure(traces, {"title": "training step"}, y, 300, showlegend=True)
