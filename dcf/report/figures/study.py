"""The report's figures. They are narrow, with labels above rows, so that they read on a phone."""

import textwrap
from collections.abc import Callable
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter
from matplotlib.transforms import Bbox

from dcf.analysis.results import ConditionResult, Study
from dcf.analysis.spend import SPEND_WORDS
from dcf.analysis.units import units_of
from dcf.files.text import harmless
from dcf.report.figures.style import (
    NOTE_HEIGHT,
    THEMED,
    draw_estimate,
    figure_style,
    wrapped_notes,
    write_notes,
)
from dcf.report.page_parts import Bars, EpisodeFilter
from dcf.report.pages.captions import has_dots, resampling_line
from dcf.report.pages.cautions import Footnotes, caveats_of
from dcf.report.pages.contrasts import in_points, verdict_cell
from dcf.report.pages.study_labels import study_label
from dcf.report.wording import figures_of, points, words

_WIDTH = 3.9
# Okabe and Ito's colours, with hatching for grey print.
_BAR_STYLES = (
    ("#e69f00", ""),
    ("#56b4e9", "////"),
    ("#f0e442", "...."),
    ("#0072b2", ""),
    ("#cc79a7", "xxxx"),
)


def _canvas(
    study: Study, rows: int, row_height: float, foot: float, label: str
) -> tuple[Figure, Axes]:
    title = textwrap.fill(harmless(study_label(study)), 52)
    head = 0.14 + 0.16 * len(title.splitlines())
    height = head + rows * row_height + foot
    figure = Figure((_WIDTH, height))
    figure.text(0.03, 1 - 0.04 / height, title, va="top", color=THEMED["muted"])
    axes = figure.add_axes((0.03, foot / height, 0.93, rows * row_height / height))
    axes.set(ylim=(rows, 0), yticks=[], xlabel=label, facecolor="none")
    axes.spines[["left", "top", "right"]].set_visible(False)
    return figure, axes


def _caption(axes: Axes, y: float, text: str, **style: Any) -> None:
    short = text if len(text) <= 54 else f"{text[:51]}..."
    axes.text(0, y, harmless(short), transform=axes.get_yaxis_transform(), va="center", **style)


def forest(study: Study) -> Figure:
    margin, contrasts = study.margin or 0, in_points(study)
    unit = "percentage points" if study.pass_fail else "points" if study.environment else "score"
    notes = Footnotes()
    marks = [notes.marks(caveats_of(study, contrast)) for contrast in contrasts]
    lines = wrapped_notes(notes.lines(), 68)
    below = 0.55 + NOTE_HEIGHT * len(lines)
    with figure_style():
        figure, axes = _canvas(study, len(contrasts), 0.95, below, f"Difference, in {unit}")
        write_notes(figure, lines)
        reach = margin
        for row, contrast in enumerate(contrasts):
            interval = contrast.intervals.calibrated
            dots = contrast.differences if has_dots(study) else ()
            reach = max(reach, *map(abs, (contrast.estimate or 0, *dots, *(interval or ()))))
            _caption(axes, row + 0.09, contrast.name, weight="bold", size=8.5)
            estimate, span = figures_of(contrast, units_of(study))
            figures = f"{estimate} {span if interval else ''}"
            status = f", {contrast.status}" if study.items is None else ""
            # Never cut short, since it ends in the marks of its caveats.
            text = f"{figures} {verdict_cell(contrast)}{marks[row]}{status}"
            size = min(8.5, 8.5 * 56 / len(text))
            axes.text(
                0, row + 0.27, text, transform=axes.get_yaxis_transform(), va="center", size=size
            )
            if contrast.wins is not None:
                counts = f"{contrast.wins:,} items won, {contrast.losses:,} lost; {contrast.status}"
                _caption(axes, row + 0.8, counts, size=8.5)
            foot = row + (0.92 if study.items is None else 0.7)
            axes.fill_between([-margin, margin], row + 0.4, foot, color=THEMED["band"], lw=0)
            axes.plot([0, 0], [row + 0.4, foot], color=THEMED["muted"], lw=0.8)
            draw_estimate(axes, contrast, row + 0.55, thickness=2.5, size=6)
            heights = [row + 0.74 + 0.05 * (n % 3) for n in range(len(dots))]
            axes.plot(dots, heights, "o", color=THEMED["muted"], ms=3, mew=0)
        axes.set_xlim(-1.06 * (reach or 1), 1.06 * (reach or 1))
        if study.pass_fail:
            axes.xaxis.set_major_formatter(PercentFormatter(1, symbol=""))
    return figure


