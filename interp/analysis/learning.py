"""A run through training: its history, its snapshots, and whether it had stopped improving."""

from functools import partial

import pandas as pd

from interp.analysis import figures
from interp.analysis.attention import column_alignment, patterns
from interp.analysis.observation import held_out
from interp.analysis.result import Chart, Result
from interp.analysis.stats import percent
from interp.runs.run import Run
from interp.training.monitor import UNIFORM_PROBLEMS

LEARNED = 0.99
_ALIGNMENT_PROBLEMS = 64
# A fall in held-out loss counts if it is this share of the loss, held between these two numbers of nats.
# Without the cap, the loss of the columns not yet learned would hide the progress of another.
_FALL_SHARE, _LEAST_FALL, _ENOUGH_FALL = 0.1, 0.01, 0.05
_WINDOW_SHARE, _LEAST_LOGS_PER_WINDOW = 0.2, 2


def steps_to_learn(history: pd.DataFrame) -> int | None:
    """The first log step with free-running accuracy of 99% or more."""
    reached = history.loc[history["free_running"] >= LEARNED, "step"]
    return int(reached.iloc[0]) if len(reached) else None


def improvement(run: Run) -> tuple[bool, str] | None:
    """Was the loss still falling before the learning rate dropped under half its peak?

    Any run improves while its rate decays, so that part says nothing. None if the history is too short.
    """
    history = run.history
    if not len(history):
        return None
    history = history.loc[: history.index[history["learning_rate"] >= history["learning_rate"].max() / 2][-1]]
    size = int(_WINDOW_SHARE * len(history))
    if size < _LEAST_LOGS_PER_WINDOW:
        return None
    earlier, later = history.iloc[-2 * size : -size], history.iloc[-size:]
    before, after = earlier["held_out_loss"].median(), later["held_out_loss"].median()
    change = (
        f"held-out loss went from {before:.3f} to {after:.3f} over steps {earlier['step'].iloc[0]:,} to "
        f"{later['step'].iloc[-1]:,}"
    )
    if before - after >= min(_ENOUGH_FALL, max(_LEAST_FALL, _FALL_SHARE * before)):
        return (
            True,
            f"It was still improving before its learning rate decayed ({change}), so it may be slower, not incapable.",
        )
    return False, f"It had levelled off before its learning rate decayed ({change})."


def timeline(run: Run) -> Result:
    history, problems = run.history, held_out(run.digits, _ALIGNMENT_PROBLEMS)
    steps = [step for step in run.snapshots if step <= run.step]
    best = [
        column_alignment(patterns(run.at(step), problems), run.layout).mean(0).flatten(0, 1).amax(0) for step in steps
    ]
    alignment = pd.DataFrame(
        {"step": step, "column": column, "mass": mass}
        for step, masses in zip(steps, best, strict=True)
        for column, mass in enumerate(masses.tolist())
    )
    by_column = {f"column {column}": own["mass"] for column, own in alignment.groupby("column")}
    charts, summary, reached = {}, [], None
    if len(history):
        logged, reached = history["step"].tolist(), steps_to_learn(history)
        accuracies = {f"column {column}": history[f"column_{column}"] for column in range(run.digits + 1)}
        losses = {"training": history["loss"], "held-out answers": history["held_out_loss"]}
        charts["columns"] = Chart(
            "Teacher-forced accuracy of each answer digit through training. A line that stays at 10% is a column "
            "that was never learned.",
            partial(figures.lines, logged, accuracies, {"title": "accuracy", **figures.SHARE_AXIS}),
        )
        charts["loss"] = Chart(
            "Loss on the training batches, and on the answers of held-out problems.",
            partial(figures.lines, logged, losses, {"title": "loss", "rangemode": "tozero"}),
        )
        when = (
            f"first reached {percent(LEARNED)} at step {reached:,}" if reached else f"never reached {percent(LEARNED)}"
        )
        summary.append(f"Free-running accuracy {when}, on up to {UNIFORM_PROBLEMS} held-out problems per log step.")
    summary.append(f"Snapshots, for --step: {', '.join(map(str, run.snapshots))}.")
    charts["alignment"] = Chart(
        f"The attention that each column's best head pays to its operands, at each snapshot, over "
        f"{len(problems)} problems. Compare when a line rises with when that column's accuracy does.",
        partial(figures.lines, steps, by_column, {"title": "alignment", "range": [-0.03, 1.05]}, run.digits + 1),
    )
    main = history.reindex(columns=["step", "loss", "held_out_loss", "free_running", "teacher_forced"])
    tables = {"history": history, "alignment": alignment, "progress": main.iloc[::-5].iloc[::-1]}
    data = {"steps_to_99": reached, "history": history, "alignment": alignment}
    return Result(f"{run.name} through training", summary, tables, data, charts, ("history", "alignment"))
