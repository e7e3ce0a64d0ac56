"""Delimited tables as spreadsheets save them."""

import csv
import io
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dcf.errors import InputError
from dcf.files.text import read_text

MAX_TABLE_BYTES = 256 * 1024 * 1024
_DELIMITERS = ",;\t|"
_HEADER_SEARCH_LINES = 50
_SPARE_COLUMNS = 8
_PLAIN = {mark: re.compile(rf"-?\d{{1,40}}([{mark}]\d+)?", re.ASCII) for mark in ".,"}


@dataclass(frozen=True)
class Sheet:
    path: Path
    delimiter: str
    spellings: tuple[str, ...]
    """The header as it is written."""
    cells: pd.DataFrame
    """Texts, indexed by line, with the columns numbered."""
    header_line: int = 1
    place: str = "row"
    """What an error calls a line."""

    @cached_property
    def header(self) -> tuple[str, ...]:
        return tuple(map(str.casefold, self.spellings))

    def has(self, name: str) -> bool:
        return folded(name) in self.header

    def first_of(self, names: Iterable[str]) -> str | None:
        return next(filter(self.has, names), None)

    def column(self, name: str) -> "pd.Series[str]":
        if self.header.count(folded(name)) > 1:
            raise InputError(f"{self.path}: two columns are named '{name}'. Rename one.")
        return self.cells.iloc[:, self.header.index(folded(name))]

    def only(self, rows: "pd.Series[bool]") -> "Sheet":
        return replace(self, cells=self.cells[rows])

    def error(self, line: int, message: str) -> InputError:
        return InputError(f"{self.path}: {self.place} {line}: {message}")


def each_distinct(cells: "pd.Series[str]", function: Callable[[str], str]) -> "pd.Series[str]":
    """`function` of each cell, called once for each distinct text, in order of appearance."""
    codes, texts = pd.factorize(cells.to_numpy())
    results = np.fromiter(map(function, texts), object, len(texts))
    return pd.Series(results[codes], cells.index, dtype=object)


def tidy(text: str) -> str:
    if not text.isascii():
        text = re.sub("[\u200b\ufeff\u200e\u200f]", "", unicodedata.normalize("NFKC", text))
    return " ".join(text.split())


def folded(text: str) -> str:
    return tidy(text).casefold()


def read_sheet(path: Path, wanted: Sequence[Sequence[str]]) -> Sheet:
    """The header is the line that has a name from the most of the `wanted` groups."""
    # Only labels can be outside ASCII, so a wrong guess at a code page changes no figure.
    text = read_text(path, MAX_TABLE_BYTES, legacy="cp1252")
    if text.startswith(("PK\x03\x04", "ÐÏ")):
        raise InputError(f"{path} is a workbook. Save the sheet as CSV.")
    start, delimiter, names = _find_header(text[:1_000_000].split("\n"), wanted)
    data = text.split("\n", start)[-1].encode(errors="replace")
    del text
    if not names:
        raise InputError(
            f"{path}: no column is named, as the file is empty. Add a header and rows."
        )
    cells = _parsed(path, data, delimiter, start, len(names))
    return _tidied(Sheet(path, delimiter, names, cells, start + 1))


def sheet_of_records(
    path: Path, records: Iterable[tuple[int, Mapping[str, Any]]], place: str
) -> Sheet:
    """From numbered records of scalars, as JSON holds them."""
    lines: list[int] = []
    columns: dict[str, list[str]] = defaultdict(list)
    for line, record in records:
        for name, value in record.items():
            column = columns[name]
            column += [""] * (len(lines) - len(column))
            column.append("" if value is None else str(value))
        lines.append(line)
    cells = [column + [""] * (len(lines) - len(column)) for column in columns.values()]
    frame = pd.DataFrame(dict(enumerate(cells)), lines, dtype=object)
    return _tidied(Sheet(path, "", tuple(map(tidy, columns)), frame, place=place))


def _tidied(sheet: Sheet) -> Sheet:
    """Without stray spaces, blank rows and repeats of the header."""
    cells = pd.DataFrame({name: each_distinct(own, tidy) for name, own in sheet.cells.items()})
    blank = headers = cells
    for index, name in enumerate(sheet.header):
        blank = blank[blank[index] == ""]
        headers = headers[each_distinct(headers[index], str.casefold) == name]
    cells = cells.drop(blank.index.union(headers.index))
    if cells.empty:
        raise InputError(f"{sheet.path} has a header and no rows.")
    return replace(sheet, cells=cells)


