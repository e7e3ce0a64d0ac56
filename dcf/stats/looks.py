"""Error rates for a sample that is looked at as it grows.

Each rate is spent as the square of the share played. The intervals of all the looks then hold
together, so the one at the last look holds whatever made the study end there.
"""

from collections.abc import Sequence
from dataclasses import astuple
from functools import cache

import numpy as np
from scipy.special import ndtr

from dcf.stats.intervals import ONE_LOOK, ErrorRates, Values

_NODES = 128


def rates_at_looks(sizes: Sequence[int]) -> list[ErrorRates]:
    """The error rates at each look, from the sample's size at each, up to its planned end."""
    shares = tuple(size / sizes[-1] for size in sizes)
    each = (boundaries(shares, rate) for rate in astuple(ONE_LOOK))
    # Rounded, so that a stored run's verdicts do not hang on a library's last digits.
    return [
        ErrorRates(*(float(f"{2 * ndtr(-z):.6g}") for z in of_look))
        for of_look in zip(*each, strict=True)
    ]


@cache
def boundaries(shares: tuple[float, ...], rate: float) -> tuple[float, ...]:
    """The z beyond which a two-sided test rejects at each look (Lan and DeMets)."""
    # Imported here, so that a run without looks does not wait for it.
    from scipy.optimize import brentq

    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    # Where the running sum can be, with its chance of being there and of not having stopped.
    sums, chances = np.zeros(1), np.ones(1)
    found = []
    for before, share in zip((0, *shares), shares, strict=False):
        step, allowed = np.sqrt(share - before), rate * (share**2 - before**2)
        edge = brentq(_overspent, 0, 10, args=(sums, chances, step, allowed))
        found.append(float(edge / np.sqrt(share)))
        moves = (edge * nodes[:, None] - sums) / step
        density = np.exp(-(moves**2) / 2) @ chances / (step * np.sqrt(2 * np.pi))
        sums, chances = edge * nodes, edge * weights * density
    return tuple(found)


def _overspent(edge: float, sums: Values, chances: Values, step: float, allowed: float) -> float:
    return float(2 * chances @ ndtr((sums - edge) / step) - allowed)
