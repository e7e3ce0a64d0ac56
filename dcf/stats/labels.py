"""A judge's scores, corrected by labels on a random sample (prediction-powered inference)."""

import numpy as np

from dcf.stats.intervals import Values, beyond_normal


def corrected(judged: Values, labels: Values, weights: Values, alpha: float) -> Values:
    """Values whose mean and spread are those of the corrected estimate.

    The arrays' last axis is the conditions, and a unit with no labels has NaN. The judge counts
    for as much as it foretells the labels in this contrast, so a useless one costs nothing.
    """
    is_labelled = ~np.isnan(labels).any(axis=-1)
    count = int(is_labelled.sum())
    (spread, shared), _ = np.cov(judged[is_labelled] @ weights, labels[is_labelled] @ weights)
    trusted = np.clip(shared / spread, 0, 1) * judged if spread > 1e-12 else 0 * judged
    errors = (labels - trusted)[is_labelled]
    # The errors' spread is known only from the labelled units, which Student's t allows for.
    doubt = beyond_normal(count - 2, alpha) * np.sqrt(count / (count - 2))
    values: Values = trusted + errors.mean(axis=0)
    values[is_labelled] += (errors - errors.mean(axis=0)) * (
        1 + doubt * (is_labelled.size / count - 1)
    )
    return values
