"""How many blocks a study needs, under the very rules that give its verdict."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri, ndtr, stdtrit

from dcf.analysis.verdicts import EQUIVALENCE_LEVEL
from dcf.protocol.schema import MAX_BLOCKS
from dcf.stats.intervals import Values

Goal = Literal["detect", "equivalence"]

_SHORTFALL_ALLOWED = 0.025
_QUANTILES = (np.arange(400) + 0.5) / 400


@dataclass(frozen=True)
class Design:
    sd: float
    """The standard deviation of a block's difference."""
    pilot_blocks: int | None
    """How many blocks `sd` was estimated from; None to take it as exact."""
    margin: float | None
    """None for a spend, which is never shown to be equivalent."""
    rare_loss: float | None
    most: ClassVar[int] = MAX_BLOCKS

    def power(self, goal: Goal, effect: float, blocks: int) -> float:
        """The chance of the verdict, averaged over the deviations that the pilot leaves open."""
        truths = self.sd / spread(self.pilot_blocks) if self.pilot_blocks else np.array([self.sd])
        error = truths[:, None] / np.sqrt(blocks)
        seen = error * spread(blocks)
        critical = stdtrit(blocks - 1, 0.975)
        if goal == "detect":
            return float(ndtr((abs(effect) - critical * seen) / error).mean())
        if self.rare_loss is None:
            half = stdtrit(blocks - 1, 0.95) * seen
        else:
            half = stdtrit(blocks - 1, (1 + EQUIVALENCE_LEVEL) / 2) * np.hypot(
                seen, self.rare_loss / blocks
            )
        room = np.maximum(0, (self.margin or 0) - half)
        return float((ndtr((room - effect) / error) - ndtr((-room - effect) / error)).mean())

    def blocks_for(self, goal: Goal, effect: float, power: float) -> int | None:
        """The blocks that come nearest to that power, or None if the limit on blocks is too few."""
        sizes = range(2, self.most + 1)
        index = bisect_left(sizes, True, key=lambda n: self.power(goal, effect, n) >= power)
        if index == len(sizes):
            return None
        enough = sizes[index]
        excess = self.power(goal, effect, enough) - power
        shortfall = power - self.power(goal, effect, enough - 1) if index else 1
        return enough - 1 if shortfall < min(excess, _SHORTFALL_ALLOWED) else enough

    def smallest_effect(self, blocks: int, power: float) -> float:
        return float(brentq(lambda e: self.power("detect", e, blocks) - power, 0, 1e6 * self.sd))


def spread(blocks: int) -> Values:
    """Equally likely ratios of a sample's standard deviation to the true one."""
    return np.asarray(np.sqrt(chdtri(blocks - 1, _QUANTILES) / (blocks - 1)), dtype=float)
