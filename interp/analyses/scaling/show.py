"""A graded intervention, as a curve."""

from functools import partial

import pandas as pd

from interp.analyses.scaling.measure import Scaling
from interp.results import basis, figures
from interp.results.glossary import with_terms
from interp.results.phrases import percent, share_of
from interp.results.result import Result
from interp.results.section import Chart, Section, Table
from interp.subjects.networks.network import Network
from interp.subjects.networks.part_names import NamedSite, read_part
from interp.task.terms import Term
from interp.task.words import Words, joined

_MOST_PLACES_DRAWN = 7


def show(network: Network, scaling: Scaling) -> Result:
    words, accuracy = network.words, scaling.accuracy
    parts, intact = joined(scaling.parts), accuracy[1]
    best, worst = (choose(accuracy, key=lambda factor: accuracy[factor].hits) for choose in (max, min))
    if accuracy[best].low > intact.high:
        first = f"It does better with {parts} scaled by {best:g}, and gets {percent(accuracy[best].value)}."
    else:
        first = f"No factor for {parts} is shown to improve the model."
    named = [each for part in scaling.parts for each in read_part(network, part)]
    summary: list[str] = [with_terms(first, [each.site for each in named if isinstance(each, NamedSite)])]
    if accuracy[worst].high < intact.low:
        summary.append(f"It does worst at a factor of {worst:g}, with {percent(accuracy[worst].value)}.")
    else:
        summary.append("No factor is shown to do worse.")
    summary.append(f"As it is, {network.name} gets {share_of(intact)} problems right.")
    by_factor = pd.DataFrame(
        {"factor": factor, "problems": share.total, **share.row()} for factor, share in accuracy.items()
    )
    by_place = pd.DataFrame(
        {words.place_key: place, "factor": factor, "problems": share.total, **share.row()}
        for place, shares in enumerate(scaling.by_place)
        for factor, share in shares.items()
    )
    tables = {
        "by_factor": Table("Accuracy by factor", by_factor, "answer"),
        f"by_{words.place_key}": Table(f"Right {words.symbol}s by factor", by_place, "saved"),
    }
    section = Section("scale", "Scaling", summary, tables=tables, charts={"scale": _chart(words, scaling)})
    data = {"parts": list(scaling.parts)} | {name: table.rows for name, table in tables.items()}
    return Result(f"Scaling {parts} in {network.name}", [section], data, words)


def _chart(words: Words, scaling: Scaling) -> Chart:
    curves, problems = {"whole answer": scaling.accuracy}, scaling.accuracy[1].total
    how = basis.free(words, problems)
    if len(scaling.by_place) > 1:
        curves |= {words.at(place): shares for place, shares in enumerate(scaling.by_place[:_MOST_PLACES_DRAWN])}
        how = with_terms(
            f"Whole answers are free-running and single {words.symbol}s are teacher-forced, averaged over "
            f"{problems:,} {words.problem}s.",
            [Term.FREE_RUNNING, Term.TEACHER_FORCED],
        )
    caption = with_terms("At 1 the model is as it was. The bars are 95% intervals.", how)
    return Chart("Accuracy by factor", caption, partial(figures.graded, curves))
