"""The payoff tables of deep environments, and the values of many tables at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dcf.tasks.machine.environment import Machine
from dcf.tasks.machine.experiments import Experiment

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
