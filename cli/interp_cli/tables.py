"""Tables that fit the terminal. Users' text is never read as markup."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from rich import box
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    import pandas as pd

_GAP = 2
_INTERVAL = "95% interval"  # It stays beside its measure.
_WRAPPED_WIDTH = 36  # Longer cells are sentences, which may wrap.


def text(value: object, style: str = "") -> Text:
    """Control characters from a user's file must not reach the terminal."""
    return Text("".join(c if c.isprintable() or c == "\n" else " " for c in str(value)), style)


def fitted(frame: "pd.DataFrame", width: int) -> Iterator[Table]:
    """A table of text. One too wide is split, and each part repeats the columns that tell its rows apart."""
    names = list(frame.columns)
    needs = {name: min(_WRAPPED_WIDTH, max(map(len, [*name.split(), *frame[name]]))) + _GAP for name in names}
    keys = next((names[:n] for n in range(1, len(names)) if not frame.duplicated(names[:n]).any()), names[:1])
    parts = [list(keys)]
    for name, following in pairwise([*names[len(keys) :], ""]):
        needed = sum(needs[own] for own in [*parts[-1], name]) + (needs[following] if following == _INTERVAL else 0)
        if needed > width + _GAP and parts[-1] != keys and name != _INTERVAL:
            parts.append(list(keys))
        parts[-1].append(name)
    for part in parts:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
        squeezed = sum(max(map(len, [name, *frame[name]])) + _GAP for name in part) > width + _GAP
        for name in part:
            numeric = all(cell[:1] in "0123456789+-–" for cell in frame[name])
            fixed = needs[name] - _GAP if squeezed and needs[name] < _WRAPPED_WIDTH + _GAP else None
            table.add_column(text(name), justify="right" if numeric else "left", overflow="fold", width=fixed)
        for row in frame[part].itertuples(index=False):
            table.add_row(*map(text, row))
        yield table
