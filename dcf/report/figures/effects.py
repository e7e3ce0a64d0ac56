"""Estimates as forest plots: a study's contrasts, or a comparison of runs."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dcf.analysis.results import Comparison, ContrastResult, Study
from dcf.analysis.units import Units
from dcf.files.text import harmless
from dcf.report.figures.style import (
    LINE,
    THEMED,
    Drawing,
    Frame,
    canvas,
    count_lines_downwards,
    figure_style,
    fitted,
    series_style,
    write_line,
)
from dcf.report.pages.comparison import ContrastGroup, RunResult, groups_of
from dcf.report.pages.contrasts import in_points, verdict_cell
from dcf.report.pages.looks import confidence, intervals_of
from dcf.report.pages.study_labels import Footnotes, caveats_of, model_label, study_label
from dcf.report.wording import figures_of, unit_after, unit_of

_MOST_DOTS = 300
_WIDTH = 6.5
_CURVE_HEIGHT = 1.9
_LEGEND_WIDTH = 1.7


@dataclass(frozen=True)
class ForestRow:
    """Lines of text, and under them the contrast's estimate and interval."""

    lines: Sequence[str]
    contrast: ContrastResult | None = None
    margin: float = 0
    dots: Sequence[float] = ()
    heading: Sequence[str] = ()

    @property
    def plot_height(self) -> int:
        if not self.contrast:
            return 0
        return 2 if self.dots else 1

    @property
    def height(self) -> float:
        """The height in lines, with the gap that follows."""
        return len(self.heading) + len(self.lines) + self.plot_height + 0.5


@figure_style()
def forest(study: Study) -> Drawing:
    # Items' differences would pile up on a few values, and dwarf the interval.
    has_dots = study.items is None and study.blocks <= _MOST_DOTS
    notes, rows = Footnotes(), []
    for contrast in in_points(study):
        estimate, span = figures_of(contrast)
        verdict = verdict_cell(contrast) + notes.marks(caveats_of(study, contrast))
        lines = fitted(f"{estimate} {span}" if contrast.intervals.calibrated else estimate)
        lines += fitted(f"{verdict}, {contrast.status}")
        if contrast.wins is not None:
            lines += fitted(f"{contrast.wins:,} items won, {contrast.losses:,} lost")
        heading = fitted(contrast.name, weight="bold")
        dots = contrast.differences if has_dots else ()
        rows.append(ForestRow(lines, contrast, contrast.effective_margin or 0, dots, heading))
    figure = canvas([_forest_frame(study_label(study), rows)])
    units = in_points(study)[0].units
    _draw_forest(figure.axes[0], rows, unit_of(study, units), units is Units.PERCENT)
    return Drawing(figure, _caption(study, has_dots), notes.lines())


def _caption(study: Study, has_dots: bool) -> str:
    text = f"Diamond and bar: the estimate and its calibrated {confidence(study)} interval."
    if has_dots and any(contrast.mixture for contrast in study.contrasts):
        text += " Dots: each block's difference, or at equal spend its jackknife value."
    elif has_dots:
        text += " Dots: each block's difference."
    drawn = [each for each in in_points(study) if each.effective_margin]
    margins = (c.units.margin(c.effective_margin or 0) + unit_after(study, c.units) for c in drawn)
    if drawn:
        text += f" Band: the equivalence margin, {' or '.join(dict.fromkeys(margins))}."
    return text


@figure_style()
def forest_of_runs(groups: Sequence[ContrastGroup], notes: Footnotes) -> Drawing:
    """The contrasts of one design that have one unit, each in several runs."""
    first, rows = groups[0], []
    for group in groups:
        heading = fitted(group.name, weight="bold")
        for result in group.results:
            lines = fitted(result.label) + fitted(result.finding(group.units, notes))
            rows.append(ForestRow(lines, result.contrast, group.margin, heading=heading))
            heading = []
        if test := group.across_runs(notes, ", "):
            rows.append(ForestRow(fitted(f"Test across runs: {test}")))
    figure = canvas([_forest_frame(first.design, rows)])
    _draw_forest(figure.axes[0], rows, first.unit, first.in_percent)
    return Drawing(figure, _caption_of_runs([each.study for each in first.results]), notes.lines())


def _caption_of_runs(studies: Sequence[Study]) -> str:
    return (
        f"Each run's estimate, with calibrated {intervals_of(studies)}. "
        "Band: the equivalence margin, if any. Effects are never pooled."
    )


def _forest_frame(title: str, rows: Sequence[ForestRow]) -> Frame:
    return Frame(title, LINE * sum(row.height for row in rows))


def _draw_forest(axes: Axes, rows: Sequence[ForestRow], unit: str, in_percent: bool) -> None:
    top = reach = 0.0
    for row in rows:
        for number, line in enumerate((*row.heading, *row.lines)):
            weight = "bold" if number < len(row.heading) else "normal"
            write_line(axes, top + number + 0.5, line, weight)
        if contrast := row.contrast:
            _draw_contrast(axes, row, contrast, top + len(row.heading) + len(row.lines))
            ends = (contrast.estimate or 0, *(contrast.intervals.calibrated or ()), *row.dots)
            reach = max(reach, row.margin, *map(abs, ends))
        top += row.height
    count_lines_downwards(axes, top)
    reach = 1.06 * (reach or 1)
    axes.set(xlim=(-reach, reach), xlabel=f"Difference, in {unit}")
    axes.xaxis.set_major_locator(MaxNLocator(4, symmetric=True, prune="both"))
    if in_percent:
        axes.xaxis.set_major_formatter(PercentFormatter(1, symbol=""))


def _draw_contrast(axes: Axes, row: ForestRow, contrast: ContrastResult, top: float) -> None:
    middle, bottom = top + 0.5, top + row.plot_height
    axes.fill_between([-row.margin, row.margin], top, bottom, color=THEMED["band"], lw=0)
    axes.plot([0, 0], [top, bottom], color=THEMED["muted"], lw=0.8)
    if interval := contrast.intervals.calibrated:
        axes.plot(interval, [middle, middle], color=THEMED["accent"], lw=2.5, solid_capstyle="butt")
    if contrast.estimate is not None:
        axes.plot(contrast.estimate, middle, "D", color=THEMED["accent"], ms=6)
    heights = [top + 1.2 + 0.3 * (n % 3) for n in range(len(row.dots))]
    axes.plot(row.dots, heights, "o", color=THEMED["muted"], ms=3, mew=0)


@figure_style()
def comparison_figure(comparison: Comparison) -> tuple[str, Drawing]:
    """The figure's name, which is curve if a number is varied and else forest, and the figure."""
    groups, notes = groups_of(comparison), Footnotes()
    frames = []
    forests: list[list[ForestRow]] = []
    for group in groups:
        title = _title(group, notes)
        if _is_curve(group):
            forests.append([])
            frames.append(Frame(title, _CURVE_HEIGHT, sides=(0.12, 0.63)))
        else:
            forests.append([_row(result, group, notes) for result in group.results])
            frames.append(_forest_frame(title, forests[-1]))
    figure = canvas(frames, _WIDTH)
    for axes, group, rows in zip(figure.axes, groups, forests, strict=True):
        if rows:
            _draw_forest(axes, rows, group.unit, group.in_percent)
        else:
            _draw_curves(axes, group, notes)
    name = "forest" if all(forests) else "curve"
    return name, Drawing(figure, notes=[_caption_of_runs(comparison.studies), *notes.lines()])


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
