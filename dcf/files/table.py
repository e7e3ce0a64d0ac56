"""The one reader of tables, for items and results: CSV, Excel and JSON, gzipped or not."""

import csv
import io
import json
import math
import re
import unicodedata
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from dcf.errors import InputError
from dcf.files.text import check_size, check_unicode, decoded, read_bytes, well_formed

MAX_TABLE_BYTES = 256 * 1024 * 1024
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Tab is first, so that a table of one column keeps the commas in its cells.
_DELIMITERS = "\t,;|"
_HEADER_SEARCH_ROWS = 50
_QUOTING = 'Quote the whole cell, and double each " inside it.'
_OBJECT_START = re.compile(r"[^\s,\[\]\ufeff]")
_INVISIBLE = re.compile("[\u200b\ufeff\u200e\u200f]")
_STRAY_BYTES = {0xDC00 + n: bytes([n]).decode("cp1252", "backslashreplace") for n in range(256)}

Row = tuple[int, list[str]]
"""A line's number, and its cells."""
NumberedObject = tuple[int, dict[str, Any]]
"""A line's number, and its fields by name."""
Wanted = Sequence[Collection[str]]
"""For each column that the caller expects, the names that it may have."""


@dataclass(frozen=True)
class Grid:
    """Cells of text under a header. The rows can be read only once."""

    path: Path
    header: list[str]
    header_line: int
    rows: Iterator[Row]
    delimiter: str | None
    """The delimiter of a CSV file, or None for a workbook."""

    def too_many_cells(self, line: int) -> InputError:
        cure = "Name every column."
        if self.delimiter:
            cure = f"Quote any cell that holds '{self.delimiter}'."
        return row_error(self.path, line, f"it has more cells than the header. {cure}")


@dataclass(frozen=True)
class _Worksheet:
    rows: list[Row]
    """The rows that are not blank."""
    uncomputed: list[Any]
    """The cells that hold a formula and no value for it."""


def read_table(path: Path, wanted: Wanted, *, verbatim: bool) -> Grid | Iterator[NumberedObject]:
    """The file's table, or its objects if it is JSON.

    A `verbatim` file holds text for prompts, so whatever leaves that text in doubt is refused.
    """
    data = read_bytes(path, MAX_TABLE_BYTES)
    if data.startswith(_WORKBOOK_MAGIC):
        return _workbook_table(path, data, wanted, verbatim)
    text = decoded(path, data)
    if verbatim:
        check_unicode(path, text)
    looks_like_json = re.match(r"\s*\{", text) and text.rstrip(" \t\n,").endswith("}")
    if looks_like_json or unpacked_name(path).suffix.lower() in JSON_SUFFIXES:
        return _json_objects(path, text, verbatim)
    return _csv_table(path, text, wanted, verbatim)


def unpacked_name(path: Path) -> Path:
    """The path without `.gz`."""
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def row_error(path: Path, line: int, message: str) -> InputError:
    return InputError(f"{path}: row {line}: {message}")


def tidy(label: str) -> str:
    """A label in one spelling, without stray blanks. Stray bytes are shown as Windows-1252."""
    if not label.isascii():
        label = _INVISIBLE.sub("", unicodedata.normalize("NFKC", label.translate(_STRAY_BYTES)))
    return " ".join(label.split())


def folded(label: str) -> str:
    return tidy(label).casefold()


def _header_rank(row: Row, wanted: Wanted, verbatim: bool) -> tuple[int, ...]:
    """How likely a row is to be the header. The first figure counts the wanted columns in it."""

    def spelling(name: str) -> str:
        return folded(name[:200]).lstrip("# ").replace(" ", "_")

    line, cells = row
    names = [spelling(cell) for cell in cells if cell.strip()]
    found = sum(not set(names).isdisjoint(map(spelling, group)) for group in wanted)
    # A title such as "Model, large" names a column too, and is narrower than the header. Width
    # says nothing among prompts, which may hold tables of their own.
    width = 0 if verbatim or found == len(wanted) else len(names)
    return found, min(len(names), 2), width, -line, len(cells)


