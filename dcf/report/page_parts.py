"""What is to be shown, before it is given a format. All of its text is plain text."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from dcf.analysis.results import Interval
from dcf.episode.records import StageRun, Trajectory
from dcf.protocol.schema import Protocol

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
    traffic: str = ""
    """A row of the table of invocation and delivery, such as "search invoked"."""


@dataclass(frozen=True)
class UnitList:
    """Units that are named one by one. The HTML report links to their episodes."""

    sentence: str
    """It says what the list is, such as: In these units, search changed the next action."""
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


@dataclass(frozen=True)
class Listing:
    """Preformatted text, such as a diff or a program's output."""

    title: str
    text: str
    is_diff: bool = False


@dataclass(frozen=True)
class StepView:
    move: str
    """Conditions part where this differs."""
    lines: Sequence[Line]
    """A heading states the move, a note appraises it, and a warning is a note of a loss."""
    listings: Sequence[Listing] = ()


@dataclass(frozen=True)
class EpisodeView:
    trajectory: Trajectory
    title: str
    steps: Sequence[StepView]
    ending: str
    tags: Sequence[str] = ()
    """What happened in it, such as its classes of regret."""
    forfeit: bool = False
    question: str = ""
    """What its unit asks, where the title does not say."""
    group: str | None = None
    """The part of the task that its unit belongs to."""
    loss: float | None = None
    losses: Mapping[str, float] = field(default_factory=dict)
    """The points that it lost, by tag."""
    weight: float = 1
    """A score is the mean of the utilities with these weights."""
    weighted_losses: Mapping[str, float] = field(default_factory=dict)
    """A figure of loss is the sum of these, divided by the sum of the weights."""
    filters: Mapping[str, Collection[str]] = field(default_factory=dict)
    """For each of its kind's flags of `dcf show`, the values that select it."""


@dataclass(frozen=True)
class EpisodeWords:
    """What a list of episodes calls its columns and filters. Those that are blank are left out."""

    score: str = "score"
    loss: str = ""
    tags: str = "stages"
    tag_filter: str = "Stage"
    group_filter: str = ""
    forfeit_filter: str = ""
    score_share: str = ""
    """How an episode's share of a score is worked out."""
    loss_share: str = ""
    """How its share of a loss is worked out."""


def idle(stage: StageRun) -> str | None:
    """Why a stage gave no decision of its own."""
    return "failed" if stage.failed else None if stage.ran else "not needed"


def stage_names(protocol: Protocol) -> list[str]:
    return list(
        dict.fromkeys(n for each in protocol.conditions.values() for n in each.named_stages)
    )
