"""Estimates on one axis: a study's contrasts, or those of several runs of one design."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.ticker import MaxNLocator, PercentFormatter

from dcf.analysis.results import ContrastResult, Study
from dcf.analysis.units import units_of
from dcf.report.figures.style import (
    LINE,
    THEMED,
    Drawing,
    canvas,
    draw_estimate,
    figure_style,
    fitted,
    write_line,
)
from dcf.report.pages.across_runs import Effects
from dcf.report.pages.captions import has_dots
from dcf.report.pages.cautions import Footnotes, caveats_of
from dcf.report.pages.contrasts import in_points, verdict_cell
from dcf.report.pages.study_labels import study_label
from dcf.report.wording import figures_of, unit_of


class _Row(NamedTuple):
    heading: str
    texts: Sequence[str]
    contrast: ContrastResult | None = None
    margin: float = 0
    dots: Sequence[float] = ()


def forest(study: Study) -> Drawing:
    notes, rows = Footnotes(), []
    for contrast in in_points(study):
        estimate, span = figures_of(contrast, units_of(study))
        verdict = verdict_cell(contrast) + notes.marks(caveats_of(study, contrast))
        texts = [
            f"{estimate} {span if contrast.intervals.calibrated else ''}",
            f"{verdict}, {contrast.status}",
        ]
        if contrast.wins is not None:
            texts.append(f"{contrast.wins:,} items won, {contrast.losses:,} lost")
        dots = contrast.differences if has_dots(study) else ()
        rows.append(_Row(contrast.name, texts, contrast, study.margin or 0, dots))
    return _drawn(study_label(study), rows, unit_of(study), study.pass_fail, notes)


def effects_figure(shown: Effects, notes: Footnotes) -> Drawing:
    rows = []
    for group in shown.groups:
        for number, result in enumerate(group.results):
            figures = " ".join([*result.figures(group.units), result.verdict(notes)])
            heading = "" if number else group.title[1]
            rows.append(_Row(heading, [result.label, figures], result.contrast, group.margin))
        if test := group.across_runs(notes, ", "):
            rows.append(_Row("", [f"Test across runs: {test}"]))
    return _drawn(shown.design, rows, shown.unit, shown.groups[0].in_percent, notes)


def _drawn(
    title: str, rows: Sequence[_Row], unit: str, in_percent: bool, notes: Footnotes
) -> Drawing:
    """The vertical axis counts lines of text."""
    with figure_style():
        texts = [
            [(line, "bold") for line in fitted(row.heading, "bold")]
            + [(line, "normal") for text in row.texts for line in fitted(text)]
            for row in rows
        ]
        strips = [(1 + bool(row.dots)) * bool(row.contrast) for row in rows]
        height = sum(map(len, texts)) + sum(strips) + len(rows) / 2
        figure, axes = canvas(title, height, LINE, 0.5, f"Difference, in {unit}")
        y = reach = 0.0
        for row, lines, strip in zip(rows, texts, strips, strict=True):
            for line, weight in lines:
                write_line(axes, y + 0.5, line, weight=weight)
                y += 1
            if contrast := row.contrast:
                ends = (contrast.estimate or 0, *(contrast.intervals.calibrated or ()), *row.dots)
                reach = max(reach, row.margin, *map(abs, ends))
                band = [-row.margin, row.margin]
                axes.fill_between(band, y, y + strip, color=THEMED["band"], lw=0)
                axes.plot([0, 0], [y, y + strip], color=THEMED["muted"], lw=0.8)
                draw_estimate(axes, contrast, y + 0.5, thickness=2.5, size=6)
                heights = [y + 1.2 + 0.3 * (n % 3) for n in range(len(row.dots))]
                axes.plot(row.dots, heights, "o", color=THEMED["muted"], ms=3, mew=0)
            y += strip + 0.5
        axes.set_xlim(-1.06 * (reach or 1), 1.06 * (reach or 1))
        axes.xaxis.set_major_locator(MaxNLocator(4, symmetric=True, prune="both"))
        if in_percent:
            axes.xaxis.set_major_formatter(PercentFormatter(1, symbol=""))
    return Drawing(figure, notes.lines())
