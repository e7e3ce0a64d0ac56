"""Runs of one condition on the same task, ranked by their scores."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from dcf.analysis.results import FRESH_ENVIRONMENTS, Comparison, Study
from dcf.analysis.units import Units
from dcf.files.digest import digest
from dcf.report.page_parts import Line, Page, Table
from dcf.report.pages.study_labels import deviation_lines, model_label, run_label, warning_lines
from dcf.report.wording import bill, counted, fraction, level_span
from dcf.store.manifest import Manifest

_BASELINES = ("optimal", "never-test", "robust")


class _Entrant(NamedTuple):
    label: str
    study: Study
    deviations: Sequence[str]
    anchor: str = ""
    """Where its study stands in the HTML report."""


def leaderboard_page(studies: Sequence[Study], failures: Mapping[str, str]) -> Page:
    """The ranking of finished runs. `failures` say why other models are not in it."""
    latest = max(str(each.version) for each in studies)
    earlier = {
        model_label(s): f"It ran version {s.version}." for s in studies if s.version != latest
    }
    entrants = [_Entrant(model_label(s), s, s.deviations) for s in studies if s.version == latest]
    return _page(entrants, {**failures, **earlier})


def _page(entrants: Sequence[_Entrant], failures: Mapping[str, str]) -> Page:
    page: Page = [_table(entrants)]
    if any(each.study.items is None and each.study.blocks == 1 for each in entrants):
        page.append(Line("One block gives no interval, so ranks may be chance.", "note"))
    concerned: dict[Line, list[str]] = defaultdict(list)
    for label, study, deviations, anchor in entrants:
        warnings = warning_lines(study)
        if anchor and warnings:
            # A warning's advice is for whoever runs the study, and stands there.
            warnings = [Line(f"Its study has {counted(len(warnings), 'warning')}.", "warning")]
        for line in (*deviation_lines(deviations), *warnings):
            concerned[line].append(label)
    for line, labels in concerned.items():
        whose = "Every ranked model" if 1 < len(labels) == len(entrants) else ", ".join(labels)
        page.append(Line(f"{whose}: {line.text}", line.style))
    page += [Line(f"{model}: not ranked. {why}", "warning") for model, why in failures.items()]
    return page


def _table(entrants: Sequence[_Entrant]) -> Table:
    studies = [each.study for each in entrants]
    first = studies[0]
    units = Units.of(first.items is not None, all(study.pass_fail for study in studies))
    ranked = []
    for label, study, *_ in entrants:
        (condition,) = study.conditions.values()
        interval = level_span(condition.interval, units)
        if study.blocks == 1 and study.items is None:
            interval = "one block"
        forfeits = fraction(study.rates["forfeits"]) if study.environment else ""
        cells = [interval, forfeits, bill(study.as_if_paid)]
        ranked.append((condition.score, label, cells))
    for name, score in first.baselines.items():
        if name in _BASELINES:
            ranked.append((score, f"baseline: {name}", ["exact", "", ""]))
    ranked.sort(key=lambda entry: -round(entry[0], 9))
    rows = [[name, units.level(score), *cells] for score, name, cells in ranked]
    score_names = {Units.POINTS: "points", Units.SCORE: "score, in score units"}
    header = ["model", score_names.get(units, "score"), "calibrated 95%", "forfeits", "cost"]
    anchors = {each.label: each.anchor for each in entrants if each.anchor}
    links = {(n, 0): anchors[name] for n, (name, *_) in enumerate(rows) if name in anchors}
    if not first.environment:
        # Only the machine has forfeits.
        return replace(Table("Leaderboard", header, rows).with_columns([0, 1, 2, 4]), links=links)
    is_fresh = first.environment == FRESH_ENVIRONMENTS
    where = "a fresh machine in each block" if is_fresh else first.environment
    sizes = " or ".join(map(str, sorted({study.trajectories for study in studies})))
    return Table(f"Leaderboard: {sizes} episodes a model on {where}", header, rows, links=links)


def leaderboards(comparison: Comparison, manifests: Sequence[Manifest]) -> Iterator[Page]:
    """A ranking for each set of single-condition runs that had the same design and task."""
    groups: dict[tuple[str, str], list[_Entrant]] = defaultdict(list)
    runs = zip(comparison.studies, comparison.runs, manifests, strict=True)
    for number, (study, run, manifest) in enumerate(runs):
        if len(manifest.protocol.conditions) == 1:
            task = manifest.task()
            task_hash = digest([task.questions(), task.targets(), task.scoring_rules()])
            groups[run.design, task_hash].append(
                _Entrant(run_label(study, run), study, run.deviations, f"study-{number}")
            )
    for (design, _), entrants in groups.items():
        unranked = {e.label: "Its run is unfinished." for e in entrants if e.study.unfinished}
        comparable: dict[tuple[float, ...], list[_Entrant]] = defaultdict(list)
        for entrant in entrants:
            if not entrant.study.unfinished:
                # With an environment for each block, runs of different lengths met different ones.
                baselines = tuple(round(each, 6) for each in entrant.study.baselines.values())
                comparable[baselines].append(entrant)
        for baselines, ranked in comparable.items():
            if baselines or len(ranked) > 1:
                board = _page(_without_common_deviations(ranked), unranked)
                yield [Line(design, "note"), *board]


def _without_common_deviations(entrants: Sequence[_Entrant]) -> list[_Entrant]:
    """Drop the deviations of all the runs, which stand above the ranking and do not affect it."""
    common = set.intersection(*(set(each.deviations) for each in entrants))
    return [
        each._replace(deviations=[text for text in each.deviations if text not in common])
        for each in entrants
    ]
