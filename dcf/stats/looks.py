"""The error rate at each of a study's looks."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import ndtr

from dcf.stats.intervals import ALPHA, Values

_NODES = 128


def alphas_at_looks(sizes: Sequence[int]) -> tuple[float, ...]:
    """The error rate at each look, from the sample's size at each, up to its planned end.

    The error is spent as the square of the share played (Lan and DeMets). The intervals of all the
    looks then hold together, so the last one holds whatever made the study end there.
    """
    return _alphas(tuple(size / sizes[-1] for size in sizes)) if len(sizes) > 1 else (ALPHA,)


@cache
def _alphas(shares: tuple[float, ...]) -> tuple[float, ...]:
    # Imported here, so that a run without looks does not wait for it.
    from scipy.optimize import brentq

    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    # Where the running sum can be, with its chance of being there and of not having stopped.
    sums, chances = np.zeros(1), np.ones(1)
    found = []
    for before, share in zip((0, *shares), shares, strict=False):
        step, allowed = np.sqrt(share - before), ALPHA * (share**2 - before**2)
        edge = brentq(_overspent, 0, 10, args=(sums, chances, step, allowed))
        # Rounded, so that a stored run's verdicts do not hang on a library's last digits.
        found.append(float(f"{2 * ndtr(-edge / np.sqrt(share)):.6g}"))
        moves = (edge * nodes[:, None] - sums) / step
        density = np.exp(-(moves**2) / 2) @ chances / (step * np.sqrt(2 * np.pi))
        sums, chances = edge * nodes, edge * weights * density
    return tuple(found)


def _overspent(edge: float, sums: Values, chances: Values, step: float, allowed: float) -> float:
    return float(2 * chances @ ndtr((sums - edge) / step) - allowed)