def stacked_bars(study: Study, bars: Bars, link: Callable[[EpisodeFilter], str]) -> Figure:
    tags = dict.fromkeys(tag for amounts in bars.amounts.values() for tag in amounts)
    styles: dict[str, dict[str, Any]] = {
        tag: {"fc": colour, "hatch": hatch, "ec": "#333333", "lw": 0.5}
        for tag, (colour, hatch) in zip(tags, cycle(_BAR_STYLES))
    }
    with figure_style():
        figure, axes = _canvas(study, len(bars.amounts), 0.52, 0.98, bars.axis)
        widest = 1.0
        for row, (name, amounts) in enumerate(bars.amounts.items()):
            total = 0.0
            for tag, amount in amounts.items():
                if amount:
                    (bar,) = axes.barh(row + 0.62, amount, 0.42, total, **styles[tag])
                    bar.set_url(link(EpisodeFilter(name, tag=tag)))
                    total += amount
            _caption(axes, row + 0.2, f"{name}: {points(total)}")
            widest = max(widest, total)
        axes.set_xlim(0, 1.03 * widest)
        figure.legend(
            handles=[Patch(label=words(tag), **style) for tag, style in styles.items()],
            loc="lower left",
            ncols=3,
            frameon=False,
            columnspacing=0.8,
            handlelength=1.4,
        )
    return figure


def score_against_spend(study: Study, spend: str) -> Figure:
    places = {
        name: (mean.estimate, condition.score)
        for name, condition in study.conditions.items()
        if (mean := condition.spend[spend])
    }
    votes = sorted(resampling_line(study), key=places.__getitem__)
    label = f"{SPEND_WORDS[spend].capitalize()} an episode"
    with figure_style():
        figure, axes = _canvas(
            study, 1, 2.8, 0.5, label + ", repriced" * bool(study.repriced and spend == "usd")
        )
        box = axes.get_position()
        axes.set_position((0.15, box.y0, 0.81, box.height))
        axes.spines["left"].set_visible(True)
        axes.set(ylim=(0, 1), ylabel="Score", autoscaley_on=True)
        axes.yaxis.set_major_locator(MaxNLocator(6))
        if study.pass_fail:
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.xaxis.set_major_formatter(
            StrMethodFormatter("${x:g}" if spend == "usd" else "{x:,.0f}")
        )
        if votes:
            line = np.array([places[name] for name in votes])
            axes.plot(*line.T, "--", color=THEMED["muted"], lw=1.2, label="resampling")
            axes.legend(loc="lower right", frameon=False)
        for name, place in places.items():
            _cross(axes, place, study.conditions[name], spend, name in votes)
        axes.margins(0.1)
        _name_points(axes, study, places)
    return figure


def _cross(
    axes: Axes, place: tuple[float, float], condition: ConditionResult, spend: str, is_vote: bool
) -> None:
    colour = THEMED["muted" if is_vote else "accent"]
    (x, y), mean = place, condition.spend[spend]
    if condition.interval:
        axes.plot([x, x], condition.interval, color=colour, lw=1, alpha=0.6)
    if mean and mean.calibrated:
        axes.plot(mean.calibrated, [y, y], color=colour, lw=1, alpha=0.6)
    axes.plot(x, y, "o" if is_vote else "D", color=colour, ms=5)


def _name_points(axes: Axes, study: Study, places: dict[str, tuple[float, float]]) -> None:
    """Each name goes to the least cluttered corner of its point."""
    axes.autoscale_view()
    frame = axes.get_window_extent().padded(8)
    taken = [Bbox([spot, spot]).padded(3) for spot in axes.transData.transform([*places.values()])]
    lines = [axes.transData.transform_path(line.get_path()) for line in axes.lines]
    corners = [(x, y * rise) for rise in (4, 14) for y in (1, -1) for x in (4, -4)]

    def clutter(box: Bbox) -> int:
        is_outside = not (frame.containsx(box.x0) and frame.containsx(box.x1))
        crossings = sum(line.intersects_bbox(box, filled=False) for line in lines)
        return 10 * (box.count_overlaps(taken) + is_outside) + crossings

    for name, place in places.items():
        text = harmless(name if len(name) <= 24 else f"{name[:21]}...")
        text += "*" * bool(study.conditions[name].own_code)
        label = axes.annotate(text, place, corners[0], textcoords="offset points", size=8)
        costs = [clutter(_move(label, *corner)) for corner in corners]
        taken.append(_move(label, *corners[costs.index(min(costs))]))


def _move(label: Text, x: float, y: float) -> Bbox:
    label.set(position=(x, y), ha="left" if x > 0 else "right", va="bottom" if y > 0 else "top")
    return label.get_window_extent()
