"""The difference between two models that needs carries to be said."""

from interp.analyses.comparison.measure import Side
from interp.analyses.verdict.show import where
from interp.results.glossary import with_terms
from interp.task.arithmetic.task import as_arithmetic
from interp.task.terms import Term
from interp.task.variables import Variable


def carry_or_raw_digits(better: Side, worse: Side) -> str | None:
    """If the better one holds a carry as a yes or no, where the worse one lets in the digits of the columns below."""
    circuit = better.circuit
    if not (circuit.task.has_carries and circuit.steps):
        return None
    words = as_arithmetic(circuit.task).words
    for fault in worse.where:
        carry, location = Variable("carry_in", fault.column), fault.location
        holders = [step.node for step in circuit.steps.before_the_last() if carry in step.computes]
        intruding = location.intruder.digits if location and location.intruder else ()
        from_below = all(digit.name != "answer" and digit.place < fault.column for digit in intruding)
        without = location.intruder.without if location and location.intruder else fault.accuracy
        if location and holders and from_below and 2 * (1 - without.value) < 1 - fault.accuracy.value:
            return with_terms(
                f"{better.name} works out the {words.carry_into(words.at(fault.column))} as a yes or no, in "
                f"{holders[0].site.label} at {circuit.positions.roles[holders[0].position]}, whereas {worse.name} lets "
                f"{where.digits_in_words(intruding, words)} into {where.part(location)}, and that causes most "
                f"of its errors in {words.at(fault.column)}.",
                [holders[0].site, location.cleaning.site, Term.AT_A_TOKEN],
                places=[fault.column],
            )
    return None
