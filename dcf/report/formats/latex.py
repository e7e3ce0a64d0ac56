"""A page as LaTeX."""

import itertools
import math
import textwrap
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dcf.report.formats.latex_text import latex_text
from dcf.report.page_parts import Line, Page, Plot, Table
from dcf.report.wording import one_line

_PACKAGES = r"% Needs \usepackage{booktabs} and \usepackage{graphicx}."
_MOST_COLUMNS = 7
_MOST_LINES = 40
"""Of one float's rows, so that it fits a page."""
_MOST_NOTE_LINES = 36
_MOST_FLOATS = 16
"""LaTeX stops if too many wait for a place."""
_SHRINK = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
_SHRINK_TO_PAGE = (
    r"\resizebox*{!}{\ifdim\totalheight>.9\textheight.9\textheight\else\totalheight\fi}"
    r"{\begin{minipage}{\linewidth}\centering"
)


def _latex(text: str) -> str:
    return latex_text(one_line(text))


def latex(page: Page) -> str:
    blocks, floats = [_PACKAGES], 0
    parts = deque(page)
    while parts:
        part = parts.popleft()
        if isinstance(part, Line):
            text = _latex(part.text)
            style = r"\medskip\bfseries " if part.style in ("title", "heading") else ""
            blocks.append(rf"{{\raggedright\noindent {style}{text}\par}}")
        elif isinstance(part, Table):
            *pieces, last = _pieces(part)
            notes = _take_notes(parts, _MOST_NOTE_LINES)
            for piece in (*pieces, last):
                floats += 1
                blocks.append("\n".join(_latex_table(piece, notes if piece is last else [])))
                blocks += [r"\clearpage"] * (floats % _MOST_FLOATS == 0)
    return "\n\n".join(blocks) + "\n"


def _take_notes(parts: deque[Line | Table | Plot], room: int) -> list[str]:
    """The notes that follow a table float with it, as far as the page has room."""
    notes = []
    while parts and isinstance(line := parts[0], Line) and line.style == "note":
        if (room := room - 1 - len(line.text) // 90) < 0:
            break
        notes.append(line.text)
        parts.popleft()
    return notes


def _height(row: Sequence[str]) -> float:
    lines = max(sum(1 + len(line) // 30 for line in cell.split("\n")) for cell in row)
    return lines + 0.5 * (lines > 1)


def _pieces(table: Table) -> Iterator[Table]:
    """The table, cut where it would be too long for a page or too wide to read."""
    pages: list[list[Sequence[str]]] = [[]]
    for row in table.rows:
        if pages[-1] and sum(map(_height, (*pages[-1], row))) > _MOST_LINES:
            pages.append([])
        pages[-1].append(row)
    others = range(1, len(table.header))
    across = math.ceil(len(others) / _MOST_COLUMNS) or 1
    width = math.ceil(len(others) / across)
    for number, (rows, n) in enumerate(itertools.product(pages, range(across))):
        kept = [0, *others[n * width : (n + 1) * width]]
        title = table.title + ", continued" * bool(number)
        yield replace(table, title=title, rows=rows).with_columns(kept)


def _latex_table(table: Table, notes: Sequence[str]) -> Iterator[str]:
    columns = ["l" if n in table.text_columns else "r" for n in range(len(table.header))]
    header, *rows = (
        " & ".join(map(_latex_cell, row, columns)) + r" \\" for row in (table.header, *table.rows)
    )
    between = "\n\\addlinespace\n" if any(_height(row) > 1 for row in table.rows) else "\n"
    yield from (r"\begin{table}[!htbp]", r"\centering\small", rf"\caption{{{_latex(table.title)}}}")
    yield from (r"\smallskip", _SHRINK_TO_PAGE) if notes else (r"\smallskip",)
    yield from (_SHRINK, rf"\begin{{tabular}}{{{''.join(columns)}}}", r"\toprule")
    yield from (header, r"\midrule", between.join(rows), r"\bottomrule", r"\end{tabular}}")
    if notes:
        yield r"\par\smallskip\raggedright\footnotesize"
        yield from (rf"{_latex(note)}\par" for note in notes)
        yield r"\end{minipage}}"
    yield r"\end{table}"


def _latex_cell(cell: str, column: str) -> str:
    width = 30 if column == "l" else 24
    lines = [_latex(line) for each in cell.split("\n") for line in textwrap.wrap(each, width)]
    if len(lines) < 2:
        return "".join(lines)
    stacked = r" \\ ".join(lines)
    return rf"\begin{{tabular}}[t]{{@{{}}{column}@{{}}}}{stacked}\end{{tabular}}"
