"""What an adder said."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from jaxtyping import Bool, Int
from torch import Tensor

from interp.task.layout import NOT_A_DIGIT
from interp.task.problems import Problems, to_digits, to_texts

# In the top column: the answer is a number, but has more digits than any sum of these operands.
TOO_LONG = 10_000  # which is no digit in any base
_MOST_EXTRA_DIGITS = 200  # that are kept of an answer that runs away


@dataclass(frozen=True, eq=False)
class Answers:
    """Digits by column (NOT_A_DIGIT where there was none), and whether each answer stopped in place."""

    digits: Int[Tensor, "problem answer_column"]
    ended: Bool[Tensor, "problem"]
    too_long: dict[int, str] = field(default_factory=dict)  # by row, the numbers that do not fit in `digits`
    unasked: Sequence[int] = ()  # rows that a function was not asked: past its budget, or outside its range
    # By row, why there is no answer at all: the reply was `unfinished`, or the function raised an `exception`.
    missing: dict[int, str] = field(default_factory=dict)

    @classmethod
    def join(cls, parts: Sequence["Answers"]) -> "Answers":
        too_long: dict[int, str] = {}
        missing: dict[int, str] = {}
        unasked, start = [], 0
        for part in parts:
            too_long |= {start + row: number for row, number in part.too_long.items()}
            missing |= {start + row: why for row, why in part.missing.items()}
            unasked += [start + row for row in part.unasked]
            start += len(part.digits)
        digits, ended = torch.cat([part.digits for part in parts]), torch.cat([part.ended for part in parts])
        return cls(digits, ended, too_long, unasked, missing)

    @property
    def asked(self) -> Bool[Tensor, "problem"]:
        asked = torch.ones(len(self.digits), dtype=torch.bool)
        asked[list(self.unasked)] = False
        return asked

    @property
    def well_formed(self) -> Bool[Tensor, "problem"]:
        return (self.digits != NOT_A_DIGIT).all(-1) & self.ended

    def correct(self, problems: Problems) -> Bool[Tensor, "problem"]:
        return (self.digits == problems.answer).all(-1) & self.ended

    def texts(self) -> list[str]:
        """Highest digit first, whatever order they were written in; `…` marks an answer that ran on."""
        return [
            text + ("" if ended else "…")
            for text, ended in zip(to_texts(self.digits), self.ended.tolist(), strict=True)
        ]


def read_answers(numbers: Sequence[str | None], digits: int, unfinished: Sequence[int] = ()) -> Answers:
    """Answers from plain decimal strings without leading zeros; None is an answer that is no number.

    The rows in `unfinished` were cut off, so whatever number they hold is no answer.
    """
    width, missing = digits + 1, dict.fromkeys(unfinished, "unfinished")
    numbers = [None if row in missing else number for row, number in enumerate(numbers)]
    said = to_digits([number[-width:] if number else "" for number in numbers], width)
    lengths = torch.tensor([-1 if number is None else len(number) for number in numbers])
    said[lengths > width, -1] = TOO_LONG
    said[lengths < 0] = NOT_A_DIGIT
    too_long = {
        row: number[: width + _MOST_EXTRA_DIGITS]
        for row, number in enumerate(numbers)
        if number and len(number) > width
    }
    return Answers(said, torch.ones(len(numbers), dtype=torch.bool), too_long, missing=missing)
