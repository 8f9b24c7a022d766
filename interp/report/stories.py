"""One story for each variant of a study: what was removed, what its seeds do, and how its predictions turned out."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, median, pstdev
from typing import Any

from interp.analyses.lengths.show import claim
from interp.analyses.timeline.measure import LEARNED
from interp.analyses.verdict.measure.causes import Cause
from interp.analyses.verdict.measure.explain import NEARLY_ALWAYS
from interp.analyses.verdict.show.causes import gist as gist_of_cause
from interp.results.glossary import meanings, with_terms
from interp.results.phrases import capitalised, counted, percent, percents
from interp.study.plan import as_setting
from interp.study.predictions import Caused, Claim, InRange, Judgement, Rescued
from interp.study.statistics import CellSummary, by_setting
from interp.task.arithmetic.task import as_arithmetic
from interp.task.terms import Term
from interp.task.words import Words, joined

_MOST_UNFOLDED = 6  # stories whose example run is open at first
# By the stage that a run stopped at.
SETBACKS = {"training": "it failed to train", "scoring": "it could not be scored", "analysis": "its analysis failed"}
_TERMS_OF_SETTINGS = {
    "order": Term.ORDER,
    "heads": Term.ATTENTION,
    "causal": Term.CAUSAL_MASK,
    "positions": Term.POSITION_EMBEDDINGS,
    "mlp": Term.MLP,
    "d_model": Term.D_MODEL,
    "d_mlp": Term.D_MLP,
    "nine_share": Term.NINE_SHARE,
}
_MEASURES = {"free_running": "accuracy", "teacher_forced": "teacher-forced", "on_withheld": "withheld problems"}


def stories(summaries: Sequence[CellSummary], colours: dict[str, str]) -> list[dict[str, Any]]:
    """The cells that a rescue adds have no story of their own, but their runs can be opened."""
    settings, by_variant = list(by_setting(summaries)), dict[str, list[CellSummary]]()
    for summary in sorted(summaries, key=lambda summary: summary.cell.aids):
        by_variant.setdefault(summary.cell.variant, []).append(summary)
    told = []
    for number, (variant, cells) in enumerate(by_variant.items(), start=1):
        first, typical = cells[0], _most_telling(cells)
        is_a_control = bool(first.baseline and first.baseline.cell.baseline)  # It varies another variant.
        is_a_baseline = not first.baseline and any(each.cell.baseline == variant for each in summaries)
        is_only_a_baseline = is_a_baseline and typical.mean("free_running") >= LEARNED
        is_only_a_baseline &= not first.cell.task.is_learned_by_heart  # There, how it learns is the story.
        told.append(
            {
                "id": f"story-{number}",
                "name": first.cell.marked_name,
                "colour": colours[variant],
                "aids": first.cell.aids,
                "baseline": first.cell.baseline,
                "change": _change(first),
                "terms": _terms(cells),
                "changes_one_thing": all(len(cell.differences) == 1 for cell in cells),
                "bars": [_bar(cell) for cell in cells],
                "paragraphs": _paragraphs(cells),
                "is_a_control": is_a_control,
                "is_open": number <= _MOST_UNFOLDED and not (is_a_control or first.cell.aids or is_only_a_baseline),
                "typical": {"setting": settings.index(typical.cell.setting_label), "seed": _typical_seed(typical)},
            }
        )
    return told


def _most_telling(cells: Sequence[CellSummary]) -> CellSummary:
    """Of the settings in which it fails, the one whose seeds score most alike, so that one run can stand for them."""
    failing = [cell for cell in cells if cell.mean("free_running") < LEARNED]
    return min(failing, key=lambda cell: pstdev(run["free_running"] for run in cell.finished), default=cells[-1])


def _typical_seed(summary: CellSummary) -> int:
    """The place of the seed with the middle accuracy, among those that do the commonest thing and have figures."""
    alike = [summary.outcomes.index(run) for runs in summary.alike[:1] for run in runs]
    alike = [place for place in alike if "sections" in summary.outcomes[place].panel] or alike
    scores = {place: summary.outcomes[place].row["free_running"] for place in alike}
    return min(scores, key=lambda place: abs(scores[place] - median(scores.values())), default=0)


def _change(summary: CellSummary) -> str:
    """What it lacks, and the exact differences from its baseline where that is not all. Or else, its size."""
    how, model = [f"without {joined(summary.removes)}"] if summary.removes else [], summary.cell.spec.model
    if summary.baseline is None:
        size = f"with {counted(model.layers, 'layer')} of {counted(model.heads, 'attention head')}"
        return ", ".join(how if summary.cell.setting.keys() & {"layers", "heads"} else [size, *how])
    changed = summary.baseline.cell.spec.differences(summary.cell.spec)
    differences = [
        f"{key} = {as_setting(new)} in place of {as_setting(() if old is None else old)}"
        for key, (old, new) in changed.items()
    ]
    return ", and in all ".join(how + [f"with {joined(differences)}"] * (len(changed) > len(summary.removes)))


def _terms(cells: Sequence[CellSummary]) -> list[str]:
    """The meanings of those that name its settings, what it lacks, and what its seeds do."""
    first, baseline = cells[0].cell, cells[0].baseline
    changed = baseline.cell.spec.differences(first.spec) if baseline else ["heads"]
    named = [_TERMS_OF_SETTINGS[key] for key in (*first.setting, *changed) if key in _TERMS_OF_SETTINGS]
    of_gists = [meaning for summary in cells for run in summary.outcomes for meaning in run.gist_terms]
    return [*meanings(named, first.words), *dict.fromkeys(of_gists)]


def _bar(summary: CellSummary) -> dict[str, Any]:
    gist, count = next(iter(gists(summary).items()))
    if count < len(summary.outcomes):
        hardly_fails = sum(run["free_running"] >= NEARLY_ALWAYS for run in summary.finished) == len(summary.outcomes)
        gist = "it is almost always right" if hardly_fails else f"on {_on(count, summary)}, {gist}"
    return {
        "label": summary.cell.setting_label,
        "accuracy": percent(summary.mean("free_running")),
        "scores": summary.values("free_running"),
        "gist": capitalised(_lengths(summary) or gist),
        "predictions": list(_predictions(summary)),
    }


def gists(summary: CellSummary) -> dict[str, int]:
    """What how many of its runs do, with the commonest first; and then what befell any that stopped early."""
    told = {}
    for runs in summary.alike:
        own, wider = Counter(run.gist for run in runs), runs[0].wider_gist
        special = "; ".join(f"on {count} of the seeds, {gist}" for gist, count in own.items() if gist != wider)
        told[runs[0].gist if len(own) == 1 else f"{wider}; {special}"] = len(runs)
    stages = Counter(outcome.row["stopped_at"] for outcome in summary.outcomes)
    return told | {SETBACKS[stage]: count for stage, count in stages.most_common() if stage}


def _paragraphs(cells: Sequence[CellSummary]) -> list[dict[str, Any]]:
    """Settings of which the very same can be said share one."""
    by_text: dict[str, dict[str, Any]] = {}
    for summary in cells:
        text = with_terms(*_sentences(summary))
        terms = meanings(text.terms, summary.cell.words)
        said = {"text": text, "terms": terms, "predictions": list(_predictions(summary))}
        by_text.setdefault(str(said), said | {"labels": []})["labels"].append(summary.cell.setting_label)
    for paragraph in by_text.values():
        labels = paragraph["labels"]
        paragraph["label"] = "; ".join(labels) if len(cells[0].cell.setting) > 1 else joined(labels)
    return list(by_text.values())


def _sentences(summary: CellSummary) -> Iterator[str]:
    runs, task = summary.finished, summary.cell.spec.task
    if runs:
        at_length = f" {task.digits}-digit" if task.has_several_lengths else ""
        tested_on = f"{runs[0]['problems']:,}{at_length} {summary.cell.words.problem}s"
        yield f"In a test on {tested_on}, it gets {percents(summary.values('free_running'))} right."
    if withheld := summary.values("on_withheld"):
        yield f"Of the problems that were withheld, it gets {percents(withheld)}."
    yield from (f"On {_on(count, summary)}, {gist}." for gist, count in gists(summary).items())
    improving = [run["free_running"] for run in runs if run["still_improving"]]
    if min(improving, default=1) < LEARNED:
        yield f"On {_on(len(improving), summary)} it was still improving, so more training might help."
    yield from forging(summary)
    if longer := _lengths(summary):
        yield f"{capitalised(longer)}."
    if best := summary.rescue and summary.rescue.best:
        hint = summary.cell.words.hint(best.hint)
        yield f"Given {hint} for free, it gets {percent(fmean(best.accuracy))} on average."


def forging(summary: CellSummary) -> Iterator[str]:
    """For a task with a scratchpad."""
    by_token = zip(*summary.values("forgery_changes"), strict=True)
    if rates := [f"{percents(shares)} for {summary.cell.words.at(place)}" for place, shares in enumerate(by_token)]:
        how_often = f"How often a forged token of its scratchpad changes its answer is {joined(rates)}."
        yield with_terms(how_often, Term.TOKEN_NAMES)


def _lengths(summary: CellSummary) -> str | None:
    """For a variant that is asked longer problems than it was trained on."""
    task, runs = summary.cell.spec.task, [run for run in summary.finished if run["cause"]]
    if not task.has_several_lengths or not runs:
        return None
    cause, count = Counter(run["length_cause"] for run in runs).most_common(1)[0]
    seeds, words, longest = _on(count, summary), as_arithmetic(summary.cell.task).words, task.layout.longest.digits
    if cause == "not-learned":
        return f"on {seeds}, it fails even lengths that it was trained on"
    if all(run["holds_up_to"] == longest for run in runs if run["length_cause"] == cause):
        but = "the longest tried" if cause == "none" else f"except on {words.problem}s that were built to be hard"
        return f"on {seeds}, it holds up to {longest} digits, {but}"
    return None if cause == "none" else f"on {seeds}, it fails on longer {words.problem}s: {claim(cause, words)}"


def _predictions(summary: CellSummary) -> Iterator[dict[str, str]]:
    """The story gives the causes, so a prediction of a cause alone needs no evidence of its own."""
    words = summary.cell.words
    for judged in summary.predictions():
        is_a_cause = all(isinstance(each, Caused) for each in judged.claims)
        is_clear = is_a_cause and judged.outcome in ("confirmed", "refuted")
        why = "" if is_clear else evidence(judged, words, with_findings=not is_a_cause)
        yield {"expected": _all_expected(judged, words, plainly=True), "outcome": judged.outcome, "why": why}


def _on(count: int, summary: CellSummary) -> str:
    if count < (seeds := len(summary.outcomes)):
        return f"{count} of {seeds} seeds"
    return {1: "its one seed", 2: "both seeds"}.get(seeds, f"all {seeds} seeds")


def times(causes: Mapping[str, int], words: Words) -> str:
    return ", ".join(f"{words.step(cause)} ×{count}" for cause, count in causes.items())


def prediction_data(summary: CellSummary, parts: Sequence[Judgement] = ()) -> list[dict[str, Any]]:
    """Of each of its predictions, or else of these parts of one."""
    return [
        {"expected": _all_expected(judged, summary.cell.words), "outcome": judged.outcome, "held": judged.held}
        | {"seeds": judged.seeds, "evidence": evidence(judged, summary.cell.words)}
        | ({"parts": prediction_data(summary, judged.parts)} if judged.parts else {})
        for judged in parts or summary.predictions()
    ]


def _all_expected(judged: Judgement, words: Words, plainly: bool = False) -> str:
    """With `plainly`, a predicted cause is described rather than named."""
    return ", ".join(_expected(claim, words, plainly) for claim in judged.claims)


def evidence(judged: Judgement, words: Words, with_findings: bool = True) -> str:
    seeds = counted(judged.seeds, "seed")
    in_part = f", and in part on {judged.in_part - judged.held}" if judged.in_part > judged.held else ""
    clauses = [f"undecided on {seeds}" if judged.undecided else f"held on {judged.held} of {seeds}{in_part}"]
    if all(isinstance(each, Rescued) for each in judged.claims) and not (judged.undecided or judged.failed):
        clauses = [f"judged over {seeds} together"]
    if with_findings and judged.failed < judged.seeds:
        clauses.append(f"found {', '.join(_observed(claim, words) for claim in judged.claims)}")
    if in_part and all(isinstance(each, Caused) for each in judged.claims):
        clauses.append("a related verdict, a lesser cause or a few rare slips count in part")
    if judged.is_open:
        clauses.append("an unexplained verdict neither confirms nor refutes a cause")
    if judged.failed:
        clauses.append(f"{counted(judged.failed, 'run')} did not finish")
    return "; ".join(clauses)


def _measure(claim: InRange) -> str:
    return f"{claim.digits}-digit accuracy" if claim.digits else _MEASURES[claim.measure]


def _expected(claim: Claim, words: Words, plainly: bool) -> str:
    match claim:
        case InRange(bounds=[low, high]):
            return f"{_measure(claim)} {percent(low)} to {percent(high)}"
        case Caused() if plainly:
            return ", or ".join(gist_of_cause(Cause(cause), words) for cause in claim.causes)
        case Caused():
            return " or ".join(map(words.step, claim.causes))
    assert isinstance(claim, Rescued)
    return f"{'rescued' if claim.predicted else 'not rescued'} by {words.hint(claim.hint)}"


def _observed(claim: Claim, words: Words) -> str:
    if isinstance(claim, InRange):
        return f"{_measure(claim)} {percents(claim.values)}"
    if isinstance(claim, Caused):
        return times(claim.counts, words) or "that some runs have no verdict"
    if (aid := claim.aid) is None:
        return "no finished rescue"
    hinted, scrambled = percent(fmean(aid.accuracy)), percent(fmean(aid.control))
    doubt = ", on too few seeds to tell" if aid.rescues is None else ""
    return f"{hinted} with {words.hint(claim.hint)} against {scrambled} scrambled{doubt}"
