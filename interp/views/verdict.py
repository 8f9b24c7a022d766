"""A verdict for reading: the claim, one wrong sum that shows it, then the evidence, a line each."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.analysis.diagnosis.causes import VERDICTS
from interp.analysis.diagnosis.causes.places import PlaceConfusion
from interp.analysis.diagnosis.contest import Finding
from interp.analysis.diagnosis.context import Context
from interp.analysis.diagnosis.verdict import Account, Unexplained, Verdict
from interp.subjects.functions import FunctionAdder
from interp.task.marking import Sum
from interp.views import causes, figures, position, rescue, rules, words
from interp.views.breakdown import asking
from interp.views.learning import trend_sentence
from interp.views.result import Chart, Result
from interp.views.words import listing, percent, share_of

_WORTH_A_SENTENCE = 0.1  # of the errors; smaller causes are only listed


def show(verdict: Verdict, context: Context, with_rules: bool = True) -> Result:
    """A report leaves the rules out of the sentences, since it gives them a section of their own."""
    seen, accounts = verdict.seen, verdict.accounts
    evidence = [_account_data(verdict, account) for account in accounts]
    found = [finding.evidence for account in accounts for finding in account.findings]
    data = {
        "cause": verdict.cause,
        "headline": headline(verdict),
        "columns": verdict.columns,
        "supported": verdict.supported,
        "still_improving": context.still_improving,
        "problems": seen.accuracy.total,
        "accuracy": None if seen.may_be_only_failures else seen.accuracy.value,
        "evidence": evidence,
        "vetoed": [{"cause": finding.cause, **_finding_data(verdict, finding)} for finding in verdict.vetoed],
        "confused": [
            {"column": confusion.column, "digits": [place.label for place in confusion.digits]}
            for places in found
            if isinstance(places, PlaceConfusion)
            for confusion in places.confused
        ],
        "rules": [rules.data(rule) for rule in verdict.rules],
        "counterexamples": [_sum_data(wrong) for wrong in verdict.counterexamples],
        "searched": verdict.searched.total if verdict.searched else None,
        "outgrows": verdict.outgrown.digits if verdict.outgrown else None,
        "errors_needed": next((rest.errors_needed for rest in found if isinstance(rest, Unexplained)), 0),
        "position": position.data(context.position) if context.position else None,
        "rescue": None,
        **asking(seen.subject),
    }
    table = pd.DataFrame(evidence, columns=["cause", "errors", "share", "low", "high", "columns", "depths"])
    caption = "The share of errors that each cause accounts for, with 95% intervals. Each error counts once."
    charts = {"causes": Chart(caption, partial(_figure, table))} if evidence else {}
    summary = [*_sentences(verdict, with_rules), *_context_sentences(context), *seen.subject.hints]
    if context.rescue:
        data["rescue"] = rescue.data(seen.subject.name, context.rescue) | {
            "agrees": context.rescue.agrees_with(verdict.cause)
        }
        summary.append(rescue.beside_verdict(seen.subject.name, verdict.cause, context.rescue))
    return Result(f"Verdict on {seen.subject.name}", summary, {"causes": table}, data, charts)


def headline(verdict: Verdict) -> str:
    """The verdict in one sentence."""
    if verdict.outgrown:
        return f"It fails just when the sum outgrows {words.counted(verdict.outgrown.digits, 'digit')}."
    if verdict.accounts:
        return _wording(verdict, verdict.accounts[0].findings[0]).claim
    tried, errors = len(verdict.case.wrong), int(verdict.case.wrong.sum())
    if verdict.cause == "unexplained":
        return f"It was stopped after {words.counted(tried, 'problem')}, so it was not tested in full."
    if errors:
        return f"Next to no failure was found: {words.counted(errors, 'wrong answer')} in {tried:,}, and no rule."
    return f"No failure was found in {words.counted(tried, 'problem')}."


def _wording(verdict: Verdict, finding: Finding) -> causes.Wording:
    worded = causes.wording(finding.evidence, " (teacher-forced)" if verdict.case.network else "")
    if finding.prediction is None or finding.cause in ("carry", "column-mixup") and len(worded.lines) > 1:
        return worded  # Its own lines give this test.
    held, luck = finding.prediction.held, finding.prediction.luck
    test = f"That predicts {share_of(held)} unseen wrong answers; by luck it would fit {percent(luck)}."
    return causes.Wording(worded.claim, [test, *worded.lines])


def _sentences(verdict: Verdict, with_rules: bool) -> Iterator[str]:
    seen = verdict.seen
    yield f"Verdict: {verdict.cause}. {headline(verdict)}"
    if verdict.example:
        yield f"For example, {_sum_text(verdict.example[0])}."
    population = words.population(seen.subject, exhaustive=False)
    if seen.may_be_only_failures:
        yield words.no_right_rows(seen.accuracy.total)
    else:
        yield f"{seen.subject.name} is right on {words.with_interval(seen.accuracy)} of {population}."
    yield from _what_was_tried(verdict)
    if outgrown := verdict.outgrown:
        beyond, within = share_of(outgrown.wrong_beyond), share_of(outgrown.wrong_within)
        yield f"It fails {beyond} longer sums, and {within} others."
        if isinstance(seen.subject, FunctionAdder):
            yield f"If that is its range, give --sums-below {10**outgrown.digits}."
    for rank, account in enumerate(verdict.accounts):
        if not rank or account.share.value >= _WORTH_A_SENTENCE:
            yield from _account_sentences(verdict, account, leading=not rank)
    if with_rules:
        yield from map(rules.sentence, verdict.rules)
    for finding in verdict.vetoed:
        lines = " ".join(_wording(verdict, finding).lines)
        yield f"It looked like {finding.cause}, but an intervention says otherwise. {lines}"
    if verdict.counterexamples and verdict.counterexamples[0] != (verdict.example and verdict.example[0]):
        yield f"The smallest wrong sum that was found: {_sum_text(verdict.counterexamples[0])}."


def _what_was_tried(verdict: Verdict) -> Iterator[str]:
    seen, depths = verdict.seen, verdict.seen.by_depth
    if verdict.searched or (verdict.accounts and verdict.failing_depths and seen.accuracy.value >= 0.99):
        wrong = int((depths["problems"] - depths["correct"]).sum())
        tried = listing("depth", depths["depth"].tolist())
        text = f"At carry {tried}, it fails {wrong:,} of {depths['problems'].sum():,} problems."
        if verdict.failing_depths:
            text += f" It is shown to be under 99% at {listing('depth', verdict.failing_depths)}."
        yield text
    if verdict.searched:
        yield (
            f"A search tried {verdict.searched.total:,} unusual problems, such as runs of columns that sum to 0, 9, 10 "
            f"or 18, and {verdict.searched.hits:,} failed."
        )
    if not seen.adder:
        deepest, longest = int(depths["depth"].max()), int(seen.marks.rows["digits"].max())
        if deepest < longest and verdict.cause in ("carry", "none"):
            yield f"The file holds no carry deeper than {deepest}, so it says nothing of the depths beyond."
        if len(verdict.case.wrong) < seen.accuracy.total:
            yield f"Causes were judged on a random sample of {len(verdict.case.wrong):,} of its rows."


def _account_sentences(verdict: Verdict, account: Account, leading: bool) -> Iterator[str]:
    built = verdict.seen.problems is not None and verdict.case.counted.sum() > len(verdict.seen.problems)
    errors = f"{share_of(account.share)} errors" + (" (those on built problems included)" if built else "")
    scope = f"{errors}, at carry {listing('depth', account.depths)}"
    for rank, finding in enumerate(account.findings):
        worded = _wording(verdict, finding)
        if rank:
            yield f"Also: {worded.claim}"
        elif not leading or verdict.outgrown:
            yield f"{account.cause.capitalize()}, for {scope}: {worded.claim}"
        elif not (isinstance(finding.evidence, Unexplained) and finding.evidence.errors_needed):
            yield f"{'The verdict holds' if account.cause == 'unexplained' else 'This cause accounts'} for {scope}."
        yield from worded.lines
        if finding.evidence.supported is False:
            yield "The intervention does not bear this out, so treat it with caution."


def _context_sentences(context: Context) -> Iterator[str]:
    if context.trend:
        yield trend_sentence(context.trend)
    if context.unchanged_by_shuffling:
        yield f"Shuffling all operand digits leaves {share_of(context.unchanged_by_shuffling)} answers unchanged."
    if context.position:
        yield position.sentence(context.position)


def _sum_text(wrong: Sum) -> str:
    said = "gives no well-formed number" if wrong.said is None else f"says {wrong.said}"
    return f"{wrong.a} + {wrong.b} is {wrong.truth}, and it {said}"


def _sum_data(wrong: Sum) -> dict[str, str]:
    return {"a": str(wrong.a), "b": str(wrong.b), "said": "?" if wrong.said is None else str(wrong.said)}


def _finding_data(verdict: Verdict, finding: Finding) -> dict[str, Any]:
    worded = _wording(verdict, finding)
    return {"text": " ".join([worded.claim, *worded.lines]), "measurements": causes.measurements(finding.evidence)}


def _account_data(verdict: Verdict, account: Account) -> dict[str, Any]:
    main, *others = account.findings
    return {
        "cause": account.cause,
        "errors": account.share.hits,
        **account.share.row("share"),
        "columns": account.columns,
        "depths": account.depths,
        "supported": main.evidence.supported,
        **_finding_data(verdict, main),
        "other_forms": [_finding_data(verdict, finding) for finding in others],
    }


def _figure(table: pd.DataFrame) -> go.Figure:
    names = [name for name in VERDICTS if name != "none"]
    shares = table.set_index("cause")[["share", "low", "high"]].astype(float).reindex(names, fill_value=0)
    bars = go.Bar(
        x=figures.rounded(shares["share"]),
        error_x=figures.error_bars(shares, "share"),
        orientation="h",
        marker_color=figures.MAIN,
        meta=figures.VARIANT,
    )
    x = {"title": "share of errors", "showgrid": True, **figures.SHARE_AXIS}
    return figures.figure([bars], x, {"autorange": "reversed", "showgrid": False, **figures.ticks(names)}, 320)
