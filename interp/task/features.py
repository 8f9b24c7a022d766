"""The features of an answer digit that rules are made of. docs/methods.md defines each for users."""

from collections.abc import Mapping

import numpy as np

# Up to this length, each operand digit (`a0`, `b3`, ...) is a feature of every digit of its problem.
_MOST_NAMED_DIGITS = 12
PLACES = ("column", "from_left")

Features = dict[str, np.ndarray]
When = dict[str, tuple[int, int]]  # each feature's inclusive range


def features(cells: Mapping[str, np.ndarray]) -> Features:
    """From the cells of `marking`. `from_left` is 0 for a leading zero, and `sum_below` is 0 in the ones."""
    row, column = np.asarray(cells["row"]), np.asarray(cells["column"])
    a, b = np.asarray(cells["a"]), np.asarray(cells["b"])
    starts = np.flatnonzero(column == 0)

    def length(digits: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(np.where(digits > 0, column + 1, 1), starts)[row]

    length_a, length_b, length_sum = length(a), length(b), length(np.asarray(cells["truth"]))
    found = {
        "column": column,
        "from_left": np.maximum(length_sum - column, 0),
        "grows": length_sum > np.maximum(length_a, length_b),
        "carry_in": cells["carry_in"],
        "sum": cells["sum"],
        "sum_below": cells["sum_below"],
        "travel": cells["travel"],
        "digit_a": a,
        "digit_b": b,
        "length_a": length_a,
        "length_b": length_b,
    }
    if (digits := int(column.max())) <= _MOST_NAMED_DIGITS:
        for operand, values in (("a", a), ("b", b)):
            by_column = np.zeros((digits + 1, len(starts)), dtype=np.int8)
            by_column[column, row] = values
            found |= {f"{operand}{place}": by_column[place][row] for place in range(digits)}
    return {name: np.asarray(values, dtype=np.int16) for name, values in found.items()}


def is_named_digit(feature: str) -> bool:
    return feature[1:].isdecimal()


def meeting(when: When, found: Features) -> np.ndarray:
    """The cells that meet every condition."""
    inside = np.ones(len(found["column"]), dtype=bool)
    for name, (low, high) in when.items():
        inside &= (found[name] >= low) & (found[name] <= high)
    return inside
