"""What a cell's seeds say together."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median_high
from typing import Any

from interp.analyses.comparison.measure import Outline, most_alike
from interp.analyses.rescue.measure import Rescue
from interp.analyses.rescue.measure import judge as judge_rescue
from interp.analyses.timeline.measure import LEARNED
from interp.runs.folder import RescueRecord
from interp.stats import Share, mean_of
from interp.study.plan import Cell, Plan, as_setting
from interp.study.predictions import Judgement, Row, judge

_KINDS_OF_TRAIT = ("programs", "formulas", "variables", "periods")


@dataclass(frozen=True)
class Outcome:
    """One run of a study. A failed run has only its row, and a run that was only scored has its curve too."""

    row: dict[str, Any]  # of results.csv
    curve: Sequence[Sequence[float]] = ()  # the log steps, and the free-running accuracy at each
    circuit: Outline | None = None  # if one was found
    gist: str = ""  # what it does, in a few words
    wider_gist: str = ""  # the same, or a more general one that follows from it
    gist_terms: Sequence[str] = ()  # the meaning of each term in its gist
    traits: Mapping[str, Sequence[str] | None] = field(default_factory=dict)  # by kind; None if that was not tested
    panel: Mapping[str, Any] = field(default_factory=dict)  # its part of the report
    why_unfinished: str = ""

    @property
    def links(self) -> list[str]:
        return self.circuit["links"] if self.circuit else []


@dataclass(frozen=True)
class CellSummary:
    cell: Cell
    outcomes: Sequence[Outcome]  # one per seed, failed runs too
    baseline: "CellSummary | None"
    rescue: Rescue | None

    @property
    def finished(self) -> list[Row]:
        """The runs that have scores, which a run keeps if its analysis fails."""
        return [outcome.row for outcome in self.outcomes if outcome.row["free_running"] is not None]

    @property
    def is_scored_by_length(self) -> bool:
        return self.cell.spec.task.has_several_lengths and bool(self.finished)

    def values(self, measure: str) -> list[Any]:
        """Of the runs that have one."""
        return [row[measure] for row in self.finished if row.get(measure) is not None]

    def over_seeds(self, measure: str) -> dict[str, float]:
        """Its mean, with an interval that stays within what is possible."""
        values = self.values(measure)
        least, most = (-1, self.cell.spec.task.digits) if measure == "handles_depth" else (0, 1)
        mean = mean_of(values)
        return {"seeds": len(values), "mean": mean.value, "low": max(mean.low, least), "high": min(mean.high, most)}

    def mean(self, measure: str) -> float:
        return fmean(self.values(measure) or [math.nan])

    @property
    def alike(self) -> list[list[Outcome]]:
        """Its judged runs, grouped by what they do in general. The largest group comes first."""
        counts = Counter(outcome.wider_gist for outcome in self.outcomes if outcome.gist)
        return [[run for run in self.outcomes if run.wider_gist == gist] for gist, _ in counts.most_common()]

    @property
    def removes(self) -> list[str]:
        """The parts that it lacks, and that any baseline has."""
        return [part for part in self.cell.removes if not self.baseline or part not in self.baseline.cell.removes]

    @property
    def differences(self) -> list[str]:
        """Exactly what differs from the baseline's spec."""
        changed = self.baseline.cell.spec.differences(self.cell.spec) if self.baseline else {}
        return [f"{key}: {as_setting(old)} → {as_setting(new)}" for key, (old, new) in changed.items()]

    @property
    def shared(self) -> dict[str, dict[str, Any]]:
        """For each kind of trait, on how many seeds it was `tested`, and on how many of those each was `found`."""
        by_kind = {}
        for kind in _KINDS_OF_TRAIT:
            tested = [traits for outcome in self.outcomes if (traits := outcome.traits.get(kind)) is not None]
            counts = Counter(trait for traits in tested for trait in dict.fromkeys(traits))
            by_kind[kind] = {"tested": len(tested), "found": dict(counts.most_common())}
        return by_kind

    def beside_baseline(self) -> Iterator[tuple[Outcome, Outcome]]:
        """Each run whose circuit can be compared with that of its baseline's same seed, and that run."""
        if self.baseline and self.baseline.cell.spec.task == self.cell.spec.task:
            for own, theirs in zip(self.outcomes, self.baseline.outcomes, strict=True):
                if own.links and theirs.links:
                    yield own, theirs

    def statistics(self) -> dict[str, Any]:
        accuracy = _accuracy_by_seed(self.outcomes)
        succeeded = Share(sum(value >= LEARNED for value in accuracy.values()), len(accuracy))
        # A seed's two runs share their initial weights and batches, so they are compared in pairs.
        theirs = self.baseline.finished if self.baseline else []
        gaps = [accuracy[row["seed"]] - row["free_running"] for row in theirs if row["seed"] in accuracy]
        gap = mean_of(gaps)
        # The history is scored on few problems, so the final test decides whether a run got there at all.
        steps = [
            (row["steps_to_99"] or self.cell.spec.training.steps) if row["free_running"] >= LEARNED else math.inf
            for row in self.finished
        ]
        middle = median_high(steps or [math.inf])
        circuits = [outcome.links for outcome in self.outcomes if outcome.links]
        return {
            "variant": self.cell.variant,
            "setting": self.cell.setting,
            "seeds": len(self.outcomes),
            "failed": len(self.outcomes) - len(accuracy),
            "accuracies": list(accuracy.values()),
            "accuracy": self.mean("free_running"),
            "teacher_forced": self.mean("teacher_forced"),
            "succeeded": succeeded.hits,
            "succeeded_interval": [succeeded.low, succeeded.high],
            "difference": gap.value,
            "difference_interval": [max(gap.low, -1.0), min(gap.high, 1.0)],
            "median_steps_to_99": middle if middle < math.inf else None,
            "causes": dict(Counter(row["cause"] for row in self.finished if row["cause"]).most_common()),
            "circuits": len(circuits),
            "share_a_circuit": most_alike(circuits),
            "shared": self.shared,
            "differences": self.differences,
        }

    def predictions(self) -> list[Judgement]:
        return [judge(expect, self.finished, len(self.outcomes), self.rescue) for expect in self.cell.expect]


