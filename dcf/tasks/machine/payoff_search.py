"""The search for payoffs of a given depth, with equal priors and one experiment an episode.

All arithmetic is in whole numbers, so that no rounding can make a seed give another table.
"""

from collections.abc import Sequence

import numpy as np

from dcf.tasks.machine.depth import DEPTH_LEAD
from dcf.tasks.machine.dice import Dice
from dcf.tasks.machine.experiments import Experiment
from dcf.tasks.machine.payoff_tables import Splits, Whole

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
