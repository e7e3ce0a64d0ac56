"""The verdict over items: a padded interval, and a sign-flip test that must agree with it."""

from collections.abc import Mapping

import numpy as np

from dcf.analysis.inference import Terms, judge, no_inference
from dcf.analysis.intervals import (
    Values,
    grouped_sign_flip_p,
    padded_interval,
    t_interval,
)
from dcf.analysis.results import Inference, Interval, Intervals
from dcf.analysis.sample import Items, Sample

FEW_CLUSTERS = 10


def infer_items(
    sample: Sample, values: Values, metric: str, weights: Mapping[str, float], terms: Terms
) -> Inference:
    """`values` are the contrast in each replicate, or its jackknife values."""
    items = sample.items
    assert items
    if np.isnan(values).any():
        return no_inference(metric, "Some items have no score.")
    interval = _calibrated(items, values, metric, weights)
    totals = items.totals(metric, weights)
    p_value = grouped_sign_flip_p(totals) if len(totals) > 1 else None
    return judge(values, metric, Intervals(calibrated=interval), interval, terms, p_value)


def _calibrated(
    items: Items, values: Values, metric: str, weights: Mapping[str, float]
) -> Interval | None:
    extremes = items.extremes(weights)
    if extremes is None:
        return t_interval(values)
    if metric != "net_score":
        return padded_interval(values, extremes)
    # The imagined items cost what the others do, and the cost itself has no bounds.
    cost = float(values.mean() - items.each.differences("score", weights).mean())
    return padded_interval(values, (extremes[0] + cost, extremes[1] + cost), clip=False)


def wins_and_losses(
    items: Items, metric: str, weights: Mapping[str, float], lower_is_better: bool
) -> dict[str, int]:
    gains = items.each.differences(metric, weights) * (-1 if lower_is_better else 1)
    return {"wins": int((gains > 0).sum()), "losses": int((gains < 0).sum())}