def _accuracy_by_seed(outcomes: Sequence[Outcome]) -> dict[int, float]:
    rows = [outcome.row for outcome in outcomes]
    return {row["seed"]: row["free_running"] for row in rows if row["free_running"] is not None}


def paired(plan: Plan, cell: Cell, accuracies: Mapping[str, Mapping[int, float]]) -> RescueRecord | None:
    """`accuracies` are by each cell's folder, then by seed. A seed counts only if it finished with every aid."""
    unaided = accuracies[cell.folder]
    aided = {str(other.spec.model.hint): accuracies[other.folder] for other in plan.aids_of(cell)}
    seeds = [seed for seed in unaided if all(seed in by_seed for by_seed in aided.values())]
    if not seeds or not aided:
        return None
    hinted = {hint: [by_seed[seed] for seed in seeds] for hint, by_seed in aided.items()}
    longer, alone = hinted.pop("none"), [unaided[seed] for seed in seeds]  # The longer run has no hint.
    return RescueRecord(spec=cell.spec, seeds=seeds, unaided=alone, longer=longer, hinted=hinted)


def summarise(plan: Plan, outcomes: Mapping[str, Sequence[Outcome]]) -> list[CellSummary]:
    """`outcomes` holds each cell's runs, by the cell's folder."""
    accuracies = {folder: _accuracy_by_seed(runs) for folder, runs in outcomes.items()}

    def summary(cell: Cell, baseline: Cell | None) -> CellSummary:
        record = paired(plan, cell, accuracies)
        rescue = judge_rescue(record.unaided, record.hinted, record.longer) if record else None
        return CellSummary(cell, outcomes[cell.folder], summary(baseline, None) if baseline else None, rescue)

    return [summary(cell, plan.baseline_of(cell)) for cell in plan.cells]


def by_setting(summaries: Sequence[CellSummary]) -> dict[str, list[CellSummary]]:
    groups: dict[str, list[CellSummary]] = {}
    for summary in summaries:
        groups.setdefault(summary.cell.setting_label, []).append(summary)
    return groups
