"""Faults in words, and formulas written out. Each description completes the sentence "It ..."."""

from collections.abc import Sequence

from interp.analyses.verdict.measure import formulas
from interp.analyses.verdict.measure.formulas import CARRY, Formula, carry_formulas, right_terms
from interp.analyses.verdict.measure.whole_answer import WholeAnswer
from interp.results.glossary import with_terms
from interp.results.phrases import counted
from interp.task.arithmetic.rules import DECIMAL
from interp.task.arithmetic.words import WRITTEN, ArithmeticWords, words_of
from interp.task.terms import Term
from interp.task.variables import Variable
from interp.task.words import joined

_WHOLE_ANSWERS = {
    "a": "answers with a, the first number",
    "b": "answers with b, the second number",
    "larger": "answers with the larger of the two numbers",
    "smaller": "answers with the smaller of the two numbers",
    "a-less-b": "subtracts b from a",
    "b-less-a": "subtracts a from b",
    "distance": "subtracts the smaller number from the larger",
    "a-plus-b": "adds the two numbers",
    "product": "multiplies the two numbers",
    "joined": "joins the digits of a and b into one number",
    "joined-backwards": "joins the digits of b and a into one number",
    "bitwise": "answers with the bitwise {} of the two numbers",
    "larger-digits": "writes the larger digit of each column",
    "smaller-digits": "writes the smaller digit of each column",
    "digit-distances": "writes the difference between each column's digits",
    "digit-products": "multiplies each column's digits, and writes the last digit of that",
    "digits-stop-at-nine": "adds each column with no carry, and stops at 9",
    "base": "adds in base {}",
    "modulo": "answers with the {answer} modulo {:,}",
    "clamped": "answers {} when the {answer} is more than that",
    "wraps": "overflows as a signed integer of {} bits does",
    "reversed": "writes the right {answer} backwards",
    "keeps-last": "writes only the last {} of the right {answer}",
    "keeps-first": "writes only the first {} of the right {answer}",
    "last-lost": "leaves out the last digit of the right {answer}",
    "first-lost": "leaves out the first digit of the right {answer}",
    "cut-short": "cuts the right {answer} short",
    "zero-added": "writes a 0 after the right {answer}",
    "zeros-lost": "leaves out the zeros of the right {answer}",
    "chunks": "writes the right {answer} in groups of {} digits, and loses the leading zeros of each group",
    "digit-lost": "leaves out a digit of the right {answer}",
    "digit-doubled": "writes a digit of the right {answer} twice",
    "digits-swapped": "swaps two neighbouring digits of the right {answer}",
    "digit-inserted": "writes an extra digit into the right {answer}",
    "shuffled": "writes the digits of the right {answer} in another order",
    "runaway": "begins the right {answer}, and runs on past its end",
    "rounds": "rounds the {answer} {} {:,}",
    "rounds-operands": "rounds each number {} {:,} before it adds them",
    "bits": "keeps only {} significant bits, as a float does",
    "left-aligned": "lines the two numbers up on the left, and not on the right",
    "a-shifted": "shifts a by {} to the {}",
    "b-shifted": "shifts b by {} to the {}",
    "a-backwards": "reads a backwards",
    "b-backwards": "reads b backwards",
    "operand-slips": "skips or repeats a digit of one number, so that the digits above it are out of line",
    "sorts": "sorts the digits of each number, the {} first, before it adds them",
    "column-sums": "writes each column's sum in full, and carries nothing",
    "constant": "answers {}",
}
_ROUNDINGS = {"nearest": "to the nearest", "down": "down to a multiple of", "up": "up to a multiple of"}
_ORDER_OF_TERMS = ("digit_a", "digit_b", WRITTEN, "carry_in", "starts")


def of_a_whole_answer(fault: WholeAnswer, words: ArithmeticWords) -> str:
    settings: Sequence[object] = fault.settings
    match fault.kind, fault.settings:
        case "offset", (int(offset),):
            return f"answers {words.number(abs(offset))} too {'high' if offset > 0 else 'low'}"
        case "line" | "rough-line", _:
            return f"answers with {of_a_line(list(map(float, fault.settings)))}, as a whole number"
        case "figures" | "operand-figures", (mode, int(figures)):
            which = f"the {words.answer}" if fault.kind == "figures" else "each of the two numbers"
            return f"{'cuts' if mode == 'down' else 'rounds'} {which} to {counted(figures, 'significant figure')}"
        case "a-shifted" | "b-shifted", (int(places),):
            settings = counted(abs(places), "place"), "left" if places > 0 else "right"
        case "keeps-first" | "keeps-last", (int(length),):
            settings = [counted(length, "digit")]
        case "rounds" | "rounds-operands", (str(mode), step):
            settings = _ROUNDINGS[mode], step
        case "constant" | "clamped", (int(answer),):
            settings = [words.number(answer)]
    text = _WHOLE_ANSWERS[fault.kind].format(*settings, answer=words.answer)
    return with_terms(text, Term.MOD) if fault.kind == "modulo" else text


def _added_up(parts: Sequence[tuple[float, str]]) -> str:
    """Each part is a number that gives its sign, and its text without that sign."""
    (sign, first), *others = parts
    rest = [f"{'-' if sign < 0 else '+'} {text}" for sign, text in others]
    return " ".join([f"-{first}" if sign < 0 else first, *rest])


def of_a_line(line: Sequence[float]) -> str:
    of_a, of_b, constant = round(line[0], 3), round(line[1], 3), round(line[2], 1)
    slopes = [(slope, f"{abs(slope):.{3 if slope % 1 else 0}f} {name}") for slope, name in ((of_a, "a"), (of_b, "b"))]
    return _added_up([*slopes, (constant, f"{abs(constant):,.1f}")])


