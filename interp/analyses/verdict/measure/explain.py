"""The verdict on one model. `explain` is the whole method in outline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from interp.analyses.tools.observation import Census, Observation, census, is_affordable
from interp.analyses.verdict.measure import interventions, naming, rare_failures, scores, special, statements
from interp.analyses.verdict.measure.answer_table import LEAST_ERRORS, AnswerTable, RowMask
from interp.analyses.verdict.measure.causes import Cause
from interp.analyses.verdict.measure.contest import Contest
from interp.analyses.verdict.measure.hypothesis import Finding, NoNumber, Outcome
from interp.analyses.verdict.measure.scores import FormulaScore
from interp.analyses.verdict.measure.special import Limit
from interp.analyses.verdict.measure.statements import Amount
from interp.analyses.verify.measure.search import search
from interp.stats import Share
from interp.subjects.functions import was_stopped
from interp.task.arithmetic.marking import Sum, WorkedSum
from interp.task.arithmetic.sums import Sums

# Of a function's budget, the share for uniform problems and those of each depth. The rest follows them up.
SHARE_OF_CALLS = 0.4
RARE = 100  # With fewer errors than this on uniform problems, more are looked for.
_ROUNDS = 3  # of asking near failures, and of choosing again after a veto
_NO_CAUSE = (Cause.UNEXPLAINED, Cause.BLIND_SPOT)  # These say where it fails, at most.
NEARLY_ALWAYS = 0.999  # The errors of a model that is right this often are rare slips.


@dataclass(frozen=True, eq=False)
class Account:
    """One cause's part of the errors. It has several findings if it takes several forms."""

    cause: Cause
    rows: RowMask  # its errors
    share: Share
    depths: list[int]
    findings: list[Finding]  # the most telling first
    amount: Amount | None

    @property
    def columns(self) -> list[int]:
        named = [f for f in self.findings if f.cause not in (Cause.UNEXPLAINED, Cause.WRONG_SIGN) and f.rows.any()]
        return sorted({column for finding in named for column in finding.columns})


@dataclass(frozen=True, eq=False)
class Verdict:
    seen: Observation
    data: AnswerTable
    searched: Share | None  # of the unusual problems that were tried, those that failed
    census: Census | None = None  # It is taken only where nothing else has shown a failure.
    findings: Sequence[Finding] = ()
    vetoed: Sequence[Finding] = ()
    accounts: Sequence[Account] = ()  # the largest first
    limit: Limit | None = None
    example: tuple[Sum, WorkedSum] | None = None
    counterexamples: Sequence[Sum] = ()

    @property
    def accuracy(self) -> Share:
        return self.seen.accuracy

    @property
    def cause(self) -> Cause:
        if self.accounts:
            return self.accounts[0].cause
        return Cause.UNEXPLAINED if was_stopped(self.seen.subject) else Cause.NONE

    @property
    def columns(self) -> list[int]:
        return self.accounts[0].columns if self.accounts else []

    @property
    def told_columns(self) -> list[int]:
        """Those that its headline is about, the worst first."""
        if not self.accounts:
            return []
        amount, main = self.accounts[0].amount, self.accounts[0].findings[0]
        if amount:
            return [amount.column]
        return main.columns if main.fault.is_formula or main.cause == Cause.UNLEARNED_COLUMN else main.columns[:1]

    @property
    def outcome(self) -> Outcome:
        if self.cause == Cause.UNEXPLAINED:
            return Outcome.of(vetoes=bool(self.vetoed))
        return self.accounts[0].findings[0].outcome if self.accounts else Outcome.UNDECIDED

    @cached_property
    def scores(self) -> list[FormulaScore]:
        return list(scores.scores(self.data, self.findings))

    @cached_property
    def reproduces(self) -> tuple[float, int]:
        return scores.reproduces(self.data, self.findings)

    @property
    def with_rules(self) -> list[Finding]:
        """One finding for each rule, in the order of the accounts."""
        by_rule: dict[str, Finding] = {}
        for finding in (finding for account in self.accounts for finding in account.findings):
            if finding.rule and not statements.is_denied(finding):
                by_rule.setdefault(str(finding.rule.when), finding)
        return list(by_rule.values())

    @property
    def errors_needed(self) -> int:
        """How many more errors it would take to tell a cause from chance."""
        is_unexplained = self.cause == Cause.UNEXPLAINED and self.accounts
        return max(0, LEAST_ERRORS - int(self.data.wrong.sum())) if is_unexplained else 0


