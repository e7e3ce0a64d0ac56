"""The report's figures. They are narrow, with labels above rows, so that they read on a phone."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from dcf.analysis.results import Study
from dcf.files.numbers import signed
from dcf.files.text import harmless
from dcf.report.page import points, span, words
from dcf.report.study_page import model_label, verdict_cell
from dcf.tasks.machine.grading import REGRET_CLASSES

_WIDTH = 3.9
# In the page these become CSS variables, so that one figure serves light, dark and print.
_THEMED = {"ink": "#1b1f24", "muted": "#59636e", "band": "#e3e9f0", "accent": "#0a5fa8"}
# Okabe and Ito's colours, with hatching for grey print.
_REGRET_STYLES = (
    ("#e69f00", ""),
    ("#56b4e9", "////"),
    ("#f0e442", "...."),
    ("#0072b2", ""),
    ("#cc79a7", "xxxx"),
)
_SETTINGS: dict[Any, Any] = {
    "font.size": 9,
    "font.family": "sans-serif",
    "svg.fonttype": "none",
    "text.parse_math": False,
    "hatch.linewidth": 0.5,
    "text.color": _THEMED["ink"],
    **dict.fromkeys(("axes.edgecolor", "axes.labelcolor", "xtick.color"), _THEMED["muted"]),
}

Link = Callable[..., str]


@contextmanager
def _style(salt: str = "") -> Iterator[None]:
    with matplotlib.rc_context(_SETTINGS | {"svg.hashsalt": salt}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        yield


def _canvas(
    study: Study, rows: int, row_height: float, foot: float, label: str
) -> tuple[Figure, Axes]:
    title = textwrap.fill(harmless(f"{study.protocol} on {model_label(study)}"), 52)
    head = 0.14 + 0.16 * len(title.splitlines())
    height = head + rows * row_height + foot
    figure = Figure((_WIDTH, height))
    figure.text(0.03, 1 - 0.04 / height, title, va="top", color=_THEMED["muted"])
    axes = figure.add_axes((0.03, foot / height, 0.93, rows * row_height / height))
    axes.set(ylim=(rows, 0), yticks=[], xlabel=label, facecolor="none")
    axes.spines[["left", "top", "right"]].set_visible(False)
    return figure, axes


def _caption(axes: Axes, y: float, text: str, **style: Any) -> None:
    short = text if len(text) <= 54 else f"{text[:51]}..."
    axes.text(0, y, harmless(short), transform=axes.get_yaxis_transform(), va="center", **style)


def forest(study: Study) -> Figure:
    margin = study.margin or 0
    with _style():
        figure, axes = _canvas(study, len(study.contrasts), 0.95, 0.5, "Difference, in points")
        reach = margin
        for row, contrast in enumerate(study.contrasts):
            interval = contrast.intervals.calibrated
            reach = max(reach, *map(abs, (*contrast.differences, *(interval or ()))))
            _caption(axes, row + 0.09, contrast.name, weight="bold", size=8.5)
            figures = f"{signed(contrast.estimate)} {span(interval) if interval else ''}"
            _caption(
                axes, row + 0.27, f"{figures} {verdict_cell(contrast)}, {contrast.status}", size=8.5
            )
            axes.fill_between([-margin, margin], row + 0.4, row + 0.92, color=_THEMED["band"], lw=0)
            axes.plot([0, 0], [row + 0.4, row + 0.92], color=_THEMED["muted"], lw=0.8)
            if interval:
                axes.plot(
                    interval,
                    [row + 0.55] * 2,
                    color=_THEMED["accent"],
                    lw=2.5,
                    solid_capstyle="butt",
                )
            axes.plot(contrast.estimate, row + 0.55, "D", color=_THEMED["accent"], ms=6)
            heights = [row + 0.74 + 0.05 * (n % 3) for n in range(len(contrast.differences))]
            axes.plot(contrast.differences, heights, "o", color=_THEMED["muted"], ms=3, mew=0)
        axes.set_xlim(-1.06 * reach, 1.06 * reach)
    return figure


def regret_bars(study: Study, link: Link) -> Figure:
    with _style():
        figure, axes = _canvas(
            study, len(study.conditions), 0.52, 0.98, "Points lost against optimal play"
        )
        widest = 1.0
        for row, (name, condition) in enumerate(study.conditions.items()):
            assert condition.diagnostics
            total = 0.0
            for (regret, lost), (colour, hatch) in zip(
                condition.diagnostics.regret.items(), _REGRET_STYLES, strict=True
            ):
                if lost:
                    (bar,) = axes.barh(
                        row + 0.62,
                        lost,
                        0.42,
                        total,
                        color=colour,
                        hatch=hatch,
                        ec="#333333",
                        lw=0.5,
                    )
                    bar.set_url(link(condition=name, regret=regret))
                    total += lost
            _caption(axes, row + 0.2, f"{name}: {points(total)}")
            widest = max(widest, total)
        axes.set_xlim(0, 1.03 * widest)
        keys = [
            Patch(fc=colour, hatch=hatch, ec="#333333", lw=0.5, label=words(name))
            for name, (colour, hatch) in zip(REGRET_CLASSES, _REGRET_STYLES, strict=True)
        ]
        figure.legend(
            handles=keys,
            loc="lower left",
            ncols=3,
            frameon=False,
            columnspacing=0.8,
            handlelength=1.4,
        )
    return figure


def as_file(figure: Figure, extension: str) -> bytes:
    data = io.BytesIO()
    with _style():
        figure.savefig(data, format=extension, dpi=220, facecolor="white")
    return data.getvalue()


def inline_svg(figure: Figure, name: str) -> str:
    text = io.StringIO()
    with _style(name):
        figure.savefig(text, format="svg", transparent=True)
    svg = text.getvalue()
    svg = re.sub(r"(?s)<metadata>.*?</metadata>|<style.*?</style>", "", svg[svg.index("<svg") :])
    # Group ids would repeat from figure to figure. Keyboard users have the table's links.
    svg = (
        re.sub(r'<g id="\w+"', "<g", svg)
        .replace(' target="_blank"', "")
        .replace("<a ", '<a tabindex="-1" ')
    )
    for variable, colour in _THEMED.items():
        svg = re.sub(f"(fill|stroke): {colour}", rf"\1: var(--{variable})", svg)
    return svg
