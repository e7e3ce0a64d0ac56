"""How reliably items pass when they are played again."""

import numpy as np

from dcf.stats.intervals import Values


def all_of_k(successes: Values, passes: Values, k: int) -> Values:
    """The unbiased estimate of pass^k from each pair of counts: C(successes, k) / C(passes, k)."""
    chance = np.ones(successes.shape)
    for before in range(k):
        chance *= (successes - before).clip(0) / (passes - before)
    return chance
