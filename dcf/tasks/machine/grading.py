"""Each stored decision, graded by the exact solver."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from dcf.episode.records import Effect, StageRun
from dcf.tasks.machine.solver import Appraisal, Position, Solver
from dcf.tasks.machine.trajectory import TEST, MachineTrajectory, Step

REGRET_CLASSES = ("unneeded_test", "wrong_test", "stopped_early", "wrong_action", "forfeit")


@dataclass(frozen=True)
class Grade:
    """An executed TEST or ACT, or a forfeit."""

    step: Step | None
    position: Position
    appraisal: Appraisal
    value: float
    """Q*: the decision's value if play is optimal from then on."""
    regrets: Mapping[str, float]
    share: float
    """prior(S) / |S|: the regret's weight within its configuration."""
    information_bits: float | None
    """A test's expected information gain, or None if the decision was no test."""

    @property
    def net_value(self) -> float:
        """What the decision gained over the best action."""
        return self.value - self.appraisal.best_action_value

    @property
    def regret(self) -> float:
        return sum(self.regrets.values(), 0.0)


@dataclass(frozen=True)
class Episode:
    """A trajectory with its grades. `configurations` counts those of its environment."""

    trajectory: MachineTrajectory
    solver: Solver
    grades: tuple[Grade, ...]
    configurations: int

    @property
    def weight(self) -> float:
        return self.solver.configuration.prior[self.trajectory.world] / self.configurations

    @property
    def optimal(self) -> float:
        return self.grades[0].appraisal.value

    @property
    def regret(self) -> float:
        return sum(grade.regret for grade in self.grades)

    def timeline(self) -> Iterator[tuple[Step | None, Grade | None]]:
        """Every step with its grade. A tool's use has no grade, and a forfeit no step."""
        grades = iter(self.grades)
        for step in self.trajectory.steps:
            yield step, next(grades) if step.decision.is_move else None
        if self.trajectory.forfeit:
            yield None, self.grades[-1]

    def gain(self, stage: StageRun) -> float:
        if not stage.changed:
            return 0.0
        position = self.grades[stage.decision - 1].position
        after = decision_value(self.solver, position, stage.after)
        return after - decision_value(self.solver, position, stage.before)

    def weighted_regret(self, regret_class: str) -> float:
        total = sum(grade.regrets.get(regret_class, 0.0) * grade.share for grade in self.grades)
        return total / self.configurations

    def contribution(self, metric: str) -> float:
        """What this episode adds to its block's figure: a metric, or a class of regret."""
        match metric:
            case "score":
                return self.weight * self.trajectory.utility
            case "adjusted_score":
                lost = sum(grade.regret * grade.share for grade in self.grades)
                return self.weight * self.optimal - lost / self.configurations
            case "first_review_value":
                return self.weight * self.grades[0].value
        return self.weighted_regret(metric)


def grade_episode(solver: Solver, outcome: MachineTrajectory) -> tuple[Grade, ...]:
    grades = []
    position = solver.start
    for step in outcome.steps:
        if step.decision.is_move:
            grades.append(_grade(solver, position, step))
        if step.reading is not None:
            position = solver.outcomes(position, step.decision.operations)[step.reading]
    if outcome.forfeit:
        grades.append(_grade(solver, position, None))
    return tuple(grades)


def decision_value(solver: Solver, position: Position, move: Effect | None) -> float:
    if move is None:
        return solver.configuration.lowest_payoff
    if isinstance(move, str):
        return solver.appraise(position).actions[move]
    return solver.test_value(position, move)


def _grade(solver: Solver, position: Position, step: Step | None) -> Grade:
    appraisal = solver.appraise(position)
    value = decision_value(solver, position, step.decision.move if step else None)
    bits = None
    if step is None:
        regrets = {"forfeit": appraisal.value - value}
    elif step.decision.kind == TEST:
        name = "wrong_test" if appraisal.should_test else "unneeded_test"
        regrets = {name: appraisal.value - value}
        bits = _information_bits(solver, position, step.decision.operations)
    else:
        regrets = {
            "stopped_early": appraisal.value - appraisal.best_action_value,
            "wrong_action": appraisal.best_action_value - value,
        }
    prior = sum(solver.configuration.prior[name] for name in position.possible)
    return Grade(
        step=step,
        position=position,
        appraisal=appraisal,
        value=value,
        regrets={name: amount for name, amount in regrets.items() if amount > solver.tolerance},
        share=prior / len(position.possible),
        information_bits=bits,
    )


def _information_bits(solver: Solver, position: Position, operations: tuple[str, ...]) -> float:
    """A test's expected information gain. Readings are exact, so it is their entropy."""
    posterior = solver.configuration.posterior(position.possible)
    outcomes = solver.outcomes(position, operations).values()
    chances = [sum(posterior[name] for name in outcome.possible) for outcome in outcomes]
    return max(0.0, -sum(chance * math.log2(chance) for chance in chances))
