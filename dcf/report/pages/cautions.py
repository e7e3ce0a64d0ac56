"""What qualifies a study's results: that they are simulated, its deviations and its warnings."""

from collections.abc import Iterable, Iterator

from dcf.analysis.inference.verdicts import FRAGILE
from dcf.analysis.results import ContrastResult, Study
from dcf.report.page_parts import Line
from dcf.report.pages.looks import look_sentences
from dcf.report.wording import raised

SIMULATED = "SIMULATED: these results come from a simulated agent, not a language model."


def simulated_lines(is_simulated: bool) -> list[Line]:
    return [Line(SIMULATED, "warning")] if is_simulated else []


def deviation_sentence(text: str) -> str:
    return f"Deviation: {text}."


def deviation_lines(deviations: Iterable[str]) -> list[Line]:
    return [Line(deviation_sentence(text), "warning") for text in deviations]


def warning_lines(study: Study) -> list[Line]:
    return [Line(f"Warning: {text}", "warning") for text in study.other_warnings]


def cautions(study: Study) -> list[Line]:
    return [*deviation_lines(study.deviations), *warning_lines(study)]


def caveats_of(study: Study, contrast: ContrastResult | None) -> Iterator[str]:
    if study.simulated:
        yield "Simulated: from a simulated agent, not a language model."
    yield from look_sentences(study)
    if contrast:
        if contrast.fragile:
            yield FRAGILE
        interval = contrast.intervals.calibrated
        # Here the figures alone would puzzle a reader, or mislead one.
        overruled = (
            interval and contrast.verdict == "inconclusive" and interval[0] * interval[1] > 0
        )
        if interval is None or overruled or contrast.mixture or contrast.padding_decides:
            yield contrast.statement
        yield from contrast.caveats
    yield from study.warnings


class Footnotes:
    """Caveats as numbered notes, which a table or a figure carries with it."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def marks(self, texts: Iterable[str]) -> str:
        numbers = {self._numbers.setdefault(text, len(self._numbers) + 1) for text in texts}
        return raised(" ".join(map(str, sorted(numbers))))

    def lines(self) -> list[str]:
        return [f"{raised(str(n))} {text}" for text, n in self._numbers.items()]
