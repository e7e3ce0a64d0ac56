"""The machines and payoff tables of deep environments."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dcf.tasks.machine.environment import Machine
from dcf.tasks.machine.experiments import Experiment
from dcf.tasks.machine.generators.plain import Dice

_TOPS = {"gauge": 2, "level": 5, "charge": 3}
_OWN_RULES = 2
_NOTE = (
    "Every `if` is read from the values as they stand before the operation, and only one branch "
    "is applied. After each operation, a value outside its range is clamped to the nearest end "
    "of the range: it never wraps around."
)

Rule = dict[str, Any]


def draw_deep_machine(dice: Dice, count: int, operations: list[str], length: int) -> Machine:
    """Each operation has a guarded rule and a default. A mechanism has two guarded of its own."""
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
    return Machine.model_validate(
        {"state": state, "reading": "gauge", "operations": operations, "limits": limits}
        | {"mechanisms": mechanisms, "rules_note": _NOTE}
    )


def _draw_effect(dice: Dice) -> dict[str, int]:
    moved = dice.shuffled(list(_TOPS))[:2]
    return {name: dice.pick([-1, 1] if name == "gauge" else [-2, -1, 1, 2]) for name in moved}


def _draw_guarded(dice: Dice, rivals: list[dict[str, int]]) -> Rule:
    """A rule that, where its guard holds, does something that none of `rivals` does."""
    while True:
        variable = dice.pick(list(_TOPS))
        values = list(range(_TOPS[variable] + 1))
        cut = dice.between(1, _TOPS[variable])
        when, effect = {variable: dice.pick([values[:cut], values[cut:]])}, _draw_effect(dice)
        if all(_outcomes(when, effect) != _outcomes(when, rival) for rival in rivals):
            return {"when": when, "add": effect}


def _outcomes(when: dict[str, list[int]], effect: dict[str, int]) -> list[int]:
    """After clamping, which can make unequal amounts do the same."""
    return [
        max(0, min(top, value + effect.get(name, 0)))
        for name, top in _TOPS.items()
        for value in when.get(name, range(top + 1))
    ]


ACTIONS = 8
PAYOFFS = (-90, 99)
_SETUP_COST, _OPERATION_COST = 8, 1

Whole = NDArray[np.int16]
"""Values fit even in hundredths of a point, and so do their differences."""


class Splits:
    """A machine's ways to split its mechanisms, by the length of the cheapest experiment."""

    def __init__(self, experiments: Sequence[Experiment]) -> None:
        width = max(len(each.groups) for each in experiments)
        groups = np.array([each.groups + (0,) * (width - len(each.groups)) for each in experiments])
        lengths = np.array([len(each.operations) for each in experiments])
        self.lengths = sorted(set(lengths.tolist()))
        self._groups = {n: groups[lengths == n].T for n in self.lengths}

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
            - point * (_SETUP_COST + _OPERATION_COST * length)
            for length, groups in self._groups.items()
        }


def configuration_of(machine: Machine, prior: Sequence[float], table: Whole) -> dict[str, Any]:
    """`table` is mechanism × action."""
    return {
        "prior": dict(zip(machine.mechanisms, prior, strict=True)),
        "cost": {"setup": _SETUP_COST, "per_operation": _OPERATION_COST},
        "payoffs": {
            f"PLAN_{chr(ord('A') + index)}": dict(zip(machine.mechanisms, row, strict=True))
            for index, row in enumerate(table.T.tolist())
        },
    }
