"""A network's circuit: the parts that keep its answers, their roles, and where its carry lives."""

import random
from dataclasses import dataclass, field, replace

import pandas as pd
import torch

from interp.analysis.circuits import pruning
from interp.analysis.circuits.parts import Part, Trial
from interp.analysis.circuits.roles import Node, nodes_of
from interp.analysis.circuits.variable import CarryVariable, carry_variable
from interp.analysis.stats import Share
from interp.errors import InputError
from interp.progress import OnProgress, Progress, quietly
from interp.subjects.networks.network import Network
from interp.subjects.networks.sites import Kind, Site
from interp.task import sampling
from interp.task.encoded import Positions

MAX_PARTS = 10_000
GETS_RIGHT = 0.9  # A column that is right less often than this has no algorithm to read.
_COLUMN_PROBLEMS = 1000
_PRUNING_PROBLEMS, _FRESH_PROBLEMS = 600, 800
_SAMPLE_SEED = 4
_RANDOM_SETS = 5
_MOST_BACKUPS_SOUGHT = 12


@dataclass(frozen=True)
class Scores:
    """Exact match in the circuit's columns, teacher-forced, on fresh problems of every depth."""

    whole_network: Share
    circuit: Share
    sealed: Share  # with the left-out links' scores replaced too
    random_sets: list[Share]
    by_depth: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Circuit:
    positions: Positions
    layers: int
    parts_in_all: int
    column_accuracy: list[Share]
    columns: list[int]  # those that it gets right, which the circuit is of
    kept: list[Part] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    scores: Scores | None = None
    # The kept parts that the whole network can do without, and what stands in for each, where that was sought.
    redundant: dict[Part, list[Part] | None] = field(default_factory=dict)
    carries: list[CarryVariable] = field(default_factory=list)


def count_parts(network: Network) -> int:
    anatomy, length = network.anatomy, network.layout.length - 1
    if network.causal:
        length = max(network.layout.queries) + 1
    links = length * (length + 1) // 2 if network.causal else length**2
    return sum(links if site.head is not None else length for site in anatomy.components)


def find_circuit(network: Network, progress: OnProgress = quietly, thorough: bool = True) -> Circuit:
    """Unless `thorough`, it does not look for backups or for the carry's direction, which take most of the time."""
    network.require(Site(Kind.HEAD, 0))
    if (parts_in_all := count_parts(network)) > MAX_PARTS:
        raise InputError(
            f"{network.name} has {parts_in_all:,} links and MLPs, over the limit of {MAX_PARTS:,} for a circuit. "
            "Use a model with fewer digits, layers or heads."
        )
    accuracy = _column_accuracy(network)
    columns = [column for column, share in enumerate(accuracy) if share.value >= GETS_RIGHT]
    found = Circuit(network.layout.positions(), network.anatomy.layers, parts_in_all, accuracy, columns)
    if not columns:
        return found

    trial, fresh = _trials(network, columns)
    ranked = pruning.by_importance(trial)
    kept = pruning.prune(trial, ranked, tried=lambda done: progress(Progress("pruning", done, len(ranked))))
    kept = pruning.prune(trial, kept)  # A part may have been needed only by one that went later.
    found = replace(found, kept=kept, nodes=nodes_of(fresh, kept), scores=_scores(fresh, kept, ranked))
    if not thorough:
        return found

    redundant: dict[Part, list[Part] | None] = {}
    for done, part in enumerate(reversed(kept), start=1):
        if pruning.is_redundant(trial, part):
            sought = len(redundant) < _MOST_BACKUPS_SOUGHT
            redundant[part] = pruning.backup_of(trial, part, kept, ranked) if sought else None
        progress(Progress("looking for backups", done, len(kept)))
    carries = []
    for column in range(1, network.columns if network.anatomy.stream else 0):
        carries.append(carry_variable(network, column))
        progress(Progress("looking for the carry", column, network.columns - 1))
    return replace(found, redundant=redundant, carries=[carry for carry in carries if carry])


def _column_accuracy(network: Network) -> list[Share]:
    """Each on its own; but a network that can see the future must write the digits itself."""
    problems = network.sample(network.budget.size(_COLUMN_PROBLEMS))
    answers = network.teacher_forced(problems) if network.causal else network.answer(problems)
    return [Share.of(right) for right in (answers.digits == problems.answer).T[: network.columns]]


def _trials(network: Network, columns: list[int]) -> tuple[Trial, Trial]:
    """Problems to prune on, and others to score on. Each has equally many of every depth, as far as they exist."""
    total = _PRUNING_PROBLEMS + _FRESH_PROBLEMS
    problems = sampling.depth_balanced(network.arithmetic, network.digits, total // (network.digits + 1), _SAMPLE_SEED)
    problems = problems[network.layout.has_usual_shape(problems)]
    for_pruning = torch.rand(len(problems), generator=sampling.generator(0)) < _PRUNING_PROBLEMS / total
    return Trial(network, problems[for_pruning], columns), Trial(network, problems[~for_pruning], columns)


def _scores(fresh: Trial, kept: list[Part], candidates: list[Part]) -> Scores:
    """The random sets are drawn from the parts that can matter, which makes them the harder control."""
    rng, depths = random.Random(0), fresh.problems.depth
    whole, solved = (fresh.intact == fresh.right).all(-1), fresh.solved(kept)
    at_random = torch.stack([fresh.solved(rng.sample(candidates, len(kept))) for _ in range(_RANDOM_SETS)])
    by_depth = pd.DataFrame(
        {"depth": depth, "problems": int((depths == depth).sum()), **Share.of(solved[depths == depth]).row()}
        | {"whole_model": Share.of(whole[depths == depth]).value}
        | {"random_accuracy": Share.of(at_random[:, depths == depth].flatten()).value}
        for depth in depths.unique().tolist()
    )
    sealed = Share.of(fresh.solved(kept, sealed=True))
    return Scores(Share.of(whole), Share.of(solved), sealed, [Share.of(row) for row in at_random], by_depth)
