"""How large a sample must be, under the very rules that give its verdict."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri, ndtr, stdtrit

from dcf.stats.intervals import EQUIVALENCE_LEVEL, Values

Goal = Literal["detect", "equivalence"]

_SHORTFALL_ALLOWED = 0.025
_QUANTILES = (np.arange(400) + 0.5) / 400


@dataclass(frozen=True)
class Design:
    """Paired differences that are judged by Student's interval."""

    sd: float
    """The standard deviation of one difference."""
    pilot_size: int | None
    """How many differences `sd` was estimated from; None to take it as exact."""
    margin: float | None
    rare_loss: float | None = None

    def power(self, goal: Goal, effect: float, size: int) -> float:
        """The chance of the verdict, averaged over the deviations that the pilot leaves open."""
        error = self._true_sds() / np.sqrt(size)
        seen = error * _sd_ratios(size)
        if goal == "detect":
            return float(ndtr((abs(effect) - stdtrit(size - 1, 0.975) * seen) / error).mean())
        level = 0.95 if self.rare_loss is None else (1 + EQUIVALENCE_LEVEL) / 2
        half = stdtrit(size - 1, level) * np.hypot(seen, (self.rare_loss or 0) / size)
        return _chance_within((self.margin or 0) - half, effect, error)

    def size_for(self, goal: Goal, effect: float, power: float, most: int) -> int | None:
        """The size that comes nearest to that power, or None if `most` is too few."""
        sizes = range(2, most + 1)
        index = bisect_left(sizes, True, key=lambda n: self.power(goal, effect, n) >= power)
        if index == len(sizes):
            return None
        enough = sizes[index]
        excess = self.power(goal, effect, enough) - power
        shortfall = power - self.power(goal, effect, enough - 1) if index else 1
        return enough - 1 if shortfall < min(excess, _SHORTFALL_ALLOWED) else enough

    @property
    def largest_effect(self) -> float:
        return 1e6 * self.sd

    def smallest_effect(self, size: int, power: float) -> float:
        most = self.largest_effect
        return float(brentq(lambda effect: self.power("detect", effect, size) - power, 0, most))

    def with_passes(self, passes: int, pilot_passes: int, noise: float) -> Self:
        """Each difference is a mean over passes. More of them remove only the variance `noise`."""
        noise = min(noise, self.sd**2 * pilot_passes)
        return replace(self, sd=math.sqrt(self.sd**2 + noise * (1 / passes - 1 / pilot_passes)))

    def _true_sds(self) -> Values:
        """A column of equally likely values."""
        return (self.sd / (_sd_ratios(self.pilot_size) if self.pilot_size else np.ones(1)))[:, None]


@dataclass(frozen=True)
class PaddedDesign(Design):
    """Paired differences that are judged by the padded interval and the sign-flip test."""

    reach: float = 0
    """The most that one difference can be, or 0 if that is unknown."""
    step: float = 0
    """The least that it can be, short of zero, where scores are pass or fail."""

    def power(self, goal: Goal, effect: float, size: int) -> float:
        gain = abs(effect)
        # An effect needs values that differ, however few the pilot had.
        sds = np.sqrt(np.maximum(self._true_sds() ** 2, gain * (self.step - gain)))
        error, padded = sds / np.sqrt(size), size + 2 * bool(self.reach)
        squares = (size - 1) * (sds * _sd_ratios(size)) ** 2 + 2 * self.reach**2
        squares += gain**2 * size * (1 - size / padded)
        half = stdtrit(padded - 1, 0.975) * np.sqrt(squares * padded / (padded - 1)) / size
        if goal == "equivalence":
            return _chance_within((self.margin or 0) * padded / size - half, effect, error)
        # The sign-flip test needs six values that differ, and is exact, so a little stricter.
        flip = 1.96 * np.sqrt((sds**2 + gain**2) / size) + self.step / size
        return float(ndtr((gain - np.maximum(half, flip)) / error).mean()) if size >= 6 else 0.0

    @property
    def largest_effect(self) -> float:
        return self.reach or super().largest_effect

    def with_passes(self, passes: int, pilot_passes: int, noise: float) -> Self:
        design = super().with_passes(passes, pilot_passes, noise)
        return replace(design, step=self.step * pilot_passes / passes)


def _chance_within(room: Values, effect: float, error: Values) -> float:
    """The chance that the estimate is within `room` of zero."""
    room = np.maximum(0, room)
    return float((ndtr((room - effect) / error) - ndtr((-room - effect) / error)).mean())


def _sd_ratios(size: int) -> Values:
    """Equally likely ratios of a sample's standard deviation to the true one."""
    return np.asarray(np.sqrt(chdtri(size - 1, _QUANTILES) / (size - 1)), dtype=float)
