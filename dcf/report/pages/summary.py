"""A study in brief: the screen that a run ends with, and its row in a report's overview."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dcf.analysis.results import ContrastResult, Study
from dcf.protocol.deviations import Deviation
from dcf.protocol.metrics import COSTS
from dcf.report.page_parts import Line, Page
from dcf.report.pages.contrasts import contrast_title, verdict_cell, verdict_lines, verdict_sentence
from dcf.report.pages.in_brief import in_brief
from dcf.report.pages.looks import confidence, look_lines
from dcf.report.pages.spend import break_even_lines, reuse_lines, saving_lines
from dcf.report.pages.study_labels import (
    deviation_lines,
    sample_size,
    simulated_lines,
    warning_lines,
)
from dcf.report.pages.traffic import chain_headlines, rate_lines
from dcf.report.wording import (
    bill,
    counted,
    figures_of,
    fraction,
    level_span,
    points,
    unit_after,
    whole,
    without_code_marks,
    words,
)

_DEVIATIONS_SHOWN = 2


def summary_page(study: Study, deviations: Sequence[Deviation]) -> Page:
    title = f"{study.protocol} v{study.version} on {study.model}: {sample_size(study)}"
    page: Page = [Line(title, "title"), *simulated_lines(study.simulated)]
    if study.question:
        page.append(Line(study.question))
    page += [*in_brief(study), *_deviations(deviations), *warning_lines(study)]
    page += _scores(study)
    if study.contrasts:
        page += _verdict(study, study.contrasts[0])
    page += [*chain_headlines(study), *_cost(study), *saving_lines(study)]
    rest = "The diagnostics"
    if len(study.contrasts) > 1:
        rest = f"{counted(len(study.contrasts) - 1, 'more contrast')} and the diagnostics"
    folder = shlex.quote(study.source)
    return [
        *page,
        Line(f"{rest}: dcf analyze {folder}", "verbatim"),
        Line(f"Figures and transcripts: dcf report {folder}", "verbatim"),
    ]


def _deviations(deviations: Sequence[Deviation]) -> list[Line]:
    if len(deviations) <= _DEVIATIONS_SHOWN:
        return deviation_lines(each.text for each in deviations)
    texts = (f"{d.setting} is {d.values[1]}" if d.values else d.text for d in deviations)
    return [Line(f"Deviations: {'; '.join(texts)}.", "warning")]


def _scores(study: Study) -> Iterator[Line]:
    level = study.units.level
    scores = ", ".join(f"{name} {level(each.score)}" for name, each in study.conditions.items())
    optimal = f" (optimal play {points(study.baselines['optimal'])})" if study.baselines else ""
    yield Line(f"Scores: {scores}{optimal}.")
    rates = [
        f"{name} {fraction(rate)}"
        for name, rate in study.rates.items()
        if name in ("invocation", "delivery") and rate.of
    ]
    if rates:
        yield Line(f"Rates: {', '.join(rates)}.")
    yield from rate_lines(study)


def _verdict(study: Study, contrast: ContrastResult) -> Iterator[Line]:
    yield Line(contrast_title(contrast), "heading")
    if contrast.estimate is not None:
        estimate, interval = figures_of(contrast)
        yield Line(f"Estimate {estimate}, {confidence(study)} interval {interval}.")
    yield from look_lines(study)
    yield from verdict_lines(contrast, verdict_sentence(contrast, study), study)
    if contrast.verdict == "better":
        yield from break_even_lines(study, contrast)


def _cost(study: Study) -> Iterator[Line]:
    if spent := study.spent:
        parts = {"cached": spent.cached_tokens, "reasoning": spent.reasoning_tokens}
        shown = ", ".join(f"{whole(count)} {name}" for name, count in parts.items() if count)
        size = f"{whole(spent.tokens)} tokens" + (f" ({shown})" if shown else "")
        faults = f", and {counted(study.faults, 'fault')}, never scored" if study.faults else ""
        yield Line(
            f"Cost: {bill(spent)} for {counted(spent.calls, 'call')} and {size}{faults}.",
            "heading",
        )
    if probing := study.probing:
        yield Line(f"Of all the calls, {probing.calls:,} were probes ({bill(probing)}).")
    yield from reuse_lines(study)


@dataclass(frozen=True)
class Headline:
    """A study's main result, in a few words."""

    verdict: str
    figure: str = ""
    """The estimate and its interval."""
    subject: str = ""
    """What the figure measures."""


def headline(study: Study) -> Headline:
    if study.contrasts:
        return _contrast_headline(study, study.contrasts[0])
    if len(study.conditions) == 1:
        return _score_headline(study)
    return Headline("no verdict", subject="no contrast" if study.conditions else "no results yet")


def _contrast_headline(study: Study, contrast: ContrastResult) -> Headline:
    metric, subject = contrast.metric, [contrast.name]
    if metric not in ("score", *COSTS) and metric not in contrast.name:
        subject.append(words(metric))
    if contrast.mixture:
        subject.append("at equal spend")
    if contrast.lower_is_better:
        subject.append("lower is better")
    if contrast.status == "exploratory":
        subject.append("exploratory")
    if study.looks:
        subject.append(f"{confidence(study)} interval at look {study.looks.taken}")
    figure = ""
    if contrast.estimate is not None:
        estimate, interval = figures_of(contrast)
        ends = interval if contrast.intervals.calibrated else None
        figure = _with_ends(estimate, ends, unit_after(study, contrast.units))
    return Headline(verdict_cell(contrast), figure, ", ".join(subject))


def _score_headline(study: Study) -> Headline:
    (condition,) = study.conditions.values()
    units = study.units
    ends = level_span(condition.interval, units) if condition.interval else None
    optimal = study.baselines.get("optimal")
    subject = "" if optimal is None else f"optimal play scores {points(optimal)}"
    figure = _with_ends(units.level(condition.score), ends, unit_after(study))
    return Headline("score only", figure, subject)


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
