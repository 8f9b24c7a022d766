"""What each head and MLP of a circuit does, by experiment.

A role says which step of schoolbook addition a node holds. Give the node its output from an unrelated
problem, and the answer must be the schoolbook's with just that step taken from the other problem.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import torch
from jaxtyping import Int
from torch import Tensor

from interp.analysis.circuits.parts import Part, Trial
from interp.analysis.stats import Share
from interp.subjects.networks.edits import Paste
from interp.subjects.networks.sites import Kind, Site
from interp.task.counterfactuals import Place, with_digits

RoleName = Literal["fetches-digits", "adds", "makes-carry", "passes-carry", "uses-carry", "unknown"]

# A role must foretell this share of the digits that it says will move, and of those that it says will not.
HOLDS = 0.7
_LEAST_MOVED = 20
_REACH = 3  # columns, below the one whose digit is watched
_TIE = 0.005


@dataclass(frozen=True)
class Role:
    name: RoleName
    column: int | None = None  # whose digits or carry out it handles; for `passes` and `uses`, whose carry in
    over_nines: bool = False  # The carry that it passes may have come over columns that sum to 9.
    moves_as_predicted: Share | None = None


@dataclass(frozen=True)
class Node:
    """A head or an MLP at one position, with the links that it keeps."""

    site: Site
    position: int
    reads: list[int]
    role: Role


@dataclass(frozen=True, eq=False)
class _Guess:
    role: Role
    digit: Int[Tensor, "problem"]  # what the watched column should say


def nodes_of(trial: Trial, kept: Sequence[Part]) -> list[Node]:
    """In the order that they are computed."""
    keys: dict[tuple[Site, int], list[int]] = defaultdict(list)
    for part in filter(set(kept).__contains__, trial.parts):
        keys[part.site, part.position] += [] if part.key is None else [part.key]
    nodes: list[Node] = []
    for (site, position), reads in keys.items():
        worked_on = {node.position for node in nodes if node.site.layer != site.layer}
        reads_raw_tokens = site.kind is Kind.HEAD and not worked_on & set(reads)
        nodes.append(Node(site, position, reads, _role(trial, site, position, reads_raw_tokens)))
    return nodes


def _role(trial: Trial, site: Site, position: int, reads_raw_tokens: bool) -> Role:
    donated = site.select(trial.donated[site.with_all_heads])
    said = trial.choices([Paste(site, donated, at=[position])])
    was_right = trial.intact == trial.right
    best, best_score = Role("unknown"), 0.0
    for index, column in enumerate(trial.columns):
        if torch.equal(said[:, index], trial.intact[:, index]):
            continue
        for guess in _guesses(trial, column, site.kind is Kind.MLP, position == trial.queries[index], reads_raw_tokens):
            predicted = trial.network.target(trial.problems, column, guess.digit)
            held, should_move = said[:, index] == predicted, predicted != trial.right[:, index]
            moved, stayed = (
                Share.of(held[should_move & was_right[:, index]]),
                Share.of(held[~should_move & was_right[:, index]]),
            )
            if moved.total < _LEAST_MOVED or moved.value < HOLDS or stayed.value < HOLDS:
                continue
            # Guesses for one column differ on few problems, so all of them count; of equals, the first says most.
            if (score := Share.of(held[was_right[:, index]]).value) > best_score + _TIE:
                best, best_score = replace(guess.role, moves_as_predicted=moved), score
    return best


def _guesses(trial: Trial, column: int, is_mlp: bool, predicts_it: bool, reads_raw_tokens: bool) -> Iterator[_Guess]:
    base, donor = trial.problems, trial.donors

    def with_donors(*places: Place) -> Int[Tensor, "problem"]:
        return with_digits(base, {place: place.of(donor) for place in places}).answer[:, column]

    def both(source: int) -> tuple[Place, Place]:
        return Place("a", source), Place("b", source)

    def one_or_both(source: int) -> Iterator[Int[Tensor, "problem"]]:
        """A node at an operand's own position need only fetch the other."""
        a, b = both(source)
        return (with_donors(*places) for places in ((a, b), (a,), (b,)))

    if column < base.digits:
        yield from (
            _Guess(Role("adds" if is_mlp else "fetches-digits", column), digit) for digit in one_or_both(column)
        )
    if column == 0:
        return
    if predicts_it and not reads_raw_tokens and (is_mlp or column < base.digits):
        yield _Guess(Role("uses-carry", column), donor.answer[:, column])
    for source in reversed(range(max(0, column - _REACH), column)):
        if is_mlp or reads_raw_tokens:
            role = Role("makes-carry" if is_mlp else "fetches-digits", source)
        else:
            role = Role("passes-carry", source + 1)
        yield from (_Guess(role, digit) for digit in one_or_both(source))
    if reads_raw_tokens and column < base.digits:
        yield _Guess(Role("fetches-digits", column), with_donors(*both(column), *both(column - 1)))
    if column > 2 and not reads_raw_tokens:  # The carry into the column below, where that column is added later.
        below = [place for source in range(column - 1) for place in both(source)]
        yield _Guess(Role("passes-carry", column - 1, over_nines=True), with_donors(*below))
    with_donors_carry = base.digit_with_carry(column, donor.carry_in[:, column])
    yield _Guess(Role("passes-carry", column, over_nines=column > 1), with_donors_carry)
