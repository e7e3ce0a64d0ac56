"""The rows of a file of items. Their text reaches prompts, so none of it is tidied."""

import csv
import io
import json
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from dcf.errors import InputError
from dcf.files.text import read_text, well_formed

MAX_ITEMS = 100_000
MAX_BYTES = 256 * 1024 * 1024
_HEADER_SEARCH_ROWS = 20

Row = tuple[int, dict[str, Any]]
"""A line's number, and its fields."""


def read_rows(path: Path, wanted: Collection[str] = ()) -> list[Row]:
    """A field that differs from a `wanted` one only in case or blanks gets that one's name."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path} is no text file. Save it as CSV, in UTF-8.")
    spellings = {_folded(name): name for name in wanted}
    rows: list[Row] = []
    for line, row in _rows(path, spellings):
        if len(rows) == MAX_ITEMS:
            raise InputError(f"{path}:{line}: this is past the limit of {MAX_ITEMS:,} items.")
        named = {key if key in wanted else _spelling(key, row, spellings): row[key] for key in row}
        rows.append((line, named))
    if not rows:
        raise InputError(f"{path}:1: the file holds no items.")
    if len(rows) == 1 and _holds_columns(rows[0][1]):
        raise InputError(
            f"{path}:1: this holds whole columns, and not one object for each item. "
            'In pandas, save it with to_json(orient="records", lines=True).'
        )
    return rows


def _holds_columns(row: dict[str, Any]) -> bool:
    sizes = {len(value) if isinstance(value, list | dict) else 0 for value in row.values()}
    return len(row) > 1 and len(sizes) == 1 and min(sizes) > 1


def has_types(path: Path) -> bool:
    return path.suffix.lower() in (".jsonl", ".ndjson", ".json", ".parquet")


def _rows(path: Path, spellings: Collection[str]) -> Iterator[Row]:
    if path.suffix.lower() == ".parquet":
        from dcf.tasks.items.parquet import parquet_rows  # It is slow to import.

        return enumerate(parquet_rows(path, MAX_ITEMS, MAX_BYTES), 1)
    text = read_text(path, MAX_BYTES)
    is_json = has_types(path) or text.lstrip()[:1] == "{"
    return _json_rows(path, text) if is_json else _csv_rows(path, text, spellings)


def _folded(name: str) -> str:
    return "_".join(name.replace("\u200b", "").casefold().split())


def _spelling(key: str, row: Collection[str], spellings: dict[str, str]) -> str:
    meant = spellings.get(_folded(key))
    return meant if meant and meant not in row else key.strip()


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    """One object after another, or a list of them. An object may take several lines."""
    decoder, index, line, counted = json.JSONDecoder(object_pairs_hook=_object), 0, 1, 0
    while True:
        while index < len(text) and (text[index] in ",[]\ufeff" or text[index].isspace()):
            index += 1
        if index == len(text):
            return
        line, counted = line + text.count("\n", counted, index), index
        try:
            value, index = decoder.raw_decode(text, index)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise InputError(f"{path}:{line}: this is not valid JSON: {cause}.") from None
        if not isinstance(value, dict):
            raise InputError(f'{path}:{line}: an item is an object, such as {{"question": "..."}}.')
        yield line, value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = {well_formed(key): _storable(item) for key, item in pairs}
    if len(value) < len(pairs):
        raise ValueError("a field is given twice")
    return value


def _storable(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_storable, value))
    if isinstance(value, float) and value - value != 0:
        return None  # pandas writes NaN for an empty cell.
    return well_formed(value) if isinstance(value, str) else value


def _csv_rows(path: Path, text: str, spellings: Collection[str]) -> Iterator[Row]:
    delimiter, start, header = _header(path, text, spellings)
    names = [name for name in header if name]
    if len(set(names)) < len(names):
        raise InputError(f"{path}:{start}: two columns have one name. Rename one.")
    for line, cells in _records(path, text, delimiter):
        if line <= start or not any(cells) or cells == header:
            continue
        if any(cells[len(header) :]) or (header[-1] == "" and any(cells[len(names) + 1 :])):
            raise InputError(
                f"{path}:{line}: this row has more cells than the header. "
                f"Quote any cell that holds '{delimiter}'."
            )
        yield line, {name: cell for name, cell in zip(header, cells, strict=False) if name}


def _header(path: Path, text: str, spellings: Collection[str]) -> tuple[str, int, list[str]]:
    """The first row that names most of the fields, so that a title may stand above it."""
    candidates = []
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text[:100_000]), delimiter=delimiter, skipinitialspace=True)
        line = 1
        for cells in islice(reader, _HEADER_SEARCH_ROWS):
            names = [cell.strip() for cell in cells]
            found = len({_folded(name) for name in names} & set(spellings))
            is_wide = sum(map(bool, names)) > 1
            candidates.append((-found, not is_wide, line, -len(names), delimiter, names))
            line = reader.line_num + 1
    _, _, line, _, delimiter, names = min(candidates, default=(0, False, 1, 0, ",", []))
    if not any(names):
        raise InputError(f"{path}:1: the file holds no items.")
    return delimiter, line, names


def _records(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    # The limit is process-wide, and by default shorter than a prompt may be.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            # Blanks that open a quoted cell may be the indent of code.
            yield line, [cell.rstrip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}:{line}: a quotation mark in this row is out of place ({error}). "
            'Quote the whole cell, and double each " inside it.'
        ) from None
