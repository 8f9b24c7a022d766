"""The contest: hypotheses are fitted on the training part, chosen on the validation part, and tested on the rest."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from interp.analysis.diagnosis import formula_search, noise, rules, whole_answer
from interp.analysis.diagnosis.data import SIGNIFICANCE, TEST, TRAIN, VALIDATION, CellMask, Data
from interp.analysis.diagnosis.formulas import CARRY, Formula, carry_formulas
from interp.analysis.diagnosis.hypothesis import AnyDigit, Hypothesis, Prediction, What
from interp.analysis.diagnosis.likelihood import Likelihood, share_out
from interp.analysis.diagnosis.noise import Noise
from interp.analysis.diagnosis.special import NoNumber
from interp.analysis.diagnosis.whole_answer import WholeAnswer
from interp.analysis.stats import Share
from interp.task.marking import MISSING_KINDS

# Prices in nats, which settle near ties in favour of the simpler explanation.
_PRICE, _PRICE_OF_A_TERM, _PRICE_OF_A_CONDITION = 1.0, 0.5, 1.0
_PRICE_OF_A_HIT = 0.2  # To take an error from the null model, a hypothesis must make it over a fifth likelier.
_MOST_RULES, _LEAST_HITS = 3, 3  # for one formula
_WORTH_A_RULE = 0.05  # of the errors. A formula that gives fewer is offered without one.
_NEARLY_ALL, _MOSTLY = 0.9, 2 / 3
_PLAINEST = ("offset", "constant")
_LIMITS = ("modulo", "clamped", "wraps", "keeps-last", "first-lost")  # These are offsets or constants past some size.
_ORDER = (WholeAnswer, NoNumber, Noise, Formula, AnyDigit)
_NEAR_TIE = 0.9  # of the winner's gain


@dataclass(frozen=True, eq=False)
class Winner:
    hypothesis: Hypothesis
    tried: Prediction  # its predictions for what earlier winners have left
    gain: float  # on the test part
    rival: str | None


class Contest:
    def __init__(self, data: Data) -> None:
        self._data, self._validation, self._test = data, Likelihood(data, VALIDATION), Likelihood(data, TEST)
        self._offered: list[Hypothesis] = []
        self._given = [Hypothesis.of(data, what) for what in NoNumber.kinds_in(data)]  # They need no test.
        self._chosen = self._given
        # Each round offers more, for the errors that are left. The loosest ideas come last, so that they take nothing
        # that a plainer one explains: a checksum holds for any two swapped digits, and any small error is near the sum.
        for fit in (self._fit_plain, self._fit_the_rest, self._fit_noise):
            left = share_out(data, self._chosen).left & data.wrong_digit
            known = len(self._offered)
            for what, wanted in fit(left):
                self._offered += self._variants(Hypothesis.of(data, what), wanted)
            if len(self._offered) > known:
                self._choose()

    # Fitting

    def _fit_plain(self, left: CellMask) -> Iterator[tuple[What, CellMask]]:
        data = self._data
        wholes = whole_answer.fit(data, data.wrong)
        for what in (*wholes, *formula_search.fit(data, left, with_written=False), AnyDigit()):
            yield what, np.ones_like(left)
        yield from ((given.what, np.ones_like(left)) for given in self._given)

    def _fit_the_rest(self, left: CellMask) -> Iterator[tuple[What, CellMask]]:
        """Look for a second fault, and for checksums in the columns that other formulas have mostly left alone."""
        data = self._data
        named = ~share_out(data, [h for h in self._chosen if not isinstance(h.what, AnyDigit)]).left & data.wrong_digit
        is_open = 2 * np.bincount(data.column, named) < np.bincount(data.column, data.wrong_digit)
        for formula in formula_search.fit(data, data.wrong_digit & ~named & is_open[data.column], with_written=True):
            if all(formula != offered.what for offered in self._offered):
                yield formula, np.ones_like(left)
        if self._chosen != self._given:
            yield AnyDigit(), left | ~data.wrong_digit

    def _fit_noise(self, left: CellMask) -> Iterator[tuple[What, CellMask]]:
        """Noise claims that nothing foretells the digits, so it is not offered if formulas give many of them."""
        data, chosen = self._data, self._chosen
        exact = [h for h in chosen if isinstance(h.what, Formula) and not (h.what.is_constant or h.what.is_slip)]
        whole = [h for h in chosen if h.what.is_whole and h.what.cause != "approximate" and not _may_be_a_habit(h)]
        rows = data.wrong & share_out(data, whole).left[data.starts]
        if 3 * (rows & ~share_out(data, exact).left[data.lowest_wrong]).sum() < rows.sum():
            yield from ((what, np.zeros_like(left)) for what in noise.fit(data, rows))

    def _variants(self, plain: Hypothesis, wanted: CellMask) -> list[Hypothesis]:
        """The hypothesis with no rule, and with each rule that is grown for it on the `wanted` training cells."""
        data, what = self._data, plain.what
        found = [] if isinstance(what, AnyDigit | NoNumber) else [plain]
        known = plain.prediction[((data.cell_part == TRAIN) & wanted)[plain.prediction.cells]]
        least = max(_LEAST_HITS, _WORTH_A_RULE * (data.wrong & (data.part == TRAIN)).sum())
        # A rule compares errors with right answers, which a list of failures lacks.
        for _ in range(0 if data.may_be_only_failures else _MOST_RULES):
            if known.hit.sum() < least or not (when := rules.grow(data, known, what.is_whole)):
                break
            found.append(plain.with_rule(data, when))
            known = known[~data.features.meeting(when, known.cells)]
        found = [hypothesis for hypothesis in found if not _belongs_to_another(data, hypothesis)]
        if isinstance(what, Formula) and (ruled := [hypothesis for hypothesis in found if hypothesis.when]):
            # A formula must not win on the strength of its rule alone, so the rule also enters by itself.
            anything = Hypothesis.of(data, AnyDigit())
            column = {} if what.column is None else {"column": (what.column, what.column)}
            found += [anything.with_rule(data, column | hypothesis.when) for hypothesis in ruled]
        return found

    # Choosing

    def _worth(self, hypotheses: Sequence[Hypothesis]) -> float:
        ordered = _in_order(hypotheses)
        taken = ~share_out(self._data, [h for h in ordered if not isinstance(h.what, AnyDigit)]).left
        errors = self._data.rows_of(np.flatnonzero(taken & (self._data.cell_part == VALIDATION))).sum()
        return self._validation(ordered) - sum(map(_price, ordered)) - _PRICE_OF_A_HIT * errors

    def _choose(self) -> None:
        """Add the best hypothesis while that pays, and then take out any that no longer does.

        A hypothesis seldom gains more after another has been added, so only the best so far is scored again.
        """
        chosen, worth = list(self._chosen), self._worth(self._chosen)
        queue = [(-math.inf, index, -1) for index, hypothesis in enumerate(self._offered) if hypothesis not in chosen]
        while queue and queue[0][0] < 0:
            loss, index, scored_beside = heapq.heappop(queue)
            if scored_beside == len(chosen):
                chosen, worth = [*chosen, self._offered[index]], worth - loss
            else:
                heapq.heappush(queue, (worth - self._worth([*chosen, self._offered[index]]), index, len(chosen)))
        while optional := [hypothesis for hypothesis in chosen if hypothesis not in self._given]:
            without = [self._worth(_without(chosen, hypothesis)) for hypothesis in optional]
            if max(without) < worth:
                break
            chosen, worth = _without(chosen, optional[int(np.argmax(without))]), max(without)
        self._chosen = _in_order(chosen)

    def strike_out(self, is_vetoed: Callable[[Hypothesis], bool]) -> None:
        """Choose again, without the hypotheses that an intervention has contradicted."""
        self._offered = [hypothesis for hypothesis in self._offered if not is_vetoed(hypothesis)]
        self._chosen = [
            hypothesis for hypothesis in self._chosen if hypothesis in self._given or not is_vetoed(hypothesis)
        ]
        self._choose()

    # Testing

    def winners(self) -> list[Winner]:
        """Those of the chosen hypotheses that make the test part far likelier than it is without them.

        If the rest of the list were the whole truth, a likelihood ratio of 1 / p would arise with probability under p.
        """
        data = self._data
        refitted = {(h.what, str(h.when)): h for h in map(self._refitted, self._without_special_cases())}
        passed = _in_order(list(refitted.values()))
        while True:
            tried, with_all = share_out(data, passed).tried, self._test(passed)
            gains = [with_all - self._test(_without(passed, hypothesis)) for hypothesis in passed]
            failed = [
                (gain, index)
                for index, (hypothesis, gain) in enumerate(zip(passed, gains, strict=True))
                if hypothesis not in self._given
                and (gain < -math.log(SIGNIFICANCE) or not _beats_luck(data, tried[index]))
            ]
            if not failed:
                return [
                    Winner(h, t, gain, self._rival(h, t, passed))
                    for h, t, gain in zip(passed, tried, gains, strict=True)
                ]
            del passed[min(failed)[1]]

    def _without_special_cases(self) -> list[Hypothesis]:
        """Leave out whatever gives only errors that a broader hypothesis gives too.

        "It answers 9 too low when a ends in 9" can win a place beside "it ignores a0", but it is no second fault.
        """
        data = self._data
        exact = [h for h in self._chosen if not isinstance(h.what, AnyDigit | NoNumber)]
        blamable = np.union1d(data.first_wrong, data.lowest_wrong)
        rows = {
            h: data.rows_of(h.prediction.hits if h.what.is_whole else np.intersect1d(h.prediction.hits, blamable))
            for h in exact
        }
        kept: list[Hypothesis] = []
        for hypothesis in sorted(exact, key=lambda h: -rows[h].sum()):
            # Noise fits any near answer without giving it, so it displaces only what may be one of its habits.
            broader = [
                rows[other]
                for other in kept
                if other.what != hypothesis.what and (_may_be_a_habit(hypothesis) or not isinstance(other.what, Noise))
            ]
            if (rows[hypothesis] & np.any(broader, axis=0)).sum() <= _MOSTLY * rows[hypothesis].sum():
                kept.append(hypothesis)
        return [hypothesis for hypothesis in self._chosen if hypothesis in kept or hypothesis not in exact]

    @property
    def doubts(self) -> list[Hypothesis]:
        """All that was chosen, whether or not there were enough errors for it to pass its test."""
        return self._chosen

    def _refitted(self, hypothesis: Hypothesis) -> Hypothesis:
        """Once a rule is chosen, the validation part may help to place its edges. A weak rule is left out."""
        if not hypothesis.when:
            return hypothesis
        data, cells = self._data, hypothesis.everywhere.cells
        if isinstance(hypothesis.what, AnyDigit):  # A formula that was chosen for other errors may give these too.
            errors = hypothesis.prediction.hits[data.cell_part[hypothesis.prediction.hits] != TEST]
            for other in self._chosen:
                if isinstance(other.what, Formula) and np.isin(errors, other.everywhere.hits).mean() >= _NEARLY_ALL:
                    return self._refitted(other.with_rule(data, hypothesis.when))
        # The errors that its other rules or other formulas take are no evidence about this rule.
        others = [
            other
            for other in _without(self._chosen, hypothesis)
            if not isinstance(other.what, AnyDigit) or other.what == hypothesis.what
        ]
        is_free = share_out(data, others).left[cells] | data.features.meeting(hypothesis.when, cells)
        known = hypothesis.everywhere[(data.cell_part[cells] != TEST) & is_free]
        refitted = hypothesis.with_rule(data, rules.grow(data, known, hypothesis.what.is_whole, hypothesis.when))
        if refitted.when and not _belongs_to_another(data, refitted):
            hypothesis = refitted
        if (
            isinstance(hypothesis.what, AnyDigit)
            or not hypothesis.conditions
            or rules.is_sharp(data, hypothesis, data.part != TEST)
        ):
            return hypothesis
        given = [other for other in self._given if other.what == hypothesis.what]
        return given[0] if given else hypothesis.with_rule(data, {})

    def _rival(self, winner: Hypothesis, tried: Prediction, passed: list[Hypothesis]) -> str | None:
        """Another cause that gives the same errors, and could take the winner's place at little loss."""
        data, rest = self._data, _without(passed, winner)
        rows, with_neither = data.rows_of(tried.hits), self._validation(rest)
        needed = _NEAR_TIE * (self._validation(passed) - with_neither)
        for other in self._offered:
            differs = other.what.cause not in (winner.what.cause, "unexplained") and not isinstance(
                winner.what, AnyDigit | NoNumber
            )
            overlaps = (
                differs
                and len(other.conditions) <= len(winner.conditions)
                and (rows & data.rows_of(other.prediction.hits)).sum() >= _NEAR_TIE * rows.sum()
            )
            if overlaps and self._validation(_in_order([*rest, other])) - with_neither >= needed:
                return other.what.cause
        return None


