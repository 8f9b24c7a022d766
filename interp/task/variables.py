"""The schoolbook's variables: all that a person works out for one column of a sum.

Probes read them, hints give them away, rules are made of them, and a circuit's parts compute them.
Each has a value for every answer column, so the top column counts as having the digits 0 and 0.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from jaxtyping import Int
from torch import Tensor

from interp.task.arithmetic import DIGIT_TYPE, PASSES, Arithmetic
from interp.task.problems import Problems

Values = Int[Tensor, "*problem answer_column"]


def _own(by_operand_column: Tensor) -> Tensor:
    return F.pad(by_operand_column, (0, 1))


def _from_below(by_operand_column: Tensor) -> Tensor:
    return F.pad(by_operand_column, (1, 0))


VARIABLES: dict[str, Callable[[Problems], Tensor]] = {
    "digit_a": lambda problems: _own(problems.a),
    "digit_b": lambda problems: _own(problems.b),
    "sum": lambda problems: _own(problems.column_sum),
    "sum_digit": lambda problems: _own(problems.column_sum % problems.arithmetic.base),  # before any carry comes in
    "kind": lambda problems: _own(problems.column_kind),  # whether it stops, passes or starts a carry
    "passes": lambda problems: _own(problems.column_kind == PASSES),
    "sum_below": lambda problems: _from_below(problems.column_sum),
    "carry_in": lambda problems: problems.carry_in,
    "travel": lambda problems: _from_below(problems.travel),  # how far that carry has come
    "carry_out": lambda problems: _own(problems.travel > 0),
    "answer": lambda problems: problems.answer,
}


def variable(name: str, problems: Problems) -> Values:
    return VARIABLES[name](problems).to(DIGIT_TYPE)


def every_pair(arithmetic: Arithmetic) -> Problems:
    """All the columns that there are, as problems of one digit, in the order of `pair_number`."""
    digits = torch.arange(arithmetic.base, dtype=DIGIT_TYPE)
    a, b = torch.cartesian_prod(digits, digits).T
    return Problems(a[:, None], b[:, None], arithmetic)


def pair_number(problems: Problems) -> Int[Tensor, "*problem column"]:
    """Which of `every_pair` each column is."""
    return problems.arithmetic.base * problems.a.long() + problems.b
