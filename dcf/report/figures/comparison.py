"""A comparison as one figure, as wide as a page. Each group has its own axis and units."""

import itertools
import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dcf.analysis.results import Comparison
from dcf.files.text import harmless
from dcf.report.figures.style import (
    THEMED,
    Drawing,
    draw_estimate,
    figure_style,
)
from dcf.report.pages.cautions import Footnotes
from dcf.report.pages.comparison import ContrastGroup, RunResult, groups_of
from dcf.report.pages.looks import shared_confidence
from dcf.report.pages.study_labels import model_label

_WIDTH, _LINE, _CURVE, _FOOT = 6.5, 0.14, 1.9, 0.34
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_KEY = (
    "Marks and bars: the estimate and its calibrated {level}interval. "
    "Band: the equivalence margin, if any. Effects are never pooled."
)


def comparison_figure(comparison: Comparison) -> tuple[str, Drawing]:
    """The figure, and its name: curve where a number is varied, and forest otherwise."""
    groups, notes = list(groups_of(comparison)), Footnotes()
    with figure_style():
        # Drawn in inches downwards from the top, since the height is known only at the end.
        figure, y = Figure((_WIDTH, 1)), 0.05
        boxes = []
        for group in groups:
            y += _heading(figure, group, notes, y)
            height = _CURVE if _is_curve(group) else len(group.results) * _row_height(group)
            axes = figure.add_axes((0, 0, 1, 1))
            left, width = (_curve if _is_curve(group) else _forest)(axes, group, notes)
            boxes.append((axes, left, y + height, width, height))
            y += height + _FOOT + _LINE * _is_curve(group)
        level = shared_confidence(comparison.studies)
        key = _KEY.format(level=f"{level} " if level else "")
        total = y + 0.05
        figure.set_size_inches(_WIDTH, total)
        for axes, left, bottom, width, height in boxes:
            axes.set_position((left, 1 - bottom / total, width, height / total))
        for text in figure.texts:
            text.set_y(1 - text.get_position()[1] / total)
    return "curve" if any(map(_is_curve, groups)) else "forest", Drawing(
        figure, [key, *notes.lines()]
    )


def _is_curve(group: ContrastGroup) -> bool:
    numbers = {result.number for result in group.results}
    keys = {key for result in group.results for key in result.run.varied}
    return len(keys) == 1 and len(numbers) > 1 and None not in numbers


def _heading(figure: Figure, group: ContrastGroup, notes: Footnotes, y: float) -> float:
    title = textwrap.wrap(harmless(": ".join(group.title)), 84)
    figure.text(0.03, y, "\n".join(title), va="top", weight="bold", size=8.5)
    test = group.across_runs(notes, ", ")
    unit = " in percentage points" * group.in_percent
    detail = group.subtitle + unit + (f"; test across runs: {test}" if test else "")
    figure.text(0.03, y + 0.02 + _LINE * len(title), detail, va="top", size=7.5)
    return _LINE * len(title) + 0.22


def _folded(text: str) -> str:
    return textwrap.fill(harmless(text), 30)


def _row_height(group: ContrastGroup) -> float:
    return 0.03 + _LINE * max(
        2, *(len(_folded(result.label).splitlines()) for result in group.results)
    )


def _forest(axes: Axes, group: ContrastGroup, notes: Footnotes) -> tuple[float, float]:
    beside: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "va": "center", "size": 7.5}
    axes.axvspan(-group.margin, group.margin, color=THEMED["band"], lw=0)
    axes.axvline(0, color=THEMED["muted"], lw=0.8)
    for row, result in enumerate(group.results):
        axes.text(-0.8, row, _folded(result.label), **beside)
        figures = " ".join(result.figures(group.units))
        axes.text(1.04, row, f"{figures}\n{result.verdict(notes)}".strip(), **beside)
        if result.contrast:
            draw_estimate(axes, result.contrast, row, thickness=1.5, size=4.5)
    axes.set(ylim=(len(group.results) - 0.5, -0.5), yticks=[])
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.tick_params(labelsize=7.5)
    if group.in_percent:
        axes.xaxis.set_major_formatter(PercentFormatter(1, symbol=""))
    return 0.33, 0.37


def _curve(axes: Axes, group: ContrastGroup, notes: Footnotes) -> tuple[float, float]:
    axes.axhspan(-group.margin, group.margin, color=THEMED["band"], lw=0)
    axes.axhline(0, color=THEMED["muted"], lw=0.8)
    ticks = sorted({result.number or 0 for result in group.results})
    models = list(dict.fromkeys(model_label(result.study) for result in group.results))
    # Bars at one value stand a little apart, or they would hide each other.
    step = min(0.015 * (ticks[-1] - ticks[0]), min(b - a for a, b in itertools.pairwise(ticks)) / 8)
    for n, model in enumerate(models):
        own = [result for result in group.results if model_label(result.study) == model]
        _line(axes, own, n, step * (n - (len(models) - 1) / 2), notes)
    (key,) = group.results[0].run.varied
    axes.set_xlabel(harmless(key), size=7.5)
    axes.set_ylabel("Difference", size=7.5)
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=7.5)
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False, fontsize=7.5)
    if group.in_percent:
        axes.yaxis.set_major_formatter(PercentFormatter(1, symbol=""))
    return 0.11, 0.52


def _line(axes: Axes, own: Sequence[RunResult], n: int, shift: float, notes: Footnotes) -> None:
    """What holds for every point is marked in the legend, and the rest at its point."""
    colour = _COLOURS[n % len(_COLOURS)]
    common = [text for text in own[0].caveats if all(text in result.caveats for result in own)]
    xs, ys = [], []
    for result in own:
        x, contrast = (result.number or 0) + shift, result.contrast
        caveats = [text for text in result.caveats if text not in common]
        if contrast is None or contrast.estimate is None:
            common = [*common, f"No result at {result.setting}."]
            continue
        xs.append(x)
        ys.append(contrast.estimate)
        if interval := contrast.intervals.calibrated:
            axes.plot([x, x], interval, color=colour, lw=1)
        at = (x, contrast.estimate)
        axes.annotate(notes.marks(caveats), at, (4, 2), textcoords="offset points", color=colour)
    label = _folded(model_label(own[0].study)) + notes.marks(common)
    axes.plot(xs, ys, marker="Dos^v"[n % 5], color=colour, ms=4, lw=1, label=label)