def _csv_table(path: Path, text: str, wanted: Wanted, verbatim: bool) -> Grid:
    """The table under the delimiter that gives the best header.

    Libraries that guess a delimiter go by the cells, and lists, code or Markdown mislead them.
    """
    # The limit is process-wide, and by default shorter than a prompt may be.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TABLE_BYTES))
    ranks = {
        (delimiter, line): _header_rank((line, cells), wanted, verbatim)
        for delimiter in _DELIMITERS
        for line, cells in _opening_rows(path, text[:1_000_000], delimiter, verbatim)
    }
    delimiter, line = max(ranks, key=ranks.__getitem__)
    body = text.split("\n", line - 1)[-1]
    rows = _split(path, body, delimiter, line, strict=verbatim)
    if not verbatim and '"' in body:
        rows = _with_closed_quotes(path, rows, body.count('"'))
    _, cells = next(rows)
    header = [cell.strip() for cell in cells]
    if not any(header):
        raise _no_header(path)
    return Grid(path, header, line, rows, delimiter)


def _opening_rows(path: Path, text: str, delimiter: str, verbatim: bool) -> Iterable[Row]:
    """The rows that might be the header."""
    if verbatim:  # A line within a quoted prompt is no header.
        return islice(_split(path, text, delimiter), _HEADER_SEARCH_ROWS)
    # Each line is read alone, so that a stray quotation mark in a title hides nothing.
    lines = enumerate(text.split("\n")[:_HEADER_SEARCH_ROWS], 1)
    return [next(_split(path, line, delimiter, number)) for number, line in lines]


def _split(
    path: Path, text: str, delimiter: str, first_line: int = 1, strict: bool = False
) -> Iterator[Row]:
    """The rows, and then an empty one, unless an unclosed quotation mark swallows that."""
    lines = chain(io.StringIO(text), ["\n"])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for cells in reader:
            yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        message = f"a quotation mark is out of place ({error}). {_QUOTING}"
        raise row_error(path, line, message) from None


def _with_closed_quotes(path: Path, rows: Iterator[Row], marks: int) -> Iterator[Row]:
    """The rows of a lenient reader, which joins all from a stray quotation mark to the next."""
    for line, cells in rows:
        if marks % 2 and any("\n" in cell for cell in cells):
            break
        yield line, cells
    if cells:
        raise row_error(path, line, f"a quotation mark is never closed. {_QUOTING}")


def _no_header(path: Path) -> InputError:
    return InputError(f"{path}: no column is named, as the file is empty. Add a header and rows.")


def _workbook_table(path: Path, data: bytes, wanted: Wanted, verbatim: bool) -> Grid:
    """The table on the visible sheet that names the most of the wanted columns."""
    sheets = _worksheets(path, data)
    rank = partial(_header_rank, wanted=wanted, verbatim=verbatim)
    headers = {
        title: max(sheet.rows[:_HEADER_SEARCH_ROWS], key=rank)
        for title, sheet in sheets.items()
        if sheet.rows
    }
    if not headers:
        raise _no_header(path)
    found = {title: rank(row)[0] for title, row in headers.items()}
    title, *rivals = [title for title in found if found[title] == max(found.values())]
    if rivals:
        raise InputError(
            f"{path}: the sheets '{title}' and '{rivals[0]}' could each be the table. "
            "Hide the others, or save the one as a file of its own."
        )
    line, cells = headers[title]
    header = [cell.strip() for cell in cells]
    while not header[-1]:  # A cell may have a style and nothing else.
        header.pop()
    sheet = sheets[title]
    for cell in sheet.uncomputed:
        if cell.row >= line and cell.column <= len(header):
            raise InputError(
                f"{path}: the formula in cell {cell.coordinate} of '{title}' was never computed. "
                "Open the workbook in a spreadsheet program and save it, or write the value."
            )
    # A workbook stores no empty cells at the end of a row.
    rows = ((n, row + [""] * (len(header) - len(row))) for n, row in sheet.rows if n > line)
    return Grid(path, header, line, rows, delimiter=None)


