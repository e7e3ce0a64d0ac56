"""The cheapest experiment for each way to split a machine's mechanisms, by an exact search."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dcf.errors import InputError
from dcf.tasks.machine.environment import Machine

MAX_MECHANISM_STEPS = 60_000
MAX_JOINT_STEPS = 3_000_000
MAX_SPLITS = 400_000
MAX_POSITION_SPLITS = 4_000_000

Indices = NDArray[np.integer[Any]]
Operations = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Experiments:
    """Experiments, shortest first and then in declared order. They are each array's last axis."""

    names: Operations
    paths: Indices
    """The number of each operation in turn, and then -1."""
    readings: Indices
    """What each mechanism would show."""
    groups: Indices
    """The mechanisms that share each reading, as bit masks, and then 0."""

    def __len__(self) -> int:
        return len(self.paths[0])

    @property
    def lengths(self) -> Indices:
        return np.asarray(np.count_nonzero(self.paths >= 0, axis=0))

    def operations(self, number: int) -> Operations:
        return tuple(self.names[n] for n in self.paths[:, number].tolist() if n >= 0)

    def shorter_than(self, length: int) -> "Experiments":
        kept = slice(np.count_nonzero(self.lengths < length))
        arrays = (each[:, kept] for each in (self.paths, self.readings, self.groups))
        return Experiments(self.names, *arrays)


def too_much_work(what: str, limit: int) -> InputError:
    return InputError(
        f"Solving this environment is past the limit of {limit:,} {what}. Lower its `limits`, "
        "narrow its variables' ranges, or use fewer mechanisms or operations."
    )


def cheapest_experiments(machine: Machine) -> Experiments:
    return _search(machine.model_dump_json(include=set(Machine.model_fields)))


@lru_cache(maxsize=64)
def _search(rules: str) -> Experiments:
    """A breadth-first search of the joint state of all the mechanisms.

    Two operation sequences that leave every mechanism in the same state have the same future, so
    there are far fewer nodes than sequences. The machine is given as JSON, so that a run, its
    agents and its analysis share one search.
    """
    machine = Machine.model_validate_json(rules)
    successors, readings = zip(
        *(state_table(machine, name) for name in machine.mechanisms), strict=True
    )
    width, longest = len(machine.operations), machine.limits.operations_per_experiment
    frontier = np.zeros((len(successors), 1), dtype=np.uint16)
    paths = np.full((longest, 1), -1, dtype=np.int8)
    states = _Seen([len(table) for table in readings])
    splits = _Seen(list(range(1, len(readings) + 1)))
    found, steps = [], 0
    for step in range(longest):
        steps += frontier.shape[1] * width * (5 if states.is_wide else 1)
        if steps > MAX_JOINT_STEPS:
            raise too_much_work("joint-state steps", MAX_JOINT_STEPS)
        reached = np.stack([t[row].ravel() for t, row in zip(successors, frontier, strict=True)])
        if not len(fresh := states.first_new(reached)):
            break
        frontier, paths = reached[:, fresh], paths[:, fresh // width]
        paths[step] = fresh % width
        shown = np.stack([t[row] for t, row in zip(readings, frontier, strict=True)])
        ranks = _ranks(shown)
        new = splits.first_new(ranks)
        _check_size(len(splits.keys), machine)
        found.append((paths[:, new], shown[:, new], ranks[:, new]))
    paths, shown, ranks = (np.hstack(each) for each in zip(*found, strict=True))
    return Experiments(machine.operations, paths, shown, groups_of(ranks))


def groups_of(ranks: Indices) -> Indices:
    """The bit mask of the mechanisms with each rank, from their ranks as mechanism × experiment."""
    groups = np.zeros((ranks.max() + 1, ranks.shape[1]), dtype=np.int32)
    for index, row in enumerate(ranks):
        groups[row, np.arange(len(row))] |= 1 << index
    return groups


class _Seen:
    """The columns that have come so far. `sizes` say how many values each row can take."""

    def __init__(self, sizes: list[int]) -> None:
        self._sizes, self.is_wide = sizes, math.prod(sizes) >= 2**63
        self.keys = self._keys(np.zeros((len(sizes), 0), dtype=np.uint16))

    def first_new(self, columns: Indices) -> Indices:
        """Where each column that is new first stands, in order."""
        keys, first = np.unique(self._keys(columns), return_index=True)
        before = np.searchsorted(self.keys, keys)
        is_new = before == np.searchsorted(self.keys, keys, "right")
        self.keys = np.insert(self.keys, before[is_new], keys[is_new])
        return np.sort(first[is_new])

    def _keys(self, columns: Indices) -> NDArray[Any]:
        """Each column as one mixed-radix number or, which sorts more slowly, as its bytes."""
        if self.is_wide:
            return np.ascontiguousarray(columns.T, np.uint16).view(f"V{2 * len(columns)}")[:, 0]
        keys = np.zeros(columns.shape[1], dtype=np.int64)
        for row, size in zip(columns, self._sizes, strict=True):
            keys = keys * size + row
        return keys


def _check_size(splits: int, machine: Machine) -> None:
    if splits > MAX_SPLITS:
        raise too_much_work("ways to split the mechanisms", MAX_SPLITS)
    # Only a later experiment is valued for every set of mechanisms.
    has_sequel = machine.limits.experiments_per_episode > 1
    if has_sequel and splits * 2 ** len(machine.mechanisms) > MAX_POSITION_SPLITS:
        raise too_much_work("pairs of a split and a set of mechanisms", MAX_POSITION_SPLITS)


def state_table(machine: Machine, mechanism: str) -> tuple[Indices, Indices]:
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
    readings = [machine.read(state) for state in numbers]
    narrowest = np.min_scalar_type(-1 - max(map(abs, readings)))
    return np.array(successors, np.uint16), np.array(readings, narrowest)


def _ranks(readings: Indices) -> Indices:
    """Each mechanism's reading, numbered in the order in which its column first has them."""
    ranks = np.zeros(readings.shape, dtype=np.uint8)
    for index in range(1, len(readings)):
        ranks[index] = ranks[:index].max(axis=0) + 1
        for earlier in range(index):
            np.copyto(ranks[index], ranks[earlier], where=readings[earlier] == readings[index])
    return ranks
