"""How large a sample must be, by judging simulated studies as a real one is judged."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy.optimize import brentq

from dcf.stats.intervals import Evidence, Interval, Values, WorstCase
from dcf.stats.looks import alphas_at_looks
from dcf.stats.resampling import varies
from dcf.stats.runs import RunSpread

Goal = Literal["detect", "equivalence"]

_STUDIES = 10_000
_BANDS = 12
_FEWEST_FOR_A_SHAPE = 20


@dataclass(frozen=True)
class Runs:
    """The whole runs of a plan, each of which is a pass."""

    counts: tuple[int, ...]
    """As in a RunSpread."""
    noise: float
    """The variance between the passes of an item, averaged over them."""
    shift: float
    """The variance that more items do not remove, averaged over the runs."""


@dataclass(frozen=True, kw_only=True)
class Design:
    """The paired differences of a study that is yet to be played."""

    sd: float
    """The standard deviation of one difference."""
    worst: WorstCase
    margin: float | None
    best: float
    """The most favourable effect that is possible, which is negative where lower is better."""
    extremes_at: Callable[[float], Interval | None] | None = None
    """The worst case's extremes at an effect, where they grow with it."""
    pilot_size: int | None = None
    """How many differences `sd` was estimated from; None to take it as exact."""
    pilot: tuple[float, ...] = ()
    """The pilot's differences, whose shape the plan keeps."""
    step: float = 0
    """The size of every difference that is not zero, if they have just one."""
    family: int = 1
    rivals: int = 1
    """At equal spend, the controls that the verdict must hold against, each as if on its own."""
    runs: Runs | None = None
    looks: int = 1
    fewest: int = 2
    """The smallest sample that may be planned."""

    def power(self, goal: Goal, effect: float, size: int) -> float:
        """The chance of the verdict, averaged over the deviations that the pilot leaves open."""
        return self._simulated(goal, effect, size)[0]

    def share_played(self, goal: Goal, effect: float, size: int) -> float:
        """How much of the sample is played on average, before a look ends the study."""
        return self._simulated(goal, effect, size)[1]

    def size_for(self, goal: Goal, effect: float, power: float, most: int) -> int | None:
        """A size with that power, within 1% of the least, or None if `most` is too few."""
        steps = math.ceil(100 * math.log(most / self.fewest)) + 1
        sizes = np.unique(np.geomspace(self.fewest, most, steps).round()).astype(int).tolist()
        index = bisect_left(sizes, _surely(power), key=lambda n: self.power(goal, effect, n))
        return sizes[index] if index < len(sizes) else None

    def smallest_effect(self, size: int, power: float) -> float | None:
        """The size of the smallest gain that is found with that power, if any is."""

        def excess(share: float) -> float:
            return self.power("detect", share * self.best, size) - _surely(power)

        return abs(self.best * brentq(excess, 0, 1, rtol=1e-3)) if excess(1) >= 0 else None

    def with_passes(self, passes: int, pilot_passes: int, noise: float, are_evidence: bool) -> Self:
        """The design with another number of passes. More of them remove only the `noise`."""
        noise, ratio = min(noise, self.sd**2 * pilot_passes), pilot_passes / passes
        runs = None
        if self.runs and passes > 1:
            counts = (passes,) * len(self.runs.counts)
            runs = Runs(counts, self.runs.noise * ratio, self.runs.shift * ratio)
        return replace(
            self,
            sd=math.sqrt(self.sd**2 + noise * (1 / passes - 1 / pilot_passes)),
            worst=replace(self.worst, chances=self.worst.chances / (ratio if are_evidence else 1)),
            runs=runs,
        )

    def _simulated(self, goal: Goal, effect: float, size: int) -> tuple[float, float]:
        """The power and the share played. Any verdict ends a study."""
        sizes = [math.ceil(size * look / self.looks) for look in range(1, self.looks + 1)]
        going, reached, played = np.ones(_STUDIES, bool), 0.0, 0.0
        looks = zip(self._evidence(effect, sizes), alphas_at_looks(sizes), strict=True)
        for evidence, alpha in looks:
            low, high = evidence.ends(alpha / self.family)
            is_within = np.maximum(-low, high) < (self.margin or 0)
            is_found = low > 0 if effect > 0 else high < 0
            reached += (going & (is_found if goal == "detect" else is_within)).mean()
            played += going.mean() / self.looks
            going &= (low <= 0) & (high >= 0) & ~is_within
        return float(reached**self.rivals), float(played)

    def _evidence(self, effect: float, sizes: list[int]) -> Iterator[Evidence]:
        """Each study at each look. Only how often each value came up is drawn, at any size."""
        dice = np.random.default_rng(0)
        sds = np.full((_STUDIES, 1), self.sd)
        if self.pilot_size:
            sds /= np.sqrt(dice.chisquare(self.pilot_size - 1, sds.shape) / (self.pilot_size - 1))
        values, chances = self._distribution(effect, sds)
        worst = self.worst
        if self.extremes_at:
            worst = replace(worst, extremes=self.extremes_at(effect))
        counts = np.zeros((_STUDIES, chances.shape[-1]))
        for before, size in zip((0, *sizes), sizes, strict=False):
            counts += dice.multinomial(size - before, chances, _STUDIES)
            mean = (counts * values).sum(axis=1) / size
            deviations, spread = values - mean[:, None], None
            squares = counts * deviations * deviations
            if runs := self.runs:
                mean += dice.normal(0, math.sqrt(runs.shift), _STUDIES)
                parts = [dice.chisquare(k - 1, _STUDIES) / (k - 1) for k in runs.counts]
                each = (runs.shift + runs.noise / size) / len(parts)
                spread = RunSpread(runs.counts, each * np.array(parts), runs.noise / size)
            cubes = (squares * deviations).sum(axis=1)
            yield Evidence(size, mean, squares.sum(axis=1), cubes, worst, spread)

    def _distribution(self, effect: float, sds: Values) -> tuple[Values, Values]:
        """The values that a difference can take in each study, and their chances."""
        if step := self.step:
            # An effect needs items that differ, however few the pilot had.
            gain = np.clip(effect / step, -1, 1)
            differ = np.clip((sds / step) ** 2 + gain**2, abs(gain), 1)
            chances = np.hstack([(differ - gain) / 2, (differ + gain) / 2, 1 - differ])
            return np.array([-step, step, 0]), chances
        points, chances = np.polynomial.hermite_e.hermegauss(_BANDS)
        if len(self.pilot) >= _FEWEST_FOR_A_SHAPE and varies(np.array(self.pilot)):
            counts, edges = np.histogram(self.pilot, _BANDS)
            sums = np.histogram(self.pilot, edges, weights=self.pilot)[0]
            points, chances = sums / np.maximum(1, counts), counts.astype(float)
        chances /= chances.sum()
        points -= chances @ points
        return effect + sds * points / np.sqrt(chances @ points**2), chances


def _surely(power: float) -> float:
    """The target, raised by two standard errors of the simulation."""
    return power + 2 * math.sqrt(power * (1 - power) / _STUDIES)
