"""The jackknife, which leaves out one value or one cluster at a time."""

import numpy as np
from numpy.typing import NDArray

from dcf.stats.intervals import Values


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
