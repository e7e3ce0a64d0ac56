"""A comparison as one table, with studies down and models across."""

from collections.abc import Iterator, Sequence
from typing import Any

from dcf.analysis.comparison_results import Comparison
from dcf.report.page_parts import Line, Page, Table, counted
from dcf.report.pages.comparison_groups import Entry, Panel, panels_of
from dcf.report.pages.footnotes import Footnotes
from dcf.report.pages.study import model_label
from dcf.report.pages.study_rows import csv_text

_COLUMNS = (
    "source", "protocol", "design", "model", "simulated", "seed", "varied", "blocks", "items",
    "clusters", "name", "metric", "status", "estimate", "calibrated_low", "calibrated_high",
    "p_value", "p_holm", "verdict", "fragile", "remarks", "heterogeneity_p",
    "heterogeneity_method", "heterogeneity_remarks",
)  # fmt: skip


def comparison_page(comparison: Comparison) -> Page:
    models = list(dict.fromkeys(map(model_label, comparison.studies)))
    notes = Footnotes()
    rows = [row for panel in panels_of(comparison) for row in _rows(panel, models, notes)]
    header = ["study", *(model.replace(" (simulated)", "\n(simulated)") for model in models)]
    if comparison.heterogeneity:
        header.append("test\nacross runs")
    title = "Effects by study and model, with calibrated 95% intervals"
    title += " (simulated)" * all(study.simulated for study in comparison.studies)
    table = Table(title, header, [row[: len(header)] for row in rows])
    return [table, *(Line(text, "note") for text in notes.lines())]


def _rows(panel: Panel, models: Sequence[str], notes: Footnotes) -> Iterator[list[str]]:
    """A row for each varied value, and a further one for a model's second run."""
    rows: dict[tuple[str, int], dict[str, Entry]] = {}
    for entry in panel.entries:
        model = model_label(entry.study)
        earlier = sum(model in row for (at, _), row in rows.items() if at == entry.setting)
        rows.setdefault((entry.setting, earlier), {})[model] = entry
    for number, ((setting, earlier), row) in enumerate(rows.items()):
        label = [*panel.heading, setting, f"run {earlier + 1}" * bool(earlier)]
        cells = [_cell(row[model], panel, notes) if model in row else "not run" for model in models]
        test = "" if number else panel.across_runs(notes)
        yield ["\n".join(filter(None, label)), *cells, test]


def _cell(entry: Entry, panel: Panel, notes: Footnotes) -> str:
    study = entry.study
    size = counted(study.blocks, "block") if study.items is None else counted(study.items, "item")
    clusters = [f"in {counted(study.clusters, 'cluster')}"] if study.clusters else []
    return "\n".join([*entry.figures(panel.units), entry.verdict(notes), f"n = {size}", *clusters])


def comparison_csv(comparison: Comparison) -> str:
    """A row for each contrast of each run, in the score's own units."""
    rows = [_record(panel, entry) for panel in panels_of(comparison) for entry in panel.entries]
    return csv_text(_COLUMNS, ([row.get(column) for column in _COLUMNS] for row in rows))


def _record(panel: Panel, entry: Entry) -> dict[str, Any]:
    row = dict(entry.study) | dict(entry.run) | dict(entry.contrast or ())
    row |= {"varied": entry.setting, "remarks": " ".join(entry.caveats)}
    if entry.contrast and (interval := entry.contrast.intervals.calibrated):
        row["calibrated_low"], row["calibrated_high"] = interval
    if test := panel.test:
        row |= {"heterogeneity_p": test.p_value, "heterogeneity_method": test.method}
        row["heterogeneity_remarks"] = " ".join([test.statement, *test.warnings])
    return row
