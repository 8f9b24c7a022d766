"""The search for the carry's direction. A circuit shows the same rows and figures, for every column."""

from functools import partial
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.direction.measure import CarryDirection, Interchange
from interp.results import basis, figures
from interp.results.glossary import terms_of, with_terms
from interp.results.phrases import capitalised, percent, share_of
from interp.results.result import Result
from interp.results.section import Chart, Section, Table
from interp.subjects.networks.network import Network
from interp.task.arithmetic.words import words_of
from interp.task.terms import Term

_SITES = ["site", "token", "pairs", "interchange", "low", "high", "whole_stream", "used"]


def show(network: Network, column: int, pairs: int, direction: CarryDirection | None) -> Result:
    words, is_shown = words_of(network.arithmetic), bool(direction and direction.is_shown)
    carry = f"the {words.carry_into(words.at(column))}"
    tried = direction.tried if direction else []
    rows = [row(network, each) | {"used": is_shown and each.hands_it_over} for each in tried]
    sites = pd.DataFrame(rows, columns=_SITES)
    summary, details, charts = list[str](), [], {}
    if direction is None:
        finding = (
            f"No direction was found for {carry}. Even the whole residual stream of another {words.problem}, copied "
            "in at any one layer and token, seldom changes that digit."
        )
        summary.append(with_terms(finding, Term.RESIDUAL_STREAM, places=[column]))
    else:
        claimed = claim(network, direction)
        finding = (
            f"{capitalised(claimed)}. With only the best direction copied in from an unrelated "
            f"{words.problem}, the digit follows that {words.problem}'s {words.carry} in "
            f"{share_of(direction.best.along_direction)} pairs."
        )
        summary.append(with_terms(finding, terms_of(claimed)))
        details.append(
            f"In half of the pairs the two {words.carries} agree, so changing nothing in a right {words.solver} scores "
            f"50%. As a control, we make the same search for a made-up variable that a right {words.solver} has no use "
            f"for. That scores {percent(direction.scrambled.value)}."
        )
        charts["direction"] = chart(network, direction)
    if column == network.digits:
        summary.append(f"In the top column the {words.carry} is the digit, so no swap can tell the two apart.")
    tables = {"sites": Table(f"The {words.carry}'s direction at each site", sites)}
    section = Section("direction", f"Is the {words.carry} one direction?", summary, details, tables, charts)
    scrambled = direction.scrambled.value if direction else None
    data = {"column": column, "pairs": pairs, "used": is_shown, "scrambled": scrambled, "sites": sites}
    return Result(f"The {words.carry} direction in {network.name}", [section], data, words)


def claim(network: Network, direction: CarryDirection) -> str:
    words, best = words_of(network.arithmetic), direction.best
    carry = with_terms(f"the {words.carry_into(words.at(direction.column))}", places=[direction.column])
    if direction.is_shown:
        where = f"at {network.layout.positions().roles[best.position]} in {best.site.label}"
        return with_terms(carry, "is one direction,", where, Term.AT_A_TOKEN, best.site)
    if direction.control_holds:
        return with_terms(carry, "is not shown to be one direction")
    return with_terms(f"nothing is shown about {carry}, since the search finds a made-up variable too", carry.terms)


def row(network: Network, tried: Interchange) -> dict[str, Any]:
    return {
        "site": tried.site.label,
        "token": network.layout.positions().roles[tried.position],
        "pairs": tried.along_direction.total,
        **tried.along_direction.row("interchange"),
        "whole_stream": tried.whole_stream.value,
    }


def chart(network: Network, direction: CarryDirection) -> Chart:
    words = words_of(network.arithmetic)
    caption = with_terms(
        f"How often one trained direction hands over this {words.carry}, at each site and token. Changing nothing "
        f"in a right {words.solver} scores 50%. A blank is where even the whole stream hardly moves that digit.",
        basis.forced(words, direction.scrambled.total),
        [Term.STREAM_NAMES, Term.TOKEN_NAMES],
    )
    heading = f"The {words.carry_into(words.at(direction.column))} as one direction"
    return Chart(heading, caption, partial(_figure, network, direction))


def _figure(network: Network, direction: CarryDirection) -> go.Figure:
    positions, tokens = sorted({tried.position for tried in direction.tried}), network.layout.positions().roles
    grid = pd.DataFrame(index=[site.label for site in network.anatomy.stream], columns=positions, dtype=float)
    for tried in direction.tried:
        grid.loc[tried.site.label, tried.position] = tried.along_direction.value
    grid.columns = [tokens[position] for position in positions]
    return figures.heatmap(grid, "token", None, (0.5, 1), shares=True)
