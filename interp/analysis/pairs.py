"""Minimal pairs: two problems that differ only in whether a carry enters one column."""

import math
from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.analysis import hooks
from interp.analysis.stats import Share, mean_interval
from interp.errors import check_range
from interp.model.transformer import Transformer
from interp.task import sampling
from interp.task.problems import Problems

PAIRS = 256
MAX_PAIRS = 2000


@dataclass(frozen=True)
class Pairs:
    column: int
    carry: Problems  # the "clean" problems of the patching literature
    plain: Problems  # the "corrupted" ones

    def __len__(self) -> int:
        return len(self.carry)


def choose_column(digits: int, column: int | None) -> int:
    """By default, the highest column that has operands of its own."""
    column = max(1, digits - 1) if column is None else column
    check_range("The column that the carry enters", column, 1, digits)
    return column


def minimal_pairs(digits: int, column: int, count: int, through: int | None = None) -> Pairs:
    """The deciding column sums to s + 10 in one problem and to s in the other.

    Its own answer digit is then the same in both, and so is every digit but `column`'s: teacher
    forcing shows both the same, true prefix. With `through`, that column is made to sum to 9, so the
    carry changes a second answer digit. The problem with the carry is held out; its twin may not be.
    """
    check_range("The number of pairs", count, 10, MAX_PAIRS)
    rng = sampling.generator(column)
    decider = column - 1 - (through == column - 1)

    def draw(size: int) -> Problems:
        problems = Problems(*(sampling.random_digits((size, digits), rng) for _ in "ab"))
        if through is not None:
            problems = problems.with_column(through, problems.a[:, through], 9 - problems.a[:, through])
        usable = problems.column_sum[:, decider] > 9
        if column < digits and through != column:
            usable &= problems.column_sum[:, column] != 9
        return problems[usable]

    carry = sampling.distinct(draw, count, population=100**digits)
    lower_sum = carry.column_sum[:, decider] - 10
    a = (torch.rand(len(carry), generator=rng) * (lower_sum + 1)).to(torch.int8)
    return Pairs(column, carry, carry.with_column(decider, a, lower_sum - a))


class Direction:
    """One way of patching: run the `base` problems, with activations from their `donor` twins."""

    def __init__(self, subject: Transformer, column: int, base: Problems, donor: Problems) -> None:
        self.subject, layout = subject, subject.layout
        self.query = layout.queries[column]
        length = self.query + 1 if subject.causal else None  # Nothing later can reach the query.
        self.base, self.donor = (layout.inputs(problems)[:, :length] for problems in (base, donor))
        self.base_digit, self.donor_digit = (layout.tokens_of(p.answer[:, column]) for p in (base, donor))
        self.before = self.logits()
        self.gap = self._lead(hooks.run_with(subject, self.donor)[:, self.query]) - self._lead(self.before)

    def logits(self, *edits: tuple[str, hooks.Edit]) -> Float[Tensor, "pair token"]:
        return hooks.run_with(self.subject, self.base, edits)[:, self.query]

    @property
    def tells_apart(self) -> bool:
        """Without a gap between the twins, there is nothing to normalise by."""
        return mean_interval(self.gap)["low"] > 0

    def _lead(self, logits: Float[Tensor, "pair token"]) -> Float[Tensor, "pair"]:
        return (logits.gather(1, self.donor_digit[:, None]) - logits.gather(1, self.base_digit[:, None]))[:, 0]

    def effect(self, logits: Float[Tensor, "pair token"]) -> dict[str, float]:
        """The normalised logit difference: 0 is the base's behaviour and 1 the donor's."""
        if not self.tells_apart:
            return dict.fromkeys(("effect", "low", "high"), math.nan)
        moved = self._lead(logits) - self._lead(self.before)
        ratio = moved.mean() / self.gap.mean()
        # A ratio of means has the spread of its linearisation (the delta method).
        return mean_interval(ratio + (moved - ratio * self.gap) / self.gap.mean(), "effect")

    def flipped(self, logits: Float[Tensor, "pair token"]) -> Share:
        """Pairs whose answer goes from the base's right digit to the donor's."""
        return Share.of((self.before.argmax(-1) == self.base_digit) & (logits.argmax(-1) == self.donor_digit))


def both_directions(subject: Transformer, pairs: Pairs) -> dict[str, Direction]:
    """Denoising puts the carry in; noising takes it out."""
    return {
        "denoising": Direction(subject, pairs.column, pairs.plain, pairs.carry),
        "noising": Direction(subject, pairs.column, pairs.carry, pairs.plain),
    }


def forged(subject: Transformer, operands: Problems, prefix: Problems) -> Int[Tensor, "problem position"]:
    """One problem's operands, followed by another's answer."""
    layout = subject.layout
    split = layout.prompt_length
    return torch.cat([layout.inputs(operands)[:, :split], layout.inputs(prefix)[:, split:]], dim=1)
