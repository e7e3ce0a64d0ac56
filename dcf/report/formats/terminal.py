"""A page in a terminal or a pipe."""

from typing import Literal

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from dcf.files.text import harmless
from dcf.report.page_parts import Line, Page, Plot, Table

_STYLES = {"title": "bold", "heading": "bold", "warning": "yellow", "note": "dim"}
_GAP = 2
_NARROWEST_TEXT = 22


def print_page(page: Page, console: Console) -> None:
    for index, part in enumerate(page):
        is_text = isinstance(part, Line) and part.style not in ("title", "heading")
        if index and not is_text:
            console.print()
        if isinstance(part, Table):
            console.print(_text(part.title, "bold"))
            for number, piece in enumerate(_fitted(part, console.width)):
                if number:
                    console.print()
                _print_trimmed(_rich_table(piece, console.width), console)
        elif isinstance(part, Plot):
            for line in _plot(part, min(console.width, 100)):
                console.print(_text(line), soft_wrap=True)
        elif part.style == "verbatim":
            console.print(_text(part.text), soft_wrap=True)
        else:
            _print_trimmed(_text(part.text, _STYLES.get(part.style, "")), console)


def _text(text: str, style: str = "") -> Text:
    return Text(harmless(text), style=style)


def _print_trimmed(renderable: RichTable | Text, console: Console) -> None:
    for segments in console.render_lines(renderable, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)


def _fitted(table: Table, width: int) -> list[Table]:
    """The table, split between columns where it is too wide. No figure is ever cut or wrapped."""
    first, *others = (_least_width(table, index) + _GAP for index in range(len(table.header)))
    groups, used = [[0]], first
    for index, needed in enumerate(others, 1):
        if used + needed > width + _GAP and len(groups[-1]) > 1:
            groups, used = [*groups, [0]], first
        groups[-1].append(index)
        used += needed
    return [table.with_columns(group) for group in groups]


def _least_width(table: Table, index: int) -> int:
    lines = [line for row in table.rows for line in harmless(row[index]).split("\n")]
    widest = max(map(cell_len, lines), default=0)
    if index in table.text_columns:
        longest_word = max((cell_len(word) for line in lines for word in line.split()), default=0)
        widest = min(widest, max(_NARROWEST_TEXT, min(longest_word, 30)))
    return max([widest, *(min(30, cell_len(word)) for word in table.header[index].split())])


def _rich_table(table: Table, width: int) -> RichTable:
    columns = zip(table.header, *table.rows, strict=True)
    roomy = sum(max(map(cell_len, column)) + _GAP for column in columns) <= width + _GAP
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index, title in enumerate(table.header):
        justify: Literal["left", "right"] = "left" if index in table.text_columns else "right"
        fixed = None if roomy or index in table.text_columns else _least_width(table, index)
        drawn.add_column(
            _text(title),
            justify=justify,
            overflow="fold",
            width=fixed,
            min_width=_least_width(table, index),
        )
    for row in table.rows:
        drawn.add_row(*map(_text, row))
    return drawn


def _plot(plot: Plot, width: int) -> list[str]:
    label_width = min(max(len(label) for label, _, _ in plot.rows), width // 2 - 8)
    half = max(5, (width - label_width - 3) // 2)
    ends = [abs(end) for _, _, interval in plot.rows for end in interval]
    reach = max([*ends, plot.margin or 0]) * 1.05

    def column(value: float) -> int:
        return half + round(value / reach * half)

    guides = [" "] * (2 * half + 1)
    axis = list(guides)
    for value in (0.0, *((-plot.margin, plot.margin) if plot.margin else ())):
        guides[column(value)] = ":" if value else "|"
        label = "0" if not value else f"{100 * value:+g} pp" if plot.in_percent else f"{value:+g}"
        start = min(max(0, column(value) - len(label) // 2), len(axis) - len(label))
        if not "".join(axis[max(0, start - 1) : start + len(label) + 1]).strip():
            axis[start : start + len(label)] = label
    lines = []
    for label, estimate, (low, high) in plot.rows:
        cells = list(guides)
        for place in range(column(low), column(high) + 1):
            cells[place] = "-" if cells[place] == " " else "+"
        cells[column(estimate)] = "o"
        shown = label if len(label) <= label_width else f"{label[: label_width - 3]}..."
        lines.append(f"{shown:<{label_width}}  {''.join(cells)}".rstrip())
    margin = ", : margin" if plot.margin else ""
    key = f"o estimate, --- calibrated interval, | zero{margin}, + where they cross"
    return [*lines, f"{'':<{label_width}}  {''.join(axis)}".rstrip(), key]
