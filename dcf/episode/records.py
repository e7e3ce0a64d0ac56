"""What is kept of an episode, whatever its task."""

from dataclasses import dataclass

from pydantic import computed_field

from dcf.episode.messages import Cause
from dcf.files.spec import Frozen, Record, Repeated

SCORE = "score"
"""The name of an episode's main score."""
Case = tuple[str, ...]
"""What a unit is within its block, such as a configuration and a world."""

Effect = str | tuple[str, ...]
"""What a decision would do. Two with equal effects are one candidate."""


@dataclass(frozen=True)
class Slot:
    """One episode's place in a study. Blocks count from 1."""

    block: int
    case: Case
    condition: str

    @property
    def unit(self) -> str:
        return "/".join((str(self.block), *self.case))

    def __str__(self) -> str:
        return f"{self.unit}/{self.condition}"


class InvalidReply(Frozen):
    call: int
    cause: Cause
    in_review: bool = False


class StageRun(Record):
    """One stage's turn at one decision."""

    name: str
    decision: int
    """Which of the episode's decisions, from 1."""
    before: Effect | None = None
    after: Effect | None = None
    ran: bool = True
    failed: bool = False
    calls: tuple[Repeated, ...] = ()
    shown: dict[str, str] = {}
    """What it first meant the model to see, by name."""
    shown_in: str | None = None
    """The call that put that to the model."""

    @property
    def changed(self) -> bool:
        return self.before != self.after


class Trajectory(Record):
    block: int
    condition: Repeated
    scores: dict[Repeated, float]
    """By name. Every episode has one named "score"."""
    calls: tuple[Repeated, ...]
    """The journal's name for each call, in the order of the program. Others number them from 1."""
    roles: tuple[Repeated, ...] = ()
    """Each call's role."""
    free_text: tuple[int, ...] = ()
    """The calls that did not ask for a decision."""
    invalid: tuple[InvalidReply, ...] = ()
    repaired: tuple[int, ...] = ()
    """The calls whose replies were read only after repair."""
    stages: tuple[StageRun, ...] = ()
    scoring: tuple[str, ...] = ()
    """The calls that scored it. They are no part of its spend."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def utility(self) -> float:
        """The main score."""
        return self.scores[SCORE]

    @property
    def case(self) -> Case:
        raise NotImplementedError

    @property
    def places(self) -> tuple[str, ...]:
        return *self.calls, *self.scoring

    @property
    def slot(self) -> Slot:
        return Slot(self.block, self.case, self.condition)
