"""How large a sample must be, under the very rules that give its verdict."""

import math
from bisect import bisect_left
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from typing import Literal, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri, ndtr, ndtri, stdtrit

from dcf.stats.intervals import ONE_LOOK, ErrorRates, Values, rates_at_looks

Goal = Literal["detect", "equivalence"]

_SHORTFALL_ALLOWED = 0.025
_QUANTILES = (np.arange(400) + 0.5) / 400
_PATHS = 20_000


@dataclass(frozen=True)
class Design:
    """Paired differences that are judged by Student's interval."""

    sd: float
    """The standard deviation of one difference."""
    pilot_size: int | None
    """How many differences `sd` was estimated from; None to take it as exact."""
    margin: float | None
    rare_loss: float | None = None
    _: KW_ONLY
    looks: int = 1
    fewest: int = 2
    """The smallest sample that may be planned."""

    def power(self, goal: Goal, effect: float, size: int) -> float:
        """The chance of the verdict, averaged over the deviations that the pilot leaves open."""
        if self.looks > 1:
            return self._with_looks(goal, effect, size)[0]
        sds = self._true_sds(effect)
        needed, room = self._thresholds(effect, size, sds, _sd_ratios(size), ONE_LOOK)
        if goal == "detect":
            return float(ndtr((abs(effect) - needed) / (sds / np.sqrt(size))).mean())
        return _chance_within(room, effect, sds / np.sqrt(size))

    def share_played(self, goal: Goal, effect: float, size: int) -> float:
        """How much of the sample is played on average, before a look ends the study."""
        return self._with_looks(goal, effect, size)[1]

    def _thresholds(
        self, effect: float, size: int, sds: Values, ratios: Values, rates: ErrorRates
    ) -> tuple[Values, Values]:
        """The sizes beyond which an estimate shows a difference, and within which equivalence."""
        seen = sds / np.sqrt(size) * ratios
        rate = rates.equivalence if self.rare_loss is None else rates.guard
        half = stdtrit(size - 1, 1 - rate / 2) * np.hypot(seen, (self.rare_loss or 0) / size)
        return stdtrit(size - 1, 1 - rates.alpha / 2) * seen, (self.margin or 0) - half

    def _with_looks(self, goal: Goal, effect: float, size: int) -> tuple[float, float]:
        """The power and the share played, over fixed draws. Any firm verdict ends a study."""
        sds, group = np.resize(self._true_sds(effect), _PATHS), size / self.looks
        sums, squares = _paths(self.looks)
        going, reached, played = np.ones(_PATHS, bool), 0.0, 0.0
        for look, rates in enumerate(rates_at_looks(range(1, self.looks + 1)), 1):
            count = round(group * look)
            estimates = abs(effect) + sds * sums[look - 1] / np.sqrt(count)
            # Wilson and Hilferty's cube makes a chi-square of a normal draw.
            spread = 2 / (9 * (count - 1))
            ratios = np.maximum(0, 1 - spread + squares[look - 1] * np.sqrt(spread)) ** 1.5
            needed, room = self._thresholds(effect, count, sds, ratios, rates)
            shown = estimates > needed if goal == "detect" else np.abs(estimates) < room
            guard = stdtrit(count - 1, 1 - rates.alpha / 2) * (self.rare_loss or 0) / count
            ends = (np.abs(estimates) > np.hypot(needed, guard)) | (np.abs(estimates) < room)
            ends |= look == self.looks
            reached, played = reached + (going & ends & shown).mean(), played + going.mean()
            going &= ~ends
        return float(reached), float(played / self.looks)

    def size_for(self, goal: Goal, effect: float, power: float, most: int) -> int | None:
        """The size that comes nearest to that power, or None if `most` is too few."""
        sizes = range(self.fewest, most + 1)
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
        """The design with another number of passes. More of them remove only the `noise`."""
        noise = min(noise, self.sd**2 * pilot_passes)
        return replace(self, sd=math.sqrt(self.sd**2 + noise * (1 / passes - 1 / pilot_passes)))

    def _true_sds(self, effect: float) -> Values:
        """The equally likely values of the true standard deviation, as a column."""
        return (self.sd / (_sd_ratios(self.pilot_size) if self.pilot_size else np.ones(1)))[:, None]


@dataclass(frozen=True)
class PaddedDesign(Design):
    """Paired differences that are judged by the padded interval and the sign-flip test."""

    reach: float = 0
    """The most that one difference can be, or 0 if that is unknown."""
    step: float = 0
    """The least that one difference can be, short of zero, where scores are pass or fail."""

    def _true_sds(self, effect: float) -> Values:
        # An effect needs values that differ, however few the pilot had.
        least = abs(effect) * (self.step - abs(effect))
        return np.sqrt(np.maximum(super()._true_sds(effect) ** 2, least))

    def _thresholds(
        self, effect: float, size: int, sds: Values, ratios: Values, rates: ErrorRates
    ) -> tuple[Values, Values]:
        gain, tail = abs(effect), 1 - rates.alpha / 2
        padded = size + 2 if self.reach else size
        squares = (size - 1) * (sds * ratios) ** 2 + 2 * self.reach**2
        squares += gain**2 * size * (1 - size / padded)
        half = stdtrit(padded - 1, tail) * np.sqrt(squares * padded / (padded - 1)) / size
        # The sign-flip test is exact, so a little stricter. At 5% it needs six values that differ.
        flip = round(ndtri(tail), 3) * np.sqrt((sds**2 + gain**2) / size) + self.step / size
        needed = np.maximum(half, flip if 0.5 ** (size - 1) < rates.alpha else np.inf)
        return needed, (self.margin or 0) * padded / size - half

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


@cache
def _paths(looks: int) -> Values:
    """A standard normal value at each look of each study, for its estimate and its variance."""
    steps = np.random.RandomState(0).standard_normal((2, looks, _PATHS))
    return np.asarray(steps.cumsum(axis=1) / np.sqrt(np.arange(1, looks + 1))[:, None])


def _sd_ratios(size: int) -> Values:
    """Equally likely ratios of a sample's standard deviation to the true one."""
    return np.asarray(np.sqrt(chdtri(size - 1, _QUANTILES) / (size - 1)), dtype=float)
