"""A file of results as columns of tidied text, and those columns as numbers."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dcf.errors import InputError
from dcf.files.table import Grid, NumberedObject, folded, tidy
from dcf.notices import Notice

METRICS_COLUMN = "metrics"
"""The column in which lm-evaluation-harness lists the fields that are scores."""
_PLAIN = {mark: re.compile(rf"-?\d{{1,40}}([{mark}]\d+)?", re.ASCII) for mark in ".,"}
_LARGEST = 1e100


@dataclass(frozen=True)
class Origin:
    """What a harness's own format says of its results, beyond their rows."""

    solver: str = ""
    task: str = ""
    is_one_run: bool = False
    """Whether the passes are known to be of one run, so that they cannot differ as runs do."""
    is_simulated: bool = False
    marks_faults: bool = False
    """Whether a row's `error` is known to be the infrastructure's, and not the system's."""
    reducer: str | None = None
    """The name of the rule that turned an item's passes into one score, if the format says."""
    columns: tuple[str, ...] = ()
    """The columns that say how a judge came to the scores."""
    baseline: str | None = None
    """A system that the file holds only as what the other was compared with."""
    score_range: tuple[float, float] | None = None
    notices: tuple[Notice, ...] = ()


Results = tuple[Sequence[dict[str, Any]], Origin]
"""A harness's rows, under the usual names. An `error` is the infrastructure's, not the agent's."""


@dataclass(frozen=True)
class Sheet:
    """A file of results, in any format, as named columns of text."""

    path: Path
    spellings: tuple[str, ...]
    """The header as it is written."""
    cells: pd.DataFrame
    """Texts, indexed by line, with the columns numbered."""
    place: str = "row"
    """The word for a line in an error, such as row or sample."""
    header_line: int = 1
    delimiter: str | None = None
    """The delimiter of a CSV file. Other formats have none."""
    is_workbook: bool = False
    origin: Origin = field(default_factory=Origin)

    @cached_property
    def header(self) -> tuple[str, ...]:
        return tuple(map(str.casefold, self.spellings))

    @property
    def is_export(self) -> bool:
        """Whether `dcf export` wrote the file."""
        return self.has("run_hash")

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


def sheet_of_grid(grid: Grid) -> Sheet:
    names = list(map(tidy, grid.header))
    names[0] = names[0].lstrip("# ")  # NumPy writes a header as a comment.
    while names and not names[-1]:
        names.pop()
    width = len(names)
    tidy_once = cache(tidy)  # Equal cells then share their memory too.
    lines: list[int] = []
    texts: list[str] = []
    for line, cells in grid.rows:
        if len(cells) != width:
            if any(map(tidy_once, cells[width:])):
                raise grid.too_many_cells(line)
            cells = (cells + [""] * width)[:width]
        lines.append(line)
        texts += map(tidy_once, cells)
    frame = pd.DataFrame(np.array(texts, object).reshape(len(lines), width), lines, dtype=object)
    sheet = Sheet(
        grid.path,
        tuple(names),
        frame,
        header_line=grid.header_line,
        delimiter=grid.delimiter,
        is_workbook=grid.delimiter is None,
    )
    return _without_filler(sheet)


def sheet_of_objects(path: Path, objects: Iterable[NumberedObject], place: str) -> Sheet:
    """A sheet with a column for each field. The objects hold only scalars."""
    tidy_once = cache(tidy)
    lines: list[int] = []
    columns: dict[str, list[str]] = defaultdict(list)
    for line, fields in objects:
        for name, value in fields.items():
            column = columns[name]
            column += [""] * (len(lines) - len(column))
            column.append("" if value is None else tidy_once(str(value)))
        lines.append(line)
    if len(set(lines)) < len(lines):  # A list on one line.
        place, lines = "record", list(range(1, len(lines) + 1))
    cells = [column + [""] * (len(lines) - len(column)) for column in columns.values()]
    frame = pd.DataFrame(dict(enumerate(cells)), lines, dtype=object)
    return _without_filler(Sheet(path, tuple(map(tidy, columns)), frame, place))


def _without_filler(sheet: Sheet) -> Sheet:
    """The sheet without blank rows and repeats of the header."""
    blank = headers = sheet.cells
    for index, name in enumerate(sheet.header):
        blank = blank[blank[index] == ""]
        headers = headers[each_distinct(headers[index], str.casefold) == name]
    cells = sheet.cells.drop(blank.index.union(headers.index))
    if cells.empty:
        raise InputError(f"{sheet.path} has a header and no rows.")
    return replace(sheet, cells=cells)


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
    unread = {mark: sum(np.isinf(own[mark]).sum() for own in read.values()) for mark in marks}
    best = min(marks, key=unread.__getitem__)
    for name, own in read.items():
        if sheet.is_workbook and decimal != ".":
            _check_no_commas(sheet, name)
        if len(faulty := own.index[np.isinf(own[best])]):
            text = sheet.column(name)[faulty[0]]
            cause = "is not a number"
            if is_number(text):
                cause = f"does not use the decimal mark '{best}'"
            message = f"{name} '{text[:40]}' {cause}. Correct or remove the row."
            raise sheet.error(faulty[0], message)
    if unread == {".": 0, ",": 0}:
        for name, own in read.items():
            _check_unambiguous(sheet, name, own)
    return [own[best] for own in read.values()]


def _check_no_commas(sheet: Sheet, name: str) -> None:
    """A workbook's own numbers come with a point, so a comma in its text could be either mark."""
    for line, text in zip(sheet.cells.index, sheet.column(name), strict=True):
        if "," in text and is_number(text):
            raise sheet.error(
                line,
                f"{name} '{text}' is stored as text. Make it a number in the workbook, or give "
                "--decimal . if its commas mark thousands.",
            )


def _plain_numbers(cells: "pd.Series[str]") -> "pd.Series[float] | None":
    """The cells as numbers if all are plain, as in most files. That is many times quicker."""
    try:
        values = cells.to_numpy().astype(float)
    except ValueError:
        return None
    if not (np.abs(values) < _LARGEST).all() or any("_" in text for text in cells.to_numpy()):
        return None
    return pd.Series(values, cells.index)


def _readings(cells: "pd.Series[str]", words: Mapping[str, float], marks: str) -> pd.DataFrame:
    """The cells' values under each mark. Infinity stands for a text that the mark cannot read."""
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
    """The value of a number as a spreadsheet shows it, such as $1,250.50, (3) or 12 %."""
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
    if abs(value) >= _LARGEST:
        return None
    return value / 100 if percent else value