def terms(formula: Formula, column: int, digits: int) -> dict[formulas.Term, int]:
    """Each term's weight, without the terms that do not exist in this column."""
    in_order = sorted(formula.terms, key=lambda pair: (_ORDER_OF_TERMS.index(pair[0].name), -pair[0].offset))
    return {term: weight for term, weight in in_order if term.exists(column, digits)}


def _signed(formula: Formula) -> int:
    """Its constant, as the number nearest to 0: adding 9 modulo 10 is taking away 1."""
    return formula.constant - formula.modulus * (2 * formula.constant > formula.modulus)


def written_out(formula: Formula, column: int, digits: int) -> str:
    """Such as "(a1 + b0 + carry) mod 10"."""
    words, weights = words_of(formula.arithmetic), terms(formula, column, digits)
    if not weights:
        return str(formula.constant or formula.lowest * formula.modulus)
    parts = []
    for term, weight in weights.items():
        label = words.carry if term == CARRY else words.label(term.at(column))
        parts.append((weight, label if abs(weight) == 1 else f"{abs(weight)} {label}"))
    if constant := _signed(formula):
        parts.append((constant, str(abs(constant))))
    named = [term.at(column) for term in weights if term != CARRY]
    if [*weights.values()] == [1] and not constant and formula.modulus == formula.arithmetic.base:
        return with_terms(_added_up(parts), named)
    in_place_of_zero = f", with {formula.modulus} for 0" if formula.lowest else ""
    return with_terms(f"({_added_up(parts)}) mod {formula.modulus}{in_place_of_zero}", named, Term.MOD)


def as_an_equation(formula: Formula, column: int, digits: int) -> str:
    """Such as "m0 = (a1 + b0) mod 10"."""
    digit = Variable(WRITTEN, column)
    return with_terms(words_of(formula.arithmetic).label(digit), "=", written_out(formula, column, digits), digit)


def casts_out_nines(formula: Formula, column: int, digits: int) -> bool:
    """It adds every digit of both numbers and takes away every other digit of its answer, modulo 9."""
    checksum = {formulas.Term(name, there - column): 1 for name in ("digit_a", "digit_b") for there in range(digits)}
    checksum |= {formulas.Term(WRITTEN, there - column): -1 for there in range(digits + 1) if there != column}
    is_decimal_mod_9 = (formula.arithmetic, formula.modulus, formula.constant) == (DECIMAL, 9, 0)
    return is_decimal_mod_9 and terms(formula, column, digits) == checksum


def of_a_digit(formula: Formula, where: str, columns: Sequence[int], digits: int) -> str:
    """`where` names the digits that it is about. A formula is written out for the first of their `columns`."""
    words, (dropped, spurious) = words_of(formula.arithmetic), carry_formulas(formula.arithmetic)
    has_columns, (column, *others) = formula.arithmetic.has_carries, columns
    if formula == dropped and has_columns:
        return f"drops the {words.carry_into(where)}"
    if formula == spurious and has_columns:
        return f"{'takes a borrow from' if words.subtracts else 'adds a carry to'} {where} where none is due"
    if formula.is_offset or formula == spurious:
        slip = _signed(formula)
        written = f"a digit in {where}" if has_columns else "a number"
        return f"writes {written} that is {abs(slip)} too {'low' if slip < 0 else 'high'}"
    if not formula.terms:
        return f"writes {formula.constant} in {where}" if has_columns else f"answers {formula.constant}"
    if casts_out_nines(formula, column, digits):
        check = 'but picks a digit so that the digit sums agree mod 9 ("casting out nines")'
        return with_terms(f"does not add {where},", check, Term.MOD, Term.CASTING_OUT_NINES)
    plainly = _beside_the_right_formula(formula, column, digits)
    likewise = f"(and likewise in {words.places(others)})" if others else ""
    in_full = with_terms(f"writes {words.at(column)} as", written_out(formula, column, digits))
    return with_terms(plainly or in_full, likewise)


def _beside_the_right_formula(formula: Formula, column: int, digits: int) -> str | None:
    """How it differs from adding in columns, if that takes few words."""
    arithmetic, words = formula.arithmetic, words_of(formula.arithmetic)
    if formula.constant or formula.modulus != arithmetic.base or arithmetic.operation != "add":
        return None
    own, right = (terms(one, column, digits) for one in (formula, Formula.of(arithmetic, right_terms(arithmetic))))
    lost, gained = [term for term in right if term not in own], [term for term in own if term not in right]
    here = words.at(column)

    def named(term: formulas.Term) -> str:
        return "the carry" if term == CARRY else words.label(term.at(column))

    if own == right | {CARRY: -1}:
        return f"subtracts the carry into {here}, where it should add it"
    if set(own.values()) != {1}:
        return None
    if len(gained) == 1 and gained[0].name == "starts" and set(lost) <= {CARRY}:
        source = words.at(gained[0].at(column).place)
        return f"takes its carry from the wrong column: the carry into {here} comes from {source}"
    variables = [term.at(column) for term in (*lost, *gained) if term != CARRY]
    if lost and not gained:
        return with_terms(f"ignores {joined(list(map(named, lost)))} in {here}", variables)
    if len(lost) == len(gained) == 1 and lost != [CARRY]:
        return with_terms(f"adds {named(gained[0])} in place of {named(lost[0])} in {here}", variables)
    return None
