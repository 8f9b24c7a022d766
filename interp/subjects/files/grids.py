"""Tables that are grids of cells: delimited text, and the sheets of a workbook."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from interp.errors import InputError, shorten
from interp.subjects.files.header import header_score
from interp.subjects.files.numbers import SAFE_DIGITS, as_text
from interp.subjects.files.table import Row, Table

_LINES_ABOVE_HEADER = 50
_MAX_UNPACKED_BYTES = 500_000_000
_SEPARATORS = ",;\t| "


def _below_header(candidates: Iterable[Iterator[Row]], given: dict[str, str]) -> Table:
    """Of several readings of a file, the one with the most header-like row near its top."""
    best, table = (-1, False), Table([], [])
    for rows in candidates:
        top: list[Row] = []
        try:
            top.extend(islice(rows, _LINES_ABOVE_HEADER))
        except InputError as error:  # It matters only if this reading turns out to be the right one.
            rows = _raising(error)
        for index, (_, header) in enumerate(top):
            if (merit := (header_score(header, given), any(header))) > best:
                best, table = merit, Table(header, tidied(header, chain(top[index + 1 :], rows)))
    return table


def tidied(header: Sequence[str], rows: Iterable[Row]) -> Iterator[Row]:
    """Without blank rows, comments and repeats of the header."""
    names, width = list(header), 1 + max((index for index, name in enumerate(header) if name.strip()), default=0)
    for place, cells in rows:
        if not "".join(cells).strip() or cells == names or (len(cells) == 1 and cells[0].startswith("#")):
            continue
        if "".join(cells[width:]).strip():
            raise InputError(
                f"row {place} has more cells than the header has names. "
                'Put quotes around values that hold the separator, such as "1,234", or name every column.'
            )
        yield place, cells


def _raising(error: InputError) -> Iterator[Row]:
    yield from ()
    raise error


def delimited(text: str, given: dict[str, str]) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))

    def rows(separator: str) -> Iterator[Row]:
        lines = (match.group() for match in re.finditer(r".*\n|.+", text))
        if separator != " ":  # Padding after a closing quote is harmless, though not strict CSV.
            lines = (re.sub(rf'" +(?=[{separator}]|$)', '"', line) if '" ' in line else line for line in lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        start = 1
        try:
            for cells in reader:
                yield start, cells
                start = reader.line_num + 1
        except csv.Error:
            raise InputError(f"row {start} has a quote that is not closed in place. Mend that row.") from None

    return _below_header(map(rows, _SEPARATORS), given)


def workbook(content: bytes, given: dict[str, str], wanted: str | None) -> Table:
    import openpyxl

    unreadable = InputError("it is not a readable xlsx workbook. Save it again, as xlsx or CSV.")

    def cell(value: object) -> str:
        long = isinstance(value, int | float) and abs(value) >= 10**SAFE_DIGITS
        return f"{value:.3E}" if long else as_text(value)  # A numeric cell is a float, whatever it shows.

    def rows(sheet: Any) -> Iterator[Row]:
        try:
            sheet.reset_dimensions()  # Some writers state them wrongly.
            for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
                yield number, [cell(value) for value in values]
        except Exception:  # Damage surfaces as any of the zip, XML and openpyxl errors.
            raise unreadable from None

    try:
        unpacked = sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist())
        if unpacked <= _MAX_UNPACKED_BYTES:
            sheets = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
    except Exception:
        raise unreadable from None
    if unpacked > _MAX_UNPACKED_BYTES:
        raise InputError(f"it unpacks to over {_MAX_UNPACKED_BYTES // 10**6} MB. Save it as CSV, or keep a sample.")
    if wanted is not None:
        sheets = [sheets[_sheet_number(wanted, [sheet.title for sheet in sheets])]]
    tables = [(sheet.title, _below_header([rows(sheet)], given)) for sheet in sheets]
    best = max((header_score(table.header, given) for _, table in tables), default=0)
    fitting = [(title, table) for title, table in tables if header_score(table.header, given) == best]
    if best and len(fitting) > 1:
        raise InputError(f"the sheets {fitting[0][0]!r} and {fitting[1][0]!r} both hold answers. Choose with --sheet.")
    return fitting[0][1] if fitting else Table([], [])


def _sheet_number(wanted: str, titles: list[str]) -> int:
    """By its title, or else by its place, from 1."""
    for names in ([title.strip().casefold() for title in titles], [str(place + 1) for place in range(len(titles))]):
        if wanted.strip().casefold() in names:
            return names.index(wanted.strip().casefold())
    raise InputError(f"it has no sheet {wanted!r}. Give --sheet one of: {shorten(', '.join(map(repr, titles)), 200)}.")
