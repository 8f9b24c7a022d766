"""Each cause's evidence in words: the claim, then a line for each measurement, with its control."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import singledispatch
from typing import Any

from interp.analysis.diagnosis.causes.approximate import Noise
from interp.analysis.diagnosis.causes.carry import Carry
from interp.analysis.diagnosis.causes.future import FutureLeak
from interp.analysis.diagnosis.causes.malformed import Malformed
from interp.analysis.diagnosis.causes.mixup import Mixup
from interp.analysis.diagnosis.causes.order import OrderBlind
from interp.analysis.diagnosis.causes.places import PlaceConfusion
from interp.analysis.diagnosis.causes.unlearned import Unlearned
from interp.analysis.diagnosis.claim import Evidence
from interp.analysis.diagnosis.rules import Rule
from interp.analysis.diagnosis.verdict import BlindSpot, Unexplained
from interp.analysis.diagnosis.whole_number import ALWAYS, WholeNumber
from interp.analysis.stats import Share
from interp.task.counterfactuals import Place
from interp.views import rules
from interp.views.words import counted, listing, percent, share_of

_WHOLE_NUMBER_FAULTS = {
    "reversed": "writes the right sum backwards",
    "keeps-last": "writes only the last {} digits of the right sum",
    "keeps-first": "cuts the right sum short after {} digits",
    "cut-short": "cuts the right sum short",
    "digit-lost": "loses a digit of the right sum",
    "digit-doubled": "writes a digit of the right sum twice",
    "digits-swapped": "swaps two neighbouring digits of the right sum",
    "digit-replaced": "writes {1} for the digit {0}",
    "runaway": "begins the right sum, and runs on past its end",
    "rounds-nearest": "rounds the sum to the nearest {:,}",
    "rounds-down": "rounds the sum down to a multiple of {:,}",
    "rounds-up": "rounds the sum up to a multiple of {:,}",
    "rounds-operands": "rounds each operand to the nearest {:,} before it adds",
    "figures": "keeps only {} significant figures",
    "bits": "keeps only {} significant bits, as a float does",
    "left-aligned": "lines the operands up on the left, not the right",
    "slipped": "skips or repeats a digit of one operand, and adds the digits above it out of line",
}
_NO_NUMBER = {
    "malformed": "Its answer is not a number, or does not end in place,",
    "unfinished": "Its reply is unfinished, and so counts as wrong,",
    "exception": "It raises an exception",
}


@dataclass(frozen=True)
class Wording:
    claim: str
    lines: list[str]


@singledispatch
def wording(found: Evidence, forced: str) -> Wording:
    """`forced` is added to figures that are teacher-forced. A cause with no wording of its own lists its shares."""
    shares = {name: value for name, value in vars(found).items() if isinstance(value, Share)}
    lines = [f"{name.replace('_', ' ').capitalize()}: {share_of(share)}." for name, share in shares.items()]
    return Wording(f"It goes wrong in {listing('column', found.columns)}.", lines)


def _and(words: Sequence[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"


@wording.register
def _future_leak(found: FutureLeak, forced: str) -> Wording:
    return Wording(
        "It reads the answer from the future.",
        [
            f"Shown the digits still to come, it gets the first wrong digit right in {share_of(found.rescued)} errors.",
            f"It repeats a forged future digit in {share_of(found.copies_forged_digit)} problems, which a right "
            "adder never would.",
            f"One head puts {found.future_mass:.2f} of its attention on the future. Blocking all such attention takes "
            f"teacher-forced digits from {percent(found.digits_right.value)} to "
            f"{percent(found.digits_right_blocked.value)} right.",
        ],
    )


@wording.register
def _order_blind(found: OrderBlind, forced: str) -> Wording:
    line = (
        f"Another sum of the same digits gets the same answer in {share_of(found.unchanged_by_permuting)} cases; "
        f"unrelated problems, in {percent(found.alike_anyway.value)}."
    )
    return Wording("It sees which digits there are, but not their order.", [line])


@wording.register
def _place_confusion(found: PlaceConfusion, forced: str) -> Wording:
    main = found.confused[0]
    digits = _and([place.label for place in main.digits])
    lines = []
    for column in dict.fromkeys(swap.column for swap in found.swaps):
        swap = next(swap for swap in found.swaps if swap.column == column)
        lines.append(
            f"In column {column}, {share_of(swap.swapped)} unseen wrong digits stay when {swap.own.label} and "
            f"{swap.other.label} are swapped{forced}; when {swap.own.label} alone changes, "
            f"{percent(swap.control.value)}."
        )
    if found.survive_a_swap.value < 1:
        lines.append(
            f"Of the errors put down to this, {percent(found.survive_a_swap.value)} survive such a swap. The others "
            "go when the digits are made equal."
        )
    if found.accuracy_when_equal.total:
        line = f"With {digits} made equal, it gets {share_of(found.accuracy_when_equal)} sums right"
        line += f", against {percent(found.accuracy.value)} as they come"
        if found.accuracy_when_others_equal:
            line += (
                f", and {percent(found.accuracy_when_others_equal.value)} with the other operand's made equal instead."
            )
        else:
            line += ". Such sums are also easier."
        lines.append(line)
    if found.attention:
        masses = _and([f"{mass:.2f}" for mass in found.attention])
        lines.append(f"Predicting column {main.column}, the head that reads them most gives them {masses}.")
    return Wording(f"In column {main.column}, it cannot tell {digits} apart.", lines)


def _sums(pairs: Sequence[tuple[Place, Place]]) -> str:
    return " or ".join(f"{a.label} + {b.label}" for a, b in pairs)


@wording.register
def _mixup(found: Mixup, forced: str) -> Wording:
    lines = [
        f"In column {found.column}, {share_of(found.matched)} unseen wrong digits (off-by-ones aside) are what "
        f"{_sums(found.sums[found.column])} gives{forced}, against {percent(found.shuffled)} shuffled."
    ]
    if found.moved_by_other_digit and found.moved_by_own_digit and found.should_move:
        lines.append(
            f"Changing {found.other_digit.label} changes that digit in {share_of(found.moved_by_other_digit)} "
            f"problems, and a right adder's in {percent(found.should_move.value)}. Changing "
            f"{found.other_digit.operand}{found.column} changes it in {percent(found.moved_by_own_digit.value)}."
        )
    return Wording(f"It adds digits from the wrong place in {listing('column', found.columns)}.", lines)


@wording.register
def _unlearned(found: Unlearned, forced: str) -> Wording:
    column, best = found.column, found.best_column
    lines = [
        f"Column {column} is right in {share_of(found.right)} problems{forced}, where shuffled answers get "
        f"{percent(found.shuffled)}; column {best} is right in {percent(found.best_column_right.value)}.",
        f"Its own digits foretell what it says in {share_of(found.foretold_by_its_digits)} unseen problems; "
        f"its commonest answer does in {percent(found.foretold_by_nothing)}.",
    ]
    if found.follows and found.best_column_follows:
        lines.append(
            f"Changing a{column} moves it by the right amount in {share_of(found.follows)} problems, against "
            f"{percent(found.best_column_follows.value)} in column {best}."
        )
    if found.alignment is not None and found.best_column_alignment is not None:
        lines.append(
            f"Its best head puts {found.alignment:.2f} on its two digits; column {best}'s, "
            f"{found.best_column_alignment:.2f}."
        )
    if found.probe_reads_digit and found.best_column_probe_reads_digit:
        lines.append(
            f"A probe reads the right digit inside in {share_of(found.probe_reads_digit)} problems; for column "
            f"{best}, in {percent(found.best_column_probe_reads_digit.value)}."
        )
    return Wording(f"It has not learned {listing('column', found.columns)}.", lines)


def _carry_lines(found: Carry) -> Iterator[str]:
    if found.carry_like and found.shuffled is not None:
        yield (
            f"Between the ones and the top column, {share_of(found.carry_like)} first errors are off by just that "
            f"carry, against {percent(found.shuffled)} shuffled."
        )
    yield (
        f"In {share_of(found.below_sums_to_9)} such errors the column below sums to 9, and in "
        f"{percent(found.column_sums_to_9.value)} the column itself does; {percent(found.usually_sums_to_9)} of all "
        "columns do."
    )
    if found.right_with_same_carry and found.right_with_opposite_carry:
        yield (
            "With the column below rewritten to give the same carry plainly, the digit is right in "
            f"{share_of(found.right_with_same_carry)}; to give the opposite carry, in "
            f"{percent(found.right_with_opposite_carry.value)}."
        )
    if found.repaired and found.repaired_by_opposite:
        yield (
            f"Patching layer {found.patched_layer}'s attention output from the first of those twins repairs "
            f"{share_of(found.repaired)} errors; from the second, {percent(found.repaired_by_opposite.value)}."
        )
    if found.probe_reads_carry_when_wrong and found.probe_reads_carry_when_right:
        yield (
            f"A probe reads the true carry into column {found.probed_column} in "
            f"{share_of(found.probe_reads_carry_when_wrong)} such errors; in right answers, "
            f"{percent(found.probe_reads_carry_when_right.value)}."
        )


@wording.register
def _carry(found: Carry, forced: str) -> Wording:
    claim = f"It gets carries wrong in {listing('column', found.columns)}: "
    return Wording(f"{claim}{found.dropped:,} dropped and {found.spurious:,} spurious.", list(_carry_lines(found)))


@wording.register
def _whole_number(found: WholeNumber, forced: str) -> Wording:
    if found.kind == "offset":
        (offset,) = found.parameters
        fault = f"answers {abs(offset):,} too {'high' if offset > 0 else 'low'}"
    elif found.kind.endswith("-shifted"):
        (places,) = found.parameters
        fault = f"shifts {found.kind[0]} by {counted(abs(places), 'place')} to the {'left' if places > 0 else 'right'}"
    else:
        fault = _WHOLE_NUMBER_FAULTS[found.kind].format(*found.parameters)
    if found.strikes is None:
        return Wording(f"In these failures, it {fault}.", [])
    how_often = "sometimes " if found.strikes < ALWAYS else "always " if found.strikes == 1 else ""
    line = f"That happens to about {found.strikes:.0%} of the sums that it would change."
    return Wording(f"It {how_often}{fault}.", [line] if 0.005 <= found.strikes < 1 else [])


@wording.register
def _noise(found: Noise, forced: str) -> Wording:
    within = f"{100 * found.within:.2g}%" if found.relative else f"{found.within:,.0f}"
    line = (
        f"The error is in the value, not in some digits: {share_of(found.spills)} spill into a higher digit, as "
        f"{percent(found.spills_expected)} would on any sum."
    )
    return Wording(f"Its answers are close but noisy: off by up to {within}.", [line])


@wording.register
def _malformed(found: Malformed, forced: str) -> Wording:
    count = found.malformed
    return Wording(f"{_NO_NUMBER[found.kind]} in {count.hits:,} of {counted(count.total, 'problem')}.", [])


@wording.register
def _blind_spot(found: BlindSpot, forced: str) -> Wording:
    return Wording(f"It has a blind spot: {rules.in_words(found.rules[0].when)}.", [])


@wording.register
def _unexplained(found: Unexplained, forced: str) -> Wording:
    errors = found.beginning_there.total
    if found.errors_needed:
        return Wording(
            f"There are too few errors to tell a cause from luck: it would need at least {found.errors_needed} more.",
            [],
        )
    where = f"begin in column {found.commonest_column}" if found.commonest_column >= 0 else "only fail to end"
    return Wording(
        f"No tested cause fits {errors:,} of its errors.", [f"Of those, {found.beginning_there.hits:,} {where}."]
    )


def measurements(found: Evidence) -> dict[str, Any]:
    """What is particular to this cause, as JSON."""
    common = {field.name for field in fields(Evidence)}
    data = {name: _data(value) for name, value in vars(found).items() if name not in common and value is not None}
    if isinstance(found, Mixup):
        data["sums"] = {column: _sums(pairs) for column, pairs in found.sums.items()}
    return data


def _data(value: Any) -> Any:
    if isinstance(value, Share):
        return {"count": value.hits, "of": value.total, **value.row("share")}
    if isinstance(value, Place):
        return value.label
    if isinstance(value, Rule):
        return rules.data(value)
    if isinstance(value, list):
        return [_data(item) for item in value]
    if hasattr(value, "__dataclass_fields__"):
        return {name: _data(item) for name, item in vars(value).items()}
    return value
