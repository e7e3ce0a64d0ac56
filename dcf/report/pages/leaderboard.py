"""Runs of one condition on the same task, ranked by their scores."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from dcf.analysis.results import FRESH_ENVIRONMENTS, Comparison, Study
from dcf.analysis.units import Units
from dcf.files.digest import digest
from dcf.report.page_parts import Line, Page, Table
from dcf.report.pages.cautions import cautions_once
from dcf.report.pages.study_labels import model_label, setting_of
from dcf.report.wording import bill, fraction, level_span
from dcf.store.manifest import Manifest

_BASELINES = ("optimal", "never-test", "robust")


def leaderboard_page(studies: Sequence[Study], failures: Mapping[str, str]) -> Page:
    """The ranking of finished runs. `failures` say why other models are not in it."""
    page: Page = [_table(studies)]
    if any(study.items is None and study.blocks == 1 for study in studies):
        text = "One block gives no interval, so ranks may be chance. Use --blocks."
        page.append(Line(text, "note"))
    page += cautions_once(studies)
    page += [Line(f"{model}: not ranked. {why}", "warning") for model, why in failures.items()]
    return page


def _table(studies: Sequence[Study]) -> Table:
    first = studies[0]
    units = Units.of(first.items is not None, all(study.pass_fail for study in studies))
    ranked = []
    for study in studies:
        (condition,) = study.conditions.values()
        interval = level_span(condition.interval, units)
        if not condition.interval and study.items is None:
            interval = "one block" if study.blocks == 1 else "no variation"
        forfeits = fraction(study.rates["forfeits"]) if study.environment else ""
        cells = [interval, forfeits, bill(study.as_if_paid)]
        ranked.append((condition.score, model_label(study), cells))
    for name, score in first.baselines.items():
        if name in _BASELINES:
            ranked.append((score, f"baseline: {name}", ["exact", "", ""]))
    ranked.sort(key=lambda entry: -round(entry[0], 9))
    rows = [[name, units.level(score), *cells] for score, name, cells in ranked]
    score_names = {Units.POINTS: "points", Units.SCORE: "score, in score units"}
    header = ["model", score_names.get(units, "score"), "calibrated 95%", "forfeits", "cost"]
    if not first.environment:
        # Only the machine has forfeits.
        return Table("Leaderboard", header, rows).with_columns([0, 1, 2, 4])
    is_fresh = first.environment == FRESH_ENVIRONMENTS
    where = "a fresh machine in each block" if is_fresh else first.environment
    sizes = " or ".join(map(str, sorted({study.trajectories for study in studies})))
    return Table(f"Leaderboard: {sizes} episodes a model on {where}", header, rows)


def leaderboards(comparison: Comparison, manifests: Sequence[Manifest]) -> Iterator[Page]:
    """A ranking for each set of single-condition runs that had the same design and task."""
    groups: dict[tuple[str, str], list[Study]] = defaultdict(list)
    for study, run, manifest in zip(comparison.studies, comparison.runs, manifests, strict=True):
        if len(manifest.protocol.conditions) == 1:
            task = manifest.task()
            task_hash = digest([task.questions(), task.targets(), task.scoring_rules()])
            model = ", ".join(filter(None, [study.model, setting_of(run)]))
            named = study.model_copy(update={"model": model, "deviations": run.deviations})
            groups[run.design, task_hash].append(named)
    for (design, _), studies in groups.items():
        unranked = {}
        comparable: dict[tuple[float, ...], list[Study]] = defaultdict(list)
        for study in studies:
            if study.unfinished:
                unranked[model_label(study)] = "Its run is unfinished."
            else:
                # With an environment for each block, runs of different lengths met different ones.
                baselines = tuple(round(each, 6) for each in study.baselines.values())
                comparable[baselines].append(study)
        for baselines, ranked in comparable.items():
            if baselines or len(ranked) > 1:
                board = leaderboard_page(_without_common_deviations(ranked), unranked)
                yield [Line(design, "note"), *board]


def _without_common_deviations(studies: Sequence[Study]) -> list[Study]:
    """Drop the deviations of all the runs, which stand above the ranking and do not affect it."""
    common = set.intersection(*({*study.deviations} for study in studies))
    return [
        study.model_copy(update={"deviations": [d for d in study.deviations if d not in common]})
        for study in studies
    ]
