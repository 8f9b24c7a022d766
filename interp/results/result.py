"""What every analysis returns, and what it says about its models."""

import html
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import pandas as pd
from plotly.graph_objects import Figure

from interp.errors import InputError, choose
from interp.results.glossary import notation_explained, with_terms
from interp.results.section import Chart, Section, SetOut, Table
from interp.results.tables import plain, readable
from interp.subjects.ladder import Adder
from interp.task.protocol import Task
from interp.task.terms import Term
from interp.task.words import Words

Part = TypeVar("Part", Table, Chart)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Its `sections` are what a reader sees, and its `data` is its JSON. Each key of that is also an attribute."""

    title: str
    sections: Sequence[Section]
    data: dict[str, Any]
    words: Words
    about: Sequence[str] = field(default=(), kw_only=True)  # which model it is of
    facts: Sequence[str] = field(default=(), kw_only=True)  # the same in brief, to follow the title

    @property
    def summary(self) -> list[str]:
        """The answer, in a few sentences."""
        return [sentence for section in self.sections for sentence in section.summary]

    @property
    def details(self) -> list[str]:
        """The sentences of its evidence."""
        return [sentence for section in self.sections for sentence in section.details]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: table.rows for section in self.sections for name, table in section.tables.items()}

    @property
    def table(self) -> pd.DataFrame:
        """The main table."""
        return next(iter(self.tables.values()))

    @property
    def charts(self) -> dict[str, Chart]:
        return {name: chart for section in self.sections for name, chart in section.charts.items()}

    @property
    def captions(self) -> dict[str, str]:
        """The name of each figure, and how to read it."""
        return {name: chart.caption for name, chart in self.charts.items()}

    def figure(self, name: str | None = None) -> Figure:
        """The named figure, or the main one."""
        return _named("figure", name, self.charts).draw()

    def to_dict(self) -> dict[str, Any]:
        return plain({**self.data, "summary": self.summary, "details": self.details})

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def __getattr__(self, key: str) -> Any:
        data = vars(self).get("data", {})
        if key not in data:
            raise AttributeError(key if key.startswith("_") else f"No {key!r} here; there is: {', '.join(data)}")
        return plain(data[key])

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.data]

    def __repr__(self) -> str:
        tables = [f"{name}\n{table.to_string(index=False)}" for name, table in for_reading(self, "answer").items()]
        return "\n\n".join([self.title, "\n".join(self.summary), *tables])

    def _ipython_display_(self) -> None:
        """Plotly's renderer knows what each kind of notebook can draw. `show` would also need nbformat."""
        from IPython.display import publish_display_data as publish

        terms = html.escape(" ".join(notation_explained(self.words, self.summary)))
        parts = [f"<h4>{html.escape(full_title(self))}</h4>", _as_html(self.summary, for_reading(self, "answer"))]
        parts.append(f"<p><small>{terms}</small></p>")
        if evidence := _as_html(further_details(self), for_reading(self, "evidence")):
            parts.append(f"<details><summary>The evidence</summary>{evidence}</details>")
        publish({"text/html": "".join(parts), "text/plain": repr(self)})
        for name, chart in shown_charts(self).items():
            publish(chart.draw()._repr_mimebundle_() | {"text/plain": name})
            caption = f"<p><b>{html.escape(chart.heading)}.</b> {html.escape(chart.caption)}</p>"
            publish({"text/html": caption, "text/plain": chart.caption})


def _as_html(sentences: list[str], tables: dict[str, pd.DataFrame]) -> str:
    parts = []
    for text in sentences:
        tag = "pre" if isinstance(text, SetOut) else "p"
        parts.append(f"<{tag}>{html.escape(text)}</{tag}>")
    for name, table in tables.items():
        parts += [f"<h5>{html.escape(name)}</h5>", table.to_html(index=False, border=0)]
    return "".join(parts)


def shared_words(several: Iterable[Words]) -> Words:
    """Where tasks differ, only the words that fit any task are true of them all."""
    different = set(several)
    return different.pop() if len(different) == 1 else Words()


