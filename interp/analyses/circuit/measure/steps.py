"""The steps of a circuit: the variables that each of its heads and MLPs computes.

The claim "this part computes these variables" is tested by replacing the part's output with its mean over the
problems that agree on them. If the model's answers stay, they need nothing else from that part. This is a form of
causal abstraction (Geiger et al., 2021), close to causal scrubbing (Chan et al., 2022).

`Descriptions` proposes variables, `StandIns` puts their lookup tables in a part's place, and `Search` chooses.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from interp.analyses.circuit.measure.grammar import determine
from interp.analyses.circuit.measure.pruning import PARTLY, GatedTrial, Node, sub_layer_name
from interp.analyses.tools.lookup import Lookup, Outputs, Values, Variables, values_to_fit_on
from interp.analyses.tools.trial import ALL, Rows
from interp.stats import Share
from interp.subjects.networks.edits import Blend, Edit, Paste
from interp.subjects.networks.sites import Kind, Site
from interp.task.encoded import Positions
from interp.task.protocol import Task
from interp.task.variables import Variable

_MOST_VARIABLES = 4
LEAST_PROBLEMS_IN_A_CELL = 5
# A variable belongs in a description if it accounts for this share of the variance that later parts read.
_WORTH_NAMING = 0.1
# A gradient misses what a saturated softmax reads. So the whole output counts too, with this weight.
_UNREAD_WEIGHT = 0.03

_MOST_SPOILED = 0.007  # of the model's answers, on the search's own problems
_REALLY_TRIED = 3  # of a node's other descriptions, in each round
_MOST_RETRIED = 100  # of the spoiled problems, to see which wider description mends most
_LEAST_MENDED = 0.1  # of the spoiled answers. A variable that mends fewer is not added.
# A simpler description may account for this much less of the output. The answers often survive if a sum is replaced
# by its mean given its carry, which loses about 0.3 of it. But a head that only fetches that sum has made no carry.
_VARIANCE_SPARED = 0.1
# Parts after the first attention get more room, since they may well hold a carry and pass on some digits too.
_VARIANCE_SPARED_LATER = 0.25

Described = Mapping[Node, Variables]

# A description stands if it keeps this share of the model's answers on fresh problems,
CONFIRMED = 0.97
# and is not shown to change over a tenth of its wrong ones, unless those are as few as any table may spoil. A tidy
# description may mend a fault, and so hide it.
_WRONG_ANSWERS_KEPT = 0.9


def _read_directions(trial: GatedTrial, nodes: Sequence[Node]) -> dict[Node, Float[Tensor, "width width"]]:
    """For each node, how much the answer depends on each direction of its output: its gradients' second moments."""
    sites = trial.network.anatomy.sub_layers
    donated = trial.donated(sites)
    share, moments = torch.full((trial.encoded.length,), PARTLY), {node: torch.zeros(()) for node in nodes}
    with torch.enable_grad():
        for rows in trial.network.batches(len(trial)):
            donors = {site: donated[site][rows].clone().requires_grad_() for site in sites}
            lead = trial.lead([Blend(site, donor, share) for site, donor in donors.items()], rows)
            gradients = torch.autograd.grad(lead, [*donors.values()], materialize_grads=True)
            for node in nodes:
                slope = node.site.select(gradients[sites.index(node.site.whole)])[:, node.position]
                moments[node] = moments[node] + slope.T @ slope
    return moments


def _tokens_seen(nodes: Sequence[Node], positions: Positions) -> dict[Node, set[Variable]]:
    """The inputs and outputs that can reach each node through the circuit's links. It can compute with no others."""
    seen: dict[Node, set[Variable]] = {}
    for node in nodes:
        sources = {node.position, *node.reads}
        earlier = [other for other in seen if other.position in sources and other.site.whole != node.site.whole]
        tokens = {token for source in sources for token in positions.held_at(source)}
        seen[node] = tokens.union(*(seen[other] for other in earlier))
    return seen


