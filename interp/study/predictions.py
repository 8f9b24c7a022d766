"""Judging a prediction that was written down beforehand: as a whole, and each part alone."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import or_
from typing import Any

from interp.analyses.rescue.measure import Aid, Rescue
from interp.analyses.verdict.measure.explain import NEARLY_ALWAYS
from interp.study.plan import Expectation

# To be blind to order is to confuse every place, so each of these is part of the way to the other.
_RELATED = {"order-blind": "place-confusion", "place-confusion": "order-blind"}

Row = Mapping[str, Any]


@dataclass(frozen=True)
class InRange:
    measure: str
    bounds: list[float]
    values: list[float]  # by finished run
    digits: int | None = None  # the length that it is about, if not the task's


@dataclass(frozen=True)
class Caused:
    causes: list[str]  # any of these
    counts: dict[str, int]  # of the verdicts, the commonest first; empty until every run has one


@dataclass(frozen=True)
class Rescued:
    hint: str
    predicted: bool
    aid: Aid | None


Claim = InRange | Caused | Rescued  # one thing that was predicted, beside what was found


@dataclass(frozen=True)
class Judgement:
    claims: list[Claim]
    outcome: str
    seeds: int
    held: int  # on so many seeds
    in_part: int  # at least
    failed: int  # runs, which could have gone either way
    undecided: bool
    is_open: bool  # whether its outcome hangs on the cause of an unexplained run
    parts: Sequence["Judgement"] = ()


@dataclass(frozen=True)
class _Part:
    """By finished run: whether it holds, and whether it at least holds in part."""

    claims: list[Claim]
    holds: list[bool]
    in_part: list[bool]
    undecided: bool = False
    at_best: "_Part | None" = None  # the same, if every unexplained run turned out to have the predicted cause


def judge(expect: Expectation, finished: Sequence[Row], seeds: int, rescue: Rescue | None = None) -> Judgement:
    ranges = {
        "free_running": expect.accuracy,
        "teacher_forced": expect.teacher_forced,
        "on_withheld": expect.on_withheld,
    }
    parts = [_range(measure, bounds, finished, expect.digits) for measure, bounds in ranges.items() if bounds]
    if expect.cause:
        parts.append(_cause(expect.cause, finished, says_how_often=bool(parts)))
    parts += [_rescue(hint, True, rescue, len(finished)) for hint in expect.rescued_by]
    parts += [_rescue(hint, False, rescue, len(finished)) for hint in expect.not_rescued_by]
    whole = replace(_together(parts), at_best=_together([part.at_best or part for part in parts]))
    return replace(_judged(whole, seeds), parts=[_judged(part, seeds) for part in parts])


def _together(parts: Sequence[_Part]) -> _Part:
    return _Part(
        claims=[claim for part in parts for claim in part.claims],
        holds=[all(by_part) for by_part in zip(*(part.holds for part in parts), strict=True)],
        in_part=[any(by_part) for by_part in zip(*(part.in_part for part in parts), strict=True)],
        undecided=any(part.undecided for part in parts),
    )


def _range(measure: str, bounds: list[float], finished: Sequence[Row], digits: int | None) -> _Part:
    digits = digits if measure == "free_running" else None
    values = [row["by_length"][digits - 1] if digits and row.get("by_length") else row[measure] for row in finished]
    holds = [bounds[0] <= value <= bounds[1] for value in values]
    return _Part([InRange(measure, bounds, values, digits)], holds, holds)


def _cause(causes: list[str], finished: Sequence[Row], says_how_often: bool) -> _Part:
    """It holds in part where the verdict is a related cause, or where it accounts for many errors but not most.

    A cause alone predicts that the model fails. So the cause of a few rare slips bears it out only in part too, and
    not at all if another seed has no failure and none has more than slips.
    """

    def holds(row: Row) -> bool:
        is_a_rare_slip = row["free_running"] >= NEARLY_ALWAYS
        return row["cause"] in causes and (says_how_often or "none" in causes or not is_a_rare_slip)

    if not all(row["cause"] for row in finished):
        return _Part([Caused(causes, {})], [False] * len(finished), [False] * len(finished), undecided=True)
    counts = Counter(row["cause"] for row in finished)
    part = _Part(
        claims=[Caused(causes, dict(counts.most_common()))],
        holds=[holds(row) for row in finished],
        in_part=[
            bool({row["cause"], _RELATED.get(row["cause"]), *row.get("also", ())} & set(causes)) for row in finished
        ],
    )
    if causes == ["none"]:  # An unexplained run does fail, so it refutes this prediction.
        return part
    hardly_fail = all(row["free_running"] >= NEARLY_ALWAYS for row in finished)
    if hardly_fail and "none" in counts and not any(part.holds):
        return replace(part, in_part=part.holds)
    could_hold = [row["cause"] == "unexplained" and not met for row, met in zip(finished, part.in_part, strict=True)]
    fully, in_part = (list(map(or_, could_hold, each)) for each in (part.holds, part.in_part))
    return replace(part, at_best=_Part(part.claims, fully, in_part))


def _rescue(hint: str, predicted: bool, rescue: Rescue | None, runs: int) -> _Part:
    """A rescue is judged over all the seeds together, so it holds on all of them or on none."""
    aid = next((aid for aid in rescue.aids if aid.hint == hint), None) if rescue else None
    rescues = aid.rescues if aid else None
    holds = [rescues is predicted] * runs
    return _Part([Rescued(hint, predicted, aid)], holds, holds, undecided=rescues is None)


def _outcome(part: _Part, seeds: int) -> str:
    """A failed run could have gone either way, so it makes any prediction inconclusive."""
    if part.undecided or len(part.holds) < seeds:
        return "inconclusive"
    if all(part.holds):
        return "confirmed"
    if all(part.in_part):
        return "partly"
    return "inconclusive" if any(part.in_part) else "refuted"


def _judged(part: _Part, seeds: int) -> Judgement:
    """An outcome stands only if it would be the same whatever the cause of the unexplained runs is."""
    held, in_part, failed = sum(part.holds), sum(part.in_part), seeds - len(part.holds)
    is_open = _outcome(part, seeds) != _outcome(part.at_best or part, seeds)
    outcome = "inconclusive" if is_open else _outcome(part, seeds)
    return Judgement(part.claims, outcome, seeds, held, in_part, failed, part.undecided, is_open)
