"""Our results beside the published ones whose designs they follow."""

from collections.abc import Sequence

from dcf.analysis.results import ContrastResult, Study
from dcf.protocol.schema import ReportedContrast
from dcf.report.page_parts import Line, Page, Table
from dcf.report.pages.contrasts import verdict_cell
from dcf.report.pages.looks import intervals_of
from dcf.report.pages.study_labels import Footnotes, caveats_of, deviation_sentence, model_label
from dcf.report.wording import as_reported, counted, figures_of, fraction

NOT_OURS = (
    "Reported figures are the original work's, from another model and environment: "
    "signs and rates compare, sizes do not."
)
_TOO_NARROW = "A bootstrap is too narrow with few blocks, so verdicts use the calibrated interval."


def reported_page(studies: Sequence[Study]) -> Page:
    """A row for each study that has reported figures, with its first such contrast."""
    notes, rows, further = Footnotes(), [], []
    for study in studies:
        pairs = [(each, each.reported) for each in study.contrasts if each.reported]
        rows += [_row(study, *pair, notes) for pair in pairs[:1]]
        further += [_in_words(study, *pair, notes) for pair in pairs[1:]]
    if not rows:
        return []
    title = f"Ours beside the reported studies, with {intervals_of(studies)}, never pooled"
    footnotes = (Line(text, "note") for text in (*notes.lines(), _TOO_NARROW, NOT_OURS))
    table = Table.of(title, rows)
    filled = [n for n in range(len(table.header)) if any(row[n] for row in table.rows)]
    return [table.with_columns(filled), *further, *footnotes]


def _row(
    study: Study, contrast: ContrastResult, reported: ReportedContrast, notes: Footnotes
) -> dict[str, str]:
    estimate, calibrated = figures_of(contrast)
    rates = [(name, study.rates.get(name), rate) for name, rate in study.reported_rates.items()]
    return {
        "study": f"{study.protocol}\n{model_label(study)}\n{counted(study.blocks, 'block')}",
        "ours, with bootstrap": f"{estimate}\n{contrast.units.span(contrast.intervals.percentile)}",
        "reported (not ours)": "\n".join(as_reported(reported)),
        "calibrated": f"{calibrated}\n{verdict_cell(contrast)}{_marks(study, contrast, notes)}",
        "our rate": "\n".join(f"{name} {fraction(ours)}" for name, ours, _ in rates if ours),
        "reported rate (not ours)": "\n".join(f"{n} {r.count} of {r.of}" for n, _, r in rates),
    }


def _in_words(
    study: Study, contrast: ContrastResult, reported: ReportedContrast, notes: Footnotes
) -> Line:
    estimate, calibrated = figures_of(contrast)
    return Line(
        f"{study.protocol} on {model_label(study)}, {contrast.name}: {estimate}, bootstrap "
        f"{contrast.units.span(contrast.intervals.percentile)}, calibrated {calibrated}, "
        f"{verdict_cell(contrast)}{_marks(study, contrast, notes)}. Reported (not ours): "
        f"{' '.join(as_reported(reported))}."
    )


def _marks(study: Study, contrast: ContrastResult, notes: Footnotes) -> str:
    return notes.marks([*caveats_of(study, contrast), *map(deviation_sentence, study.deviations)])
