"""A result is a list of sections. The terminal, a notebook, a page and a report all show these same objects."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd
from plotly.graph_objects import Figure

from interp.results.glossary import Named, Sentence


class SetOut(Sentence):
    """Text whose lines and spaces matter, such as a worked sum or a program. It stands among the sentences."""

    @classmethod
    def of(cls, lines: Iterable[str], terms: Iterable[Named]) -> "SetOut":
        text = cls("\n".join(lines))
        text.terms = tuple(terms)
        return text


@dataclass(frozen=True, eq=False)
class Table:
    """Its `rows` are tidy data, under the names that programs rely on.

    It is part of the `answer`, or of the `evidence`; or it is too long to read, and is only `saved`.
    """

    heading: str
    rows: pd.DataFrame
    use: Literal["answer", "evidence", "saved"] = "evidence"
    names: Mapping[str, str] = field(default_factory=dict)  # what a reader sees in place of a header or a cell's value


@dataclass(frozen=True)
class Chart:
    """A figure that is drawn when asked for. Its caption says how to read it, and ends with its `basis`."""

    heading: str
    caption: str
    draw: Callable[[], Figure]
    is_shown: bool = True  # Otherwise it is drawn only when it is asked for by name.


@dataclass(frozen=True, eq=False)
class Section:
    """One question: its answer in the `summary`, and the further sentences, tables and figures of its evidence."""

    name: str
    heading: str
    summary: Sequence[str] = ()
    details: Sequence[str] = ()
    tables: Mapping[str, Table] = field(default_factory=dict)
    charts: Mapping[str, Chart] = field(default_factory=dict)
