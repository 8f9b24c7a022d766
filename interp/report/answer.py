"""The first screen of a study's report: for each variant, what was predicted and what all its seeds did."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from interp.study.plan import Expectation, describe
from interp.study.statistics import CellSummary
from interp.task.hints import in_words
from interp.views import glossary
from interp.views.lengths import CLAIMS
from interp.views.words import counted, percent

_MOST_OTHER_SETTINGS = 3


def row(summary: CellSummary, summaries: Sequence[CellSummary]) -> dict[str, Any]:
    cell, seeds = summary.cell, len(summary.outcomes)
    others = [other for other in summaries if other.cell.variant == cell.variant and other is not summary]
    improving = sum(bool(run["still_improving"]) and run["cause"] != "none" for run in summary.finished)
    notes = [f"Still improving on {_on(improving, seeds)}, so perhaps only slower."] if improving else []
    if set(summary.causes) - {"none"} and all(run["free_running"] == 1 for run in summary.finished):
        notes.append("Only problems that were built to be hard show this.")
    if len(others) <= _MOST_OTHER_SETTINGS:
        notes += [_elsewhere(other) for other in others if other.finished]
    at_length = f"at {cell.spec.task.digits} digits, " if cell.spec.task.has_several_lengths else ""
    return {
        "change": _change(summary),
        "accuracy": percent(summary.mean("free_running")),
        "spread": at_length + _spread(summary),
        "predictions": [
            {"expected": found["expected"], "outcome": found["outcome"], "evidence": _evidence(expect, found)}
            for expect, found in zip(cell.expect, summary.predictions(plain_words=True), strict=True)
        ],
        "causes": [
            {"cause": cause, "words": at_length + glossary.CAUSES[cause], "seeds": _on(count, seeds)}
            for cause, count in summary.causes.items()
        ],
        "lead": _lengths(summary) or _rescue(summary),
        "notes": notes,
    }


def _change(summary: CellSummary) -> str:
    """What was removed, and the exact differences where that is not all."""
    removes, baseline = summary.cell.removes, summary.baseline
    says_it_all = len(removes) == len(summary.differences) and not (baseline and baseline.cell.removes)
    return "; ".join(
        [*([f"without {' and '.join(removes)}"] if removes else []), *([] if says_it_all else summary.differences)]
    )


def _rescue(summary: CellSummary) -> str | None:
    if not (best := summary.rescue and summary.rescue.best):
        return None
    return f"Given {in_words(best.hint)} for free, it scores {percent(fmean(best.accuracy))} (mean over seeds)."


def _lengths(summary: CellSummary) -> str | None:
    """For a variant that is asked longer sums than it was trained on."""
    task, runs = summary.cell.spec.task, summary.finished
    if not task.has_several_lengths or not runs:
        return None
    cause, count = Counter(run["length_cause"] for run in runs).most_common(1)[0]
    seeds = _on(count, len(summary.outcomes))
    if cause == "not-learned":
        return f"It fails even lengths that it was trained on ({seeds})."
    if cause == "none":
        return f"It holds up to {task.layout.longest.digits} digits, the longest tried ({seeds})."
    return f"On longer sums, {CLAIMS[cause]} ({seeds})."


def _evidence(expect: Expectation, judged: dict[str, Any]) -> str | None:
    """None where the rest of the row says it all."""
    is_in_the_row = not (expect.digits or expect.teacher_forced or expect.rescued_by or expect.not_rescued_by)
    return None if is_in_the_row and judged["outcome"] in ("confirmed", "refuted") else judged["evidence"]


def _on(count: int, seeds: int) -> str:
    if seeds == 1:
        return "its one seed"
    return ("both seeds" if seeds == 2 else f"all {seeds} seeds") if count == seeds else f"{count} of {seeds} seeds"


def _spread(summary: CellSummary) -> str:
    scores, failed = [run["free_running"] for run in summary.finished], len(summary.outcomes) - len(summary.finished)
    text = counted(len(scores), "seed")
    if len(scores) > 1:
        ends = dict.fromkeys(map(percent, (min(scores), max(scores))))
        text = f"mean of {text}, from {' to '.join(ends)}" if len(ends) > 1 else f"on all {text}"
    return text + (f"; {failed} failed" if failed else "")


def _elsewhere(other: CellSummary) -> str:
    cause, count = next(iter(other.causes.items()))
    setting, accuracy = ", ".join(describe(other.cell.setting)), percent(other.mean("free_running"))
    return f"With {setting}: {accuracy}; {glossary.CAUSES[cause]} ({_on(count, len(other.outcomes))})."
