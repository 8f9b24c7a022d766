"""The verdict: look for failures, let the causes compete for them, and say where the rest gather."""

from dataclasses import dataclass, field, replace

import numpy as np

from interp.analysis.behaviour.observation import Observation, ask
from interp.analysis.diagnosis import blind_spots, search
from interp.analysis.diagnosis.case import ENOUGH_ERRORS, LEAST_ERRORS, Case
from interp.analysis.diagnosis.causes import malformed
from interp.analysis.diagnosis.claim import Evidence
from interp.analysis.diagnosis.contest import Finding, contest
from interp.analysis.diagnosis.rules import Rule, find_rules
from interp.analysis.stats import Share
from interp.subjects.functions import was_stopped
from interp.task.marking import MISSING_KINDS, Sum, WorkedSum

# Of a function's budget, the share for uniform problems and those of each depth. The rest follows them up.
SHARE_OF_CALLS = 0.4
# `none` needs both: a 5-digit adder that drops every carry beyond depth 3 still scores 99.91%.
SOLVED, SOLVED_AT_EACH_DEPTH = 0.999, 0.99
_WORTH_A_RULE = 0.1  # of the errors, left over by the causes
_COUNTEREXAMPLES = 3
_WIDTH_IS_A_LIMIT, _LEAST_ON_EACH_SIDE = 0.95, 10


@dataclass(frozen=True)
class BlindSpot(Evidence):
    rules: list[Rule]


@dataclass(frozen=True)
class Unexplained(Evidence):
    commonest_column: int  # of the first error; -1 if the answer only fails to end
    beginning_there: Share
    errors_needed: int  # more, before any cause could be told


@dataclass(frozen=True)
class Outgrown:
    """It fails just when the sum has more than `digits` digits."""

    digits: int
    wrong_beyond: Share
    wrong_within: Share


@dataclass(frozen=True, eq=False)
class Account:
    """One cause's part of the errors. It has several findings if it takes several forms."""

    cause: str
    share: Share
    depths: list[int]
    findings: list[Finding]  # the largest first

    @property
    def columns(self) -> list[int]:
        return sorted({column for finding in self.findings for column in finding.evidence.columns})


@dataclass(frozen=True, eq=False)
class Verdict:
    seen: Observation
    case: Case
    searched: Share | None  # of the unusual problems that were tried, those that failed
    accounts: list[Account] = field(default_factory=list)  # the largest first
    vetoed: list[Finding] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    outgrown: Outgrown | None = None
    example: tuple[Sum, WorkedSum] | None = None
    counterexamples: list[Sum] = field(default_factory=list)

    @property
    def cause(self) -> str:
        if self.accounts:
            return self.accounts[0].cause
        return "unexplained" if was_stopped(self.seen.subject) else "none"

    @property
    def columns(self) -> list[int]:
        return self.accounts[0].columns if self.accounts else []

    @property
    def supported(self) -> bool | None:
        if self.cause == "unexplained" and self.vetoed:
            return False
        return self.accounts[0].findings[0].evidence.supported if self.accounts else None

    @property
    def failing_depths(self) -> list[int]:
        return _failing_depths(self.seen)


def explain(seen: Observation) -> Verdict:
    searched = None
    if seen.adder and seen.marks.errors < ENOUGH_ERRORS:
        known_failures = seen.marks.errors + int((seen.by_depth["problems"] - seen.by_depth["correct"]).sum())
        searched = search.search(seen.adder, known_failures)
    case = Case.of(seen, searched.problems if searched else None)
    verdict = Verdict(seen, case, searched.failed if searched else None)
    if not case.wrong.any():
        return verdict
    verdict = _judge_rare_failures(verdict) or _judge(verdict)
    shown = verdict.accounts[0].findings[0].rows if verdict.accounts else case.wrong
    return replace(verdict, example=_example(case, shown), counterexamples=_counterexamples(case, shown))


def _failing_depths(seen: Observation) -> list[int]:
    return seen.by_depth.loc[seen.by_depth["high"] < SOLVED_AT_EACH_DEPTH, "depth"].tolist()


def _judge_rare_failures(verdict: Verdict) -> Verdict | None:
    """For an adder that is nearly always right at every depth. None if it should be judged as any other is."""
    seen, case = verdict.seen, verdict.case
    if case.adder is None or seen.accuracy.high < SOLVED or _failing_depths(seen):
        return None
    if case.marks.rows["kind"].isin(MISSING_KINDS).any():
        return None
    if rule := blind_spots.rule_for_rare_failures(case, case.adder):
        return replace(verdict, rules=[rule], accounts=_accounts(case, _without_a_cause(case, case.wrong, [rule])))
    often_when_searched = verdict.searched is not None and 1 - verdict.searched.low < SOLVED
    return verdict if seen.accuracy.value >= SOLVED and not often_when_searched else None


