"""A comparison as one figure, as wide as a page: a forest plot or a curve for each contrast."""

import itertools
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from dcf.analysis.results import Comparison
from dcf.files.text import harmless
from dcf.report.figures.effects import ForestRow, caption_of_runs, draw_forest, forest_frame
from dcf.report.figures.style import (
    THEMED,
    Drawing,
    Frame,
    canvas,
    figure_style,
    fitted,
    series_style,
)
from dcf.report.pages.cautions import Footnotes
from dcf.report.pages.comparison import ContrastGroup, RunResult, groups_of
from dcf.report.pages.study_labels import model_label

_WIDTH = 6.5
_CURVE_HEIGHT = 1.9
_LEGEND_WIDTH = 1.7


def comparison_figure(comparison: Comparison) -> tuple[str, Drawing]:
    """The figure's name, which is curve if a number is varied and else forest, and the figure."""
    groups, notes = groups_of(comparison), Footnotes()
    with figure_style():
        frames = []
        forests: list[list[ForestRow]] = []
        for group in groups:
            title = _title(group, notes)
            if _is_curve(group):
                forests.append([])
                frames.append(Frame(title, _CURVE_HEIGHT, sides=(0.12, 0.63)))
            else:
                forests.append([_row(result, group, notes) for result in group.results])
                frames.append(forest_frame(title, forests[-1]))
        figure = canvas(frames, _WIDTH)
        for axes, group, rows in zip(figure.axes, groups, forests, strict=True):
            if rows:
                draw_forest(axes, rows, group.unit, group.in_percent)
            else:
                _draw_curves(axes, group, notes)
    name = "forest" if all(forests) else "curve"
    return name, Drawing(figure, notes=[caption_of_runs(comparison.studies), *notes.lines()])


def _is_curve(group: ContrastGroup) -> bool:
    numbers = {result.number for result in group.results}
    keys = {key for result in group.results for key in result.run.varied}
    return len(keys) == 1 and len(numbers) > 1 and None not in numbers


def _title(group: ContrastGroup, notes: Footnotes) -> str:
    title = f"{group.design}: {group.name}"
    if group.subtitle:
        title += f" ({group.subtitle})"
    if test := group.across_runs(notes, ", "):
        title += f". Test across runs: {test}"
    return title


def _row(result: RunResult, group: ContrastGroup, notes: Footnotes) -> ForestRow:
    text = f"{result.label}: {result.finding(group.units, notes)}"
    return ForestRow(fitted(text, _WIDTH), result.contrast, group.margin)


def _draw_curves(axes: Axes, group: ContrastGroup, notes: Footnotes) -> None:
    axes.axhspan(-group.margin, group.margin, color=THEMED["band"], lw=0)
    axes.axhline(0, color=THEMED["muted"], lw=0.8)
    ticks = sorted({result.number or 0 for result in group.results})
    models = list(dict.fromkeys(model_label(result.study) for result in group.results))
    # Bars at one value stand a little apart, or they would hide each other.
    step = min(0.015 * (ticks[-1] - ticks[0]), min(b - a for a, b in itertools.pairwise(ticks)) / 8)
    for n, model in enumerate(models):
        results = [result for result in group.results if model_label(result.study) == model]
        _draw_curve(axes, results, n, step * (n - (len(models) - 1) / 2), notes)
    (key,) = group.results[0].run.varied
    axes.set(xlabel=harmless(key), ylabel=f"Difference, in\n{group.unit}")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1))
    if group.in_percent:
        axes.yaxis.set_major_formatter(PercentFormatter(1, symbol=""))


def _draw_curve(
    axes: Axes, results: Sequence[RunResult], number: int, shift: float, notes: Footnotes
) -> None:
    """Draw one model's curve. A caveat of every point is marked in the legend instead."""
    style = series_style(number)
    common = [text for text in results[0].caveats if all(text in each.caveats for each in results)]
    xs, ys = [], []
    for result in results:
        x, contrast = (result.number or 0) + shift, result.contrast
        if contrast is None or contrast.estimate is None:
            common.append(f"No result at {result.setting}.")
            continue
        xs.append(x)
        ys.append(contrast.estimate)
        if interval := contrast.intervals.calibrated:
            axes.plot([x, x], interval, color=style["color"], lw=1)
        marks = notes.marks(text for text in result.caveats if text not in common)
        axes.annotate(marks, (x, ys[-1]), (4, 2), textcoords="offset points", color=style["color"])
    label = fitted(model_label(results[0].study) + notes.marks(common), _LEGEND_WIDTH)
    axes.plot(xs, ys, ms=4, lw=1, label="\n".join(label), **style)
