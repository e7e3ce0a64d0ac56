"""Student's intervals for a mean, and error rates for several intervals or looks."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, ndtr, stdtr, stdtrit

# scipy.stats takes a second to import, which every run would pay. So this package takes its
# distributions from scipy.special, and tests hold it to scipy.stats.
Values = NDArray[np.float64]
Interval = tuple[float, float]
# Each rate is spent as the square of the share played. The intervals of all the looks then hold
# together, so the one at the last look holds whatever made the study end there.
_NODES = 128


@dataclass(frozen=True)
class ErrorRates:
    """The two-sided error rates of a verdict. A study with looks has smaller ones at each look."""

    alpha: float = 0.05
    """The rate of intervals and tests."""
    equivalence: float = 0.10
    """Two one-sided tests at 5% are the 90% interval lying inside the margin."""
    guard: float = 0.01
    """The rate for equivalence where rare losses are possible. A looser one would not hold 5%."""

    @property
    def level(self) -> float:
        return 1 - self.alpha


ONE_LOOK = ErrorRates()


def varies(values: Values) -> bool:
    """Whether the values differ by more than rounding."""
    return len(values) > 1 and float(np.ptp(values)) > 1e-9 * float(np.abs(values).max())


def t_interval(values: Values, level: float = 0.95, rare_loss: float = 0.0) -> Interval | None:
    """Student's interval. With `rare_loss` it allows for one such loss that went unseen."""
    count = len(values)
    if count < 2 or not (rare_loss or varies(values)):
        return None
    error = np.sqrt(values.var(ddof=1) / count + (rare_loss / count) ** 2)
    half = stdtrit(count - 1, (1 + level) / 2) * error
    return float(values.mean() - half), float(values.mean() + half)


def padded_interval(
    values: Values, extremes: Interval, clip: bool = True, level: float = 0.95
) -> Interval | None:
    """Student's interval, after adding one imagined value at each end of what is possible."""
    interval = t_interval(np.append(values, extremes), level) if len(values) > 1 else None
    if interval and clip:
        return max(interval[0], extremes[0]), min(interval[1], extremes[1])
    return interval


def differ_rarely(values: Values) -> bool:
    return int(np.count_nonzero(values)) < min(30, len(values) / 4)


def most_if_rare(values: Values, reach: float, alpha: float) -> Values:
    """How high the mean of each row could be, if its values above zero are rare ones of `reach`.

    It is Clopper and Pearson's one-sided bound on their share, less what lies below zero.
    """
    count, above = values.shape[-1], np.maximum(0, values).sum(axis=-1) / reach
    share = betaincinv(above + 1, np.maximum(1e-9, count - above), 1 - alpha)
    return np.asarray(reach * share + np.minimum(0, values).mean(axis=-1))


def t_test_p(values: Values) -> float | None:
    """The two-sided p-value, which is below 0.05 just where `t_interval` leaves out zero."""
    if not varies(values):
        return None
    error = np.sqrt(values.var(ddof=1) / len(values))
    return float(2 * stdtr(len(values) - 1, -abs(values.mean()) / error))


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted = [0.0] * len(p_values)
    floor = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[index] = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted


def shared_level(level: float, ways: int) -> float:
    """Bonferroni's level for each of so many intervals."""
    return level if ways == 1 else 1 - (1 - level) / ways


def interval_or_point(values: Values, level: float = 0.95) -> Interval | None:
    """Student's interval, which shrinks to a point as the values become equal."""
    mean = float(values.mean())
    return t_interval(values, level) or ((mean, mean) if len(values) > 1 else None)


def spans_zero(interval: Interval) -> bool:
    return interval[0] <= 0 <= interval[1]


def is_within(interval: Interval | None, margin: float) -> bool:
    return interval is not None and -margin < interval[0] and interval[1] < margin


def equivalence_bounds(
    differences: Values, rare_loss: float | None, ways: int = 1, rates: ErrorRates = ONE_LOOK
) -> Interval | None:
    """The interval that must lie inside the margin."""
    bounds = t_interval(differences, shared_level(1 - rates.equivalence, ways))
    if bounds and rare_loss:
        return t_interval(differences, shared_level(1 - rates.guard, ways), rare_loss)
    return bounds


def rates_at_looks(sizes: Sequence[int]) -> list[ErrorRates]:
    """The error rates at each look, from the sample's size at each, up to its planned end."""
    shares = tuple(size / sizes[-1] for size in sizes)
    each = (boundaries(shares, rate) for rate in astuple(ONE_LOOK))
    # Rounded, so that a stored run's verdicts do not hang on a library's last digits.
    return [
        ErrorRates(*(float(f"{2 * ndtr(-z):.6g}") for z in of_look))
        for of_look in zip(*each, strict=True)
    ]


@cache
def boundaries(shares: tuple[float, ...], rate: float) -> tuple[float, ...]:
    """The z beyond which a two-sided test rejects at each look (Lan and DeMets)."""
    # Imported here, so that a run without looks does not wait for it.
    from scipy.optimize import brentq

    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    # Where the running sum can be, with its chance of being there and of not having stopped.
    sums, chances = np.zeros(1), np.ones(1)
    found = []
    for before, share in zip((0, *shares), shares, strict=False):
        step, allowed = np.sqrt(share - before), rate * (share**2 - before**2)
        edge = brentq(_overspent, 0, 10, args=(sums, chances, step, allowed))
        found.append(float(edge / np.sqrt(share)))
        moves = (edge * nodes[:, None] - sums) / step
        density = np.exp(-(moves**2) / 2) @ chances / (step * np.sqrt(2 * np.pi))
        sums, chances = edge * nodes, edge * weights * density
    return tuple(found)


def _overspent(edge: float, sums: Values, chances: Values, step: float, allowed: float) -> float:
    return float(2 * chances @ ndtr((sums - edge) / step) - allowed)
