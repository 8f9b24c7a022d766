"""Rules in plain words."""

import math
from functools import partial
from typing import Any

from interp.analyses.verdict.measure.hypothesis import Finding, Rule
from interp.results.glossary import terms_of, with_terms
from interp.results.phrases import percent
from interp.stats import exceeds
from interp.task.arithmetic.features import PLACES, Count, Feature, MultipleOf, When, key_of
from interp.task.arithmetic.rules import Arithmetic
from interp.task.arithmetic.words import ArithmeticWords
from interp.task.variables import Variable
from interp.task.words import joined

_COMPARISONS = {(0, 0): "less than", (1, 1): "equal to", (2, 2): "more than", (0, 1): "at most", (1, 2): "at least"}
_BESIDE = {  # Each feature of a digit that is a variable of some column, and how far above that column is.
    "sum": ("sum", 0),
    "sum_below": ("sum", -1),
    "sum_above": ("sum", 1),
    "answer_digit": ("answer", 0),
    "digit_a": ("digit_a", 0),
    "a_below": ("digit_a", -1),
    "a_above": ("digit_a", 1),
    "digit_b": ("digit_b", 0),
    "b_below": ("digit_b", -1),
    "b_above": ("digit_b", 1),
}


def _span(low: int, high: int, values: str, arithmetic: Arithmetic) -> str:
    """`values` says which values the feature can take, so that a range which reaches an end is left open."""
    least, most = arithmetic.sum_range
    ends: dict[str, tuple[float, float]] = {
        "digit": (0, arithmetic.base - 1),
        "sum": (least, most),
        "carried": (min(0, least + arithmetic.direction), most + (arithmetic.operation == "add")),
        "capped": (0, 9),
        "count": (0, math.inf),
    }
    lowest, highest = ends[values]
    if low == high:
        return str(low)
    if low <= lowest and high > low + 1:
        return f"{high} or less"
    if high >= highest and high > low + 1:
        return f"{low} or more"
    return f"{low} or {high}" if high == low + 1 else f"{low} to {high}"


def _ordinal(number: int) -> str:
    ending = "th" if 10 <= number % 100 <= 20 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{ending}"


def _condition(feature: Feature, low: int, high: int, words: ArithmeticWords) -> str:
    span, answer = partial(_span, low, high, arithmetic=words.arithmetic), f"the {words.answer}"
    names = {"a": "a", "digit_a": "a", "b": "b", "digit_b": "b"}  # Any other number is the right answer.
    match feature:
        case MultipleOf(number, 2):
            return f"{names.get(number, answer)} is {'even' if low else 'odd'}"
        case MultipleOf(number, divisor):
            return f"{names.get(number, answer)} is {'a' if low else 'not a'} multiple of {divisor}"
        case Count(digit) if not words.arithmetic.has_carries:
            return f"{span('count')} of the two numbers {'is' if low == high == 1 else 'are'} {digit}"
        case Count(digit) if not high:
            return f"the digit {digit} is in neither number"
        case Count(digit):
            return f"the digit {digit} is in a and b {'once' if low == high == 1 else span('capped') + ' times'}"
        case Variable(name, _) if not words.arithmetic.has_carries:
            return f"{names.get(name, answer)} is {span('digit')}"
        case Variable("sum", column):
            return f"{words.digits_at(column)} {words.come_to(span('sum'))}"
        case Variable(name, column):
            return f"{names.get(name, f'the right {words.answer}')} has {span('digit')} in {words.at(column)}"
        case "larger":
            return f"a is {_COMPARISONS[low, high]} b"
        case "larger_digit":
            a, b = ("a's digit in the column", "b's") if words.arithmetic.has_carries else ("a", "b")
            return f"{a} is {_COMPARISONS[low, high]} {b}"
    phrases = _in_columns(low, high, words)
    return (phrases if words.arithmetic.has_carries else phrases | _without_columns(low, high, words))[feature]


def _in_columns(low: int, high: int, words: ArithmeticWords) -> dict[Feature, str]:
    """For each feature that has a plain name, the condition that it is in this range."""
    digit, total, carried, count, capped = (
        _span(low, high, values, words.arithmetic) for values in ("digit", "sum", "carried", "count", "capped")
    )
    answer, is_one = f"the {words.answer}", low == high == 1
    plural, a_carry = "" if is_one else "s", f"{'a' if low else 'no'} {words.carry}"
    comes_to = f"has a difference of {total}" if words.subtracts else f"sums to {total}"
    highest_digit = words.number(words.arithmetic.base - 1)
    phrases: dict[Feature, str] = {
        "answer_digit": f"the right digit is {digit}",
        "carry_in": f"{a_carry} comes in",
        "carry_below": f"{a_carry} came into the column below",
        "sum": f"a column {comes_to}",
        "sum_with_carry": f"a column and its carry sum to {carried}",
        "sum_below": f"the column below {comes_to}",
        "sum_above": f"the column above {comes_to}",
        "travel": f"the {words.carry} has travelled {count} column{plural}",
        "digit_a": f"a's digit in the column is {digit}",
        "digit_b": f"b's digit in the column is {digit}",
        "a_below": f"a's digit in the column below is {digit}",
        "b_below": f"b's digit in the column below is {digit}",
        "a_above": f"a's digit in the column above is {digit}",
        "b_above": f"b's digit in the column above is {digit}",
        "first_a": f"a's first digit is {digit}",
        "first_b": f"b's first digit is {digit}",
        "first_sum": f"{answer}'s first digit is {digit}",
        "length_a": f"a has {count} digit{plural}",
        "length_b": f"b has {count} digit{plural}",
        "length_sum": f"{answer} has {count} digit{plural}",
        "length_gap": f"the lengths of a and b differ by {count}",
        "grows": f"{answer} is {'longer' if low else 'no longer'} than both numbers",
        "depth": f"the longest {words.carry} travels {count} column{plural}",
        "carries": f"there is 1 {words.carry}" if is_one else f"there are {count} {words.carries}",
        "zeros": f"{answer} ends in {capped} zero{plural}",
        "nines": f"the longest run of {highest_digit}s in {answer} has {count} digit{plural}",
    }
    if words.subtracts:
        phrases["carry_in"] = f"{a_carry} is due"
        phrases["carry_below"] = f"{a_carry} was taken from the column below"
        phrases["sum_with_carry"] = f"a column's difference, less its borrow, is {carried}"
    return phrases


