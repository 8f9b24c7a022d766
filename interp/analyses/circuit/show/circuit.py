"""A circuit: its program, its size, and the evidence for it."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import pandas as pd

from interp.analyses.circuit.measure.carries import algorithm
from interp.analyses.circuit.measure.circuit import Circuit
from interp.analyses.circuit.measure.pruning import Part
from interp.analyses.circuit.show import carries, diagram, program
from interp.analyses.direction.measure import CarryDirection
from interp.results.glossary import with_terms
from interp.results.phrases import percent, share_of
from interp.results.result import Result
from interp.results.section import Section, Table
from interp.subjects.networks.network import Network
from interp.task.problems import Problems
from interp.task.protocol import Task
from interp.task.terms import Term

_ERRORS_WORTH_A_SENTENCE = 10


def show(
    network: Network, circuit: Circuit, directions: Sequence[CarryDirection] = (), traced: Problems | None = None
) -> Result:
    scores, together = circuit.scores, circuit.steps and circuit.steps.keeps
    sections = [program.section(circuit, traced), _circuit_section(circuit)]
    data = {
        f"{network.words.place_key}s": circuit.places,
        "kept": len(circuit.kept),
        "of": circuit.parts_in_all,
        "problems": scores.circuit.total if scores else 0,
        "accuracy": scores.circuit.value if scores else None,
        "accuracy_interval": [scores.circuit.low, scores.circuit.high] if scores else None,
        "model_accuracy": scores.whole_network.value if scores else None,
        "random_accuracy": fmean(share.value for share in scores.random_sets) if scores else None,
        "sealed_accuracy": scores.sealed.value if scores else None,
        "same_answers": scores.same.value if scores else None,
        "same_wrong_answers": scores.same_when_wrong.value if scores else None,
        "program_accuracy": together.value if together else None,
        "program_matches": circuit.program and circuit.program.matches.value,
        "source": circuit.program and circuit.program.source(),
        "algorithm": circuit.program and algorithm(circuit.program),
        "redundant": [
            {
                "part": _label(circuit, part),
                "backup": None if backup is None else [_label(circuit, other) for other in backup],
            }
            for part, backup in circuit.redundant.items()
        ],
        **{name: table.rows for section in sections for name, table in section.tables.items()},
    }
    result = Result(f"The circuit of {network.name}", sections, data, network.words)
    return carries.with_directions(result, network, directions)


def _circuit_section(circuit: Circuit) -> Section:
    size, *scores = _size_and_scores(circuit)
    by_depth = circuit.scores.by_depth if circuit.scores else pd.DataFrame()
    heading = f"The circuit's accuracy by {circuit.task.words.depth}"
    summary = [size, *scores] if circuit.accuracy.value < 1 else [size]
    tables = {"by_depth": Table(heading, by_depth, "evidence" if circuit.task.deepest else "saved")}
    charts = {"circuit": diagram.chart("The circuit", circuit)} if circuit.nodes else {}
    return Section("circuit", "Its circuit", summary, [*scores, *_redundancy(circuit)], tables, charts)


def _size_and_scores(circuit: Circuit) -> Iterator[str]:
    words, has_places = circuit.task.words, len(circuit.task.outputs) > 1
    if (scores := circuit.scores) is None:
        yield f"There is no circuit to find, since {has_not_learned(circuit.task)}."
        return
    size = f"{len(circuit.kept):,} of the model's {circuit.parts_in_all:,} attention links and MLPs"
    everywhere = f", in every {words.place}," if has_places else ""
    yield with_terms(
        f"The circuit keeps {size}{'' if circuit.is_small else ', so the work is spread over most of the model'}. "
        f"It gives the model's own answer{everywhere} on {share_of(scores.same)} fresh problems. Random sets of "
        f"that size do so on {percent(fmean(share.value for share in scores.random_same))}.",
        [Term.CIRCUIT, Term.ATTENTION, Term.MLP],
    )
    if scores.same_when_wrong.total >= _ERRORS_WORTH_A_SENTENCE:
        yield (
            f"The model gets {scores.same_when_wrong.total:,} of those problems wrong, and the circuit makes the very "
            f"same mistake on {percent(scores.same_when_wrong.value)} of them."
        )
    right = percent(scores.whole_network.value)
    if not has_places:
        yield f"The model gets {right} of those problems right."
        return
    how = with_terms(f"Those problems are of every {words.depth}, and the", Term.DEPTH)
    yield with_terms(
        how if circuit.task.deepest else "The",
        f"model is shown the right {words.symbol}s as it goes. It then gets {right} right. Writing its own "
        f"answers to uniform problems, it gets {percent(circuit.accuracy.value)}.",
    )


def has_not_learned(task: Task) -> str:
    """It follows "since"."""
    if len(task.outputs) == 1:
        return "it is not shown to beat a constant answer"
    return f"no {task.words.place} is shown to be right more often than a constant {task.words.symbol} is"


def _redundancy(circuit: Circuit) -> Iterator[str]:
    if not circuit.redundant:
        return
    text = f"The whole model has a backup for {len(circuit.redundant)} of the kept links and MLPs."
    part, backup = next(iter(circuit.redundant.items()))
    if backup:
        others = ", ".join(_label(circuit, other) for other in backup[:3]) + (" and more" if len(backup) > 3 else "")
        example = f"For example, {_label(circuit, part)} is backed up by {others}."
        text = with_terms(text, example, *(each.site for each in (part, *backup[:3])), Term.AT_A_TOKEN)
    yield text


def _label(circuit: Circuit, part: Part) -> str:
    tokens = circuit.positions.roles
    place = f"{part.site.label} at {tokens[part.position]}"
    return place if part.key is None else f"{place} reading {tokens[part.key]}"
