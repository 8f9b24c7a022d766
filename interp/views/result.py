"""What every analysis returns. The CLI, the report and the notebooks all show these same objects."""

import html
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from interp.errors import InputError, choose
from interp.views.tables import plain, readable


@dataclass(frozen=True)
class Chart:
    """A figure that is drawn when asked for, and how to read it."""

    caption: str
    draw: Callable[[], Figure]


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """`summary` sentences, tidy `tables`, plotly figures and JSON. Each JSON key is also an attribute."""

    title: str
    summary: list[str]
    tables: dict[str, pd.DataFrame]
    _data: dict[str, Any]
    _charts: dict[str, Chart] = field(default_factory=dict)
    # Tables too long to read, which the terminal and the page leave to the figures.
    _unshown: tuple[str, ...] = ()

    @property
    def table(self) -> pd.DataFrame:
        """The main table."""
        return next(iter(self.tables.values()))

    @property
    def captions(self) -> dict[str, str]:
        """The name of each figure, and how to read it."""
        return {name: chart.caption for name, chart in self._charts.items()}

    def figure(self, name: str | None = None) -> Figure:
        """The named figure, or the main one."""
        if not self._charts:
            raise InputError(f"{self.title} has no figure. Use its table or its JSON.")
        return self._charts[choose("figure", name or next(iter(self._charts)), self._charts)].draw()

    def to_dict(self) -> dict[str, Any]:
        return plain({**self._data, "summary": self.summary})

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_") or key not in self._data:
            raise AttributeError(key if key.startswith("_") else f"No {key!r} here; there is: {', '.join(self._data)}")
        return plain(self._data[key])

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._data]

    def __repr__(self) -> str:
        tables = [f"{name.capitalize()}\n{table.to_string(index=False)}" for name, table in shown_tables(self).items()]
        return "\n\n".join([self.title, "\n".join(self.summary), *tables])

    def _ipython_display_(self) -> None:
        """Figures go out in plotly's own MIME type, which Jupyter and VS Code draw without a network."""
        from IPython.display import publish_display_data as publish

        parts = [f"<h4>{html.escape(self.title)}</h4>"]
        for text in self.summary:
            tag = "pre" if "\n" in text else "p"  # Several lines are a sum that is set out in columns.
            parts.append(f"<{tag}>{html.escape(text)}</{tag}>")
        for name, table in shown_tables(self).items():
            parts += [f"<h5>{name.capitalize()}</h5>", table.to_html(index=False, border=0)]
        publish({"text/html": "".join(parts), "text/plain": repr(self)})
        for name, caption in self.captions.items():
            publish({"application/vnd.plotly.v1+json": json.loads(self.figure(name).to_json()), "text/plain": name})
            publish({"text/html": f"<p><em>{html.escape(caption)}</em></p>", "text/plain": caption})


def combine(title: str, parts: dict[str, Result]) -> Result:
    """Several results as one, whose JSON has each under its name."""
    results = parts.values()
    return Result(
        title,
        [sentence for result in results for sentence in result.summary],
        {name: table for result in results for name, table in result.tables.items()},
        {name: result.to_dict() for name, result in parts.items()},
        {name: chart for result in results for name, chart in result._charts.items()},
        tuple(name for result in results for name in result._unshown),
    )


def shown_tables(result: Result) -> dict[str, pd.DataFrame]:
    tables = {name: table for name, table in result.tables.items() if name not in result._unshown and len(table)}
    return {name.replace("_", " "): readable(table) for name, table in tables.items()}
