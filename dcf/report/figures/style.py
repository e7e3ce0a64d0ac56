"""What all figures share: their colours and notes, and how they are saved."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Bbox

from dcf.analysis.results import Inference
from dcf.files.text import harmless
from dcf.report.wording import without_code_marks

_WIDTH, _FONT_SIZE = 3.0, 9
"""In inches and points. On a phone of 360 pixels, that makes text of at least 12 pixels."""
LINE = 0.16
_NOTE_HEIGHT, _NOTE_CHARACTERS_AN_INCH = 0.12, 17


# In the page these become CSS variables, so that one figure serves light, dark and print.
THEMED = {"ink": "#1b1f24", "muted": "#59636e", "band": "#e3e9f0", "accent": "#0a5fa8"}


_SETTINGS: dict[Any, Any] = {
    "font.size": _FONT_SIZE,
    "font.family": "sans-serif",
    "svg.fonttype": "none",
    "text.parse_math": False,
    "hatch.linewidth": 0.5,
    "text.color": THEMED["ink"],
    **dict.fromkeys(
        ("axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), THEMED["muted"]
    ),
}


@contextmanager
def figure_style(salt: str = "") -> Iterator[None]:
    with matplotlib.rc_context(_SETTINGS | {"svg.hashsalt": salt}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        yield


class Drawing(NamedTuple):
    figure: Figure
    notes: Sequence[str] = ()
    """A saved figure has them at its foot. The page has them as text."""


def fitted(text: str, weight: str = "normal") -> list[str]:
    """The text in lines that are no wider than the canvas."""
    font = FontProperties(size=_FONT_SIZE, weight=weight)
    for characters in range(46, 10, -3):
        lines = textwrap.wrap(harmless(text), characters)
        widths = (
            text_to_path.get_text_width_height_descent(each, font, False)[0] for each in lines
        )
        if max(widths, default=0) <= 0.96 * 72 * _WIDTH:
            break
    return lines


def canvas(
    title: str, rows: float, row_height: float, foot: float, label: str
) -> tuple[Figure, Axes]:
    """It is narrow, with labels above rows, so that it reads on a phone."""
    lines = fitted(title)
    height = 0.14 + LINE * len(lines) + rows * row_height + foot
    figure = Figure((_WIDTH, height))
    figure.text(0.03, 1 - 0.04 / height, "\n".join(lines), va="top", color=THEMED["muted"])
    axes = figure.add_axes((0.03, foot / height, 0.92, rows * row_height / height))
    axes.set(ylim=(rows, 0), yticks=[], xlabel=label, facecolor="none")
    axes.spines[["left", "top", "right"]].set_visible(False)
    return figure, axes


def write_line(axes: Axes, y: float, text: str, weight: str = "normal") -> None:
    axes.text(0, y, text, transform=axes.get_yaxis_transform(), va="center", weight=weight)


def draw_estimate(
    axes: Axes, inference: Inference, y: float, thickness: float, size: float
) -> None:
    if inference.estimate is not None:
        if interval := inference.intervals.calibrated:
            axes.plot(interval, [y, y], color=THEMED["accent"], lw=thickness, solid_capstyle="butt")
        axes.plot(inference.estimate, y, "D", color=THEMED["accent"], ms=size)


def save(drawing: Drawing, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure, (width, height) = drawing.figure, drawing.figure.get_size_inches()
    characters = int(width * _NOTE_CHARACTERS_AN_INCH)
    lines = [
        line
        for note in drawing.notes
        for line in textwrap.wrap(
            harmless(without_code_marks(note)), characters, subsequent_indent="  "
        )
    ]
    with figure_style():
        foot = figure.text(0.03, 0, "\n".join(lines), va="top", size=7)
        frame = Bbox([[0, -_NOTE_HEIGHT * len(lines)], [width, height]])
        figure.savefig(path, dpi=220, facecolor="white", bbox_inches=frame)
        foot.remove()


def inline_svg(figure: Figure, name: str) -> str:
    text = io.StringIO()
    with figure_style(name):
        figure.savefig(text, format="svg", transparent=True)
    svg = text.getvalue()
    svg = re.sub(r"(?s)<metadata>.*?</metadata>|<style.*?</style>", "", svg[svg.index("<svg") :])
    # Group ids would repeat from figure to figure. Keyboard users have the table's links.
    svg = (
        re.sub(r'<g id="\w+"', "<g", svg)
        .replace(' target="_blank"', "")
        .replace("<a ", '<a tabindex="-1" ')
    )
    for variable, colour in THEMED.items():
        svg = re.sub(f"(fill|stroke): {colour}", rf"\1: var(--{variable})", svg)
    return svg
