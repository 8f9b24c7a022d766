"""What the report of a study, or of one run, says."""

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Any

from interp.report import answer, page, panels
from interp.study import overview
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

Panels = dict[str, dict[str, Any]]  # by "cell folder/seed"


def study_page(plan: Plan, summaries: Sequence[CellSummary], result: Result, shown: Panels) -> str:
    colours, settings, compared = overview.colours(plan), [], dict(shown)
    for index, (label, group) in enumerate(overview.by_setting(summaries).items()):
        variants = []
        for summary in group:
            cell, baseline = summary.cell, plan.baseline_of(summary.cell)
            variants.append(
                _variant(cell.folder, cell.marked_name, colours[cell.variant])
                | {"baseline": baseline and baseline.folder, "differences": summary.differences, "aids": cell.aids}
                | {"answer": answer.row(summary, summaries), "errors": [run["error"] for run in summary.rows]}
            )
            for seed in plan.seeds if baseline and baseline.spec.task == cell.spec.task else ():
                own, theirs = f"{cell.folder}/{seed}", f"{baseline and baseline.folder}/{seed}"
                if own in shown and theirs in shown:
                    compared[own] = panels.beside_baseline(shown[own], shown[theirs])
        charts = panels.charts(result, overview.charts(group, colours, {}) if index < _MOST_SETTINGS_DRAWN else [])
        settings.append(_setting(label, group[0].cell.spec.task.digits, variants, charts))
    switch = "order" if list(plan.cells[0].setting) == ["order"] else "setting"
    return page.render(
        "study.html",
        _script_data(switch, settings, plan.seeds, _within_budget(compared, plan.seeds)),
        title=plan.name,
        plan=plan,
        has_sweep=len(settings) > 1,
        statistics=readable(result.tables["over_seeds"]),
        runs=readable(result.table[_RUN_COLUMNS].assign(variant=[s.cell.label for s in summaries for _ in s.rows])),
        outcomes=Counter(sorted((prediction["outcome"] for prediction in result.predictions), key=OUTCOMES.index)),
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
    setting = _setting("", subject.digits, [_variant("run", subject.name, figures.MAIN)], [])
    panel = panels.panel(subject, *panels.judge(subject), panels.try_lengths(subject))
    settings: dict[str, Any] = {"digits": subject.digits}
    if isinstance(subject, Run):
        settings = _shared_settings([subject.spec])
    elif isinstance(subject, Network):
        settings = dict(subject.layout) | subject.config
    return page.render(
        "run.html",
        _script_data(None, [setting], [0], {"run/0": panel}),
        title=f"Inside {subject.name}",
        settings=settings,
        command=_train_command(subject.spec) if isinstance(subject, Run) and not subject.edited else None,
    )


def _script_data(switch: str | None, settings: list[dict[str, Any]], seeds: list[int], shown: Panels) -> dict[str, Any]:
    """`switch` is the address's key for the setting; None for one model alone."""
    words = {"sections": panels.SECTIONS, "causes": glossary.CAUSES, "terms": glossary.TERMS, "roles": STYLES}
    return {"switch": switch, "settings": settings, "seeds": seeds, "panels": shown, **words}


def _setting(label: str, digits: int, variants: list[dict[str, Any]], charts: list[dict[str, Any]]) -> dict[str, Any]:
    examples = [panels.AVERAGE, *panels.example_problems(digits)]
    return {"label": label, "charts": charts, "variants": variants, "examples": examples}


def _variant(key: str, name: str, colour: str) -> dict[str, Any]:
    return {"id": key, "name": name, "colour": colour, "baseline": None, "differences": [], "aids": False}


def _within_budget(shown: Panels, seeds: list[int]) -> Panels:
    """The first seeds keep their figures, for every variant."""
    kept, spent, rank = {}, 0, {str(seed): place for place, seed in enumerate(seeds)}
    for key in sorted(shown, key=lambda key: rank[key.rpartition("/")[2]]):
        spent += len(page.compact(shown[key]))
        brief = {name: shown[key][name] for name in ("cause", "headline", "accuracy", "sum")}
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
