"""Problems that differ from others in one known way."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Int
from torch import Tensor

from interp.task import sampling
from interp.task.problems import Problems
from interp.task.sampling import Usable

_SPARES = 10  # drawn for each pair, where only some are usable


@dataclass(frozen=True)
class Pairs:
    column: int
    carry: Problems  # the "clean" problems of the patching literature
    plain: Problems  # the "corrupted" ones

    def __len__(self) -> int:
        return len(self.carry)


def minimal_pairs(
    digits: int, column: int, count: int, nines: Collection[int] = (), usable: Usable | None = None
) -> Pairs:
    """The deciding column sums to s + 10 in one problem and to s in the other.

    Its own answer digit is then the same in both, and so is every digit but `column`'s: teacher
    forcing shows both the same, true prefix. The columns in `nines` are made to sum to 9, so the carry
    travels through them and changes their digits too. The problem with the carry is held out; its twin may not be.
    """
    rng = sampling.generator(column)
    decider = max(below for below in range(column) if below not in nines)

    def draw(size: int) -> Problems:
        problems = sampling.random_problems(size, digits, rng)
        for through in nines:
            problems = problems.with_column(through, problems.a[:, through], 9 - problems.a[:, through])
        suits = problems.column_sum[:, decider] > 9
        if column < digits and column not in nines:
            suits &= problems.column_sum[:, column] != 9
        return problems[suits]

    carry = sampling.distinct(draw, count if usable is None else _SPARES * count, population=100**digits)
    lower_sum = carry.column_sum[:, decider] - 10
    a = (torch.rand(len(carry), generator=rng) * (lower_sum + 1)).to(torch.int8)
    plain = carry.with_column(decider, a, lower_sum - a)
    kept = slice(None) if usable is None else usable(carry) & usable(plain)
    return Pairs(column, carry[kept][:count], plain[kept][:count])


def unrelated_pairs(pool: Problems, column: int, count: int) -> tuple[Problems, Problems]:
    """Bases and donors that have nothing to do with each other, with each pairing of their carries equally often."""
    return balanced_pairs(pool, pool.carry_in[:, column], count)


def balanced_pairs(pool: Problems, variable: Bool[Tensor, "problem"], count: int) -> tuple[Problems, Problems]:
    """The same, for any variable that is true or false of each problem in the pool."""
    by_value = torch.nonzero(~variable)[:, 0], torch.nonzero(variable)[:, 0]
    turn = torch.arange(count)

    def picked(is_true: Bool[Tensor, "pair"], place: Int[Tensor, "pair"]) -> Problems:
        if_false, if_true = (rows[place % len(rows)] for rows in by_value)
        return pool[torch.where(is_true, if_true, if_false)]

    return picked(turn % 2 == 1, turn // 2), picked(turn % 4 >= 2, count // 2 + turn)


@dataclass(frozen=True, order=True)
class Place:
    """One operand digit, such as a1."""

    operand: str
    column: int

    @property
    def label(self) -> str:
        return f"{self.operand}{self.column}"

    def of(self, problems: Problems) -> Int[Tensor, "problem"]:
        return (problems.a if self.operand == "a" else problems.b)[:, self.column]


def with_digits(problems: Problems, digits: Mapping[Place, Int[Tensor, "problem"]]) -> Problems:
    changed = Problems(problems.a.clone(), problems.b.clone())
    for place, values in digits.items():
        place.of(changed)[:] = values
    return changed


def swapped(problems: Problems, first: Place, second: Place) -> Problems:
    return with_digits(problems, {first: second.of(problems), second: first.of(problems)})


def shuffled(problems: Problems) -> Problems:
    """The same operand digits, in a random order."""
    digits = torch.cat([problems.a, problems.b], dim=-1)
    order = torch.rand(digits.shape, generator=sampling.generator(0)).argsort(-1)
    return Problems(*digits.gather(-1, order).chunk(2, dim=-1))


def with_plain_carry(problems: Problems, column: Int[Tensor, "problem"], carry: Bool[Tensor, "problem"]) -> Problems:
    """The column below each problem's own becomes 8+7 or 1+2, which settle the carry whatever lies beneath."""
    a, b = torch.where(carry, 8, 1).to(torch.int8), torch.where(carry, 7, 2).to(torch.int8)
    below = torch.arange(problems.digits) == column[:, None] - 1
    return problems.replaced(below, Problems(a[:, None], b[:, None]))


def with_other_digit(problems: Problems, place: Place) -> Problems:
    """One operand digit changed, at random, to one of the nine others."""
    step = torch.randint(1, 10, (len(problems),), generator=sampling.generator(place.column), dtype=torch.int8)
    return with_digits(problems, {place: (place.of(problems) + step) % 10})


def with_cascade_changed(problems: Problems, restarted: bool) -> Problems:
    """Other digits halfway along the longest carry's way.

    If `restarted`, they start a carry of their own, so each half has half as far to go. If not, they sum to 9 as
    before. Either way, the same carries enter every column.
    """
    depth, last = problems.travel.max(-1)
    halfway = (torch.arange(problems.digits) == (last - (depth - 2) // 2)[:, None]) & (depth >= 2)[:, None]
    a = problems.a % 9 + 1
    return problems.replaced(halfway, Problems(a, 9 + restarted - a))


def with_shorter_operand(problems: Problems) -> Problems:
    """One operand, a or b by turns, cut to a random length under the full one."""
    length = torch.randint(1, problems.digits, (len(problems), 1), generator=sampling.generator(0))
    cut, is_a = torch.arange(problems.digits) >= length, (torch.arange(len(problems)) % 2 == 0)[:, None]
    return Problems(problems.a.masked_fill(cut & is_a, 0), problems.b.masked_fill(cut & ~is_a, 0))