class Descriptions:
    """The ways to describe one part, given its `outputs` on problems with these `values`. It tests none of them."""

    def __init__(
        self,
        task: Task,
        outputs: Outputs,
        values: Values,
        candidates: Sequence[Variable],
        read: Float[Tensor, "width width"],
    ) -> None:
        self._outputs, self._values, self.candidates = outputs, values, candidates
        self._plainly = partial(values.plainly, task=task)
        self._as_read = _weighted(outputs - outputs.mean(0), read)
        self._explained: dict[frozenset[Variable], float] = {}
        self.lookup = cache(partial(Lookup.mean_given, outputs, values))

    def explained(self, variables: Variables) -> float:
        """The share of the variance that they account for (R squared), less what so many cells would by chance."""
        key = frozenset(variables)
        if key not in self._explained:
            grouping, problems = self._values.grouped_by(variables), len(self._outputs)
            between = float(grouping.means(self._as_read).square().sum(-1) @ grouping.sizes.float())
            self._explained[key] = 1 - (1 - between) * (problems - 1) / (problems - int(grouping.sizes.count_nonzero()))
        return self._explained[key]

    def as_read(self, variables: Variables) -> Lookup:
        """Their table, in coordinates where a direction counts by how much later parts read it."""
        return Lookup.mean_given(self._as_read, self._values, variables)

    def first_guess(self) -> Variables:
        variables: Variables = ()
        while wider := self.wider(variables):
            if self.explained(wider[0]) - self.explained(variables) < _WORTH_NAMING:
                break
            variables = wider[0]
        return variables

    def wider(self, variables: Variables) -> list[Variables]:
        """With one more variable. The best come first."""
        room = len(self._outputs) / LEAST_PROBLEMS_IN_A_CELL
        options = dict.fromkeys(self._plainly((*variables, added)) for added in self.candidates)
        fitting = [new for new in options if len(new) <= _MOST_VARIABLES and self._values.count_cells(new) <= room]
        return sorted((new for new in fitting if new != variables), key=self.explained, reverse=True)

    def simpler(self, variables: Variables, least_explained: float) -> list[Variables]:
        """Those that follow from these, tell less, and still describe the output. The simplest come first."""
        size = self._values.count_met(variables)
        options = dict.fromkeys(map(self._plainly, self._following_from(variables)))
        smaller = [new for new in options if new and self._values.count_met(new) < size]
        good = [new for new in smaller if self.explained(new) > least_explained]
        return sorted(good, key=lambda new: (self._values.count_met(new), -self.explained(new)))

    def _following_from(self, variables: Variables) -> Iterator[Variables]:
        """One or two variables are dropped, or give way to one that the description determines."""
        implied = [new for new in self.candidates if new not in variables and self._values.determine(variables, new)]
        for dropped in (*combinations(variables, 1), *combinations(variables, 2)):
            rest = tuple(variable for variable in variables if variable not in dropped)
            yield rest
            yield from ((*rest, new) for new in implied)


def _weighted(centred: Outputs, read: Float[Tensor, "width width"]) -> Outputs:
    """In coordinates where each direction counts by how much it is read, and all the squares sum to 1."""
    tiny = torch.finfo(centred.dtype).tiny
    scatter = centred.T @ centred
    metric = read / (read * scatter).sum().clamp(min=tiny)
    metric = metric + _UNREAD_WEIGHT * torch.eye(len(read)) / scatter.trace().clamp(min=tiny)
    strengths, directions = torch.linalg.eigh(metric.double())
    weighted = centred @ (directions * strengths.clamp(min=0).sqrt()).float()
    return weighted / weighted.norm().clamp(min=tiny)


def _outputs(
    trial: GatedTrial, values: Values, nodes: Sequence[Node]
) -> tuple[dict[Site, Float[Tensor, "position *rest"]], dict[Node, Outputs]]:
    """On the problems of `values`: each sub-layer's mean output, and each node's own. The rest is too large to keep."""
    read = trial.network.read(trial.encode(values.problems), trial.network.anatomy.sub_layers)
    means = {site: output.mean(0) for site, output in read.items()}
    return means, {node: node.site.select(read[node.site.whole])[:, node.position].contiguous() for node in nodes}


