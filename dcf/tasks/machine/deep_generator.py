"""Environments that need long experiments, from a seed, each certified by the solver.

The draws must never change. All searching is in whole numbers, so that no rounding can make a seed
give another table.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dcf.errors import InputError
from dcf.tasks.machine.environment import Environment, Machine
from dcf.tasks.machine.experiments import Experiments, cheapest_experiments
from dcf.tasks.machine.generator import OPERATIONS, Dice, environment_of, is_puzzle
from dcf.tasks.machine.solver import DEPTH_LEAD, depth_of, solve

_TOPS = {"gauge": 2, "level": 5, "charge": 3}
_OWN_RULES = 2
_NOTE = (
    "Every `if` is read from the values as they stand before the operation, and only one branch "
    "is applied. After each operation, a value outside its range is clamped to the nearest end "
    "of the range: it never wraps around."
)

ACTIONS = 8
_PAYOFFS = (-90, 99)
SETUP_COST, OPERATION_COST = 8, 1
_LEAD_OF_ACTING = 2
_WORTH_OF_KNOWING = (24, 27)
"""Points that the mechanism's name would add to acting at once. The range is the same at every
depth, or a strong action would give away that no test pays."""
_CANDIDATES, _PATIENCE = 48, 25
"""How many tables a step of the climb tries, and how many steps may bring no gain."""
_DEPTH_MACHINES, _DEALS = 100, 4
"""How many machines are tried for a depth, and how many deals for each configuration."""
_LEAD_MACHINES, _BATCHES, _DRAWS = 40, 64, 256
"""How many machines are tried for a lead, how many batches on each, and a batch's draws."""
_TRIAL_MACHINES, _HOPELESS = 12, 5
"""The search ends early if the best lead on so many machines is short by so many points."""
_PERCENT, _LEAST_PERCENT = 100, 4

Whole = NDArray[np.int16]
"""An array of whole numbers. Values fit even in hundredths of a point, as do differences."""


def draw_machine(dice: Dice, count: int, width: int, length: int) -> Machine:
    """A machine whose operations have a guarded rule and a default. Each mechanism varies two."""
    operations = dice.shuffled(OPERATIONS)[:width]
    defaults = {operation: _draw_effect(dice) for operation in operations}
    usual = {name: _draw_guarded(dice, [default]) for name, default in defaults.items()}
    mechanisms = {}
    for index in range(count):
        guarded = usual | {
            name: _draw_guarded(dice, [defaults[name], usual[name]["add"]])
            for name in dice.shuffled(operations)[:_OWN_RULES]
        }
        mechanisms[f"W{index}"] = {n: [guarded[n], {"add": defaults[n]}] for n in operations}
    state = {
        n: {"start": dice.between(1, top - 1), "min": 0, "max": top} for n, top in _TOPS.items()
    }
    limits = {"operations_per_experiment": length, "experiments_per_episode": 1}
    drawn = {"state": state, "operations": operations, "mechanisms": mechanisms}
    return Machine.model_validate(dict(drawn, reading="gauge", limits=limits, rules_note=_NOTE))


def _draw_effect(dice: Dice) -> dict[str, int]:
    moved = dice.shuffled(list(_TOPS))[:2]
    return {name: dice.pick([-1, 1] if name == "gauge" else [-2, -1, 1, 2]) for name in moved}


def _draw_guarded(dice: Dice, rivals: list[dict[str, int]]) -> dict[str, Any]:
    """A rule that, where its guard holds, does something that none of `rivals` does."""
    while True:
        variable = dice.pick(list(_TOPS))
        values = list(range(_TOPS[variable] + 1))
        cut = dice.between(1, _TOPS[variable])
        when, effect = {variable: dice.pick([values[:cut], values[cut:]])}, _draw_effect(dice)
        if all(_outcomes(when, effect) != _outcomes(when, rival) for rival in rivals):
            return {"when": when, "add": effect}


def _outcomes(when: dict[str, list[int]], effect: dict[str, int]) -> list[int]:
    """The values that an effect gives, after clamping, which can make unequal amounts agree."""
    return [
        max(0, min(top, value + effect.get(name, 0)))
        for name, top in _TOPS.items()
        for value in when.get(name, range(top + 1))
    ]


