"""A comparison arranged for showing: a group for each contrast of each design."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from dcf.analysis.comparison_results import ComparedRun, Comparison, Heterogeneity
from dcf.analysis.results import ContrastResult, Study
from dcf.analysis.spend import SPEND_WORDS, SPENDS
from dcf.analysis.units import Units
from dcf.report.pages.cautions import Footnotes, caveats_of, deviation_sentence
from dcf.report.pages.contrasts import verdict_cell
from dcf.report.pages.study_labels import model_label
from dcf.report.wording import figures_of, words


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
