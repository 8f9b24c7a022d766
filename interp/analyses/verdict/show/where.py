"""Where a failing column goes wrong: in words, as JSON and as a figure."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from interp.analyses.tools.lookup import Variables
from interp.analyses.verdict.measure.context import Context
from interp.analyses.verdict.measure.where import FaultSite, Location
from interp.results import basis, figures
from interp.results.glossary import labels, terms_of, with_terms
from interp.results.phrases import capitalised, counted, percent, with_interval
from interp.results.section import Chart
from interp.task.arithmetic.words import ArithmeticWords
from interp.task.terms import Term
from interp.task.variables import Variable
from interp.task.words import joined

_ALMOST_EQUAL = 0.75  # of the attention that the most attended digit gets


def part(location: Location) -> str:
    return f"{location.cleaning.site.label} at {location.cleaning.token}"


def digits_in_words(digits: Variables, words: ArithmeticWords) -> str:
    operands = {digit.place for digit in digits if digit.name != "answer"}
    written = {digit.place for digit in digits if digit.name == "answer"}
    if not words.arithmetic.has_carries:
        return "the two numbers" if operands else "its answer"
    kinds = {"the raw digits of {}": operands, "{} of its answer": written}
    return joined([phrase.format(words.places(columns)) for phrase, columns in kinds.items() if columns])


def in_brief(context: Context, columns: Sequence[int], words: ArithmeticWords) -> Iterator[str]:
    """For the columns that the headline is about. A part that fails in another column is another fault."""
    sites = [tested for tested in context.sites if tested.column in columns]
    worst = next((tested for tested in sites if tested.location), None)
    if worst and (location := worst.location):
        site, intruder, place = location.cleaning.site, location.intruder, words.at(worst.column)
        kind = "MLP" if site.head is None else "attention head"
        extra = "passes on more than is needed"
        if intruder:
            extra = f"also passes on {digits_in_words(intruder.digits, words)}"
        needed: str = labels(_let_through(location), words)
        if worst.column and len(location.cleaning.groups) > 1:
            needed = f"the digits of {place} and the true {words.carry}, as a yes or no"
        yield with_terms(
            f"Where: for {place}, the {kind} {part(location)} {extra}. When we let through nothing but {needed}, that "
            f"{words.symbol} goes from {percent(worst.accuracy.value)} right to {percent(location.mended.value)}.",
            [site, Term.AT_A_TOKEN, *terms_of(needed)],
            places=[worst.column],
        )
    elif context.looks_ahead:
        head, share = context.looks_ahead
        gives = f"gives {percent(share)} of its attention to tokens still to come."
        yield with_terms(f"Where: the attention head {head.label}", gives, Term.TOKEN, Term.ATTENTION, head)
    elif sites:
        yield with_terms(
            f"Where: for {words.at(sites[0].column)}, no single part was found to be at fault. We could test "
            f"{counted(sites[0].parts_tried, 'part')}.",
            places=[sites[0].column],
        )
    if not worst and (even := even_attention(context)):
        yield even


def even_attention(context: Context) -> str | None:
    if not context.attention or min(context.attention) < _ALMOST_EQUAL * max(context.attention):
        return None
    digits = len(context.attention)
    even = f"Its first layer's attention is spread almost evenly over all {digits} digits, and not on one column."
    return with_terms(even, Term.ATTENTION)


def in_full(sites: Sequence[FaultSite], words: ArithmeticWords) -> Iterator[str]:
    has_columns = words.arithmetic.has_carries
    if not sites:
        needs = "and a column that is often wrong when the model is shown the right digits so far"
        yield (
            "Where it goes wrong was not tested. That takes a small model that has learned something, "
            f"{needs if has_columns else 'is often wrong, and has a small modulus'}."
        )
        return
    yield (
        "Where it goes wrong. To clean a part, we replace its output with its mean over the problems that agree on "
        f"what the {words.place} needs. The last sub-layer is never cleaned, since that would hand the model "
        "its answer."
    )
    for site in sites:
        before = f"{capitalised(words.digit_at(site.column))} is right on {with_interval(site.accuracy)}."
        before = with_terms(before, places=[site.column])
        if (location := site.location) is None:
            tried = counted(site.parts_tried, "part")
            yield with_terms(before, f"No single part mends it, of the {tried} that we cleaned.")
            continue
        let_through = labels(_let_through(location), words)
        alike = f" with the same {words.carry}" if has_columns else ""
        yield with_terms(
            before,
            f"The earliest part that mends it is {part(location)}. Letting only {let_through} through gives "
            f"{with_interval(location.mended)}. As a control, putting back what was removed, but from another "
            f"problem{alike}, gives {percent(location.control.value)}.",
            [location.cleaning.site, Term.AT_A_TOKEN, *let_through.terms],
        )
        if intruder := location.intruder:
            yield f"Removing only {digits_in_words(intruder.digits, words)} gives {percent(intruder.without.value)}."


def _let_through(location: Location) -> list[Variable]:
    """Without the carry into the ones, which is always 0."""
    variables = dict.fromkeys(variable for group in location.cleaning.groups for variable in group)
    return [variable for variable in variables if variable != Variable("carry_in", 0)]


def data(sites: Sequence[FaultSite], words: ArithmeticWords) -> dict[str, Any]:
    return {
        "where": [_entry(site, site.location, words) for site in sites if site.location],
        "where_tested": [site.column for site in sites],
    }


def _entry(site: FaultSite, location: Location, words: ArithmeticWords) -> dict[str, Any]:
    intruder = location.intruder
    return {
        "component": location.cleaning.site.label,
        "token": location.cleaning.token,
        "column": site.column,
        "problems": site.accuracy.total,
        "accuracy": site.accuracy.value,
        **location.mended.row("mended"),
        "control": location.control.value,
        "lets_through": [words.key(variable) for variable in _let_through(location)],
        "gets_in": [words.key(digit) for digit in intruder.digits] if intruder else [],
        "without_those": intruder.without.value if intruder else None,
        "graded": [{"factor": grade, **share.row()} for grade, share in location.graded.items()],
    }


def charts(sites: Sequence[FaultSite], words: ArithmeticWords) -> dict[str, Chart]:
    located = [(words.at(site.column), site.location) for site in sites if site.location]
    curves = {f"{place} ({location.cleaning.site.label})": location.graded for place, location in located}
    caption = with_terms(
        f"We scale whatever the faulty part passes on beyond what the {words.place} needs, and count how often that "
        f"{words.symbol} is right. At 1 the model is as it was, and at 0 the extra is gone.",
        basis.forced(words),
    )
    return {"where": Chart("Turning the fault down and up", caption, partial(figures.graded, curves))} if curves else {}
