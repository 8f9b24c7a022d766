"""What the report of a study, or of one run, says."""

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Any

from interp.analysis.circuits.comparison import overlap
from interp.report import answer, page, panels
from interp.study import overview
from interp.study.outcomes import Measured
from interp.study.plan import Plan
from interp.study.predictions import OUTCOMES
from interp.study.statistics import CellSummary
from interp.subjects.ladder import Adder
from interp.subjects.networks.network import Network
from interp.subjects.networks.run import Run
from interp.training.recipes import RunSpec, build_spec
from interp.views import figures, glossary
from interp.views.circuit_diagram import STYLES
from interp.views.result import Result
from interp.views.tables import readable

_MOST_FIGURE_BYTES = 12_000_000
_MOST_SETTINGS_DRAWN = 48
_RUN_COLUMNS = ["variant", "seed", "free_running", "teacher_forced", "cause"]

Panels = dict[tuple[str, int], panels.Panel]  # by the cell's folder and the seed


def study_page(plan: Plan, summaries: Sequence[CellSummary], result: Result, shown: Panels) -> str:
    colours, settings = overview.colours(plan), []
    for index, (label, group) in enumerate(overview.by_setting(summaries).items()):
        variants = [
            _variant(summary.cell.folder, summary.cell.marked_name, colours[summary.cell.variant])
            | {"baseline": summary.baseline and summary.baseline.cell.folder, "differences": summary.differences}
            | {"aids": summary.cell.aids, "answer": answer.row(summary, summaries)}
            | {"errors": [outcome.row["error"] for outcome in summary.outcomes]}
            for summary in group
        ]
        sections = overview.charts(group, colours) if index < _MOST_SETTINGS_DRAWN else {}
        charts = {section: page.charts(result, names) for section, names in sections.items()}
        settings.append(_setting(label, group[0].cell.spec.task.digits, variants, charts))
    compared = shown | _beside_baselines(plan, summaries, shown)
    switch = "order" if list(plan.cells[0].setting) == ["order"] else "setting"
    return page.render(
        "study.html",
        _script_data(switch, settings, plan.seeds, _within_budget(plan, compared)),
        title=plan.name,
        plan=plan,
        has_sweep=len(settings) > 1,
        statistics=readable(result.tables["over_seeds"]),
        runs=readable(result.table[_RUN_COLUMNS].assign(variant=[s.cell.label for s in summaries for _ in s.outcomes])),
        outcomes=Counter(sorted((prediction["outcome"] for prediction in result.predictions), key=OUTCOMES.index)),
        shared=readable(result.tables["shared"]),
        rescues=readable(result.tables["rescues"]),
        lengths=readable(result.tables["lengths"]),
        conclusions=[found["conclusion"] for found in result.rescues],
        warnings=result.warnings,
        failed=result.failed,
        settings=_shared_settings([cell.spec for cell in plan.cells]),
        command=f"interp study {shlex.quote(plan.origin)}" if plan.origin else None,
    )


def run_page(subject: Adder) -> str:
    """Laid out as a study of one variant and one seed."""
    setting = _setting("", subject.digits, [_variant("run", subject.name, figures.MAIN)], {})
    settings: dict[str, Any] = {"digits": subject.digits}
    if isinstance(subject, Run):
        settings = _shared_settings([subject.spec])
    elif isinstance(subject, Network):
        settings = dict(subject.layout) | subject.config
    return page.render(
        "run.html",
        _script_data(None, [setting], [0], {("run", 0): panels.full_panel(Measured(subject))}),
        title=f"Inside {subject.name}",
        settings=settings,
        command=_train_command(subject.spec) if isinstance(subject, Run) and not subject.edited else None,
    )


def _script_data(switch: str | None, settings: list[dict[str, Any]], seeds: list[int], shown: Panels) -> dict[str, Any]:
    """`switch` is the address's key for the setting; None for one model alone."""
    words = {"sections": panels.SECTIONS, "causes": glossary.CAUSES, "terms": glossary.TERMS, "roles": STYLES}
    by_run = {f"{folder}/{seed}": panel for (folder, seed), panel in shown.items()}
    return {"switch": switch, "settings": settings, "seeds": seeds, "panels": by_run, **words}


def _setting(label: str, digits: int, variants: list[dict[str, Any]], charts: dict[str, Any]) -> dict[str, Any]:
    examples = [panels.AVERAGE, *panels.example_problems(digits)]
    return {"label": label, "charts": charts, "variants": variants, "examples": examples}


def _variant(key: str, name: str, colour: str) -> dict[str, Any]:
    return {"id": key, "name": name, "colour": colour, "baseline": None, "differences": [], "aids": False}


def _beside_baselines(plan: Plan, summaries: Sequence[CellSummary], shown: Panels) -> Panels:
    """New panels for the runs whose circuit can be compared with their baseline's on the same seed."""
    compared = {}
    for summary in summaries:
        baseline = summary.baseline
        if baseline is None or baseline.cell.spec.task != summary.cell.spec.task:
            continue
        for seed, own, theirs in zip(plan.seeds, summary.outcomes, baseline.outcomes, strict=True):
            if own.links and theirs.links:
                key, shared = (summary.cell.folder, seed), overlap(own.links, theirs.links)
                compared[key] = panels.beside_baseline(shown[key], shown[baseline.cell.folder, seed], shared)
    return compared


def _within_budget(plan: Plan, shown: Panels) -> Panels:
    """The first seeds keep their figures, for every variant."""
    kept, spent = {}, 0
    for key in [(cell.folder, seed) for seed in plan.seeds for cell in plan.cells if (cell.folder, seed) in shown]:
        spent += len(page.compact(shown[key]))
        brief = {name: shown[key][name] for name in ("cause", "headline", "accuracy", "all_right", "sum")}
        kept[key] = shown[key] if spent <= _MOST_FIGURE_BYTES else brief | {"verdict": shown[key]["verdict"][:2]}
    return kept


def _shared_settings(specs: Sequence[RunSpec]) -> dict[str, str]:
    fields = [spec.fields() for spec in specs]
    keys = [key for key in fields[0] if key != "seed" and any(values[key] is not None for values in fields)]
    return {key: " / ".join(dict.fromkeys(str(values[key]) for values in fields)) for key in keys}


def _train_command(spec: RunSpec) -> str:
    fields = spec.fields()
    leading = {key: fields[key] for key in ("recipe", "digits", "order")}
    others = build_spec(leading, []).differences(spec.replace(seed=0))
    flags = [f"--{key} {value}" for key, value in (leading | {"seed": spec.seed}).items()]
    return " ".join(["interp train", *flags, *(f"--set {key}={str(new).lower()}" for key, (_, new) in others.items())])