def explain(seen: Observation) -> Verdict:
    data, searched = AnswerTable.of(seen), None
    failures_are_rare = seen.adder is not None and not seen.is_given and seen.marks.errors < RARE
    if failures_are_rare:
        data, searched = rare_failures.with_unusual_problems(data)
    taken = None
    if seen.adder and failures_are_rare and not data.wrong.any() and is_affordable(seen.adder):
        taken = census(seen.adder)
        data = rare_failures.with_failures(data, Sums.only(taken.failures))
    elif data.network and searched and not data.wrong.any():
        downhill = search(data.network)
        data = rare_failures.with_failures(data, Sums.only(downhill.failures))
        searched = Share(len(downhill.failures), searched.total + downhill.tried)
    if not data.wrong.any():
        return Verdict(seen, data, searched, taken)

    findings, vetoed = _judge(data)
    for turn in range(_ROUNDS if failures_are_rare else 0):
        if (more := _with_follow_up(data, findings, vetoed, turn)) is data:
            break
        data, (findings, vetoed) = more, _judge(more)

    limit = special.size_limit(data)
    findings = _with_the_rest(data, findings, limit)
    accounts = _accounts(data, findings)
    smallest = rare_failures.counterexamples(data, accounts[0].findings[0].rows)
    example = _example(data, accounts[0])
    return Verdict(seen, data, searched, taken, findings, vetoed, accounts, limit, example, smallest)


def _judge(data: AnswerTable) -> tuple[list[Finding], list[Finding]]:
    """The findings that stand, and those that an intervention has contradicted."""
    kinds = NoNumber.kinds_in(data)
    no_digits = [replace(special.finding(data, kind.cause, kind.predict(data).hit), fault=kind) for kind in kinds]
    if data.wrong.sum() < LEAST_ERRORS:
        return no_digits, []
    vetoed = []
    if overall := special.of_the_whole_model(data):
        if not overall.vetoed:
            return [overall, *_without_rows(data, no_digits, overall.rows)], []
        vetoed.append(overall)

    contest = Contest(data)
    for _ in range(_ROUNDS):
        findings = naming.findings(data, contest.winners())
        if not (contradicted := [finding for finding in findings if finding.vetoed]):
            break
        vetoed += contradicted
        contest.strike_out([finding.fault for finding in contradicted])
    findings = [finding for finding in findings if not finding.vetoed and not _is_unfounded(finding)]

    # A slip, or even a dropped carry, may be the effect of a confusion that no formula captures.
    unexplained = data.wrong & ~_errors_of(data, [f for f in findings if _is_exact(f)])
    for confusion in interventions.place_confusions(data, unexplained):
        findings = [confusion, *_without_rows(data, findings, confusion.rows)]

    if guessing := special.unlearned_column(data, contest.chosen()):
        if guessing.vetoed:
            return findings, [*vetoed, guessing]
        # It takes over the weak formulas of its own columns, and yields to any other cause.
        stronger = [f for f in findings if f.hypothesis is None or not set(f.columns) <= set(guessing.columns)]
        taken = _errors_of(data, [f for f in stronger if f.cause not in _NO_CAUSE])
        for rest in _without_rows(data, [guessing], taken):
            findings = [rest, *_without_rows(data, findings, rest.rows)]
    return findings, vetoed


def _is_unfounded(finding: Finding) -> bool:
    """A blind spot is nothing but its rule. Problems that were asked near one failure can make any rule look good."""
    if finding.cause != Cause.BLIND_SPOT or finding.rule is None or finding.hypothesis is None:
        return False
    if not finding.rule.rate.total:  # It is too rare to be measured, so it stands only if it has had no exception.
        return not finding.hypothesis.prediction.hit.all()
    return statements.is_denied(finding)


def _is_exact(finding: Finding) -> bool:
    """Whether it gives the whole answer, or says where the digit comes from."""
    fault = finding.fault
    return fault.is_whole or fault.reads_other_columns or (fault.is_constant and finding.rule is not None)


def _errors_of(data: AnswerTable, findings: Sequence[Finding]) -> RowMask:
    return np.any([np.zeros_like(data.wrong), *(finding.rows for finding in findings)], axis=0)


