"""The groups in which a run is played, with a look after each. Without `looks` there is one."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, takewhile

from dcf.episode.records import Case, Slot, Trajectory
from dcf.episode.task import Task
from dcf.protocol.schema import Protocol


@dataclass(frozen=True)
class Group:
    """Some blocks with all their cases, or some items with all their passes."""

    blocks: range
    cases: Collection[Case]
    conditions: int
    replicates: int
    """How many blocks, items or clusters it adds to the sample."""

    def __contains__(self, slot: Slot) -> bool:
        return slot.block in self.blocks and slot.case in self.cases

    @property
    def episodes(self) -> int:
        return len(self.blocks) * len(self.cases) * self.conditions


def groups_of(protocol: Protocol, task: Task) -> list[Group]:
    blocks, conditions = range(1, protocol.blocks + 1), len(protocol.conditions)
    if task.replicate == "block":
        # Blocks are drawn alike from the seed, so their own order is a random one.
        parts, cases = _cuts(len(blocks), protocol.looks), dict.fromkeys(task.cases)
        return [Group(blocks[a:b], cases, conditions, b - a) for a, b in parts]
    sampled = task.sampled_cases()
    return [
        Group(blocks, {case for cases in sampled[a:b] for case in cases}, conditions, b - a)
        for a, b in _cuts(len(sampled), protocol.looks)
    ]


def sizes_at_looks(groups: Iterable[Group]) -> tuple[int, ...]:
    return tuple(accumulate(group.replicates for group in groups))


def played_groups(groups: Sequence[Group], trajectories: Iterable[Trajectory]) -> list[Group]:
    """The groups before the first that lacks an episode."""
    slots = [each.slot for each in trajectories]
    return list(takewhile(lambda g: sum(slot in g for slot in slots) == g.episodes, groups))


def within(groups: Sequence[Group], trajectories: Iterable[Trajectory]) -> tuple[Trajectory, ...]:
    slots = ((each, each.slot) for each in trajectories)
    return tuple(each for each, slot in slots if any(slot in group for group in groups))


def _cuts(count: int, parts: int) -> Iterable[tuple[int, int]]:
    """Where each part starts and ends. Sizes differ by one at most, and the first is largest."""
    return pairwise(math.ceil(count * part / parts) for part in range(parts + 1))
