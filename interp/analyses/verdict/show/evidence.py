"""The evidence for a finding: what was done, what happened, and what happened under the control."""

from collections.abc import Iterator
from typing import Any

from interp.analyses.verdict.measure.causes import Cause
from interp.analyses.verdict.measure.explain import Verdict
from interp.analyses.verdict.measure.hypothesis import Experiment, Finding, Outcome
from interp.analyses.verdict.measure.pairs import WrongPairs
from interp.analyses.verdict.measure.statements import Amount, is_denied
from interp.analyses.verdict.show import causes, claims, rules
from interp.results.glossary import labels, terms_of, with_terms
from interp.results.phrases import percent
from interp.stats import Share, exceeds
from interp.task.arithmetic.words import ArithmeticWords
from interp.task.words import Words

_EXPERIMENTS = {
    "carry-turned": (
        "To test whether the {words.carry} is to blame, we change one digit to its right so that it goes the other "
        "way. Then {treated} of these errors remain. If we change the other digits instead, {control} do."
    ),
    "term-changed": (
        "We take {words.problem}s on which it made this error, and change {digit}, so that the fault predicts a new "
        "wrong {words.symbol}. It writes that {words.symbol} {treated} of the time, and stays off by the old amount "
        "{control} of the time."
    ),
    "prefix-forged": (
        "When we replace {digit}, which it has written, with a wrong digit, it writes what the fault then predicts "
        "{treated} of the time. It writes the right digit in {column} {control} of the time."
    ),
    "swapped": (
        "When we swap {digits}, it writes the same wrong digit in {column} {treated} of the time. "
        "By luck, or by ignoring one of them, it would do so about {control} of the time."
    ),
    "built": (
        "It makes this error on {treated} of random problems that fit the rule, "
        "and on {control} of those that do not fit."
    ),
    "shuffled": (
        "Another {words.problem} with the same {words.symbol}s, in another order, gets the same answer {treated} of "
        "the time. An unrelated {words.problem} does {control} of the time."
    ),
    "training-set": (
        "It gets {treated} of its own training problems right, and {control} of others that were drawn in the same way."
    ),
    "future-forged": (
        "When we forge a {words.symbol} that it has yet to write, it writes the forged {words.symbol} {treated} of "
        "the time, and the right one {control} of the time."
    ),
    "future-blocked": (
        "When it is shown the whole answer, as in training, {control} of its {words.symbol}s are right. "
        "With all attention to later tokens blocked, {treated} are."
    ),
    "future-shown": "When it is shown the {words.symbol}s still to come, {treated} of its first errors go away.",
    "column-right": "It gets {treated} of the digits in {column} right, and {control} of those in {control_column}.",
    "column-follows": (
        "When we change a's digit in {column}, its answer there moves by the right amount {treated} of the time. "
        "In {control_column}, it does {control} of the time."
    ),
    "column-probe": (
        "A probe of its activations reads the right digit for {column} {treated} of the time, "
        "and for {control_column} {control} of the time."
    ),
}
# These back a claim if the treated share is below the control's, and the others if it is above.
_EXPECTED_TO_FALL = ("carry-turned", "future-blocked", "column-right", "column-follows", "column-probe")
_ANY_NUMBER = 100  # of conditions. The evidence tells even a long rule.
_DECISIONS = {Outcome.SUPPORTS: "supports", Outcome.VETOES: "contradicts", Outcome.UNDECIDED: "–"}


def experiment_sentence(experiment: Experiment, words: Words) -> str:
    about = experiment.about
    column = about.get("column", 0)
    digits = labels([about["digit"]] if "digit" in about else about.get("digits", ()), words)
    text = _EXPERIMENTS[experiment.kind].format(
        words=words,
        treated=percent(experiment.treated.value),
        control=percent(experiment.control.value),
        column=words.at(column),
        control_column=words.at(about.get("control_column", 0)),
        digit=digits,
        digits=digits,
    )
    return with_terms(text, digits.terms)


def made(finding: Finding) -> list[Experiment]:
    """Its experiments, without any for which no problem could be asked."""
    return [experiment for experiment in finding.experiments if experiment.treated.total and experiment.control.total]


def is_telling(experiment: Experiment) -> bool:
    """Only if its two shares differ as the claim foretells does it get a sentence. The table has the others."""
    treated, control = experiment.treated, experiment.control
    return exceeds(control, treated) if experiment.kind in _EXPECTED_TO_FALL else exceeds(treated, control)