def _parsed(path: Path, data: bytes, delimiter: str, start: int, width: int) -> pd.DataFrame:
    """`data` begins with the header, which follows `start` lines."""
    unclosed = "a quotation mark is never closed."
    too_long = (
        "it has more cells than the header. "
        f"Quote any cell that holds '{delimiter}', such as a number with a decimal comma."
    )
    columns = range(max(width, data[: data.find(b"\n")].count(delimiter.encode())) + _SPARE_COLUMNS)
    try:
        frame = pd.read_csv(
            io.BytesIO(data),
            sep=delimiter,
            names=list(columns),
            dtype={n: object if n < width else "category" for n in columns},
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        found = re.search(r"(line|row) (\d+)", str(error))
        is_open = bool(found and found[1] == "row")
        line = start + is_open + int(found[2] if found else 1)
        raise InputError(f"{path}: row {line}: {unclosed if is_open else too_long}") from None
    cells = frame.iloc[:, :width]
    breaks = np.zeros(len(frame), int)
    if data.count(b"\n") + (not data.endswith(b"\n")) > len(frame):
        breaks += sum(own.str.count("\n").to_numpy(int) for _, own in cells.items())
    lines = start + 1 + np.arange(len(frame)) + breaks.cumsum() - breaks
    if breaks.any() and data.count(b'"') % 2:
        raise InputError(f"{path}: row {lines[breaks > 0][0]}: {unclosed}")
    for _, spare in frame.iloc[1:, width:].items():
        if (filled := spare.isin([text for text in spare.unique() if tidy(text)])).any():
            raise InputError(f"{path}: row {lines[1:][filled][0]}: {too_long}")
    return cells.set_axis(lines).iloc[1:]


def _find_header(
    lines: list[str], wanted: Sequence[Sequence[str]]
) -> tuple[int, str, tuple[str, ...]]:
    candidates = []
    for number, line in enumerate(lines[:_HEADER_SEARCH_LINES]):
        for delimiter in _DELIMITERS:
            reader = csv.reader(
                [line[:100_000].lstrip("#")], delimiter=delimiter, skipinitialspace=True
            )
            names = [tidy(cell) for cell in next(reader, [])]
            while names and not names[-1]:
                names.pop()
            header = set(map(str.casefold, names))
            missing = sum(header.isdisjoint(map(folded, group)) for group in wanted)
            if not missing:
                return number, delimiter, tuple(names)
            candidates.append((missing, -len(names), number, delimiter, tuple(names)))
    return min(candidates, key=lambda candidate: candidate[:3])[2:]


def number_columns(
    sheet: Sheet, columns: Mapping[str, Mapping[str, float]], decimal: str | None
) -> list["pd.Series[float]"]:
    """The columns as numbers, under the one decimal mark that fits them all.

    Each column comes with the words that may stand for a number in it.
    """
    marks = (decimal or ".,") if sheet.delimiter else "."
    if marks != "," and sheet.delimiter != ";":
        plain = [_plain_numbers(sheet.column(name)) for name in columns]
        if len(numbers := [own for own in plain if own is not None]) == len(columns):
            return numbers
    read = {name: _readings(sheet.column(name), words, marks) for name, words in columns.items()}
    best = min(marks, key=lambda mark: sum(np.isinf(own[mark]).sum() for own in read.values()))
    for name, own in read.items():
        for line in own.index[np.isinf(own[best])][:1]:
            text = sheet.column(name)[line]
            cause = (
                f"does not use the decimal mark '{best}'" if is_number(text) else "is not a number"
            )
            raise sheet.error(line, f"{name} '{text[:40]}' {cause}. Correct or remove the row.")
    if len(marks) == 2 and best == "." and not any(np.isinf(r[","]).any() for r in read.values()):
        for name, own in read.items():
            _check_unambiguous(sheet, name, own)
    return [own[best] for own in read.values()]


def _plain_numbers(cells: "pd.Series[str]") -> "pd.Series[float] | None":
    """Most files need nothing more, and this is many times quicker."""
    try:
        values = cells.to_numpy().astype(float)
    except ValueError:
        return None
    is_plain = (np.abs(values) < 1e100).all() and not any("_" in text for text in cells.to_numpy())
    return pd.Series(values, cells.index) if is_plain else None


def _readings(cells: "pd.Series[str]", words: Mapping[str, float], marks: str) -> pd.DataFrame:
    """A column for each mark. Infinity stands for a text that it cannot read."""
    codes, texts = pd.factorize(cells.to_numpy())

    def value(text: str, mark: str) -> float:
        if _PLAIN[mark].fullmatch(text):
            return float(text.replace(",", "."))
        number = _number(text, mark)
        return words.get(text.casefold(), math.inf) if number is None else number

    values = {m: np.fromiter((value(text, m) for text in texts), float)[codes] for m in marks}
    return pd.DataFrame(values, cells.index)


def _check_unambiguous(sheet: Sheet, name: str, readings: pd.DataFrame) -> None:
    differing = readings[(readings["."] - readings[","]).abs() > 0]
    texts = sheet.column(name)[differing.index]
    for line, text, (point, comma) in zip(texts.index, texts, differing.to_numpy(), strict=True):
        if "," in text or sheet.delimiter == ";":
            raise sheet.error(
                line,
                f"{name} '{text}' could be {point:g} or {comma:g}. "
                "Say which mark is the decimal one, with --decimal . or --decimal ,",
            )


def is_number(text: str) -> bool:
    return any(_number(text, mark) is not None for mark in ".,")


def _number(text: str, mark: str) -> float | None:
    text = re.sub("[−–]", "-", text).removeprefix("'").strip("$ ")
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
