"""A sample of items, or of their clusters. Passes are averaged first, and are never more items."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from dcf.analysis.results import Interval, Subgroup
from dcf.analysis.sample import Items, Sample
from dcf.stats.intervals import Values, padded_interval, t_interval


def item_sample(
    conditions: Sequence[str],
    metrics: Mapping[str, Values],
    score_range: tuple[float, float] | None,
    clusters: Sequence[str] | None = None,
    pass_fail: bool | None = None,
) -> Sample:
    """Each metric is item × condition. Give `pass_fail` where averaged passes would hide it."""
    each = Sample(tuple(conditions), metrics, "item")
    if pass_fail is None:
        pass_fail = score_range == (0, 1) and bool(np.isin(metrics["score"], (0, 1)).all())
    if clusters is None:
        return Sample(each.conditions, metrics, "item", Items(each, score_range, None, pass_fail))
    index = np.unique(np.asarray(clusters), return_inverse=True)[1]
    by_cluster = {name: _jackknifed(values, index) for name, values in metrics.items()}
    items = Items(each, score_range, index, pass_fail)
    return Sample(each.conditions, by_cluster, "cluster", items)


def _jackknifed(values: Values, index: NDArray[np.intp]) -> Values:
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


def score_interval(sample: Sample, condition: str) -> Interval | None:
    return _interval(sample, {condition: 1})


def subgroup(sample: Sample, weights: Mapping[str, float], rows: NDArray[np.bool_]) -> Subgroup:
    """The contrast in score among the items that `rows` marks."""
    items = sample.items
    assert items
    part = item_sample(
        sample.conditions,
        {"score": items.each.metrics["score"][rows]},
        items.score_range,
        None if items.clusters is None else items.clusters[rows].tolist(),
    )
    return Subgroup(
        estimate=float(items.each.differences("score", weights)[rows].mean()),
        calibrated=_interval(part, weights),
        items=int(np.count_nonzero(rows)),
    )


def _interval(sample: Sample, weights: Mapping[str, float]) -> Interval | None:
    values = sample.differences("score", weights)
    extremes = sample.items.extremes(weights) if sample.items else None
    return padded_interval(values, extremes) if extremes else t_interval(values)
