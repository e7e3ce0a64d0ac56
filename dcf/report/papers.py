"""A page as Markdown or LaTeX."""

import re
from collections.abc import Iterator

from dcf.files.text import harmless
from dcf.report.page import Line, Page, Table

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # A bracket or star that opens a row would be read as an argument of the \\ before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "×": r"$\times$",
    "±": r"$\pm$",
    "−": "$-$",
}


def _one_line(text: str) -> str:
    return " ".join(harmless(text).split())


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~#]", r"\\\g<0>", _one_line(text))


def markdown(page: Page) -> str:
    blocks = []
    for part in page:
        if isinstance(part, Line):
            prefix = {"title": "## ", "heading": "### "}.get(part.style, "")
            blocks.append(prefix + _markdown(part.text))
        elif isinstance(part, Table):
            rule = [":--" if n in part.text_columns else "--:" for n in range(len(part.header))]
            header, *rows = ([_markdown(cell) for cell in row] for row in (part.header, *part.rows))
            blocks.append(f"### {_markdown(part.title)}")
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows)))
    return "\n\n".join(blocks) + "\n"


def _latex(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in _one_line(text))
    return re.sub(r"(?<![\w-])-(?=[\d ])", "$-$", escaped).replace("--", "-{}-")


def latex(page: Page) -> str:
    blocks = [r"% Needs \usepackage{booktabs}."]
    for part in page:
        if isinstance(part, Line):
            text = _latex(part.text)
            blocks.append(rf"\paragraph{{{text}}}" if part.style in ("title", "heading") else text)
        elif isinstance(part, Table):
            blocks.append("\n".join(_latex_table(part)))
    return "\n\n".join(blocks) + "\n"


def _latex_table(table: Table) -> Iterator[str]:
    columns = "".join(
        "r"
        if n not in table.text_columns
        else "l"
        if all(len(row[n]) < 30 for row in table.rows)
        else "p{4.5cm}"
        for n in range(len(table.header))
    )
    header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (table.header, *table.rows))
    yield from (r"\begin{table}[htbp]", r"\centering\small", rf"\caption{{{_latex(table.title)}}}")
    yield from (rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows)
    yield from (r"\bottomrule", r"\end{tabular}", r"\end{table}")
