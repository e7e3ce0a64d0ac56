"""From paired differences to a verdict in plain words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dcf.analysis.inference.uncertainty import Padding, Uncertainty, block_uncertainty
from dcf.analysis.results import ContrastResult, Inference, Interval, Intervals, Verdict
from dcf.analysis.spend import SPEND_WORDS, quantity
from dcf.analysis.units import Units
from dcf.stats.intervals import ONE_LOOK, ErrorRates, Values, holm, is_within, spans_zero
from dcf.stats.resampling import percentile_interval, sign_flip_p


@dataclass(frozen=True)
class Criteria:
    """How a difference is judged and worded."""

    margin: float | None
    replicate: str = "block"
    units: Units = Units.POINTS
    lower_is_better: bool = False
    margin_advice: str = "give --margin"
    rival: str | None = None
    """What the verdict names as the other side."""
    rates: ErrorRates = ONE_LOOK


def infer(
    differences: Values, metric: str, criteria: Criteria, rare_loss: float | None
) -> Inference:
    uncertainty = block_uncertainty(differences, rare_loss, rates=criteria.rates)
    inference = conclude(uncertainty, metric, criteria)
    return with_percentile(inference, differences).model_copy(
        update={"p_value": sign_flip_p(differences)}
    )


def with_percentile(inference: Inference, differences: Values) -> Inference:
    percentile = {"percentile": percentile_interval(differences, inference.alpha)}
    intervals = inference.intervals.model_copy(update=percentile)
    return inference.model_copy(update={"intervals": intervals})


def opening(verdict: str, metric: str, rival: str | None = None) -> str:
    """The first sentence of a statement of better or worse, in which a report names conditions."""
    if metric in SPEND_WORDS and not rival:
        amount = "fewer" if verdict == "better" else "more"
        return f"{verdict.capitalize()}: it spends {amount} {SPEND_WORDS[metric]}."
    return f"{verdict.capitalize()} than {rival}." if rival else f"{verdict.capitalize()}."


def infer_spend(
    differences: Values,
    spend: str,
    replicate: str,
    flip_p: float | None = None,
    rates: ErrorRates = ONE_LOOK,
) -> Inference:
    """Less is better, with no margin and no guarded interval. Any `flip_p` must agree."""
    criteria = Criteria(None, replicate, lower_is_better=True, rates=rates)
    inference = infer(differences, spend, criteria, None)
    if flip_p is not None:
        inference = inference.model_copy(update={"p_value": flip_p})
    interval, mean = inference.intervals.calibrated, float(differences.mean())
    if len(differences) < 2:
        return inference
    if interval:
        is_clear = not spans_zero(interval) and (flip_p or 0) < rates.alpha
        low, high = (quantity(end, spend, sign=True) for end in interval)
        detail = f"The data rule out differences below {low} and above {high} an episode."
        if not (is_clear or spans_zero(interval)):
            detail = (
                f"The interval, {low} to {high} an episode, leaves out zero, but too few "
                f"{replicate}s differ for the sign-flip test to agree."
            )
    else:
        # Spend can well be constant, and then the sign-flip test alone can conclude it.
        is_clear = (inference.p_value or 1) < rates.alpha
        detail = (
            f"The difference is {quantity(mean, spend, sign=True)} an episode in all "
            f"{len(differences)} {replicate}s, so there is no interval."
        )
    verdict = "inconclusive" if not is_clear else "worse" if mean > 0 else "better"
    if is_clear or interval:
        detail = f"{opening(verdict, spend) if is_clear else 'Inconclusive.'} {detail}"
    return inference.model_copy(
        update={
            "verdict": verdict,
            "not_worse": verdict == "better",
            "statement": detail,
        }
    )


def no_inference(metric: str, reason: str, rates: ErrorRates) -> Inference:
    return Inference(
        metric=metric,
        estimate=None,
        intervals=Intervals(),
        p_value=None,
        alpha=rates.alpha,
        verdict="inconclusive",
        statement=f"No verdict. {reason}",
        differences=(),
    )


def conclude(uncertainty: Uncertainty, metric: str, criteria: Criteria) -> Inference:
    intervals, bounds, margin = uncertainty.intervals, uncertainty.bounds, criteria.margin
    verdict = _verdict(intervals.calibrated or bounds, bounds, uncertainty.p_value, criteria)
    unpadded = uncertainty.padding.unpadded if uncertainty.padding else None
    is_decided, guarded = verdict in ("better", "worse"), intervals.guarded
    harm = bounds and (bounds[1] if criteria.lower_is_better else -bounds[0])
    inference = Inference(
        metric=metric,
        estimate=float(uncertainty.values.mean()),
        intervals=intervals,
        p_value=uncertainty.p_value,
        alpha=criteria.rates.alpha,
        verdict=verdict,
        fragile=is_decided and guarded is not None and spans_zero(guarded),
        within_margin=margin is not None and is_within(bounds, margin),
        not_worse=verdict == "better"
        or (margin is not None and harm is not None and harm < margin),
        padding_decides=verdict == "inconclusive"
        and _verdict(unpadded, unpadded, uncertainty.p_value, criteria) != verdict,
        statement="",
        differences=tuple(uncertainty.values.tolist()),
    )
    statement = " ".join(_sentences(inference, uncertainty.padding, criteria))
    return inference.model_copy(update={"statement": statement})


def _verdict(
    interval: Interval | None, bounds: Interval | None, p_value: float | None, criteria: Criteria
) -> Verdict:
    if interval and not spans_zero(interval) and (p_value or 0) < criteria.rates.alpha:
        return "better" if (interval[0] > 0) != criteria.lower_is_better else "worse"
    return (
        "equivalent" if criteria.margin and is_within(bounds, criteria.margin) else "inconclusive"
    )


def _sentences(inference: Inference, padding: Padding | None, criteria: Criteria) -> Iterator[str]:
    count, replicate, verdict = len(inference.differences), criteria.replicate, inference.verdict
    interval, units = inference.intervals.calibrated, criteria.units
    if count < 2:
        yield f"One {replicate} gives no interval: nothing shows how much {replicate}s vary."
        yield f"Run more {replicate}s."
        return
    if interval is None and verdict == "inconclusive":
        yield (
            f"The difference is the same in all {count} {replicate}s, so they give no measure of "
            "chance and no verdict. Either play is deterministic, or what varies is too rare to "
            "have shown."
        )
        return
    margin = units.margin(criteria.margin or 0)
    if verdict == "equivalent":
        yield f"Equivalent{f' to {criteria.rival}' if criteria.rival else ''} within {margin}."
    elif verdict == "inconclusive":
        yield "Inconclusive."
    else:
        yield opening(verdict, inference.metric, criteria.rival)
    if interval is None:
        yield (
            f"The difference is {units.difference(inference.differences[0])} in all {count} "
            f"{replicate}s, so there is no interval."
        )
        return
    low, high = map(units.difference, interval)
    if verdict in ("better", "worse") or spans_zero(interval):
        yield f"The data rule out differences below {low} and above {high}."
    else:
        yield (
            f"The interval, {low} to {high}, leaves out zero, but too few {replicate}s differ "
            f"for the sign-flip test to agree (p = {inference.p_value:.3g})."
        )
    if inference.fragile:
        yield "Fragile: one rare loss that the sample did not show could undo it."
    if inference.within_margin and verdict != "equivalent":
        yield f"The difference is also within the margin of {margin}."
    if verdict == "inconclusive":
        yield _on_equivalence(interval, criteria)
    if padding and inference.padding_decides:
        yield from _on_padding(padding, inference.p_value, criteria)


def _on_padding(padding: Padding, p_value: float | None, criteria: Criteria) -> Iterator[str]:
    replicate = criteria.replicate
    verdict = _verdict(padding.unpadded, padding.unpadded, p_value, criteria)
    yield (
        f"The padding alone decides this: it allows for a rare {replicate} that is won or lost "
        f"outright, which {len(padding.values):,} {replicate}s could have missed. Without it the "
        f"interval is {criteria.units.span(padding.unpadded)}, and the verdict would be {verdict}."
    )
    needed = padding.replicates_until(
        lambda ends: _verdict(ends, ends, p_value, criteria) == verdict, criteria.rates.alpha
    )
    count = f"About {needed:,}" if needed else "Far more"
    yield f"{count} {replicate}s like these would settle it."


def _on_equivalence(interval: Interval, criteria: Criteria) -> str:
    if criteria.margin is None:
        return f"That does not show equivalence; {criteria.margin_advice} to test for it."
    margin = criteria.units.margin(criteria.margin)
    if is_within(interval, criteria.margin):
        return (
            f"Equivalence within {margin} is not shown either: with this few "
            f"{criteria.replicate}s, rare losses could have gone unseen."
        )
    return f"That shows neither a difference nor equivalence within {margin}."


def with_holm(contrasts: Sequence[ContrastResult]) -> tuple[ContrastResult, ...]:
    """The secondary contrasts are one family, and the exploratory ones another.

    A contrast that could not be tested still counts towards its family's size.
    """
    results = list(contrasts)
    for status, fewest in (("secondary", 1), ("exploratory", 2)):
        family = {n: c for n, c in enumerate(contrasts) if c.status == status}
        adjusted = holm([1.0 if c.p_value is None else c.p_value for c in family.values()])
        for (index, contrast), p_holm in zip(family.items(), adjusted, strict=True):
            if contrast.p_value is None or len(family) < fewest:
                continue
            caveats = contrast.caveats
            is_decided = contrast.verdict in ("better", "worse")
            if len(family) > 1 and is_decided and p_holm >= contrast.alpha:
                caveats += ("It does not hold after Holm's adjustment for several contrasts.",)
            results[index] = contrast.model_copy(update={"p_holm": p_holm, "caveats": caveats})
    return tuple(results)
