"""What the report of a study, or of one run, says."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from interp.model.hooked import function_config
from interp.report import charts, overview, page, panels, stories, wording
from interp.results import figures
from interp.results.phrases import capitalised
from interp.results.result import which_model
from interp.results.section import Table
from interp.results.tables import readable
from interp.study.measuring import Measured
from interp.study.plan import Cell, Plan, as_setting
from interp.study.statistics import CellSummary, Outcome, by_setting
from interp.subjects.ladder import Adder
from interp.subjects.networks.network import Network
from interp.subjects.networks.run import Run
from interp.task.arithmetic.layout import ArithmeticLayout
from interp.task.protocol import Task
from interp.task.text.layout import TextLayout
from interp.task.text.spec import TextSpec
from interp.task.words import Words
from interp.training.recipes import RunSpec, build_spec
from interp.training.settings import LEADING, ONLY_IN_ARITHMETIC

_MOST_FIGURE_BYTES = 12_000_000
_MOST_SETTINGS_DRAWN = 12
_GO_WITHOUT_SAYING = (("task", "addition"), ("operation", "add"), ("base", 10))

Panels = dict[tuple[str, int], Mapping[str, Any]]  # by the cell's folder and the seed


def study_page(plan: Plan, summaries: Sequence[CellSummary]) -> str:
    words, palette, groups = overview.words_of_study(plan), charts.colours(plan), by_setting(summaries)
    settings = [
        {"label": label, "variants": [_study_variant(summary, palette) for summary in group]}
        for label, group in groups.items()
    ]
    drawn, told = _charts(summaries, palette, words), stories.stories(summaries, palette)
    switch = next((key for key in ("order", "task") if list(plan.cells[0].setting) == [key]), "setting")
    tables, shown = overview.tables(summaries, words), [*plan.cells[0].setting, "seed", "free_running", "verdict"]
    tables["runs"] = Table("Every run", tables["runs"].rows[["variant", *shown]], names={"free_running": "accuracy"})
    return page.render(
        "study.html",
        _script_data(switch, settings, plan.seeds, _within_budget(plan, _panels(summaries)), told) | {"charts": drawn},
        words,
        title=plan.name,
        plan=plan,
        what_is_read=wording.what_is_read([cell.task for cell in plan.cells], words),
        has_arithmetic=any(not isinstance(cell.spec.task, TextSpec) for cell in plan.cells),
        stories=told,
        drawn=drawn,
        needs_explained=overview.NEEDS_EXPLAINED,
        tables={name: readable(table, words) for name, table in tables.items()},
        conclusions=overview.conclusions(summaries),
        warnings=overview.warnings(plan, summaries),
        failed=[(each.cell.label, run.row["seed"], why) for each in summaries for run, why in _setbacks(each) if why],
        settings=_settings_of_a_study(plan),
        command=f"interp study {shlex.quote(plan.origin)}" if plan.origin else None,
        how_it_was_made="This study was defined in Python. The file study.json in its folder holds every run's spec.",
    )


def run_page(measured: Measured) -> str:
    """Laid out as a study of one variant and one seed."""
    subject = measured.adder
    setting = {"label": "", "variants": [_variant("run", subject.name, figures.MAIN, subject.task)]}
    story = {"id": "story-1", "name": subject.name, "is_a_control": False, "typical": {"setting": 0, "seed": 0}}
    return page.render(
        "run.html",
        _script_data(None, [setting], [0], {("run", 0): panels.panel(measured)}, [story]),
        subject.words,
        title=f"Inside {subject.name}",
        about=which_model(subject),
        settings=_settings_of_a_model(subject),
        command=_train_command(subject) if isinstance(subject, Run) else None,
        how_it_was_made="No one command makes this model again.",
    )


def _script_data(
    switch: str | None, settings: list[Any], seeds: list[int], shown: Panels, told: list[dict[str, Any]]
) -> dict[str, Any]:
    """`switch` is the address's key for the setting; None for one model alone."""
    commonest_setting = Counter(story["typical"]["setting"] for story in told).most_common(1)[0][0]
    return {
        "switch": switch,
        "settings": settings,
        "seeds": seeds,
        "panels": {f"{folder}/{seed}": panel for (folder, seed), panel in shown.items()},
        "stories": [{key: story[key] for key in ("id", "name", "typical", "is_a_control")} for story in told],
        "playground": {"setting": commonest_setting, "seed": 0},
        "charts": {},
    }


def _variant(key: str, name: str, colour: str, task: Task) -> dict[str, Any]:
    examples = [f"the average over many {task.words.problem}s", *task.examples]
    return {"id": key, "name": name, "colour": colour, "examples": examples, "baseline": None, "aids": False}


def _study_variant(summary: CellSummary, palette: charts.Palette) -> dict[str, Any]:
    cell = summary.cell
    return _variant(cell.folder, cell.marked_name, palette[cell.variant], cell.task) | {
        "baseline": summary.baseline and summary.baseline.cell.folder,
        "aids": cell.aids,
        "runs": [{"folder": run.row["run"], "error": why} for run, why in _setbacks(summary)],
    }


def _setbacks(summary: CellSummary) -> Iterator[tuple[Outcome, str]]:
    """Each run, with why it has no panel, if it has none. The error itself may hold a path, so it is not shown."""
    for run in summary.outcomes:
        stage = run.row["stopped_at"]
        yield run, run.why_unfinished or (f"{capitalised(stories.SETBACKS[stage])}." if stage else "")


