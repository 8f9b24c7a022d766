"""The features of an answer digit that rules are made of. docs/methods.md defines each for users.

Users and JSON know each feature by a key, such as `a3`. `key_of` writes those, and `read_rule` reads them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from jaxtyping import Bool, Int

from interp.task.arithmetic.rules import Arithmetic
from interp.task.arithmetic.variables import STEMS
from interp.task.variables import Variable

Cells = Int[np.ndarray, "index"]  # numbers of cells; a cell is one digit of one answer
ByCell = Int[np.ndarray, "cell"]
ByRow = Int[np.ndarray, "row"]


@dataclass(frozen=True)
class MultipleOf:
    """It is 1 if `divisor` divides that number, which is `a`, `b` or `sum`."""

    number: str
    divisor: int


@dataclass(frozen=True)
class Count:
    """How often the operands hold this digit. Leading zeros do not count."""

    digit: int


# A `Variable` is about one particular column, and a plain name about the digit in question or the whole problem.
Feature = str | Variable | MultipleOf | Count
When = dict[Feature, tuple[int, int]]  # each feature's inclusive range

PLACES = ("column", "from_left")
_MOST_NAMED_COLUMNS = 12  # Up to this length, each column's variables are features of the whole problem.
_DIVISORS = (2, 3, 7)  # Whether one of these divides a number cannot be said by a range of one of its digits.
_MOST_COUNTED = 9
_MOST_DIGITS_COUNTED = 16  # In a higher base, only the zeros are counted.
_NUMBERS = {"a": "a", "b": "b", "sum": "truth"}  # What a rule calls each, and its column in the cells.
_VARIABLES = {"digit_a": "a", "digit_b": "b", "sum": "sum", "answer": "truth"}  # The same for variables.


class Features:
    """From the cells of `marking`. Each feature is worked out when it is first asked for."""

    def __init__(self, cells: Mapping[str, np.ndarray], arithmetic: Arithmetic) -> None:
        self._cells, self._base, self._direction = cells, arithmetic.base, arithmetic.direction
        self._row, self._column = np.asarray(cells["row"]), np.asarray(cells["column"])
        self._starts = np.flatnonzero(self._column == 0)
        self._known: dict[Feature, ByCell] = {}
        self._tables: dict[tuple[Feature, ...], Int[np.ndarray, "cell feature"]] = {}

    def __getitem__(self, name: Feature) -> ByCell:
        if name not in self._known:
            of_a_digit = self.of_a_digit.get(name)
            values = of_a_digit() if of_a_digit else self.of_a_problem[name]()[self._row]
            self._known[name] = values.astype(np.int16)
        return self._known[name]

    def side_by_side(self, names: Sequence[Feature], cells: Cells) -> Int[np.ndarray, "index feature"]:
        if (key := tuple(names)) not in self._tables:
            self._tables[key] = np.stack([self[name] for name in names], axis=1)
        return self._tables[key].take(cells, axis=0)

    def meeting(self, when: When, cells: Cells | slice = slice(None)) -> Bool[np.ndarray, "index"]:
        """Which of these cells meet every condition."""
        inside = np.ones(len(self._column[cells] if isinstance(cells, slice) else cells), dtype=bool)
        for name, (low, high) in when.items():
            values = self[name][cells]
            inside &= (values >= low) & (values <= high)
        return inside

    # Neither of these two is kept. Their functions refer back to this object, whose arrays would then outlive its use.
    @property
    def of_a_digit(self) -> dict[Feature, Callable[[], ByCell]]:
        """The simplest come first, since of two equally good conditions the earlier one is chosen."""
        cell = self._cell
        return {
            "column": lambda: self._column,
            "from_left": lambda: np.maximum(self["length_sum"] - self._column, 0),  # 0 for a leading zero
            "carry_in": partial(cell, "carry_in"),
            "answer_digit": partial(cell, "truth"),
            "sum": partial(cell, "sum"),
            "sum_below": partial(cell, "sum_below"),
            "travel": partial(cell, "travel"),
            "digit_a": partial(cell, "a"),
            "digit_b": partial(cell, "b"),
            "sum_with_carry": lambda: self["sum"] + self._direction * self["carry_in"],
            "larger_digit": lambda: 1 + np.sign(cell("a") - cell("b")),  # 0: b's; 1: they are equal; 2: a's
            "carry_below": partial(self._beside, "carry_in", -1),
            "sum_above": partial(self._beside, "sum", 1),
            "a_below": partial(self._beside, "a", -1),
            "b_below": partial(self._beside, "b", -1),
            "a_above": partial(self._beside, "a", 1),
            "b_above": partial(self._beside, "b", 1),
        }

    @property
    def of_a_problem(self) -> dict[Feature, Callable[[], ByRow]]:
        length = self._length
        features: dict[Feature, Callable[[], ByRow]] = {
            "grows": lambda: length("truth") > np.maximum(length("a"), length("b")),
            "length_a": partial(length, "a"),
            "length_b": partial(length, "b"),
            "length_sum": partial(length, "truth"),
            "length_gap": lambda: abs(length("a") - length("b")),
            **{f"first_{label}": partial(self._first, name) for label, name in _NUMBERS.items()},
            "larger": self._larger,
            "depth": lambda: np.maximum.reduceat(self["travel"], self._starts),
            "carries": lambda: np.add.reduceat(self["carry_in"], self._starts),
            "nines": self._longest_run_of_nines,
            "zeros": lambda: np.minimum.reduceat(
                np.where(self._cell("truth") > 0, self._column, _MOST_COUNTED), self._starts
            ),
        }
        if (digits := int(self._column.max())) <= _MOST_NAMED_COLUMNS:
            for name, in_cells in _VARIABLES.items():
                features |= {
                    Variable(name, column): partial(self._in_column, in_cells, column) for column in range(digits)
                }
        for number, name in _NUMBERS.items():
            features |= {MultipleOf(number, divisor): partial(self._divides, divisor, name) for divisor in _DIVISORS}
        counted = range(self._base if self._base <= _MOST_DIGITS_COUNTED else 1)
        return features | {Count(digit): partial(self._count, digit) for digit in counted}

    def _cell(self, name: str) -> ByCell:
        return np.asarray(self._cells[name])

    def _beside(self, name: str, step: int) -> ByCell:
        """It is 0 past either end of a problem."""
        return np.roll(self._cell(name), -step) * (np.roll(self._row, -step) == self._row)

    def _length(self, name: str) -> ByRow:
        return np.maximum.reduceat(np.where(self._cell(name) > 0, self._column + 1, 1), self._starts)

    def _first(self, name: str) -> ByRow:
        return self._cell(name)[self._starts + self._length(name) - 1]

    def _in_column(self, name: str, column: int) -> ByRow:
        return np.add.reduceat(self._cell(name) * (self._column == column), self._starts)

    def _larger(self) -> ByRow:
        """0 if b is the larger number, 1 if they are equal, and 2 if a is. The highest column that differs decides."""
        ahead = np.sign(self._cell("a") - self._cell("b")) * (self._column + 1)
        return 1 + np.sign(np.maximum.reduceat(ahead, self._starts) + np.minimum.reduceat(ahead, self._starts))

    def _longest_run_of_nines(self) -> ByRow:
        """In the right answer. In another base, its highest digit stands for the nine."""
        cells = np.arange(len(self._row))
        before_the_row = self._starts[self._row] - 1
        last_other = np.maximum.accumulate(np.where(self._cell("truth") == self._base - 1, before_the_row, cells))
        return np.maximum.reduceat(cells - last_other, self._starts)

    def _divides(self, modulus: int, name: str) -> ByRow:
        places = np.array([pow(self._base, column, modulus) for column in range(self._column.max() + 1)])
        return np.add.reduceat(self._cell(name) * places[self._column], self._starts) % modulus == 0

    def _count(self, digit: int) -> ByRow:
        holds = [(self._cell(name) == digit) & (self._column < self[f"length_{name}"]) for name in "ab"]
        return np.add.reduceat(np.sum(holds, axis=0), self._starts).clip(max=_MOST_COUNTED)


def key_of(feature: Feature) -> str:
    match feature:
        case Variable(name, column):
            return f"{STEMS[name]}{column}"
        case MultipleOf(number, divisor):
            return f"{number}_multiple_of_{divisor}"
        case Count(digit):
            return f"count_{digit}"
    return feature
