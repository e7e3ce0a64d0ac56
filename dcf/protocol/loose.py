"""Values for an expression. `level == 3` and `level == '3'` agree, and case does not matter."""

from typing import Any

from dcf.files.numbers import parse_number


def loose(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return value
    try:
        return _Number(parse_number(str(value)))
    except ValueError:
        return _Text(value)


class _Number(float):
    def __eq__(self, other: object) -> bool:
        return isinstance(other := loose(other), float) and float(self) == float(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = float.__hash__


class _Text(str):
    def __eq__(self, other: object) -> bool:
        return isinstance(other, str | bool) and self.casefold() == str(other).casefold()

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__
