"""What all figures share: their colours and notes, and how they are saved."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dcf.analysis.results import Inference
from dcf.files.text import harmless

NOTE_HEIGHT = 0.125


# In the page these become CSS variables, so that one figure serves light, dark and print.
THEMED = {"ink": "#1b1f24", "muted": "#59636e", "band": "#e3e9f0", "accent": "#0a5fa8"}


_SETTINGS: dict[Any, Any] = {
    "font.size": 9,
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


def wrapped_notes(notes: Iterable[str], width: int) -> list[str]:
    return [
        line
        for note in notes
        for line in textwrap.wrap(harmless(note), width, subsequent_indent="  ")
    ]


def write_notes(figure: Figure, lines: Sequence[str]) -> None:
    """At the foot of the figure, which leaves NOTE_HEIGHT for each line."""
    for number, line in enumerate(reversed(lines)):
        figure.text(0.03, (0.06 + number * NOTE_HEIGHT) / figure.get_figheight(), line, size=7)


def draw_estimate(
    axes: Axes, inference: Inference, y: float, thickness: float, size: float
) -> None:
    if inference.estimate is not None:
        if interval := inference.intervals.calibrated:
            axes.plot(interval, [y, y], color=THEMED["accent"], lw=thickness, solid_capstyle="butt")
        axes.plot(inference.estimate, y, "D", color=THEMED["accent"], ms=size)


def save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with figure_style():
        figure.savefig(path, dpi=220, facecolor="white")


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
