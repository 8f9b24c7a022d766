"""Looking for failures that uniform problems miss, and shrinking a failure to its smallest form."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
from jaxtyping import Bool
from torch import Tensor

from interp.analysis.stats import Share
from interp.subjects.ladder import Adder
from interp.task import sampling
from interp.task.building import unusual_problems
from interp.task.counterfactuals import Place, with_digits
from interp.task.problems import Problems

_ROUND = 1000
_ROUNDS, _LONG_ROUNDS, _LONG_DIGITS = 6, 1, 10
_ENOUGH_FAILURES = 40
# Of a budget, these shares are kept for understanding a failure: the first once there is one, the second always.
_KEPT_ONCE_FOUND, _KEPT_ALWAYS = 0.3, 0.08
_WALKERS, _WALK_STEPS, _REDRAWN_SHARE = 80, 10, 0.25


@dataclass(frozen=True, eq=False)
class Search:
    problems: Problems  # all that it asked
    failures: Problems

    @property
    def failed(self) -> Share:
        return Share(len(self.failures), len(self.problems))


def failing(adder: Adder, problems: Problems) -> tuple[Bool[Tensor, "problem"], Bool[Tensor, "problem"]]:
    """Which problems it gets wrong, and which were asked at all."""
    forced = adder.teacher_forced(problems)
    return ~adder.solves(problems, forced) & forced.asked, forced.asked


def search(adder: Adder, failures_so_far: int) -> Search:
    budget, asked = adder.budget.left, []
    failures: list[Problems] = []
    for seed in range(_ROUNDS if adder.digits <= _LONG_DIGITS else _LONG_ROUNDS):
        found = failures_so_far + sum(map(len, failures))
        room = min(
            adder.budget.per_sample, adder.budget.left - int(budget * (_KEPT_ONCE_FOUND if found else _KEPT_ALWAYS))
        )
        problems = unusual_problems(adder.arithmetic, adder.digits, _ROUND, seed)[: max(1, room)]
        wrong, tried = failing(adder, problems)
        asked.append(problems[tried])
        failures.append(problems[wrong])
        if room <= _ROUND or sum(map(len, failures)) >= _ENOUGH_FAILURES:
            break
    return Search(sampling.without_repeats(Problems.join(asked)), sampling.without_repeats(Problems.join(failures)))


def neighbourhood(adder: Adder, failures: Problems) -> Problems:
    """Problems on both sides of a fault's edge: redraw some digits of a failure, and move there if it fails too."""
    rng, count = sampling.generator(0), max(1, min(_WALKERS, adder.budget.left // (2 * _WALK_STEPS)))
    walkers, asked = failures[torch.arange(count) % len(failures)], []
    for _ in range(_WALK_STEPS):
        fresh = sampling.random_problems(adder.arithmetic, adder.digits, count, rng)
        redrawn = torch.rand(2, count, adder.digits, generator=rng) < _REDRAWN_SHARE
        step = walkers.with_operands(
            torch.where(redrawn[0], fresh.a, walkers.a), torch.where(redrawn[1], fresh.b, walkers.b)
        )
        wrong, tried = failing(adder, step)
        asked.append(step[tried])
        walkers = walkers.replaced(wrong[:, None], step)
    return Problems.join(asked)


def shrunk(adder: Adder, failures: Problems) -> Problems:
    """Smaller problems that fail too: without the columns that they do not need, and with lower digits."""
    for simplify in _simplifications(adder.digits):
        smaller = simplify(failures)
        changed = (smaller.a != failures.a).any(-1) | (smaller.b != failures.b).any(-1)
        if changed.any():
            failures = failures.replaced(failing(adder, smaller)[0][:, None], smaller)
    return sampling.without_repeats(failures)


def _simplifications(digits: int) -> Iterator[Callable[[Problems], Problems]]:
    def zeroed(column: int, problems: Problems) -> Problems:
        return problems.with_column(column, 0, 0)

    def removed(column: int, problems: Problems) -> Problems:
        above = slice(column + 1, None)
        return zeroed(digits - 1, problems.with_column(slice(column, -1), problems.a[:, above], problems.b[:, above]))

    def lowered(place: Place, digit: int, problems: Problems) -> Problems:
        return with_digits(problems, {place: place.of(problems).clamp(max=digit)})

    for simplify in (zeroed, removed):
        yield from (partial(simplify, column) for column in reversed(range(digits)))
    for column in reversed(range(digits)):
        yield from (partial(lowered, Place(operand, column), digit) for operand in "ab" for digit in (0, 1, 5))
