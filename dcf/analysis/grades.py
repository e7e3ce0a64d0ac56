"""Each stored decision, graded by the exact solver."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from dcf.run.verify import check_trajectories
from dcf.store.folder import Run
from dcf.store.records import Manifest, Trajectory
from dcf.tasks.machine.solver import Appraisal, Position, Solver, solve
from dcf.tasks.machine.trajectory import ACT, TEST, Decision, Outcome, Step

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
    provisional_value: float | None = None

    @property
    def regret(self) -> float:
        return sum(self.regrets.values(), 0.0)


@dataclass(frozen=True)
class Episode:
    trajectory: Trajectory
    solver: Solver
    grades: tuple[Grade, ...]
    configurations: int

    @property
    def weight(self) -> float:
        return self.solver.configuration.prior[self.trajectory.world] / self.configurations

    @property
    def optimal(self) -> float:
        return self.grades[0].appraisal.value

    def timeline(self) -> Iterator[tuple[Step | None, Grade | None]]:
        """Every step with its grade. A tool's use has no grade, and a forfeit no step."""
        grades = iter(self.grades)
        for step in self.trajectory.steps:
            yield step, next(grades) if step.decision.is_move else None
        yield from ((None, grade) for grade in grades)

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


def grade_episode(solver: Solver, outcome: Outcome) -> tuple[Grade, ...]:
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


def decision_value(solver: Solver, position: Position, decision: Decision) -> float:
    if decision.kind == ACT:
        return solver.appraise(position).actions[str(decision.action)]
    return solver.test_value(position, decision.operations)


def _grade(solver: Solver, position: Position, step: Step | None) -> Grade:
    appraisal = solver.appraise(position)
    if step is None:
        value = solver.configuration.lowest_payoff
        regrets = {"forfeit": appraisal.value - value}
    elif step.decision.kind == TEST:
        value = decision_value(solver, position, step.decision)
        regrets = {
            "wrong_test" if appraisal.should_test else "unneeded_test": appraisal.value - value
        }
    else:
        value = decision_value(solver, position, step.decision)
        regrets = {
            "stopped_early": appraisal.value - appraisal.best_action_value,
            "wrong_action": appraisal.best_action_value - value,
        }
    review = step.review if step else None
    return Grade(
        step,
        position,
        appraisal,
        value,
        {name: amount for name, amount in regrets.items() if amount > solver.tolerance},
        sum(solver.configuration.prior[name] for name in position.possible)
        / len(position.possible),
        decision_value(solver, position, review.provisional) if review else None,
    )


def information_bits(solver: Solver, position: Position, operations: tuple[str, ...]) -> float:
    """A test's expected information gain. Readings are exact, so it is their entropy."""
    posterior = solver.configuration.posterior(position.possible)
    outcomes = solver.outcomes(position, operations).values()
    chances = [sum(posterior[name] for name in outcome.possible) for outcome in outcomes]
    return max(0.0, -sum(chance * math.log2(chance) for chance in chances))


class Solutions:
    """The solvers of each block's environment, each made once."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._solved: dict[int, dict[str, Solver]] = {}

    def of_block(self, block: int) -> dict[str, Solver]:
        key = block if self._manifest.environments else 1
        if key not in self._solved:
            self._solved[key] = solve(self._manifest.environment(key))
        return self._solved[key]


def graded(run: Run, solutions: Solutions | None = None) -> list[Episode]:
    """Every finished episode, in the order of the protocol and not of play."""
    solutions = solutions or Solutions(run.manifest)
    units = {unit: n for n, unit in enumerate(run.manifest.environment(1).units())}
    conditions = {name: n for n, name in enumerate(run.manifest.protocol.conditions)}
    check_trajectories(run)
    episodes = []
    for trajectory in sorted(
        run.trajectories,
        key=lambda t: (t.block, units[t.configuration, t.world], conditions[t.condition]),
    ):
        solvers = solutions.of_block(trajectory.block)
        solver = solvers[trajectory.configuration]
        episodes.append(
            Episode(trajectory, solver, grade_episode(solver, trajectory), len(solvers))
        )
    return episodes


def in_complete_blocks(episodes: Iterable[Episode], manifest: Manifest) -> list[Episode]:
    episodes = list(episodes)
    sizes = Counter(episode.trajectory.block for episode in episodes)
    full = manifest.units * len(manifest.protocol.conditions)
    return [episode for episode in episodes if sizes[episode.trajectory.block] == full]
