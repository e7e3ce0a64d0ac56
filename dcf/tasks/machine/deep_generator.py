"""Environments of a given depth from a seed, each certified by the solver."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dcf.errors import InputError
from dcf.tasks.machine.deep_machine import draw_deep_machine
from dcf.tasks.machine.depth import depth_of
from dcf.tasks.machine.dice import Dice
from dcf.tasks.machine.environment import Environment, Machine
from dcf.tasks.machine.experiments import cheapest_experiments
from dcf.tasks.machine.generator import OPERATIONS, is_puzzle
from dcf.tasks.machine.payoff_search import PayoffSearch
from dcf.tasks.machine.payoff_tables import ACTIONS, PAYOFFS, Whole, configuration_of
from dcf.tasks.machine.solver import solve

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
