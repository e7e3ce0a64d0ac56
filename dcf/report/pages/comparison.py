"""A comparison as one table, with studies down and models across."""

from collections.abc import Collection, Iterator
from typing import Any

from dcf.analysis.comparison_results import Comparison
from dcf.analysis.units import units_of
from dcf.report.page_parts import Line, Page, Rows, Table
from dcf.report.pages.cautions import Footnotes
from dcf.report.pages.comparison_groups import ContrastGroup, RunResult, groups_of
from dcf.report.pages.looks import intervals_of
from dcf.report.pages.study_labels import model_label
from dcf.report.pages.study_rows import ends
from dcf.report.wording import counted, level_span

_COLUMNS = (
    "source", "protocol", "design", "model", "simulated", "seed", "varied", "blocks", "items",
    "clusters", "name", "metric", "status", "estimate", "calibrated_low", "calibrated_high",
    "p_value", "p_holm", "verdict", "fragile", "remarks", "heterogeneity_p",
    "heterogeneity_method", "heterogeneity_remarks",
)  # fmt: skip


def comparison_page(comparison: Comparison) -> Page:
    models = {model_label(study): model_label(study, "\n") for study in comparison.studies}
    notes = Footnotes()
    rows = [row for group in groups_of(comparison) for row in _rows(group, models, notes)]
    header = ["study", *models.values()]
    if comparison.heterogeneity:
        header.append("test\nacross runs")
    title = f"Effects by study and model, with calibrated {intervals_of(comparison.studies)}"
    title += " (simulated)" * all(study.simulated for study in comparison.studies)
    table = Table(title, header, [row[: len(header)] for row in rows])
    return [table, *(Line(text, "note") for text in notes.lines())]


def _rows(group: ContrastGroup, models: Collection[str], notes: Footnotes) -> Iterator[list[str]]:
    """A row for each varied value, and a further one for a model's second run."""
    rows: dict[tuple[str, int], dict[str, RunResult]] = {}
    for result in group.results:
        model = model_label(result.study)
        earlier = sum(model in row for (at, _), row in rows.items() if at == result.setting)
        rows.setdefault((result.setting, earlier), {})[model] = result
    for number, ((setting, earlier), row) in enumerate(rows.items()):
        label = [*group.title, group.subtitle, setting, f"run {earlier + 1}" * bool(earlier)]
        cells = [_cell(row[model], group, notes) if model in row else "not run" for model in models]
        test = "" if number else group.across_runs(notes, "\n")
        yield ["\n".join(filter(None, label)), *cells, test]


def _cell(result: RunResult, group: ContrastGroup, notes: Footnotes) -> str:
    study = result.study
    size = counted(study.blocks, "block") if study.items is None else counted(study.items, "item")
    clusters = [f"in {counted(study.clusters, 'cluster')}"] if study.clusters else []
    figures = [*result.figures(group.units), result.verdict(notes)]
    if len(study.conditions) == 1:
        (only,), units = study.conditions.values(), units_of(study)
        interval = [level_span(only.interval, units)] if only.interval else []
        figures = [f"score {units.level(only.score)}{notes.marks(result.caveats)}", *interval]
    return "\n".join([*figures, f"n = {size}", *clusters])


def comparison_rows(comparison: Comparison) -> Rows:
    """A row for each contrast of each run, in the score's own units."""
    rows = [_record(group, result) for group in groups_of(comparison) for result in group.results]
    return Rows.of(_COLUMNS, rows)


def _record(group: ContrastGroup, result: RunResult) -> dict[str, Any]:
    row = dict(result.study) | dict(result.run) | dict(result.contrast or ())
    row |= {"varied": result.setting, "remarks": " ".join(result.caveats)}
    if result.contrast:
        row |= ends(result.contrast.intervals.calibrated)
    if test := group.test:
        row |= {"heterogeneity_p": test.p_value, "heterogeneity_method": test.method}
        row["heterogeneity_remarks"] = " ".join([test.statement, *test.warnings])
    return row
