"""What every format is read into: a header, and rows of text."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from interp.errors import shorten

LABEL = "label"  # the column that a log gains, for the words around each line's sum
MOST_COLUMNS_SHOWN = 16
_SAMPLED = 200  # rows, which is enough to meet any kind that makes up a few in a hundred

Row = tuple[int, Sequence[str]]  # with the number that its author would find it by


class Nested(str):
    """A cell that holds an object or a list. Only a list of plain values is written out in its text."""


@dataclass
class Table:
    header: Sequence[str]
    rows: Iterable[Row]
    unit: str = "row"
    unmatched: list[int] = field(default_factory=list)  # lines of a log that its pattern does not fit
    # Further cells of each row, which are never chosen by their names: paths in JSON, and a log's neighbouring lines.
    others: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        return [*self.header, *self.others]

    def first_record(self, cells: Sequence[str]) -> str:
        """A sentence for a refusal, which shows the names that a flag can take."""
        plain = [pair for pair in zip(self.names, cells, strict=False) if pair[1] not in ("", "{…}", "[…]")]
        shown = ", ".join(f"{shorten(name, 60)!r}: {shorten(value)!r}" for name, value in plain[:MOST_COLUMNS_SHOWN])
        return f" Its first record is {{{shown}}}." if shown else ""


def sampled(rows: Sequence[Any]) -> list[Any]:
    """Some from all over a file, in order. Every nth would miss a kind of row, where the kinds take turns."""
    return [rows[index] for index in sorted(random.Random(0).sample(range(len(rows)), min(len(rows), _SAMPLED)))]


def cell(cells: Sequence[str], index: int) -> str:
    return cells[index] if index < len(cells) else ""
