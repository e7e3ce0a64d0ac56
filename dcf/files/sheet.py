"""Delimited tables as spreadsheets save them."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dcf.errors import InputError, suggestion
from dcf.files.text import read_text

MAX_TABLE_BYTES = 64 * 1024 * 1024
_DELIMITERS = ",;\t|"
_HEADER_SEARCH_LINES = 50


@dataclass(frozen=True)
class Sheet:
    path: Path
    delimiter: str
    header: tuple[str, ...]
    rows: tuple[tuple[int, Sequence[str]], ...]
    """Each row's line number and cells."""

    def has(self, name: str) -> bool:
        return folded(name) in self.header

    def column(self, name: str) -> list[tuple[int, str]]:
        if self.header.count(folded(name)) > 1:
            raise InputError(f"{self.path}: two columns are named '{name}'. Rename one.")
        index = self.header.index(folded(name))
        return [(line, cells[index] if index < len(cells) else "") for line, cells in self.rows]

    def error(self, line: int, message: str) -> InputError:
        return InputError(f"{self.path}: row {line}: {message}")


def tidy(text: str) -> str:
    if not text.isascii():
        text = re.sub("[\u200b\ufeff\u200e\u200f]", "", unicodedata.normalize("NFKC", text))
    return " ".join(text.split())


def folded(text: str) -> str:
    return tidy(text).casefold()


def read_sheet(path: Path, required: Mapping[str, str]) -> Sheet:
    """`required` maps each column's name to the flag that can name another."""
    # Only labels can be outside ASCII, so a wrong guess at a code page changes no figure.
    text = read_text(path, MAX_TABLE_BYTES, legacy="cp1252")
    if text.startswith(("PK\x03\x04", "ÐÏ")):
        raise InputError(f"{path} is a workbook. Save the sheet as CSV.")
    lines = text.split("\n")
    start, delimiter, header = _find_header(path, lines[:_HEADER_SEARCH_LINES], required)
    rows = []
    for line, cells in _rows(path, "\n".join(lines[start + 1 :]), delimiter, start + 1):
        if not any(cells) or tuple(map(str.casefold, cells[: len(header)])) == header:
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}: row {line}: it has more cells than the header. "
                f"Quote any cell that holds '{delimiter}', such as a number with a decimal comma."
            )
        rows.append((line, cells))
    if not rows:
        raise InputError(f"{path} has a header and no rows.")
    return Sheet(path, delimiter, header, tuple(rows))


def _rows(path: Path, text: str, delimiter: str, offset: int) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = offset + 1
    try:
        for cells in reader:
            if (
                any(cell.count("\n") and cell.count(delimiter) > 1 for cell in cells)
                and text.count('"') % 2
            ):
                raise csv.Error("a quotation mark is never closed")
            yield line, [tidy(cell) for cell in cells]
            line = offset + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}: row {line}: {error}.") from None


def _find_header(
    path: Path, lines: list[str], required: Mapping[str, str]
) -> tuple[int, str, tuple[str, ...]]:
    candidates = []
    for number, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            reader = csv.reader(
                [line[:100_000].lstrip("#")], delimiter=delimiter, skipinitialspace=True
            )
            header = [folded(cell) for cell in next(reader, [])]
            while header and not header[-1]:
                header.pop()
            missing = [name for name in required if folded(name) not in header]
            if not missing:
                return number, delimiter, tuple(header)
            candidates.append((len(missing), -len(header), number, missing[0], header))
    _, _, number, name, header = min(candidates)
    raise InputError(
        f"{path}: row {number + 1}: no column is named '{name}'. "
        f"{suggestion(name, [cell[:40] for cell in header])} Name it with {required[name]}."
    )


def number_columns(table: Sheet, names: Sequence[str], decimal: str | None) -> list[list[float]]:
    """The columns as numbers, under the one decimal mark that fits them all."""
    columns = [table.column(name) for name in names]
    readings = {
        mark: [[_number(text, mark) for _, text in column] for column in columns]
        for mark in (decimal or ".,")
    }
    cells = [(name, *cell) for name, column in zip(names, columns, strict=True) for cell in column]
    flat = {mark: [value for column in read for value in column] for mark, read in readings.items()}
    best = min(flat, key=lambda mark: flat[mark].count(None))
    for (name, line, text), value in zip(cells, flat[best], strict=True):
        if value is None:
            mixed = _number(text, "," if best == "." else ".") is not None
            cause = f"does not use the decimal mark '{best}'" if mixed else "is not a number"
            raise table.error(line, f"{name} '{text[:40]}' {cause}. Correct or remove the row.")
    if len(flat) == 2 and None not in flat[","] and best == ".":
        for (name, line, text), point, comma in zip(cells, flat["."], flat[","], strict=True):
            if point != comma and ("," in text or table.delimiter == ";"):
                raise table.error(
                    line,
                    f"{name} '{text}' could be {point:g} or {comma:g}. "
                    "Say which mark is the decimal one, with --decimal . or --decimal ,",
                )
    return [[value or 0.0 for value in column] for column in readings[best]]


def _number(text: str, mark: str) -> float | None:
    text = re.sub("[−–]", "-", text).removeprefix("'")
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    group, point = r"[ ',]" if mark == "." else r"[ '.]", re.escape(mark)
    whole = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d+"
    pattern = rf"([-+]?)((?:{whole})(?:{point}\d*)?|{point}\d+)([eE][-+]?\d+)?( ?%)?"
    if not (match := re.fullmatch(pattern, text, re.ASCII)):
        return None
    sign, digits, exponent, percent = match.groups("")
    value = float(sign + re.sub(group, "", digits).replace(mark, ".") + exponent)
    return (
        (value / 100 if percent else value) if math.isfinite(value) and abs(value) < 1e100 else None
    )