def _without_columns(low: int, high: int, words: ArithmeticWords) -> dict[Feature, str]:
    """In modular addition each number is a single digit, so several features come to the same."""
    value, verb = _span(low, high, "digit", words.arithmetic), "is" if low else "is not"
    return {
        **dict.fromkeys(("digit_a", "first_a"), f"a is {value}"),
        **dict.fromkeys(("digit_b", "first_b"), f"b is {value}"),
        **dict.fromkeys(("answer_digit", "sum", "sum_with_carry", "first_sum"), f"the sum is {value}"),
        "zeros": f"the sum {verb} 0",
        "nines": f"the sum {verb} {words.arithmetic.base - 1}",
    }


def conditions(when: When, words: ArithmeticWords) -> str:
    """Such as "a column sums to 9 and a carry comes in". It is empty if the rule only names a place."""
    first, last = when.get("column", (0, math.inf))
    # Where the rule names its column, "a column" would be read as any column.
    exact: dict[Feature, Feature] = {}
    for relative, (name, offset) in _BESIDE.items():
        if first == last and first + offset >= 0 and words.arithmetic.has_carries:
            exact[relative] = Variable(name, first + offset)
    named = [(exact.get(name, name), *bounds) for name, bounds in when.items() if name not in PLACES]
    columns = [feature.place for feature, *_ in named if isinstance(feature, Variable)]
    return with_terms(joined([_condition(feature, low, high, words) for feature, low, high in named]), places=columns)


def place_of(when: When, words: ArithmeticWords) -> str:
    """The digit that a rule is about. It is empty if that may be any digit, or if there is only one."""
    if not words.arithmetic.has_carries:
        return ""
    columns = range(when["column"][0], when["column"][1] + 1) if "column" in when else ()
    column = with_terms(words.places(columns) if columns else "", places=columns)
    if "from_left" not in when:
        return column
    low, high = when["from_left"]
    if high == 0:
        digit = "a leading zero"
    elif low == 0:
        digit = f"a digit up to the answer's {_ordinal(high)} from the left"
    else:
        digit = f"the answer's {' to '.join(map(_ordinal, sorted({low, high})))} digit from the left"
    return with_terms(digit, "in", column) if column else digit


def in_words(when: When, words: ArithmeticWords) -> str:
    """Such as "in the tens, when a carry comes in"."""
    where, which = place_of(when, words), conditions(when, words)
    text = ", ".join(filter(None, [where and f"in {where}", which and f"when {which}"]))
    return with_terms(text, terms_of(where, which))


def rates(rule: Rule, words: ArithmeticWords) -> str | None:
    """A rule may say when one fault happens, and yet have no more errors than the rest. Then there is none."""
    if not rule.rate.total:
        return "Too few problems that fit this rule were found to say how often it fails on them."
    if not exceeds(rule.rate, rule.rate_elsewhere):
        return None
    things = "answers" if rule.of_whole_answers else f"{words.symbol}s"
    return (
        f"On problems that were not used to find this rule, {percent(rule.rate.value)} of the {things} that meet it "
        f"are wrong, and {percent(rule.rate_elsewhere.value)} of the others."
    )


def when_data(when: When) -> dict[str, list[int]]:
    return {key_of(feature): list(bounds) for feature, bounds in when.items()}


def data(finding: Finding, words: ArithmeticWords) -> dict[str, Any]:
    rule, built = finding.rule, finding.experiment("built")
    assert rule is not None
    return {
        "cause": finding.cause.value,
        "when": when_data(rule.when),
        "text": in_words(rule.when, words),
        "covers": rule.covers.value,
        "rate": rule.rate.value,
        "rate_elsewhere": rule.rate_elsewhere.value,
        "rate_interval": [rule.rate.low, rule.rate.high] if rule.rate.total else None,
        "digits": rule.rate.total,
        "errors": rule.covers.total,
        "built": {"problems": built.treated.total, "wrong": built.treated.hits} if built else None,
    }
