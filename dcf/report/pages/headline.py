"""A study in one row of the first screen."""

from dataclasses import dataclass

from dcf.analysis.results import ContrastResult, Study
from dcf.analysis.spend import SPENDS
from dcf.analysis.units import units_of
from dcf.report.pages.contrasts import verdict_cell
from dcf.report.pages.looks import confidence
from dcf.report.wording import (
    counted,
    figures_of,
    level_span,
    points,
    unit_after,
    without_code_marks,
    words,
)


@dataclass(frozen=True)
class Headline:
    verdict: str
    figure: str = ""
    """The estimate and its interval."""
    subject: str = ""
    """What the figure measures."""


def headline(study: Study) -> Headline:
    if study.contrasts:
        return _of_contrast(study, study.contrasts[0])
    if len(study.conditions) == 1:
        return _of_score(study)
    return Headline("no verdict", subject="no contrast" if study.conditions else "no results yet")


def _of_contrast(study: Study, contrast: ContrastResult) -> Headline:
    metric, (estimate, interval) = contrast.metric, figures_of(contrast, units_of(study))
    figure = _with_ends(
        estimate, contrast.intervals.calibrated and interval, unit_after(study, metric)
    )
    subject = [
        contrast.name,
        *[words(metric)] * (metric not in ("score", *SPENDS)),
        *["at equal spend"] * bool(contrast.mixture),
        *["lower is better"] * (study.lower_is_better or metric in SPENDS),
        *["exploratory"] * (contrast.status == "exploratory"),
        *([f"{confidence(study)} interval at look {study.looks.taken}"] if study.looks else []),
    ]
    return Headline(
        verdict_cell(contrast), "" if contrast.estimate is None else figure, ", ".join(subject)
    )


def _of_score(study: Study) -> Headline:
    (condition,), units = study.conditions.values(), units_of(study)
    ends = condition.interval and level_span(condition.interval, units)
    optimal = study.baselines.get("optimal")
    subject = "" if optimal is None else f"optimal play scores {points(optimal)}"
    return Headline(
        "score only", _with_ends(units.level(condition.score), ends, unit_after(study)), subject
    )


def _with_ends(estimate: str, ends: str | None, unit: str) -> str:
    return f"{estimate} {ends}{unit}" if ends else f"{estimate}{unit} (no interval)"


def caution_marks(study: Study, own_deviations: list[str]) -> dict[str, str]:
    """What qualifies the verdict: a short mark, and the text behind it."""
    kinds = {
        "caveat": study.contrasts[0].caveats if study.contrasts else (),
        "warning": study.other_warnings,
        "deviation": own_deviations,
    }
    return {
        counted(len(texts), kind): without_code_marks("\n".join(texts))
        for kind, texts in kinds.items()
        if texts
    }
