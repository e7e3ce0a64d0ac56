"""The jackknife, which leaves out one value or one cluster at a time."""

import numpy as np
from numpy.typing import NDArray

from dcf.stats.intervals import Values


def leaving_one_out(values: Values) -> Values:
    means: Values = (values.sum() - values) / (len(values) - 1)
    return means


def cluster_values(values: Values, index: NDArray[np.intp]) -> Values:
    """A row for each cluster. Their mean is that of the items, and their spread its jackknife's.

    With clusters of one size these are the clusters' means.
    """
    sizes = np.bincount(index)[:, None]
    if len(sizes) < 2:
        return np.atleast_2d(np.asarray(values.mean(axis=0), dtype=float))
    totals = np.stack([np.bincount(index, column) for column in values.T], axis=1)
    without = (totals.sum(axis=0) - totals) / (len(values) - sizes)
    rows: Values = values.mean(axis=0) + (len(sizes) - 1) * (without.mean(axis=0) - without)
    return rows
