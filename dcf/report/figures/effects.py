"""Forest plots: of a study's contrasts, or of one design's contrasts in several runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dcf.analysis.results import ContrastResult, Study
from dcf.analysis.units import units_of
from dcf.report.figures.style import (
    LINE,
    THEMED,
    Drawing,
    Frame,
    canvas,
    count_lines_downwards,
    figure_style,
    fitted,
    write_line,
)
from dcf.report.pages.cautions import Footnotes, caveats_of
from dcf.report.pages.comparison import ContrastGroup
from dcf.report.pages.contrasts import in_points, verdict_cell
from dcf.report.pages.looks import confidence, intervals_of
from dcf.report.pages.study_labels import study_label
from dcf.report.wording import figures_of, unit_after, unit_of

_MOST_DOTS = 300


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


def forest(study: Study) -> Drawing:
    # Items' differences would pile up on a few values, and dwarf the interval.
    has_dots = study.items is None and study.blocks <= _MOST_DOTS
    notes, rows = Footnotes(), []
    with figure_style():
        for contrast in in_points(study):
            estimate, span = figures_of(contrast, units_of(study))
            verdict = verdict_cell(contrast) + notes.marks(caveats_of(study, contrast))
            lines = fitted(f"{estimate} {span}" if contrast.intervals.calibrated else estimate)
            lines += fitted(f"{verdict}, {contrast.status}")
            if contrast.wins is not None:
                lines += fitted(f"{contrast.wins:,} items won, {contrast.losses:,} lost")
            heading = fitted(contrast.name, weight="bold")
            dots = contrast.differences if has_dots else ()
            rows.append(ForestRow(lines, contrast, study.margin or 0, dots, heading))
        figure = canvas([forest_frame(study_label(study), rows)])
        draw_forest(figure.axes[0], rows, unit_of(study), study.pass_fail)
    return Drawing(figure, _caption(study, has_dots), notes.lines())


def _caption(study: Study, has_dots: bool) -> str:
    text = f"Diamond and bar: the estimate and its calibrated {confidence(study)} interval."
    if has_dots and any(contrast.mixture for contrast in study.contrasts):
        text += " Dots: each block's difference, or at equal spend its jackknife value."
    elif has_dots:
        text += " Dots: each block's difference."
    if study.margin:
        margin = units_of(study).margin(study.margin) + unit_after(study)
        text += f" Band: the equivalence margin, {margin}."
    return text


def forest_of_runs(groups: Sequence[ContrastGroup], notes: Footnotes) -> Drawing:
    """The contrasts of one design that have one unit, each in several runs."""
    first, rows = groups[0], []
    with figure_style():
        for group in groups:
            heading = fitted(group.name, weight="bold")
            for result in group.results:
                lines = fitted(result.label) + fitted(result.finding(group.units, notes))
                rows.append(ForestRow(lines, result.contrast, group.margin, heading=heading))
                heading = []
            if test := group.across_runs(notes, ", "):
                rows.append(ForestRow(fitted(f"Test across runs: {test}")))
        figure = canvas([forest_frame(first.design, rows)])
        draw_forest(figure.axes[0], rows, first.unit, first.in_percent)
    return Drawing(figure, caption_of_runs([each.study for each in first.results]), notes.lines())


def caption_of_runs(studies: Sequence[Study]) -> str:
    return (
        f"Each run's estimate, with calibrated {intervals_of(studies)}. "
        "Band: the equivalence margin, if any. Effects are never pooled."
    )


def forest_frame(title: str, rows: Sequence[ForestRow]) -> Frame:
    return Frame(title, LINE * sum(row.height for row in rows))


def draw_forest(axes: Axes, rows: Sequence[ForestRow], unit: str, in_percent: bool) -> None:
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
