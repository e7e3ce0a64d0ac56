"""A comparison of runs, grouped by contrast, as one table with the models across."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from dcf.analysis.results import ComparedRun, Comparison, ContrastResult, Heterogeneity, Study
from dcf.analysis.units import COST_WORDS, Units
from dcf.report.page_parts import Line, Page, Table
from dcf.report.pages.contrasts import is_reported, verdict_cell
from dcf.report.pages.looks import intervals_of
from dcf.report.pages.reported import reported_page
from dcf.report.pages.study_labels import (
    Footnotes,
    caveats_of,
    deviation_sentence,
    model_label,
    run_label,
    setting_of,
)
from dcf.report.wording import counted, figures_of, level_span, unit_of, words


@dataclass(frozen=True)
class RunResult:
    """One run's result for one contrast, which is None if the run has no such result."""

    study: Study
    run: ComparedRun
    contrast: ContrastResult | None

    @property
    def setting(self) -> str:
        return setting_of(self.run)

    @property
    def label(self) -> str:
        return run_label(self.study, self.run)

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

    def finding(self, units: Units, notes: Footnotes, separator: str = " ") -> str:
        """The estimate, its interval, and the verdict with the marks of its caveats."""
        marks = notes.marks(self.caveats)
        if not self.contrast:
            return f"no result{marks}"
        estimate, interval = figures_of(self.contrast, units)
        parts = []
        if self.contrast.estimate is not None:
            parts.append(estimate)
        if self.contrast.intervals.calibrated:
            parts.append(interval)
        return separator.join([*parts, verdict_cell(self.contrast) + marks])


@dataclass(frozen=True)
class ContrastGroup:
    """One contrast in all the runs of one design."""

    design: str
    contrast: ContrastResult | None
    """The contrast in any one of the runs, for its name, metric and status."""
    results: tuple[RunResult, ...]
    test: Heterogeneity | None

    @property
    def name(self) -> str:
        return self.contrast.name if self.contrast else "no contrast"

    @property
    def metric(self) -> str:
        return self.contrast.metric if self.contrast else "score"

    @property
    def units(self) -> Units:
        """The units of its figures. Percentages need every run to have them."""
        units = [result.contrast.units for result in self.results if result.contrast]
        return next((each for each in units if each is not Units.PERCENT), Units.PERCENT)

    @property
    def unit(self) -> str:
        """What the differences are measured in, in words."""
        result = next((each for each in self.results if each.contrast), self.results[0])
        return unit_of(result.study, self.units)

    @property
    def in_percent(self) -> bool:
        return self.units is Units.PERCENT

    @property
    def margin(self) -> float:
        """The margin that every run has, or else 0."""
        margins = {r.contrast.effective_margin or 0 for r in self.results if r.contrast}
        return margins.pop() if len(margins) == 1 else 0

    @property
    def subtitle(self) -> str:
        if not self.contrast:
            return ""
        if self.units.is_cost:
            return f"{self.contrast.status}; {COST_WORDS[self.metric]} an episode"
        return f"{self.contrast.status}; {words(self.metric)}"

    def across_runs(self, notes: Footnotes, separator: str) -> str:
        """The result of the test of whether the effect differs between the runs."""
        if not (test := self.test):
            return ""
        if test.p_value is None:
            return "no test" + notes.marks([test.statement, *test.warnings])
        how = (
            f"The test compares the {test.method} {test.replicate} differences of every two runs. "
            "It is not adjusted for several contrasts, and a large p does not show agreement."
        )
        p_value = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.3f}"
        return f"{p_value}{separator}{len(test.sources)} runs{notes.marks([how, *test.warnings])}"


def groups_of(comparison: Comparison) -> list[ContrastGroup]:
    tests = {(test.design, test.contrast): test for test in comparison.heterogeneity}
    designs: dict[str, list[tuple[Study, ComparedRun]]] = defaultdict(list)
    for study, run in zip(comparison.studies, comparison.runs, strict=True):
        designs[run.design].append((study, run))
    groups = []
    for design, runs in designs.items():
        contrasts = {each.name: each for study, _ in runs for each in study.contrasts}
        for name in contrasts or [""]:
            results = [
                RunResult(study, run, next((c for c in study.contrasts if c.name == name), None))
                for study, run in runs
            ]
            results.sort(key=lambda result: result.number or 0)
            test = tests.get((design, name))
            groups.append(ContrastGroup(design, contrasts.get(name), tuple(results), test))
    return groups


def with_distinct_models(studies: Sequence[Study], runs: Sequence[ComparedRun]) -> list[Study]:
    """The studies, with a model's name lengthened where two runs of a design would look alike."""
    keys = [
        (run.design, study.model, setting_of(run)) for study, run in zip(studies, runs, strict=True)
    ]
    return [
        study.model_copy(update={"model": f"{study.model}, in {study.source}"})
        if keys.count(key) > 1
        else study
        for study, key in zip(studies, keys, strict=True)
    ]


def comparison_page(comparison: Comparison, details: bool) -> Page:
    studies, notes = comparison.studies, Footnotes()
    is_asked = any(each.status == "exploratory" for study in studies for each in study.contrasts)
    has_twins = len({run.design for run in comparison.runs}) < len(studies)
    if all(map(is_reported, studies)) and not (details or is_asked or has_twins):
        return reported_page(studies)
    table = comparison_table(groups_of(comparison), studies, notes)
    return [table, *(Line(text, "note") for text in notes.lines()), *reported_page(studies)]


def comparison_table(
    groups: Sequence[ContrastGroup], studies: Sequence[Study], notes: Footnotes
) -> Table:
    models = {model_label(study): model_label(study, "\n") for study in studies}
    rows = [row for group in groups for row in _rows(group, models, notes)]
    header = ["study", *models.values()]
    if any(group.test for group in groups):
        header.append("test\nacross runs")
    title = f"Effects by study and model, with calibrated {intervals_of(studies)}"
    if all(study.simulated for study in studies):
        title += " (simulated)"
    return Table(title, header, [row[: len(header)] for row in rows])


def _rows(group: ContrastGroup, models: Collection[str], notes: Footnotes) -> Iterator[list[str]]:
    """A row for each varied value, and a further one for a model's second run."""
    rows: dict[tuple[str, int], dict[str, RunResult]] = defaultdict(dict)
    runs: Counter[tuple[str, str]] = Counter()
    for result in group.results:
        model = model_label(result.study)
        runs[result.setting, model] += 1
        rows[result.setting, runs[result.setting, model]][model] = result
    for number, ((setting, run), row) in enumerate(rows.items()):
        label = [group.design, group.name, group.subtitle, setting]
        if run > 1:
            label.append(f"run {run}")
        cells = [_cell(row[model], group, notes) if model in row else "not run" for model in models]
        test = "" if number else group.across_runs(notes, "\n")
        yield ["\n".join(filter(None, label)), *cells, test]


def _cell(result: RunResult, group: ContrastGroup, notes: Footnotes) -> str:
    study = result.study
    if len(study.conditions) == 1:
        (condition,) = study.conditions.values()
        units = study.units
        lines = [f"score {units.level(condition.score)}{notes.marks(result.caveats)}"]
        if condition.interval:
            lines.append(level_span(condition.interval, units))
    else:
        lines = [result.finding(group.units, notes, "\n")]
    size = counted(study.blocks, "block") if study.items is None else counted(study.items, "item")
    lines.append(f"n = {size}")
    if study.clusters:
        lines.append(f"in {counted(study.clusters, 'cluster')}")
    return "\n".join(lines)