class StandIns:
    """The tables for every way to describe these nodes. They are fitted on problems of their own."""

    def __init__(self, trial: GatedTrial, nodes: Sequence[Node]) -> None:
        network, positions = trial.network, trial.encoded.positions
        self.sub_layers = network.anatomy.sub_layers
        # Replacing the last sub-layer as well would prove nothing, since its variable is the answer.
        self.stages = {site: self.sub_layers[: depth + 1] for depth, site in enumerate(self.sub_layers[:-1])}
        self.values = values_to_fit_on(network, len(self.sub_layers) * trial.encoded.length)
        self.tokens_seen = _tokens_seen(nodes, positions)
        self._means, outputs = _outputs(trial, self.values, nodes)
        self.of: dict[Node, Descriptions] = {}
        for node, read in _read_directions(trial, nodes).items():
            is_last = node.site.whole == self.sub_layers[-1]
            candidates = network.task.following_from(self.tokens_seen[node], writes_the_answer=is_last)
            written = [output for output in network.task.outputs if positions.queries[output.place] == node.position]
            if is_last and written and self._can_tell(node, written[0]):
                candidates = list(dict.fromkeys([*candidates, written[0]]))
            self.of[node] = Descriptions(network.task, outputs[node], self.values, candidates, read)

    def _can_tell(self, node: Node, wanted: Variable) -> bool:
        seen = [*self.tokens_seen[node]]
        return determine({each: each.of(self.values.problems).long().numpy() for each in [*seen, wanted]}, seen, wanted)

    def edits(self, described: Described, values: Values, sub_layers: Sequence[Site], rows: Rows) -> list[Edit]:
        """Whatever else is in the `sub_layers` gets its plain mean, so that nothing can pass around the tables."""
        count = len(values.problems[rows])
        tabled = {node: self.of[node].lookup(variables)(values, rows) for node, variables in described.items()}
        if not sub_layers:
            return [Paste.at_one_position(node.site, output, node.position) for node, output in tabled.items()]
        pasted = {site: self._means[site].expand(count, *self._means[site].shape).clone() for site in sub_layers}
        for node, output in tabled.items():
            node.site.select(pasted[node.site.whole])[:, node.position] = output
        return [Paste(site, outputs) for site, outputs in pasted.items()]


class Search:
    """Changes the descriptions of some nodes until, put in their places together, they keep the model's answers."""

    def __init__(self, trial: GatedTrial, stand_ins: StandIns, sub_layers: Sequence[Site] = ()) -> None:
        self.trial, self.stand_ins, self.sub_layers = trial, stand_ins, sub_layers
        self.values = Values(trial.problems, stand_ins.values)

    def _edits(self, described: Described, rows: Rows = ALL) -> list[Edit]:
        return self.stand_ins.edits(described, self.values, self.sub_layers, rows)

    def alone(self, node: Node) -> Described:
        wider, spoiled = self.widened({node: self.stand_ins.of[node].first_guess()})
        return self.simplified(wider, node, spoiled)

    def widened(self, described: Described) -> tuple[Described, float]:
        """One variable is added at a time, where it mends most. Also gives the share of answers still spoiled."""
        spoiled = self.trial.spoiled(self._edits(described))
        while spoiled.sum() > _MOST_SPOILED * len(spoiled) and (options := list(self._wider(described))):
            rows = spoiled.nonzero()[:_MOST_RETRIED, 0]
            best = min(options, key=lambda option: int(self.trial.spoiled(self._edits(option, rows), rows).sum()))
            still_spoiled = self.trial.spoiled(self._edits(best))
            if spoiled.sum() - still_spoiled.sum() <= max(1, _LEAST_MENDED * int(spoiled.sum())):
                break
            described, spoiled = best, still_spoiled
        return described, spoiled.double().mean().item()

    def _wider(self, described: Described) -> Iterator[Described]:
        for node, variables in described.items():
            for wider in self.stand_ins.of[node].wider(variables)[:_REALLY_TRIED]:
                yield {**described, node: wider}

    def simplified(self, described: Described, node: Node, spoiled: float) -> Described:
        """The node gets the simplest description that spoils no more answers than are `spoiled` already."""
        descriptions, allowed = self.stand_ins.of[node], max(_MOST_SPOILED, spoiled)

        def holds(variables: Variables) -> bool:
            return self.trial.spoils_at_most(allowed, partial(self._edits, {**described, node: variables}))

        # If the answers survive with no variable at all, they cannot vouch for a much simpler description.
        has_room = node.site.whole != self.stand_ins.sub_layers[0] and not holds(())
        variables = described[node]
        least = descriptions.explained(variables) - (_VARIANCE_SPARED_LATER if has_room else _VARIANCE_SPARED)
        while simpler := next(filter(holds, descriptions.simpler(variables, least)[:_REALLY_TRIED]), None):
            variables = simpler
        return {**described, node: variables}


