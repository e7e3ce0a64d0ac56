"""The bootstrap and the jackknife, with fixed draws and at any size."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dcf.stats.intervals import Interval, Values

RESAMPLES = 10_000
_LARGEST_DRAWN = 1000
"""Beyond this many values, they are resampled in groups and not one by one."""
_GROUPS = 200
_AT_A_TIME = 500


def varies(values: Values) -> bool:
    """Whether the values differ by more than rounding."""
    return len(values) > 1 and float(np.ptp(values)) > 1e-9 * float(np.abs(values).max())


def percentile_interval(values: Values, alpha: float = 0.05) -> Interval | None:
    if not varies(values):
        return None
    is_large = len(values) > _LARGEST_DRAWN
    sums = _grouped_resamples(values) if is_large else np.concatenate(list(_resamples(values)))
    low, high = np.quantile(sums / len(values), [alpha / 2, 1 - alpha / 2])
    return float(low), float(high)


def _grouped_resamples(values: Values) -> Values:
    """Bootstrap sums, drawn by narrow bands of values. What varies within a band is normal."""
    scaled = np.round((values - values.min()) / np.ptp(values) * _GROUPS)
    bands = np.unique(scaled, return_inverse=True)[1]
    sizes = np.bincount(bands)
    means = np.bincount(bands, values) / sizes
    variances = np.bincount(bands, (values - means[bands]) ** 2) / sizes
    dice = np.random.RandomState(0)
    counts = dice.multinomial(len(values), sizes / len(values), RESAMPLES)
    sums: Values = counts @ means + np.sqrt(counts @ variances) * dice.standard_normal(RESAMPLES)
    return sums


def _resamples(values: Values) -> Iterator[Values]:
    # Sorted, so that the order of a file's rows cannot move a figure.
    ordered, count = np.sort(values), len(values)
    # RandomState, unlike Generator, promises the same draws in every NumPy release.
    dice = np.random.RandomState(0)
    for _ in range(RESAMPLES // _AT_A_TIME):
        yield ordered[dice.randint(0, count, (_AT_A_TIME, count), dtype=np.int64)].sum(axis=1)


def leaving_one_out(values: Values) -> Values:
    means: Values = (values.sum() - values) / (len(values) - 1)
    return means


def cluster_values(
    values: Values, index: NDArray[np.intp], weights: Values | None = None
) -> Values:
    """A row for each cluster. Their mean is that of the items, and their spread its jackknife's.

    With clusters of one size these are the clusters' means.
    """
    weights = np.ones(len(values)) if weights is None else weights
    sizes, mean = np.bincount(index, weights)[:, None], np.average(values, 0, weights)
    if len(sizes) < 2:
        return np.atleast_2d(np.asarray(mean, dtype=float))
    totals = np.stack([np.bincount(index, column * weights) for column in values.T], axis=1)
    without = (totals.sum(axis=0) - totals) / (sizes.sum() - sizes)
    rows: Values = mean + (len(sizes) - 1) * (without.mean(axis=0) - without)
    return rows
