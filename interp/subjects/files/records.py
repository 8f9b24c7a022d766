"""Tables that are JSON records. A dotted path, such as `choices.0.text`, names a value inside one."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from interp.errors import InputError, shorten
from interp.subjects.files.header import header_score
from interp.subjects.files.numbers import as_text
from interp.subjects.files.options import Reading
from interp.subjects.files.table import Nested, Table, sampled

_MOST_KEYS, _MOST_PATHS, _DEEPEST, _FIRST_ITEMS = 1000, 200, 8, 4
_ABSENT = object()


def from_json(text: str, reading: Reading) -> Table:
    """One document, or one on each line. `reading.sheet` is the path of the records, where there are several lists."""
    decoder, gap = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str), re.compile(r"\s*")
    documents, place = [], len(text) - len(text.lstrip())
    try:
        while place < len(text):
            document, place = decoder.raw_decode(text, place)
            place = match.end() if (match := gap.match(text, place)) else place
            documents.append(document)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno} is not valid JSON ({error.msg}). Mend that line.") from None
    except RecursionError:
        raise InputError("it is nested too deeply. Give a flat list of records.") from None
    document = documents[0] if len(documents) == 1 else documents
    if (wanted := reading.sheet) is not None and not isinstance(document := _at(document, wanted), list | dict):
        raise InputError(f"it has no records at {wanted!r}. Give --sheet the dotted path of a list, or leave it out.")
    return from_records(_records(document, reading), reading.named)


def from_records(records: list[Any], named: Sequence[str], unit: str = "record") -> Table:
    """Only top-level keys are recognised by their names. Deeper ones are columns if they are `named`."""
    for number, record in enumerate(records, start=1):
        if not isinstance(record, dict):
            raise InputError(f'record {number} is not an object. Write {{"a": 1, "b": 2, "prediction": 3}}.')
    keys = dict.fromkeys(key for record in records for key in record)
    if len(keys) > _MOST_KEYS:
        raise InputError("its records have over 1,000 different keys. Give each the keys a, b and prediction.")
    paths = [path for path in named if "." in path and any(_at(record, path) is not _ABSENT for record in records)]
    header = list(keys | dict.fromkeys(paths))
    inner = dict.fromkeys(path for record in sampled(records) for path in islice(_paths(record), _MOST_PATHS))
    others = list(islice((path for path in inner if path not in keys and path not in paths), _MOST_PATHS))
    names = header + others
    rows = ((number, _Cells(record, names)) for number, record in enumerate(records, start=1) if record)
    return Table(header, rows, unit, others=others)


@dataclass(frozen=True)
class _Cells(Sequence[str]):
    """Looked up only when asked for, since a log has many values that are of no interest."""

    record: dict[str, Any]
    header: list[str]

    def __len__(self) -> int:
        return len(self.header)

    def __getitem__(self, index: Any) -> Any:
        value = _at(self.record, self.header[index])
        if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
            return Nested(f"[{', '.join(map(as_text, value))}]")
        if isinstance(value, dict | list):
            return Nested("{…}" if isinstance(value, dict) else "[…]")
        return "" if value is _ABSENT else as_text(value)


def _at(value: Any, path: str) -> Any:
    """A key may itself hold dots. An index below zero counts from the end."""
    steps, used = path.split("."), 0
    while used < len(steps):
        if isinstance(value, list) and re.fullmatch("-?[0-9]{1,9}", steps[used]):
            if not -len(value) <= int(steps[used]) < len(value):
                return _ABSENT
            value, used = value[int(steps[used])], used + 1
        elif isinstance(value, dict):
            ends = [end for end in range(len(steps), used, -1) if ".".join(steps[used:end]) in value]
            if not ends:
                return _ABSENT
            value, used = value[".".join(steps[used : ends[0]])], ends[0]
        else:
            return _ABSENT
    return value


def _paths(value: Any, steps: tuple[str, ...] = ()) -> Iterator[str]:
    if not isinstance(value, dict | list):
        yield ".".join(steps)
    elif len(steps) < _DEEPEST:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value[:_FIRST_ITEMS]):
            yield from _paths(inner, (*steps, str(key)))


def _lists_of_records(document: dict[str, Any], steps: tuple[str, ...] = ()) -> Iterator[tuple[str, list[Any]]]:
    for key, value in document.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield ".".join((*steps, key)), value
        elif isinstance(value, dict) and len(steps) < _DEEPEST:
            yield from _lists_of_records(value, (*steps, key))


def _records(document: Any, reading: Reading) -> list[Any]:
    """Records; rows under a header; columns; or the one list of records that is somewhere inside."""
    if isinstance(document, list):
        return _under_header(document) if document and all(isinstance(row, list) for row in document) else document
    if not isinstance(document, dict):
        return [document]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return _records([document["columns"], *document["data"]], reading)
    if len(document) > 1 and all(key.isdecimal() for key in document):  # records, keyed by their index
        return list(document.values())

    lists = dict(_lists_of_records(document))
    with_answers = {path: rows for path, rows in lists.items() if header_score(rows[0], reading.given) >= 2}
    plain_keys = [key for key, value in document.items() if not isinstance(value, list | dict)]
    has_a_named_path = any("." in path and _at(document, path) is not _ABSENT for path in reading.named)
    is_a_record = has_a_named_path or header_score(plain_keys, reading.given) > 0
    if candidates := with_answers or ({} if is_a_record else lists):
        if len(candidates) > 1:
            paths = shorten(", ".join(map(repr, candidates)), 200)
            raise InputError(f"it has several lists of records. Give --sheet one of: {paths}.")
        return next(iter(candidates.values()))
    if not is_a_record and len(document) > 1 and all(isinstance(value, list | dict) for value in document.values()):
        return _from_columns(document)
    return [document]


def _under_header(rows: list[list[Any]]) -> list[dict[str, Any]]:
    header = [as_text(name) for name in rows[0]]
    if len(set(header)) < len(header):
        raise InputError("its first row is no header of different names. Begin with one, such as a, b, prediction.")
    for number, row in enumerate(rows[1:], start=1):
        if len(row) > len(header):
            raise InputError(f"record {number} has more cells than the header has names. Name every column.")
    return [dict(zip(header, row, strict=False)) for row in rows[1:]]


def _from_columns(document: dict[str, Any]) -> list[dict[str, Any]]:
    columns = {key: dict(enumerate(cells)) if isinstance(cells, list) else cells for key, cells in document.items()}
    index = dict.fromkeys(place for column in columns.values() for place in column)
    if any(len(column) != len(index) for column in columns.values()):
        raise InputError("its columns differ in length. Give each a value, or null, for every problem.")
    return [{key: column[place] for key, column in columns.items()} for place in index]
