"""How reliably items pass when they are played again."""

import numpy as np
from numpy.typing import NDArray


def all_of_k(successes: NDArray[np.float64], passes: NDArray[np.integer]) -> dict[int, float]:
    """pass^k, from each item's counts, for each k up to the fewest passes that an item has."""
    before = np.arange(passes.min())
    next_succeeds = (successes[:, None] - before).clip(0) / (passes[:, None] - before)
    return dict(enumerate(next_succeeds.cumprod(axis=1).mean(axis=0).tolist(), 1))
