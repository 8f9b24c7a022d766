"""Predictions files: any model's answers to sums, marked."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median_low
from typing import Any

import pandas as pd

from interp.errors import InputError, shorten
from interp.subjects.files import logs, repeats, tables
from interp.subjects.files.answers import FileAnswers
from interp.subjects.files.columns import Columns, Skipped
from interp.subjects.files.options import Reading
from interp.subjects.ladder import Subject
from interp.task import numerals
from interp.task.answers import read_answers
from interp.task.marking import Marks, mark
from interp.task.problems import Problems
from interp.task.spec import Order

MAX_GROUPS = 50
_WHY_SKIPPED = {
    "where": "not chosen by --where",
    "other": "not a sum of two whole numbers",
    "pattern": "not of the pattern",
    "total": "labelled as totals",
}


@dataclass(eq=False)
class Predictions(Subject):
    """The answers in a file or DataFrame."""

    name: str
    order: Order | None
    marks: Marks
    columns_read: dict[str, str] = field(default_factory=dict)  # for each role, such as `prediction`, its column
    may_be_only_failures: bool = False  # None of the rows read is right, and nobody said that they are complete.
    hints: Sequence[str] = ()
    skipped: Sequence[Skipped] = ()
    by: str | None = None
    groups: dict[str, "Predictions"] = field(default_factory=dict)  # for each value of the column `by`

    def __post_init__(self) -> None:
        self.arithmetic = self.marks.arithmetic


def read_predictions(source: str | Path | pd.DataFrame, **options: Any) -> Predictions:
    """From CSV, TSV, JSON, JSON Lines, xlsx, a log or a DataFrame. `options` are those of `Reading`."""
    reading, is_frame = Reading.parse(options), isinstance(source, pd.DataFrame)
    place = "the DataFrame" if is_frame else str(source)
    try:
        table = tables.from_frame(source, reading) if is_frame else tables.from_file(Path(source), reading)
        columns = Columns(table, reading)
        rows_of = _groups(columns, reading)
        answers = FileAnswers(columns)
    except InputError as error:
        raise InputError(f"Cannot use {place}: {error}") from None

    columns_read = {role: table.names[index] for role, index in (columns.roles | answers.roles).items()}
    may_be_only_failures = not any(answers.right) and not reading.all_answers
    order: Order | None = "ones-first" if reading.reversed else None

    def marked(name: str, rows: Sequence[int]) -> Predictions:
        rows, hints = repeats.once_each(rows, columns.problems, answers.right, numerals.radix(columns.arithmetic))
        return Predictions(name, order, _mark(columns, answers, rows, order), columns_read, may_be_only_failures, hints)

    whole = marked(Path(place).name, range(len(columns.problems)))
    whole.skipped, whole.by = columns.skipped, reading.by
    skipping = [_sentence(skipped, table.unit) for skipped in whole.skipped]
    whole.hints = [_what_was_read(columns_read, table.unit, reading), *skipping, *whole.hints]
    whole.groups = {value: marked(f"{reading.by} = {shorten(value)}", rows) for value, rows in rows_of.items()}
    return whole


def _groups(columns: Columns, reading: Reading) -> dict[str, list[int]]:
    rows_of = defaultdict(list)
    for row, value in enumerate(columns.groups if reading.by is not None else ()):
        rows_of[value].append(row)
    if len(rows_of) > MAX_GROUPS:
        raise InputError(
            f"{reading.by!r} has {len(rows_of):,} values, over the limit of {MAX_GROUPS} for --by. "
            "Choose another column, or narrow it with --where."
        )
    return rows_of


def _sentence(skipped: Skipped, unit: str) -> str:
    rows = f"1 {unit}" if skipped.count == 1 else f"{skipped.count:,} {unit}s"
    return f"Skipped {rows} ({_WHY_SKIPPED[skipped.reason]}), first at {skipped.first}."


def _what_was_read(columns_read: dict[str, str], unit: str, reading: Reading) -> str:
    if unit == "line":
        return f"The lines were read by the pattern {reading.pattern or logs.EQUATIONS!r}."
    operands = " and ".join(repr(columns_read[role]) for role in ("a", "b", "problem") if role in columns_read)
    return f"The problems were read from {operands}, and the model's answers from {columns_read['prediction']!r}."


def _mark(columns: Columns, answers: FileAnswers, rows: Sequence[int], order: Order | None) -> Marks:
    """Problems of equal length are marked together. Those under the median length are padded up to it."""
    arithmetic = columns.arithmetic
    lengths = [max(numerals.length(number, arithmetic) for number in columns.problems[row]) for row in rows]
    least, rows_of = max(1, median_low(lengths)), defaultdict(list)
    for row, length in zip(rows, lengths, strict=True):
        rows_of[max(length, least)].append(row)
    parts = []
    for digits, alike in sorted(rows_of.items()):
        a, b = (
            numerals.to_digits([columns.problems[row][side] for row in alike], digits, arithmetic) for side in (0, 1)
        )
        problems = Problems(a, b, arithmetic)
        unfinished = [index for index, row in enumerate(alike) if row in answers.unfinished]
        said = read_answers([answers.said[row] for row in alike], digits, arithmetic, unfinished)
        parts.append(mark(problems, said, order))
    return Marks.join(parts)
