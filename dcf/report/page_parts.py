"""What is to be shown, before it is given a format. All of its text is plain text."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from dcf.episode.records import StageRun, Trajectory

Cell = tuple[int, int]
"""A row and a column."""


@dataclass(frozen=True)
class Line:
    text: str
    style: Literal[
        "title", "heading", "plain", "warning", "note", "verbatim", "added", "removed"
    ] = "plain"

    @property
    def is_heading(self) -> bool:
        return self.style in ("title", "heading")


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
    """What the units have in common, such as: In these units, search was offered."""
    units: tuple[str, ...]
    """The units' names, as in `Slot.unit`."""
    conditions: tuple[str, ...]
    """The conditions that stand side by side in a unit. The list has the first's episodes."""
    counts_items: bool = False


@dataclass(frozen=True)
class ItemsOf:
    """The items that were won, or lost, in a contrast."""

    contrast: str
    outcome: str


Destination = EpisodeFilter | UnitList | ItemsOf | str
"""What a cell leads to in the HTML report. A text is the id of a part of the page."""


@dataclass(frozen=True)
class Shading:
    key: str
    """A sentence that says what a shade means."""
    strengths: Mapping[Cell, float]
    """The strength of each shaded cell, from 0 to 1."""


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: tuple[int, ...] = (0,)
    """The columns of text. The others hold figures, which align right and never wrap."""
    links: Mapping[Cell, Destination] = field(default_factory=dict)
    shading: Shading | None = None

    @classmethod
    def of(
        cls, title: str, rows: Sequence[Mapping[str, str]], text_columns: tuple[int, ...] = (0,)
    ) -> "Table":
        """A table of rows that all have the same keys, which become its header."""
        return cls(title, list(rows[0]), [list(row.values()) for row in rows], text_columns)

    def with_columns(self, kept: Sequence[int]) -> "Table":
        """The table with only these columns, and with no links or shades."""
        return Table(
            self.title,
            [self.header[index] for index in kept],
            [[row[index] for index in kept] for row in self.rows],
            tuple(number for number, index in enumerate(kept) if index in self.text_columns),
        )


@dataclass(frozen=True)
class Bars:
    """A stacked bar for each condition, beside a table. Only the HTML report draws it."""

    name: str
    """The end of the name of the figure's file."""
    axis: str
    caption: str
    amounts: Mapping[str, Mapping[str, float]]
    """The bars' lengths, by condition and then by the tag of the episodes behind each."""
    table: Table


Page = list[Line | Table]
Sections = dict[str, Sequence[Line | Table | Bars]]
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
    """The step's decision. Conditions part at the first step where it differs."""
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
    """What happened in the episode, such as its classes of regret."""
    forfeit: bool = False
    question: str = ""
    """What the unit asks, where the title does not say."""
    group: str | None = None
    """The part of the task that the unit belongs to."""
    loss: float | None = None
    losses: Mapping[str, float] = field(default_factory=dict)
    """The points lost, by tag."""
    weight: float = 1
    """The episode's weight in a condition's score."""
    weighted_losses: Mapping[str, float] = field(default_factory=dict)
    """The weighted points lost, by tag. Their sum over that of the weights is a mean loss."""
    filters: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The values that select the episode, for each of its kind's flags of `dcf show`."""


@dataclass(frozen=True)
class EpisodeWords:
    """What a list of episodes calls its columns and filters. A blank one is left out."""

    score: str = "score"
    loss: str = ""
    tags: str = "stages"
    tag_filter: str = "Stage"
    group_filter: str = ""
    forfeit_filter: str = ""
    score_share: str = ""
    """How an episode's share of a score is worked out."""
    loss_share: str = ""
    """How an episode's share of a loss is worked out."""


def why_idle(stage: StageRun) -> str | None:
    """Why a stage gave no decision of its own, or None if it gave one."""
    if stage.failed:
        return "failed"
    return None if stage.ran else "not needed"
