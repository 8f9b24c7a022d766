"""All that a study measures in one run. Its scores are quick, its verdict is slower, and its details take seconds."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from statistics import fmean
from typing import Any, TypeVar

import pandas as pd

from interp.analyses.accuracy.measure import evaluate, scored_apart
from interp.analyses.attention.measure import Attention, attention_map
from interp.analyses.breakdown.measure import Breakdown, carry_breakdown
from interp.analyses.circuit.measure.circuit import Circuit, count_parts, find_circuit
from interp.analyses.influence.measure import Influence, forging, influence
from interp.analyses.lengths import measure as length_scores
from interp.analyses.lengths.measure import Lengths, lengths
from interp.analyses.lesions.measure import CutOrRetrained, cut_or_retrained
from interp.analyses.neurons.measure import Frequencies
from interp.analyses.patching.measure.carries import CarryPatching, patch_carry
from interp.analyses.patching.measure.patching import Patching
from interp.analyses.patching.measure.text import patch_input
from interp.analyses.probes.measure.carries import CarryProbing, carry_probe, probe_columns
from interp.analyses.probes.measure.probes import Probing
from interp.analyses.probes.measure.text import probe_variables
from interp.analyses.timeline.carries import final_waves, waves
from interp.analyses.timeline.measure import Timeline, steps_to_learn, timeline
from interp.analyses.tools.observation import Observation, observe
from interp.analyses.verdict.measure.context import Context, context, of_any_task
from interp.analyses.verdict.measure.explain import Verdict, explain
from interp.analyses.verdict.measure.text import TextVerdict, explain_text
from interp.errors import InputError
from interp.stats import Share
from interp.subjects.ladder import Adder, require
from interp.subjects.networks.network import Network
from interp.subjects.networks.run import Run
from interp.task.text.task import TextTask

MOST_PARTS = 1500  # A larger model's circuit takes minutes.
HOLDS = length_scores.HOLDS  # A depth fails as a length does: if its accuracy is shown to be under this.
_MANY_ERRORS = 0.25  # the share for which a second cause is listed
_FORGED = 1000  # problems, on which each token of a scratchpad is forged
_PROBE_EVERY_PLACE_UP_TO = 5  # Longer problems are probed only where they are patched.

Measurement = TypeVar("Measurement")


def scores(run: Run) -> dict[str, Any]:
    """The numbers in its row of results.csv. They are quick, so a run is scored as soon as it is trained."""
    values = _on_a_text_task(run) if isinstance(run.task, TextTask) else _behaviour(observe(run), len(run.task.outputs))
    values |= {"final_loss": float(run.history["loss"].iloc[-1]), "steps_to_99": steps_to_learn(run.history)}
    values |= {name: share.value for name, share in scored_apart(run).items()}
    if "on_training" in run.history:
        values["steps_to_fit"] = steps_to_learn(run.history, "on_training")
    # An ablation's code may have taken away the sites that these two need. They are then left empty.
    with suppress(InputError):
        if len(masses := attention_map(run).best_heads["mass"]):
            values["alignment"] = fmean(masses)
    with suppress(InputError):
        values["carry_probe"] = carry_probe(run)
    if run.spec.task.has_several_lengths:
        by_length = length_scores.score(run, None, None)
        values["holds_up_to"] = by_length.holds_up_to
        values["by_length"] = [share.value for share in by_length.shares["uniform"].values()]
    return values


def _on_a_text_task(run: Run) -> dict[str, Any]:
    accuracy = evaluate(run)
    assert accuracy.closer
    own, forced, scratchpad = accuracy.free_running, accuracy.teacher_forced, accuracy.closer.scratchpad
    values: dict[str, Any] = {"free_running": own.value, "free_running_low": own.low, "free_running_high": own.high}
    values |= {"teacher_forced": forced.value, "problems": own.total}
    if scratchpad:
        changed = forging(run, run.sample(_FORGED)).values()
        values |= {"scratchpad_right": scratchpad.value, "forgery_changes": [share.value for share in changed]}
    return values | {position: share.value for position, share in accuracy.closer.by_position.items()}


def _behaviour(seen: Observation, places: int) -> dict[str, Any]:
    assert seen.problems
    assert seen.forced is not None
    cells = seen.marks.cells
    by_place = (cells["said"] == cells["truth"]).groupby(cells["column"]).mean().iloc[:places]
    holding = takewhile(lambda row: row.high >= HOLDS, seen.by_depth.itertuples())
    return {
        "free_running": seen.accuracy.value,
        "free_running_low": seen.accuracy.low,
        "free_running_high": seen.accuracy.high,
        "teacher_forced": Share.of(seen.forced.correct(seen.problems)).value,
        "problems": seen.accuracy.total,
        **{f"depth_{row.depth}": row.accuracy for row in seen.by_depth.itertuples()},
        "handles_depth": max((row.depth for row in holding), default=-1),
        **{f"column_{place}": accuracy for place, accuracy in by_place.items()},
    }


@dataclass(frozen=True, eq=False)
class Details:
    """An analysis that the model does not allow leaves its refusal here, for the report to give."""

    influence: Influence
    breakdown: Breakdown | InputError | None
    attention: Attention | InputError  # averaged over many problems
    examples: list[Attention | None]  # on each of the task's examples that the model can be asked
    probes: tuple[Probing, CarryProbing] | Probing | InputError
    patching: CarryPatching | Patching | InputError
    circuit: Circuit | InputError
    learning: tuple[Timeline, pd.DataFrame] | None  # with its key waves


@dataclass(frozen=True, eq=False)
class Measured:
    adder: Adder
    verdict: Verdict | TextVerdict
    context: Context
    lengths: Lengths | None
    waves: Frequencies | None
    beside_lesion: CutOrRetrained | None  # its baseline, with what this run was trained without cut out
    details: Details | None

    @property
    def circuit(self) -> Circuit | None:
        return self.details.circuit if self.details and isinstance(self.details.circuit, Circuit) else None


def measure(adder: Adder, detailed: bool, baseline: Run | None = None) -> Measured:
    run = adder if isinstance(adder, Run) else None
    verdict: Verdict | TextVerdict
    if isinstance(adder, Network) and isinstance(adder.task, TextTask):
        verdict = explain_text(adder, adder.task)
        beside, seen = of_any_task(adder, verdict.cause), None
    else:
        verdict = explain(seen := observe(adder))
        beside = context(verdict)
    final = final_waves(run) if run else None
    return Measured(
        adder,
        verdict,
        beside,
        lengths=lengths(run) if run and run.spec.task.has_several_lengths else None,
        waves=final,
        beside_lesion=cut_or_retrained(baseline, run) if baseline and run else None,
        details=_details(adder, seen, final) if detailed else None,
    )


def _details(adder: Adder, seen: Observation | None, final: Frequencies | None) -> Details:
    """Only arithmetic has an observation, and final waves."""

    def inside(purpose: str, analysis: Callable[[Network], Measurement]) -> Measurement | InputError:
        return _unless_refused(lambda: analysis(require(adder, Network, purpose)))

    attention = inside("Attention", attention_map)
    return Details(
        influence=influence(adder),
        breakdown=_unless_refused(lambda: carry_breakdown(seen)) if seen else None,
        attention=attention,
        examples=_examples(adder) if isinstance(adder, Network) and isinstance(attention, Attention) else [],
        probes=inside("Probing", _probes),
        patching=inside("Activation patching", _patching),
        circuit=inside("Finding a circuit", _circuit),
        learning=(timeline(adder), waves(adder, final)) if isinstance(adder, Run) and not adder.edited else None,
    )


def _unless_refused(analysis: Callable[[], Measurement]) -> Measurement | InputError:
    try:
        return analysis()
    except InputError as refusal:
        return refusal


def _examples(network: Network) -> list[Attention | None]:
    texts = network.task.examples
    writable = network.layout.expresses(network.task.parse(texts))
    return [attention_map(network, text) if fits else None for text, fits in zip(texts, writable, strict=True)]


def _patching(network: Network) -> CarryPatching | Patching:
    return patch_input(network, network.task) if isinstance(network.task, TextTask) else patch_carry(network)


def _probes(network: Network) -> tuple[Probing, CarryProbing] | Probing:
    if isinstance(network.task, TextTask):
        return probe_variables(network, network.task, places=range(min(network.places, _PROBE_EVERY_PLACE_UP_TO)))
    places = None if network.digits <= _PROBE_EVERY_PLACE_UP_TO else [network.digits - 1]
    return probe_columns(network, ["carry-in"], places, at_operands=False)


def _circuit(network: Network) -> Circuit:
    if (parts := count_parts(network)) > MOST_PARTS:
        raise InputError(f"With {parts:,} links and MLPs, its circuit is left to `interp circuit`.")
    return find_circuit(network, thorough=False)


def verdict_columns(measured: Measured) -> dict[str, Any]:
    """What its verdict adds to its row of results.csv."""
    verdict = measured.verdict
    values: dict[str, Any] = {"cause": verdict.cause.value, "still_improving": measured.context.still_improving}
    if isinstance(verdict, Verdict):
        also = [account.cause.value for account in verdict.accounts[1:] if account.share.value >= _MANY_ERRORS]
        values |= {"columns": verdict.columns, "also": also}
    if by_length := measured.lengths:
        values["length_cause"] = by_length.failure.cause if by_length.failure else "none"
    return values
