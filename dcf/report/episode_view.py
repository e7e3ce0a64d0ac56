"""An episode of any task as plain text, for `dcf show` and the report's viewer alike."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from dcf.episode.records import StageRun, Trajectory
from dcf.protocol.schema import Protocol
from dcf.report.page_parts import Line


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
