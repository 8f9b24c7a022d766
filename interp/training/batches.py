"""Training problems, as a function of (seed, step), made on the training device."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

import torch
from jaxtyping import Int
from torch import Tensor

from interp.task.arithmetic import DIGIT_TYPE
from interp.task.hashing import RESOLUTION, draws, is_held_out, mix
from interp.task.layout import Layout, TaskSpec
from interp.task.problems import Problems
from interp.training.recipes import TrainingSpec

# Batches are made many steps at a time, up to this many digits, to share the cost of each torch call.
_DIGITS_AT_ONCE = {"cpu": 1 << 15, "accelerator": 1 << 21}
_FRESH, _POOL, _SHUFFLE = 1, 2, 3
# With several lengths, this much of the zero share stays to the end, or a run of zeros is taken for a number's end.
_ZEROS_KEPT = 0.4


def batches(
    task: TaskSpec,
    training: TrainingSpec,
    seeds: Sequence[int],
    start: int,
    device: str,
    digits: int | None = None,
    earlier_steps: int = 0,
) -> Iterator[Int[Tensor, "seed problem position"]]:
    """Whole token sequences for every step from `start` on that is of this length. The lengths take turns.

    A run that continues another gets the fresh problems that come after that one's `earlier_steps`.
    """
    lengths, digits = task.trained_lengths, digits or task.digits
    steps = range(start + (lengths.index(digits) - start) % len(lengths), training.steps, len(lengths))
    keys = mix(torch.tensor(seeds, device=device))
    if training.fixed_problems:
        return _fixed(task.layout.at_length(digits), training, keys, steps)
    return _fresh(task.layout.at_length(digits), training, keys, steps, earlier_steps)


def _fresh(
    layout: Layout, training: TrainingSpec, keys: Int[Tensor, "seed"], turns: range, earlier_steps: int
) -> Iterator[Tensor]:
    budget = _DIGITS_AT_ONCE["cpu" if keys.is_cpu else "accelerator"]
    chunk = max(1, budget // (len(keys) * training.batch_size * layout.digits))
    for first in range(0, len(turns), chunk):
        some = turns[first : first + chunk]
        steps = torch.arange(some.start, some.stop, some.step, device=keys.device)[:, None]
        # Whole numbers, so that every device rounds alike.
        zero_below = round(training.zero_share * RESOLUTION) * (training.steps - 2 * steps) // training.steps
        if turns.step > 1:
            zero_below = zero_below.clamp(min=round(_ZEROS_KEPT * training.zero_share * RESOLUTION))
        step_keys = mix(mix(keys, _FRESH), earlier_steps + steps)
        problems = _draw(step_keys, training.batch_size, layout, zero_below[..., None, None], training)
        yield from layout.encode(problems)


def fixed_set(layout: Layout, training: TrainingSpec, seed: int) -> Problems:
    """The problems that this seed is trained on, where `fixed_problems` says that they are always the same."""
    return _draw(mix(mix(torch.tensor([seed])), _POOL), training.fixed_problems, layout, 0, training)[0]


def _fixed(layout: Layout, training: TrainingSpec, keys: Int[Tensor, "seed"], turns: range) -> Iterator[Tensor]:
    """One fixed set per seed and length, reshuffled each epoch. An epoch's last batch is filled from its first."""
    size, batch = training.fixed_problems, training.batch_size
    pool = layout.encode(_draw(mix(keys, _POOL), size, layout, 0, training))
    per_epoch = math.ceil(size / batch)
    places = torch.arange(per_epoch * batch, device=keys.device).view(per_epoch, batch) % size
    seed = torch.arange(len(keys), device=keys.device)[:, None]
    numbers = (step // turns.step for step in turns)  # counting this length's batches alone
    for epoch, in_epoch in groupby(numbers, lambda number: number // per_epoch):
        lots = mix(mix(mix(keys, _SHUFFLE), epoch)[:, None], torch.arange(size, device=keys.device))
        order = lots.argsort(dim=-1, stable=True)
        for number in in_epoch:
            yield pool[seed, order[:, places[number % per_epoch]]]


def _draw(
    keys: Int[Tensor, "*batch"],
    count: int,
    layout: Layout,
    zero_below: Int[Tensor, "..."] | int,
    training: TrainingSpec,
) -> Problems:
    """`count` problems for each key, none of them held out.

    A loop until enough are found would make a GPU wait. Instead, spares are drawn and the usable
    ones packed to the front. Should there be too few, the rest are 0+0.
    """
    arithmetic, digits, drawn = layout.arithmetic, layout.digits, count + count // 4 + 16
    a, b, zero_a, zero_b, nine = draws(keys, 5 * drawn * digits).unflatten(-1, (5, drawn, digits)).unbind(-3)
    a = (a * arithmetic.base >> 16) * (zero_a >= zero_below)
    b = (b * arithmetic.base >> 16) * (zero_b >= zero_below)
    b = torch.where(nine < round(training.nine_share * RESOLUTION), arithmetic.second_digit(a), b)
    problems = Problems(a.to(DIGIT_TYPE), b.to(DIGIT_TYPE), arithmetic).in_order()

    held_out = is_held_out(problems)
    usable = (~held_out).cumsum(-1)
    place = torch.where(held_out | (usable > count), count, usable - 1)[..., None].expand_as(a)
    empty = problems.a.new_zeros(*keys.shape, count + 1, digits)
    a, b = (empty.scatter(-2, place, operand)[..., :count, :] for operand in (problems.a, problems.b))
    return problems.with_operands(a, b)
