"""A comparison as one table, with studies down and models across."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from dcf.analysis.results import ComparedRun, Comparison, ContrastResult, Heterogeneity, Study
from dcf.analysis.spend import SPEND_WORDS, SPENDS
from dcf.analysis.units import Units, units_of
from dcf.report.page_parts import Line, Page, Rows, Table
from dcf.report.pages.cautions import Footnotes, caveats_of, deviation_sentence
from dcf.report.pages.contrasts import verdict_cell
from dcf.report.pages.looks import intervals_of
from dcf.report.pages.study_labels import model_label
from dcf.report.pages.study_rows import ends
from dcf.report.wording import counted, figures_of, level_span, words


def setting_of(run: ComparedRun) -> str:
    return ", ".join(f"{key} = {value}" for key, value in run.varied.items())


@dataclass(frozen=True)
class RunResult:
    """One run's result. `contrast` is None where it has none."""

    study: Study
    run: ComparedRun
    contrast: ContrastResult | None

    @property
    def setting(self) -> str:
        return setting_of(self.run)

    @property
    def label(self) -> str:
        return f"{model_label(self.study)} {self.setting}".strip()

    @property
    def number(self) -> float | None:
        """The varied value, if there is just one and it is a number."""
        try:
            (value,) = map(float, self.run.varied.values())
        except ValueError:
            return None
        return value if math.isfinite(value) else None

    @property
    def caveats(self) -> list[str]:
        deviations = map(deviation_sentence, self.run.deviations)
        return [*caveats_of(self.study, self.contrast), *deviations]

    def figures(self, units: Units) -> list[str]:
        if not self.contrast or self.contrast.estimate is None:
            return []
        estimate, span = figures_of(self.contrast, units)
        return (
            [estimate, span.replace(" pp", "")]
            if self.contrast.intervals.calibrated
            else [estimate]
        )

    def verdict(self, notes: Footnotes) -> str:
        verdict = verdict_cell(self.contrast) if self.contrast else "no result"
        return verdict + notes.marks(self.caveats)


@dataclass(frozen=True)
class ContrastGroup:
    design: str
    contrast: ContrastResult | None
    """Any run's, for its name, metric and status."""
    results: tuple[RunResult, ...]
    test: Heterogeneity | None

    @property
    def units(self) -> Units:
        studies = [result.study for result in self.results if result.contrast]
        has_items = any(study.items is not None for study in studies)
        return Units.of(has_items, has_items and all(study.pass_fail for study in studies))

    @property
    def is_spend(self) -> bool:
        return bool(self.contrast and self.contrast.metric in SPENDS)

    @property
    def in_percent(self) -> bool:
        return self.units is Units.PERCENT and not self.is_spend

    @property
    def margin(self) -> float:
        """0 unless every run has the same one."""
        margins = {result.study.margin for result in self.results}
        return 0 if len(margins) > 1 or self.is_spend else margins.pop() or 0

    @property
    def title(self) -> tuple[str, str]:
        return self.design, self.contrast.name if self.contrast else "no contrast"

    @property
    def subtitle(self) -> str:
        if not (contrast := self.contrast):
            return ""
        metric = words(contrast.metric)
        if contrast.metric in SPENDS:
            metric = f"{SPEND_WORDS[contrast.metric]} an episode"
        return f"{contrast.status}; {metric}"

    def across_runs(self, notes: Footnotes, separator: str) -> str:
        if not (test := self.test):
            return ""
        if test.p_value is None:
            return "no test" + notes.marks([test.statement, *test.warnings])
        method = "Welch's ANOVA" if test.method == "welch" else "Repeated-measures ANOVA"
        how = (
            f"{method} on {test.replicate} differences, of whether the effect differs between "
            "runs. It is not adjusted for several contrasts, and a large p does not show agreement."
        )
        p_value = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.3f}"
        return f"{p_value}{separator}{len(test.sources)} runs{notes.marks([how, *test.warnings])}"


def groups_of(comparison: Comparison) -> Iterator[ContrastGroup]:
    tests = {(test.design, test.contrast): test for test in comparison.heterogeneity}
    designs: dict[str, list[tuple[Study, ComparedRun]]] = {}
    for study, run in zip(comparison.studies, comparison.runs, strict=True):
        designs.setdefault(run.design, []).append((study, run))
    for design, own in designs.items():
        named = {c.name: c for study, _ in own for c in study.contrasts}
        for name in named or [""]:
            results = [
                RunResult(study, run, next((c for c in study.contrasts if c.name == name), None))
                for study, run in own
            ]
            results.sort(key=lambda result: result.number or 0)
            yield ContrastGroup(design, named.get(name), tuple(results), tests.get((design, name)))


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
