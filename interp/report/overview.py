"""A whole study as one result: its sentences, its tables and its figures."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from interp import keeping
from interp.analyses.rescue import show as rescue
from interp.analyses.timeline.measure import LEARNED
from interp.local import Local
from interp.report import charts, panels, stories
from interp.report.stories import SETBACKS
from interp.results.glossary import with_terms
from interp.results.phrases import counted, percent, percents, points
from interp.results.result import Result, shared_words, too_few
from interp.results.section import Chart, Section, Table
from interp.stats import Share
from interp.study.folder import StudyFolder
from interp.study.plan import Plan
from interp.study.predictions import Row
from interp.study.statistics import CellSummary, by_setting
from interp.task.text.spec import TextSpec
from interp.task.words import Words, joined

_MOST_LISTED, _MOST_TRAITS = 10, 8
# With fewer seeds, even a unanimous result leaves the true share anywhere from about a half up.
_ENOUGH_SEEDS = 5
_OF_A_FAILURE = ("variant", "seed", "run", "stopped_at", "error")
NEEDS_EXPLAINED = (
    f"A part is needed if every seed gets {LEARNED:.0%} right with it, and none does without it. It is not needed if "
    "every seed does without it. The brackets hold the seeds' accuracies without it. That is at this size and this "
    "length of training: a larger model may do without."
)
_TRAITS = {
    "programs": "Programs",
    "formulas": "Formulas for wrong {}s",
    "variables": "Variables in the circuit",
    "periods": "Periods of the waves",
}


def overview(
    plan: Plan, summaries: Sequence[CellSummary], page: Path | None, results: Path | None, moves: Sequence[keeping.Move]
) -> Result:
    """`page` and `results` are where the report and the table of runs were written, if they were."""
    words, rows = words_of_study(plan), [outcome.row for summary in summaries for outcome in summary.outcomes]
    failed = [{key: row[key] for key in _OF_A_FAILURE} for row in rows if row["error"]]
    doubts, table = warnings(plan, summaries), tables(summaries, words)
    first_few = summaries[:_MOST_LISTED]
    summary = [
        *_how_it_went(rows, page, results),
        *keeping.sentences(moves),
        *([NEEDS_EXPLAINED] if len(table["needs"].rows) else []),
        *(with_terms(f"{each.cell.label}:", text) for each in first_few for text in stories.forging(each)),
        *(Local(f"{run['run']}: {SETBACKS[run['stopped_at']]}. {run['error']}") for run in failed[:_MOST_LISTED]),
        *(f"Warning: {doubt}" for doubt in doubts[:_MOST_LISTED]),
    ]
    drawn = defaultdict[str, dict[str, Chart]](dict, sweep=charts.sweep_charts(summaries, words))
    for group in by_setting(summaries).values():
        for name, own in charts.at_one_setting(group, charts.colours(plan)).items():
            drawn[name] |= own

    def section(name: str, heading: str, sentences: list[str], *table_names: str) -> Section:
        return Section(name, heading, sentences, (), {key: table[key] for key in table_names}, drawn[name])

    sections = [
        section("runs", "What the runs do", summary, "runs", "needs", "findings"),
        section("statistics", "Statistics over all seeds", [], "over_seeds", "predictions", "shared"),
        section("rescues", "Rescues", conclusions(summaries)[:_MOST_LISTED], "rescues"),
        section("lengths", f"Longer {words.problem}s", [], "lengths"),
        section("sweep", "The sweep", [], "sweep"),
    ]
    cells = [(each, {"variant": each.cell.variant, "setting": each.cell.setting}) for each in summaries]
    data = {
        "name": plan.name,
        "report": str(page) if page else None,
        "results": str(results) if results else None,
        **keeping.data(moves),
        "runs": table["runs"].rows,
        "cells": [each.statistics() for each in summaries],
        "predictions": [which | judged for each, which in cells for judged in stories.prediction_data(each)],
        "rescues": [
            which | rescue.data(each.cell.label, each.rescue, each.cell.words) for each, which in cells if each.rescue
        ],
        "warnings": doubts,
        "failed": failed,
    }
    return Result(plan.name, sections, data, words)


def words_of_study(plan: Plan) -> Words:
    return shared_words(cell.words for cell in plan.cells)


def _how_it_went(rows: Sequence[Row], page: Path | None, results: Path | None) -> Iterator[str]:
    yield f"{sum(row['free_running'] is not None for row in rows):,} of {len(rows):,} runs finished."
    if unjudged := sum(row["stopped_at"] == "analysis" for row in rows):
        yield f"The analysis failed for {unjudged:,} of them. Such a run keeps its scores, and has no verdict."
    if page:
        yield Local(f"The report is in {page}.")
    elif results:
        yield Local(f"Their scores are in {results}, and `interp report` adds the verdicts and the report.")
        if (earlier := StudyFolder(results.parent).report).exists():
            yield Local(f"{earlier} is from an earlier command, and was not brought up to date.")


def warnings(plan: Plan, summaries: Sequence[CellSummary]) -> list[str]:
    sentences = [too_few(cell.task) for cell in plan.cells if not cell.spec.exposure.holds_some_out(cell.task)]
    for baseline in [summary.baseline for summary in summaries if summary.baseline and not summary.cell.aids]:
        weak = [accuracy for accuracy in baseline.values("free_running") if accuracy < LEARNED]
        # A variant that is to be rescued, or that has a baseline of its own, is meant to fail.
        if weak and not plan.aids_of(baseline.cell) and not baseline.cell.baseline:
            sentences.append(
                f"The baseline ({baseline.cell.label}) is under 99% on {len(weak)} of {len(plan.seeds)} "
                f"seeds (lowest: {percent(min(weak))}), so a comparison with it means little there. Try more steps."
            )
    for summary in summaries:
        name, differences = summary.cell.variant, summary.differences
        if len(differences) > 1:
            sentences.append(
                f"{name} differs from its baseline in {len(differences)} things ({'; '.join(differences)}), so a "
                "difference in results cannot be put down to any one of them."
            )
        elif summary.baseline and not differences:
            sentences.append(f"{name} does not differ from its baseline at all. Did you leave out its ablations?")
    if (seeds := len(plan.seeds)) < _ENOUGH_SEEDS:
        sentences.append(
            f"{seeds} seed{'s are' if seeds > 1 else ' is'} too few for firm statistics: what happens on all of them "
            f"may happen on as few as {percent(Share(seeds, seeds).low)} of seeds. "
            "Add seeds; only the new ones are trained."
        )
    return list(dict.fromkeys(sentences))


def conclusions(summaries: Sequence[CellSummary]) -> list[str]:
    """Of its rescues."""
    return [rescue.conclusion(each.cell.label, each.rescue, each.cell.words) for each in summaries if each.rescue]


def tables(summaries: Sequence[CellSummary], words: Words) -> dict[str, Table]:
    rescues = pd.DataFrame(rescue.row(each.cell.label, each.rescue) for each in summaries if each.rescue)
    judged = [{"variant": each.cell.label, **data} for each in summaries for data in stories.prediction_data(each)]
    headers = {name: shown for name, shown in rescue.names(words).items() if name in rescues}
    return {
        "runs": Table("Every run", runs_table(summaries), "saved"),
        "needs": Table("Which parts each task needs", _needs_table(summaries), "answer"),
        "findings": Table("Findings", _findings_table(summaries), "answer"),
        "over_seeds": Table("Over seeds", _statistics_table(summaries)),
        "predictions": Table(
            "Predictions", pd.DataFrame(judged, columns=["variant", "expected", "outcome", "evidence"])
        ),
        "rescues": Table("Rescues", rescues, names=headers),
        "shared": Table("What the seeds share", _sharing_table(summaries)),
        "lengths": Table("Lengths", _lengths_table(summaries), "answer"),
        "sweep": Table("The sweep", charts.sweep_table(summaries), "saved"),
    }


def _statistics_table(summaries: Sequence[CellSummary]) -> pd.DataFrame:
    """As text, for reading. The result's `cells` has the same as numbers."""
    rows = []
    for summary in summaries:
        stats, count = summary.statistics(), len(summary.finished)
        gap, (low, high) = stats["difference"], stats["difference_interval"]
        middle, alike, circuits = stats["median_steps_to_99"], stats["share_a_circuit"], stats["circuits"]
        interval = f" ({' to '.join(f'{end:.0%}' for end in stats['succeeded_interval'])})" if count else ""
        difference = "–" if math.isnan(gap) else points(gap)
        rows.append(
            {
                "variant": summary.cell.label,
                "accuracy": stats["accuracy"],
                "teacher_forced": stats["teacher_forced"],
                "seeds at 99%": f"{stats['succeeded']} of {count}{interval}",
                "points from baseline": difference + ("" if math.isnan(low) else f" ({points(low)} to {points(high)})"),
                "steps to 99%": f"{middle:,}" if middle else "–",
                "share a circuit": f"{alike if alike > 1 else 'no two'} of {circuits}" if circuits > 1 else "–",
                "causes": stories.times(stats["causes"], summary.cell.words) or "–",
            }
        )
    return pd.DataFrame(rows)


