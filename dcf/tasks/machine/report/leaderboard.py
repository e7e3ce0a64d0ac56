"""Benchmark runs side by side."""

from collections.abc import Mapping, Sequence

from dcf.analysis.results import FRESH_ENVIRONMENTS, Study
from dcf.report.page_parts import Line, Page, Table
from dcf.report.pages.cautions import cautions_once
from dcf.report.pages.study_labels import model_label
from dcf.report.wording import bill, fraction, points

_BASELINES = ("optimal", "never-test", "robust")


def leaderboard_page(studies: Sequence[Study], failures: Mapping[str, str]) -> Page:
    """`studies` are finished runs of one single-condition protocol."""
    ranked = []
    for study in studies:
        (condition,) = study.conditions.values()
        interval = condition.interval
        none = "one block" if study.blocks == 1 else "no variation"
        row = [
            model_label(study),
            points(condition.score),
            f"[{points(interval[0])}, {points(interval[1])}]" if interval else none,
            fraction(study.rates["forfeits"]),
            bill(study.as_if_paid),
        ]
        ranked.append((condition.score, row))
    for name in _BASELINES if studies else ():
        score = studies[0].baselines[name]
        ranked.append((score, [f"baseline: {name}", points(score), "exact", "", ""]))
    page: Page = []
    if studies:
        rows = [row for _, row in sorted(ranked, key=lambda entry: -round(entry[0], 9))]
        played = studies[0].environment
        where = "a fresh machine in each block" if played == FRESH_ENVIRONMENTS else played
        sizes = " or ".join(map(str, sorted({study.trajectories for study in studies})))
        title = f"Leaderboard: {sizes} episodes a model on {where}"
        page.append(Table(title, ["model", "points", "calibrated 95%", "forfeits", "cost"], rows))
        if any(study.blocks == 1 for study in studies):
            page.append(
                Line("One block gives no interval, so ranks may be chance. Use --blocks.", "note")
            )
    page += cautions_once(studies)
    page += [Line(f"{model}: not ranked. {why}", "warning") for model, why in failures.items()]
    return page
