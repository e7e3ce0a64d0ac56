"""The evidence over items: a padded interval, and a sign-flip test that must agree with it."""

from collections.abc import Iterator, Mapping

import numpy as np

from dcf.analysis.results import Intervals
from dcf.analysis.sample import Items
from dcf.analysis.uncertainty import Evidence, Padding, interval_or_point, shared_level
from dcf.stats.intervals import Values, grouped_sign_flip_p, padded_interval, t_interval

FEW_CLUSTERS = 10
_FAIRLY_EQUAL = 2 / 3
"""Clusters are unequal where Kish's effective number is below this share of their count."""


def item_evidence(
    items: Items, values: Values, metric: str, weights: Mapping[str, float], ways: int = 1
) -> Evidence:
    """The error rate is shared between `ways` intervals."""
    level, totals = shared_level(0.95, ways), items.totals(metric, weights)
    p_value = grouped_sign_flip_p(totals) if len(totals) > 1 else None
    unpadded, extremes = interval_or_point(values, level), items.extremes(weights)
    if extremes is None or unpadded is None:
        return Evidence(values, Intervals(calibrated=t_interval(values, level)), unpadded, p_value)
    if is_net := metric == "net_score":
        # The imagined items cost what the others do, and the cost itself has no bounds.
        cost = float(values.mean() - items.each.differences("score", weights).mean())
        extremes = extremes[0] + cost, extremes[1] + cost
    interval = padded_interval(values, extremes, not is_net, level)
    padding = Padding(values, extremes, unpadded)
    return Evidence(values, Intervals(calibrated=interval), interval, p_value, padding)


def cluster_caveats(items: Items) -> Iterator[str]:
    if items.clusters is None:
        return
    sizes = np.bincount(items.clusters)
    count, effective = len(sizes), sizes.sum() ** 2 / (sizes**2).sum()
    if count < FEW_CLUSTERS:
        yield f"The interval is calibrated from {FEW_CLUSTERS} clusters up, and there are {count}."
    if effective < _FAIRLY_EQUAL * count:
        yield (
            f"The {count} clusters are so unequal in size that they weigh as {effective:.0f} equal "
            "ones would. If a rare kind of cluster matters, the interval can be too narrow."
        )


def wins_and_losses(
    items: Items, metric: str, weights: Mapping[str, float], lower_is_better: bool
) -> dict[str, int]:
    gains = items.each.differences(metric, weights) * (-1 if lower_is_better else 1)
    return {"wins": int((gains > 0).sum()), "losses": int((gains < 0).sum())}
