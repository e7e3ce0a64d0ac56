"""What the HTML report says of several runs together: rankings, and effects side by side."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dcf.analysis.results import Comparison, Study
from dcf.analysis.spend import SPENDS
from dcf.files.digest import digest
from dcf.report.page_parts import Line, Page, Table
from dcf.report.pages.cautions import Footnotes
from dcf.report.pages.comparison import ContrastGroup, groups_of, setting_of
from dcf.report.pages.study_labels import model_label, sample_size
from dcf.report.panels import panels_of
from dcf.report.wording import unit_of
from dcf.store.manifest import Manifest


def with_distinct_models(comparison: Comparison) -> Comparison:
    """Each run's model becomes a name that tells it from the other runs of its design."""
    pairs = list(zip(comparison.studies, comparison.runs, strict=True))
    names = [(run.design, study.model, setting_of(run)) for study, run in pairs]
    studies = tuple(
        study.model_copy(update={"model": f"{study.model}, in {study.source}"})
        if names.count(name) > 1
        else study
        for study, name in zip(comparison.studies, names, strict=True)
    )
    return comparison.model_copy(update={"studies": studies})


def rankings(comparison: Comparison, manifests: Sequence[Manifest]) -> Iterator[Page]:
    """One for each set of single-condition runs that had the same design and the same task."""
    groups: dict[tuple[str, str], list[tuple[Study, Manifest]]] = defaultdict(list)
    for study, run, manifest in zip(comparison.studies, comparison.runs, manifests, strict=True):
        if len(manifest.protocol.conditions) == 1:
            model = ", ".join(filter(None, [study.model, setting_of(run)]))
            named = study.model_copy(update={"model": model, "deviations": run.deviations})
            groups[run.design, _task_of(manifest)].append((named, manifest))
    for (design, _), members in groups.items():
        panels, studies = panels_of(members[0][1]), [study for study, _ in members]
        unranked = [
            Line(f"{model_label(study)} is not ranked, as its run is unfinished.", "warning")
            for study in studies
            if study.unfinished
        ]
        # With an environment for each block, runs of different lengths met different ones.
        ranked: dict[object, list[Study]] = defaultdict(list)
        for study in (each for each in studies if not each.unfinished):
            ranked[tuple(round(each, 6) for each in study.baselines.values())].append(study)
        for alike in ranked.values():
            if board := panels.leaderboard(_without_common_deviations(alike)):
                yield [Line(design, "note"), *board, *unranked]


def _task_of(manifest: Manifest) -> str:
    task = manifest.task()
    return digest([task.questions(), task.targets(), task.scoring_rules()])


def _without_common_deviations(studies: Sequence[Study]) -> list[Study]:
    """Those do not bear on the order, and stand above the ranking already."""
    common = set.intersection(*({*study.deviations} for study in studies))
    return [
        study.model_copy(update={"deviations": [d for d in study.deviations if d not in common]})
        for study in studies
    ]


class Effects(NamedTuple):
    """The contrasts of one design that can share an axis, each in several runs."""

    design: str
    unit: str
    groups: Sequence[ContrastGroup]


def effects(comparison: Comparison) -> list[Effects]:
    axes: dict[tuple[str, str], list[ContrastGroup]] = defaultdict(list)
    for group in groups_of(comparison):
        if group.contrast and len(group.results) > 1:
            study = next(result.study for result in group.results if result.contrast)
            metric = group.contrast.metric
            unit = unit_of(study, metric if metric in SPENDS else "score", group.units)
            axes[group.design, unit].append(group)
    return [Effects(*key, groups) for key, groups in axes.items()]


def effect_tables(shown: Effects, notes: Footnotes) -> Page:
    """The figures and the test of `dcf compare`, with a row for each run."""
    page: Page = []
    for group in shown.groups:
        rows = [
            [
                result.label,
                *[*result.figures(group.units), "none", "none"][:2],
                result.verdict(notes),
                sample_size(result.study),
            ]
            for result in group.results
        ]
        header = ["run", f"estimate, in {shown.unit}", "calibrated interval", "verdict", "size"]
        page.append(Table(f"{group.title[1]} ({group.subtitle})", header, rows, (0, 3)))
        if test := group.test:
            statement = "" if test.p_value is None else f" {test.statement}"
            page.append(Line(f"Test across runs: {group.across_runs(notes, ', ')}.{statement}"))
    return page
