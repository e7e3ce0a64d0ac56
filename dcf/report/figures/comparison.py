"""A comparison as one figure, as wide as a page. Each panel has its own axis and units."""

import itertools
import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dcf.analysis.comparison_results import Comparison
from dcf.analysis.spend import SPENDS
from dcf.analysis.units import Units
from dcf.files.text import harmless
from dcf.report.figures.study import NOTE_HEIGHT, THEMED, figure_style, wrapped_notes, write_notes
from dcf.report.pages.comparison_groups import Entry, Panel, panels_of
from dcf.report.pages.footnotes import Footnotes
from dcf.report.pages.study import model_label

_WIDTH, _LINE, _CURVE, _FOOT = 6.5, 0.14, 1.9, 0.34
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_KEY = (
    "Marks and bars: the estimate and its calibrated 95% interval. "
    "Band: the equivalence margin, if any. Effects are never pooled."
)


def comparison_figure(comparison: Comparison) -> tuple[str, Figure]:
    """The figure, and its name: curve where a number is varied, and forest otherwise."""
    panels, notes = list(panels_of(comparison)), Footnotes()
    with figure_style():
        # Drawn in inches downwards from the top, since the height is known only at the end.
        figure, y = Figure((_WIDTH, 1)), 0.05
        boxes = []
        for panel in panels:
            y += _heading(figure, panel, notes, y)
            height = _CURVE if _is_curve(panel) else len(panel.entries) * _row_height(panel)
            axes = figure.add_axes((0, 0, 1, 1))
            left, width = (_curve if _is_curve(panel) else _forest)(axes, panel, notes)
            boxes.append((axes, left, y + height, width, height))
            y += height + _FOOT + _LINE * _is_curve(panel)
        lines = wrapped_notes([_KEY, *notes.lines()], 124)
        total = y + NOTE_HEIGHT * len(lines) + 0.05
        figure.set_size_inches(_WIDTH, total)
        for axes, left, bottom, width, height in boxes:
            axes.set_position((left, 1 - bottom / total, width, height / total))
        for text in figure.texts:
            text.set_y(1 - text.get_position()[1] / total)
        write_notes(figure, lines)
    return "curve" if any(map(_is_curve, panels)) else "forest", figure


def _is_curve(panel: Panel) -> bool:
    numbers = {entry.number for entry in panel.entries}
    keys = {key for entry in panel.entries for key in entry.run.varied}
    return len(keys) == 1 and len(numbers) > 1 and None not in numbers


def _heading(figure: Figure, panel: Panel, notes: Footnotes, y: float) -> float:
    title = textwrap.wrap(harmless(": ".join(panel.heading[:2])), 84)
    figure.text(0.03, y, "\n".join(title), va="top", weight="bold", size=8.5)
    test = panel.across_runs(notes).replace("\n", ", ")
    unit = " in percentage points" * _in_percent(panel)
    detail = "".join(panel.heading[2:]) + unit + (f"; test across runs: {test}" if test else "")
    figure.text(0.03, y + 0.02 + _LINE * len(title), detail, va="top", size=7.5)
    return _LINE * len(title) + 0.22


def _in_percent(panel: Panel) -> bool:
    return panel.units is Units.PERCENT and not _is_spend(panel)


def _is_spend(panel: Panel) -> bool:
    return bool(panel.contrast and panel.contrast.metric in SPENDS)


def _margin(panel: Panel) -> float:
    margins = {entry.study.margin for entry in panel.entries}
    return 0 if len(margins) > 1 or _is_spend(panel) else margins.pop() or 0


def _label(entry: Entry) -> str:
    return _folded(f"{model_label(entry.study)} {entry.setting}")


def _folded(text: str) -> str:
    return textwrap.fill(harmless(text), 30)


def _row_height(panel: Panel) -> float:
    return 0.03 + _LINE * max(2, *(len(_label(entry).splitlines()) for entry in panel.entries))


def _forest(axes: Axes, panel: Panel, notes: Footnotes) -> tuple[float, float]:
    beside: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "va": "center", "size": 7.5}
    axes.axvspan(-_margin(panel), _margin(panel), color=THEMED["band"], lw=0)
    axes.axvline(0, color=THEMED["muted"], lw=0.8)
    for row, entry in enumerate(panel.entries):
        axes.text(-0.8, row, _label(entry), **beside)
        figures = " ".join(entry.figures(panel.units))
        axes.text(1.04, row, f"{figures}\n{entry.verdict(notes)}".strip(), **beside)
        if entry.contrast and entry.contrast.estimate is not None:
            if interval := entry.contrast.intervals.calibrated:
                axes.plot(interval, [row, row], color=THEMED["accent"], solid_capstyle="butt")
            axes.plot(entry.contrast.estimate, row, "D", color=THEMED["accent"], ms=4.5)
    axes.set(ylim=(len(panel.entries) - 0.5, -0.5), yticks=[])
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.tick_params(labelsize=7.5)
    if _in_percent(panel):
        axes.xaxis.set_major_formatter(PercentFormatter(1, symbol=""))
    return 0.33, 0.37


def _curve(axes: Axes, panel: Panel, notes: Footnotes) -> tuple[float, float]:
    axes.axhspan(-_margin(panel), _margin(panel), color=THEMED["band"], lw=0)
    axes.axhline(0, color=THEMED["muted"], lw=0.8)
    ticks = sorted({entry.number or 0 for entry in panel.entries})
    models = list(dict.fromkeys(model_label(entry.study) for entry in panel.entries))
    # Bars at one value stand a little apart, or they would hide each other.
    step = min(0.015 * (ticks[-1] - ticks[0]), min(b - a for a, b in itertools.pairwise(ticks)) / 8)
    for n, model in enumerate(models):
        own = [entry for entry in panel.entries if model_label(entry.study) == model]
        _line(axes, own, n, step * (n - (len(models) - 1) / 2), notes)
    (key,) = panel.entries[0].run.varied
    axes.set_xlabel(harmless(key), size=7.5)
    axes.set_ylabel("Difference", size=7.5)
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=7.5)
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False, fontsize=7.5)
    if _in_percent(panel):
        axes.yaxis.set_major_formatter(PercentFormatter(1, symbol=""))
    return 0.11, 0.52


def _line(axes: Axes, own: Sequence[Entry], n: int, shift: float, notes: Footnotes) -> None:
    """What holds for every point is marked in the legend, and the rest at its point."""
    colour = _COLOURS[n % len(_COLOURS)]
    common = [text for text in own[0].caveats if all(text in entry.caveats for entry in own)]
    xs, ys = [], []
    for entry in own:
        x, contrast = (entry.number or 0) + shift, entry.contrast
        caveats = [text for text in entry.caveats if text not in common]
        if contrast is None or contrast.estimate is None:
            common = [*common, f"No result at {entry.setting}."]
            continue
        xs.append(x)
        ys.append(contrast.estimate)
        if interval := contrast.intervals.calibrated:
            axes.plot([x, x], interval, color=colour, lw=1)
        at = (x, contrast.estimate)
        axes.annotate(notes.marks(caveats), at, (4, 2), textcoords="offset points", color=colour)
    label = _folded(model_label(own[0].study)) + notes.marks(common)
    axes.plot(xs, ys, marker="Dos^v"[n % 5], color=colour, ms=4, lw=1, label=label)
