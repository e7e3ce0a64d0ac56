"""The bootstrap, the sign-flip test and the jackknife, with fixed draws and at any size."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from dcf.stats.intervals import Interval, Values, varies

RESAMPLES = 10_000
MOST_EXACT = 20
SIGN_FLIPS = 20_000
_LARGEST_CACHED = 100
_LARGEST_DRAWN = 1000
"""Beyond this many values, they are resampled in groups and not one by one."""
_GROUPS = 200


def percentile_interval(values: Values, alpha: float = 0.05) -> Interval | None:
    if not varies(values):
        return None
    is_large = len(values) > _LARGEST_DRAWN
    sums = _grouped_resamples(values) if is_large else _weighted_sums(values, "resample")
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


def sign_flip_p(values: Values) -> float | None:
    """The two-sided p-value: exact up to MOST_EXACT values, and from seeded draws beyond."""
    if len(values) < 2:
        return None
    if len(values) > _LARGEST_DRAWN:
        return grouped_sign_flip_p(values)
    observed = abs(values.sum()) - 1e-9 * float(np.abs(values).sum())
    if len(values) > MOST_EXACT:
        extreme = np.count_nonzero(np.abs(_weighted_sums(values, "flip")) >= observed)
        return float(extreme + 1) / (SIGN_FLIPS + 1)
    sums = np.zeros(1)
    for value in values:
        sums = np.concatenate([sums + value, sums - value])
    return float(np.mean(np.abs(sums) >= observed))


def grouped_sign_flip_p(values: Values) -> float:
    """The sign-flip test with values of one size flipped together, so that many cost no more.

    It is exact where there are few sizes. With one size it is McNemar's exact test.
    """
    if not values.any():
        return 1.0
    scaled = values[values != 0] / np.abs(values).max()
    sizes, counts = np.unique(np.abs(scaled).round(12), return_counts=True)
    observed = abs(scaled.sum()) - 1e-9 * np.abs(scaled).sum()
    if np.log2(counts + 1).sum() > MOST_EXACT:
        extreme = np.count_nonzero(np.abs(_grouped_flips(sizes, counts)) >= observed)
        return float(extreme + 1) / (SIGN_FLIPS + 1)
    sums, chances = np.zeros(1), np.ones(1)
    for size, count in zip(sizes, counts, strict=True):
        heads = np.arange(count + 1)
        ways = gammaln(count + 1) - gammaln(heads + 1) - gammaln(count - heads + 1)
        sums = np.add.outer(sums, size * (2 * heads - count)).ravel()
        chances = np.outer(chances, np.exp(ways - count * np.log(2))).ravel()
    # Twelve figures drop the logarithms' rounding. A p-value too small to store is not zero.
    return max(float(f"{chances[np.abs(sums) >= observed].sum() / chances.sum():.12g}"), 1e-300)


def _grouped_flips(sizes: Values, counts: NDArray[np.intp]) -> Values:
    """Sums in which the sizes that weigh most are flipped, and the many others are normal."""
    order = np.argsort(-counts * sizes**2, kind="stable")
    most, others = order[:_GROUPS], order[_GROUPS:]
    dice = np.random.RandomState(0)
    heads = dice.binomial(counts[most], 0.5, (SIGN_FLIPS, len(most)))
    rest = np.sqrt(counts[others] @ sizes[others] ** 2) * dice.standard_normal(SIGN_FLIPS)
    sums: Values = (2 * heads - counts[most]) @ sizes[most] + rest
    return sums


def _weighted_sums(values: Values, kind: str) -> Values:
    count = len(values)
    chunks = _cached_weights(count, kind) if count <= _LARGEST_CACHED else _weights(count, kind)
    # Sorted, so that the order of a file's rows cannot move a figure.
    ordered = np.sort(values)
    return np.concatenate([chunk @ ordered for chunk in chunks])


@lru_cache(maxsize=8)
def _cached_weights(count: int, kind: str) -> list[Values]:
    return list(_weights(count, kind))


def _weights(count: int, kind: str) -> Iterator[Values]:
    # RandomState, unlike Generator, promises the same draws in every NumPy release.
    dice = np.random.RandomState(0)
    rows = 2000 if count <= _LARGEST_CACHED else 200
    for _ in range((SIGN_FLIPS if kind == "flip" else RESAMPLES) // rows):
        if kind == "flip":
            yield dice.randint(0, 2, (rows, count), dtype=np.int64) * 2.0 - 1
        else:
            draws = dice.randint(0, count, (rows, count), dtype=np.int64)
            cells = (draws + count * np.arange(rows)[:, None]).ravel()
            yield np.bincount(cells, minlength=rows * count).reshape(rows, count).astype(float)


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
