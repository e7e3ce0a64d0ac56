"""What happened in an episode on the machine."""

from dcf.episode.records import Case, Trajectory
from dcf.files.spec import Frozen

TEST = "TEST"
PREDICT = "predict"
ACT = "ACT"


class Decision(Frozen):
    kind: str
    """TEST, ACT, or a tool's name in capitals."""
    operations: tuple[str, ...] = ()
    action: str | None = None
    """For ACT the commitment; otherwise the plan so far."""
    hypothesis: str | None = None
    expected_reading: int | float | None = None
    rationale: str | None = None
    other: dict[str, str] = {}
    """Fields that the protocol added, and a tool's `query`."""

    @property
    def is_move(self) -> bool:
        return self.kind in (TEST, ACT)

    @property
    def move(self) -> tuple[str, ...] | str:
        """What would be executed: an action, or a sequence of operations."""
        return str(self.action) if self.kind == ACT else self.operations

    def __str__(self) -> str:
        if self.kind == ACT:
            return f"ACT {self.action}"
        return " ".join((self.kind, *self.operations))


class Reviewed(Frozen):
    provisional: Decision
    call: int
    """The number of the call that put the review to the model."""
    shown: dict[str, str] = {}
    """Each aid's text. A reviewer's is under `advice`."""
    failed: bool = False
    answer: Decision | None = None
    """What left the review, where a later stage changed it."""


class Step(Frozen):
    decision: Decision
    reading: int | None = None
    """A test's reading. A PREDICT's answer is in `result`."""
    cost: float = 0.0
    result: str | None = None
    review: Reviewed | None = None


class MachineTrajectory(Trajectory):
    configuration: str
    world: str
    steps: tuple[Step, ...]
    action: str | None = None
    """None for a forfeit."""
    payoff: float
    cost: float

    @property
    def case(self) -> Case:
        return self.configuration, self.world

    @property
    def forfeit(self) -> bool:
        return self.action is None
