"""A study in brief: one screen of its verdicts, and its row in a report's overview."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dcf.analysis.inference.requirement import requirements_shown
from dcf.analysis.results import ContrastResult, Study
from dcf.protocol.deviations import Deviation
from dcf.protocol.metrics import COSTS
from dcf.report.page_parts import Line, Page, Table
from dcf.report.pages.contrasts import contrast_title, verdict_cell, verdict_lines
from dcf.report.pages.in_brief import in_brief
from dcf.report.pages.looks import confidence, look_lines
from dcf.report.pages.outcomes import agreement_lines, judge_lines
from dcf.report.pages.spend import break_even_lines, parting_lines, reuse_lines, saving_lines
from dcf.report.pages.study import labelled, pass_lines
from dcf.report.pages.study_labels import (
    Footnotes,
    deviation_lines,
    sample_size,
    simulated_lines,
    study_title,
    truth_of,
    warning_lines,
)
from dcf.report.pages.traffic import chain_headlines, rate_lines
from dcf.report.wording import (
    bill,
    counted,
    figures_of,
    fraction,
    level_span,
    listed,
    points,
    unit_after,
    whole,
    without_code_marks,
    words,
)

_DEVIATIONS_SHOWN, _ROWS_SHOWN = 2, 8


def summary_page(study: Study) -> Page:
    leading = _leading(study)
    others = [each for each in study.contrasts if each not in leading]
    return [*_opening(study, ()), *_other_verdicts(study, others), *_ending(study)]


def end_of_run_page(study: Study, deviations: Sequence[Deviation]) -> Page:
    folder = shlex.quote(study.source)
    rest = f"Every table: dcf analyze {folder} --details"
    if others := len(study.contrasts) - len(_leading(study)):
        rest = f"{counted(others, 'more contrast')}: dcf analyze {folder}"
    return [
        *_opening(study, deviations),
        *_ending(study),
        Line(rest, "verbatim"),
        Line(f"Figures and transcripts: dcf report {folder}", "verbatim"),
    ]


def _leading(study: Study) -> list[ContrastResult]:
    is_planned = any(each.status == "primary" for each in study.contrasts)
    return [c for n, c in enumerate(study.contrasts) if not n or (is_planned and c.gated)]


def _opening(study: Study, deviations: Sequence[Deviation]) -> Page:
    page: Page = [Line(f"{study_title(study)}: {sample_size(study)}", "title")]
    page += simulated_lines(study.simulated)
    if study.question:
        page.append(Line(study.question))
    page += [*in_brief(study), *_deviations(study, deviations)]
    return [*page, *(line for each in _leading(study) for line in _verdict(study, each))]


def _ending(study: Study) -> Page:
    page: Page = [*warning_lines(study), *_scores(study), *chain_headlines(study)]
    return [*page, *_cost(study), *saving_lines(study)]


def _deviations(study: Study, deviations: Sequence[Deviation]) -> list[Line]:
    if len(deviations) <= _DEVIATIONS_SHOWN:
        return deviation_lines(study.deviations)
    texts = (f"{d.setting} is {d.values[1]}" if d.values else d.text for d in deviations)
    return [Line(f"Deviations: {'; '.join(texts)}.", "warning")]


def _verdict(study: Study, contrast: ContrastResult) -> Iterator[Line]:
    yield Line(contrast_title(contrast), "heading")
    if contrast.estimate is not None:
        estimate, interval = figures_of(contrast)
        yield Line(f"Estimate {estimate}, {confidence(study)} interval {interval}.")
    yield from look_lines(study)
    yield from verdict_lines(contrast, study)
    yield from map(Line, _how_it_is_read(contrast))
    if contrast.verdict == "better":
        yield from break_even_lines(study, contrast)


def _other_verdicts(study: Study, contrasts: Sequence[ContrastResult]) -> Page:
    """Of many contrasts, first those with a requirement, and then those that found something."""
    if not contrasts:
        return []
    first = sorted(contrasts, key=lambda c: (not c.require, c.verdict not in ("better", "worse")))
    notes, rows = Footnotes(), []
    for each in (each for each in contrasts if each in first[:_ROWS_SHOWN]):
        marks = notes.marks(_notes_on(each, study))
        rows.append([each.name, *figures_of(each), verdict_cell(each) + marks])
    kinds = listed(dict.fromkeys(each.status for each in contrasts))
    header = ["contrast", "estimate", f"{confidence(study)} interval", "verdict"]
    page: Page = [labelled(Table(f"Other contrasts, {kinds}", header, rows), study)]
    if left := Counter(map(verdict_cell, first[_ROWS_SHOWN:])):
        page.append(Line(f"Not shown: {listed(f'{n} {name}' for name, n in left.items())}."))
    if (family := max(each.family for each in contrasts)) > 1:
        page.append(Line(f"The intervals allow for a family of {family} contrasts.", "note"))
    return [*page, *(Line(text, "note") for text in notes.lines())]


def _how_it_is_read(contrast: ContrastResult) -> Iterator[str]:
    if contrast.lower_is_better and not contrast.units.is_cost:
        yield "Lower is better."
    if contrast.require:
        shown = "shown" if requirements_shown(contrast)[contrast.require] else "not shown"
        yield f"It is required to be {contrast.require}, which is {shown}."


def _notes_on(contrast: ContrastResult, study: Study) -> Iterator[str]:
    """What a row's figures alone would not tell."""
    if contrast.at_equal or not contrast.intervals.calibrated:
        yield contrast.statement
    elif contrast.aside:
        yield contrast.sentences[0]
    if contrast.on_these_tasks:
        yield f"On these tasks alone, it is {contrast.on_these_tasks}."
    if contrast.parting and not contrast.parting.parted:
        yield from (line.text for line in parting_lines(contrast, study))
    yield from (line.text for line in judge_lines(contrast))
    yield from (*_how_it_is_read(contrast), *truth_of(contrast), *contrast.caveats)


def _scores(study: Study) -> Iterator[Line]:
    ranked = sorted(study.conditions, key=lambda name: study.conditions[name].score)
    shown = {name: f"{name} {study.units.level(c.score)}" for name, c in study.conditions.items()}
    is_few, scores = len(shown) <= _ROWS_SHOWN, ", ".join(shown.values())
    if not is_few:
        scores = f"{len(shown)} conditions, from {shown[ranked[0]]} to {shown[ranked[-1]]}"
    if len(ranked) == 1 and (interval := study.conditions[ranked[0]].interval):
        scores += f" {level_span(interval, study.units)}"
    optimal = f" (optimal play {points(study.baselines['optimal'])})" if study.baselines else ""
    if scores:
        yield Line(f"Scores: {scores}{optimal}.", "heading")
    rates = [
        f"{name} {fraction(rate)}"
        for name, rate in study.rates.items()
        if name in ("invocation", "delivery") and rate.of
    ]
    if rates:
        yield Line(f"Rates: {', '.join(rates)}.")
    yield from agreement_lines(study)
    if is_few:
        yield from (*pass_lines(study), *rate_lines(study))


def _cost(study: Study) -> Iterator[Line]:
    if spent := study.spent:
        parts = {"cached": spent.cached_tokens, "reasoning": spent.reasoning_tokens}
        shown = ", ".join(f"{whole(count)} {name}" for name, count in parts.items() if count)
        size = f"{whole(spent.tokens)} tokens" + (f" ({shown})" if shown else "")
        faults = f", and {counted(study.faults, 'fault')}, never scored" if study.faults else ""
        yield Line(f"Cost: {bill(spent)} for {counted(spent.calls, 'call')} and {size}{faults}.")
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
