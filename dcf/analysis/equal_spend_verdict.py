"""The verdict at equal spend. The rival was chosen by its score, and the interval allows for it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dcf.analysis.equal_spend import affordable, is_steady, mixture_sentences, pseudo_values
from dcf.analysis.results import Inference, Interval, Intervals, Mixture
from dcf.analysis.sample import Sample
from dcf.analysis.uncertainty import Uncertainty, block_uncertainty, item_uncertainty
from dcf.analysis.verdicts import Criteria, conclude, no_inference
from dcf.stats.intervals import Values, spans_zero, t_interval, t_test_p

_CLEARLY_BEHIND = 0.99


def infer_at_equal_spend(
    sample: Sample, metric: str, chosen: Mixture, criteria: Criteria, rare_loss: float | None
) -> Inference:
    rivals = affordable(chosen)
    if unsteady := [each for each in rivals if not is_steady(sample, each)]:
        reason = (
            f"{' and '.join(unsteady[0].bracket)} spend so nearly the same that one "
            f"{sample.replicate} decides which is dearer. Take one of them out of `against`."
        )
        estimate = float(sample.differences(metric, chosen.weights).mean())
        inference = no_inference(metric, reason, sample.rates).model_copy(
            update={"estimate": estimate}
        )
    else:
        each = [_uncertainty(sample, metric, rival, rare_loss) for rival in rivals]
        values = pseudo_values(sample, metric, chosen)
        ways = 1 + sum(_could_be_best(other.values, values) for other in each)
        own = _uncertainty(sample, metric, chosen, rare_loss, ways)
        against_all = _against_all(own, each, ways, criteria.lower_is_better)
        inference = conclude(against_all, metric, replace(criteria, rival=chosen.name))
    statement = f"{inference.statement} {mixture_sentences(chosen)}"
    return inference.model_copy(update={"statement": statement})


def _uncertainty(
    sample: Sample, metric: str, rival: Mixture, rare_loss: float | None, ways: int = 1
) -> Uncertainty:
    values = pseudo_values(sample, metric, rival)
    if sample.items:
        return item_uncertainty(sample.items, values, metric, rival.weights, ways, sample.rates)
    # Pseudo-values are not independent, so none is resampled or flipped.
    return replace(
        block_uncertainty(values, rare_loss, ways, sample.rates), p_value=t_test_p(values)
    )


def _could_be_best(other: Values, chosen: Values) -> bool:
    """A rival that plays just as the chosen one does is no second chance to look good."""
    interval = t_interval(other - chosen, _CLEARLY_BEHIND)
    return interval is not None and spans_zero(interval) and not np.allclose(other, chosen, atol=0)


def _against_all(
    own: Uncertainty, each: Sequence[Uncertainty], ways: int, lower_is_better: bool
) -> Uncertainty:
    """A gain must hold against every rival, so that end of the interval is the worst of them all.

    The other end is from `own`, which is wide enough for the luckiest of `ways` rivals.
    """
    sign = -1 if lower_is_better else 1

    def joined(ends: Interval | None, others: Sequence[Interval | None]) -> Interval | None:
        known = [other for other in others if other]
        if not (ends and known):
            return ends
        lows, highs = zip(*known, strict=True)
        return (ends[0], max(highs)) if lower_is_better else (min(lows), ends[1])

    p_value, padding = own.p_value, own.padding
    if p_value is not None and sign * own.values.mean() > 0:
        p_value = max(e.p_value or 0 if sign * e.values.mean() > 0 else 1 for e in each)
    elif p_value is not None:
        p_value = min(1, ways * p_value)
    if padding:
        paddings = [e.padding for e in each if e.padding]
        unpadded = joined(padding.unpadded, [other.unpadded for other in paddings])
        padding = replace(padding, unpadded=unpadded or padding.unpadded)
    intervals = Intervals(
        calibrated=joined(own.intervals.calibrated, [e.intervals.calibrated for e in each]),
        guarded=joined(own.intervals.guarded, [e.intervals.guarded for e in each]),
    )
    bounds = joined(own.bounds, [e.bounds for e in each])
    return Uncertainty(own.values, intervals, bounds, p_value, padding)
