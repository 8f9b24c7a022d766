"""An analysis of a file: what was skipped, and with `by`, the same analysis of each group of its rows."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from textwrap import indent

import pandas as pd

from interp.results.glossary import terms_of, with_terms
from interp.results.phrases import no_right_rows, with_interval
from interp.results.result import Result, further_details
from interp.results.section import Section, Table
from interp.stats import Share
from interp.subjects.files.predictions import Predictions
from interp.subjects.ladder import Subject


def analysed(subject: Subject, analyse: Callable[[Subject], Result]) -> Result:
    """Its keys stay those of all rows together. Each group's are under `groups`."""
    pooled = analyse(subject)
    if not isinstance(subject, Predictions):
        return pooled
    how_it_was_read = {"columns_read": subject.columns_read, "skipped": list(map(asdict, subject.skipped))}
    pooled = replace(pooled, data=pooled.data | how_it_was_read)
    if not subject.groups:
        return pooled

    rows, groups, sections = [], [], []
    for value, group in subject.groups.items():
        result, accuracy = analyse(group), Share.of(group.marks.rows["correct"])
        found: dict[str, float] = {"problems": accuracy.total, "correct": accuracy.hits}
        found |= {} if subject.may_be_only_failures else accuracy.row()
        rows.append({"group": value, **found} | {key: result.data[key] for key in ("cause",) if key in result.data})
        groups.append(
            {"value": value, "problems": accuracy.total, "accuracy": found.get("accuracy")} | result.to_dict()
        )
        sections.append(_as_a_section(result, group.name))
    together = with_interval(Share.of(subject.marks.rows["correct"])) + "."
    if subject.may_be_only_failures:
        together = no_right_rows(len(subject.marks.rows))
    table = Section("groups", "Groups", tables={"groups": Table("Groups", pd.DataFrame(rows), "answer")})
    closing = Section("together", "All groups together", [f"All groups together: {together}", *subject.hints])
    data = pooled.data | {"by": subject.by, "groups": groups}
    return Result(f"{pooled.title}, by {subject.by}", [table, *sections, closing], data, pooled.words)


def _as_a_section(result: Result, group: str) -> Section:
    """Its tables and figures have the group after their names."""

    def under_its_name(sentences: Sequence[str]) -> list[str]:
        heading = with_terms(f"With {group}:", terms_of(*sentences))
        return [heading, *(type(sentence)(indent(sentence, "  ")) for sentence in sentences)]

    tables = {f"{name}, {group}": Table(name, rows, "saved") for name, rows in result.tables.items()}
    charts = {
        f"{name}, {group}": replace(chart, heading=f"{chart.heading}, with {group}")
        for name, chart in result.charts.items()
    }
    summary, details = under_its_name(result.summary), under_its_name(further_details(result))
    return Section(group, f"With {group}", summary, details, tables, charts)
