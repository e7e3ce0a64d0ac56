"""What a run ends with: one screen, with the verdict and its cost."""

import shlex
from collections.abc import Iterator, Sequence

from dcf.analysis.results import ContrastResult, Study
from dcf.analysis.units import units_of
from dcf.protocol.deviations import Deviation
from dcf.report.page_parts import Line, Page
from dcf.report.pages.cautions import deviation_lines, simulated_lines, warning_lines
from dcf.report.pages.contrasts import contrast_title, verdict_lines, verdict_sentence
from dcf.report.pages.deviations import in_brief
from dcf.report.pages.looks import confidence, look_lines
from dcf.report.pages.savings import reuse_lines, saving_lines
from dcf.report.pages.spend import extra_spend_table
from dcf.report.pages.study_labels import sample_size
from dcf.report.pages.tool_chains import chain_headlines
from dcf.report.wording import (
    bill,
    counted,
    figures_of,
    fraction,
    points,
    tokens,
    whole,
)

_DEVIATIONS_SHOWN = 2


def summary_page(study: Study, deviations: Sequence[Deviation]) -> Page:
    title = f"{study.protocol} v{study.version} on {study.model}: {sample_size(study)}"
    page: Page = [Line(title, "title"), *simulated_lines(study.simulated)]
    page += [Line(study.question)] * bool(study.question)
    page += [*_deviations(deviations), *warning_lines(study)]
    page += _scores(study)
    for contrast in study.contrasts[:1]:
        page += _verdict(study, contrast)
    page += [*chain_headlines(study), *_cost(study), *saving_lines(study)]
    others = max(0, len(study.contrasts) - 1)
    rest = (
        f"{counted(others, 'more contrast')} and the diagnostics" if others else "The diagnostics"
    )
    folder = shlex.quote(study.source)
    return [
        *page,
        Line(f"{rest}: dcf analyze {folder}", "verbatim"),
        Line(f"Figures and transcripts: dcf report {folder}", "verbatim"),
    ]


def _deviations(deviations: Sequence[Deviation]) -> list[Line]:
    if len(deviations) <= _DEVIATIONS_SHOWN:
        return deviation_lines(each.text for each in deviations)
    return [Line(f"Deviations: {'; '.join(map(in_brief, deviations))}.", "warning")]


def _scores(study: Study) -> Iterator[Line]:
    level = units_of(study).level
    scores = ", ".join(f"{name} {level(each.score)}" for name, each in study.conditions.items())
    optimal = f" (optimal play {points(study.baselines['optimal'])})" if study.baselines else ""
    yield Line(f"Scores: {scores}{optimal}.")
    rates = [
        f"{name.replace(':', ' of ', 1)} {fraction(rate)}"
        for name, rate in study.rates.items()
        if name.startswith(("invocation", "delivery")) and rate.of
    ]
    if rates:
        yield Line(f"Rates: {', '.join(rates)}.")


def _verdict(study: Study, contrast: ContrastResult) -> Iterator[Line]:
    yield Line(contrast_title(contrast), "heading")
    if contrast.estimate is not None:
        estimate, interval = figures_of(contrast, units_of(study))
        yield Line(f"Estimate {estimate}, {confidence(study)} interval {interval}.")
    yield from look_lines(study)
    yield from verdict_lines(contrast, verdict_sentence(contrast), study)
    if contrast.verdict == "better":
        yield from (part for part in extra_spend_table(study, contrast) if isinstance(part, Line))


def _cost(study: Study) -> Iterator[Line]:
    if spent := study.spent:
        parts = {"cached": spent.cached_tokens, "reasoning": spent.reasoning_tokens}
        shown = ", ".join(f"{whole(count)} {name}" for name, count in parts.items() if count)
        size = f"{tokens(spent)} tokens" + (shown and f" ({shown})")
        faults = f", and {counted(study.faults, 'fault')}, never scored" if study.faults else ""
        yield Line(
            f"Cost: {bill(spent)} for {counted(spent.calls, 'call')} and {size}{faults}.",
            "heading",
        )
    if probing := study.probing:
        yield Line(f"Of all the calls, {probing.calls:,} were probes ({bill(probing)}).")
    yield from reuse_lines(study)
