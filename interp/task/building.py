"""Problems that uniform sampling would hardly ever draw: unusual ones, and those that fit a rule."""

import numpy as np
import torch

from interp.task import sampling
from interp.task.arithmetic import Arithmetic
from interp.task.features import When, features, meeting
from interp.task.marking import schoolbook_cells
from interp.task.problems import Problems
from interp.task.variables import every_pair

# Low weights make most problems a mixture of just two or three kinds. The last is the problem's favourite pair.
_KIND_WEIGHTS = [0.9, 0.1, 0.1, 0.1, 0.3, 0.1, 0.15, 0.4, 0.2, 0.15, 0.1, 0.25, 0.2]
_SHORTENED_SHARE = 0.15  # of operands
_PROPOSALS_PER_COLUMN, _MOST_PROPOSALS = 16, 250


def _kinds_of_column(pairs: Problems) -> np.ndarray:
    """For each kind, the digit pairs that it allows. Adders break at the extreme sums, and at the edge of a carry."""
    a, b, most = pairs.a[:, 0], pairs.b[:, 0], pairs.arithmetic.base - 1
    excess = pairs.arithmetic.excess(pairs.column_sum[:, 0])
    sums = [excess == min(wanted, most) for wanted in (-most, 1 - most, -1, 0, 1, 2, most - 1, most)]
    return torch.stack([a >= 0, a == b, a == 0, b == 0, *sums]).double().numpy()


def unusual_problems(arithmetic: Arithmetic, digits: int, count: int, seed: int) -> Problems:
    """Each problem draws its columns from a mixture of kinds that is its own, so rare kinds come together."""
    rng, pairs = np.random.default_rng(seed), every_pair(arithmetic)
    kinds = _kinds_of_column(pairs)
    mixtures = rng.dirichlet(_KIND_WEIGHTS, count)
    odds = mixtures[:, :-1] @ (kinds / kinds.sum(1, keepdims=True))
    odds[np.arange(count), rng.integers(len(pairs), size=count)] += mixtures[:, -1]
    chosen = torch.multinomial(torch.tensor(odds), digits, replacement=True, generator=sampling.generator(seed))
    problems = pairs[chosen, 0]
    shortened = rng.random((count, 1, 2)) < _SHORTENED_SHARE
    lengths = np.where(shortened, rng.integers(1, digits + 1, (count, 1, 2)), digits)
    kept = torch.tensor(np.arange(digits)[:, None] < lengths)
    return problems.with_operands(problems.a * kept[..., 0], problems.b * kept[..., 1]).in_order()


def fitting(when: When, problems: Problems) -> np.ndarray:
    """The problems that have a digit which meets the rule."""
    cells = schoolbook_cells(problems)
    return np.bincount(cells["row"], meeting(when, features(cells))) > 0


def built_to_fit(when: When, examples: Problems, count: int, seed: int) -> Problems:
    """About uniform among the problems that fit, by a random walk from `examples`, which do. May repeat."""
    rng, digits = sampling.generator(seed), examples.digits
    problems = examples[torch.arange(count) % len(examples)]
    for step in range(min(_PROPOSALS_PER_COLUMN * digits, _MOST_PROPOSALS)):
        fresh = sampling.random_problems(examples.arithmetic, digits, count, rng)
        proposed = problems.replaced(torch.arange(digits) == step % digits, fresh)
        problems = problems.replaced((torch.tensor(fitting(when, proposed)) & proposed.has_answer)[:, None], proposed)
    return problems
