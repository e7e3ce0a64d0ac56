"""A contrast's interval before any verdict: which worst case it allows for, by metric and scope."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dcf.analysis.inference.sample import Sample, Weights
from dcf.analysis.results import Estimate, Inference, Interval
from dcf.notices import Notice
from dcf.options import Scope
from dcf.protocol.metrics import COSTS
from dcf.stats.intervals import Ends, Evidence, Values, WorstCase, effective_count
from dcf.stats.runs import RunSpread, run_spread

RUNAWAY = 10
"""An unseen episode may spend so many times the mean."""
_UNLIMITED = (-math.inf, math.inf)


@dataclass(frozen=True)
class Uncertainty:
    values: Values
    """The contrast in each replicate, or its jackknife values."""
    worst: WorstCase
    ends: Ends | None
    """None with fewer than two values."""
    runs: RunSpread | None = None

    @classmethod
    def of(
        cls,
        values: Values,
        worst: WorstCase,
        limits: Interval | None = None,
        runs: RunSpread | None = None,
    ) -> Self:
        """`limits` are those that the truth cannot pass."""
        if len(values) < 2:
            return cls(values, worst, None, runs)
        evidence, (least, most) = Evidence.of(values, worst, runs), limits or _UNLIMITED

        def ends(alpha: float) -> Interval:
            low, high = evidence.ends(alpha)
            return float(max(low, least)), float(min(high, most))

        return cls(values, worst, ends, runs)

    def interval(self, alpha: float) -> Interval | None:
        return self.ends(alpha) if self.ends else None

    def estimate(self, alpha: float) -> Estimate:
        mean = float(self.values.mean())
        # The last digits are the jackknife's rounding, and a share of none is not -1e-17.
        mean = float(f"{mean:.13g}") if abs(mean) > 1e-13 * np.abs(self.values).max() else 0
        return Estimate(estimate=mean, calibrated=self.interval(alpha))

    def known_estimate(self, alpha: float) -> Estimate | None:
        return None if np.isnan(self.values).any() else self.estimate(alpha)


def uncertainty_of(
    sample: Sample, metric: str, weights: Weights, values: Values | None = None
) -> Uncertainty:
    """The uncertainty of a weighted sum of conditions. `values` replace its plain differences."""
    values = sample.differences(metric, weights) if values is None else values
    measure = sample.measure(metric)
    limits, runs = None, run_spread(measure.runs, weights)
    if metric in COSTS:
        limits = _extremes(weights, (0, math.inf))
    elif measure.range and metric != "net_score":
        limits = _extremes(weights, measure.range)
    # A claim about these tasks rests on their passes, unless whole runs are seen to differ.
    if runs and sample.scope == "these" and not runs.differ:
        runs = None
    return Uncertainty.of(values, worst_case(sample, metric, weights), limits, runs)


def score_interval(sample: Sample, weights: Weights) -> Interval | None:
    return uncertainty_of(sample, "score", weights).interval(sample.alpha)


def worst_case(sample: Sample, metric: str, weights: Weights) -> WorstCase:
    items, heaviest = sample.items, max(map(abs, weights.values()))
    rows, chances = sample.rows, _chances(sample, metric, weights)
    if metric in COSTS:
        most = _runaways({name: rows.of(metric, name) for name in weights})
        at_most = {name: weight * most[name] for name, weight in weights.items()}
        return WorstCase(_extremes(at_most, (0, 1)), chances=chances)
    if sample.rare_loss and not items and metric not in sample.outcomes:
        worst = WorstCase(loss=sample.rare_loss * heaviest * chances, chances=chances)
    else:
        measure = sample.measure(metric)
        worst = WorstCase(_extremes(weights, measure.range or measure.span), chances=chances)
    if metric != "net_score":
        return worst
    costs = {name: rows.of("score", name) - rows.of(metric, name) for name in weights}
    usual = sum(weight * costs[name].mean() for name, weight in weights.items())
    return replace(
        worst,
        extremes=worst.extremes and (worst.extremes[0] - usual, worst.extremes[1] - usual),
        loss=worst.loss + heaviest * max(_runaways(costs).values()),
    )


def _extremes(weights: Weights, bounds: Interval) -> Interval:
    """The least and the most that a weighted sum of values within `bounds` can be."""
    terms = [sorted(weight * end for end in bounds) for weight in weights.values() if weight]
    return sum(low for low, _ in terms), sum(high for _, high in terms)


def _runaways(spends: Mapping[str, Values]) -> dict[str, float]:
    """The most that an unseen episode of each condition may spend."""
    # A condition that seems the cheaper may only have been spared its runaways.
    overall = np.mean(list(spends.values()))
    return {
        name: float(max(RUNAWAY * overall, RUNAWAY * each.mean(), each.max()))
        for name, each in spends.items()
    }


def episodes_counted(sample: Sample, metric: str, conditions: Collection[str]) -> float:
    """How many of an item's or a block's episodes are separate evidence."""
    measured = metric if metric in (*COSTS, *sample.outcomes) else "score"
    are_fresh = any((measured, name) in sample.varying for name in conditions)
    if sample.scope == "new" or (sample.scope == "these" and not are_fresh):
        return 1
    episodes = min(sample.episodes.get(name, 1) for name in conditions)
    return episodes / sample.measure(metric).passes_a_value


def unseen_unit(scope: Scope | None, replicate: str, episodes: float) -> str:
    """What the worst case is one of. A replicate holds so many `episodes`."""
    is_whole = scope == "new" and (replicate == "cluster" or episodes > 1)
    return replicate if is_whole else "episode"


def _chances(sample: Sample, metric: str, weights: Weights) -> float:
    episodes = episodes_counted(sample, metric, weights)
    if not sample.items or sample.items.clusters is None:
        return min(episodes, sample.most_chances / max(1, len(sample.metrics[metric])))
    sizes = np.bincount(sample.items.clusters).astype(float)
    counted = effective_count(sizes) if sample.scope == "new" else sizes.sum() * episodes
    return float(min(counted, sample.most_chances) / len(sizes))


def typical_ratio(sample: Sample, spend: str, weights: Weights, alpha: float) -> Estimate | None:
    """The ratio of geometric mean spends, or None if an item spent something on one side only."""
    if sorted(weights.values()) != [-1, 1]:
        return None
    old, new = (sample.rows.of(spend, name) for name in sorted(weights, key=weights.__getitem__))
    if ((old > 0) != (new > 0)).any() or not old.any():
        return None
    logs = np.log(np.divide(new, old, out=np.ones(len(old)), where=old > 0))
    episodes = episodes_counted(sample, spend, weights)
    loss = episodes * math.log1p((RUNAWAY - 1) / episodes)
    worst = WorstCase(loss=loss, chances=_chances(sample, spend, weights))
    ends = Uncertainty.of(sample.by_replicate(logs), worst).interval(alpha)
    # Two clusters at a strict level would give an end too large for a float.
    low, high = np.exp(np.minimum(ends or (0, 0), 700)).tolist()
    return Estimate(estimate=math.exp(logs.mean()), calibrated=ends and (low, high))


def whole_run_notices(sample: Sample, weights: Weights, found: Inference) -> list[Notice]:
    """A warning where variance between a file's whole runs bears on the verdict."""
    runs = sample.measure(found.metric).runs
    if not (spread := run_spread(runs, weights)):
        return []
    if alone := weights.keys() - runs.keys():
        text = (
            f"Whole runs may differ, and there is only one of {', '.join(sorted(alone))}, so the "
            "interval may be too narrow. Repeat it with other seeds."
        )
        return [Notice("single-run", "warning", text)]
    advice = "More runs would narrow it, where more items may not."
    if spread.differ:
        text = "Whole runs differ by more than their items explain. The interval allows for that."
        return [Notice("runs-differ", "warning", f"{text} {advice}")]
    if sample.scope == "these":
        text = "The claim is about these runs too. Luck that a whole run shares may not recur."
        return [Notice("few-runs", "warning", text)]
    if found.verdict == "inconclusive" and spread.excess(found.alpha):
        text = f"Whole runs may differ, and with only {min(spread.counts)} the interval is wider."
        return [Notice("few-runs", "warning", f"{text} {advice}")]
    return []
