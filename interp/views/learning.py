"""A run through training."""

from functools import partial

from interp.analysis.internals.learning import LEARNED, Timeline, Trend
from interp.subjects.networks.run import Run
from interp.training.monitor import UNIFORM_PROBLEMS
from interp.views import basis, figures
from interp.views.result import Chart, Result
from interp.views.words import column_names, joined, percent


def trend_sentence(trend: Trend) -> str:
    change = (
        f"Its loss on held-out problems went from {trend.loss_before:.3f} to {trend.loss_after:.3f} between steps "
        f"{trend.first_step:,} and {trend.last_step:,}."
    )
    if trend.improving:
        return f"It was still improving late in training, so it may only be slow to learn. {change}"
    return f"It had levelled off before training was wound down. {change}"


def findings(found: Timeline) -> list[str]:
    if not len(found.history):
        return []
    learned, problems = f"{LEARNED:.0%}", f"held-out {found.logged_digits}-digit problems"
    if found.steps_to_learn:
        return [f"It first reached {learned} at step {found.steps_to_learn:,}, on {problems}."]
    last = found.history.iloc[-1]
    return [
        f"It never reached {learned} on {problems}. At step {last['step']:,.0f} it got {percent(last['free_running'])}."
    ]


def show(run: Run, found: Timeline) -> Result:
    history, alignment, charts = found.history, found.alignment, {}
    if len(history):
        logged = history["step"].tolist()
        names = column_names(range(found.logged_digits + 1))
        accuracies = {name: history[f"column_{column}"] for column, name in enumerate(names)}
        how = f"Teacher-forced, averaged over up to {UNIFORM_PROBLEMS} sums at each point."
        losses = {"train": history["loss"], "test": history["held_out_loss"]}
        charts["columns"] = Chart(
            "When each column was learned",
            f"How often each digit is right, through training. A line that stays at 10% was never learned. {how}",
            partial(figures.lines, logged, accuracies, {"title": "accuracy", **figures.SHARE_AXIS}),
        )
        charts["loss"] = Chart(
            "Loss",
            f"Train loss is on the training batches, and test loss is on held-out problems. {how}",
            partial(figures.lines, logged, losses, {"title": "loss", "rangemode": "tozero"}),
        )
    steps = alignment["step"].unique().tolist()
    by_column = {
        column_names(range(run.digits + 1))[column]: rows["mass"] for column, rows in alignment.groupby("column")
    }
    summary = [*findings(found), f"You can open it with --step at {joined(list(map(str, run.snapshots)))}."]
    charts["alignment"] = Chart(
        "When each column was lined up",
        "The share of its attention that each column's best head gives to that column's two digits. Compare when a "
        f"line rises with when that column's accuracy does. {basis.forced(found.problems)}",
        partial(figures.lines, steps, by_column, {"title": "attention", **figures.SHARE_AXIS}, run.digits + 1),
    )
    main = history.reindex(columns=["step", "loss", "held_out_loss", "free_running", "teacher_forced"])
    tables = {"history": history, "alignment": alignment, "progress": main.iloc[::-5].iloc[::-1]}
    data = {"steps_to_99": found.steps_to_learn, "history": history, "alignment": alignment}
    return Result(f"{run.name} through training", summary, tables, data, charts, ("history", "alignment"))
