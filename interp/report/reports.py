"""Examine every finished run of a study, then write results.csv and the report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from interp import keeping
from interp.progress import OnProgress, Progress
from interp.report import contents
from interp.report.examination import Examination
from interp.study import overview, statistics
from interp.study.folder import StudyFolder, predictions_of
from interp.study.outcomes import Outcome, row
from interp.study.plan import Plan
from interp.study.statistics import CellSummary
from interp.study.workers import Failed, Workers
from interp.views.result import Result
from interp.views.tables import to_csv

# Every run gets its verdict. Figures take seconds a run, so a large study has them for its first seeds.
MOST_DETAILED = 48


@dataclass(frozen=True)
class StudyReport:
    """All that was found in a study's runs."""

    plan: Plan
    summaries: list[CellSummary]
    shown: contents.Panels

    def result(self, page: Path | None, table: Path | None, moves: Sequence[keeping.Move] = ()) -> Result:
        """`page` and `table` are where the report and the table of runs were written, if they were."""
        paths = {"report": str(page) if page else None, "results": str(table) if table else None}
        return overview.overview(self.plan, self.summaries, paths, moves)

    def page(self) -> str:
        return contents.study_page(self.plan, self.summaries, self.result(None, None), self.shown)

    def write_into(self, folder: StudyFolder, earlier_moves: Sequence[keeping.Move] = ()) -> Result:
        scored = {run["run"] for summary in self.summaries for run in summary.finished}
        drawn = {f"figures of {cell}/{seed}" for (cell, seed), panel in self.shown.items() if "sections" in panel}
        moves = [
            *earlier_moves,
            *keeping.write(folder.report, self.page(), scored | drawn | predictions_of(self.plan)),
            *keeping.write(folder.results, to_csv(self.result(None, None).table), scored),
        ]
        return self.result(folder.report, folder.results, moves)


def examine_study(
    folder: StudyFolder,
    plan: Plan,
    failures: Mapping[Path, str],
    pool: Workers,
    workers: int,
    progress: OnProgress,
    keep: bool = True,
) -> StudyReport:
    """Unless `keep` is false, each run's analysis is stored beside it for the next report."""
    examinations = [replace(task, keep=keep) for task, _ in _examinations(folder, plan)]
    examined: dict[Path, Any] = {task.path: stored for task in examinations if (stored := task.stored())}
    tasks = [task for task in examinations if task.path not in examined]
    progress(Progress("analysing", len(examined), len(examinations)))
    for index, outcome in pool.map(tasks, max(1, min(workers, len(tasks)))):
        examined[tasks[index].path] = outcome
        progress(Progress("analysing", len(examined), len(examinations)))

    outcomes: dict[str, list[Outcome]] = {cell.folder: [] for cell in plan.cells}
    shown = {}
    for cell in plan.cells:
        for seed in plan.seeds:
            path = folder.run(cell, seed).path
            run = path.relative_to(folder.path).as_posix()
            found = examined.get(path) or Failed(failures.get(path) or folder.run(cell, seed).why_unfinished())
            if isinstance(found, Failed):
                outcome = Outcome(row(cell, seed, run, {}, found.reason.replace(str(path), run)))
            else:
                measures = row(cell, seed, run, found["measures"], None)
                panel = shown[cell.folder, seed] = found["panel"]
                outcome = Outcome(
                    measures, found["curve"], found["links"], panel["gist"], "sections" in panel, found["traits"]
                )
            outcomes[cell.folder].append(outcome)
    return StudyReport(plan, statistics.summarise(plan, outcomes), shown)


def early_examinations(folder: StudyFolder, plan: Plan) -> Iterator[Examination | None]:
    """For a worker that has nothing to train: a finished run that is not yet examined, or None for now."""
    handed_out: set[Path] = set()
    while True:
        ready = [task for task, is_final in _examinations(folder, plan) if is_final and task.path not in handed_out]
        handed_out.update(task.path for task in ready)
        yield from (task for task in ready if task.stored() is None)
        if not ready:
            yield None


def _examinations(folder: StudyFolder, plan: Plan) -> Iterator[tuple[Examination, bool]]:
    """One for each finished run, and whether it is final: not if it waits for its baseline."""
    detailed_seeds = plan.seeds[: max(1, MOST_DETAILED // len(plan.cells))]
    for number, cell in enumerate(plan.cells):
        baseline = plan.baseline_of(cell)
        for seed in plan.seeds:
            run, detailed = folder.run(cell, seed), number < MOST_DETAILED and seed in detailed_seeds
            partner = folder.run(baseline, seed) if baseline and detailed else None
            if run.finished:
                is_final = partner is None or partner.finished
                compared = folder.job(baseline, seed) if baseline and partner and is_final else None
                yield Examination(folder.job(cell, seed), compared, detailed), is_final
