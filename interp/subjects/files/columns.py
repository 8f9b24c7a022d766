"""From a table to the rows that count, and the digits of their operands. Each value is known by where it stood."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress, islice

from interp.errors import InputError, shorten
from interp.subjects.files import header, numbers, questions
from interp.subjects.files.options import Reading
from interp.subjects.files.table import Nested, Table, cell, sampled
from interp.task import numerals
from interp.task.arithmetic import Arithmetic

MAX_OPERAND_DIGITS = 1000
_MOST_VALUES_LISTED = 8
_OR_SKIP = "or give --skip-other"
_TOTALS = re.compile(r"\W*(?:(?:grand |sub)?totals?|sum)\W*", re.IGNORECASE)
_ADDITION = re.compile(r"sum|add|addition|plus|\+")
_OTHER_OPERATION = re.compile(r"product|mul|multipl\w+|times|difference|sub|subtract\w*|minus|div|divi\w+|[-*/×]")


@dataclass(frozen=True)
class Skipped:
    reason: str  # `where`, `other`, `pattern` or `total`
    count: int
    first: str  # such as "row 8"


class Columns:
    """`problems` and `sums` are numerals without leading zeros, so that zero is "". `roles` gives columns by index."""

    def __init__(self, table: Table, reading: Reading) -> None:
        self.table, self.reading, self._skipped = table, reading, {"pattern": table.unmatched}
        self.roles = self._operand_columns()
        self._rows = list(table.rows)
        if not self._rows:
            raise InputError("it has a header but no answers. Add a row for each problem.")
        self._drop_a_row_of_totals()
        self._keep_chosen_rows()
        self.arithmetic = self._arithmetic()
        texts = self._operand_texts()
        self.decimal = self._decimal_mark(texts["a"] + texts["b"])
        self.problems = self._problems(texts)
        self._check_operations()
        results = (self.arithmetic.result(self.value(a), self.value(b)) for a, b in self.problems)
        self.sums = [numerals.write(result, self.arithmetic).lstrip("0") for result in results]
        self.groups = [""] * len(self._rows)
        if reading.by is not None:
            self.groups = [text.strip() for text in self.cells(header.named_column(table.header, reading.by, "by"))]

    def value(self, numeral: str) -> int:
        return numerals.read(numeral, self.arithmetic)

    def cells(self, index: int, limit: int | None = None) -> list[str]:
        return [cell(cells, index) for _, cells in self._rows[:limit]]

    def usual_values(self, index: int) -> set[str]:
        return {_comparable(cell(cells, index)) for _, cells in sampled(self._rows)}

    @property
    def unused(self) -> list[int]:
        """The columns that hold no operand."""
        return [index for index in range(len(self.table.names)) if index not in self.roles.values()]

    @property
    def skipped(self) -> list[Skipped]:
        unit = self.table.unit
        return [Skipped(why, len(places), f"{unit} {places[0]}") for why, places in self._skipped.items() if places]

    @property
    def first_record(self) -> str:
        return self.table.first_record(self._rows[0][1])

    def fault(self, row: int, role: str, text: str, complaint: str) -> InputError:
        return InputError(f"{self.table.unit} {self._rows[row][0]}, {role}: {shorten(text)!r} {complaint}.")

    def numbers(self, role: str, texts: Sequence[str], highest_first: bool = True) -> list[str | None]:
        read = []
        for row, text in enumerate(texts):
            try:
                read.append(numbers.read_numeral(text.strip(), self.arithmetic, self.decimal))
            except numbers.Unreadable as error:
                raise self.fault(row, role, text, str(error)) from None
        if highest_first and numerals.radix(self.arithmetic) == 10 and (rounded := numbers.find_rounded(read)):
            raise self.fault(rounded[0], role, texts[rounded[0]], rounded[1])
        return read

    def _operand_columns(self) -> dict[str, int]:
        try:
            return header.operand_columns(self.table.header, self.reading.given)
        except InputError as error:
            shown = ""
            with suppress(InputError):  # Under a header that is not understood, the rows may not be either.
                shown = "".join(self.table.first_record(cells) for _, cells in islice(self.table.rows, 1))
            raise InputError(f"{error}{shown}") from None

    def _keep(self, kept: list[bool], reason: str) -> None:
        self._skipped[reason] = [place for (place, _), keep in zip(self._rows, kept, strict=True) if not keep]
        self._rows = list(compress(self._rows, kept))

    def _drop_a_row_of_totals(self) -> None:
        """Only if it alone is labelled so. A true problem may happen to be the total of those above it."""
        for index in range(len(self.table.header)):
            if len(self._rows) > 1 and _TOTALS.fullmatch(cell(self._rows[-1][1], index)):
                kept = [not _TOTALS.fullmatch(text) for text in self.cells(index)]
                if all(kept[:-1]):
                    self._keep(kept, "total")

    def _keep_chosen_rows(self) -> None:
        wanted = {
            header.named_column(self.table.header, name, "where"): set(map(_comparable, values))
            for name, values in self.reading.where.items()
        }
        kept = [all(_comparable(cell(cells, i)) in values for i, values in wanted.items()) for _, cells in self._rows]
        if not any(kept):
            index = next(iter(wanted))
            values = islice(dict.fromkeys(self.cells(index)), _MOST_VALUES_LISTED)
            raise InputError(
                f"no {self.table.unit} meets --where. Its first values of {self.table.header[index]!r} are "
                f"{', '.join(repr(shorten(value)) for value in values)}."
            )
        self._keep(kept, "where")

    def _arithmetic(self) -> Arithmetic:
        """Unless an operation is named, it is subtraction if the problems have minus signs and none is a sum."""
        named = self.reading.arithmetic
        if self.reading.reversed and not numerals.has_a_sign_for_each_digit(named):
            raise InputError("--reversed needs a character for each digit, which this base lacks. Leave it out.")
        if "operation" in self.reading.model_fields_set or "problem" not in self.roles:
            return named
        subtraction, texts = replace(named, operation="subtract"), self.cells(self.roles["problem"])
        has_sums, has_differences = (
            any(questions.operands(text, kind) for text in texts) for kind in (named, subtraction)
        )
        return subtraction if has_differences and not has_sums else named

    def _operand_texts(self) -> dict[str, list[str]]:
        """Both are empty where a problem is not one sum, and is to be skipped."""
        pairs: list[tuple[str, str] | None]
        if "problem" in self.roles:
            pairs = [questions.operands(text, self.arithmetic) for text in self.cells(self.roles["problem"])]
        else:
            pairs = list(zip(self.cells(self.roles["a"]), self.cells(self.roles["b"]), strict=True))
            if (third := self.reading.third_term) in self.table.names:
                thirds = self.cells(self.table.names.index(third))
                pairs = [None if term.strip() else pair for pair, term in zip(pairs, thirds, strict=True)]
        if None in pairs and not self.reading.skip_other:
            row, too_many = pairs.index(None), f"has more than two terms. Keep only sums of two, {_OR_SKIP}"
            if "problem" not in self.roles:
                raise self.fault(row, "the list", self.reading.given["a"].rpartition(".")[0], too_many)
            text = self.cells(self.roles["problem"])[row]
            kind, like = ("sum", "123+456") if self.arithmetic.direction > 0 else ("subtraction", "456-123")
            complaint = f"is not one {kind}. Write it like {like}=, {_OR_SKIP}"
            if isinstance(text, Nested):
                complaint = f"is an object or a list.{self.first_record} Give --problem the dotted path of one value"
            raise self.fault(row, "problem", text, too_many if len(questions.terms(text)) > 2 else complaint)
        return {role: [pair[side] if pair else "" for pair in pairs] for side, role in enumerate("ab")}

    def _decimal_mark(self, texts: list[str]) -> str | None:
        operands = [text for text in texts if text]
        decimal = self.reading.decimal or numbers.decimal_mark(operands)
        if decimal is None and operands and all(text.rstrip().endswith(",000") for text in operands):
            complaint = "may have three decimals. Name the decimal mark: --decimal ',' or --decimal '.'"
            raise self.fault(0, "a", texts[0], complaint)
        return decimal

    def _problems(self, texts: dict[str, list[str]]) -> list[tuple[str, str]]:
        read = {role: self.numbers(role, texts[role]) for role in "ab"}
        kind = "of 0 or more" if numerals.radix(self.arithmetic) == 10 else f"in base {self.arithmetic.base}"
        for role, operands in read.items():
            for row, (number, text) in enumerate(zip(operands, texts[role], strict=True)):
                if number is None and not self.reading.skip_other:
                    raise self.fault(row, role, text, f"is not a whole number {kind}. Mend it, {_OR_SKIP}")
                if number and len(number.lstrip("0")) > MAX_OPERAND_DIGITS:
                    raise self.fault(row, role, text, f"is over the limit of {MAX_OPERAND_DIGITS:,} digits. Remove it")
        pairs = list(zip(read["a"], read["b"], strict=True))
        kept = [a is not None and b is not None and self._is_in_range(row, a, b) for row, (a, b) in enumerate(pairs)]
        if not any(kept):
            role, index = next(iter(self.roles.items()))
            complaint = f"is no sum of two whole numbers, nor is any other {self.table.unit}. Check the columns"
            raise self.fault(0, role, self.cells(index)[0], complaint)
        self._keep(kept, "other")
        return [((a or "").lstrip("0"), (b or "").lstrip("0")) for a, b in compress(pairs, kept)]

    def _is_in_range(self, row: int, a: str, b: str) -> bool:
        arithmetic, complaint = self.arithmetic, None
        if arithmetic.operation == "subtract" and self.value(a) < self.value(b):
            complaint = "has a negative answer, and only subtraction with a at least b is judged"
        elif arithmetic.operation == "modular" and max(self.value(a), self.value(b)) >= arithmetic.base:
            complaint = f"has a number that is not below the modulus, {arithmetic.base}"
        if complaint and not self.reading.skip_other:
            raise self.fault(row, "problem", f"{a}{arithmetic.symbol}{b}", f"{complaint}. Remove it, {_OR_SKIP}")
        return complaint is None

    def _check_operations(self) -> None:
        """Bare operands do not say that they are to be added, and another column may say that some are not."""
        for index in self.unused:
            values = sorted(self.usual_values(index))
            other = next(filter(_OTHER_OPERATION.fullmatch, values), None)
            if other and any(map(_ADDITION.fullmatch, values)):
                raise InputError(
                    f"its column {self.table.names[index]!r} says that some problems are not sums but {other!r}. "
                    "Keep only the sums with a flag like --where kind=sum."
                )


def _comparable(value: str) -> str:
    """Letter case and spaces make no difference, nor does a spreadsheet's 3.0 for 3."""
    value = value.strip().casefold()
    return value.removesuffix(".0") if value[:1].isdigit() else value
