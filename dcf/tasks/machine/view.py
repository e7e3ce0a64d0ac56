"""All that a player may know."""

from dataclasses import dataclass

from dcf.tasks.machine.environment import Configuration, Machine
from dcf.tasks.machine.trajectory import TEST, Step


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
        possible = tuple(self.machine.mechanisms)
        for test in self.tests:
            assert test.reading is not None
            possible = self.machine.consistent(possible, test.decision.operations, test.reading)
        return possible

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
