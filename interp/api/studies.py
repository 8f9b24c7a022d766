"""Studies, reports, and saving results."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from pydantic import SkipValidation

from interp import files, keeping
from interp.api.arguments import Device, PathLike
from interp.api.public import public
from interp.api.sources import Model, as_adder, names_a_model
from interp.errors import InputError
from interp.progress import OnProgress, quietly
from interp.report import contents, reports, saving
from interp.runs.fitting import Job
from interp.runs.folder import RunFolder
from interp.study import scheduling
from interp.study.definition import read_study
from interp.study.execution import Executor, count_workers
from interp.study.folder import StudyFolder
from interp.study.plan import Plan
from interp.study.workers import SpareWork, Workers
from interp.subjects.ladder import Adder
from interp.subjects.networks.run import Run
from interp.views.result import Result
from interp.views.words import counted

Study: TypeAlias = SkipValidation[str | Path | Mapping[str, Any]]


def prepare(
    study: Study, out: str | Path | None, jobs: int | None, executor: str, device: str, engine: str, shard: str | None
) -> tuple[Plan, StudyFolder, Executor, list[Job]]:
    plan, options = read_study(study)
    default = Path("studies", files.slug(Path(plan.origin).stem if plan.origin else plan.name))
    folder = StudyFolder(default if out is None else Path(out))
    plan = folder.adopt(plan)
    runs = [folder.job(cell, seed) for cell in plan.cells for seed in plan.seeds]
    runs = runs if shard is None else runs[scheduling.parse_shard(shard)]
    chosen = Executor.choose(plan, executor, options, jobs, device, engine)
    if shard is not None and chosen.cluster:
        raise InputError("--shard is for your own batch scripts. Leave out either it or --executor slurm.")
    return plan, folder, chosen, runs


@public()
def run_study(
    study: Study = "quick",
    *,
    out: PathLike | None = None,
    jobs: int | None = None,
    executor: str = "local",
    device: Device = "auto",
    engine: str = "auto",
    shard: str | None = None,
    progress: OnProgress | None = None,
) -> Result:
    """Train the runs that are not done, then write results.csv and report.html.

    `study` is a preset, a TOML file, or a dict of the same shape, whose ablations may be `Ablation`
    objects. A failed run does not raise: the result's `failed` lists it. With `shard="I/N"`, train
    only that share of the runs, and write no report.
    """
    plan, folder, chosen, runs = prepare(study, out, jobs, executor, device, engine, shard)
    chosen.announce()
    progress, analysts = progress or quietly, chosen.analysts(jobs)
    with folder.claimed(plan, shared=shard is not None) as moves, Workers() as pool:
        spare = SpareWork(reports.early_examinations(folder, plan), analysts) if shard is None else None
        failures = chosen.train(runs, folder, pool, progress, spare)
        if shard is None:
            return reports.examine_study(folder, plan, failures, pool, analysts, progress).write_into(folder, moves)
    failed = [{"run": path.relative_to(folder.path).as_posix(), "error": error} for path, error in failures.items()]
    summary = [
        f"Shard {shard}: {len(runs) - len(failed):,} of its {len(runs):,} runs are finished.",
        f"When every shard is, `interp report {folder.path}` writes the report.",
        *keeping.sentences(moves),
    ]
    data = {"name": plan.name, "shard": shard, "failed": failed, **keeping.data(moves)}
    return Result(plan.name, summary, {"failed": pd.DataFrame(failed)}, data, _leading=("failed",))


@public("timing a few steps")
def plan_study(
    study: Study = "quick",
    *,
    out: PathLike | None = None,
    jobs: int | None = None,
    executor: str = "local",
    device: Device = "auto",
    engine: str = "auto",
    shard: str | None = None,
) -> Result:
    """List the runs that `run_study` would train, and estimate the time from a few real steps. Writes nothing."""
    plan, folder, chosen, runs = prepare(study, out, jobs, executor, device, engine, shard)
    labels = {cell.folder: cell.label for cell in plan.cells}
    table = pd.DataFrame(
        {"variant": labels[job.path.parent.name], "seed": job.spec.seed, "steps": job.spec.training.steps}
        | {"finished": job.folder.finished, "run": job.path.relative_to(folder.path).as_posix()}
        for job in runs
    )
    stacks = chosen.stacks(runs)
    timed_on, workers = ("cpu" if chosen.cluster else chosen.devices[0], min(chosen.workers, max(1, len(stacks))))
    seconds = scheduling.estimate_seconds(stacks, timed_on, workers)
    left = sum(len(stack.jobs) for stack in stacks)
    estimate = (
        f"Training should take about {_duration(seconds)} on {counted(workers, 'worker')}, "
        f"as timed here on {timed_on}. "
    )
    summary = [
        f"{len(runs):,} runs, {left:,} of them still to train, in {folder.path}.",
        (estimate if left else "") + "Analysing each run takes a few seconds of one core.",
    ]
    data = {"name": plan.name, "runs": table, "to_train": left, "seconds": seconds}
    return Result(plan.name, summary, {"runs": table}, data, _leading=("runs",))


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:,.1f} hours"


@public("analysing")
def write_report(
    source: Model,
    out: PathLike | None = None,
    *,
    jobs: int | None = None,
    part: str | None = None,
    size: saving.Size | None = None,
    overwrite: bool = False,
    progress: OnProgress | None = None,
) -> Result:
    """Write the report of a study folder or of one run from what is stored, without training.

    By default it goes into that folder, and an earlier file that was edited or holds more is moved aside.
    With `out`, only that file is written. For a study it may have any format of `save`, with its `part` and `size`.
    The result's `report` is the path of the page.
    """
    own_folder = source.path if isinstance(source, Run) else None
    if isinstance(source, str | Path) and not names_a_model(source):
        own_folder = Path(source)
    target = None if out is None else Path(out)
    saving.check_size(target, size)
    if own_folder and ((study := StudyFolder(own_folder)).exists or study.has_runs):
        return _report_study(study, target, part, size, overwrite, count_workers(jobs), progress or quietly)

    moves: list[keeping.Move] = []
    if target:
        saving.check_target(target, overwrite, (".html",))
        model = as_adder(source)
        _check_is_not_a_stored_report(model, target)
        files.write_atomically(target, contents.run_page(model))
    elif own_folder:
        model = as_adder(source)
        target = own_folder / _report_name(model)
        _check_is_not_a_stored_report(model, target)
        moves = keeping.write(target, contents.run_page(model), holds=[model.name])
    else:
        raise InputError("This model has no folder of its own. Say where its report goes with --out.")
    summary = [f"The report is in {target}.", *keeping.sentences(moves)]
    data = {"report": str(target), "failed": [], **keeping.data(moves)}
    return Result(f"Report on {model.name}", summary, {"failed": pd.DataFrame()}, data)


def _check_is_not_a_stored_report(model: Adder, target: Path) -> None:
    """An edited model's page must never pass for the report of a stored run or study, even with `overwrite`."""
    path = target.resolve()
    is_stored = RunFolder(path.parent).started or StudyFolder(path.parent).exists
    if model.edited and is_stored and path.match("report*.html"):
        raise InputError(
            f"The model of {model.given_name} was edited, and {target} is for what is stored in that folder. "
            "Give the edited model's report another place with `out`."
        )


