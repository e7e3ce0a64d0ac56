"""A page as LaTeX that pdflatex can set with booktabs and graphicx alone."""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pylatexenc.latexencode import (
    RULE_REGEX,
    UnicodeToLatexConversionRule,
    UnicodeToLatexEncoder,
)

from dcf.report.page_parts import Page, Table
from dcf.report.wording import RAISED_DIGITS, one_line

_PACKAGES = r"% Needs \usepackage{booktabs} and \usepackage{graphicx}."
# A table does not float, or it would leave behind the notes and caveats that follow it.
_TABLE = r"""\medskip\noindent\begin{minipage}{\linewidth}
\expandafter\def\csname @captype\endcsname{table}\centering\small
\caption{%(title)s}\smallskip
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{\begin{tabular}{%(columns)s}
\toprule
%(header)s
\midrule
%(rows)s
\bottomrule
\end{tabular}}
\end{minipage}\medskip"""
_MOST_COLUMNS = 7
_MOST_LINES = 40
_CELL_WIDTHS = {"l": 30, "r": 24}
_LONG_WORD = re.compile(r"\S{24,}")
_BREAK = "\N{ZERO WIDTH SPACE}"
_DIGITS = str.maketrans(f"{RAISED_DIGITS} ", "0123456789,")
# Latin, Greek, punctuation, arrows and operators, less those whose macros need a package.
_IN_STANDARD_FONTS = " -~\xa1-\u017f\u0391-\u03c9\u2010-\u2030€™←-↕⇐-⇔∀-⊥"
_NEED_A_PACKAGE = (
    "«»ÐÞðþĄąĐđĘęĮįŉŊŋŲų‑‚„∁∄∅∎∔∖∟∡∢∤∦∬∭∯∰∱∴∵∻∽∾≆≊≋≌≎≏≑≒≓≖≗≙≛≜≦≧≨≩≬≮≯≰≱≲≳≴≵≶≷≸≹≾≿⊀⊁⊈⊉⊊⊋⊏⊐⊚⊛⊝⊞⊟⊠⊡"  # noqa: RUF001
)


def _code_point(character: str) -> str:
    return rf"{{[}}U+{ord(character):04X}{{]}}\hspace{{0pt}}"


def _footnote_marks(marks: re.Match[str]) -> str:
    return rf"\textsuperscript{{{marks[0].translate(_DIGITS)}}}"


_OWN_RULES = {
    f"[{RAISED_DIGITS}]+( [{RAISED_DIGITS}]+)*": _footnote_marks,
    _BREAK: r"\\hspace{0pt}",
    rf"(?<![\w{_BREAK}-])-(?=[\d ])|−": "$-$",
    "×": r"$\\times$",
    "-(?=-)": "-{}",
    r"\|": r"\\textbar{}",
    # A bracket or star that opens a row would be read as an argument of the \\ before it.
    r"[\[\]*]": r"{\g<0>}",
    f"[^{_IN_STANDARD_FONTS}]|[{_NEED_A_PACKAGE}]": lambda match: _code_point(match[0]),
}
_ENCODER = UnicodeToLatexEncoder(
    conversion_rules=[
        UnicodeToLatexConversionRule(
            RULE_REGEX, [(re.compile(pattern), macro) for pattern, macro in _OWN_RULES.items()]
        ),
        "defaults",
    ],
    replacement_latex_protection="braces-after-macro",
    unknown_char_policy=_code_point,
    unknown_char_warning=False,
)


def latex(page: Page) -> str:
    blocks = [_PACKAGES]
    for part in page:
        if isinstance(part, Table):
            blocks += map(_table, _pieces(part))
        else:
            style = r"\medskip\bfseries " if part.is_heading else ""
            blocks.append(rf"{{\raggedright\noindent {style}{_escaped(part.text)}\par}}")
    return "\n\n".join(blocks) + "\n"


def _escaped(text: str) -> str:
    def breakable(word: re.Match[str]) -> str:
        return _BREAK.join(re.findall(r"[^/_.=]{1,20}[/_.=]?|.", word[0]))

    return str(_ENCODER.unicode_to_latex(_LONG_WORD.sub(breakable, one_line(text))))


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
    title = table.title
    for rows in pages:
        for number in range(across):
            kept = [0, *others[number * width : (number + 1) * width]]
            yield replace(table, title=title, rows=rows).with_columns(kept)
            title = f"{table.title}, continued"


def _height(row: Sequence[str]) -> float:
    """About how many lines a row takes, with the space that follows a row of several."""
    lines = max(len(_wrapped(cell, "l")) for cell in row)
    return lines + 0.5 if lines > 1 else 1


def _table(table: Table) -> str:
    columns = ["l" if n in table.text_columns else "r" for n in range(len(table.header))]
    header, *rows = (
        " & ".join(map(_cell, row, columns)) + r" \\" for row in (table.header, *table.rows)
    )
    between = "\n\\addlinespace\n" if any(_height(row) > 1 for row in table.rows) else "\n"
    return _TABLE % {
        "title": _escaped(table.title),
        "columns": "".join(columns),
        "header": header,
        "rows": between.join(rows),
    }


def _wrapped(cell: str, column: str) -> list[str]:
    return [line for each in cell.split("\n") for line in textwrap.wrap(each, _CELL_WIDTHS[column])]


def _cell(cell: str, column: str) -> str:
    lines = _wrapped(cell, column)
    text = r" \\ ".join(map(_escaped, lines))
    if len(lines) < 2:
        return text
    return rf"\begin{{tabular}}[t]{{@{{}}{column}@{{}}}}{text}\end{{tabular}}"
