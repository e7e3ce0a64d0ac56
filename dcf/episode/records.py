"""What is kept of an episode, whatever its task."""

from dataclasses import dataclass
from typing import Self

from pydantic import computed_field

from dcf.episode.messages import Cause
from dcf.episode.place import Place
from dcf.files.spec import Frozen, Record, Repeated

SCORE = "score"
"""The name of an episode's main score."""
Case = tuple[str, ...]
"""What a unit is within its block, such as a configuration and a world."""

Effect = str | tuple[str, ...]
"""What a decision would do. Two with equal effects are one candidate."""


@dataclass(frozen=True)
class Slot:
    """Which episode of a study this is. Blocks count from 1."""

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
    """The number of the episode's decision, from 1."""
    before: Effect | None = None
    after: Effect | None = None
    ran: bool = True
    failed: bool = False
    calls: tuple[Place, ...] = ()
    shown: dict[str, str] = {}
    """The texts that the stage first meant the model to see, by name."""
    shown_in: Place | None = None
    """The call that put those texts to the model."""

    @property
    def changed(self) -> bool:
        return self.before != self.after


class Trajectory(Record):
    block: int
    condition: Repeated
    scores: dict[Repeated, float] = {}
    """The episode's scores by name, once it has been scored."""
    stage_scores: tuple[float, ...] = ()
    """The main score of the proposal that each stage was given, where the task measures that."""
    calls: tuple[Place, ...]
    """Its calls, in the order of the program. The fields below number them from 1."""
    roles: tuple[Repeated, ...] = ()
    """Each call's role."""
    free_text: tuple[int, ...] = ()
    """The calls that did not ask for a decision."""
    invalid: tuple[InvalidReply, ...] = ()
    repaired: tuple[int, ...] = ()
    """The calls whose replies were read only after repair."""
    stages: tuple[StageRun, ...] = ()
    scoring: tuple[Place, ...] = ()
    """The calls that scored it. They are no part of its spend."""
    side_by_side: tuple[tuple[tuple[int, int], ...], ...] | None = ()
    """Each set of branches that ran at once, as their first and last calls. None if unknown."""

    def scored(
        self, scores: dict[str, float], stage_scores: tuple[float, ...], calls: tuple[Place, ...]
    ) -> Self:
        scored = {"scores": scores, "stage_scores": stage_scores, "scoring": calls}
        return self.model_copy(update=scored)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def utility(self) -> float:
        """The main score."""
        return self.scores[SCORE]

    @property
    def case(self) -> Case:
        raise NotImplementedError

    @property
    def places(self) -> tuple[Place, ...]:
        return *self.calls, *self.scoring

    @property
    def slot(self) -> Slot:
        return Slot(self.block, self.case, self.condition)
