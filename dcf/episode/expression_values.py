"""Values for an expression. `level == 3` and `level == '3'` agree, and case does not matter."""

from collections.abc import Callable
from typing import Any

from dcf.files.numbers import parse_number

Agrees = Callable[[Any], bool]


def loose(value: Any, agrees: Agrees | None = None) -> Any:
    """The value as an expression sees it. `agrees` accepts further values as equal to it."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return value
    made: _Loose
    try:
        made = _Number(parse_number(str(value)))
    except ValueError:
        made = _Text(value)
    made.written, made.agrees = value, agrees
    return made


def loose_field(value: Any) -> Any:
    """An item's field. A CSV file holds true and false as text, and 3 is not to print as 3.0."""
    made = loose(value)
    if isinstance(made, _Number):
        made = _WrittenNumber(made)
    elif isinstance(made, _Text) and made.casefold() in ("true", "false"):
        made = _Truth(made)
    else:
        return made
    made.written, made.agrees = value, None
    return made


class _Loose:
    written: Any
    agrees: Agrees | None

    def __eq__(self, other: object) -> bool:
        other = loose(other) if not isinstance(other, _Loose) else other
        if self._equals(other):
            return True
        if not isinstance(other, _Loose):
            return False
        return any(a.agrees and a.agrees(b.written) for a, b in ((self, other), (other, self)))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def _equals(self, other: object) -> bool:
        raise NotImplementedError


class _Number(_Loose, float):
    __hash__ = float.__hash__

    def _equals(self, other: object) -> bool:
        return isinstance(other, float) and float(self) == float(other)


class _Text(_Loose, str):
    __hash__ = str.__hash__

    def _equals(self, other: object) -> bool:
        return isinstance(other, str | bool) and self.casefold() == str(other).casefold()


class _Truth(_Text):
    def __bool__(self) -> bool:
        return self.casefold() == "true"


class _WrittenNumber(_Number):
    def __str__(self) -> str:
        return str(self.written)
