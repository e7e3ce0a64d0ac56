"""A verdict's caveats, as numbered notes that a table or a figure carries with it."""

from collections.abc import Iterable

RAISED_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_RAISE = str.maketrans("0123456789", RAISED_DIGITS)


class Footnotes:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def marks(self, texts: Iterable[str]) -> str:
        numbers = {self._numbers.setdefault(text, len(self._numbers) + 1) for text in texts}
        return " ".join(map(str, sorted(numbers))).translate(_RAISE)

    def lines(self) -> list[str]:
        return [f"{str(n).translate(_RAISE)} {text}" for text, n in self._numbers.items()]