@dataclass(frozen=True)
class Step:
    """What one node computes. The shares are of fresh problems on which the model's answer stays the same."""

    node: Node
    closest: Variables  # the best description that was found, whether or not it stands
    explained: float  # the share of the node's output that it accounts for
    keeps: Share  # with the node replaced by its mean given those variables
    keeps_wrong: Share  # the same, among the problems that the model gets wrong
    control: Share  # with the node given that mean for an unrelated problem
    tokens_seen: frozenset[Variable]  # the inputs and outputs that can reach it
    writes: Variable | None  # the output that it settles, if it is in the last sub-layer

    @property
    def computes(self) -> Variables:
        mended = (self.keeps_wrong.total - self.keeps_wrong.hits) / self.keeps.total
        hides_a_fault = self.keeps_wrong.high < _WRONG_ANSWERS_KEPT and mended > _MOST_SPOILED
        return self.closest if self.keeps.value >= CONFIRMED and not hides_a_fault else ()

    @property
    def named(self) -> Variables:
        """What its label in the diagram says that it computes."""
        if self.computes and self.writes:
            return (self.writes,)
        read = tuple(variable for variable in self.computes if variable in self.tokens_seen)
        new = tuple(variable for variable in self.computes if variable not in read)
        # An MLP works on what is there already, so the tokens that it passes on are no news.
        return new if new and self.node.site.kind is Kind.MLP else read + new

    @property
    def worked_out(self) -> Variables:
        """Those of them that it cannot just have read off a token."""
        return tuple(variable for variable in self.named if variable not in self.tokens_seen)

    @property
    def is_minor(self) -> bool:
        """Whether the whole model hardly needs it. Replacing it then cannot test its description."""
        return min(self.control.value, self.keeps.value) >= CONFIRMED


@dataclass(frozen=True)
class Steps:
    steps: list[Step]
    last: Site  # the model's last sub-layer
    # For each other sub-layer, the answers that stay when it and all before it are replaced at once.
    stages: dict[Site, Share]

    @property
    def keeps(self) -> Share | None:
        """With all but the last sub-layer replaced. None if the model has no other."""
        return next(reversed(self.stages.values()), None)

    @property
    def main_steps(self) -> list[Step]:
        return [step for step in self.steps if not step.is_minor]

    @property
    def are_all_found(self) -> bool:
        return all(step.computes for step in self.main_steps)

    @property
    def is_whole(self) -> bool:
        """Whether every step that matters is known, so that what is not among them was really not found."""
        return self.are_all_found and all(share.value >= CONFIRMED for share in self.stages.values())

    def before_the_last(self) -> list[Step]:
        return [step for step in self.main_steps if step.node.site.whole != self.last]

    def intermediates(self) -> list[tuple[Variable, str]]:
        """Each variable that is worked out on the way to the answer, and the sub-layer that has it."""
        steps = self.before_the_last()
        return [(variable, sub_layer_name(step.node.site)) for step in steps for variable in step.worked_out]


def describe(trial: GatedTrial, stand_ins: StandIns, done: Callable[[int], None]) -> Described:
    """The variables are chosen first for each node alone, and then together."""
    described: dict[Node, Variables] = {}
    search = Search(trial, stand_ins)
    for number, node in enumerate(stand_ins.of, start=1):
        described |= search.alone(node)
        done(number)

    for sub_layers in stand_ins.stages.values():
        together = Search(trial, stand_ins, sub_layers)
        wider, spoiled = together.widened(_within(sub_layers, described))
        for node in [node for node in wider if wider[node] != described[node]]:
            wider = together.simplified(wider, node, spoiled)
        described |= wider
    return described


def scored(fresh: GatedTrial, stand_ins: StandIns, described: Described) -> Steps:
    last, stages = stand_ins.sub_layers[-1], stand_ins.stages
    own, unrelated = (Values(problems, stand_ins.values) for problems in (fresh.problems, fresh.donors))

    def unchanged(described: Described, values: Values, sub_layers: Sequence[Site] = ()) -> Bool[Tensor, "problem"]:
        return fresh.unchanged(stand_ins.edits(described, values, sub_layers, ALL))

    steps, output_at = [], dict(zip(fresh.queries, fresh.network.task.outputs, strict=False))
    for node, variables in described.items():
        stays = unchanged({node: variables}, own)
        output = output_at.get(node.position) if node.site.whole == last else None
        step = Step(
            node,
            closest=variables,
            explained=min(1.0, stand_ins.of[node].explained(variables)),  # Rounding may take it over.
            keeps=Share.of(stays),
            keeps_wrong=Share.of(stays[~fresh.solved]),
            control=Share.of(unchanged({node: variables}, unrelated)),
            tokens_seen=frozenset(stand_ins.tokens_seen[node]),
            writes=output if output and stand_ins.values.determine(variables, output) else None,
        )
        steps.append(step)
    kept = {site: Share.of(unchanged(_within(up_to, described), own, up_to)) for site, up_to in stages.items()}
    return Steps(steps, last, kept)


def _within(sub_layers: Sequence[Site], described: Described) -> Described:
    return {node: variables for node, variables in described.items() if node.site.whole in sub_layers}
