"""The cheapest experiment for each way to split the mechanisms.

Two operation sequences that leave every mechanism in the same state have the same future, so a
breadth-first search of the joint state visits far fewer nodes than there are sequences.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from dcf.errors import InputError
from dcf.tasks.machine.environment import Machine

MAX_MECHANISM_STEPS = 60_000
MAX_JOINT_STEPS = 3_000_000

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Experiment:
    operations: tuple[str, ...]
    groups: tuple[int, ...]
    """The mechanisms that share each reading, as bit masks in declared order."""
    readings: tuple[int, ...]
    """What each mechanism would show."""


def too_much_work(what: str, limit: int) -> InputError:
    return InputError(
        f"Solving this environment is past the limit of {limit:,} {what}. Lower its `limits`, "
        "narrow its variables' ranges, or use fewer mechanisms or operations."
    )


def cheapest_experiments(machine: Machine) -> tuple[Experiment, ...]:
    """One experiment for each split that any gives: shortest first, then in declared order."""
    return _search(machine.model_dump_json(include=set(Machine.model_fields)))


@lru_cache(maxsize=256)
def _search(rules: str) -> tuple[Experiment, ...]:
    """It takes the machine as JSON, so that a run, its agents and its analysis share one search."""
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
            raise too_much_work("joint-state steps", MAX_JOINT_STEPS)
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


MAX_SPLITS = 20_000
MAX_POSITION_SPLITS = 4_000_000


def _check_size(splits: int, machine: Machine) -> None:
    if splits > MAX_SPLITS:
        raise too_much_work("ways to split the mechanisms", MAX_SPLITS)
    # Only a later experiment is valued for every set of mechanisms.
    has_sequel = machine.limits.experiments_per_episode > 1
    if has_sequel and splits << len(machine.mechanisms) > MAX_POSITION_SPLITS:
        raise too_much_work("pairs of a split and a set of mechanisms", MAX_POSITION_SPLITS)


def _table(machine: Machine, mechanism: str) -> tuple[Indices, Indices]:
    """One mechanism's reachable states: each one's successors by operation, and its reading."""
    limit = MAX_MECHANISM_STEPS // len(machine.mechanisms)
    numbers = {machine.start: 0}
    successors: list[list[int]] = []
    for _ in range(machine.limits.operations_per_experiment):
        for state in list(numbers)[len(successors) :]:
            if len(successors) * len(machine.operations) > limit:
                raise too_much_work("steps of single mechanisms", MAX_MECHANISM_STEPS)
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
    """For each mechanism and node, the first mechanism that gives the same reading."""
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


def _path(node: int, origins: list[Indices], operations: tuple[str, ...]) -> tuple[str, ...]:
    path = []
    for level in reversed(origins):
        node, operation = divmod(int(level[node]), len(operations))
        path.append(operations[operation])
    return tuple(reversed(path))
