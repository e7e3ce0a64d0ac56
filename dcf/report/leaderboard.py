"""Benchmark runs side by side."""

from collections.abc import Mapping, Sequence

from dcf.analysis.results import Study
from dcf.report.page import Line, Page, Table, bill, fraction, points
from dcf.report.study_page import cautions, model_label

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
            bill(study.spent),
        ]
        ranked.append((condition.score, row))
    for name in _BASELINES if studies else ():
        score = studies[0].baselines[name]
        ranked.append((score, [f"baseline: {name}", points(score), "exact", "", ""]))
    page: Page = []
    if studies:
        rows = [row for _, row in sorted(ranked, key=lambda entry: -round(entry[0], 9))]
        title = (
            f"Leaderboard: {studies[0].trajectories} episodes a model on {studies[0].environment}"
        )
        page.append(Table(title, ["model", "points", "calibrated 95%", "forfeits", "cost"], rows))
        if studies[0].blocks == 1:
            page.append(
                Line("One block gives no interval, so ranks may be chance. Use --blocks.", "note")
            )
    for study in studies:
        page += cautions(study, f"{study.model}: ")
    page += [Line(f"{model}: not ranked. {why}", "warning") for model, why in failures.items()]
    return page
