"""Pages for a terminal or as Markdown, and rows as CSV that is safe in a spreadsheet."""

import csv
import io
import re
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from dcf.files.text import harmless
from dcf.report.page_parts import Line, Page, Rows, Table
from dcf.report.wording import one_line

_STYLES = {"title": "bold", "heading": "bold", "warning": "yellow", "note": "dim"}
_GAP = 2
_NARROWEST_TEXT = 22
_LONGEST_WORD = 30
_MARKDOWN_HEADINGS = {"title": "## ", "heading": "### "}


def print_page(page: Page, console: Console) -> None:
    for index, part in enumerate(page):
        if isinstance(part, Table):
            if index:
                console.print()
            _print_table(part, console)
        else:
            if index and part.is_heading:
                console.print()
            if part.style == "verbatim":
                console.print(_text(part.text), soft_wrap=True)
            else:
                _print_trimmed(_text(part.text, _STYLES.get(part.style, "")), console)


def _text(text: str, style: str = "") -> Text:
    return Text(harmless(text), style=style)


def _print_trimmed(renderable: RichTable | Text, console: Console, width: int = 0) -> None:
    """Print with no spaces at the ends of lines, and `width` wide if the console is narrower."""
    options = console.options.update_width(max(width, console.width))
    for segments in console.render_lines(renderable, options, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)


def _print_table(table: Table, console: Console) -> None:
    """Split a wide table between its columns, because rich would cut its figures or drop them."""
    console.print(_text(table.title, "bold"))
    widths = [_least_width(table, index) for index in range(len(table.header))]

    def needed(columns: list[int]) -> int:
        return sum(widths[index] + _GAP for index in columns) - _GAP

    pieces = [[0]]
    for index in range(1, len(widths)):
        if len(pieces[-1]) > 1 and needed([*pieces[-1], index]) > console.width:
            pieces.append([0])
        pieces[-1].append(index)
    for number, columns in enumerate(pieces):
        if number:
            console.print()
        drawn = _rich_table(table.with_columns(columns), console.width)
        _print_trimmed(drawn, console, needed(columns))


def _least_width(table: Table, index: int) -> int:
    """The width below which a column would wrap a figure, or be hard to read."""
    lines = [line for row in table.rows for line in harmless(row[index]).split("\n")]
    widest = max(map(cell_len, lines), default=0)
    if index in table.text_columns:
        widest = min(widest, max(_NARROWEST_TEXT, _longest_word(" ".join(lines))))
    return max(widest, _longest_word(table.header[index]))


def _longest_word(text: str) -> int:
    return min(_LONGEST_WORD, max(map(cell_len, text.split()), default=0))


def _rich_table(table: Table, width: int) -> RichTable:
    columns = zip(table.header, *table.rows, strict=True)
    fits_unwrapped = sum(max(map(cell_len, column)) + _GAP for column in columns) <= width + _GAP
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index, title in enumerate(table.header):
        is_text, least = index in table.text_columns, _least_width(table, index)
        drawn.add_column(
            _text(title),
            justify="left" if is_text else "right",
            overflow="fold",
            width=None if is_text or fits_unwrapped else least,
            min_width=least,
        )
    for row in table.rows:
        drawn.add_row(*map(_text, row))
    return drawn


def markdown(page: Page) -> str:
    blocks = []
    for part in page:
        if isinstance(part, Line):
            blocks.append(_MARKDOWN_HEADINGS.get(part.style, "") + _markdown(part.text))
        else:
            rule = [":--" if n in part.text_columns else "--:" for n in range(len(part.header))]
            header, *rows = ([_markdown(cell) for cell in row] for row in (part.header, *part.rows))
            blocks.append(f"### {_markdown(part.title)}")
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows)))
    return "\n\n".join(blocks) + "\n"


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~#]", r"\\\g<0>", one_line(text))


def csv_text(rows: Rows) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([_cell(value) for value in row] for row in (rows.header, *rows.values))
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return int(value)
    if not isinstance(value, str):
        return value
    text = harmless(value)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith("\t")
    return f"'{text}" if is_formula else text
