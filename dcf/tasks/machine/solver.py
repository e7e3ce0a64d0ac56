"""Exact values of positions and decisions, by dynamic programming over sets of mechanisms."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from dcf.tasks.machine.environment import Configuration, Environment, Machine
from dcf.tasks.machine.experiments import Experiment, cheapest_experiments, too_much_work

MAX_VALUE_STEPS = 400_000_000

K = TypeVar("K")
Operations = tuple[str, ...]


@dataclass(frozen=True)
class Position:
    possible: tuple[str, ...]
    """The mechanisms consistent with the readings so far."""
    experiments_left: int


@dataclass(frozen=True)
class Appraisal:
    """What a position is worth, not counting costs already paid."""

    actions: Mapping[str, float]
    tests: Mapping[Operations, float]
    """Q* of the cheapest experiment for each way to split the possible mechanisms."""
    best_action: str
    best_test: Operations | None
    should_test: bool
    """Whether a test is strictly better than acting."""

    @property
    def best_action_value(self) -> float:
        return self.actions[self.best_action]

    @property
    def best_test_value(self) -> float | None:
        return None if self.best_test is None else self.tests[self.best_test]

    @property
    def best_move(self) -> Operations | str:
        return self.best_test if self.best_test and self.should_test else self.best_action

    @property
    def value(self) -> float:
        move = self.best_move
        return self.actions[move] if isinstance(move, str) else self.tests[move]


def first_best(values: Mapping[K, float], tolerance: float = 0.0) -> K:
    """The key with the highest value. Ties go to the first."""
    highest = max(values.values())
    return next(key for key, value in values.items() if value >= highest - tolerance)


class Solver:
    """One configuration, solved."""

    def __init__(
        self, machine: Machine, configuration: Configuration, experiments: tuple[Experiment, ...]
    ) -> None:
        self.machine = machine
        self.configuration = configuration
        self.experiments = experiments
        self.start = Position(tuple(machine.mechanisms), machine.limits.experiments_per_episode)
        payoffs = np.array([list(row.values()) for row in configuration.payoffs.values()])
        self.tolerance = 1e-11 * max(1.0, float(np.abs(payoffs).max()))
        """Values closer than this differ by rounding alone, and count as tied."""
        self._bits = {name: 1 << index for index, name in enumerate(machine.mechanisms)}
        self._appraisals: dict[Position, Appraisal] = {}
        self._readings: dict[Operations, dict[str, int]] = {}

        prior = np.array(list(configuration.prior.values()))
        sets = np.arange(1 << len(prior))
        shares = ((sets[:, None] >> np.arange(len(prior))) & 1) * prior
        self._mass = shares.sum(axis=1)
        # Values are kept multiplied by their set's prior, so that a test's outcomes simply add.
        acting = (shares @ payoffs.T).max(axis=1)
        groups = np.zeros((max(len(e.groups) for e in experiments), len(experiments)), np.intp)
        for column, experiment in enumerate(experiments):
            groups[: len(experiment.groups), column] = experiment.groups
        costs = np.array([configuration.cost.of(len(e.operations)) for e in experiments])
        self._weighted = [acting]
        for _ in range(self.start.experiments_left - 1):
            testing = -np.outer(self._mass, costs)
            for group in groups:
                testing += self._weighted[-1][sets[:, None] & group]
            self._weighted.append(np.maximum(acting, testing.max(axis=1)))

    def appraise(self, position: Position) -> Appraisal:
        if position not in self._appraisals:
            actions = self.configuration.expected_payoffs(position.possible)
            tests = self._tests(position) if position.experiments_left else {}
            action = first_best(actions, self.tolerance)
            test = first_best(tests, self.tolerance) if tests else None
            pays = test is not None and tests[test] > actions[action] + self.tolerance
            self._appraisals[position] = Appraisal(actions, tests, action, test, pays)
        return self._appraisals[position]

    def readings(self, operations: Operations) -> dict[str, int]:
        """What the test would read under each mechanism."""
        if operations not in self._readings:
            run = self.machine.run
            self._readings[operations] = {name: run(name, operations) for name in self._bits}
        return self._readings[operations]

    def outcomes(self, position: Position, operations: Operations) -> dict[int, Position]:
        """The position that follows each reading that the test could give."""
        groups: dict[int, list[str]] = {}
        readings = self.readings(operations)
        for name in position.possible:
            groups.setdefault(readings[name], []).append(name)
        left = position.experiments_left - 1
        return {reading: Position(tuple(groups[reading]), left) for reading in sorted(groups)}

    def outcome_counts(self, position: Position) -> dict[Operations, int]:
        """How many readings each of the appraised tests could give."""
        mask, tests = self._mask(position.possible), self.appraise(position).tests
        return {
            each.operations: sum(bool(group & mask) for group in each.groups)
            for each in self.experiments
            if each.operations in tests
        }

    def test_value(self, position: Position, operations: Operations) -> float:
        """Q* of any legal test: its cost, then optimal play."""
        known = self.appraise(position).tests.get(operations)
        if known is not None:
            return known
        groups = [self._mask(o.possible) for o in self.outcomes(position, operations).values()]
        return self._split_value(groups, operations, position.experiments_left)

    def _tests(self, position: Position) -> dict[Operations, float]:
        mask = self._mask(position.possible)
        cheapest: dict[frozenset[int], Operations] = {}
        for experiment in self.experiments:
            split = frozenset(group & mask for group in experiment.groups) - {0}
            cheapest.setdefault(split, experiment.operations)
        return {
            operations: self._split_value(sorted(split), operations, position.experiments_left)
            for split, operations in cheapest.items()
        }

    def _split_value(self, groups: list[int], operations: Operations, left: int) -> float:
        afterwards = sum(self._weighted[left - 1][group] for group in groups)
        cost = self.configuration.cost.of(len(operations))
        return float(afterwards / self._mass[sum(groups)]) - cost

    def _mask(self, mechanisms: Iterable[str]) -> int:
        return sum(self._bits[name] for name in mechanisms)


def solve(environment: Environment) -> dict[str, Solver]:
    """A solver for each configuration."""
    experiments = cheapest_experiments(environment)
    widest = max(len(experiment.groups) for experiment in experiments)
    levels = environment.limits.experiments_per_episode - 1
    steps_a_set = sum(
        len(experiments) * widest * levels
        + len(configuration.payoffs)
        + len(environment.mechanisms)
        for configuration in environment.configurations.values()
    )
    if steps_a_set << len(environment.mechanisms) > MAX_VALUE_STEPS:
        raise too_much_work("value updates", MAX_VALUE_STEPS)
    machine = environment.machine()
    return {
        name: Solver(machine, configuration, experiments)
        for name, configuration in environment.configurations.items()
    }
