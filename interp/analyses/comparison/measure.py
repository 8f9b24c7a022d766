"""Two networks side by side, what fine-tuning changed between them, and which of several share a circuit."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import pandas as pd
import torch

from interp.analyses.attention.measure import attention_map
from interp.analyses.circuit.measure.carries import algorithm
from interp.analyses.circuit.measure.circuit import Circuit, find_circuit
from interp.analyses.tools.observation import held_out, observe
from interp.analyses.verdict.measure.where import FaultSite, fault_sites
from interp.errors import InputError
from interp.progress import OnProgress
from interp.runs.continuing import checksum
from interp.stats import Share
from interp.subjects.networks.network import Network
from interp.subjects.networks.run import Run
from interp.task.text.task import TextTask

# Two circuits are one if this share of the links that either has are in both. It is a judgement.
ALIKE = 0.75
_PROBLEMS = 2000
_PARTS = {
    r"blocks\.(\d+)\.(?:attn|ln1)\..*": r"the attention of layer \1",
    r"blocks\.(\d+)\.(?:mlp|ln2)\..*": r"the MLP of layer \1",
    r"embed\..*": "the token embeddings",
    r"pos_embed\..*": "the position embeddings",
    r"(?:ln_final|unembed)\..*": "the read-out",
}


@dataclass(frozen=True, eq=False)
class Side:
    name: str
    accuracy: Share
    by_depth: pd.DataFrame
    by_place: list[Share]  # right symbols, as it writes them itself
    alignment: pd.DataFrame  # each place's best head
    circuit: Circuit
    where: list[FaultSite]


class Outline(TypedDict):
    """What two circuits are compared by. JSON can hold it."""

    links: list[str]  # each kept link's layer, token and key. Which head has it is an accident of the seed.
    steps: dict[str, str]  # the key and the label of each variable that its program works out
    is_whole: bool  # If not, it may have other steps too.
    algorithm: str | None  # what its program does, if it has one


def outline(circuit: Circuit) -> Outline:
    tokens, words, found = circuit.positions.roles, circuit.task.words, circuit.steps
    links = {f"{node.site.layer} {tokens[node.position]} {tokens[key]}" for node in circuit.nodes for key in node.reads}
    variables = [variable for step in (found.main_steps if found else []) for variable in step.worked_out]
    variables += [line.variable for line in (circuit.program.lines if circuit.program else []) if not line.is_a_copy]
    steps = {words.key(variable): words.label(variable) for variable in variables}
    kind = algorithm(circuit.program) if circuit.program else None
    return Outline(links=sorted(links), steps=steps, is_whole=bool(found and found.is_whole), algorithm=kind)


def has_step(circuit: Outline, key: str) -> bool | None:
    """None if that is not known."""
    if key in circuit["steps"]:
        return True
    return False if circuit["is_whole"] else None


def compare(networks: Sequence[Network], names: Sequence[str], progress: OnProgress) -> list[Side]:
    first, second = networks
    if not first.task.has_the_problems_of(second.task):
        raise InputError(
            f"{first.name} is for {first.words.problems(first.digits)} and {second.name} is for "
            f"{second.words.problems(second.digits)}, so they share no problems to compare. Give two runs of one "
            "task, at one length."
        )
    return [_side(network, name, progress) for network, name in zip(networks, names, strict=True)]


def _side(network: Network, name: str, progress: OnProgress) -> Side:
    circuit = find_circuit(network, progress, thorough=False)
    problems = network.sample(network.budget.size(_PROBLEMS))
    by_place = [Share.of(right) for right in (network.answer(problems).digits == problems.answer).T]
    alignment = attention_map(network).best_heads
    if isinstance(network.task, TextTask):
        accuracy = Share.of(network.solves(held_out(network, None)))
        return Side(name, accuracy, pd.DataFrame({"depth": []}), by_place, alignment, circuit, [])
    seen = observe(network)
    return Side(name, seen.accuracy, seen.by_depth, by_place, alignment, circuit, fault_sites(network))


def overlap(first: Collection[object], second: Collection[object]) -> Share:
    return Share(len(set(first) & set(second)), len(set(first) | set(second)))


def most_alike(wirings: Sequence[Collection[object]]) -> int:
    """The size of the largest group in which every circuit is like every other, built up from each in turn."""
    largest = 0
    for index, seed in enumerate(wirings):
        group = [seed]
        for other in [*wirings[:index], *wirings[index + 1 :]]:
            if all(overlap(member, other).value >= ALIKE for member in group):
                group.append(other)
        largest = max(largest, len(group))
    return largest


@dataclass(frozen=True)
class Change:
    part: str
    moved: float  # the length of the change in its weights, as a share of their length before
    put_back: Share  # the fine-tuned model's accuracy with this part's weights as they were


@dataclass(frozen=True, eq=False)
class FineTuning:
    base: Run
    tuned: Run
    settings: dict[str, tuple[Any, Any]]  # those that differ
    before: Share  # on the fine-tuned run's own task, with the weights that it started from
    after: Share
    changes: list[Change]


def base_and_tuned(networks: Sequence[Network]) -> tuple[Run, Run] | None:
    """If one of the two started from the other's very weights."""
    for base, tuned in (networks, networks[::-1]):
        if not (isinstance(base, Run) and isinstance(tuned, Run)) or base.edited or tuned.edited:
            return None
        if tuned.spec.init and tuned.spec.init.checksum == checksum(base.weights):
            return base, tuned
    return None


def fine_tuning(base: Run, tuned: Run) -> FineTuning:
    problems, start, end = tuned.sample(_PROBLEMS), tuned.at(0).weights, tuned.weights
    names_by_part: dict[str, list[str]] = {}
    for name in tuned.spec.parameters:
        names_by_part.setdefault(_part_of(name), []).append(name)
    changes = []
    for part, names in names_by_part.items():
        old, new = (torch.cat([weights[name].flatten() for name in names]) for weights in (start, end))
        moved = float((new - old).norm() / (old if old.any() else new).norm().clamp(min=1e-12))
        restored = tuned.with_weights(end | {name: start[name] for name in names})
        changes.append(Change(part, moved, Share.of(restored.solves(problems))))
    settings = {key: pair for key, pair in base.spec.differences(tuned.spec).items() if key not in ("init", "steps")}
    before, after = (Share.of(model.solves(problems)) for model in (tuned.at(0), tuned))
    return FineTuning(base, tuned, settings, before, after, changes)


def _part_of(name: str) -> str:
    """A parameter that an ablation's code added goes by its own name."""
    parts = (match.expand(part) for pattern, part in _PARTS.items() if (match := re.fullmatch(pattern, name)))
    return next(parts, name)
