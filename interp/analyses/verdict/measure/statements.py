"""What may be said of a finding. Its label chooses no words: each part of a sentence has a condition here.

Each is measured on the very problems that the sentence describes, and a part whose condition fails is left out.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from interp.analyses.verdict.measure.answer_table import AnswerTable
from interp.analyses.verdict.measure.hypothesis import Finding
from interp.stats import Share, exceeds
from interp.task.arithmetic.features import PLACES, When
from interp.task.arithmetic.rules import Arithmetic

MOST_IN_A_HEADLINE = 3  # conditions
_RARELY = 0.05
_WELL_CLEAR = 3  # So many steps from the edge of a carry, a sum leaves no doubt.


@dataclass(frozen=True)
class Statement:
    """Where the rule is met and the fault would show, it happens this often."""

    when: When  # It is empty if the finding has no rule that may be told.
    rate: Share
    by_column: list[Share]
    has_an_exception: bool  # among all the problems that were asked, the hard ones included

    @property
    def how_often(self) -> str:
        """The word must fit each column that the sentence names, and not only their total."""
        if not self.has_an_exception and self.rate.value == 1 and self.rate.is_most:
            return "always"
        if self.rate.is_most:
            return "usually" if all(share.high > 0.5 for share in self.by_column) else "often"
        is_rare = self.rate.value <= _RARELY and all(share.low <= _RARELY for share in self.by_column)
        return "now and then" if is_rare else "sometimes"


def statement(data: AnswerTable, finding: Finding, most_conditions: int) -> Statement:
    """A rule is told whole or not at all. Without it, the rate is that of all problems."""
    assert finding.hypothesis is not None
    rule, tried = finding.rule, finding.hypothesis.everywhere
    has_a_rule = rule and finding.hypothesis.conditions and not is_denied(finding)
    when = rule.when if rule and has_a_rule and len(rule.when.keys() - PLACES) <= most_conditions else {}
    place: When = {name: ends for name, ends in finding.hypothesis.when.items() if name in PLACES}
    tried = tried[data.features.meeting(when or place, tried.cells)]
    columns = [] if finding.fault.is_whole else finding.columns
    tried = tried[np.isin(data.column[tried.cells], columns)] if columns else tried
    natural = tried[data.natural[data.row[tried.cells]]]
    rate = Share.of(natural.hit)
    if rule and when:
        rate = finding.rate if finding.rate and rule.rate.total else Share(0, 0)
    by_column = [Share.of(natural.hit[data.column[natural.cells] == column]) for column in columns]
    return Statement(when, rate, by_column, has_an_exception=not tried.hit.all())


def is_denied(finding: Finding) -> bool:
    """Whether its rule was measured, and the fault was not shown to be commoner under it than elsewhere."""
    if built := finding.experiment("built"):
        return not built.supports
    rule = finding.rule
    return bool(rule and rule.rate.total and not exceeds(rule.rate, rule.rate_elsewhere))


@dataclass(frozen=True)
class Amount:
    """A column that treats the carry as an amount: the larger the sum below it, the more often it carries."""

    column: int
    right: Mapping[int, Share]  # how often it gets the carry right, by the sum of the column below
    near: int  # a sum next to the edge of a carry, on which it does worse than
    clear: int  # on this one, which is further out on the same side

    @classmethod
    def shown_by(cls, right: Mapping[int, Share], column: int, arithmetic: Arithmetic) -> "Amount | None":
        """Errors must fade with the distance from the edge, until on both sides it is mostly right.

        A model with the edge in the wrong place is wrong at one sum and right at the next, which is no fading.
        """
        excess = {total: (total - arithmetic.passing_sum) * arithmetic.direction for total in right}
        steps = {total: over - 1 if over > 0 else -over for total, over in excess.items()}

        def pooled(totals: Iterable[int]) -> Share:
            shares = [right[total] for total in totals]
            return Share(sum(share.hits for share in shares), sum(share.total for share in shares))

        near, further, far = (pooled(total for total in right if min(steps[total], 2) == away) for away in range(3))
        sides = [sorted((t for t in right if sign * excess[t] > 0), key=steps.__getitem__) for sign in (1, -1)]
        if not (exceeds(further, near) and exceeds(far, further) and all(pooled(s[1:]).is_most for s in sides)):
            return None
        pairs = [(side[0], side[: 1 + _WELL_CLEAR][-1]) for side in sides]
        return next((cls(column, right, *pair) for pair in pairs if exceeds(right[pair[1]], right[pair[0]])), None)


def amount(data: AnswerTable, findings: Sequence[Finding]) -> Amount | None:
    """In the worst column of one cause's findings. A digit counts if it is right or has only the wrong carry."""
    if not findings[0].fault.is_plain_carry or data.may_be_only_failures:
        return None
    blamed = np.concatenate([finding.cells for finding in findings])
    column = int(np.bincount(data.column[blamed], data.counted[data.row[blamed]]).argmax())
    is_only_the_carry = (data.history == 0) & ((data.slip == 0) | data.looks_like_a_carry)
    cells = np.flatnonzero((data.column == column) & is_only_the_carry & data.natural[data.row])
    below, is_right = data["sum_below"][cells], ~data.wrong_digit[cells]
    right = {int(total): Share.of(is_right[below == total]) for total in np.unique(below)}
    return Amount.shown_by(right, column, data.arithmetic)
