"""A verdict as a result: how often the model is right, what it does instead, one wrong sum, its evidence and JSON."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.breakdown.show import asking
from interp.analyses.probes.show import position
from interp.analyses.rescue import show as rescue
from interp.analyses.verdict.measure.causes import Cause
from interp.analyses.verdict.measure.context import Context
from interp.analyses.verdict.measure.explain import Account, Verdict
from interp.analyses.verdict.measure.formulas import CARRY, Formula
from interp.analyses.verdict.measure.scores import FormulaScore
from interp.analyses.verdict.measure.statements import Amount
from interp.analyses.verdict.measure.whole_answer import WholeAnswer
from interp.analyses.verdict.show import causes, claims, evidence, faults, rules, story, where
from interp.results import basis, figures, phrases
from interp.results.glossary import terms_of, with_terms
from interp.results.phrases import percent
from interp.results.result import Result
from interp.results.section import Chart, Section, SetOut, Table
from interp.task.arithmetic.words import ArithmeticWords


def show(verdict: Verdict, context: Context, with_evidence: bool = False) -> Result:
    words, data = verdict.data.words, _as_json(verdict, context)
    opening = [
        _accuracy(verdict, with_evidence),
        with_terms(f"Verdict: {causes.name(verdict.cause, words)}.", claims.headline(verdict)),
        *_worked(verdict),
        *(claims.flag_for_its_task(verdict) if verdict.accounts else ()),
    ]
    details, tables = story.all_evidence(verdict, context), _tables(verdict, data["evidence"], with_evidence)
    summary = [*opening, *details] if with_evidence else story.short(verdict, context, opening)
    how = basis.of_answers(verdict.seen.subject, verdict.seen.accuracy.total)
    caption = "The share of errors that each cause accounts for, with 95% intervals. Each error counts once."
    chart = Chart("The causes of its errors", with_terms(caption, how), partial(_figure, tables["causes"].rows, words))
    sections = [Section("verdict", "Verdict", summary, details, tables, {"causes": chart} if verdict.accounts else {})]
    if verdict.accounts and (amount := verdict.accounts[0].amount):
        sections.append(_amount_section(amount, verdict))
    if located := story.where_it_goes_wrong(verdict, context):
        charts = where.charts(context.sites, words)
        sections.append(Section("where", "The part at fault", located if with_evidence else (), located, charts=charts))
    return Result(f"Verdict on {verdict.seen.subject.name}", sections, data, words)


def _amount_section(amount: Amount, verdict: Verdict) -> Section:
    """The figure of the very measurement that the headline's rates are from."""
    words = verdict.data.words
    below = f"{words.total} of {words.digits_at(amount.column - 1)}"
    rows = pd.DataFrame({"below": total, "problems": each.total, **each.row()} for total, each in amount.right.items())
    caption = with_terms(
        f"How often the {words.carry_into(words.at(amount.column))} is right, or rightly left out. It leaves out "
        "digits that are wrong in another way, or that follow an error. The bars have 95% intervals.",
        basis.of_answers(verdict.seen.subject, int(rows["problems"].sum())),
    )
    chart = Chart(f"The {words.carry} by the {below}", caption, partial(figures.accuracy_bars, rows, "below", below))
    return Section("amount", f"The {words.carry} as an amount", charts={"amount": chart})


def _tables(verdict: Verdict, accounts: list[dict[str, Any]], with_evidence: bool) -> dict[str, Table]:
    words = verdict.data.words
    shares = pd.DataFrame(accounts, columns=["cause", "errors", "share", "low", "high", "columns", "depths"])
    tests = [row for finding in (*verdict.findings, *verdict.vetoed) for row in evidence.rows(verdict, finding)]
    names = {cause.value: causes.name(cause, words) for cause in Cause}
    names |= {"carry turned": f"{words.carry} turned", "gives the wrong digit": f"gives the wrong {words.symbol}"}
    if not words.arithmetic.has_carries:
        shares = shares.drop(columns=["columns", "depths"])
    use: Literal["answer", "evidence"] = "answer" if with_evidence else "evidence"
    return {"causes": Table("Causes", shares, use, names), "tests": Table("Tests", pd.DataFrame(tests), use, names)}


def _accuracy(verdict: Verdict, with_interval: bool) -> str:
    seen = verdict.seen
    if seen.may_be_only_failures:
        return phrases.no_right_rows(seen.accuracy.total)
    share = phrases.with_interval(seen.accuracy) if with_interval else percent(seen.accuracy.value)
    population = phrases.population(seen.subject, False, seen.is_given)
    if seen.marks.errors:
        the = "the " if seen.is_given or not seen.adder else ""
        return f"{seen.subject.name} is right on {share} of {the}{population}."
    tried = f"{seen.accuracy.total:,} {population}"
    return " ".join([f"{seen.subject.name} is right on {share} of {tried}.", *story.beyond_the_sample(verdict)])


