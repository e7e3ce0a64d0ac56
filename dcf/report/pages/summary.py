"""What a run ends with: one screen, with the verdict and its cost."""

import shlex
from collections.abc import Iterator

from dcf.analysis.results import ContrastResult, Study
from dcf.analysis.units import units_of
from dcf.report.page_parts import Line, Page, bill, counted, fraction, points, whole
from dcf.report.pages.spend import difference, difference_span, extra_spend_table
from dcf.report.pages.study import SIMULATED, sample_size, verdict_sentence

_DEVIATIONS_SHOWN = 2


def summary_page(study: Study) -> Page:
    title = f"{study.protocol} v{study.version} on {study.model}: {sample_size(study)}"
    page: Page = [Line(title, "title"), *[Line(SIMULATED, "warning")] * study.simulated]
    page += [Line(study.question)] * bool(study.question)
    page += _deviations(study)
    page += [Line(f"Warning: {text}", "warning") for text in study.other_warnings]
    page += _scores(study)
    for contrast in study.contrasts[:1]:
        page += _verdict(study, contrast)
    page += _cost(study)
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


def _deviations(study: Study) -> list[Line]:
    if len(study.deviations) <= _DEVIATIONS_SHOWN:
        return [Line(f"Deviation: {text}.", "warning") for text in study.deviations]
    brief = "; ".join(text.partition("; in the protocol")[0] for text in study.deviations)
    return [Line(f"Deviations: {brief}.", "warning")]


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
    units = units_of(study)
    yield Line(f"{contrast.status.capitalize()} contrast: {contrast.name}", "heading")
    if contrast.estimate is not None:
        interval = difference_span(contrast.intervals.calibrated, contrast.metric, units)
        estimate = difference(contrast.estimate, contrast.metric, units)
        yield Line(f"Estimate {estimate}, 95% interval {interval}.")
    yield Line(verdict_sentence(contrast))
    yield from (Line(text, "warning") for text in contrast.caveats)
    if contrast.verdict == "better":
        yield from (part for part in extra_spend_table(study, contrast) if isinstance(part, Line))


def _cost(study: Study) -> Iterator[Line]:
    if spent := study.spent:
        read, written = spent.input_tokens, spent.output_tokens
        tokens = whole(None if read is None or written is None else read + written)
        parts = {"cached": spent.cached_tokens, "reasoning": spent.reasoning_tokens}
        shown = ", ".join(f"{whole(count)} {name}" for name, count in parts.items() if count)
        tokens += f" tokens ({shown})" if shown else " tokens"
        faults = f", and {counted(study.faults, 'fault')}, never scored" if study.faults else ""
        yield Line(
            f"Cost: {bill(spent)} for {counted(spent.calls, 'call')} and {tokens}{faults}.",
            "heading",
        )
