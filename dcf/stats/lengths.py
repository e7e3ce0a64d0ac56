"""The part of a judge's differences that the answers' lengths do not explain."""

import numpy as np

from dcf.stats.intervals import Values, beyond_normal

_SAME = 0.02
_SAME_CHARACTERS = 3
"""Lengths count as equal if they differ by that share, or by so many characters."""
_PAIRS_A_BAND, _MOST_BANDS = 25, 6
_LEAST_OVERLAP, _FEWEST_OVERLAPPING = 0.1, 8
_NEGLIGIBLE = 0.05


def at_equal_length(
    differences: Values, lengths: Values, weights: Values, alpha: float
) -> tuple[Values, float] | None:
    """A value for each unit, whose mean is the effect, and the share of the evidence that is left.

    `lengths` is unit × condition, with 0 for no answer. Units of equal length stand as they are.
    In the others, whatever a judge makes of length changes sign when the answers change places,
    and an effect does not. So the effect is the intercept beside terms that change sign. It is
    None if the same side is nearly always the longer, since the two then cannot be told apart.
    """
    added = weights.clip(0).sum()
    logs, extra = np.log(np.maximum(1, lengths)), np.abs(lengths @ weights) / added
    gaps = logs @ weights / added
    differ = (np.abs(gaps) > _SAME) & (extra > _SAME_CHARACTERS) & (lengths > 0).all(axis=1)
    values, count = np.where(differ, 0.0, differences), int(differ.sum())
    if not count:
        return values, 1
    terms = _terms(gaps[differ], logs[differ], weights)
    inverse = np.linalg.pinv(terms, 1e-9)

    def unexplained(column: Values) -> Values:
        return column - terms @ (inverse @ column)

    # What is left of a constant weighs each unit by how much it tells of the intercept.
    telling = unexplained(np.ones(count))
    overlap = float(telling @ telling)
    if overlap < max(_FEWEST_OVERLAPPING, _LEAST_OVERLAP * count):
        return (values, 1) if count <= _NEGLIGIBLE * len(values) else None
    effect = telling @ differences[differ] / overlap
    leverage = np.einsum("ij,ji->i", terms, inverse) + telling**2 / overlap
    residuals = unexplained(differences[differ]) - effect * telling
    influence = count * telling / overlap * residuals / np.maximum(1 - leverage, 1e-6)
    values[differ] = effect + (influence - influence.mean()) * beyond_normal(overlap - 1, alpha)
    return values, len(values) / (len(values) - count + count**2 / overlap)


def _terms(gaps: Values, logs: Values, weights: Values) -> Values:
    """Which side is longer, by bands of how much; the gap itself; and ramps in each length."""
    shares = np.linspace(0, 1, 1 + np.clip(len(gaps) // _PAIRS_A_BAND, 1, _MOST_BANDS))
    sides = [np.sign(gaps) * (np.abs(gaps) >= edge) for edge in np.quantile(abs(gaps), shares[:-1])]
    ramps = [np.maximum(logs, knot) @ weights for knot in np.quantile(logs, shares[:-1])]
    return np.column_stack([*sides, *ramps])
