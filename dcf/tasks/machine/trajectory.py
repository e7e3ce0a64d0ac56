"""What happened in an episode on the machine, and what a player may know of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dcf.episode.records import Case, Trajectory
from dcf.files.spec import Frozen
from dcf.tasks.machine.environment import Configuration, Machine

TEST = "TEST"
PREDICT = "predict"
ACT = "ACT"


class Decision(Frozen):
    kind: str
    """TEST, ACT, or a tool's name in capitals."""
    operations: tuple[str, ...] = ()
    action: str | None = None
    """The action that an ACT commits to, or that another kind of decision plans so far."""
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
    """The decision that came out of the review, where a later stage changed it."""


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
    """The action that was taken, or None for a forfeit."""
    payoff: float
    cost: float

    @property
    def case(self) -> Case:
        return self.configuration, self.world

    @property
    def forfeit(self) -> bool:
        return self.action is None


@dataclass(frozen=True)
class View:
    """The public rules and the paid readings. Tools, aids and simulated agents get only this."""

    machine: Machine
    configuration: Configuration
    history: tuple[Step, ...] = ()

    @property
    def tests(self) -> tuple[Step, ...]:
        return tuple(step for step in self.history if step.decision.kind == TEST)

    @property
    def possible(self) -> tuple[str, ...]:
        """The mechanisms that fit every reading so far."""
        run, tests = self.machine.run, self.tests
        return tuple(
            name
            for name in self.machine.mechanisms
            if all(run(name, test.decision.operations) == test.reading for test in tests)
        )

    @property
    def posterior(self) -> dict[str, float]:
        return self.configuration.posterior(self.possible)

    @property
    def spent(self) -> float:
        return sum((step.cost for step in self.history), 0.0)

    @property
    def experiments_left(self) -> int:
        return self.machine.limits.experiments_per_episode - len(self.tests)

    @property
    def tool_uses(self) -> int:
        return sum(not step.decision.is_move for step in self.history)

    def after(self, step: Step) -> "View":
        return View(self.machine, self.configuration, (*self.history, step))


def _projection(view: View, decision: Decision) -> dict[str, Any]:
    machine = view.machine
    if decision.kind == TEST:
        return {"outcomes": {m: machine.run(m, decision.operations) for m in machine.mechanisms}}
    payoffs = view.configuration.payoffs[str(decision.action)]
    return {"outcomes": {m: payoff - view.spent for m, payoff in payoffs.items()}}


AID_VARIABLES: dict[str, Callable[[View, Decision], dict[str, Any]]] = {
    "projection": _projection,
    "posterior": lambda view, _: {"posterior": view.posterior},
    "expected_payoffs": lambda view, _: {
        "expected_payoffs": view.configuration.expected_payoffs(view.possible)
    },
}
"""The variables of the template that bears each aid's name."""
