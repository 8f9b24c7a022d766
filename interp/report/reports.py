"""The report of a study, or of one run."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from interp import files
from interp.analysis import figures
from interp.analysis.diagnosis.verdict import explain
from interp.analysis.observation import observe
from interp.analysis.result import Result, readable, to_csv
from interp.model.transformer import Transformer
from interp.report import page, panels
from interp.runs.fitting import OnProgress, Progress
from interp.runs.run import Run
from interp.study import outcomes, overview, statistics
from interp.study.folder import StudyFolder
from interp.study.plan import Plan
from interp.study.statistics import CellSummary
from interp.study.workers import Failed, Workers
from interp.training.recipes import RunSpec, build_spec

# Every run gets its verdict. Figures take seconds and 100 kB a run, so a large study has them for its first seeds.
MOST_DETAILED = 48
_MOST_FIGURE_BYTES = 12_000_000
_NOT_TRAINED = "It has not finished training. Repeat `interp study` to resume it."


def write_study_report(
    folder: StudyFolder,
    plan: Plan,
    failures: Mapping[Path, str],
    pool: Workers,
    workers: int,
    progress: OnProgress,
    out: Path,
) -> Result:
    """Examine every finished run, then write results.csv and the page."""
    paths = {(cell.folder, seed): folder.job(cell, seed).folder for cell in plan.cells for seed in plan.seeds}
    detailed = {
        (cell.folder, seed)
        for cell in plan.cells[:MOST_DETAILED]
        for seed in plan.seeds[: max(1, MOST_DETAILED // len(plan.cells))]
    }
    tasks = {}
    for cell in plan.cells:
        baseline = plan.baseline_of(cell)
        for seed in plan.seeds:
            partner = paths[baseline.folder, seed] if baseline else None
            if paths[cell.folder, seed].finished:
                beside = partner.path if partner and partner.finished else None
                tasks[cell.folder, seed] = panels.Examination(
                    paths[cell.folder, seed].path, beside, (cell.folder, seed) in detailed
                )
    keys, examined = list(tasks), {}
    progress(Progress("analysing", 0, len(tasks)))
    for index, outcome in pool.map(list(tasks.values()), min(workers, max(1, len(tasks)))):
        examined[keys[index]] = outcome
        progress(Progress("analysing", len(examined), len(tasks)))

    rows: dict[str, list[dict[str, Any]]] = {cell.folder: [] for cell in plan.cells}
    curves, shown = {}, {}
    for cell in plan.cells:
        for seed in plan.seeds:
            path = paths[cell.folder, seed].path
            outcome, relative = (
                examined.get((cell.folder, seed), Failed(failures.get(path, _NOT_TRAINED))),
                path.relative_to(folder.path),
            )
            if isinstance(outcome, Failed):
                rows[cell.folder].append(
                    outcomes.row(cell, seed, relative, None, outcome.reason.replace(str(path), relative.as_posix()))
                )
            else:
                rows[cell.folder].append(outcomes.row(cell, seed, relative, outcome["measures"], None))
                curves[relative.as_posix()], shown[f"{cell.folder}/{seed}"] = (
                    outcome["curve"],
                    outcome["panel"],
                )

    summaries = statistics.summarise(plan, rows)
    result = overview.overview(plan, summaries, curves, {"report": str(out), "results": str(folder.results)})
    files.write_atomically(folder.results, to_csv(result.table))
    files.write_atomically(out, _study_page(plan, summaries, result, curves, _within_budget(shown)))
    return result


def _within_budget(shown: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    kept, spent = {}, 0
    for key, panel in shown.items():
        spent += len(page.compact(panel))
        kept[key] = (
            panel
            if spent <= _MOST_FIGURE_BYTES
            else {"cause": panel["cause"], "verdict": panel["verdict"][:2], "sum": None}
        )
    return kept


def _study_page(
    plan: Plan,
    summaries: Sequence[CellSummary],
    result: Result,
    curves: overview.Curves,
    shown: dict[str, Any],
) -> str:
    colours, groups = overview.colours(plan), overview.by_setting(summaries)
    settings = []
    for index, (label, own) in enumerate(groups.items()):
        charts = (
            [
                {
                    "caption": overview.BARS_CAPTION,
                    "figures": [panels.figure_data(overview.accuracy_bars(own, colours))],
                },
                {
                    "caption": overview.CURVES_CAPTION,
                    "figures": [panels.figure_data(overview.learning_curves(own, colours, curves))],
                },
            ]
            if index < MOST_DETAILED
            else []
        )
        variants = [
            {
                "name": s.cell.variant,
                "colour": colours[s.cell.variant],
                "id": s.cell.folder,
                "differences": s.differences,
            }
            | {"baseline": s.cell.baseline}
            for s in own
        ]
        examples = [panels.AVERAGE, *panels.example_problems(own[0].cell.spec.task.digits)]
        settings.append({"label": label, "charts": charts, "variants": variants, "examples": examples})

    swept = list(plan.cells[0].setting)
    data = {
        "switch": "Answer order" if swept == ["order"] else "Setting",
        "settings": settings,
        "seeds": plan.seeds,
        "panels": shown,
        "sections": panels.SECTIONS,
    }
    return page.render(
        "study.html",
        data,
        title=plan.name,
        plan=plan,
        groups={label: [_answer(summary, colours) for summary in own] for label, own in groups.items()},
        statistics=readable(result.tables["over_seeds"]),
        outcomes=[prediction["outcome"] for prediction in result.predictions],
        warnings=result.warnings,
        failed=result.failed,
        settings=_shared_settings([cell.spec for cell in plan.cells]),
        command=f"interp study {shlex.quote(plan.origin)}" if plan.origin else None,
    )


def _answer(summary: CellSummary, colours: dict[str, str]) -> dict[str, Any]:
    """A row of the first table. Its sentence is that of the first seed with the commonest cause."""
    cell, causes = summary.cell, summary.causes
    typical = next((row for row in summary.finished if row["cause"] == next(iter(causes))), None)
    return {
        "name": cell.variant,
        "colour": colours[cell.variant],
        "removes": cell.removes,
        "differences": summary.differences,
        "accuracy": summary.statistics()["accuracy"],
        "rows": summary.rows,
        "prediction": summary.prediction(),
        "causes": causes,
        "typical": typical,
        "improving": sum(bool(row["still_improving"]) for row in summary.finished),
    }


def _shared_settings(specs: Sequence[RunSpec]) -> dict[str, str]:
    fields = [spec.fields() for spec in specs]
    return {key: " / ".join(dict.fromkeys(str(own[key]) for own in fields)) for key in fields[0] if key != "seed"}


def _train_command(spec: RunSpec) -> str:
    fields = spec.fields()
    leading = {key: fields[key] for key in ("recipe", "digits", "order")}
    others = build_spec(leading, []).differences(spec.replace(seed=0))
    flags = [f"--{key} {value}" for key, value in (leading | {"seed": spec.seed}).items()]
    return " ".join(["interp train", *flags, *(f"--set {key}={str(new).lower()}" for key, (_, new) in others.items())])


def run_page(subject: Transformer) -> str:
    seen = observe(subject)
    variant: dict[str, Any] = {
        "name": subject.name,
        "colour": figures.MAIN,
        "id": "run",
        "differences": [],
        "baseline": None,
    }
    examples = [panels.AVERAGE, *panels.example_problems(subject.digits)]
    data = {
        "switch": "Setting",
        "settings": [{"label": "", "charts": [], "variants": [variant], "examples": examples}],
        "seeds": [0],
        "panels": {"run/0": panels.panel(subject, seen, explain(seen))},
        "sections": panels.SECTIONS,
    }
    if isinstance(subject, Run):
        settings, command = _shared_settings([subject.spec]), _train_command(subject.spec)
    else:
        settings, command = (
            {key: str(value) for key, value in (dict(subject.layout) | subject.config).items()},
            None,
        )
    return page.render("run.html", data, title=f"Inside {subject.name}", settings=settings, command=command)
