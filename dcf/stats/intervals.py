"""The one interval for a mean, from which every verdict, gate and p-value follows."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from dcf.stats.runs import RunSpread

# scipy.stats takes a second to import, which every run would pay. So this package takes its
# distributions from scipy.special, and tests hold it to scipy.stats.
Values = NDArray[np.float64]
Interval = tuple[float, float]
Ends = Callable[[float], Interval]
"""An interval, as a function of its error rate."""
Figure = Any
"""A number, or an array with a number for each of many simulated studies."""

ALPHA = 0.05
_SMALLEST_P = 1e-150
"""With one degree of freedom, the square of t would overflow at a smaller error rate."""
_P_STEPS = 2**46


@dataclass(frozen=True)
class WorstCase:
    """What a sample may have missed."""

    extremes: Interval | None = None
    """The least and the most that an unseen value could be."""
    loss: float = 0
    """How much further from the mean it could lie, on either side."""
    chances: float = 1
    """How many chances to show itself one replicate gives it."""

    def moves(self, mean: Figure, count: int) -> tuple[Figure, Figure]:
        """How far one such case would move the mean of `count` replicates, down and up."""
        low, high = self.extremes or (mean, mean)
        down, up = np.maximum(0, mean - low), np.maximum(0, high - mean)
        chances = count * self.chances
        return (down + self.loss) / chances, (up + self.loss) / chances


@dataclass(frozen=True)
class Evidence:
    """What two replicates or more say of their mean."""

    count: int
    mean: Figure
    squares: Figure
    cubes: Figure
    """The sums of the deviations' second and third powers."""
    worst: WorstCase
    runs: RunSpread | None = None

    @classmethod
    def of(cls, values: Values, worst: WorstCase, runs: RunSpread | None = None) -> Self:
        mean = values.mean()
        deviations = values - mean
        squares = deviations * deviations
        return cls(len(values), mean, squares.sum(), (squares * deviations).sum(), worst, runs)

    def ends(self, alpha: float) -> tuple[Figure, Figure]:
        """Each end lies max(t·√(SE² + u²) + t²·λ, u·ln(1/alpha)) from the mean."""
        count = self.count
        t = -stdtrit(count - 1, alpha / 2)
        error = np.sqrt(self.squares / count / (count - 1))
        skew = self.cubes / np.maximum(self.squares, 1e-300) / count
        between_runs = self.runs.excess(alpha) if self.runs else 0

        def width(unseen: Figure, lean: Figure) -> Figure:
            students = t * np.hypot(error, unseen) + t * t * np.maximum(0, lean)
            return np.hypot(np.maximum(students, -math.log(alpha) * unseen), between_runs)

        down, up = self.worst.moves(self.mean, count)
        return self.mean - width(down, -skew), self.mean + width(up, skew)


def p_value(ends: Ends) -> float:
    """The error rate above which the interval leaves out zero."""

    def rate(step: int) -> float:
        return float(_SMALLEST_P ** (1 - step / _P_STEPS))

    return rate(bisect_left(range(_P_STEPS), True, key=lambda n: not spans_zero(ends(rate(n)))))


def spans_zero(interval: Interval) -> bool:
    return interval[0] <= 0 <= interval[1]


def is_within(interval: Interval | None, margin: float) -> bool:
    return interval is not None and -margin < interval[0] and interval[1] < margin


def beyond_normal(freedom: float, alpha: float) -> float:
    """How much wider Student's interval is than the normal one."""
    return float(stdtrit(freedom, alpha / 2) / ndtri(alpha / 2))


def effective_count(weights: Values) -> float:
    """How many equal weights would give a mean as steady as these do (Kish)."""
    return float(weights.sum() ** 2 / (weights @ weights))
