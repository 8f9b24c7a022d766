"""What is said of a circuit only where its task has carries."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from interp.analyses.circuit.measure.carries import carries
from interp.analyses.circuit.measure.program import Program
from interp.analyses.direction.measure import CarryDirection
from interp.analyses.direction.show import chart, claim, row
from interp.results.glossary import terms_of, with_terms
from interp.results.result import Result
from interp.results.section import Section, Table
from interp.subjects.networks.network import Network
from interp.task.arithmetic.task import as_arithmetic
from interp.task.terms import Term

_MOST_TOLD = 3


def where_made(program: Program) -> list[str]:
    """Of the program, which the model may follow only in part: where its first few carries are made and used."""
    if not (found := carries(program)[:_MOST_TOLD]):
        return []
    words, roles = as_arithmetic(program.task).words, program.positions.roles
    ways = {
        "written": "from a digit that it has already written",
        "column": "from the column below",
        "passed": f"from the column below and its {words.carry}",
        "ahead": "by looking ahead over several columns",
    }
    sentences = [
        f"{'The program' if each is found[0] else 'It'} writes {words.at(each.column)} at the token "
        f"{roles[each.used_at]}, using a {words.carry} that it makes in {program.part(each.made_by)}, {ways[each.way]}."
        for each in found
    ]
    sites = [each.made_by.site for each in found]
    return [with_terms(*sentences, Term.TOKEN, sites, Term.AT_A_TOKEN, places=[each.column for each in found])]


def with_directions(result: Result, network: Network, directions: Sequence[CarryDirection]) -> Result:
    """A circuit's result, with the section on where each carry is."""
    best = pd.DataFrame(
        {"column": each.column, **row(network, each.best), "scrambled": each.scrambled.value} for each in directions
    )
    everywhere = pd.DataFrame(
        {"column": each.column, **row(network, tried)} for each in directions for tried in each.tried
    )
    result = replace(result, data=result.data | {"carry": best, "carry_sites": everywhere})
    if not network.task.has_carries:
        return result
    words, details = as_arithmetic(network.task).words, []
    # The carry into the top column is left out. It is that column's digit, so no swap can tell the two apart.
    if claims := [claim(network, each) for each in directions if each.column < len(network.layout.positions().sources)]:
        sentence = f"In the residual stream, {'; '.join(claims)}. Each has its own figure."
        details.append(with_terms(sentence, Term.RESIDUAL_STREAM, terms_of(*claims)))
    tables = {
        "carry": Table(f"The {words.carry} as one direction", best),
        "carry_sites": Table(f"The {words.carry}'s direction at each site", everywhere, "saved"),
    }
    charts = {f"carry-{each.column}": chart(network, each) for each in directions}
    section = Section("carry", f"Is the {words.carry} one direction?", (), details, tables, charts)
    return replace(result, sections=[*result.sections, section])
