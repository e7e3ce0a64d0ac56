"""What all figures share: their layout, colours and notes, and how they are saved."""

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

from dcf.files.text import harmless
from dcf.report.wording import without_code_marks

NARROW = 3.0
"""A figure's width in inches. On a phone of 360 pixels, its text is at least 12 pixels high."""
LINE = 0.16
"""The height of a line of text, in inches."""
THEMED = {"ink": "#1b1f24", "muted": "#59636e", "band": "#e3e9f0", "accent": "#0a5fa8"}
"""The colours that become CSS variables, so that one figure serves light, dark and print."""
_SERIES_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", THEMED["ink"])
_SERIES_MARKERS = "Dos^vP"
_FONT_SIZE = 9
_NOTE_HEIGHT = 0.12
_NOTE_CHARACTERS_AN_INCH = 17
_SETTINGS: dict[Any, Any] = {
    "font.size": _FONT_SIZE,
    "font.family": "sans-serif",
    "svg.fonttype": "none",
    "text.parse_math": False,
    "hatch.linewidth": 0.5,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.color": THEMED["ink"],
    **dict.fromkeys(
        ("axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), THEMED["muted"]
    ),
}


class Drawing(NamedTuple):
    figure: Figure
    caption: str = ""
    """What stands under the figure in the report."""
    notes: Sequence[str] = ()
    """Footnotes, which a saved figure has at its foot and the report has as text."""


class Frame(NamedTuple):
    """The title and the room of one plot in a figure."""

    title: str
    height: float
    """The plot's height, in inches."""
    foot: float = 0.5
    """The room under the plot for its axis and legend, in inches."""
    sides: tuple[float, float] = (0.03, 0.95)
    """Where the plot begins and ends, as shares of the figure's width."""


@contextmanager
def figure_style(salt: str = "") -> Iterator[None]:
    with matplotlib.rc_context(_SETTINGS | {"svg.hashsalt": salt}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        yield


def series_style(number: int) -> dict[str, Any]:
    """One of Okabe and Ito's colours, and a marker that tells it from the next in grey print."""
    return {
        "color": _SERIES_COLOURS[number % len(_SERIES_COLOURS)],
        "marker": _SERIES_MARKERS[number % len(_SERIES_MARKERS)],
    }


def fitted(text: str, width: float = NARROW, weight: str = "normal") -> list[str]:
    """The text in lines that are no wider than so many inches."""
    font = FontProperties(size=_FONT_SIZE, weight=weight)
    for characters in range(round(15.3 * width), 10, -3):
        lines = textwrap.wrap(harmless(text), characters)
        widths = (
            text_to_path.get_text_width_height_descent(each, font, False)[0] for each in lines
        )
        if max(widths, default=0) <= 0.96 * 72 * width:
            break
    return lines


def canvas(frames: Sequence[Frame], width: float = NARROW) -> Figure:
    """A figure with axes for each frame, one under another."""
    titles = [fitted(frame.title, width) for frame in frames]
    heads = [0.14 + LINE * len(title) for title in titles]
    top = total = sum(heads) + sum(frame.height + frame.foot for frame in frames)
    figure = Figure((width, total))
    for frame, title, head in zip(frames, titles, heads, strict=True):
        figure.text(0.03, (top - 0.04) / total, "\n".join(title), va="top", color=THEMED["muted"])
        bottom, (left, right) = top - head - frame.height, frame.sides
        figure.add_axes((left, bottom / total, right - left, frame.height / total), fc="none")
        top = bottom - frame.foot
    return figure


def count_lines_downwards(axes: Axes, lines: float) -> None:
    """Hide the vertical axis and make it count lines of text, for labels that stand above rows."""
    axes.set(ylim=(lines, 0), yticks=[])
    axes.spines["left"].set_visible(False)


def write_line(axes: Axes, y: float, text: str, weight: str = "normal") -> None:
    axes.text(0, y, text, transform=axes.get_yaxis_transform(), va="center", weight=weight)


def save(drawing: Drawing, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure = drawing.figure
    width, height = figure.get_size_inches()
    characters, lines = int(width * _NOTE_CHARACTERS_AN_INCH), []
    for note in drawing.notes:
        text = harmless(without_code_marks(note))
        lines += textwrap.wrap(text, characters, subsequent_indent="  ")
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
    # The ids of groups would repeat from figure to figure.
    svg = re.sub(r'<g id="\w+"', "<g", svg)
    # Links open in place. Keyboard users have the same links in the table.
    svg = svg.replace(' target="_blank"', "").replace("<a ", '<a tabindex="-1" ')
    for variable, colour in THEMED.items():
        svg = re.sub(f"(fill|stroke): {colour}", rf"\1: var(--{variable})", svg)
    return svg
