"""Whether an imported model's layout is its own: what it was fed, and whether a nearby layout does far better."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from interp.analysis.behaviour.observation import held_out
from interp.analysis.stats import Share
from interp.subjects.networks.network import Network
from interp.task.layout import Layout

_NEAR_ZERO = 0.03
# The gap between the two intervals. A model that always writes the same one-digit sum gains less by a lucky layout.
_FAR_BETTER = 0.15
# Each nearby layout is tried on a few problems, and the best of them is then scored on more.
_PROBLEMS_TO_CHOOSE, _PROBLEMS_TO_SCORE = 60, 200
_OTHER_ORDER = {"ones-first": "highest-first", "highest-first": "ones-first"}


@dataclass(frozen=True)
class BetterLayout:
    changes: dict[str, Any]
    accuracy: Share


@dataclass(frozen=True)
class LayoutDoubt:
    accuracy: Share
    problem: str
    fed: list[int]
    expected: list[int]
    came_back: list[int]  # at each position from the end of the prompt, teacher-forced
    better: BetterLayout | None


def check_layout(network: Network) -> LayoutDoubt | None:
    """None unless a nearby layout does far better, or the model scores next to nothing."""
    accuracy = Share.of(network.solves(held_out(network, _PROBLEMS_TO_SCORE)))
    better = _far_better(network, accuracy)
    if better is None and accuracy.value >= _NEAR_ZERO:
        return None
    problem = network.sample(1)
    encoded, layout = network.encode(problem), network.layout
    prompt_length, chosen = encoded.positions.prompt_length, network.choices(encoded.tokens, 0)[0]
    came_back = chosen[list(layout.answer_at)] if layout.answer_at else chosen[prompt_length - 1 :]
    right = layout.encode(problem)[0].tolist()
    fed, expected = right[:prompt_length], right[prompt_length:]
    return LayoutDoubt(accuracy, problem.texts()[0], fed, expected, came_back.tolist(), better)


def _far_better(network: Network, accuracy: Share) -> BetterLayout | None:
    to_beat = accuracy.high + _FAR_BETTER
    if to_beat >= 1:
        return None
    # A model that fails on hard sums does better on an easier task, and that says nothing against its layout.
    nearby = _nearby(network.layout, easier_too=accuracy.value < _NEAR_ZERO)
    scores = [(changes, score) for changes in nearby if (score := _accuracy(network, changes, _PROBLEMS_TO_CHOOSE))]
    changes, best = max(scores, key=lambda scored: scored[1].value, default=({}, Share(0, 1)))
    confirmed = _accuracy(network, changes, _PROBLEMS_TO_SCORE) if best.high > to_beat else None
    return BetterLayout(changes, confirmed) if confirmed and confirmed.low > to_beat else None


def _nearby(layout: Layout, easier_too: bool) -> Iterator[dict[str, Any]]:
    """One change, or two; the fewer first."""
    single: list[dict[str, Any]] = [
        {"order": _OTHER_ORDER[layout.order]},
        {"operand_order": _OTHER_ORDER[layout.operand_order]},
        {"padded": not layout.padded},
        {"plus": layout.equals, "equals": layout.plus},
        *({key: None} for key in ("plus", "equals", "bos", "sign") if getattr(layout, key) is not None),
    ]
    easier: list[dict[str, Any]] = [] if layout.eos is None else [{"eos": None}]
    if layout.answer_width == layout.digits:
        single.append({"answer_digits": layout.digits + 1})
    else:
        easier.append({"answer_digits": layout.digits})
    if layout.answer_digits is None:
        single.append({"digits": layout.digits + 1})
        easier.append({"digits": layout.digits - 1})
    if easier_too:
        single += easier
    yield from single
    yield from (first | second for first, second in combinations(single, 2))


def _accuracy(network: Network, changes: dict[str, Any], count: int) -> Share | None:
    """None for a layout that is impossible, or that the model cannot take, which it may say with any error."""
    with suppress(Exception):
        other = copy.copy(network)
        other.layout = network.layout.replace(**changes)
        other.digits, other.order = other.layout.digits, other.layout.writing_order
        return Share.of(other.solves(held_out(other, count)))
    return None
