"""How a program comes by each carry."""

from dataclasses import dataclass
from typing import Literal

from interp.analyses.circuit.measure.program import Program
from interp.analyses.circuit.measure.pruning import Node
from interp.analyses.circuit.measure.wiring import Line, used
from interp.task.variables import Variable
from interp.task.words import joined

# From a digit that was written earlier; from the one column below; from that and the carry into it; or from all of the
# columns below at once.
Way = Literal["written", "column", "passed", "ahead"]


@dataclass(frozen=True)
class Carry:
    column: int  # that it enters
    way: Way
    made_by: Node  # It may have no variable of its own, and be worked out within the line that writes the digit.
    used_at: int  # the position that writes that column


def carries(program: Program) -> list[Carry]:
    found = []
    for output in program.task.outputs[1:] if program.task.has_carries else ():
        column, position = output.place, program.positions.queries[output.place]
        written = [line for line in program.lines if (line.variable, line.node.position) == (output, position)]
        below = used(program.lines, written[-1:])
        own = [line for line in below if not line.is_a_copy and line.variable in (Variable("carry_in", column), output)]
        found.append(Carry(column, _way(program, own[0], column), own[0].node, position))
    return found


def _way(program: Program, made: Line, column: int) -> Way:
    tokens = {each for line in used(program.lines, [made]) for each, source in line.sources.items() if source is None}
    if tokens.intersection(program.task.outputs):
        return "written"
    if column == 1:
        return "column"
    return "passed" if Variable("carry_in", column - 1) in made.sources else "ahead"


def algorithm(program: Program) -> str:
    """Its kind, in words that complete "a program that". Two seeds with the same words learned one algorithm."""
    words, roles = program.task.words, program.positions.roles
    if len(own := carries(program)) > 1:
        # A carry may also be made on the way to another, and then in another way.
        lines = [line for line in program.lines if line.variable.name == "carry_in" and not line.is_a_copy]
        made = {(_way(program, line, line.variable.place), line.node) for line in lines}
        made |= {(each.way, each.made_by) for each in own[1:]}
        carry, ahead = words.step("carry"), {roles[node.position] for way, node in made if way == "ahead"}
        ways = {
            "written": f"reads a {carry} off a digit that it has written",
            "passed": f"passes the {carry} along",
            "ahead": f"looks ahead from {joined(sorted(ahead))} over several columns at once",
        }
        return ", and ".join(sorted({ways[way] for way, _ in made if way in ways}))
    between = {line.variable for line in program.lines if not line.is_a_copy} - {*program.task.outputs}
    return f"works out {', '.join(sorted(map(words.label, between))) or 'nothing'} on the way to its answer"