def _without(hypotheses: Sequence[Hypothesis], left_out: Hypothesis) -> list[Hypothesis]:
    return [hypothesis for hypothesis in hypotheses if hypothesis is not left_out]


def _may_be_a_habit(hypothesis: Hypothesis) -> bool:
    """A rough adder has favourite answers and favourite errors."""
    what = hypothesis.what
    return not isinstance(what, NoNumber) and (
        bool(hypothesis.when) or (isinstance(what, WholeAnswer) and what.kind in (*_PLAINEST, "clamped"))
    )


def _price(hypothesis: Hypothesis) -> float:
    return _PRICE + _PRICE_OF_A_TERM * hypothesis.what.size + _PRICE_OF_A_CONDITION * len(hypothesis.conditions)


def _in_order(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """An error that several give goes to the one that says most about it, and of two alike, to the surer."""

    def rank(hypothesis: Hypothesis) -> tuple[int, float]:
        # A negative number is malformed too, so a formula may take such an answer. A missing answer is nobody's.
        is_missing = hypothesis.what.cause in MISSING_KINDS
        return -1 if is_missing else _ORDER.index(type(hypothesis.what)), -hypothesis.sureness

    return sorted(hypotheses, key=rank)


def _beats_luck(data: Data, tried: Prediction) -> bool:
    """A formula must give the very digit more often than a guess among the wrong digits would."""
    tested = tried[((data.cell_part == TEST) & data.wrong_digit)[tried.cells]]
    return (
        tried.digits is None
        or Share.of(tested.hit).chance_of_as_many(data.arithmetic.chance_among_wrong) < SIGNIFICANCE
    )


def _belongs_to_another(data: Data, hypothesis: Hypothesis) -> bool:
    """Whether it only restates a plainer hypothesis, which is offered too and should have the errors."""
    what, known = hypothesis.what, hypothesis.prediction[data.cell_part[hypothesis.prediction.cells] != TEST]
    if isinstance(what, AnyDigit | NoNumber | Noise):
        return False
    if len(known.hits) < _LEAST_HITS:
        return True
    blamed = data.lowest_wrong[data.row[known.hits]] if what.is_whole else known.hits
    if what in carry_formulas(data.arithmetic):
        return _slips_without_the_carry_too(data, hypothesis, known)
    if what.cause != "carry" and data.looks_like_a_carry[blamed].mean() >= _NEARLY_ALL:
        # It is 10 too low just when a carry into the tens is dropped. But a hard limit on the width is no carry fault.
        is_a_limit = isinstance(what, WholeAnswer) and what.kind != "offset" and not hypothesis.when
        return not (is_a_limit and known.hit.mean() >= _NEARLY_ALL)
    if isinstance(what, WholeAnswer):  # Where a is equal to b, "a less b" is just the constant 0.
        errors = [data.sums[row] for row in data.row[known.hits]]
        alike = [[s.said for s in errors], [s.said and s.said - s.truth for s in errors]]
        return what.kind not in (*_PLAINEST, *(() if hypothesis.when else _LIMITS)) and any(
            map(_is_nearly_constant, alike)
        )
    assert isinstance(what, Formula)
    if what.is_constant or what.is_slip or not (hypothesis.when or what.modulus == data.arithmetic.base):
        return False
    # Under a rule that fixes a digit, a formula which reads that digit is just a slip or a constant.
    return _is_nearly_constant(data["said"][blamed].tolist()) or (
        what.cause != "carry" and _is_nearly_constant(data.slip[blamed].tolist())
    )


def _is_nearly_constant(values: list[int | None]) -> bool:
    return Counter(values).most_common(1)[0][1] >= _NEARLY_ALL * len(values)


def _slips_without_the_carry_too(data: Data, hypothesis: Hypothesis, known: Prediction) -> bool:
    """A digit that is one too low is a dropped carry only if that slip is much rarer where no carry comes in."""
    slip, carried = data.slip[known.hits[0]], CARRY.values(data, known.hits[:1])[0]
    columns = np.bincount(data.column[known.hits], minlength=data.column.max() + 1)
    alike = (data.cell_part != TEST) & (data.history == 0) & (4 * columns >= columns.max())[data.column]
    could, could_not = (
        Share.of(data.slip[alike & (data["carry_in"] == value)] == slip) for value in (carried, not carried)
    )
    return 2 * could_not.low > could.high
