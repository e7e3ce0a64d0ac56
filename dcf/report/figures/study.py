"""A study's figures of where the points went, and of score against spend."""

from collections.abc import Callable
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter
from matplotlib.transforms import Bbox

from dcf.analysis.results import ConditionResult, Study
from dcf.analysis.spend import SPEND_WORDS
from dcf.files.text import harmless
from dcf.report.figures.style import (
    LINE,
    THEMED,
    Drawing,
    canvas,
    figure_style,
    fitted,
    write_line,
)
from dcf.report.page_parts import Bars, EpisodeFilter
from dcf.report.pages.captions import resampling_line
from dcf.report.pages.study_labels import study_label
from dcf.report.wording import in_unit, points, words

# Okabe and Ito's colours, with hatching for grey print.
_BAR_STYLES = (
    ("#e69f00", ""),
    ("#56b4e9", "////"),
    ("#f0e442", "...."),
    ("#0072b2", ""),
    ("#cc79a7", "xxxx"),
)


def stacked_bars(study: Study, bars: Bars, link: Callable[[EpisodeFilter], str]) -> Drawing:
    tags = dict.fromkeys(tag for amounts in bars.amounts.values() for tag in amounts)
    styles: dict[str, dict[str, Any]] = {
        tag: {"fc": colour, "hatch": hatch, "ec": "#333333", "lw": 0.5}
        for tag, (colour, hatch) in zip(tags, cycle(_BAR_STYLES))
    }
    with figure_style():
        labels = [fitted(f"{n}: {points(sum(own.values()))}") for n, own in bars.amounts.items()]
        height = sum(map(len, labels)) + 2 * len(labels)
        figure, axes = canvas(study_label(study), height, LINE, 1.15, bars.axis)
        widest, y = 1.0, 0.0
        for label, (name, amounts) in zip(labels, bars.amounts.items(), strict=True):
            write_line(axes, y + len(label) / 2, "\n".join(label))
            total, y = 0.0, y + len(label) + 2
            for tag, amount in amounts.items():
                if amount:
                    (bar,) = axes.barh(y - 1.2, amount, 1.3, total, **styles[tag])
                    bar.set_url(link(EpisodeFilter(name, tag=tag)))
                    total += amount
            widest = max(widest, total)
        axes.set_xlim(0, 1.05 * widest)
        axes.xaxis.set(major_locator=MaxNLocator(5), major_formatter=StrMethodFormatter("{x:g}"))
        figure.legend(
            handles=[Patch(label=words(tag), **style) for tag, style in styles.items()],
            loc="lower left",
            ncols=2,
            frameon=False,
            columnspacing=0.8,
            handlelength=1.4,
        )
    return Drawing(figure)


def score_against_spend(study: Study, spend: str) -> Drawing:
    places = {
        name: (mean.estimate, condition.score)
        for name, condition in study.conditions.items()
        if (mean := condition.spend[spend])
    }
    votes = sorted(resampling_line(study), key=places.__getitem__)
    label = f"{SPEND_WORDS[spend].capitalize()} an episode"
    with figure_style():
        figure, axes = canvas(
            study_label(study),
            1,
            2.6,
            0.5,
            label + ", repriced" * bool(study.repriced and spend == "usd"),
        )
        box = axes.get_position()
        axes.set_position((0.22, box.y0, 0.74, box.height))
        axes.spines["left"].set_visible(True)
        axes.set(
            ylim=(0, 1),
            ylabel="Score" + in_unit(study),
            autoscaley_on=True,
        )
        axes.yaxis.set_major_locator(MaxNLocator(6))
        if study.pass_fail:
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.xaxis.set_major_locator(MaxNLocator(3))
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
    return Drawing(figure)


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
    corners = [(x, y * rise) for rise in (4, 15, 26) for y in (1, -1) for x in (4, -4)]

    def clutter(box: Bbox) -> int:
        is_outside = not (frame.containsx(box.x0) and frame.containsx(box.x1))
        crossings = sum(line.intersects_bbox(box, filled=False) for line in lines)
        return 10 * (box.count_overlaps(taken) + is_outside) + crossings

    for name, place in places.items():
        text = harmless(name if len(name) <= 22 else f"{name[:19]}...")
        text += "*" * bool(study.conditions[name].own_code)
        label = axes.annotate(text, place, corners[0], textcoords="offset points")
        costs = [clutter(_move(label, *corner)) for corner in corners]
        corner = corners[costs.index(min(costs))]
        taken.append(_move(label, *corner))
        leader = {"arrowstyle": "-", "lw": 0.5, "color": THEMED["ink"], "shrinkA": 0}
        axes.annotate("", place, corner, textcoords="offset points", arrowprops=leader)


def _move(label: Text, x: float, y: float) -> Bbox:
    label.set(position=(x, y), ha="left" if x > 0 else "right", va="bottom" if y > 0 else "top")
    return label.get_window_extent()