def _judge(verdict: Verdict) -> Verdict:
    case = verdict.case
    if _errors_needed(case):
        plain = [
            Finding(kind, claim.fits, claim.examine(claim.fits))
            for kind in malformed.KINDS
            for claim in malformed.propose(kind, case)
        ]
        left = case.wrong & ~_claimed(case, plain)
        return replace(verdict, accounts=_accounts(case, plain + _without_a_cause(case, left, [])))

    # A rule compares wrong answers with right ones, which a list of failures lacks.
    has_rules = not verdict.seen.may_be_only_failures
    rules = find_rules(case, case.wrong) if has_rules else []
    findings, vetoed = contest(case, rules)
    claimed = _claimed(case, findings)
    left, rules_for_the_rest = case.wrong & ~claimed, rules
    if claimed.any() and has_rules:
        worth_a_rule = left.sum() >= max(LEAST_ERRORS, _WORTH_A_RULE * case.wrong.sum())
        rules_for_the_rest = find_rules(case, left) if worth_a_rule else []
    spots = [rule for rule in rules_for_the_rest if rule.selects_problems]
    if case.adder:
        spots = [blind_spots.with_built_problems(case, case.adder, rule) for rule in spots]
    accounts = _accounts(case, findings + _without_a_cause(case, left, spots))
    ordered = [*spots, *rules] if accounts[0].cause == "blind-spot" else [*rules, *spots]
    rules = [rule for index, rule in enumerate(ordered) if rule.when not in [other.when for other in ordered[:index]]]
    return replace(verdict, accounts=accounts, vetoed=vetoed, rules=rules, outgrown=_outgrown(case))


def _errors_needed(case: Case) -> int:
    return max(0, LEAST_ERRORS - int((case.wrong & case.distinct).sum()))


def _claimed(case: Case, findings: list[Finding]) -> np.ndarray:
    return np.any([np.zeros_like(case.wrong), *(finding.rows for finding in findings)], axis=0)


def _without_a_cause(case: Case, left: np.ndarray, rules: list[Rule]) -> list[Finding]:
    """The errors that no cause claims: a blind spot as far as a rule holds them, and else unexplained."""
    findings = []
    if rules:
        rows = left & np.any([rule.rows for rule in rules], axis=0)
        built = rules[0].built
        supported = None if built is None else built.chance_of_exceeding(Share.of(left[case.counted])) < 0.05
        evidence = BlindSpot(rules, columns=case.wrong_columns(rows, first_only=True), supported=supported)
        findings.append(Finding("blind-spot", rows, evidence))
        left = left & ~rows
    if (left & case.counted).any():
        columns = case.marks.rows["column"][left & case.counted]
        commonest = int(columns.mode().iloc[0])
        unexplained = Unexplained(commonest, Share.of(columns == commonest), _errors_needed(case), columns=[])
        findings.append(Finding("unexplained", left, unexplained))
    return findings


def _accounts(case: Case, findings: list[Finding]) -> list[Account]:
    """Shares are of the counted errors. Depths are from all that was asked, which includes every depth."""
    counted, accounts = case.wrong & case.counted, []
    by_size = sorted(findings, key=lambda finding: -finding.rows[counted].sum())
    for cause in dict.fromkeys(finding.cause for finding in by_size):
        forms = [finding for finding in by_size if finding.cause == cause and finding.rows[counted].any()]
        if forms:
            rows = _claimed(case, forms)
            accounts.append(Account(cause, Share.of(rows[counted]), sorted(set(case.marks.rows["depth"][rows])), forms))
    return sorted(accounts, key=lambda account: -account.share.hits)


def _outgrown(case: Case) -> Outgrown | None:
    lengths = case.features["from_left"][case.features["column"] == 0][case.counted]
    wrong = case.wrong[case.counted]
    digits = int(np.quantile(lengths[wrong], 1 - _WIDTH_IS_A_LIMIT, method="lower")) - 1
    beyond, within = Share.of(wrong[lengths > digits]), Share.of(wrong[lengths <= digits])
    if min(beyond.total, within.total) < _LEAST_ON_EACH_SIDE or 2 * within.hits > beyond.hits * (1 - _WIDTH_IS_A_LIMIT):
        return None
    just_then = beyond.value >= _WIDTH_IS_A_LIMIT and within.value <= 1 - SOLVED_AT_EACH_DEPTH
    return Outgrown(digits, beyond, within) if just_then else None


def _example(case: Case, rows: np.ndarray) -> tuple[Sum, WorkedSum]:
    """Of these errors, a typical one with as few wrong digits as any: it shows the fault and little else."""
    rows = rows & case.counted if (rows & case.counted).any() else rows
    first_column = case.marks.rows["column"]
    typical = np.flatnonzero(rows & (first_column == first_column[rows].mode().iloc[0]).to_numpy())
    wrong_digits = case.wrong_digits[typical]
    row = int(typical[np.argmax(wrong_digits <= np.median(wrong_digits))])
    return case.marks.sums([row])[0], case.marks.worked(row)


def _counterexamples(case: Case, rows: np.ndarray) -> list[Sum]:
    """The smallest wrong sums: among those in hand, and by shrinking those, where it can be asked."""
    numbers = np.flatnonzero(rows)
    sums = case.marks.sums(numbers)
    smallest = sorted(range(len(sums)), key=lambda index: sums[index].truth)[:_COUNTEREXAMPLES]
    found = [sums[index] for index in smallest]
    if case.adder:
        marks, _ = ask(case.adder, search.shrunk(case.adder, case.problems_at(numbers[smallest])))
        found = marks.sums(np.flatnonzero(~marks.rows["correct"])) or found
    return sorted(dict.fromkeys(found), key=lambda wrong: wrong.truth)