def _without_rows(data: AnswerTable, findings: Sequence[Finding], rows: RowMask) -> list[Finding]:
    """A finding that loses most of its errors to another was only a part of that one."""
    return [
        replace(finding, rows=finding.rows & ~rows, cells=finding.cells[~rows[data.row[finding.cells]]])
        for finding in findings
        if 2 * (finding.rows & rows).sum() <= finding.rows.sum()
    ]


def _with_follow_up(data: AnswerTable, findings: list[Finding], vetoed: list[Finding], turn: int) -> AnswerTable:
    """Ask near the failures that are not yet understood, and ask what a doubtful rule says should fail."""
    open_rows = np.flatnonzero(data.wrong & ~_errors_of(data, [f for f in findings if _is_settled(f)]))
    if not len(open_rows):
        return data
    doubtful = [finding for finding in (*findings, *vetoed) if finding.experiment("built") and not _is_settled(finding)]
    # These help to find the next rules, so they must be other problems than those that rules are measured on.
    for problems in [data.problems_that_fit(finding.rule.when, seed=1) for finding in doubtful if finding.rule]:
        data = data.with_problems(problems)
    return rare_failures.with_neighbours(data, open_rows, turn)


def _is_settled(finding: Finding) -> bool:
    """A rule that was grown near a few failures is too wide if far fewer of the problems built for it fail."""
    if finding.hypothesis and (built := finding.experiment("built")):
        return built.supports and 2 * built.treated.high > finding.hypothesis.precision
    return finding.rate is not None and 2 * finding.rate.low > 1


def _with_the_rest(data: AnswerTable, findings: list[Finding], limit: Limit | None) -> list[Finding]:
    """The errors that no finding takes are a blind spot if they lie beyond a limit, and otherwise unexplained."""
    if limit:  # It says more exactly than any bare rule where the errors are.
        findings = [finding for finding in findings if not finding.fault.is_vague]
    rest = data.wrong & ~_errors_of(data, findings)
    beyond = rest & np.array([s.truth >= limit.size for s in data.sums]) if limit else rest & False
    # If the ones stay right, the limit may only be where some faulty column comes into use.
    if 2 * data.wrong_digit[data.starts[beyond]].sum() > beyond.sum():
        findings, rest = [*findings, special.finding(data, Cause.BLIND_SPOT, beyond)], rest & ~beyond
    return [*findings, special.finding(data, Cause.UNEXPLAINED, rest)] if rest.any() else findings


def _accounts(data: AnswerTable, findings: list[Finding]) -> list[Account]:
    """Shares are of the counted errors. Depths are from all that was asked, which includes every depth."""
    counted, accounts = data.wrong & data.counted, []
    by_size = sorted(findings, key=lambda finding: (-finding.rows[counted].sum(), -finding.rows.sum()))
    for cause in dict.fromkeys(finding.cause for finding in by_size):
        # A formula says more than an experiment alone, so it leads its cause even if it has fewer errors.
        forms = [finding for finding in by_size if finding.cause == cause]
        forms.sort(key=lambda f: not (f.hypothesis and f.rows.any() and cause != Cause.UNEXPLAINED))
        rows = _errors_of(data, forms)
        if rows[counted].any() or (rows.any() and forms[0].supported):
            depths, amount = sorted(set(data.marks.rows["depth"][rows])), statements.amount(data, forms)
            accounts.append(Account(cause, rows, Share.of(rows[counted]), depths, forms, amount))
    return sorted(accounts, key=lambda account: -account.share.hits)


def _example(data: AnswerTable, account: Account) -> tuple[Sum, WorkedSum]:
    """One of the errors that the headline is about, in their worst column, and with few other wrong digits."""
    cells, column = account.findings[0].cells, (account.findings[0].columns or [0])[0]
    if account.amount:
        cells = np.concatenate([finding.cells for finding in account.findings if finding.fault.is_plain_carry])
        column = account.amount.column
    for preferred in (data.natural[data.row], data.column == column):
        cells = cells[preferred[cells]] if preferred[cells].any() else cells
    wrong_digits = np.bincount(data.row, data.wrong_digit)[data.row[cells]]
    cell = cells[np.argmax(wrong_digits <= np.median(wrong_digits))]
    worked = data.marks.worked(int(data.row[cell]))
    if data.wrong_digit[cell] and data.column[cell] != worked.column:
        worked = replace(worked, column=int(data.column[cell]), kind="other")
    return data.marks.sums([data.row[cell]])[0], worked