def combine(title: str, parts: dict[str, Result], reasons: Sequence[str] = ()) -> Result:
    """Several results on one model as one, whose JSON has each under its name. `reasons` say why others are missing."""
    first, sections = next(iter(parts.values())), [section for part in parts.values() for section in part.sections]
    notes = {section.name: section for section in sections if section.name == "notes"}  # Each part has the same ones.
    sections = [section for section in sections if section.name not in notes]
    sections += [Section("left-out", "What does not apply", list(dict.fromkeys(reasons))), *notes.values()]
    data = {name: part.to_dict() for name, part in parts.items()}
    return Result(title, sections, data, first.words, about=first.about, facts=first.facts)


def only(result: Result, name: str) -> Result:
    """With that one section, and any notes on its model."""
    chosen = choose("section", name, [section.name for section in result.sections])
    return replace(result, sections=[section for section in result.sections if section.name in (chosen, "notes")])


def table_named(result: Result, name: str | None) -> Table:
    """The table of this name, or the main one."""
    return _named("table", name, {key: table for section in result.sections for key, table in section.tables.items()})


def _named(kind: str, name: str | None, parts: Mapping[str, Part]) -> Part:
    if not parts:
        raise InputError(f"This result has no {kind}. Use its sentences or its JSON.")
    return parts[choose(kind, name or next(iter(parts)), parts)]


def full_title(result: Result) -> str:
    return f"{result.title} ({', '.join(result.facts)})" if result.facts else result.title


def further_details(result: Result) -> list[str]:
    return [sentence for sentence in result.details if sentence not in result.summary]


def shown_charts(result: Result) -> dict[str, Chart]:
    return {name: chart for name, chart in result.charts.items() if chart.is_shown}


def for_reading(result: Result, use: str) -> dict[str, pd.DataFrame]:
    """The tables of this use that have rows, as text, by their headings."""
    tables = (table for section in result.sections for table in section.tables.values())
    return {table.heading: readable(table, result.words) for table in tables if table.use == use and len(table.rows)}


def with_notes(result: Result, models: Sequence[Adder]) -> Result:
    """It says which models it is of, and if one was edited or its layout is in doubt."""
    data = {"edited": any(model.edited for model in models), "layout_note": " ".join(_doubts(models)) or None}
    about = list(dict.fromkeys(map(which_model, models)))
    facts = _facts(models[0]) if len(about) == 1 else ()
    sections = [*result.sections, Section("notes", "Notes", notes(models))]
    return replace(result, sections=sections, data=result.data | data, about=about, facts=facts)


def _facts(model: Adder) -> list[str]:
    has_an_order = model.order and len(model.task.outputs) > 1
    return [*([str(model.order)] if has_an_order else []), *model.facts]


def distinct_names(models: Sequence[Adder]) -> list[str]:
    """Models of one name are told apart by their folders, or else by their places in the list."""
    names, folders = [model.name for model in models], [model.folder_name for model in models]
    places = ["first", "second"] if len(models) == 2 else [f"number {place + 1}" for place in range(len(models))]
    labels = folders if all(folders) and len({*zip(names, folders, strict=True)}) == len(models) else places
    return [f"{name} ({label})" if names.count(name) > 1 else name for name, label in zip(names, labels, strict=True)]


def which_model(model: Adder) -> str:
    stored = f" It is the run in the folder {model.folder_name}." if model.folder_name else ""
    facts = f" ({', '.join(_facts(model))})" if _facts(model) else ""
    text = f"{model.name} does {model.words.problems(model.digits)}{facts}.{stored}"
    return with_terms(text, Term.ORDER) if model.order else text


def notes(models: Sequence[Adder]) -> list[str]:
    edits = [
        f"The model of {model.given_name} was edited after it was opened, and these results are the edited model's."
        for model in models
        if model.edited
    ]
    small = [too_few(each.task) for each in models if each.exposure and not each.exposure.holds_some_out(each.task)]
    return [*_doubts(models), *dict.fromkeys(edits + small)]


def too_few(task: Task) -> str:
    problems = f"{task.count:,} {task.words.problems(task.digits)}"
    return (
        f"There are only {problems}, too few to hold any out, so every score is on problems that training may have had."
    )


def _doubts(models: Sequence[Adder]) -> list[str]:
    """A layout is judged when the model is opened, so that judgement is not about an edited model."""
    return list(dict.fromkeys(model.layout_note for model in models if model.layout_note and not model.edited))
