"""Environments whose payoffs are drawn and never adjusted, and kept if a long experiment leads.

Adjusting payoffs can make the best split of the mechanisms stand out in the table, which gives a
model a target. The search is in whole numbers, so a seed gives the same table everywhere.
"""

from collections.abc import Iterator

import numpy as np

from dcf.errors import InputError
from dcf.tasks.machine.baselines import depth_of
from dcf.tasks.machine.environment import Environment, Machine
from dcf.tasks.machine.experiments import cheapest_experiments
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

_PERCENT, _LEAST_PERCENT = 100, 4
_MACHINES, _BATCHES, _DRAWS = 40, 64, 256
"""How many machines are tried, how many batches on each, and how many draws a batch holds."""
_TRIAL_MACHINES, _HOPELESS = 12, 5
"""The search ends early if the best lead on so many machines is short by so many points."""


def generate_leading_environment(
    seed: int, depth: int, lead: int, mechanisms: int, operations: int, length: int
) -> Environment:
    """Its optimal experiment has `depth` operations, and leads all shorter play by `lead`."""
    dice = Dice(f"leading environment {seed} {depth} {mechanisms} {operations}")
    best = 0
    for tried in range(1, _MACHINES + 1):
        names = dice.shuffled(OPERATIONS)[:operations]
        machine = draw_deep_machine(dice, mechanisms, names, length).canonical()
        for percents, tables, leads in _batches(dice, machine, depth):
            best = max(best, int(leads.max()) // _PERCENT)
            for draw in np.flatnonzero(leads >= lead * _PERCENT):
                prior = [percent / _PERCENT for percent in percents[:, draw].tolist()]
                drawn = {f"depth-{depth}": configuration_of(machine, prior, tables[..., draw])}
                header = {"format": 1, "name": _name(seed, depth, lead), "configurations": drawn}
                environment = Environment.model_validate(machine.model_dump() | header)
                if is_certified(environment, seed, depth, lead):
                    return environment
        if tried >= _TRIAL_MACHINES and best < lead - _HOPELESS:
            break
    cure = f"Ask for a lead of {best} or less" if best else "Lower the depth"
    raise InputError(
        f"No draw had a lead of {lead} at depth {depth}, on {tried} machines with {mechanisms} "
        f"mechanisms, {operations} operations and experiments of {length}. "
        f"{cure}, or try other sizes."
    )


def is_certified(environment: Environment, seed: int, depth: int, lead: int) -> bool:
    """Whether it is named for these settings, and the exact solver confirms its lead."""
    depths = [depth_of(solver, lead) for solver in solve(environment).values()]
    return environment.name == _name(seed, depth, lead) and depths == [depth]


def _name(seed: int, depth: int, lead: int) -> str:
    return f"deep-{depth}-lead-{lead}-{seed}"


def _batches(dice: Dice, machine: Machine, depth: int) -> Iterator[tuple[Whole, Whole, Whole]]:
    """Priors in percent, payoffs, and leads in hundredths of a point. The last axis is the draw."""
    experiments, count = cheapest_experiments(machine), len(machine.mechanisms)
    splits = Splits(experiments)
    if depth not in splits.lengths or not is_puzzle(machine, experiments):
        return
    for _ in range(_BATCHES):
        percents = _draw_percents(dice, count)
        tables = dice.array(*PAYOFFS, (count, ACTIONS, _DRAWS))
        values = splits.values(tables * percents[:, None], _PERCENT)
        shorter = np.max([value for length, value in values.items() if length < depth], axis=0)
        is_optimal = values[depth] == np.max(list(values.values()), axis=0)
        is_unequal = percents.min(axis=0) < percents.max(axis=0)
        yield percents, tables, np.where(is_optimal & is_unequal, values[depth] - shorter, 0)


def _draw_percents(dice: Dice, count: int) -> Whole:
    """Each mechanism gets the least share, and the rest is cut at random places."""
    spare = _PERCENT - count * _LEAST_PERCENT
    cuts = np.sort(dice.array(0, spare, (count - 1, _DRAWS)), axis=0)
    return (_LEAST_PERCENT + np.diff(cuts, axis=0, prepend=0, append=spare)).astype(np.int16)
