"""Predictions files: any model's answers to sums, marked."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

import pandas as pd

from interp.errors import InputError, shorten, unknown
from interp.task import numbers, tables
from interp.task.answers import read_answers
from interp.task.layout import Order
from interp.task.marking import Marks, mark
from interp.task.problems import Problems, to_digits

MAX_OPERAND_DIGITS = 1000

_OPERAND_STEMS = ("operand", "op", "num", "number", "n", "x", "addend", "term", "summand", "input", "arg")
_NAMES = {
    "a": ["a", "x", "left", "lhs", "first", "augend", "firstnumber", "firstoperand"]
    + [stem + end for stem in _OPERAND_STEMS for end in "1a"],
    "b": ["b", "y", "right", "rhs", "second", "secondnumber", "secondoperand"]
    + [stem + end for stem in _OPERAND_STEMS for end in "2b"],
    "problem": ["problem", "question", "prompt", "input", "expression", "equation", "query"],
    "prediction": ["prediction", "predictions", "pred", "preds", "predicted", "output", "response", "completion"]
    + ["generated", "generation", "guess", "ypred", "yhat", "predictedsum", "predictedanswer", "llmanswer"]
    + ["modelanswer", "modeloutput", "modelprediction", "modelresponse"],
}
_MAY_BE_THE_TRUE_SUM = ("answer", "target", "sum", "result", "label", "expected", "truth", "gold", "correct", "c")
_NUMBER = r"([0-9](?:[0-9.,_' \u00a0\u202f]*[0-9])?)"
_PROBLEM = re.compile(rf"[^0-9\-−]*(?<![.,]){_NUMBER}\s*\+\s*{_NUMBER}[^0-9]*")
_ROWS_FOR_HINTS = 2000


@dataclass(frozen=True, eq=False)
class Predictions:
    """The answers in a file or DataFrame. Pass it to `carry_breakdown` or `explain`."""

    name: str
    order: Order | None
    marks: Marks
    hints: list[str]


def read_predictions(
    source: str | Path | pd.DataFrame,
    *,
    a: str | None = None,
    b: str | None = None,
    problem: str | None = None,
    prediction: str | None = None,
    reversed: bool = False,
    extract: bool = False,
    decimal: str | None = None,
) -> Predictions:
    """Read answers from CSV, TSV, JSON, JSON Lines, xlsx or a DataFrame.

    `a`, `b`, `problem` and `prediction` name columns that are not recognised. `reversed` reads
    ones-first answers, `extract` takes the last number out of each text, and `decimal` is the
    decimal mark, for files where `1.234` could be read two ways.
    """
    if decimal not in (None, ".", ","):
        raise InputError(unknown("decimal mark", decimal, ".,"))
    named = {"a": a, "b": b, "problem": problem, "prediction": prediction}
    given = {role: name for role, name in named.items() if name is not None}
    known = {*(name for names in _NAMES.values() for name in names), *map(_plain, given.values())}
    name = "the DataFrame" if isinstance(source, pd.DataFrame) else str(source)
    try:
        if isinstance(source, pd.DataFrame):
            table = tables.from_frame(source)
        else:
            table = tables.from_file(Path(source), lambda row: len({_plain(cell) for cell in row} & known))
        reader = _Reader(table, _find_columns(table.header, given))
        first, second, said = reader.read(decimal, extract, reversed)
    except InputError as error:
        raise InputError(f"Cannot use {name}: {error}") from None
    hints = _hints(first, second, said, reader.texts["prediction"], reversed, extract)
    order: Order | None = "ones-first" if reversed else None
    return Predictions(Path(name).name, order, _mark(first, second, said, order), hints)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _find_columns(header: Sequence[str], given: dict[str, str]) -> dict[str, int]:
    plain = [_plain(cell) for cell in header]
    listing = ", ".join(repr(shorten(cell, 20)) for cell in header[:12])

    def find(role: str) -> int | None:
        if role in given:
            found = [i for i, cell in enumerate(header) if cell.strip() == given[role]]
            found = found or [i for i, name in enumerate(plain) if name == _plain(given[role])]
            if not found:
                raise InputError(f"it has no column {given[role]!r}. Give --{role} one of: {listing}.")
        else:
            taken = set(map(_plain, given.values()))
            found = [i for i, name in enumerate(plain) if name in _NAMES[role] and name not in taken]
            found = [i for i in found if plain[i] == role] or found
        if len(found) > 1:
            raise InputError(
                f"both {header[found[0]]!r} and {header[found[1]]!r} could be the {role} column. "
                f"Name one with --{role}, or rename the other."
            )
        return found[0] if found else None

    roles = ["problem"] if "problem" in given or find("a") is None or find("b") is None else ["a", "b"]
    columns = {role: index for role in [*roles, "prediction"] if (index := find(role)) is not None}
    if roles[0] not in columns:
        raise InputError(
            f"it has no header with columns a and b, or problem; the likeliest is {listing}. "
            "Add a header, or name the columns with --a and --b, or --problem."
        )
    if "prediction" not in columns:
        doubtful = [cell for cell, name in zip(header, plain, strict=True) if name in _MAY_BE_THE_TRUE_SUM]
        if doubtful:
            raise InputError(
                f"it has no prediction column, and {doubtful[0]!r} may be the true sum. "
                f"If it holds the model's answers, say so with --prediction {doubtful[0]!r}."
            )
        raise InputError(f"it has no prediction column. Give --prediction one of: {listing}.")
    if len(set(columns.values())) < len(columns):
        raise InputError("one column is named for two purposes. Give each option a column of its own.")
    return columns


class _Reader:
    """Turns the chosen columns into digits, and knows where each value stood."""

    def __init__(self, table: tables.Table, columns: dict[str, int]) -> None:
        self.unit, self.places = table.unit, list[int]()
        self.texts: dict[str, list[str]] = {role: [] for role in columns}
        header = list(table.header)
        width = max(index for index, name in enumerate(header) if name.strip()) + 1
        for place, cells in table.rows:
            if not "".join(cells).strip() or cells == header or (len(cells) == 1 and cells[0].startswith("#")):
                continue
            if len(cells) > width and "".join(cells[width:]).strip():
                raise InputError(
                    f"{self.unit} {place} has more cells than the header has names. "
                    'Put quotes around values that hold the separator, such as "1,234", or name every column.'
                )
            self.places.append(place)
            for role, index in columns.items():
                self.texts[role].append(cells[index] if index < len(cells) else "")
        if not self.places:
            raise InputError("it has a header but no answers. Add a row for each problem.")

    def read(self, decimal: str | None, extract: bool, reverse: bool) -> tuple[list[str], list[str], list[str | None]]:
        if "problem" in self.texts:
            self._split_problems()
        operands = self.texts["a"] + self.texts["b"]
        decimal = decimal or numbers.decimal_mark(operands)
        if decimal is None and all(text.rstrip().endswith(",000") for text in operands):
            raise self._fault(0, "a", "may have three decimals. Name the decimal mark: --decimal ',' or --decimal '.'")
        first, second = (self._operands(role, decimal) for role in "ab")
        said = self._numbers("prediction", decimal, numbers.last_number if extract else None, not reverse)
        if reverse:
            self._check_zeros_survived(first, second, said)
        step = -1 if reverse else 1
        return first, second, [None if number is None else number[::step].lstrip("0") for number in said]

    def _fault(self, index: int, role: str, complaint: str) -> InputError:
        value = shorten(self.texts[role][index])
        return InputError(f"{self.unit} {self.places[index]}, {role}: {value!r} {complaint}.")

    def _split_problems(self) -> None:
        self.texts["a"], self.texts["b"] = [], []
        for index, text in enumerate(self.texts["problem"]):
            if not (match := _PROBLEM.fullmatch(text)):
                raise self._fault(index, "problem", "is not one sum. Write it like 123+456=")
            self.texts["a"].append(match[1])
            self.texts["b"].append(match[2])

    def _numbers(
        self, role: str, decimal: str | None, prepare: Callable[[str], str] | None = None, highest_first: bool = True
    ) -> list[str | None]:
        read = []
        for index, text in enumerate(self.texts[role]):
            try:
                number = numbers.read_number(text.strip(), decimal)
                read.append(numbers.read_number(prepare(text), decimal) if prepare and number is None else number)
            except numbers.Unreadable as error:
                raise self._fault(index, role, str(error)) from None
        if highest_first and (rounded := numbers.find_rounded(read)):
            raise self._fault(rounded[0], role, rounded[1])
        return read

    def _operands(self, role: str, decimal: str | None) -> list[str]:
        operands = []
        for index, number in enumerate(self._numbers(role, decimal)):
            if number is None:
                raise self._fault(index, role, f"is not a whole number of 0 or more. Mend or remove that {self.unit}")
            operands.append(number.lstrip("0"))
            if len(operands[-1]) > MAX_OPERAND_DIGITS:
                raise self._fault(index, role, f"is over the limit of {MAX_OPERAND_DIGITS:,} digits. Remove it")
        return operands

    def _check_zeros_survived(self, first: list[str], second: list[str], said: list[str | None]) -> None:
        """Ones-first, 1000 is written 0001, which a spreadsheet saves as 1."""
        if any(number and len(number) > 1 and number[0] == "0" for number in said):
            return
        for index, (a, b, number) in enumerate(zip(first, second, said, strict=True)):
            right = str(int(a or 0) + int(b or 0))[::-1]
            if number and right[0] == "0" and number != right != "0" and number.strip("0") == right.strip("0"):
                raise self._fault(index, "prediction", "has lost its leading zeros. Export the column again as text")


def _mark(first: list[str], second: list[str], said: list[str | None], order: Order | None) -> Marks:
    """Problems of equal length are marked together. Those under the median length are padded up to it."""
    lengths = list(map(max, map(len, first), map(len, second)))
    least, groups = max(1, median_low(lengths)), defaultdict(list)
    for row, length in enumerate(lengths):
        groups[max(length, least)].append(row)
    parts = []
    for digits, rows in sorted(groups.items()):
        problems = Problems(*(to_digits([operand[row] for row in rows], digits) for operand in (first, second)))
        parts.append(mark(problems, read_answers([said[row] for row in rows], digits), order))
    return Marks.join(parts)


def _hints(
    first: list[str], second: list[str], said: list[str | None], texts: list[str], reverse: bool, extract: bool
) -> list[str]:
    rows = range(min(len(said), _ROWS_FOR_HINTS))
    sums = [str(int(first[row] or 0) + int(second[row] or 0)) for row in rows]
    as_read = sum(said[row] == sums[row].lstrip("0") for row in rows)
    mirrored = sum((said[row] or "")[::-1].strip("0") == sums[row].strip("0") != "" for row in rows)
    wordy = sum(said[row] is None and numbers.last_number(texts[row]) != "" for row in rows)
    hints = []
    if mirrored > as_read + len(rows) / 10:
        advice = "Leave out --reversed." if reverse else "If they are written ones-first, give --reversed."
        hints.append(f"The answers look reversed: {mirrored:,} of {len(rows):,} are right read backwards. {advice}")
    if not extract and wordy > len(rows) / 20:
        hints.append(f"{wordy:,} of {len(rows):,} answers have a number inside other text. --extract takes it out.")
    if (empty := sum(not texts[row].strip() for row in rows)) > len(rows) / 2:
        hints.append(f"{empty:,} of {len(rows):,} answers are empty. Check the column, and that formulas were saved.")
    return hints
