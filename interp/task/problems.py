"""Problems as arrays of digits, and the schoolbook facts about them.

Every digit array is indexed by column: 0 is the ones. An n-digit problem has operand columns
0..n-1 and answer columns 0..n.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Int
from torch import Tensor

from interp.errors import InputError, shorten
from interp.task.arithmetic import DECIMAL, DIGIT_TYPE, PASSES, STARTS, Arithmetic, Digits

_TYPED_PROBLEM = re.compile(r"\s*([0-9]+)\s*\+\s*([0-9]+)\s*=?\s*")


@dataclass(frozen=True, eq=False)
class Problems:
    a: Digits
    b: Digits
    arithmetic: Arithmetic

    @classmethod
    def of(cls, pairs: Sequence[tuple[int, int]], digits: int, arithmetic: Arithmetic) -> "Problems":
        """From pairs of whole numbers."""
        a, b = (arithmetic.digits_of([pair[side] for pair in pairs], digits) for side in (0, 1))
        return cls(a, b, arithmetic)

    @classmethod
    def parse(cls, texts: Sequence[str], digits: int) -> "Problems":
        """Read decimal sums typed as `999+1`, `999 + 001` or `999+1=`."""
        first, second = [], []
        for text in texts:
            match = _TYPED_PROBLEM.fullmatch(text)
            if not match:
                raise InputError(f"Cannot read the problem {shorten(text)!r}. Write it like 999+1.")
            a, b = (operand.lstrip("0") for operand in match.groups())
            if max(len(a), len(b)) > digits:
                raise InputError(
                    f"{shorten(text)!r} is too long for this model, which adds numbers of up to {digits} "
                    f"digits. Shorten it, or train with --digits {max(len(a), len(b))}."
                )
            first.append(a)
            second.append(b)
        return cls(to_digits(first, digits), to_digits(second, digits), DECIMAL)

    @classmethod
    def join(cls, parts: Sequence["Problems"]) -> "Problems":
        return parts[0].with_operands(torch.cat([part.a for part in parts]), torch.cat([part.b for part in parts]))

    def __len__(self) -> int:
        return len(self.a)

    def __getitem__(self, rows: Any) -> Self:
        return self.with_operands(self.a[rows], self.b[rows])

    def with_operands(self, a: Digits, b: Digits) -> Self:
        """Other problems in the same arithmetic."""
        return replace(self, a=a, b=b)

    @property
    def digits(self) -> int:
        return self.a.shape[-1]

    @cached_property
    def column_sum(self) -> Digits:
        return self.arithmetic.result(self.a, self.b)

    @cached_property
    def column_kind(self) -> Digits:
        """Whether each column STOPS a carry, PASSES one on or STARTS one."""
        return self.arithmetic.excess(self.column_sum).sign() + PASSES

    @cached_property
    def travel(self) -> Digits:
        """How far the carry that leaves each column has come: 1 where it starts, 0 where there is none.

        Some columns pass on whatever they are given, so the nearest other column at or below each one decides.
        """
        columns = torch.arange(self.digits, device=self.a.device)
        decider = (columns * (self.column_kind != PASSES)).cummax(-1).values
        return ((columns - decider + 1) * (self.column_kind.gather(-1, decider) == STARTS)).short()

    @cached_property
    def carry_in(self) -> Bool[Tensor, "*problem answer_column"]:
        return F.pad(self.travel > 0, (1, 0))

    @property
    def depth(self) -> Int[Tensor, "*problem"]:
        """The longest distance that one carry travels: 111+222 is 0, 555+555 is 1, 999+001 is 3."""
        return self.travel.amax(-1)

    @cached_property
    def answer(self) -> Int[Tensor, "*problem answer_column"]:
        return self.arithmetic.moved(F.pad(self.column_sum, (0, 1)), self.carry_in.to(DIGIT_TYPE))

    def digit_with_carry(self, column: int, carry: Bool[Tensor, "*problem"]) -> Int[Tensor, "*problem"]:
        """A column's answer digit if it kept its own operand digits but got this carry, such as a donor's."""
        return self.arithmetic.moved(F.pad(self.column_sum, (0, 1))[..., column], carry.to(DIGIT_TYPE))

    @property
    def has_answer(self) -> Bool[Tensor, "*problem"]:
        """Every sum has one, but a difference only where a is not less than b."""
        return ~self.carry_in[..., -1] | (self.arithmetic.operation == "add")

    def in_order(self) -> Self:
        """With the operands exchanged wherever there would otherwise be no answer."""
        if self.arithmetic.operation == "add":
            return self
        return self.replaced(~self.has_answer[..., None], self.with_operands(self.b, self.a))

    def lowest(self, digits: int) -> Self:
        """Only this many of the lowest columns."""
        return self.with_operands(self.a[..., :digits], self.b[..., :digits])

    def with_column(self, column: int | slice, a: Int[Tensor, "..."] | int, b: Int[Tensor, "..."] | int) -> Self:
        """The same problems with other operand digits in `column`."""
        first, second = self.a.clone(), self.b.clone()
        first[..., column], second[..., column] = a, b
        return self.with_operands(first, second)

    def replaced(self, where: Bool[Tensor, "..."], other: "Problems") -> Self:
        """With `other`'s digits wherever the mask, broadcast to (problem, column), is true."""
        return self.with_operands(torch.where(where, other.a, self.a), torch.where(where, other.b, self.b))

    def numbers(self) -> list[tuple[int, int]]:
        """The operands as whole numbers."""
        return list(zip(self.arithmetic.numbers(self.a), self.arithmetic.numbers(self.b), strict=True))

    def texts(self) -> list[str]:
        return [f"{a}{self.arithmetic.symbol}{b}" for a, b in zip(to_texts(self.a), to_texts(self.b), strict=True)]


def typed_length(text: str) -> int:
    """The digits of the longer operand; 0 if the text is no problem."""
    match = _TYPED_PROBLEM.fullmatch(text)
    return max(len(operand.lstrip("0")) for operand in match.groups()) if match else 0


def to_digits(numbers: Sequence[str], width: int) -> Digits:
    """Decimal strings of at most `width` characters, as digits by column."""
    text = "".join([number.zfill(width) for number in numbers]).encode("ascii")
    written = np.frombuffer(text, dtype=np.int8).reshape(len(numbers), width)
    return torch.from_numpy(written - ord("0")).flip(-1).to(DIGIT_TYPE)


def to_texts(digits: Digits) -> list[str]:
    """Zero-padded numbers, highest digit first; `?` stands for anything that is not a digit."""
    return ["".join(str(d) if 0 <= d <= 9 else "?" for d in row) for row in digits.flip(-1).tolist()]
