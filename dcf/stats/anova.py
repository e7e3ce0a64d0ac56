"""Tests of equal means that do not assume equal variances."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from dcf.stats.intervals import Values, varies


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