def _worked(verdict: Verdict) -> Iterator[str]:
    """A sum set out in columns, with a mark under the digit that is blamed."""
    if verdict.example is None:
        return
    (wrong, worked), fault = verdict.example, verdict.accounts[0].findings[0].fault
    a, b, truth, said = wrong.written()
    width = 4 + max(len(truth) + 1, len(said), len(a), len(worked.sum))
    second = f"{worked.sign} {b:>{len(a)}}"
    lines = [a.rjust(width), second.rjust(width), f"{truth:>{width}}  true", f"{said:>{width}}  model"]
    note = ""
    if wrong.said is not None and worked.column is not None and not worked.separator:
        if isinstance(fault, Formula) and fault.is_computed and not fault.is_plain_carry:
            note = faults.as_an_equation(fault, worked.column, verdict.data.digits)
        lines.append(f"{'^':>{width - worked.column}}{' ' * worked.column}  {note}".rstrip())
    yield SetOut.of(lines, terms_of(note))


def _figure(table: pd.DataFrame, words: ArithmeticWords) -> go.Figure:
    shares = table[["share", "low", "high"]].astype(float)
    names = [causes.name(Cause(cause), words) for cause in table["cause"]]
    lengths, errors = figures.rounded(shares["share"]), figures.error_bars(shares, "share")
    bars = go.Bar(x=lengths, error_x=errors, orientation="h", marker_color=figures.MAIN, meta=figures.VARIANT)
    x = {"title": "share of errors", "showgrid": True, **figures.SHARE_AXIS}
    y = {"autorange": "reversed", "showgrid": False, **figures.ticks(names)}
    return figures.figure([bars], x, y, 110 + 30 * len(names))


def _as_json(verdict: Verdict, context: Context) -> dict[str, Any]:
    """docs/commands.md lists the keys."""
    seen, census, words = verdict.seen, verdict.census, verdict.data.words
    reproduces, reproduced_of = verdict.reproduces
    counterexamples = [wrong.written() for wrong in verdict.counterexamples]
    rescued = None
    if context.rescue:
        rescued = rescue.data(seen.subject.name, context.rescue, seen.subject.words)
        rescued |= {"agrees": context.rescue.agrees_with(verdict.cause)}
    return {
        "cause": verdict.cause.value,
        "headline": claims.headline(verdict),
        "columns": verdict.columns,
        "supported": verdict.outcome.value,
        "still_improving": context.still_improving,
        "problems": seen.accuracy.total,
        "accuracy": None if seen.may_be_only_failures else seen.accuracy.value,
        "instead": [_instead_data(verdict, score) for score in verdict.scores],
        "reproduces": reproduces,
        "reproduces_of": reproduced_of,
        **where.data(context.sites, words),
        "evidence": [_account_data(verdict, account) for account in verdict.accounts],
        "vetoed": [{"cause": finding.cause.value, **evidence.data(verdict, finding)} for finding in verdict.vetoed],
        "confused": [
            {"column": column, "digits": list(map(words.key, digits))}
            for column, digits in claims.confused(verdict.findings)
        ],
        "rules": [rules.data(finding, words) for finding in verdict.with_rules],
        "counterexamples": [{"a": a, "b": b, "said": said} for a, b, _, said in counterexamples],
        "searched": verdict.searched.total if verdict.searched else None,
        "census": {"problems": census.problems, "failures": len(census.failures)} if census else None,
        "outgrows": verdict.limit.digits if verdict.limit else None,
        "right_below": str(verdict.limit.size) if verdict.limit else None,
        "errors_needed": verdict.errors_needed,
        "position": position.data(context.position) if context.position else None,
        "rescue": rescued,
        **asking(seen.subject),
    }


def _formula_data(verdict: Verdict, score: FormulaScore) -> dict[str, Any]:
    """Among the keys of `terms`, `s1` is the model's own digit, which a reader sees as m1."""
    fault, column, words, digits = score.finding.fault, score.column, verdict.data.words, verdict.data.digits
    if isinstance(fault, WholeAnswer):
        modulus = fault.settings[0] if fault.kind == "modulo" else None
        return {"formula": faults.of_a_whole_answer(fault, words), "terms": None, "constant": None, "modulus": modulus}
    assert isinstance(fault, Formula)
    assert column is not None
    terms = faults.terms(fault, column, digits).items()
    return {
        "formula": faults.written_out(fault, column, digits),
        "terms": {"carry" if term == CARRY else words.key(term.at(column)): weight for term, weight in terms},
        "constant": fault.constant,
        "modulus": fault.modulus,
    }


def _instead_data(verdict: Verdict, score: FormulaScore) -> dict[str, Any]:
    assert score.finding.hypothesis is not None
    return {
        "cause": score.finding.cause.value,
        "column": score.column,
        **_formula_data(verdict, score),
        "when": rules.when_data(score.finding.hypothesis.when),
        **score.predicts.row("predicts"),
        "chance": score.chance.value,
        "correct_sum": score.right.value,
        "mixture": score.mixture.value,
        "problems": score.predicts.total,
        "predicts_when_wrong": score.predicts_when_wrong.value,
        "chance_when_wrong": score.chance_when_wrong.value,
        "wrong": score.predicts_when_wrong.total,
    }


def _account_data(verdict: Verdict, account: Account) -> dict[str, Any]:
    main, *others = account.findings
    return {
        "cause": account.cause.value,
        "errors": account.share.hits,
        **account.share.row("share"),
        "columns": account.columns,
        "depths": account.depths,
        "supported": main.outcome.value,
        **evidence.data(verdict, main),
        "other_forms": [evidence.data(verdict, finding) for finding in others],
    }
