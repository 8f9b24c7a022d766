"""Finding the answer in a reply, apart from the question that the reply may repeat."""

import re
from contextlib import suppress

from interp.subjects.files import numbers

# Special tokens such as <eos>, and numbers that only count steps or digits.
_NO_PART_OF_THE_SUM = re.compile(r"<\|?/?\w{1,20}\|?>|\bstep \d\b|\b\d{1,2}-digit", re.IGNORECASE)
_WORDS_OR_PLUS = re.compile(r"[^\W\d_]|\+")
# A reply that ends like "= 123" or "is 123." gives that number as its answer, even if it is an operand.
_ENDS_WITH_A_RESULT = re.compile(
    r"(?:=|\b(?:(?<!what )(?<!number )is|equals|gives|makes|get|answer|boxed))\W{0,6}\d[\d,]*+[\s.!*$}]*+$",
    re.IGNORECASE,
)


def candidates(reply: str, a: str, b: str, decimal: str | None) -> list[str] | None:
    """The different numbers that may be the answer, as written, with the last one last.

    It is None for an unfinished reply, which holds nothing but the question. `a` and `b` have no leading zeros.
    """
    if numbers.read_number(reply.strip(), decimal) is not None:
        return [reply.strip()]
    reply = _NO_PART_OF_THE_SUM.sub("|", reply).strip()
    written = numbers.numbers_in(reply)
    values = [_value(number, decimal) for number in written]
    if not written or (len(written) == 1 and not _WORDS_OR_PLUS.search(reply)):
        return written
    if len(written) > 1 and len(reply.split()) == 1 and not {a, b} <= set(values):
        return []  # One garbled number, such as 5?9.

    is_echo = [value in (a, b) for value in values]
    if _ENDS_WITH_A_RESULT.search(reply) or ("" in (a, b) and values == [a + b]):  # With a zero, the sum is an operand.
        is_echo[-1] = False
    elif reply[-1].isdigit() and any(operand.startswith(written[-1].replace(",", "")) for operand in (a, b)):
        is_echo[-1] = True  # It was cut off in the middle of an operand.
    from_the_end = {values[index]: written[index] for index in reversed(range(len(written))) if not is_echo[index]}
    return list(from_the_end.values())[::-1] or None


def _value(number: str, decimal: str | None) -> str:
    with suppress(numbers.Unreadable):
        if (digits := numbers.read_number(number, decimal)) is not None:
            return digits.lstrip("0")
    return number


def last_answer(reply: str, a: str, b: str, decimal: str | None) -> str | None:
    """The digits of the last candidate, for comparing columns. It never refuses."""
    with suppress(numbers.Unreadable):
        if found := candidates(reply, a, b, decimal):
            return numbers.read_number(found[-1], decimal)
    return None
