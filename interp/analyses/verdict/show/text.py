"""The verdict on a model of a user's task, as a result and as a report's story."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from interp.analyses.timeline.show import trend_sentence
from interp.analyses.verdict.measure.causes import Cause
from interp.analyses.verdict.measure.context import Context
from interp.analyses.verdict.measure.explain import NEARLY_ALWAYS
from interp.analyses.verdict.measure.hypothesis import Experiment
from interp.analyses.verdict.measure.text import Rule, TextVerdict
from interp.analyses.verdict.show import causes, claims
from interp.analyses.verdict.show.evidence import experiment_sentence
from interp.analyses.verdict.show.story import Story
from interp.results import phrases
from interp.results.glossary import with_terms
from interp.results.phrases import counted, percent, share_of
from interp.results.result import Result
from interp.results.section import Section, Table
from interp.task.words import joined

_FIGURES = {Cause.FUTURE_LEAK: ("attention",), Cause.MEMORISED: ("accuracy",), Cause.NONE: ("circuit",)}
_MOST_VALUES_LISTED = 6


def show(verdict: TextVerdict, context: Context) -> Result:
    network, rule, census = verdict.network, verdict.rule, verdict.census
    population = phrases.population(network, False, verdict.is_given)
    summary = [
        f"{network.name} is right on {share_of(verdict.accuracy)} {population}.",
        with_terms(f"Verdict: {verdict.cause.value}.", _headline(verdict)),
        *_findings(verdict, context),
    ]
    tests = pd.DataFrame(
        {"test": each.kind, "problems": each.treated.total, **each.treated.row("share")}
        | {"control": each.control.value, "supports": each.supports}
        for each in verdict.experiments
    )
    data: dict[str, Any] = {
        "cause": verdict.cause.value,
        "headline": _headline(verdict),
        "supported": None if verdict.cause in (Cause.NONE, Cause.UNEXPLAINED) else True,
        "still_improving": context.still_improving,
        "problems": verdict.accuracy.total,
        "accuracy": verdict.accuracy.value,
        "tests": tests,
        "rules": [_rule_data(rule)] if rule else [],
        "counterexamples": [{"problem": text, "answer": right, "said": said} for text, right, said in verdict.examples],
        "census": {"problems": census.problems, "failures": len(census.failures)} if census else None,
        "stopped": None,
    }
    section = Section("verdict", "Verdict", summary, _evidence(verdict, context), {"tests": Table("Tests", tests)})
    return Result(f"Verdict on {network.name}", [section], data, network.words)


def story(verdict: TextVerdict, context: Context) -> Story:
    accuracy, headline, gist = verdict.accuracy, _headline(verdict), causes.gist(verdict.cause, verdict.network.words)
    if verdict.failures and accuracy.value >= NEARLY_ALWAYS:
        gist = "it fails only on rare problems"
    elif verdict.cause == Cause.FUTURE_LEAK and claims.leaks_without_copying(verdict.experiments):
        gist = f"it {causes.leans_on_the_future(verdict.network.words)}"
    elif verdict.census and not verdict.failures:
        gist = f"it gets all {verdict.tried:,} problems right"
    score = f"In a test on {accuracy.total:,} problems, this run gets {percent(accuracy.value)} right."
    return Story(
        headline,
        gist,
        wider_gist=gist,
        claim=with_terms(score, headline),
        example=None,
        short=list(_findings(verdict, context)),
        evidence=[f"The verdict is {verdict.cause.value}.", *_evidence(verdict, context)],
        figures=_FIGURES.get(
            Cause.NONE if accuracy.value >= NEARLY_ALWAYS else verdict.cause, ("influence", "attention")
        ),
        formulas=[],
    )


def _headline(verdict: TextVerdict) -> str:
    which = f"all {verdict.tried:,} problems" if verdict.census else f"the {verdict.tried:,} problems that were tried"
    if verdict.cause == Cause.NONE:
        return f"It gets {which} right."
    if verdict.cause == Cause.UNEXPLAINED:
        return f"It fails {verdict.failures:,} of {which}, and no cause was shown."
    if verdict.rule:
        inputs = [each for each in verdict.task.inputs if verdict.task.words.key(each) in verdict.rule.when]
        return with_terms(f"Most of its failures come when {_conditions(verdict, verdict.rule)}.", inputs)
    if verdict.cause == Cause.FUTURE_LEAK and claims.leaks_without_copying(verdict.experiments):
        return f"Where it fails, it {causes.leans_on_the_future(verdict.network.words)}."
    it = "Where it fails, it" if verdict.accuracy.value > 0.5 else "It"
    return f"{it} {causes.does(verdict.cause, verdict.network.words)}."


def _findings(verdict: TextVerdict, context: Context) -> Iterator[str]:
    if verdict.census and verdict.cause not in (Cause.NONE, Cause.UNEXPLAINED):
        yield f"When it is asked all {verdict.tried:,} problems, it fails {verdict.failures:,}."
    for prompt, right, said in verdict.examples[:1]:
        if said == f"{right}…":
            yield f"For {prompt} it writes the right answer, {right}, but does not stop there."
        else:
            yield f"For {prompt} it says {said or 'nothing'}, and the right answer is {right or 'empty'}."
    yield from (_sentence(verdict, experiment) for experiment in verdict.experiments if experiment.supports)
    if rule := verdict.rule:
        problems = "problems" if verdict.is_given else "fresh problems"
        yield (
            f"It fails {share_of(rule.rate)} {problems} where {_conditions(verdict, rule)}, and "
            f"{percent(rule.rate_elsewhere.value)} of the others."
        )
    if context.trend and context.still_improving and verdict.cause in (Cause.UNEXPLAINED, Cause.BLIND_SPOT):
        yield trend_sentence(context.trend)


def _evidence(verdict: TextVerdict, context: Context) -> list[str]:
    sentences = [f"Its accuracy is {phrases.with_interval(verdict.accuracy)}."]
    sentences += [_sentence(verdict, experiment) for experiment in verdict.experiments]
    if verdict.rule:
        covers, which = share_of(verdict.rule.covers), _conditions(verdict, verdict.rule)
        sentences.append(f"Of the failures that were not used to find the rule, {covers} come when {which}.")
    elif verdict.cause == Cause.UNEXPLAINED:
        sentences.append(
            f"No short rule over the inputs and {counted(len(verdict.task.named), 'variable')} of the task was shown "
            "to pick out its failures. If you have a guess, add it to the task as a variable."
        )
    return sentences + ([trend_sentence(context.trend)] if context.trend else [])


def _sentence(verdict: TextVerdict, experiment: Experiment) -> str:
    sample = "" if experiment.kind == "training-set" else f"We try {experiment.treated.total:,} of its failures. "
    return sample + experiment_sentence(experiment, verdict.network.words)


def _conditions(verdict: TextVerdict, rule: Rule) -> str:
    alphabets = dict(zip(map(verdict.task.words.key, verdict.task.inputs), verdict.task.spec.alphabets, strict=True))
    conditions = []
    for name, values in rule.when.items():
        shown = alphabets[name][values[0] : values[-1] + 1] if name in alphabets else list(map(str, values))
        is_listed = len(shown) <= 2 or (name in alphabets and len(shown) <= _MOST_VALUES_LISTED)
        conditions.append(f"{name} is {joined(list(shown), 'or') if is_listed else f'from {shown[0]} to {shown[-1]}'}")
    return joined(conditions)


def _rule_data(rule: Rule) -> dict[str, Any]:
    when = {name: [values[0], values[-1]] for name, values in rule.when.items()}
    shares = {"covers": rule.covers.value, "rate_elsewhere": rule.rate_elsewhere.value}
    return {"when": when, "problems": rule.rate.total, **rule.rate.row("rate"), **shares}