class _Splits:
    """A machine's ways to split its mechanisms, by the length of the cheapest experiment."""

    def __init__(self, experiments: Experiments) -> None:
        lengths = experiments.lengths
        self.lengths = np.unique(lengths).tolist()
        self._groups = {n: experiments.groups[:, lengths == n] for n in self.lengths}

    def values(self, tables: Whole, point: int) -> dict[int, Whole]:
        """The value of acting at once, under 0, and of the best experiment of each length.

        `tables` is mechanism × action × table. Each payoff is already multiplied by its
        mechanism's weight, and the weights sum to `point`.
        """
        totals = np.zeros((1, *tables.shape[1:]), dtype=np.int16)
        for payoffs in tables:
            totals = np.concatenate([totals, totals + payoffs])
        acting = totals.max(axis=1)
        return {0: acting[-1]} | {
            length: acting[groups].sum(axis=0, dtype=np.int16).max(axis=0)
            - point * (SETUP_COST + OPERATION_COST * length)
            for length, groups in self._groups.items()
        }


def configuration_of(machine: Machine, prior: Sequence[float], table: Whole) -> dict[str, Any]:
    """A configuration as it is written, from a table of mechanism × action."""
    return {
        "prior": dict(zip(machine.mechanisms, prior, strict=True)),
        "cost": {"setup": SETUP_COST, "per_operation": OPERATION_COST},
        "payoffs": {
            f"PLAN_{chr(ord('A') + index)}": dict(zip(machine.mechanisms, row, strict=True))
            for index, row in enumerate(table.T.tolist())
        },
    }


def configurations_of_depth(depth: int) -> dict[str, int]:
    return {f"depth-{depth}-{letter}": depth for letter in "abc"} | {"no-test-a": 0, "no-test-b": 0}


def generate_deep_environment(
    seed: int, depths: Mapping[str, int], mechanisms: int, operations: int, length: int
) -> Environment:
    """An environment with these configurations, each of its depth. At depth 0 no test pays."""
    depth = max(depths.values())
    dice = Dice(f"deep environment {seed} {depth} {mechanisms} {operations}")
    for _ in range(_DEPTH_MACHINES):
        machine = draw_machine(dice, mechanisms, operations, length)
        if drawn := _draw_configurations(dice, machine, depths):
            environment = environment_of(machine, f"deep-{depth}-{seed}", drawn).canonical()
            if {name: depth_of(solver) for name, solver in solve(environment).items()} == depths:
                return environment
    raise InputError(
        f"No environment of depth {depth} with {mechanisms} mechanisms, {operations} operations "
        f"and experiments of {length} could be certified. Leave out the sizes, or lower the depth."
    )


def _draw_configurations(
    dice: Dice, machine: Machine, depths: Mapping[str, int]
) -> dict[str, Any] | None:
    """Configurations with the same payoffs, so that only their arrangement says when to test."""
    experiments = cheapest_experiments(machine)
    if not is_puzzle(machine, experiments):
        return None
    count, splits = len(machine.mechanisms), _Splits(experiments)
    payoffs = [[dice.between(*_PAYOFFS) for _ in range(ACTIONS)] for _ in range(count)]
    drawn = {}
    # Tables in which no test pays are the hardest to find, so they rule a machine out first.
    for name, depth in sorted(depths.items(), key=lambda entry: entry[1]):
        table = _dealt(dice, splits, payoffs, depth)
        if table is None:
            return None
        drawn[name] = configuration_of(machine, [1 / count] * count, table)
    return {name: drawn[name] for name in depths}


def _dealt(dice: Dice, splits: _Splits, payoffs: list[list[int]], depth: int) -> Whole | None:
    """The payoffs as a table of mechanism × action that has this depth, if a climb finds one."""
    for _ in range(_DEALS):
        table = np.array([dice.shuffled(row) for row in payoffs], dtype=np.int16)
        if depth and depth not in splits.lengths:
            continue  # Each deal still rolls the dice, on which the later draws depend.
        gap, stalled = int(_gaps(splits, table[..., None], depth)[0]), 0
        while gap and stalled <= _PATIENCE:
            candidates = np.stack([_swapped(dice, table) for _ in range(_CANDIDATES)], axis=-1)
            gaps = _gaps(splits, candidates, depth).tolist()
            stalled = 0 if min(gaps) < gap else stalled + 1
            if min(gaps) <= gap:
                gap = min(gaps)
                table = candidates[..., gaps.index(gap)]
        if not gap:
            return table
    return None