def _worksheets(path: Path, data: bytes) -> dict[str, _Worksheet]:
    """Each visible sheet, by its title."""
    from openpyxl import load_workbook

    try:
        unpacked = sum(part.file_size for part in ZipFile(io.BytesIO(data)).infolist())
        check_size(path, unpacked, MAX_TABLE_BYTES)
        # openpyxl warns of each feature that it would lose on saving.
        with warnings.catch_warnings(action="ignore"):
            sheets = load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets
            return {s.title: _worksheet(s, data) for s in sheets if s.sheet_state == "visible"}
    except InputError:
        raise
    except Exception as error:  # A damaged workbook fails in any of several parsers.
        raise InputError(
            f"{path} cannot be read as an Excel workbook ({error}). Save it as .xlsx or CSV."
        ) from None


def _worksheet(sheet: Any, data: bytes) -> _Worksheet:
    from openpyxl import load_workbook
    from openpyxl.cell.read_only import EMPTY_CELL

    rows, valueless = [], set()
    sheet.reset_dimensions()  # Some programs write wrong ones, which would cut it.
    for line, cells in enumerate(sheet.rows, 1):
        texts = list(map(_cell_text, cells))
        if "".join(texts).strip():
            rows.append((line, texts))
        for cell in cells:
            # A formula that was computed and gave an empty text has the type "str".
            if cell.value is None and cell is not EMPTY_CELL and cell.data_type != "str":
                valueless.add(cell.coordinate)
    if not valueless:
        return _Worksheet(rows, [])
    # openpyxl reads either values or formulas, so the formulas take a second pass.
    written = load_workbook(io.BytesIO(data), read_only=True)[sheet.title]
    written.reset_dimensions()
    formulas = (cell for cells in written.rows for cell in cells if cell.data_type == "f")
    return _Worksheet(rows, [cell for cell in formulas if cell.coordinate in valueless])


def _cell_text(cell: Any) -> str:
    """A workbook's cell as a person would type it, with none of its digits rounded away."""
    from openpyxl.utils.escape import unescape

    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float() if re.search(r"[0#](\\?\s)?%", cell.number_format):
            return f"{value * 100:.15g}%"
        case int() if re.fullmatch("0+", cell.number_format):
            return str(value).zfill(len(cell.number_format))
        case float():
            return f"{Decimal(f'{value:.15g}'):f}"
        case datetime() if value.time() == time():
            return str(value.date())
    return unescape(str(value)).replace("\r\n", "\n")


def _json_objects(path: Path, text: str, verbatim: bool) -> Iterator[NumberedObject]:
    """One object after another, or a list of them. An object may take several lines."""
    decoder = json.JSONDecoder(object_pairs_hook=_storable_object if verbatim else None)
    line, start, end = 1, 0, 0
    open_lists = 0
    while opening := _OBJECT_START.search(text, end):
        line += text.count("\n", start, opening.start())
        start = opening.start()
        open_lists += text.count("[", end, start) - text.count("]", end, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise InputError(f"{path}:{line}: this is not valid JSON: {cause}.") from None
        if not isinstance(value, dict):
            raise InputError(f'{path}:{line}: a row must be an object, such as {{"id": 1}}.')
        yield line, value
    if open_lists > text.count("]", end):
        raise InputError(
            f"{path}:{line}: the list is never closed, so some rows may be missing. "
            "Save the whole file again."
        )


def _storable_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = {well_formed(key): _storable(item) for key, item in pairs}
    if len(value) < len(pairs):
        raise ValueError("a field is given twice")
    return value


def _storable(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_storable, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None  # pandas writes NaN for an empty cell.
    return well_formed(value) if isinstance(value, str) else value
