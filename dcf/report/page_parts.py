"""What is to be shown, before it is given a format. All of its text is plain text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from dcf.analysis.results import Interval, Rate, Usage
from dcf.files.numbers import signed


@dataclass(frozen=True)
class Line:
    text: str
    style: Literal["title", "heading", "plain", "warning", "note", "verbatim"] = "plain"


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: tuple[int, ...] = (0,)
    """The others hold figures, which align right and never wrap."""
    links: Mapping[tuple[int, int], Mapping[str, str]] = field(default_factory=dict)
    """By row and column, the filters under which the report's viewer lists a cell's episodes."""


@dataclass(frozen=True)
class Plot:
    """Estimates and intervals on one axis. Formats that cannot draw leave it out."""

    rows: Sequence[tuple[str, float, Interval]]
    margin: float | None
    in_percent: bool = False


Page = list[Line | Table | Plot]


def words(name: str) -> str:
    return name.replace("_", " ")


def points(value: float | None) -> str:
    return "n/a" if value is None else f"{round(value, 2) + 0.0:.2f}"


def span(interval: Interval | None) -> str:
    return f"[{signed(interval[0])}, {signed(interval[1])}]" if interval else "none"


def dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.4f}" if usd >= 1e-4 else "<$0.0001"


def bill(usage: Usage | None) -> str:
    if usage and usage.unpriced_calls and usage.known_usd:
        return f"over {dollars(usage.known_usd)}"
    return dollars(usage.usd if usage else None)


def whole(count: int | None) -> str:
    return "unknown" if count is None else f"{count:,}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def fraction(rate: Rate) -> str:
    return f"{rate.count} of {rate.of}" if rate.of else "n/a"
