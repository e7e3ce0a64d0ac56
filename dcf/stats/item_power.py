"""How many items and passes a study needs, under the rules that give a verdict over items."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, stdtrit

from dcf.stats.intervals import Values
from dcf.stats.power import Design, Goal, spread

MOST_ITEMS = 100_000


@dataclass(frozen=True)
class ItemDesign(Design):
    """Its blocks are items, or clusters of them."""

    reach: float = 0
    """The most that one item's difference can be, or 0 if that is unknown."""
    step: float = 0
    """The least that it can be, short of zero, where scores are pass or fail."""
    most: ClassVar[int] = MOST_ITEMS

    def power(self, goal: Goal, effect: float, blocks: int) -> float:
        size = abs(effect)
        truths = self.sd / spread(self.pilot_blocks) if self.pilot_blocks else np.array([self.sd])
        # An effect needs items that differ, however few the pilot had.
        truths = np.sqrt(np.maximum(truths**2, size * (self.step - size)))[:, None]
        error, padded = truths / np.sqrt(blocks), blocks + 2 * bool(self.reach)
        squares = (blocks - 1) * (truths * spread(blocks)) ** 2 + 2 * self.reach**2
        squares += size**2 * blocks * (1 - blocks / padded)
        half = stdtrit(padded - 1, 0.975) * np.sqrt(squares * padded / (padded - 1)) / blocks
        if goal == "detect":
            # The sign-flip test needs six items that differ, and is exact, so a little stricter.
            flip = 1.96 * np.sqrt((truths**2 + size**2) / blocks) + self.step / blocks
            chances = ndtr((size - np.maximum(half, flip)) / error)
            return float(chances.mean()) if blocks >= 6 else 0.0
        room = np.maximum(0, (self.margin or 0) * padded / blocks - half)
        return float((ndtr((room - effect) / error) - ndtr((-room - effect) / error)).mean())

    def smallest_effect(self, blocks: int, power: float) -> float:
        most = self.reach or 1e6 * self.sd
        return float(brentq(lambda size: self.power("detect", size, blocks) - power, 0, most))

    def with_passes(self, passes: int, pilot_passes: int, noise: float) -> "ItemDesign":
        """`noise` is the variance between passes of one item: all that more passes can remove."""
        noise = min(noise, self.sd**2 * pilot_passes)
        variance = self.sd**2 + noise * (1 / passes - 1 / pilot_passes)
        return replace(self, sd=math.sqrt(variance), step=self.step * pilot_passes / passes)


def pass_noise(scores: Mapping[str, Values], weights: Mapping[str, float]) -> float | None:
    """The contrast's variance between passes. Each condition's scores are item × pass."""
    differences = np.sum([weight * scores[name] for name, weight in weights.items()], axis=0)
    if differences.shape[1] < 2 or np.isnan(differences).any():
        return None
    return float(differences.var(axis=1, ddof=1).mean())


def passes_to_try(pilot_passes: int, noise: float | None) -> Iterator[int]:
    """The pilot's own come first. One pass cannot show what more would add."""
    yield pilot_passes
    if noise is not None:
        yield from sorted({1, 2, 4, 8} - {pilot_passes})
