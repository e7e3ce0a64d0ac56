"""What is to be shown, before it is given a format. All of its text is plain text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from dcf.analysis.results import Interval

Cell = tuple[int, int]
"""A row and a column."""


@dataclass(frozen=True)
class Line:
    text: str
    style: Literal[
        "title", "heading", "plain", "warning", "note", "verbatim", "added", "removed"
    ] = "plain"


@dataclass(frozen=True)
class EpisodeFilter:
    """The episodes behind a figure. The HTML report links to them."""

    condition: str
    group: str = ""
    tag: str = ""


@dataclass(frozen=True)
class UnitList:
    """Units that are named one by one. The HTML report links to their episodes."""

    sentence: str
    """It says what the list is, such as "In these units, search changed the next action."."""
    units: tuple[str, ...]
    """Each is a `Slot.unit`."""
    conditions: tuple[str, ...]
    """A unit that is opened from the list shows these side by side, from where they part."""


@dataclass(frozen=True)
class Shading:
    key: str
    """A sentence that says what a shade means."""
    strengths: Mapping[Cell, float]
    """From 0 to 1."""


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: tuple[int, ...] = (0,)
    """The others hold figures, which align right and never wrap."""
    links: Mapping[Cell, EpisodeFilter | UnitList] = field(default_factory=dict)
    shading: Shading | None = None

    def with_columns(self, kept: Sequence[int]) -> "Table":
        """A piece of a table that is too wide, for a format with no links or shades."""
        return Table(
            self.title,
            [self.header[index] for index in kept],
            [[row[index] for index in kept] for row in self.rows],
            tuple(place for place, index in enumerate(kept) if index in self.text_columns),
        )


@dataclass(frozen=True)
class Plot:
    """Estimates and intervals on one axis. Only a terminal draws it."""

    rows: Sequence[tuple[str, float, Interval]]
    margin: float | None
    in_percent: bool = False


@dataclass(frozen=True)
class Bars:
    """A stacked bar for each condition, beside a table. Only the HTML report draws it."""

    name: str
    """It ends the name of the figure's file."""
    axis: str
    caption: str
    amounts: Mapping[str, Mapping[str, float]]
    """By condition, and then by the tag of the episodes behind the amount."""
    table: Table


Page = list[Line | Table | Plot]
Sections = dict[str, Sequence[Line | Table | Plot | Bars]]
"""Parts of the HTML report, by their headings."""


class Rows(NamedTuple):
    """Values for a program to read, as CSV holds them."""

    header: Sequence[str]
    values: Iterable[Iterable[Any]]

    @classmethod
    def of(cls, header: Sequence[str], records: Iterable[Mapping[str, Any]]) -> "Rows":
        return cls(header, [[record.get(column) for column in header] for record in records])
