"""Marking answers against the schoolbook: which are right, and where and how the others first go wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F

from interp.task.answers import TOO_LONG, Answers
from interp.task.layout import NOT_A_DIGIT, Order
from interp.task.problems import Problems

CARRY_KINDS = ("dropped-carry", "spurious-carry")
MISSING_KINDS = ("unfinished", "exception")  # There is no answer at all, so these are no slips in arithmetic.
KINDS = (*CARRY_KINDS, "malformed", "other", *MISSING_KINDS)


@dataclass(frozen=True)
class Sum:
    """A problem and its answer as whole numbers. `said` is None if the answer was no number."""

    a: int
    b: int
    said: int | None
    width: int  # of a zero-padded answer

    @property
    def truth(self) -> int:
        return self.a + self.b


@dataclass(frozen=True)
class WorkedSum:
    """One sum set out in columns, highest first, with the `column` and `kind` of its first error."""

    a: str
    b: str
    sum: str
    said: str
    carries: str
    depth: int
    column: int | None
    kind: str | None


@dataclass(frozen=True, eq=False)
class Marks:
    """Two long tables, so that problems of different lengths cost no padding.

    `rows` has a line per problem: `digits`, `depth`, `correct`, and for a wrong answer the `column`
    and `kind` of its first error. `cells` has a line per answer digit, by problem and then column:
    `row`, `column`, `top`, `a`, `b`, `carry_in`, how far that carry has come (`travel`), `sum_below`,
    `truth`, `said`, and `first` at each first error. Problems that were not asked are left out.
    """

    rows: pd.DataFrame
    cells: pd.DataFrame
    too_long: dict[int, str]  # by row, the answers that have more digits than their cells

    @classmethod
    def join(cls, parts: Sequence["Marks"]) -> "Marks":
        too_long: dict[int, str] = {}
        cells, start = [], 0
        for part in parts:
            cells.append(part.cells.assign(row=part.cells["row"] + start))
            too_long |= {start + row: number for row, number in part.too_long.items()}
            start += len(part.rows)
        rows = pd.concat([part.rows for part in parts], ignore_index=True)
        return cls(rows, pd.concat(cells, ignore_index=True), too_long)

    def select(self, chosen: np.ndarray) -> "Marks":
        """Only the rows where `chosen` is true, numbered anew."""
        numbers = np.cumsum(chosen, dtype=np.int32) - 1
        cells = self.cells[chosen[self.cells["row"]]].reset_index(drop=True)
        too_long = {int(numbers[row]): number for row, number in self.too_long.items() if chosen[row]}
        return Marks(self.rows[chosen].reset_index(drop=True), cells.assign(row=numbers[cells["row"]]), too_long)

    def sums(self, rows: Sequence[int] | np.ndarray) -> list[Sum]:
        """These rows as whole numbers."""
        starts = np.searchsorted(self.cells["row"].to_numpy(), rows).tolist()
        widths = (self.rows["digits"].to_numpy()[rows] + 1).tolist()
        malformed = (self.rows["kind"] == "malformed").to_numpy()
        a, b, said = [self._characters[name] for name in ("a", "b", "said")]
        sums = []
        for row, start, width in zip(rows, starts, widths, strict=True):
            place = slice(start, start + width)
            answer = self.too_long.get(row) or said[place][::-1]
            number = int(answer) if answer.isdigit() and not malformed[row] else None
            sums.append(Sum(int(a[place][::-1]), int(b[place][::-1]), number, width))
        return sums

    @cached_property
    def _characters(self) -> dict[str, str]:
        """A character for each cell; anything that is no digit becomes one that is not either."""
        codes = {name: self.cells[name].to_numpy().clip(-1, 10) + ord("0") for name in ("a", "b", "said")}
        return {name: values.astype(np.uint8).tobytes().decode() for name, values in codes.items()}

    @property
    def errors(self) -> int:
        return int((~self.rows["correct"]).sum())

    def worked(self, row: int) -> WorkedSum:
        start, stop = np.searchsorted(self.cells["row"].to_numpy(), [row, row + 1])
        cells, line = self.cells.iloc[start:stop].iloc[::-1], self.rows.iloc[row]
        symbols = {NOT_A_DIGIT: "?", TOO_LONG: "…"}

        def text(name: str) -> str:
            return "".join(symbols.get(digit, str(digit)) for digit in cells[name])

        return WorkedSum(
            a=text("a")[1:],
            b=text("b")[1:],
            sum=text("truth"),
            said=text("said"),
            carries="".join("1" if carry else " " for carry in cells["carry_in"]),
            depth=int(line["depth"]),
            column=int(line["column"]) if line["column"] >= 0 else None,
            kind=None if line["correct"] else line["kind"],
        )


def mark(problems: Problems, answers: Answers, order: Order | None) -> Marks:
    """The first error is the first wrong digit in writing order; where that is unknown, the lowest."""
    truth, said, carry_in = problems.answer, answers.digits, problems.carry_in
    count, width = truth.shape
    wrong = said != truth
    if order == "highest-first":
        first = wrong & (wrong.flip(-1).cumsum(-1, dtype=torch.int16).flip(-1) == 1)
    else:
        first = wrong & (wrong.cumsum(-1, dtype=torch.int16) == 1)
    has_wrong_digit = wrong.any(-1)
    column = first.byte().argmax(-1)
    at_first = (torch.arange(count), column)
    digit, right, carried = said[at_first], truth[at_first], carry_in[at_first]

    kind = torch.full((count,), KINDS.index("other"), dtype=torch.int8)
    kind[carried & (digit == (right - 1) % 10)] = KINDS.index("dropped-carry")
    kind[~carried & (column > 0) & (digit == (right + 1) % 10)] = KINDS.index("spurious-carry")
    kind[(digit == NOT_A_DIGIT) | ~has_wrong_digit] = KINDS.index("malformed")
    kind[list(answers.missing)] = torch.tensor([KINDS.index(why) for why in answers.missing.values()], dtype=torch.int8)
    correct = answers.correct(problems)
    rows = {
        "digits": torch.full((count,), problems.digits, dtype=torch.int16).numpy(),
        "depth": problems.depth.numpy(),
        "correct": correct.numpy(),
        "column": column.masked_fill(~has_wrong_digit, -1).short().numpy(),
        "kind": pd.Categorical.from_codes(kind.masked_fill(correct, -1).numpy(), KINDS),
    }
    cells = schoolbook_cells(problems) | {"said": said.flatten().numpy(), "first": first.flatten().numpy()}
    marks = Marks(pd.DataFrame(rows), pd.DataFrame(cells), answers.too_long)
    return marks.select(answers.asked.numpy()) if answers.unasked else marks


def schoolbook_cells(problems: Problems) -> dict[str, np.ndarray]:
    """The facts about each answer digit that no answer is needed for."""
    count, width = len(problems), problems.digits + 1
    columns = torch.arange(width, dtype=torch.int16)
    cells = {
        "row": torch.arange(count, dtype=torch.int32)[:, None],
        "column": columns,
        "top": columns == width - 1,
        "a": F.pad(problems.a, (0, 1)),
        "b": F.pad(problems.b, (0, 1)),
        "carry_in": problems.carry_in,
        "travel": F.pad(problems.travel, (1, 0)),
        "sum_below": F.pad(problems.column_sum, (1, 0)),
        "truth": problems.answer,
    }
    return {name: values.expand(count, width).flatten().numpy() for name, values in cells.items()}