def _charts(summaries: Sequence[CellSummary], palette: charts.Palette, words: Words) -> dict[str, list[Any]]:
    """By the id of the element that holds them."""
    drawn = defaultdict[str, list[Any]](list)
    for group in list(by_setting(summaries).values())[:_MOST_SETTINGS_DRAWN]:
        for section, own in charts.at_one_setting(group, palette).items():
            drawn[f"{section}-charts"] += page.charts(own, own, words)
    swept = charts.sweep_charts(summaries, words)
    for holder, measures in (("sweep-charts", charts.OF_ANSWERS), ("sweep-inside-charts", charts.OF_THE_INSIDE)):
        shown = [key for key in swept if swept[key].is_shown and key.startswith(measures)]
        drawn[holder] = page.charts(swept, shown, words)
    return {holder: own for holder, own in drawn.items() if own}


def _panels(summaries: Sequence[CellSummary]) -> Panels:
    shown: Panels = {}
    for summary in summaries:
        folder = summary.cell.folder
        shown |= {(folder, outcome.row["seed"]): outcome.panel for outcome in summary.outcomes if outcome.panel}
        for own, theirs in summary.beside_baseline():
            shown[folder, own.row["seed"]] = panels.beside_baseline(own, theirs, summary.cell.words)
    return shown


def _within_budget(plan: Plan, shown: Panels) -> Panels:
    """The first seeds keep their figures, for every variant."""
    kept: Panels = {}
    spent = 0
    for key in [(cell.folder, seed) for seed in plan.seeds for cell in plan.cells if (cell.folder, seed) in shown]:
        spent += len(page.compact(shown[key]))
        brief = {name: shown[key][name] for name in ("words", "claim", "sum", "story")}
        kept[key] = shown[key] if spent <= _MOST_FIGURE_BYTES else brief | {"verdict": shown[key]["verdict"][:1]}
    return kept


def _train_command(run: Run) -> str | None:
    if (
        run.edited
        or run.has_code
        or (spec := run.spec).init
        or (isinstance(spec.task, TextSpec) and not spec.task.is_example)
    ):
        return None
    fields = spec.fields()
    leading = {key: fields[key] for key in LEADING if key in fields}
    others = build_spec(leading, []).differences(spec.replace(seed=0))
    frozen = [f"--freeze {shlex.quote(pattern)}" for pattern in others.pop("freeze", ((), ()))[1]]
    given = {key: value for key, value in leading.items() if (key, value) not in _GO_WITHOUT_SAYING}
    flags = [f"--{key} {value}" for key, value in (given | {"seed": spec.seed}).items()]
    settings = [f"--set {shlex.quote(f'{key}={new}'.lower())}" for key, (_, new) in others.items()]
    return " ".join(["interp train", *flags, *frozen, *settings])


@dataclass(frozen=True)
class Listed:
    """The settings that a page lists. They come from the specs, so nothing else in a study file can reach a page."""

    shared: Mapping[str, Any]  # what every run has
    varied: Mapping[str, str] = field(default_factory=dict)  # the seeds, and the values of each swept setting
    variants: pd.DataFrame = field(default_factory=pd.DataFrame)  # what each variant has of its own


def _settings_of_a_model(subject: Adder) -> Listed:
    if isinstance(subject, Run):
        return Listed(_shared([subject.spec]))
    if isinstance(subject, Network):  # The rest of a config names the model, perhaps by its path.
        layout = subject.layout
        tokens = layout.ids if isinstance(layout, TextLayout) else dict(ArithmeticLayout.only(layout))
        return Listed(tokens | function_config(subject.config))
    return Listed({"digits": subject.digits})


def _settings_of_a_study(plan: Plan) -> Listed:
    """The cells that a rescue adds are described in the section on rescues."""
    cells = [cell for cell in plan.cells if not cell.aids]
    shared = _shared([cell.spec for cell in cells])
    swept = {key: _distinct([cell.setting[key] for cell in cells]) for key in cells[0].setting}
    own = [key for key in _keys([cell.spec for cell in cells]) if key not in shared | swept]
    rows = [
        _own_settings([cell for cell in cells if cell.variant == name], own)
        for name in dict.fromkeys(cell.variant for cell in cells)
    ]
    return Listed(shared, {"seeds": _distinct(plan.seeds), **swept}, pd.DataFrame(rows))


def _own_settings(cells: Sequence[Cell], keys: Sequence[str]) -> dict[str, str]:
    """A value may follow from a swept one, as the steps do from the digits, and then each is listed."""
    first = cells[0]
    about = {"variant": first.variant, "compared with": first.baseline, "ablations": ", ".join(first.ablations)}
    settings = {key: _distinct([_fields(cell.spec).get(key) for cell in cells]) for key in keys}
    return {heading: text or "–" for heading, text in about.items()} | settings


def _fields(spec: RunSpec) -> dict[str, Any]:
    unused = ONLY_IN_ARITHMETIC if isinstance(spec.task, TextSpec) else ()
    fields = spec.fields() | {"edits": tuple(edit.name for edit in spec.model.edits)}
    return {key: value for key, value in fields.items() if key not in unused}


def _keys(specs: Sequence[RunSpec]) -> list[str]:
    """Those that some spec has a value for."""
    keys = dict.fromkeys(key for spec in specs for key, value in _fields(spec).items() if value not in (None, ()))
    return [key for key in keys if key != "seed"]


def _shared(specs: Sequence[RunSpec]) -> dict[str, str]:
    first, *others = (_fields(spec) for spec in specs)
    alike = [key for key in _keys(specs) if all(other.get(key) == first.get(key) for other in others)]
    return {key: _distinct([first[key]]) for key in alike}


def _distinct(values: Sequence[Any]) -> str:
    return ", ".join(dict.fromkeys("none" if value is None else str(as_setting(value)) for value in values))
