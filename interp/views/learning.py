"""A run through training."""

from functools import partial

from interp.analysis.internals.learning import LEARNED, Timeline, Trend
from interp.subjects.networks.run import Run
from interp.training.monitor import UNIFORM_PROBLEMS
from interp.views import figures
from interp.views.result import Chart, Result
from interp.views.words import percent


def trend_sentence(trend: Trend) -> str:
    change = (
        f"test loss went from {trend.loss_before:.3f} to {trend.loss_after:.3f} over steps "
        f"{trend.first_step:,} to {trend.last_step:,}"
    )
    if trend.improving:
        return f"It was still improving before its learning rate decayed ({change}): it may be slow, not incapable."
    return f"It had levelled off before its learning rate decayed ({change})."


def findings(found: Timeline) -> list[str]:
    if not len(found.history):
        return []
    when = f"never reached {percent(LEARNED)}"
    if found.steps_to_learn:
        when = f"first reached {percent(LEARNED)} at step {found.steps_to_learn:,}"
    problems = f"held-out {found.logged_digits}-digit problems"
    return [f"Free-running accuracy {when}, on up to {UNIFORM_PROBLEMS} {problems} per log step."]


def show(run: Run, found: Timeline) -> Result:
    history, alignment, charts = found.history, found.alignment, {}
    if len(history):
        logged = history["step"].tolist()
        accuracies = {f"column {column}": history[f"column_{column}"] for column in range(found.logged_digits + 1)}
        losses = {"train": history["loss"], "test": history["held_out_loss"]}
        charts["columns"] = Chart(
            "Teacher-forced accuracy of each answer digit through training. A line that stays at 10% is a column "
            "that was never learned.",
            partial(figures.lines, logged, accuracies, {"title": "accuracy", **figures.SHARE_AXIS}),
        )
        charts["loss"] = Chart(
            "Train loss is on the training batches. Test loss is on the answers of held-out problems.",
            partial(figures.lines, logged, losses, {"title": "loss", "rangemode": "tozero"}),
        )
    steps = alignment["step"].unique().tolist()
    by_column = {f"column {column}": rows["mass"] for column, rows in alignment.groupby("column")}
    summary = [*findings(found), f"Snapshots, for --step: {', '.join(map(str, run.snapshots))}."]
    charts["alignment"] = Chart(
        f"The attention that each column's best head pays to its operands, at each snapshot, over "
        f"{found.problems} problems. Compare when a line rises with when that column's accuracy does.",
        partial(figures.lines, steps, by_column, {"title": "alignment", "range": [-0.03, 1.05]}, run.digits + 1),
    )
    main = history.reindex(columns=["step", "loss", "held_out_loss", "free_running", "teacher_forced"])
    tables = {"history": history, "alignment": alignment, "progress": main.iloc[::-5].iloc[::-1]}
    data = {"steps_to_99": found.steps_to_learn, "history": history, "alignment": alignment}
    return Result(f"{run.name} through training", summary, tables, data, charts, ("history", "alignment"))
