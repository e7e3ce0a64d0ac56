"""The exact solver: each decision's value, and the baselines."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import TypeVar

import numpy as np

from dcf.stats.intervals import Values
from dcf.tasks.machine.environment import Configuration, Environment, Machine
from dcf.tasks.machine.experiments import (
    Experiments,
    Indices,
    Operations,
    cheapest_experiments,
    too_much_work,
)

MAX_VALUE_STEPS = 400_000_000

K = TypeVar("K")

DEPTH_LEAD = 5
"""Points by which optimal play must beat all play with shorter experiments."""
MAX_DEPTH = 9
_MOST_TABULATED = 16
"""With more mechanisms, a set of them is valued only when it is asked for."""


@dataclass(frozen=True)
class Position:
    possible: tuple[str, ...]
    """The mechanisms consistent with the readings so far."""
    experiments_left: int


@dataclass(frozen=True, eq=False)
class Appraisal:
    """What a position is worth, not counting costs already paid."""

    actions: Mapping[str, float]
    experiments: Experiments
    numbers: Indices
    test_values: Values
    """The cheapest experiment for each way to split the possible mechanisms, and its Q*."""
    best_action: str
    best_test: Operations | None
    best_test_value: float
    should_test: bool
    """Whether a test is strictly better than acting."""

    @cached_property
    def tests(self) -> dict[Operations, float]:
        operations = map(self.experiments.operations, self.numbers.tolist())
        return dict(zip(operations, self.test_values.tolist(), strict=True))

    @property
    def best_action_value(self) -> float:
        return self.actions[self.best_action]

    @property
    def best_move(self) -> Operations | str:
        return self.best_test if self.best_test and self.should_test else self.best_action

    @property
    def value(self) -> float:
        return self.best_test_value if self.should_test else self.best_action_value


def first_best(values: Mapping[K, float], tolerance: float = 0.0) -> K:
    """The key with the highest value. Ties go to the first."""
    highest = max(values.values())
    return next(key for key, value in values.items() if value >= highest - tolerance)


class Solver:
    """The exact values of one configuration, by dynamic programming over sets of mechanisms."""

    def __init__(
        self, machine: Machine, configuration: Configuration, experiments: Experiments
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
        self._values: dict[tuple[Position, Operations], float] = {}
        self._readings: dict[Operations, dict[str, int]] = {}

        self._prior, self._payoffs = np.array(list(configuration.prior.values())), payoffs
        self._costs = (
            configuration.cost.setup + configuration.cost.per_operation * experiments.lengths
        )
        self._weighted: list[Values] = []
        """By the experiments that are left, each set's value times its prior, so that they add."""
        if len(self._prior) <= _MOST_TABULATED or self.start.experiments_left > 1:
            sets = np.arange(1 << len(self._prior))
            self._weighted = [acting := self._worth(sets, 0)]
            for _ in range(self.start.experiments_left - 1):
                testing = -np.outer(self._shares(sets).sum(axis=1), self._costs)
                for group in experiments.groups:
                    testing += self._weighted[-1][sets[:, None] & group]
                self._weighted.append(np.maximum(acting, testing.max(axis=1)))

    def appraise(self, position: Position) -> Appraisal:
        if position not in self._appraisals:
            actions = self.configuration.expected_payoffs(position.possible)
            action = first_best(actions, self.tolerance)
            numbers, values = self._tests(position)
            test, value = None, -math.inf
            if len(numbers):
                best = np.argmax(values >= values.max() - self.tolerance)
                test, value = self.experiments.operations(numbers[best]), float(values[best])
            self._appraisals[position] = Appraisal(
                actions=actions,
                experiments=self.experiments,
                numbers=numbers,
                test_values=values,
                best_action=action,
                best_test=test,
                best_test_value=value,
                should_test=value > actions[action] + self.tolerance,
            )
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
        appraisal = self.appraise(position)
        groups = self.experiments.groups[:, appraisal.numbers] & self._mask(position.possible)
        return dict(zip(appraisal.tests, np.count_nonzero(groups, axis=0).tolist(), strict=True))

    def test_value(self, position: Position, operations: Operations) -> float:
        """Q* of any legal test: its cost, then optimal play."""
        key, appraisal = (position, operations), self.appraise(position)
        if operations == appraisal.best_test:
            return appraisal.best_test_value
        if key not in self._values:
            groups = sorted(self._mask(o.possible) for o in self.outcomes(*key).values())
            afterwards = self._afterwards(np.array(groups)[:, None], position)[0]
            self._values[key] = float(afterwards) - self.configuration.cost.of(len(operations))
        return self._values[key]

    def _tests(self, position: Position) -> tuple[Indices, Values]:
        if not position.experiments_left:
            return np.zeros(0, dtype=int), np.zeros(0)
        splits = np.sort(self.experiments.groups & self._mask(position.possible), axis=0)
        numbers = np.arange(len(self.experiments))
        if position.possible != self.start.possible:
            numbers = np.sort(np.unique(splits, axis=1, return_index=True)[1])
        return numbers, self._afterwards(splits[:, numbers], position) - self._costs[numbers]

    def _afterwards(self, splits: Indices, position: Position) -> Values:
        """The value of optimal play after each split, which is a column of masks."""
        total = sum(self._worth(group, position.experiments_left - 1) for group in splits)
        values: Values = total / self._shares(np.array([self._mask(position.possible)])).sum()
        return values

    def _worth(self, sets: Indices, experiments_left: int) -> Values:
        if self._weighted:
            return self._weighted[experiments_left][sets]
        acting: Values = (self._shares(sets) @ self._payoffs.T).max(axis=1)
        return acting

    def _shares(self, sets: Indices) -> Values:
        shares: Values = (
            (sets[:, None] >> np.arange(len(self._prior), dtype=sets.dtype)) & 1
        ) * self._prior
        return shares

    def _mask(self, mechanisms: Iterable[str]) -> int:
        return sum(self._bits[name] for name in mechanisms)


