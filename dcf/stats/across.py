"""Whether an effect differs between runs, by the interval of the gap between each two."""

import math
from collections.abc import Sequence
from itertools import combinations

from dcf.stats.intervals import Ends, Evidence, Interval, Values, WorstCase, p_value, spans_zero

Effect = tuple[Values, WorstCase]
"""A contrast's values in one run, and what they may have missed."""


def gaps(effects: Sequence[Effect], is_paired: bool) -> list[Ends]:
    """The interval of each gap. They are a family, and share the error rate."""
    return [(_paired if is_paired else _apart)(*pair) for pair in combinations(effects, 2)]


def p_of_any_gap(effects: Sequence[Effect], is_paired: bool) -> float:
    family, least = gaps(effects, is_paired), 1.0
    for ends in family:
        if not spans_zero(ends(least)):
            least = p_value(ends)
    return min(1, len(family) * least)


def _paired(first: Effect, second: Effect) -> Ends:
    (values, one), (others, other) = first, second
    extremes = None
    if one.extremes and other.extremes:
        extremes = one.extremes[0] - other.extremes[1], one.extremes[1] - other.extremes[0]
    worst = WorstCase(extremes, max(one.loss, other.loss), min(one.chances, other.chances))
    return Evidence.of(values - others, worst).ends


def _apart(first: Effect, second: Effect) -> Ends:
    """The widths of the runs' own intervals add in quadrature (Zou and Donner)."""
    one, other = Evidence.of(*first), Evidence.of(*second)

    def ends(alpha: float) -> Interval:
        (low, high), (other_low, other_high) = one.ends(alpha), other.ends(alpha)
        below = math.hypot(one.mean - low, other_high - other.mean)
        above = math.hypot(high - one.mean, other.mean - other_low)
        return one.mean - other.mean - below, one.mean - other.mean + above

    return ends
