"""Everything that the report shows about one run, as plain data that the page's script lays out."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plotly.graph_objects import Figure

from interp.analysis import attention, breakdown, directions, learning, lesions, patching, probes
from interp.analysis.diagnosis.verdict import explain
from interp.analysis.influence import influence
from interp.analysis.observation import Observation, observe
from interp.analysis.pairs import choose_column
from interp.analysis.result import Result, plain
from interp.model.spec import ModelSpec
from interp.model.transformer import Transformer
from interp.runs.run import Run, open_run
from interp.study import outcomes
from interp.task.marking import mark
from interp.task.problems import Problems

AVERAGE = "average"
# Longer problems are probed at the patched column only.
_PROBE_ALL_COLUMNS_UP_TO = 5
_MOST_HEADS = 16

# The evidence that decides each verdict, which the page shows first.
_LEADING = {
    "future-leak": ("attention", "patching"),
    "order-blind": ("influence", "attention"),
    "column-mixup": ("influence", "attention"),
    "unlearned-column": ("columns", "attention", "influence"),
    "carry": ("depth", "columns", "patching"),
    "malformed": ("depth",),
}
SECTIONS = {
    "attention": "Attention",
    "depth": "Carry depth",
    "columns": "Columns",
    "influence": "Which digits matter",
    "probes": "Probes and their controls",
    "patching": "Patching",
    "learning": "Learning over time",
}


def _figure_data(figure: Figure) -> dict[str, Any]:
    return json.loads(figure.to_json())


def charts(result: Result, names: Iterable[str]) -> list[dict[str, Any]]:
    """Those of the named figures that the result has."""
    captions = result.captions
    return [
        {"key": name, "caption": captions[name], "figures": [_figure_data(result.figure(name))]}
        for name in names
        if name in captions
    ]


def _section(result: Result, *names: str, notes: slice = slice(0)) -> dict[str, list[Any]]:
    return {"notes": result.summary[notes], "charts": charts(result, names)}


def _joined(*sections: dict[str, list[Any]]) -> dict[str, list[Any]]:
    return {part: [item for section in sections for item in section[part]] for part in ("notes", "charts")}


def example_problems(digits: int) -> list[str]:
    """No carry, a carry in every column, and one carry through them all."""
    return [
        f"{'1' * digits}+{'1' * digits}",
        f"{('587' * digits)[:digits]}+{('765' * digits)[:digits]}",
        f"{'9' * digits}+{1:0{digits}}",
    ]


def _examples(subject: Transformer, average: Result) -> dict[str, Any]:
    examples = {}
    for text in (AVERAGE, *example_problems(subject.digits)):
        result, worked = average, None
        if text != AVERAGE:
            problem = Problems.parse([text], subject.digits)
            result, worked = (
                attention.attention_map(subject, text),
                mark(problem, subject.answer(problem), subject.order).worked(0),
            )
        heads = attention.head_figures(result, subject.layout)
        caption = result.captions["attention"] + f" The first {_MOST_HEADS} heads are shown." * (
            len(heads) > _MOST_HEADS
        )
        examples[text] = {
            "sum": worked,
            "key": "maps",
            "caption": caption,
            "figures": [_figure_data(f) for f in heads[:_MOST_HEADS]],
        }
    return examples


def panel(subject: Transformer, seen: Observation, verdict: Result, detailed: bool = True) -> dict[str, Any]:
    errors = breakdown.carry_breakdown(seen)
    typical = [own for own in errors.wrong_sums if own["column"] in verdict.columns] or errors.wrong_sums
    brief = {"cause": verdict.cause, "verdict": verdict.summary, "sum": typical[len(typical) // 2] if typical else None}
    if not detailed:
        return brief
    column, average = choose_column(subject.digits, None), attention.attention_map(subject)
    probed = probes.probe(subject, ["carry-in"], None if subject.digits <= _PROBE_ALL_COLUMNS_UP_TO else [column])
    sections = {
        "attention": _section(average, "alignment", notes=slice(1, None)),
        "depth": _section(errors, "depth", "errors", notes=slice(1, -1)),
        "columns": _section(errors, "column"),
        "influence": _section(influence(subject), "influence", notes=slice(None)),
        "probes": _section(probed, "carry-in", "carry-in-sum-9", notes=slice(-1)),
        "patching": _joined(
            _section(patching.patch(subject), "denoising", notes=slice(None)),
            _section(directions.swap_direction(subject), "direction", notes=slice(None)),
        ),
    }
    if isinstance(subject, Run):
        sections["learning"] = _section(learning.timeline(subject), "columns", "alignment", notes=slice(-1))
    leading = _LEADING.get(verdict.cause, ())
    return brief | {"sections": sections, "leading": leading, "examples": _examples(subject, average)}


def _removed_part(baseline: ModelSpec, variant: ModelSpec) -> str | None:
    """The lesion that takes from the trained baseline just what the variant was trained without."""
    if variant == baseline.replace(positions="none") and baseline.positions == "learned":
        return "pos"
    if variant == baseline.replace(mlp=False) and baseline.mlp:
        return "MLP"
    if variant == baseline.replace(layers=variant.layers) and variant.layers < baseline.layers:
        return "+".join(f"L{layer}" for layer in range(variant.layers, baseline.layers))
    return None


def _lesion_note(run: Run, baseline: Transformer) -> list[str]:
    if not isinstance(baseline, Run) or baseline.spec.task != run.spec.task:
        return []
    part = _removed_part(baseline.spec.model, run.spec.model)
    return [lesions.versus_retraining(baseline, part, run)] if part else []


@dataclass(frozen=True)
class Examination:
    """A worker's task: one run of a study, measured for results.csv and drawn for the report."""

    path: Path
    baseline: Path | None
    detailed: bool

    def __call__(self, *_: object) -> dict[str, Any]:
        run = open_run(self.path)
        assert isinstance(run, Run)
        seen = observe(run)
        verdict = explain(seen)
        shown = panel(run, seen, verdict, self.detailed)
        if self.detailed and self.baseline:
            shown["verdict"] = [*shown["verdict"], *_lesion_note(run, open_run(self.baseline))]
        curve = (run.history["step"].tolist(), run.history["free_running"].tolist())
        return {"measures": plain(outcomes.measure(run, seen, verdict)), "curve": curve, "panel": plain(shown)}
