"""Environments of a given depth from a seed, each certified by the solver."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dcf.errors import InputError
from dcf.tasks.machine.baselines import DEPTH_LEAD, depth_of
from dcf.tasks.machine.environment import Environment, Machine
from dcf.tasks.machine.experiments import Experiment, cheapest_experiments
from dcf.tasks.machine.generators.deep_parts import (
    ACTIONS,
    PAYOFFS,
    Splits,
    Whole,
    configuration_of,
    draw_deep_machine,
)
from dcf.tasks.machine.generators.plain import OPERATIONS, Dice, is_puzzle
from dcf.tasks.machine.solver import solve

# All arithmetic is in whole numbers, so that no rounding can make a seed give another table.
_LEAD_OF_ACTING = 2
_WORTH_OF_KNOWING = (24, 27)
"""Points that the mechanism's name would add to acting at once. The range is the same at every
depth, or a strong action would give away that no test pays."""
_CANDIDATES, _PATIENCE = 48, 25


class PayoffSearch:
    """A table is mechanism × action. Values are in points times the number of mechanisms."""

    def __init__(self, experiments: Sequence[Experiment], mechanisms: int) -> None:
        self._mechanisms = mechanisms
        self._splits = Splits(experiments)

    def rearranged(self, dice: Dice, table: Whole, depth: int) -> Whole | None:
        """`table` with payoffs swapped until it has `depth`, if a climb finds such a table."""
        if depth and depth not in self._splits.lengths:
            return None
        gap, stalled = int(self._gaps(table[..., None], depth)[0]), 0
        while gap and stalled <= _PATIENCE:
            candidates = np.stack([_swapped(dice, table) for _ in range(_CANDIDATES)], axis=-1)
            gaps = self._gaps(candidates, depth).tolist()
            stalled = 0 if min(gaps) < gap else stalled + 1
            if min(gaps) <= gap:
                gap = min(gaps)
                table = candidates[..., gaps.index(gap)]
        return None if gap else table

    def _gaps(self, tables: Whole, depth: int) -> Whole:
        """How far each table is from all that it must meet. 0 is there."""
        point = self._mechanisms
        values = self._splits.values(tables, point)
        lead = point * (DEPTH_LEAD if depth else _LEAD_OF_ACTING)
        to_beat = [
            value + (lead if length < depth or not depth else 0)
            for length, value in values.items()
            if length != depth
        ]
        lacking = np.max(to_beat, axis=0) + 1 - values[depth]
        knowing = tables.max(axis=1).sum(axis=0) - values[0]
        least, most = (point * worth for worth in _WORTH_OF_KNOWING)
        gaps: Whole = lacking.clip(min=0) + np.abs(knowing - knowing.clip(least, most))
        return gaps


def _swapped(dice: Dice, table: Whole) -> Whole:
    """Swaps stay within a mechanism, so that what knowing it would be worth never changes."""
    table = table.copy()
    mechanisms, actions = table.shape
    for _ in range(dice.between(1, 2)):
        row = table[dice.between(0, mechanisms - 1)]
        first = dice.between(0, actions - 1)
        second = (first + dice.between(1, actions - 1)) % actions
        row[first], row[second] = row[second], row[first]
    return table


_MACHINES, _DEALS = 100, 4


def configurations_of_depth(depth: int) -> dict[str, int]:
    return {f"depth-{depth}-{letter}": depth for letter in "abc"} | {"no-test-a": 0, "no-test-b": 0}


def generate_deep_environment(
    seed: int, depths: Mapping[str, int], mechanisms: int, operations: int, length: int
) -> Environment:
    """`depths` has each configuration's name and depth, with 0 where no test is to pay."""
    deepest = max(depths.values())
    dice = Dice(f"deep environment {seed} {deepest} {mechanisms} {operations}")
    for _ in range(_MACHINES):
        names = dice.shuffled(OPERATIONS)[:operations]
        machine = draw_deep_machine(dice, mechanisms, names, length)
        if drawn := _draw_configurations(dice, machine, depths):
            header = {"format": 1, "name": f"deep-{deepest}-{seed}", "configurations": drawn}
            environment = Environment.model_validate(machine.model_dump() | header).canonical()
            if {name: depth_of(solver) for name, solver in solve(environment).items()} == depths:
                return environment
    raise InputError(
        f"No environment of depth {deepest} with {mechanisms} mechanisms, {operations} operations "
        f"and experiments of {length} could be certified. Leave out the sizes, or lower the depth."
    )


def _draw_configurations(
    dice: Dice, machine: Machine, depths: Mapping[str, int]
) -> dict[str, Any] | None:
    """All are dealt the same payoffs, so that only their arrangement says whether to test."""
    experiments = cheapest_experiments(machine)
    if not is_puzzle(machine, experiments):
        return None
    count = len(machine.mechanisms)
    search = PayoffSearch(experiments, count)
    payoffs = [[dice.between(*PAYOFFS) for _ in range(ACTIONS)] for _ in range(count)]
    drawn = {}
    # Those where no test pays are the hardest to find, so they are the first to rule a machine out.
    for name, depth in sorted(depths.items(), key=lambda entry: entry[1]):
        tables = (_deal(dice, search, payoffs, depth) for _ in range(_DEALS))
        if (table := next((each for each in tables if each is not None), None)) is None:
            return None
        drawn[name] = configuration_of(machine, [1 / count] * count, table)
    return {name: drawn[name] for name in depths}


def _deal(dice: Dice, search: PayoffSearch, payoffs: list[list[int]], depth: int) -> Whole | None:
    dealt = np.array([dice.shuffled(row) for row in payoffs], dtype=np.int16)
    return search.rearranged(dice, dealt, depth)
