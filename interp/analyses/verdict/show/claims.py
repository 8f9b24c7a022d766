"""What a finding claims, in a sentence; and what the whole verdict claims, in its headline and its gist."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from interp.analyses.tools.observation import Census
from interp.analyses.verdict.measure import noise
from interp.analyses.verdict.measure.causes import Cause
from interp.analyses.verdict.measure.explain import NEARLY_ALWAYS, Account, Verdict
from interp.analyses.verdict.measure.formulas import Formula
from interp.analyses.verdict.measure.hypothesis import Experiment, Fault, Finding, NoNumber
from interp.analyses.verdict.measure.noise import Noise
from interp.analyses.verdict.measure.pairs import WrongPairs
from interp.analyses.verdict.measure.special import Limit
from interp.analyses.verdict.measure.statements import MOST_IN_A_HEADLINE, is_denied, statement
from interp.analyses.verdict.measure.whole_answer import WholeAnswer
from interp.analyses.verdict.show import causes, faults, rules
from interp.results.glossary import labels, terms_of, with_terms
from interp.results.phrases import capitalised, counted, percent
from interp.stats import Share
from interp.subjects.files.predictions import Predictions
from interp.subjects.networks.network import Network
from interp.task.arithmetic import MAX_BASE
from interp.task.arithmetic.features import PLACES
from interp.task.arithmetic.words import ArithmeticWords
from interp.task.terms import Term
from interp.task.variables import Variable
from interp.task.words import joined

_MOST_OTHER_FORMS, _WORTH_TELLING = 2, 0.15  # in a headline, and the share of its cause's errors that each must have


def claim(verdict: Verdict, finding: Finding, it: str = "It", most_conditions: int = MOST_IN_A_HEADLINE) -> str:
    """`it` opens the sentence, unless a condition does."""
    data, words, fault, hypothesis = verdict.data, verdict.data.words, finding.fault, finding.hypothesis
    if isinstance(fault, NoNumber) and not (hypothesis and hypothesis.when):
        count = (data.counted & fault.predict(data).hit).sum()
        return f"{it} {does(verdict, finding)}, on {count:,} of {counted(int(data.counted.sum()), 'problem')}."
    if hypothesis is None:
        return _without_a_formula(verdict, finding, it)
    if isinstance(fault, Noise):
        return _noise(verdict, finding, fault, it)
    if data.may_be_only_failures:
        return _ending_with("In these failures, it", does(verdict, finding))
    said = statement(data, finding, most_conditions)
    if not said.when:
        rest = _for_want_of_a_rule(verdict, finding) if hypothesis.conditions else ""
        return _ending_with(f"{it} {said.how_often}", does(verdict, finding), rest)
    place, (first, last) = rules.place_of(said.when, words), said.when.get("column", (0, 0))
    is_about_a_column = any(name in data.features.of_a_digit and name not in PLACES for name in said.when)
    if is_about_a_column and (first < last or "from_left" in said.when):
        rule = rules.in_words(said.when, words)
        opening, place = capitalised(rule), "that column"
    else:
        rule = rules.conditions(said.when, words)
        opening = f"When {rule}"
    return _ending_with(with_terms(f"{opening}, it {said.how_often}", terms_of(rule)), does(verdict, finding, place))


def _ending_with(opening: str, doing: str, rest: str = "") -> str:
    return with_terms(opening, f"{doing}{rest}.", terms_of(doing))


def _for_want_of_a_rule(verdict: Verdict, finding: Finding) -> str:
    data = verdict.data
    rows = data.row[finding.cells[np.isin(data.column[finding.cells], finding.columns)]]
    wrong = sorted(data.marks.sums(rows), key=lambda each: each.truth)[:2]
    examples = [f"{a} {each.arithmetic.symbol} {b}" for each in wrong for a, b, *_ in [each.written()]]
    as_in, best = f", as in {joined(examples)}" if examples else "", ""
    if finding.rule and not is_denied(finding):
        best = f": the best has {len(finding.rule.when.keys() - PLACES)} conditions"
    return f"{as_in}. No short rule was found for when it does{best}"


def does(verdict: Verdict, finding: Finding, where: str = "") -> str:
    words, when = verdict.data.words, finding.hypothesis.when if finding.hypothesis else {}
    columns = with_terms(words.places(finding.columns), places=finding.columns)
    where = where or ("from_left" in when and rules.place_of(when, words)) or columns
    match finding.fault:
        case WholeAnswer() as fault:
            return faults.of_a_whole_answer(fault, words)
        case Formula() as fault:
            return with_terms(faults.of_a_digit(fault, where, finding.columns, verdict.data.digits), columns.terms)
        case NoNumber() as fault:
            return causes.does(fault.cause, words)
        case WrongPairs(entries):
            pairs = joined([f"{a} {words.arithmetic.symbol} {b}" for a, b, _ in entries])
            return with_terms(f"gets {pairs} wrong", *["in", where] * words.arithmetic.has_carries)
    if finding.cause == Cause.CARRY:
        return with_terms(f"gets the {words.carry_into(where)} wrong", terms_of(where))
    return with_terms("goes wrong in", where) if words.arithmetic.has_carries else "goes wrong"


def leaks_without_copying(experiments: Sequence[Experiment]) -> bool:
    """A model that copies would mostly write a symbol that was forged ahead of it."""
    return any(each.kind == "future-forged" and not each.treated.is_most for each in experiments)


def _without_a_formula(verdict: Verdict, finding: Finding, it: str) -> str:
    words = verdict.data.words
    if leaks_without_copying(finding.experiments):
        return f"{it} {causes.leans_on_the_future(words)}."
    if of_its_cause := causes.does(finding.cause, words, words.places(finding.columns)):
        named = finding.columns if finding.cause == Cause.UNLEARNED_COLUMN else ()
        return with_terms(f"{it} {of_its_cause}.", places=named)
    if finding.cause == Cause.PLACE_CONFUSION:
        return _confusion(verdict, [finding], finding.columns[0])
    if finding.cause == Cause.BLIND_SPOT and verdict.limit:
        return _limit(verdict.limit, words)
    return _unexplained(verdict, finding, it)


def _noise(verdict: Verdict, finding: Finding, fault: Noise, it: str) -> str:
    _, _, truth, said = noise.numbers(verdict.data)[finding.rows].T
    distances = abs(said - truth) / (np.maximum(truth, 1) if fault.ruler == "share" else 1)
    typical, answer = np.quantile(distances, 0.5, method="higher"), verdict.data.words.answer
    within = percent(typical) if fault.ruler == "share" else f"{typical:,.0f}"
    how = f", and gives only {len(np.unique(said)):,} different ones" if fault.ruler == "steps" else ""
    how += f", in multiples of {fault.grid:,}" if fault.grid > 1 else ""
    how += f", scattered around {faults.of_a_line(fault.line)}" if fault.line else ""
    return f"{it} gives answers near the {answer}{how}. Half of those answers are within {within} of the {answer}."


def _unexplained(verdict: Verdict, finding: Finding, it: str) -> str:
    data = verdict.data
    errors = int((finding.rows & data.counted).sum())
    if verdict.errors_needed and verdict.census:
        failures = len(verdict.census.failures)
        return f"{it} fails only {failures:,} of {all_problems(verdict.census)}, too few to show a cause."
    if verdict.errors_needed and verdict.searched:
        asked = len(data.wrong)
        return f"{it} fails only {errors:,} of the {asked:,} problems that it was asked, too few to show a cause."
    if verdict.errors_needed:
        return f"There are too few errors to tell a cause from luck: it would take {verdict.errors_needed} more."
    account = next(account for account in verdict.accounts if finding in account.findings)
    rows = account.rows & data.counted
    in_one = data.arithmetic.has_carries and Share.of(data.column[data.first_wrong[rows]] == finding.columns[0]).is_most
    count = f"{account.share.hits:,} of {account.share.total:,}"
    share = f"No cause was found for {percent(account.share.value)} of {its_errors(verdict)} ({count})."
    if not in_one:
        return share
    return with_terms(share, f"Most of those begin in {data.words.at(finding.columns[0])}.", places=finding.columns[:1])


def its_errors(verdict: Verdict) -> str:
    """Where errors had to be looked for, a share of them says little about how often each fault happens."""
    return "its errors" if verdict.data.natural[verdict.data.counted].all() else "the errors that were found"


def _limit(limit: Limit, words: ArithmeticWords) -> str:
    if limit.digits:
        return f"It fails when the {words.answer} has more than {counted(limit.digits, 'digit')}."
    size, largest = words.number(limit.size), words.number(limit.largest_right)
    if limit.size > limit.largest_right + 1:
        return f"It is right on {words.answer}s up to {largest}, and wrong on those from {size}."
    power = f", which is 2^{limit.size.bit_length() - 1}" if limit.size.bit_count() == 1 else ""
    return f"It is right until the {words.answer} reaches {size}{power}."


def of_an_account(verdict: Verdict, account: Account, it: str = "It") -> str:
    """The claim of its largest finding, and what else the model does in many of these errors."""
    (main, *others), words = account.findings, verdict.data.words
    if amount := account.amount:
        return with_terms(
            f"{it} is unsure whether to {words.carry_into(words.at(amount.column))} when "
            f"{words.digits_at(amount.column - 1)} {words.are_near_the_edge}. It treats the {words.carry} as an "
            "amount, and not as a yes or no.",
            places=[amount.column],
        )
    text, errors = claim(verdict, main, it), Counter[Fault]()
    for other in others:
        if main.hypothesis and other.fault.is_exact and other.fault != main.fault:
            errors[other.fault] += int(other.rows[verdict.data.counted].sum())
    least = max(1, _WORTH_TELLING * account.share.hits)
    if told := [fault for fault, count in errors.most_common(_MOST_OTHER_FORMS) if count >= least]:
        forms = [next(other for other in others if other.fault == fault) for fault in told]
        doings = dict.fromkeys(does(verdict, other) for other in forms)
        text = with_terms(text, f"At other times it {', or '.join(doings)}.", terms_of(*doings))
    if account.cause == Cause.PLACE_CONFUSION and main.hypothesis and not _casts_out_nines(verdict, main):
        text = with_terms(text, _confusion(verdict, account.findings, main.columns[0]))
    return text


def _casts_out_nines(verdict: Verdict, finding: Finding) -> bool:
    fault = finding.fault
    return isinstance(fault, Formula) and faults.casts_out_nines(fault, finding.columns[0], verdict.data.digits)


def _confusion(verdict: Verdict, findings: list[Finding], column: int) -> str:
    words = verdict.data.words
    groups = [
        "all the digits" if len(digits) == 2 * verdict.data.digits else labels(digits, words)
        for there, digits in confused(findings)
        if there == column
    ]
    text = f"Some of its errors in {words.at(column)} come from confusing the places of {', and of '.join(groups)}."
    return with_terms(text, terms_of(*groups), places=[column])


def confused(findings: Sequence[Finding]) -> list[tuple[int, list[Variable]]]:
    """Each column, with a group of digits that are linked by swaps which leave its wrong digits as they were."""
    groups: list[tuple[int, set[Variable]]] = []
    for swap in (e.about for finding in findings for e in finding.experiments if e.kind == "swapped" and e.supports):
        linked = [group for group in groups if group[0] == swap["column"] and group[1] & set(swap["digits"])]
        groups = [group for group in groups if group not in linked]
        groups.append((swap["column"], set(swap["digits"]).union(*(digits for _, digits in linked))))
    return sorted((column, sorted(digits)) for column, digits in groups)


def flag_for_its_task(verdict: Verdict) -> Iterator[str]:
    """A file or a function that nearly always does another known task may simply have been meant to."""
    subject, fault = verdict.seen.subject, verdict.accounts[0].findings[0].fault
    if isinstance(subject, Network) or not isinstance(fault, WholeAnswer) or not verdict.accounts[0].share.is_most:
        return
    flags = {"a-less-b": "--operation subtract", "distance": "--operation subtract", "a-plus-b": "--operation add"}
    if isinstance(subject, Predictions):  # A function is handed numbers, which have no base.
        flags["base"] = "--base {}"
    if fault.kind == "modulo" and max(max(s.a, s.b) for s in verdict.data.sums) < int(fault.settings[0]) <= MAX_BASE:
        flags["modulo"] = "--operation modular --base {}"
    if fault.kind in flags:
        yield f"If that is its task, give {flags[fault.kind].format(*fault.settings)}."


def checksum_example(verdict: Verdict) -> Iterator[str]:
    """Its wrong sum worked through, if that shows casting out nines."""
    wrong = verdict.example[0] if verdict.example else None
    if wrong is None or wrong.said is None or not _casts_out_nines(verdict, verdict.accounts[0].findings[0]):
        return
    a, b, said = (sum(wrong.arithmetic.spelled(number)) for number in (wrong.a, wrong.b, wrong.said))
    if (a + b) % 9 == said % 9:
        yield (
            f"For example, the digits of {wrong.a} and {wrong.b} add up to {a + b}. Those of its answer, {wrong.said}, "
            f"add up to {said}. Both leave {said % 9} when divided by 9."
        )


def all_problems(census: Census) -> str:
    return f"all {census.problems:,} problems"


def gists(verdict: Verdict) -> tuple[str, str]:
    """What it does, in few enough words that several seeds can be said to do the same; and what follows from that."""
    words, main = verdict.data.words, verdict.accounts[0].findings[0] if verdict.accounts else None
    gist = of_its_cause = causes.gist(verdict.cause, words)
    if verdict.cause == Cause.NONE:
        gist = _without_a_failure(verdict)
    elif main and verdict.seen.accuracy.value >= NEARLY_ALWAYS:
        gist = f"it {words.solve}s correctly, apart from rare slips"
    elif main and _casts_out_nines(verdict, main):
        return with_terms("it picks one digit by casting out nines", Term.CASTING_OUT_NINES), of_its_cause
    elif main and verdict.accounts[0].amount:
        when = "'s digits are about equal" if words.subtracts else f" sums to about {words.arithmetic.base}"
        return f"it is unsure whether to {words.carry} when a column{when}", of_its_cause
    elif main and leaks_without_copying(main.experiments):
        gist = f"it {causes.leans_on_the_future(words)}"
    return gist, gist


def headline(verdict: Verdict) -> str:
    """What the model does instead."""
    if not verdict.accounts:
        if verdict.cause == Cause.NONE:
            return f"{capitalised(_without_a_failure(verdict))}."
        return f"It was stopped after {counted(len(verdict.data.wrong), 'problem')}, so it was not tested in full."
    leading = verdict.accounts[0]
    claims_only_the_limit = leading.cause == Cause.BLIND_SPOT and leading.findings[0].hypothesis is None
    if verdict.limit is None or claims_only_the_limit:
        return of_an_account(verdict, leading)
    return with_terms(_limit(verdict.limit, verdict.data.words), of_an_account(verdict, leading, "From there on, it"))


def _without_a_failure(verdict: Verdict) -> str:
    """Only a census can show that it is always right."""
    if verdict.census and not len(verdict.census.failures):
        return f"it gets {all_problems(verdict.census)} right"
    return f"no failure was found in {counted(len(verdict.data.wrong), 'problem')}"
