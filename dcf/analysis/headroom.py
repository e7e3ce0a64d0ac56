"""Ceiling and floor: when items leave a study no room to show an effect."""

from collections.abc import Iterable, Mapping

import numpy as np

from dcf.analysis.contrasts import Rules
from dcf.analysis.results import NoRoom
from dcf.analysis.sample import Items, Weights
from dcf.importers.export_settings import Resampler

NEARLY_ALL = 0.9
_ROUNDING = 1e-9


def without_voting(name: str, resamplers: Mapping[str, Resampler]) -> str | None:
    """The condition itself or, for a vote, the plain one that it resamples, if there is one.

    A vote that reaches the ceiling shows that resampling works, and not that the task is easy.
    """
    if name not in resamplers or resamplers[name].samples == 1:
        return name
    plain = Resampler(resamplers[name].family, 1)
    return next((other for other, each in resamplers.items() if each == plain), None)


def no_room_on_items(items: Items | None, weights: Weights, rules: Rules) -> NoRoom | None:
    if items is None or items.score_range is None:
        return None
    worst, best = sorted(items.score_range, reverse=rules.lower_is_better)

    def items_at(end: float, conditions: Iterable[str]) -> int:
        scores = np.array([items.each.of("score", name) for name in conditions])
        return int((np.abs(scores - end) <= _ROUNDING * abs(best - worst)).all(axis=0).sum())

    plain = (without_voting(name, rules.resamplers) for name, w in weights.items() if w < 0)
    at_best, at_worst = items_at(best, [*weights, *filter(None, plain)]), items_at(worst, weights)
    most, is_ceiling = max(at_best, at_worst), at_best > at_worst
    if most < NEARLY_ALL * items.count:
        return None
    if items.pass_fail and not rules.lower_is_better:
        what = "are passed by" if is_ceiling else "are failed by"
    else:
        what = f"get the {'best' if is_ceiling else 'worst'} score in"
    holds_for_all = items_at(best if is_ceiling else worst, items.each.conditions) == most
    who = "every condition compared" if holds_for_all else " and ".join(weights)
    share = f"{most:,} of {items.count:,} items {what} {who}"
    if is_ceiling:
        advice = "Try harder items, or a weaker model."
        return NoRoom(kind="ceiling", statement=f"At the ceiling: {share}. {advice}")
    advice = "Check the scorer, or try easier items or a stronger model."
    return NoRoom(kind="floor", statement=f"At the floor: {share}. {advice}")
