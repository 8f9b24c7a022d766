"""A circuit's program and its tests, or why there is none."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from interp.analyses.circuit.measure.circuit import Circuit
from interp.analyses.circuit.measure.grammar import Listed
from interp.analyses.circuit.measure.program import PASSES, Program
from interp.analyses.circuit.measure.pruning import Part, sub_layer_name
from interp.analyses.circuit.measure.steps import CONFIRMED, Step, Steps
from interp.analyses.circuit.measure.wiring import Known
from interp.analyses.circuit.show import carries
from interp.analyses.tools.lookup import Variables
from interp.results.glossary import with_terms
from interp.results.phrases import counted, percent, share_of
from interp.results.section import Section, SetOut, Table
from interp.task.problems import Problems
from interp.task.terms import Term
from interp.task.words import joined

_MOST_NAMED, _WIDEST = 3, 26


def section(circuit: Circuit, traced: Problems | None) -> Section:
    words, program, steps = circuit.task.words, circuit.program, circuit.steps.steps if circuit.steps else []
    stages = pd.DataFrame(
        {"replaced_up_to": sub_layer_name(site), "problems": share.total, **share.row("keeps")}
        for site, share in (circuit.steps.stages.items() if circuit.steps else ())
    )
    lines = pd.DataFrame(
        {"component": row.lines[0].node.site.label, "tokens": [circuit.positions.roles[row.lines[0].node.position]]}
        | {"step": row.step, "note": row.note, "is_a_table": isinstance(row.lines[0].expression, Listed)}
        for row in (program.rows() if program else ())
    )
    groups = [group for step in steps for group in (step.closest, _inputs(program, step))]
    names = {", ".join(map(words.key, group)): ", ".join(map(words.label, group)) for group in groups}
    tables = {
        "parts": Table("What each part computes", pd.DataFrame(_row(circuit, step) for step in steps), names=names),
        "stages": Table("Answers kept with several parts replaced at once", stages),
        "program": Table("The program's lines", lines, "saved"),
    }
    if program and traced is not None:
        tables["trace"] = Table(f"Its values on {traced.texts()[0]}", _trace(program, traced), "answer")
    summary = _program_sentences(program) if program else why_there_is_none(circuit) if circuit.scores else ()
    details = _tests_of_steps(circuit.steps) if circuit.steps else ()
    return Section("program", "Its program", list(summary), list(details), tables)


def _program_sentences(program: Program) -> Iterator[str]:
    is_its_own = program.matches.value >= CONFIRMED and not program.doubted
    claim = "This is the model's program." if is_its_own else "This program fits the model only in part."
    yield with_terms(claim, *carries.where_made(program))
    yield (
        "Each line names a part and its token, and uses only what reaches that part. A comparison counts as 1 if it is "
        "true, and as 0 if not."
    )
    rows = list(program.rows())
    parts, steps = max(len(row.part) for row in rows), min(_WIDEST, max(len(row.step) for row in rows))
    variables = [line.variable for row in rows for line in row.lines]
    lines = [f"  {row.part:<{parts}}  {row.step:<{steps}}  {row.note}".rstrip() for row in rows]
    yield SetOut.of(lines, [*(node.site for node in program.parts), Term.AT_A_TOKEN, *variables])
    yield f"Run by itself, it gives the model's own answer on {share_of(program.matches)} fresh problems."
    if program.by_position:
        how = "A head works by position if one fixed pattern of attention does as well as its own, and else by value."
        yield with_terms(how, Term.ATTENTION)
    if not (scores := [program.interchange[node] for node in program.parts]):
        return
    test = (
        "In the interchange test, one part's output is taken from another problem, and so are the values of its "
        "lines. Where that changes the program's answer, the model should give the same new one."
    )
    if doubted := program.doubted:
        worst = [f"{percent(program.interchange[node].value)} for {program.part(node)}" for node in doubted]
        yield (
            f"{test} It does so at least {PASSES:.0%} of the time for {len(scores) - len(doubted)} of "
            f"the {len(scores)} parts. The lowest {'are' if len(worst) > 1 else 'is'} "
            f"{joined(worst[:_MOST_NAMED])}, so those lines do not tell all that happens there."
        )
    else:
        least = min(scores, key=lambda share: share.value)
        yield f"{test} For the weakest of the {len(scores)} parts, it does on {share_of(least)} pairs."
    if silent := [node for node in program.interchange if node not in program.parts]:
        least = min((program.interchange[node] for node in silent), key=lambda share: share.value)
        yield (
            f"The program also has {counted(len(silent), 'MLP')} with no line, which it takes only to pass values on. "
            f"In the same test, the lowest score for such an MLP is {percent(least.value)}."
        )


def why_there_is_none(circuit: Circuit) -> Iterator[str]:
    none, steps = "There is no program, since", circuit.steps
    if not circuit.scores:
        yield f"{none} there is no circuit."
    elif steps is None:
        yield "No program was sought here, since the circuit is so large. `interp circuit` seeks one."
    elif not circuit.beats_random_sets:
        yield f"{none} the circuit is not shown to keep more answers than random sets of as many parts."
    elif circuit.reads_ahead:
        yield f"{none} the circuit reads later tokens, and a program runs from left to right."
    elif unknown := sum(not step.computes for step in steps.main_steps):
        yield (
            f"{none} we could not tell what {unknown} of its {len(steps.main_steps)} parts "
            f"{'computes' if unknown == 1 else 'compute'}. If it often fails, `interp explain` says what it "
            "computes instead."
        )
    else:
        yield f"{none} some step could not be worked out from what was found to reach it."


def _tests_of_steps(steps: Steps) -> Iterator[str]:
    if confirmed := [step.keeps for step in steps.main_steps if step.computes]:
        least = min(confirmed, key=lambda share: share.value)
        yield (
            "A milder test asks only what each part holds. We replace the part's output with a table that knows "
            "only its variables. For the weakest step that was found, the model's answer stays the same on "
            f"{share_of(least)} fresh problems."
        )
    if steps.keeps:
        text = f"With all parts but the last replaced at once, it stays the same on {percent(steps.keeps.value)}."
        weakest, share = min(steps.stages.items(), key=lambda stage: stage[1].value)
        if share.value < CONFIRMED <= steps.keeps.value:
            text += f" But with only those up to {sub_layer_name(weakest)} replaced, that is {percent(share.value)}."
        yield text
    if minor := len(steps.steps) - len(steps.main_steps):
        yield f"The whole model hardly needs {counted(minor, 'part')} of the circuit."


def _trace(program: Program, problem: Problems) -> pd.DataFrame:
    known, label, rows = Known(program.task, problem), program.task.words.label, []
    for row in program.rows():
        known |= {line.variable: line.expression.values(known).reshape(1) for line in row.lines}
        values = sorted(f"{label(line.variable)} = {known[line.variable][0]}" for line in row.lines)
        rows.append({"part": row.part, "line": row.step, "value": ", ".join(values)})
    return pd.DataFrame(rows)


def _inputs(program: Program | None, step: Step) -> Variables:
    lines = [line for line in program.lines if line.node == step.node] if program else []
    return tuple(dict.fromkeys(variable for line in lines for variable in line.sources))


def _row(circuit: Circuit, step: Step) -> dict[str, Any]:
    node, tokens, words, program = step.node, circuit.positions.roles, circuit.task.words, circuit.program
    own_parts = [Part(node.site, node.position, key) for key in node.reads] or [Part(node.site, node.position)]
    interchange = program and program.interchange.get(node)
    return {
        "component": node.site.label,
        "token": tokens[node.position],
        "position": node.position,
        "reads": [tokens[key] for key in node.reads],
        "inputs": [words.key(variable) for variable in _inputs(program, step)],
        "computes": [words.key(variable) for variable in step.computes],
        "closest": [words.key(variable) for variable in step.closest],
        "explained": step.explained,
        "problems": step.keeps.total,
        **step.keeps.row("keeps"),
        "control": step.control.value,
        "interchange": interchange.value if interchange else None,
        "pairs": interchange.total if interchange else 0,
        "minor": step.is_minor,
        "redundant": all(part in circuit.redundant for part in own_parts),
    }