def prediction_sentence(verdict: Verdict, finding: Finding, with_its_rule: bool = True) -> str | None:
    """How it does on the test part, if that is better than its control."""
    words, score = verdict.data.words, next((score for score in verdict.scores if score.finding is finding), None)
    if not with_its_rule and finding.hypothesis and finding.hypothesis.conditions:
        return None
    is_told_by_its_rate = finding.fault.reads_its_answer or isinstance(finding.fault, WrongPairs)
    if is_told_by_its_rate and finding.rate and finding.rate.total:
        return (
            f"On problems that were not used to find it, where this fault predicts a wrong {words.symbol}, the model "
            f"writes that {words.symbol} {percent(finding.rate.value)} of the time."
        )
    if finding.rule and (score is None or finding.cause == Cause.BLIND_SPOT):
        return rules.rates(finding.rule, words)
    if score is None or not exceeds(score.predicts_when_wrong, score.chance_when_wrong):
        return None
    things = "wrong answers"
    if score.column is not None and words.arithmetic.has_carries:
        things = f"wrong digits in {words.at(score.column)}"
    such = "such " if finding.hypothesis and finding.hypothesis.conditions else ""
    return (
        f"On {such}problems that were not used to find it, this predicts {percent(score.predicts_when_wrong.value)} "
        f"of the {things} exactly. Always guessing the commonest predicts {percent(score.chance_when_wrong.value)}."
    )


def amount_sentence(amount: Amount, words: ArithmeticWords) -> str:
    is_due = words.arithmetic.excess(amount.near) > 0
    near, clear = (abs((not is_due) - amount.right[total].value) for total in (amount.near, amount.clear))
    return (
        f"It should {'always' if is_due else 'never'} {words.carry} when {words.digits_at(amount.column - 1)} "
        f"{words.come_to(amount.near)} or {'more' if amount.clear > amount.near else 'less'}. It does so "
        f"{percent(near)} of the time when they {words.come_to(amount.near)}, and {percent(clear)} when they "
        f"{words.come_to(amount.clear)}."
    )


def near_tie(rival: Cause, words: ArithmeticWords) -> str:
    kind = causes.name(rival, words)
    return f"This is a near tie: an explanation of the kind {kind} predicts the same errors almost as well."


def paragraph(verdict: Verdict, finding: Finding) -> str:
    """Its claim, and all the evidence for it."""
    words = verdict.data.words
    # Of several swaps, one stands for all. The table has the others.
    experiments = {experiment.kind: experiment for experiment in made(finding)[::-1] if is_telling(experiment)}
    claim = claims.claim(verdict, finding, most_conditions=_ANY_NUMBER)
    sentences = [claim, prediction_sentence(verdict, finding, not is_denied(finding))]
    sentences += [experiment_sentence(experiment, words) for experiment in reversed(experiments.values())]
    sentences += [near_tie(finding.rival, words)] if finding.rival else []
    return with_terms(*filter(None, sentences))


def veto(verdict: Verdict, finding: Finding) -> str:
    words, reason = verdict.data.words, next(experiment for experiment in finding.experiments if experiment.vetoes)
    looks = [causes.gist(finding.cause, words)]
    if finding.hypothesis:
        looks = [with_terms("it", claims.does(verdict, finding))]
    if finding.rule and reason.kind == "built":
        looks.append(rules.in_words(finding.rule.when, words))
    looked = f"It looked as if {', '.join(looks)}, but an intervention says no."
    return with_terms(looked, terms_of(*looks), experiment_sentence(reason, words))


def _share_data(share: Share) -> dict[str, Any]:
    return {"count": share.hits, "of": share.total, **share.row("share")}


def _experiment_data(experiment: Experiment, words: ArithmeticWords) -> dict[str, Any]:
    about = dict(experiment.about)
    if "digit" in about:
        about["digit"] = words.key(about["digit"])
    if "digits" in about:
        about["digits"] = [words.key(digit) for digit in about["digits"]]
    shares = {"treated": _share_data(experiment.treated), "control": _share_data(experiment.control)}
    return {"kind": experiment.kind, **about, **shares, "supports": experiment.outcome.value}


def data(verdict: Verdict, finding: Finding) -> dict[str, Any]:
    measurements = {
        "strikes": _share_data(finding.rate) if finding.rate and finding.rate.total else None,
        "log_likelihood_ratio": finding.gain,
        "near_tie": finding.rival.value if finding.rival else None,
        "experiments": [_experiment_data(experiment, verdict.data.words) for experiment in made(finding)],
    }
    return {"text": paragraph(verdict, finding), "measurements": measurements}


def rows(verdict: Verdict, finding: Finding) -> Iterator[dict[str, Any]]:
    """The lines of the table that gives each figure's sample size and interval."""

    def row(test: str, share: Share, control: Share, decision: str = "–") -> dict[str, Any]:
        measured = {"trials": share.total, **share.row("share"), "control": control.value}
        return {"cause": finding.cause.value, "test": test, **measured, "decision": decision}

    for score in [score for score in verdict.scores if score.finding is finding][:1]:
        yield row("gives the wrong digit", score.predicts_when_wrong, score.chance_when_wrong)
    if finding.rule and finding.rule.rate.total:
        yield row("wrong under the rule", finding.rule.rate, finding.rule.rate_elsewhere)
    for experiment in made(finding):
        test = experiment.kind.replace("-", " ")
        yield row(test, experiment.treated, experiment.control, _DECISIONS[experiment.outcome])
