"""The exact solver: the cheapest experiments, each decision's value, and the baselines."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from dcf.errors import InputError
from dcf.tasks.machine.environment import Configuration, Environment, Machine

MAX_MECHANISM_STEPS = 60_000
MAX_JOINT_STEPS = 3_000_000
MAX_SPLITS = 20_000
MAX_POSITION_SPLITS = 4_000_000
MAX_VALUE_STEPS = 400_000_000

K = TypeVar("K")
Indices = NDArray[np.intp]
Operations = tuple[str, ...]
DEPTH_LEAD = 5
"""Points by which optimal play must beat all play with shorter experiments."""
MAX_DEPTH = 9


@dataclass(frozen=True)
class Experiment:
    operations: Operations
    groups: tuple[int, ...]
    """The mechanisms that share each reading, as bit masks in declared order."""
    readings: tuple[int, ...]
    """What each mechanism would show."""


def _too_much_work(what: str, limit: int) -> InputError:
    return InputError(
        f"Solving this environment is past the limit of {limit:,} {what}. Lower its `limits`, "
        "narrow its variables' ranges, or use fewer mechanisms or operations."
    )


def cheapest_experiments(machine: Machine) -> tuple[Experiment, ...]:
    """One experiment for each split that any gives: shortest first, then in declared order."""
    return _search(machine.model_dump_json(include=set(Machine.model_fields)))


@lru_cache(maxsize=256)
def _search(rules: str) -> tuple[Experiment, ...]:
    """A breadth-first search of the joint state of all the mechanisms.

    Two operation sequences that leave every mechanism in the same state have the same future, so
    there are far fewer nodes than sequences. The machine is given as JSON, so that a run, its
    agents and its analysis share one search.
    """
    machine = Machine.model_validate_json(rules)
    successors, readings = zip(*(_table(machine, name) for name in machine.mechanisms), strict=True)
    width = len(machine.operations)
    frontier = np.zeros((len(successors), 1), dtype=np.intp)
    sizes = [len(table) for table in readings]
    seen = _keys(frontier, sizes)[:0]
    origins: list[Indices] = []
    found: dict[int, Experiment] = {}
    steps = 0
    for _ in range(machine.limits.operations_per_experiment):
        # Keys too wide for a machine word sort many times more slowly.
        steps += frontier.shape[1] * width * (10 if seen.dtype == object else 1)
        if steps > MAX_JOINT_STEPS:
            raise _too_much_work("joint-state steps", MAX_JOINT_STEPS)
        reached = np.stack([t[row].ravel() for t, row in zip(successors, frontier, strict=True)])
        keys, first = np.unique(_keys(reached, sizes), return_index=True)
        fresh = ~_is_in(keys, seen)
        if not fresh.any():
            break
        seen = np.sort(np.concatenate([seen, keys[fresh]]), kind="stable")
        origins.append(np.sort(first[fresh]))
        frontier = reached[:, origins[-1]]
        shown = np.stack([t[row] for t, row in zip(readings, frontier, strict=True)])
        leaders = _leaders(shown)
        splits, nodes = np.unique(_keys(leaders, list(range(1, len(sizes) + 1))), return_index=True)
        for node, split in sorted(zip(nodes.tolist(), splits.tolist(), strict=True)):
            if split not in found:
                _check_size(len(found) + 1, machine)
                path = _path(node, origins, machine.operations)
                groups = _groups(leaders[:, node].tolist())
                found[split] = Experiment(path, groups, tuple(shown[:, node].tolist()))
    return tuple(found.values())


def _check_size(splits: int, machine: Machine) -> None:
    if splits > MAX_SPLITS:
        raise _too_much_work("ways to split the mechanisms", MAX_SPLITS)
    # Only a later experiment is valued for every set of mechanisms.
    has_sequel = machine.limits.experiments_per_episode > 1
    if has_sequel and splits * 2 ** len(machine.mechanisms) > MAX_POSITION_SPLITS:
        raise _too_much_work("pairs of a split and a set of mechanisms", MAX_POSITION_SPLITS)


def _table(machine: Machine, mechanism: str) -> tuple[Indices, Indices]:
    """One mechanism's reachable states: each one's successors by operation, and its reading."""
    limit = MAX_MECHANISM_STEPS // len(machine.mechanisms)
    numbers = {machine.start: 0}
    successors: list[list[int]] = []
    for _ in range(machine.limits.operations_per_experiment):
        for state in list(numbers)[len(successors) :]:
            if len(successors) * len(machine.operations) > limit:
                raise _too_much_work("steps of single mechanisms", MAX_MECHANISM_STEPS)
            following = (machine.after(mechanism, state, name) for name in machine.operations)
            successors.append([numbers.setdefault(after, len(numbers)) for after in following])
    return np.array(successors), np.array([machine.read(state) for state in numbers])


def _keys(digits: Indices, sizes: list[int]) -> NDArray[np.int64]:
    """Each column as one mixed-radix number."""
    keys = np.zeros(digits.shape[1], dtype=np.int64 if math.prod(sizes) < 2**63 else object)
    for row, size in zip(digits, sizes, strict=True):
        keys = keys * size + row
    return keys


def _is_in(keys: NDArray[np.int64], ordered: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.searchsorted(ordered, keys, "right") > np.searchsorted(ordered, keys, "left")


def _leaders(readings: Indices) -> Indices:
    """The first mechanism that gives the same reading, for each mechanism and node."""
    leaders = np.empty_like(readings)
    for index, row in enumerate(readings):
        leaders[index] = index
        for earlier in reversed(range(index)):
            leaders[index][readings[earlier] == row] = earlier
    return leaders


def _groups(leaders: list[int]) -> tuple[int, ...]:
    masks = dict.fromkeys(leaders, 0)
    for index, leader in enumerate(leaders):
        masks[leader] |= 1 << index
    return tuple(masks.values())


def _path(node: int, origins: list[Indices], operations: Operations) -> Operations:
    path = []
    for level in reversed(origins):
        node, operation = divmod(int(level[node]), len(operations))
        path.append(operations[operation])
    return tuple(reversed(path))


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
    """The exact values of one configuration, by dynamic programming over sets of mechanisms."""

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
            self._appraisals[position] = Appraisal(
                actions=actions,
                tests=tests,
                best_action=action,
                best_test=test,
                should_test=test is not None and tests[test] > actions[action] + self.tolerance,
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
    if steps_a_set * 2 ** len(environment.mechanisms) > MAX_VALUE_STEPS:
        raise _too_much_work("value updates", MAX_VALUE_STEPS)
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
    shorter = tuple(e for e in solver.experiments if len(e.operations) < len(start.best_move))
    if not shorter:
        return start.value - start.best_action_value
    limited = Solver(solver.machine, solver.configuration, shorter)
    return start.value - limited.appraise(solver.start).value
