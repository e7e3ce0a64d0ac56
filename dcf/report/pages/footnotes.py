"""A verdict's caveats, as numbered notes that a table or a figure carries with it."""

from collections.abc import Iterable, Iterator

from dcf.analysis.results import ContrastResult, Study

RAISED_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_RAISE = str.maketrans("0123456789", RAISED_DIGITS)


def caveats_of(study: Study, contrast: ContrastResult | None) -> Iterator[str]:
    if study.simulated:
        yield "Simulated: from a simulated agent, not a language model."
    if contrast:
        if contrast.fragile:
            yield "Fragile: one rare loss that the sample did not show could undo it."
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
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def marks(self, texts: Iterable[str]) -> str:
        numbers = {self._numbers.setdefault(text, len(self._numbers) + 1) for text in texts}
        return " ".join(map(str, sorted(numbers))).translate(_RAISE)

    def lines(self) -> list[str]:
        return [f"{str(n).translate(_RAISE)} {text}" for text, n in self._numbers.items()]
