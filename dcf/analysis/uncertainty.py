"""The intervals and the p-value of one contrast, over blocks or items, before any verdict."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from dcf.analysis.results import ContrastResult, Interval, Intervals, Parting
from dcf.analysis.sample import Items, Weights
from dcf.stats.intervals import (
    ONE_LOOK,
    ErrorRates,
    Values,
    differ_rarely,
    equivalence_bounds,
    interval_or_point,
    most_if_rare,
    padded_interval,
    shared_level,
    t_interval,
)
from dcf.stats.resampling import grouped_sign_flip_p

_MOST_REPLICATES = 10**7
FEW_CLUSTERS = 10
_FEW_PARTED = 200
_FAIRLY_EQUAL = 2 / 3
"""Clusters are unequal where Kish's effective number is below this share of their count."""


@dataclass(frozen=True)
class Padding:
    """What a padded interval was made from."""

    values: Values
    extremes: Interval
    unpadded: Interval
    between_runs: float = 0
    """The part of the half-width that more items would not remove."""

    def replicates_until(self, settles: Callable[[Interval], bool], alpha: float) -> int | None:
        """How many values with the same mean and spread give a padded interval that `settles`."""
        count, mean, variance = len(self.values), self.values.mean(), self.values.var(ddof=1)
        ends = np.array(self.extremes)
        while (count := count + 1 + count // 50) < _MOST_REPLICATES:
            centre = (count * mean + ends.sum()) / (count + 2)
            squares = (count - 1) * variance + count * (mean - centre) ** 2
            error = np.sqrt((squares + ((ends - centre) ** 2).sum()) / (count + 1) / (count + 2))
            half = np.hypot(stdtrit(count + 1, 1 - alpha / 2) * error, self.between_runs)
            if settles((centre - half, centre + half)):
                return count
        return None


@dataclass(frozen=True)
class Uncertainty:
    values: Values
    """The contrast in each replicate, or its jackknife values."""
    intervals: Intervals
    bounds: Interval | None
    """They are held against the margin, and against zero where there is no interval."""
    p_value: float | None = None
    """If there is one, better and worse need it to be small."""
    padding: Padding | None = None


def block_uncertainty(
    differences: Values, rare_loss: float | None, ways: int = 1, rates: ErrorRates = ONE_LOOK
) -> Uncertainty:
    """The error rate is shared between `ways` intervals."""
    level = shared_level(rates.level, ways)
    guarded = None if rare_loss is None else t_interval(differences, level, rare_loss)
    intervals = Intervals(calibrated=t_interval(differences, level), guarded=guarded)
    return Uncertainty(
        differences, intervals, equivalence_bounds(differences, rare_loss, ways, rates)
    )


def item_uncertainty(
    items: Items,
    values: Values,
    metric: str,
    weights: Weights,
    ways: int = 1,
    rates: ErrorRates = ONE_LOOK,
) -> Uncertainty:
    """A padded interval, and a sign-flip test that must agree with it."""
    level, totals = shared_level(rates.level, ways), items.totals(metric, weights)
    p_value = grouped_sign_flip_p(totals) if len(totals) > 1 else None
    unpadded, extremes = interval_or_point(values, level), items.extremes(weights)
    if extremes is None or unpadded is None:
        return Uncertainty(
            values, Intervals(calibrated=t_interval(values, level)), unpadded, p_value
        )
    if is_net := metric == "net_score":
        # The imagined items cost what the others do, and the cost itself has no bounds.
        cost = float(values.mean() - items.each.differences("score", weights).mean())
        extremes = extremes[0] + cost, extremes[1] + cost
    interval = padded_interval(values, extremes, not is_net, level)
    padding = Padding(values, extremes, unpadded)
    return Uncertainty(values, Intervals(calibrated=interval), interval, p_value, padding)


def parting_caveats(parting: Parting, is_guarded: bool) -> Iterator[str]:
    """For an interval over blocks."""
    if 0 < parting.parted < min(_FEW_PARTED, parting.units / 2):
        yield (
            f"Only {parting.parted:,} of {parting.units:,} units parted, and the others differ by "
            "exactly 0. On so few differences the calibrated interval can be too narrow."
            + " Go by the guarded one, and do not rely on a fragile verdict."
            * is_guarded
        )


def margin_caveats(result: ContrastResult, items: Items, margin: float | None) -> Iterator[str]:
    """Where few items differ, and all one way, the padded interval is a little too narrow."""
    extremes = items.extremes(result.weights)
    if not (margin and extremes and result.metric == "score"):
        return
    if not differ_rarely(items.totals("score", result.weights)):
        return
    shown = {-1: result.not_worse and result.verdict != "better", 1: result.within_margin}
    values = np.array(result.differences)
    if any(
        is_shown and most_if_rare(side * values, extremes[1], result.alpha) >= margin
        for side, is_shown in shown.items()
    ):
        yield (
            "Few units differ, and the interval only just clears the margin. An exact bound on "
            "how often they differ does not clear it, so do not rely on that without more units."
        )


def cluster_caveats(items: Items) -> Iterator[str]:
    if items.clusters is None:
        return
    sizes = np.bincount(items.clusters)
    count, effective = len(sizes), sizes.sum() ** 2 / (sizes**2).sum()
    if count < FEW_CLUSTERS:
        yield f"The interval is calibrated from {FEW_CLUSTERS} clusters up, and there are {count}."
    if effective < _FAIRLY_EQUAL * count:
        yield (
            f"The {count} clusters are so unequal in size that they weigh as {effective:.0f} equal "
            "ones would. If a rare kind of cluster matters, the interval can be too narrow."
        )
