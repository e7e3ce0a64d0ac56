"""What the data say of one contrast, before it is judged."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from dcf.analysis.results import Interval, Intervals
from dcf.stats.intervals import Values, t_interval

_MOST_REPLICATES = 10**7


@dataclass(frozen=True)
class Padding:
    """What a padded interval was made from."""

    values: Values
    extremes: Interval
    unpadded: Interval
    between_runs: float = 0
    """The part of the half-width that more items would not remove."""

    def replicates_until(self, settles: Callable[[Interval], bool]) -> int | None:
        """How many values with the same mean and spread give a padded interval that `settles`."""
        count, mean, variance = len(self.values), self.values.mean(), self.values.var(ddof=1)
        ends = np.array(self.extremes)
        while (count := count + 1 + count // 50) < _MOST_REPLICATES:
            centre = (count * mean + ends.sum()) / (count + 2)
            squares = (count - 1) * variance + count * (mean - centre) ** 2
            error = np.sqrt((squares + ((ends - centre) ** 2).sum()) / (count + 1) / (count + 2))
            half = np.hypot(stdtrit(count + 1, 0.975) * error, self.between_runs)
            if settles((centre - half, centre + half)):
                return count
        return None


@dataclass(frozen=True)
class Evidence:
    values: Values
    """The contrast in each replicate, or its jackknife values."""
    intervals: Intervals
    bounds: Interval | None
    """They are held against the margin, and against zero where there is no interval."""
    p_value: float | None = None
    """If there is one, better and worse need it to be small."""
    padding: Padding | None = None


def shared_level(level: float, ways: int) -> float:
    """Bonferroni's level for each of so many intervals."""
    return level if ways == 1 else 1 - (1 - level) / ways


def interval_or_point(values: Values, level: float = 0.95) -> Interval | None:
    """Student's interval, which shrinks to a point as the values become equal."""
    mean = float(values.mean())
    return t_interval(values, level) or ((mean, mean) if len(values) > 1 else None)


def spans_zero(interval: Interval) -> bool:
    return interval[0] <= 0 <= interval[1]