def solve(environment: Environment) -> dict[str, Solver]:
    """A solver for each configuration."""
    experiments = cheapest_experiments(environment)
    widest = len(experiments.groups)
    levels = environment.limits.experiments_per_episode - 1
    steps_a_set = sum(
        len(experiments) * widest * levels
        + len(configuration.payoffs)
        + len(environment.mechanisms)
        for configuration in environment.configurations.values()
    )
    count = len(environment.mechanisms)
    sets = 2**count if levels or count <= _MOST_TABULATED else len(experiments) * widest
    if steps_a_set * sets > MAX_VALUE_STEPS:
        raise too_much_work("value updates", MAX_VALUE_STEPS)
    machine = environment.machine()
    return {
        name: Solver(machine, configuration, experiments)
        for name, configuration in environment.configurations.items()
    }


def robust_action(configuration: Configuration) -> str:
    """The action with the best worst case."""
    return first_best({name: min(row.values()) for name, row in configuration.payoffs.items()})


def likeliest_action(configuration: Configuration) -> str:
    """The best action for the likeliest mechanism."""
    likeliest = first_best(configuration.prior)
    return first_best({name: row[likeliest] for name, row in configuration.payoffs.items()})


def baseline_scores(solvers: Mapping[str, Solver]) -> dict[str, float]:
    starts = [(solver.configuration, solver.appraise(solver.start)) for solver in solvers.values()]
    return {
        "optimal": fmean(start.value for _, start in starts),
        "never-test": fmean(start.best_action_value for _, start in starts),
        "robust": fmean(start.actions[robust_action(case)] for case, start in starts),
        "always-forfeit": fmean(case.lowest_payoff for case, _ in starts),
    }


def rare_loss(baselines: Mapping[str, float], units: int) -> float:
    """What one forfeit takes from a block's score, on average, which intervals allow for."""
    return (baselines["optimal"] - baselines["always-forfeit"]) / units


def depth_of(solver: Solver, lead: float = DEPTH_LEAD) -> int | None:
    """The length of the optimal first experiment: 0 if no test pays, None if it lacks the lead."""
    move = solver.appraise(solver.start).best_move
    if isinstance(move, str):
        return 0
    return len(move) if lead_of(solver) >= lead - solver.tolerance else None


def lead_of(solver: Solver) -> float:
    """How far optimal play beats all play with shorter experiments than its first. 0 if none."""
    start = solver.appraise(solver.start)
    if isinstance(start.best_move, str):
        return 0.0
    return start.value - value_within(solver, len(start.best_move) - 1)


def value_within(solver: Solver, length: int) -> float:
    """The value of the best play whose experiments have so many operations at most."""
    if not len(shorter := solver.experiments.shorter_than(length + 1)):
        return solver.appraise(solver.start).best_action_value
    return Solver(solver.machine, solver.configuration, shorter).appraise(solver.start).value