def _gaps(splits: _Splits, tables: Whole, depth: int) -> Whole:
    """How far each table is from meeting every demand, or 0 if it does."""
    point = len(tables)  # Each mechanism has a weight of 1.
    values = splits.values(tables, point)
    if depth:
        to_beat = [value + point * DEPTH_LEAD for n, value in values.items() if n < depth]
        to_beat += [value for n, value in values.items() if n > depth]
    else:
        to_beat = [value + point * _LEAD_OF_ACTING for n, value in values.items() if n]
    lacking = np.max(to_beat, axis=0) + 1 - values[depth]
    knowing = tables.max(axis=1).sum(axis=0) - values[0]
    least, most = (point * worth for worth in _WORTH_OF_KNOWING)
    gaps: Whole = lacking.clip(min=0) + np.abs(knowing - knowing.clip(least, most))
    return gaps


def _swapped(dice: Dice, table: Whole) -> Whole:
    """A copy with payoffs swapped within a mechanism, which keeps the worth of knowing it."""
    table = table.copy()
    mechanisms, actions = table.shape
    for _ in range(dice.between(1, 2)):
        row = table[dice.between(0, mechanisms - 1)]
        first = dice.between(0, actions - 1)
        second = (first + dice.between(1, actions - 1)) % actions
        row[first], row[second] = row[second], row[first]
    return table


def generate_leading_environment(
    seed: int, depth: int, lead: int, mechanisms: int, operations: int, length: int
) -> Environment:
    """An environment whose best experiment has `depth` operations and leads by `lead` points.

    Payoffs are drawn and never adjusted. Adjusting can make the best split of the mechanisms stand
    out in the table, which gives a model a target.
    """
    dice = Dice(f"leading environment {seed} {depth} {mechanisms} {operations}")
    best = 0
    for tried in range(1, _LEAD_MACHINES + 1):
        machine = draw_machine(dice, mechanisms, operations, length).canonical()
        for percents, tables, leads in _batches(dice, machine, depth):
            best = max(best, int(leads.max()) // _PERCENT)
            for draw in np.flatnonzero(leads >= lead * _PERCENT):
                prior = [percent / _PERCENT for percent in percents[:, draw].tolist()]
                drawn = {f"depth-{depth}": configuration_of(machine, prior, tables[..., draw])}
                environment = environment_of(machine, _name(seed, depth, lead), drawn)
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
    """Whether an environment is named for these settings, and the solver confirms its lead."""
    depths = [depth_of(solver, lead) for solver in solve(environment).values()]
    return environment.name == _name(seed, depth, lead) and depths == [depth]


def _name(seed: int, depth: int, lead: int) -> str:
    return f"deep-{depth}-lead-{lead}-{seed}"


def _batches(dice: Dice, machine: Machine, depth: int) -> Iterator[tuple[Whole, Whole, Whole]]:
    """Priors in percent, payoffs, and leads in hundredths of a point. The last axis is the draw."""
    experiments, count = cheapest_experiments(machine), len(machine.mechanisms)
    splits = _Splits(experiments)
    if depth not in splits.lengths or not is_puzzle(machine, experiments):
        return
    for _ in range(_BATCHES):
        percents = _draw_percents(dice, count)
        tables = dice.array(*_PAYOFFS, (count, ACTIONS, _DRAWS))
        values = splits.values(tables * percents[:, None], _PERCENT)
        shorter = np.max([value for length, value in values.items() if length < depth], axis=0)
        is_optimal = values[depth] == np.max(list(values.values()), axis=0)
        is_unequal = percents.min(axis=0) < percents.max(axis=0)
        yield percents, tables, np.where(is_optimal & is_unequal, values[depth] - shorter, 0)


def _draw_percents(dice: Dice, count: int) -> Whole:
    """Priors in which each mechanism has the least share, and the rest is cut at random."""
    spare = _PERCENT - count * _LEAST_PERCENT
    cuts = np.sort(dice.array(0, spare, (count - 1, _DRAWS)), axis=0)
    return (_LEAST_PERCENT + np.diff(cuts, axis=0, prepend=0, append=spare)).astype(np.int16)
