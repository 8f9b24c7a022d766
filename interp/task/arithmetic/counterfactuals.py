"""Problems that differ from others in one known way."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Int
from torch import Tensor

from interp.task import sampling
from interp.task.arithmetic import drawing
from interp.task.arithmetic.rules import DIGIT_TYPE, PASSES, STARTS, Arithmetic
from interp.task.arithmetic.sums import Sums
from interp.task.variables import Variable

_SPARES = 10  # drawn for each pair, where only some are usable


@dataclass(frozen=True)
class Pairs:
    column: int
    carry: Sums  # the "clean" problems of the patching literature
    plain: Sums  # the "corrupted" ones

    def __len__(self) -> int:
        return len(self.carry)


def minimal_pairs(
    arithmetic: Arithmetic,
    digits: int,
    column: int,
    count: int,
    passing: Collection[int] = (),
    usable: sampling.Usable | None = None,
) -> Pairs:
    """The deciding column starts a carry in one problem only. In decimal, its sums are s + 10 and s.

    Its own answer digit is then the same in both, and so is every digit but `column`'s: teacher
    forcing shows both the same, true prefix. The columns in `passing` are made to pass the carry on, so
    it changes their digits too. The problem with the carry is held out; its twin may not be.
    """
    rng = sampling.generator(column)
    decider = max(below for below in range(column) if below not in passing)

    def draw(size: int) -> Sums:
        problems = drawing.random_problems(arithmetic, digits, size, rng)
        for through in passing:
            a = problems.a[:, through]
            problems = problems.with_column(through, a, arithmetic.second_digit(a))
        suits = (problems.column_kind[:, decider] == STARTS) & problems.has_answer
        if column < digits and column not in passing:
            suits &= problems.column_kind[:, column] != PASSES
        return problems[suits]

    carry = sampling.distinct(draw, count if usable is None else _SPARES * count, arithmetic.count_problems(digits))
    excess = arithmetic.excess(carry.column_sum[:, decider]) - arithmetic.base
    twins = _with_excess(carry, excess, rng)
    plain = carry.with_column(decider, twins.a, twins.b)
    kept = slice(None) if usable is None else usable(carry) & usable(plain)
    return Pairs(column, carry[kept][:count], plain[kept][:count])


def balanced_pairs(pool: Sums, variable: Bool[Tensor, "problem"], count: int) -> tuple[Sums, Sums]:
    """Bases and donors that have nothing to do with each other, with each pairing of the variable equally often."""
    by_value = torch.nonzero(~variable)[:, 0], torch.nonzero(variable)[:, 0]
    turn = torch.arange(count)

    def picked(is_true: Bool[Tensor, "pair"], place: Int[Tensor, "pair"]) -> Sums:
        if_false, if_true = (rows[place % len(rows)] for rows in by_value)
        return pool[torch.where(is_true, if_true, if_false)]

    return picked(turn % 2 == 1, turn // 2), picked(turn % 4 >= 2, count // 2 + turn)


def with_digits(problems: Sums, digits: Mapping[Variable, Int[Tensor, "problem"]]) -> Sums:
    """With these values for some digits of the operands."""
    operands = {"digit_a": problems.a.clone(), "digit_b": problems.b.clone()}
    for digit, values in digits.items():
        operands[digit.name][:, digit.place] = values
    return problems.with_operands(*operands.values())


def swapped(problems: Sums, first: Variable, second: Variable) -> Sums:
    return with_digits(problems, {first: second.of(problems), second: first.of(problems)})


def shuffled(problems: Sums) -> Sums:
    """The same operand digits, in a random order."""
    order = torch.rand(problems.inputs.shape, generator=sampling.generator(0)).argsort(-1)
    return problems.with_inputs(problems.inputs.gather(-1, order))


def shuffled_in_each_operand(problems: Sums) -> Sums:
    """Each operand keeps its digits, in a random order. Its zeros stay where they are, so it keeps its length too."""

    def shuffle(digits: Int[Tensor, "problem column"], seed: int) -> Int[Tensor, "problem column"]:
        lots = torch.rand(digits.shape, generator=sampling.generator(seed)) + (digits == 0)
        places = (digits == 0).byte().argsort(dim=-1, stable=True)
        return digits.scatter(-1, places, digits.gather(-1, lots.argsort(-1)))

    return problems.with_operands(shuffle(problems.a, 0), shuffle(problems.b, 1))


def _with_excess(problems: Sums, excess: Int[Tensor, "*shape"], rng: torch.Generator) -> Sums:
    """Random digits whose sum is this far past the one that passes a carry on."""
    arithmetic = problems.arithmetic
    # The pairs with one sum have consecutive digits in a, and b follows from a. If sums wrap round, any a will do.
    lowest, ruled_out = (arithmetic.direction * excess).clamp(min=0), excess.abs() * arithmetic.has_carries
    a = lowest + (torch.rand(excess.shape, generator=rng) * (arithmetic.base - ruled_out)).to(DIGIT_TYPE)
    return problems.with_operands(a, arithmetic.second_digit(a, excess))


def with_sums_kept(problems: Sums, rng: torch.Generator) -> Sums:
    """Other digits that give every column the same sum."""
    return _with_excess(problems, problems.arithmetic.excess(problems.column_sum), rng)


def without_carries(problems: Sums) -> Sums:
    """Each column that starts a carry now sums to 10 less, in decimal. The columns that sum to 9 stay as they are."""
    starts, excess = problems.column_kind == STARTS, problems.arithmetic.excess(problems.column_sum)
    lowered = torch.where(starts, excess - problems.arithmetic.base, excess)
    return problems.replaced(starts, _with_excess(problems, lowered, sampling.generator(0)))


def with_other_digit(problems: Sums, digit: Variable) -> Sums:
    """One operand digit changed, at random, to any other."""
    return with_digits(problems, {digit: other_digits(problems.arithmetic, digit.of(problems), seed=digit.place)})


def other_digits(arithmetic: Arithmetic, digits: Int[Tensor, "*shape"], seed: int) -> Int[Tensor, "*shape"]:
    """For each digit, any other one."""
    step = torch.randint(1, arithmetic.base, digits.shape, generator=sampling.generator(seed), dtype=DIGIT_TYPE)
    return (digits + step) % arithmetic.base


def with_cascade_changed(problems: Sums, restarted: bool) -> Sums:
    """Other digits halfway along the longest carry's way.

    If `restarted`, they start a carry of their own, so each half has half as far to go. If not, they pass it
    on as before. Either way, the same carries enter every column.
    """
    depth, last = problems.travel.max(-1)
    halfway = (torch.arange(problems.digits) == (last - (depth - 2) // 2)[:, None]) & (depth >= 2)[:, None]
    arithmetic = problems.arithmetic
    # With one of the digits in a, no digit of b could start a carry: 0 in addition, and the highest in subtraction.
    a = problems.a % (arithmetic.base - 1) + (arithmetic.operation == "add")
    return problems.replaced(halfway, problems.with_operands(a, arithmetic.second_digit(a, int(restarted))))


def with_shorter_operand(problems: Sums) -> Sums:
    """One operand, a or b by turns, cut to a random length under the full one."""
    length = torch.randint(1, problems.digits, (len(problems), 1), generator=sampling.generator(0))
    cut, is_a = torch.arange(problems.digits) >= length, (torch.arange(len(problems)) % 2 == 0)[:, None]
    a, b = problems.a.masked_fill(cut & is_a, 0), problems.b.masked_fill(cut & ~is_a, 0)
    return problems.with_operands(a, b).in_order()


def nearby(problems: Sums, columns: Bool[Tensor, "problem column"], rng: torch.Generator) -> Sums:
    """Each problem after one small change to these columns.

    The kinds of change keep different things as they were, so that whatever a fault depends on, some kind keeps it.
    """
    fresh = drawing.random_problems(problems.arithmetic, problems.digits, len(problems), rng)
    rewritten = [
        fresh,
        fresh,
        problems.with_operands(fresh.a, problems.b),
        problems.with_operands(problems.a, fresh.b),
        problems.with_operands(fresh.a, fresh.a),
        with_sums_kept(problems, rng),
    ]
    changes = [problems.replaced(columns, other) for other in rewritten]
    step = 1 - 2 * int(torch.randint(2, (), generator=rng))
    changes.append(problems.with_operands(problems.a.roll(step, -1), problems.b.roll(step, -1)))
    chosen = torch.randint(len(changes), (len(problems),), generator=rng)
    return Sums.join(changes)[chosen * len(problems) + torch.arange(len(problems))].in_order()