def _findings_table(summaries: Sequence[CellSummary]) -> pd.DataFrame:
    """The answer in the terminal. The cells that a rescue adds have a table of their own."""
    rows = []
    for summary in (summary for summary in summaries if not summary.cell.aids):
        told = stories.gists(summary) or {"it was only scored": len(summary.outcomes)}
        gist, seeds = next(iter(told.items()))
        rows.append(
            {
                "variant": summary.cell.label,
                "accuracy": percents(row["free_running"] for row in summary.finished) if summary.finished else "–",
                "what it does": f"on {seeds} of {len(summary.outcomes)} seeds, {gist}",
                "prediction": ", ".join(judged.outcome for judged in summary.predictions()) or "–",
            }
        )
    return pd.DataFrame(rows)


def _needs_table(summaries: Sequence[CellSummary]) -> pd.DataFrame:
    """Where only the task is swept: a row for each variant, and a column for each task."""
    rows: dict[str, dict[str, str]] = {}
    for summary in summaries:
        cell, baseline = summary.cell, summary.baseline
        if list(cell.setting) == ["task"] and baseline and summary.removes and len(summary.differences) == 1:
            own, theirs = ([score >= LEARNED for score in each.values("free_running")] for each in (summary, baseline))
            needs = "unclear"
            if sum(own) == len(summary.outcomes):
                needs = "not needed"
            elif len(own) == sum(theirs) == len(summary.outcomes) and not any(own):
                needs = "needed"
            scores = percents(summary.values("free_running")) if own else "no run finished"
            row = rows.setdefault(cell.variant, {"taken away": joined(summary.removes)})
            row[cell.setting["task"]] = f"{needs} ({scores})"
    return pd.DataFrame(rows.values()).fillna("–")


