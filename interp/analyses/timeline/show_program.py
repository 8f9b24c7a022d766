"""The lines of a program through training, under the accuracy."""

from dataclasses import replace
from functools import partial

import pandas as pd

from interp.analyses.circuit.show.program import why_there_is_none
from interp.analyses.timeline.program import THERE, Appearing
from interp.results import figures
from interp.results.glossary import with_terms
from interp.results.result import Result
from interp.results.section import Chart, Section, Table
from interp.subjects.networks.run import Run
from interp.task.terms import Term
from interp.task.words import joined

_CAPTION = (
    "The top row is the model's accuracy, free-running. Each row under it is one part's lines in the final program. "
    "That part's output is taken from another problem, and the cell is how often the snapshot then writes the new "
    "symbols that the program does, teacher-forced. A line scores well only once the lines that use it work too."
)


def with_program(result: Result, run: Run, found: Appearing) -> Result:
    if (program := found.circuit.program) is None:
        section = Section("program", "Its program through training", list(why_there_is_none(found.circuit)))
        return replace(result, sections=[section, *result.sections], data=result.data | {"program": []})
    label, lines = run.words.label, [line for line in program.lines if line.node in found.scores]
    rows = pd.DataFrame(
        {"component": node.site.label, "token": program.positions.roles[node.position]}
        | {"computes": [run.words.key(line.variable) for line in lines if line.node == node]}
        | {"appears_at": found.appears_at(node), "pairs": scores[-1].total, **scores[-1].row("interchange")}
        for node, scores in found.scores.items()
    ).astype({"appears_at": "Int64"})
    made = {line.node: line.variable for line in lines if not line.is_a_copy}
    summary = [f"A part appears at the first snapshot from which it keeps {THERE:.0%} of its final interchange score."]
    for step in found.steps:
        if new := [node for node in found.scores if found.appears_at(node) == step]:
            names = [program.part(node) + (f" ({label(made[node])})" if node in made else "") for node in new]
            sites, variables = [node.site for node in new], [made[node] for node in new if node in made]
            summary.append(with_terms(f"By step {step:,}: {joined(names)}.", sites, Term.AT_A_TOKEN, variables))
    if never := [program.part(node) for node in found.scores if found.appears_at(node) is None]:
        summary.append(f"Even at the end, the test fails more often than not for {joined(never)}.")

    grid = {"accuracy": [share.value for share in found.accuracy]}
    for node, scores in found.scores.items():
        names = sorted(label(line.variable) for line in lines if line.node == node)
        grid[f"{program.part(node)}: {' '.join(names)}"] = [share.value for share in scores]
    draw = partial(figures.heatmap, pd.DataFrame(grid, index=found.steps).T, "training step", None, shares=True)
    chart = Chart("When each line appears", with_terms(_CAPTION, Term.FREE_RUNNING, Term.TEACHER_FORCED), draw)
    tables = {"program": Table("When each part's lines appear", rows)}
    section = Section("program", "Its program through training", summary, (), tables, {"program": chart})
    return replace(result, sections=[section, *result.sections], data=result.data | {"program": rows})
