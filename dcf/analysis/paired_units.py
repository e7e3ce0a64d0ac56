"""A run's units, and means over some of them with intervals that respect how they were sampled."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dcf.analysis.results import Estimate, Interval
from dcf.analysis.sample import Sample, Weights
from dcf.episode.records import Trajectory
from dcf.stats.intervals import Values, padded_interval, shared_level, t_interval
from dcf.stats.jackknife import cluster_values
from dcf.stats.resampling import grouped_sign_flip_p
from dcf.store.folder import Run
from dcf.store.split import Split, split_of


@dataclass(frozen=True)
class Mean:
    values: Values
    """One for each replicate. Their mean is the estimate, and their spread its jackknife's."""
    totals: Values
    extremes: Interval | None
    level: float

    def interval(self, ways: int = 1) -> Interval | None:
        """The error rate is shared between `ways` intervals."""
        level = shared_level(self.level, ways)
        if self.extremes:
            return padded_interval(self.values, self.extremes, level=level)
        return t_interval(self.values, level)

    def estimate(self) -> Estimate:
        # Rounded, so that a share of none is not -1e-17.
        return Estimate(estimate=round(self.values.mean(), 12) + 0.0, calibrated=self.interval())

    def sign(self, ways: int) -> int:
        """Of a difference in score, if its interval and the sign-flip test both show one."""
        low, high = self.interval(ways) or (self.values.mean(),) * 2
        is_clear = grouped_sign_flip_p(self.totals) < 1 - shared_level(self.level, ways)
        return int(low > 0) - int(high < 0) if is_clear else 0


class PairedUnits:
    def __init__(
        self, run: Run, trajectories: Sequence[Trajectory], weights: Iterable[float], sample: Sample
    ) -> None:
        """`weights` holds each trajectory's weight in its condition's score."""
        self.run, self._sample = run, sample
        self.episodes: dict[str, dict[str, Trajectory]] = defaultdict(dict)
        """By unit, and then by condition."""
        self._replicates: dict[str, int] = {}
        self._weights: dict[str, float] = {}
        sampled = enumerate(run.manifest.task().sampled_cases())
        numbers = {case: number for number, cases in sampled for case in cases}
        for each, weight in zip(trajectories, weights, strict=True):
            unit = each.slot.unit
            self.episodes[unit][each.condition] = each
            self._replicates[unit], self._weights[unit] = numbers.get(each.case, each.block), weight

    def splits(self, conditions: Collection[str]) -> dict[str, Split]:
        """For the units in which these conditions parted."""
        names = [name for name in self.run.manifest.protocol.conditions if name in conditions]
        found = {
            unit: split_of([episodes[name] for name in names], self.run.journal.calls)
            for unit, episodes in self.episodes.items()
        }
        return {unit: split for unit, split in found.items() if split}

    def differences(self, units: Iterable[str], weights: Weights) -> dict[str, float]:
        """A contrast in score, unit by unit."""
        return {
            unit: round(sum(w * self.episodes[unit][n].utility for n, w in weights.items()), 12)
            for unit in units
        }

    def effect(self, units: Collection[str], weights: Weights) -> Mean:
        """A contrast in score among these units."""
        items = self._sample.items
        extremes = items.extremes(weights) if items else None
        return self.mean(self.differences(units, weights), extremes, as_scores=True)

    def mean(
        self, by_unit: Mapping[str, float], extremes: Interval | None, as_scores: bool = False
    ) -> Mean:
        """Each unit counts once, unless they are to be weighted as scores are."""
        values = np.array(list(by_unit.values()), dtype=float)
        weights = np.array([self._weights[unit] if as_scores else 1.0 for unit in by_unit])
        index = np.unique([self._replicates[unit] for unit in by_unit], return_inverse=True)[1]
        rows = cluster_values(values[:, None], index, weights)[:, 0]
        totals = np.bincount(index, values * weights).astype(float)
        return Mean(rows, totals, extremes, self._sample.rates.level)
