"""A page as Markdown."""

import re

from dcf.report.page_parts import Line, Page, Table
from dcf.report.wording import one_line


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~#]", r"\\\g<0>", one_line(text))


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
