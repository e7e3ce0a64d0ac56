"""The intervals and the p-value of one contrast, over blocks or items, before any verdict."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri, stdtrit

from dcf.analysis.inference.sample import Items, Weights
from dcf.analysis.results import ContrastResult, Inference, Interval, Intervals, Parting
from dcf.notices import Notice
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
from dcf.stats.variance import RunScores, RunSpread, run_spread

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
    """The ends that are held against the margin, and against zero where there is no interval."""
    p_value: float | None = None
    """A p-value that must also be small for a verdict of better or worse."""
    padding: Padding | None = None


def block_uncertainty(
    differences: Values, rare_loss: float | None, ways: int = 1, rates: ErrorRates = ONE_LOOK
) -> Uncertainty:
    """Student's intervals over blocks, with the error rate shared between `ways` of them."""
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
    is_net = metric == "net_score"
    if is_net:
        # The imagined items cost what the others do, and the cost itself has no bounds.
        cost = float(values.mean() - items.each.differences("score", weights).mean())
        extremes = extremes[0] + cost, extremes[1] + cost
    interval = padded_interval(values, extremes, clip=not is_net, level=level)
    padding = Padding(values, extremes, unpadded)
    return Uncertainty(values, Intervals(calibrated=interval), interval, p_value, padding=padding)


def widened(uncertainty: Uncertainty, spread: RunSpread) -> Uncertainty:
    """The uncertainty with the variance between whole runs added."""
    excess, padding = spread.excess(), uncertainty.padding

    def wider(ends: Interval) -> Interval:
        centre, half = sum(ends) / 2, float(np.hypot((ends[1] - ends[0]) / 2, excess))
        return centre - half, centre + half

    mean = float(uncertainty.values.mean())
    bounds = uncertainty.bounds or (mean, mean)
    return Uncertainty(
        values=uncertainty.values,
        intervals=Intervals(calibrated=wider(uncertainty.intervals.calibrated or bounds)),
        bounds=wider(bounds),
        p_value=max(uncertainty.p_value or 0, spread.p_value(uncertainty.values)),
        padding=padding and replace(padding, unpadded=wider(padding.unpadded), between_runs=excess),
    )


def parting_caveats(parting: Parting, is_guarded: bool) -> list[Notice]:
    """A caveat for an interval over blocks that rests on few parted units."""
    if not 0 < parting.parted < min(_FEW_PARTED, parting.units / 2):
        return []
    text = (
        f"Only {parting.parted:,} of {parting.units:,} units parted, and the others differ by "
        "exactly 0. On so few differences the calibrated interval can be too narrow."
    )
    if is_guarded:
        text += " Go by the guarded one, and do not rely on a fragile verdict."
    return [Notice("few-parted", "caveat", text)]


def margin_caveats(result: ContrastResult, items: Items, margin: float | None) -> list[Notice]:
    """A caveat where few items differ, all one way, which makes the padded interval too narrow."""
    extremes = items.extremes(result.weights)
    if not (margin and extremes and result.metric == "score"):
        return []
    if not differ_rarely(items.totals("score", result.weights)):
        return []
    shown = {-1: result.not_worse and result.verdict != "better", 1: result.within_margin}
    values = np.array(result.differences)
    if not any(
        is_shown and most_if_rare(side * values, extremes[1], result.alpha) >= margin
        for side, is_shown in shown.items()
    ):
        return []
    text = (
        "Few units differ, and the interval only just clears the margin. An exact bound on how "
        "often they differ does not clear it, so do not rely on that without more units."
    )
    return [Notice("margin-barely-cleared", "caveat", text)]


def cluster_caveats(items: Items | None) -> Iterator[Notice]:
    if items is None or items.clusters is None:
        return
    sizes = np.bincount(items.clusters)
    count, effective = len(sizes), sizes.sum() ** 2 / (sizes**2).sum()
    if count < FEW_CLUSTERS:
        text = f"The interval is calibrated from {FEW_CLUSTERS} clusters up, and there are {count}."
        yield Notice("few-clusters", "caveat", text)
    if effective < _FAIRLY_EQUAL * count:
        text = (
            f"The {count} clusters are so unequal in size that they weigh as {effective:.0f} equal "
            "ones would. If a rare kind of cluster matters, the interval can be too narrow."
        )
        yield Notice("unequal-clusters", "caveat", text)


def whole_run_notices(
    runs: Mapping[str, RunScores], weights: Weights, inference: Inference
) -> list[Notice]:
    """A warning where variance between a file's whole runs bears on the verdict."""
    if not (spread := run_spread(runs, weights)) or inference.metric != "score":
        return []
    if alone := weights.keys() - runs.keys():
        text = (
            f"Whole runs may differ, and there is only one of {', '.join(sorted(alone))}, so the "
            "interval may be too narrow. Repeat it with other seeds."
        )
        return [Notice("single-run", "warning", text)]
    advice = "The interval allows for that. More runs would narrow it, where more items may not."
    if spread.variance > chdtri(spread.freedom, 0.05) / spread.freedom * spread.noise:
        text = f"Whole runs differ by more than their items explain. {advice}"
        return [Notice("runs-differ", "warning", text)]
    if inference.verdict != "inconclusive" and not _backs(spread, inference):
        text = f"Whole runs may differ, and these {spread.runs} alone do not show this. {advice}"
        return [Notice("few-runs", "warning", text)]
    return []


def _backs(spread: RunSpread, inference: Inference) -> bool:
    """Whether the runs give the verdict by themselves, at the fewest degrees of freedom."""
    half = replace(spread, freedom=spread.runs - 1).half_width()
    low, high = inference.intervals.calibrated or (0, 0)
    if inference.verdict == "equivalent":
        return half <= (high - low) / 2
    return half < abs(inference.estimate or 0)