def runs_table(summaries: Sequence[CellSummary]) -> pd.DataFrame:
    """This is results.csv."""
    runs = pd.DataFrame(outcome.row for summary in summaries for outcome in summary.outcomes)
    whole_numbers = ("steps_to_99", "steps_to_fit", "problems", "handles_depth", "holds_up_to")
    return runs.astype({name: "Int64" for name in whole_numbers if name in runs})


def _lengths_table(summaries: Sequence[CellSummary]) -> pd.DataFrame:
    rows = []
    for summary in (each for each in summaries if each.is_scored_by_length):
        task = summary.cell.spec.task
        causes = Counter(row["length_cause"] for row in summary.finished if row["length_cause"])
        rows.append(
            {
                "variant": summary.cell.label,
                "trained on": f"{task.trained_lengths[0]} to {task.digits}",
                "tried up to": task.layout.longest.digits,
                "holds up to, by seed": [row["holds_up_to"] or "–" for row in summary.finished],
                "first failure": stories.times(dict(causes.most_common()), summary.cell.words) or "not judged",
            }
        )
    return pd.DataFrame(rows)


def _sharing_table(summaries: Sequence[CellSummary]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "variant": summary.cell.label,
            "trait": _TRAITS[kind].format(summary.cell.words.symbol),
            "shared": _what_is_shared(kind, shared["tested"], shared["found"]),
        }
        for summary in summaries
        if len(summary.outcomes) > 1
        for kind, shared in summary.shared.items()
        if kind in ("programs", "variables") or not isinstance(summary.cell.spec.task, TextSpec)
    )


def _what_is_shared(kind: str, tested: int, counts: dict[str, int]) -> str:
    seeds = counted(tested, "seed")
    if not counts:
        return f"None was found on the {seeds} tested." if tested else "This was not tested."
    if kind == "programs":
        traits = sorted(counts, key=lambda trait: trait == panels.IN_DOUBT)
        return " ".join(f"On {counts[trait]} of {seeds}, the program {trait}." for trait in traits)
    by_count: dict[int, list[str]] = {}
    for trait, count in [(trait, count) for trait, count in counts.items() if count > 1][:_MOST_TRAITS]:
        by_count.setdefault(count, []).append(f"“{trait}”" if kind == "formulas" else trait)
    sentences = [f"{count} of {seeds} have {joined(traits)}." for count, traits in by_count.items()]
    return " ".join(sentences) or f"No two seeds were found to share one, of the {seeds} tested."
