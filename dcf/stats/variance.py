"""Variance between groups: tests of equal means, and repeats of a whole experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc, ndtri, stdtrit

from dcf.stats.intervals import Values, varies

_SHARED_LUCK = 2
"""Runs are paired by label if that divides the squared half-width by this. A rule that took the
narrower interval every time would give too many false verdicts."""


@dataclass(frozen=True)
class FTest:
    statistic: float
    degrees_of_freedom: tuple[float, float]

    @property
    def p_value(self) -> float:
        return float(fdtrc(*self.degrees_of_freedom, self.statistic))


def welch_anova(groups: Sequence[Values]) -> FTest | None:
    """Welch's test of independent groups, or None unless there are two and all vary."""
    count = len(groups)
    if count < 2 or not all(map(varies, groups)):
        return None
    sizes = np.array([len(group) for group in groups])
    means = np.array([group.mean() for group in groups])
    weights = sizes / np.array([group.var(ddof=1) for group in groups])
    shares = weights / weights.sum()
    between = weights @ (means - shares @ means) ** 2 / (count - 1)
    doubt = ((1 - shares) ** 2 / (sizes - 1)).sum() / (count**2 - 1)
    statistic = between / (1 + 2 * (count - 2) * doubt)
    return FTest(float(statistic), (count - 1, float(1 / (3 * doubt))))


def paired_anova(groups: Sequence[Values]) -> FTest | None:
    """The repeated-measures test with the Greenhouse-Geisser correction; for two, the paired t."""
    if len(groups) < 2 or len(groups[0]) < 2:
        return None
    values = np.array(groups)
    count, size = values.shape
    centred = values - values.mean(axis=0)
    covariance = np.cov(centred)
    spread = np.trace(covariance)
    if np.sqrt(spread) <= 1e-9 * np.abs(values).max():
        return None
    statistic = size * (centred.mean(axis=1) ** 2).sum() / spread
    freedom = float(min(count - 1, spread**2 / (covariance**2).sum()))
    return FTest(float(statistic), (freedom, freedom * (size - 1)))


@dataclass(frozen=True)
class RunScores:
    """One condition's runs."""

    labels: tuple[str, ...]
    residuals: Values
    """Item × run: each score less its item's mean, and 0 where there is none."""


@dataclass(frozen=True)
class RunSpread:
    """How much a contrast's estimate varies, going by its whole runs."""

    runs: int
    variance: float
    """The estimate's variance, with the runs as replicates."""
    noise: float
    """The variance that the items' own noise explains. Their interval has it already."""
    freedom: int

    def half_width(self, alpha: float = 0.05) -> float:
        """Half of Student's interval, with the runs as replicates."""
        return float(-stdtrit(self.freedom, alpha / 2) * np.sqrt(self.variance))

    def excess(self, alpha: float = 0.05) -> float:
        """What the runs add to an interval over items, in quadrature."""
        explained = ndtri(alpha / 2) ** 2 * self.noise
        return float(np.sqrt(max(0, self.half_width(alpha) ** 2 - explained)))

    def p_value(self, values: Values) -> float:
        """The error rate at which the widened Student's interval just reaches zero."""
        # Imported here, so that a run does not wait for it.
        from scipy.optimize import brentq

        def reach(alpha: float) -> float:
            half = stdtrit(len(values) - 1, alpha / 2) * values.std(ddof=1) / np.sqrt(len(values))
            return float(np.hypot(half, self.excess(alpha)) - abs(values.mean()))

        least, most = 1e-12, 1 - 1e-9
        if reach(least) <= 0:
            return least
        if reach(most) >= 0:
            return 1
        return float(brentq(reach, least, most))


def run_spread(runs: Mapping[str, RunScores], weights: Mapping[str, float]) -> RunSpread | None:
    """The spread of a contrast, or None unless one of its conditions has several runs."""
    tables = [weight * runs[name].residuals for name, weight in weights.items() if name in runs]
    if not tables:
        return None
    apart = _spread(tables)
    if len(tables) < len(weights) or len({runs[name].labels for name in weights}) > 1:
        return apart
    paired = _spread([np.sum(tables, axis=0)])
    return paired if _SHARED_LUCK * paired.half_width() ** 2 < apart.half_width() ** 2 else apart


def _spread(tables: list[Values]) -> RunSpread:
    counts = [table.shape[1] for table in tables]
    variance = noise = 0.0
    for table, count in zip(tables, counts, strict=True):
        variance += table.mean(axis=0).var(ddof=1) / count
        noise += table.var(axis=0, ddof=1).sum() / (count - 1) / table.size
    return RunSpread(min(counts), variance, noise, sum(counts) - len(counts))
