"""Variance between whole runs, which an interval over items does not see."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, ndtri, stdtrit


@dataclass(frozen=True)
class RunScores:
    """One condition's runs."""

    labels: tuple[str, ...]
    residuals: NDArray[np.float64]
    """Item × run: each score less its item's mean, and 0 where there is none."""


@dataclass(frozen=True)
class RunSpread:
    """How much a contrast's estimate varies, going by its whole runs."""

    counts: tuple[int, ...]
    """The number of runs in each independent part: a condition, or the paired differences."""
    variances: NDArray[np.float64]
    """What each part adds to the estimate's variance. Any further axis is of simulated studies."""
    noise: float
    """The variance that the items' own noise explains. Their interval has it already."""

    @property
    def differ(self) -> Any:
        """Whether the runs are shown to differ by more than their items explain."""
        freedom = sum(self.counts) - len(self.counts)
        return self.variances.sum(axis=0) > chdtri(freedom, 0.05) / freedom * self.noise

    def excess(self, alpha: float) -> Any:
        """What Student's interval over the runs adds to one over items, in quadrature."""
        parts = self.variances + 1e-100
        welch = parts.sum(axis=0) ** 2 / (1 / np.subtract(self.counts, 1) @ parts**2)
        # Welch's degrees of freedom are too many where one side's few runs vary much more.
        t = stdtrit(np.where(self.differ, min(self.counts) - 1, welch), alpha / 2)
        square = t**2 * self.variances.sum(axis=0) - ndtri(alpha / 2) ** 2 * self.noise
        return np.sqrt(np.maximum(0, square))


def run_spread(runs: Mapping[str, RunScores], weights: Mapping[str, float]) -> RunSpread | None:
    """The spread of a contrast, or None unless one of its conditions has several runs."""
    tables = [weight * runs[name].residuals for name, weight in weights.items() if name in runs]
    if not tables:
        return None
    apart = _spread(tables)
    labels = {runs[name].labels if name in runs else () for name in weights}
    # Runs that do not differ share no luck, and pairing them would only cost degrees of freedom.
    return _spread([np.sum(tables, axis=0)]) if apart.differ and len(labels) == 1 else apart


def _spread(tables: list[NDArray[np.float64]]) -> RunSpread:
    counts = tuple(table.shape[1] for table in tables)
    variances, noise = [], 0.0
    for table, count in zip(tables, counts, strict=True):
        variances.append(table.mean(axis=0).var(ddof=1) / count)
        noise += table.var(axis=0, ddof=1).sum() / (count - 1) / table.size
    return RunSpread(counts, np.array(variances), noise)
