"""What a contrast is worked out from, whatever the task."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from dcf.analysis.results import Interval
from dcf.analysis.whole_runs import RunScores
from dcf.stats.intervals import Values


@dataclass(frozen=True)
class Sample:
    """Independent replicates, such as blocks, each played under every condition."""

    conditions: tuple[str, ...]
    metrics: Mapping[str, Values]
    """Each is replicate × condition, as a mean for an episode. NaN is unknown."""
    replicate: str = "block"
    """What a row is called."""
    items: "Items | None" = None
    """Set where the replicates are items, or clusters of them."""
    runs: Mapping[str, RunScores] = field(default_factory=dict)
    """The scores of each condition that was played in several whole runs."""

    def of(self, metric: str, condition: str) -> Values:
        return self.metrics[metric][:, self.conditions.index(condition)]

    def differences(self, metric: str, weights: Mapping[str, float]) -> Values:
        terms = [weight * self.of(metric, name) for name, weight in weights.items() if weight]
        sums = np.sum(terms, axis=0)
        # What is left when equal terms cancel is rounding, and must not count as a win.
        return np.where(np.abs(sums) <= 1e-13 * np.abs(terms).sum(axis=0), 0.0, sums)

    def unknown(self, metric: str, conditions: tuple[str, ...]) -> list[str]:
        return [name for name in conditions if np.isnan(self.of(metric, name)).any()]


@dataclass(frozen=True)
class Items:
    each: Sample
    """A row for each item, whatever the clusters."""
    score_range: Interval | None
    clusters: NDArray[np.intp] | None
    """The number of each item's cluster."""
    pass_fail: bool

    def extremes(self, weights: Mapping[str, float]) -> Interval | None:
        """The least and the most that a contrast in score can be on one item."""
        if self.score_range is None:
            return None
        ends = np.sort(np.outer(list(weights.values()), self.score_range)).sum(axis=0)
        return float(ends[0]), float(ends[1])

    def totals(self, metric: str, weights: Mapping[str, float]) -> Values:
        """The contrast, summed within each cluster."""
        values = self.each.differences(metric, weights)
        return values if self.clusters is None else np.bincount(self.clusters, values).astype(float)