def _report_name(model: Adder) -> str:
    """A report on a snapshot, or at another length, has a name of its own."""
    words = ["report"]
    if isinstance(model, Run) and model.step < model.spec.training.steps:
        words.append(f"step-{model.step}")
    if isinstance(model, Run) and model.digits != model.spec.task.digits:
        words.append(f"digits-{model.digits}")
    return "-".join(words) + ".html"


def _report_study(
    folder: StudyFolder,
    out: Path | None,
    part: str | None,
    size: saving.Size | None,
    overwrite: bool,
    workers: int,
    progress: OnProgress,
) -> Result:
    plan = folder.read_plan()
    if out is None:
        with files.locked(folder.path), Workers() as pool:
            return reports.examine_study(folder, plan, {}, pool, workers, progress).write_into(folder)
    saving.check_target(out, overwrite)
    with Workers() as pool:
        report = reports.examine_study(folder, plan, {}, pool, workers, progress, keep=False)
    if out.suffix.lower() == ".html":
        files.write_atomically(out, report.page())
        return report.result(out, None)
    result = report.result(None, None)
    saving.save(result, out, part, overwrite, size)
    return result


@public()
def save(
    result: SkipValidation[Result],
    path: PathLike,
    *,
    part: str | None = None,
    size: saving.Size | None = None,
    overwrite: bool = False,
) -> None:
    """Save a result as .json or .html, a table as .csv, .md or .tex, or a figure as .png, .svg or .pdf.

    `part` names the table or the figure; by default the main one. `size` is a figure's width and height, in pixels.
    """
    if not isinstance(result, Result):
        raise InputError(f"A {type(result).__name__} cannot be saved. Give the result of an analysis.")
    saving.save(result, Path(path), part, overwrite, size)
