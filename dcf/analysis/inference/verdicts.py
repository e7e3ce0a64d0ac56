"""From paired differences to a verdict in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass

from dcf.analysis.inference.uncertainty import Padding, Uncertainty, block_uncertainty
from dcf.analysis.results import ContrastResult, Inference, Interval, Intervals, Verdict
from dcf.analysis.spend import SPEND_WORDS, quantity
from dcf.analysis.units import Units
from dcf.notices import Notice
from dcf.stats.intervals import (
    ONE_LOOK,
    ErrorRates,
    Values,
    holm,
    is_within,
    spans_zero,
    t_interval,
)
from dcf.stats.resampling import percentile_interval, sign_flip_p

FRAGILE = "Fragile: one rare loss that the sample did not show could undo it."
_FAILS_HOLM = Notice(
    "fails-holm", "caveat", "It does not hold after Holm's adjustment for several contrasts."
)


@dataclass(frozen=True)
class Criteria:
    """How a difference is judged and worded."""

    margin: float | None
    replicate: str = "block"
    units: Units = Units.POINTS
    unit_name: str = ""
    """What follows a figure where its unit is spelt out, such as " points"."""
    lower_is_better: bool = False
    margin_advice: str = "give --margin"
    rival: str | None = None
    """What the verdict names as the other side."""
    about_rival: tuple[str, ...] = ()
    """The sentences that describe the rival, with which the statement ends."""
    rates: ErrorRates = ONE_LOOK


def infer(
    differences: Values, metric: str, criteria: Criteria, rare_loss: float | None
) -> Inference:
    """The verdict over blocks. The interval decides, and the sign-flip test is only reported."""
    uncertainty = block_uncertainty(differences, rare_loss, rates=criteria.rates)
    return conclude(
        uncertainty, metric, criteria, bootstrap=True, reported_p=sign_flip_p(differences)
    )


def conclude(
    uncertainty: Uncertainty,
    metric: str,
    criteria: Criteria,
    bootstrap: bool = False,
    reported_p: float | None = None,
) -> Inference:
    """The verdict that an uncertainty allows. `bootstrap` adds the percentile interval."""
    values, bounds, padding = uncertainty.values, uncertainty.bounds, uncertainty.padding
    calibrated, p_value = uncertainty.intervals.calibrated, uncertainty.p_value
    verdict = _verdict(calibrated or bounds, bounds, p_value, criteria)
    on_padding = []
    if padding and verdict == "inconclusive":
        on_padding = _on_padding(padding, p_value, criteria)
    closing = (*on_padding, *criteria.about_rival)
    return Inference(
        metric=metric,
        estimate=float(values.mean()),
        intervals=Intervals(
            percentile=percentile_interval(values, criteria.rates.alpha) if bootstrap else None,
            calibrated=calibrated,
            guarded=uncertainty.intervals.guarded,
        ),
        p_value=p_value if reported_p is None else reported_p,
        alpha=criteria.rates.alpha,
        verdict=verdict,
        fragile=_is_fragile(verdict, uncertainty),
        within_margin=_is_within_margin(bounds, criteria),
        not_worse=verdict == "better" or _rules_out_harm(bounds, criteria),
        padding_decides=bool(on_padding),
        sentences=(*_sentences(verdict, uncertainty, criteria, unit=""), *closing),
        sentences_with_units=(
            *_sentences(verdict, uncertainty, criteria, criteria.unit_name),
            *closing,
        ),
        differences=tuple(values.tolist()),
    )


def infer_spend(
    differences: Values,
    spend: str,
    replicate: str,
    flip_p: float | None = None,
    rates: ErrorRates = ONE_LOOK,
) -> Inference:
    """The verdict on a spend: less is better, and there is no margin. Any `flip_p` must agree."""
    mean, interval = float(differences.mean()), t_interval(differences, rates.level)
    p_value = sign_flip_p(differences) if flip_p is None else flip_p
    if interval:
        is_clear = not spans_zero(interval) and (flip_p or 0) < rates.alpha
        low, high = (quantity(end, spend, sign=True) for end in interval)
        if is_clear or spans_zero(interval):
            grounds = f"The data rule out differences below {low} and above {high} an episode."
        else:
            grounds = (
                f"The interval, {low} to {high} an episode, leaves out zero, but too few "
                f"{replicate}s differ for the sign-flip test to agree."
            )
    elif len(differences) > 1:
        # Spend can well be constant, and then the sign-flip test alone can conclude it.
        is_clear = (p_value or 1) < rates.alpha
        grounds = (
            f"The difference is {quantity(mean, spend, sign=True)} an episode in all "
            f"{len(differences)} {replicate}s, so there is no interval."
        )
    else:
        is_clear, grounds = False, _on_one_replicate(replicate)
    verdict: Verdict = "inconclusive"
    opening = ["Inconclusive."] if interval else []
    if is_clear and mean > 0:
        verdict, opening = "worse", [f"Worse: it spends more {SPEND_WORDS[spend]}."]
    elif is_clear:
        verdict, opening = "better", [f"Better: it spends fewer {SPEND_WORDS[spend]}."]
    percentile = percentile_interval(differences, rates.alpha)
    return Inference(
        metric=spend,
        estimate=mean,
        intervals=Intervals(percentile=percentile, calibrated=interval),
        p_value=p_value,
        alpha=rates.alpha,
        verdict=verdict,
        not_worse=verdict == "better",
        sentences=(*opening, grounds),
        differences=tuple(differences.tolist()),
    )


def no_inference(
    metric: str, reasons: Sequence[str], rates: ErrorRates, estimate: float | None = None
) -> Inference:
    return Inference(
        metric=metric,
        estimate=estimate,
        intervals=Intervals(),
        p_value=None,
        alpha=rates.alpha,
        verdict="inconclusive",
        sentences=("No verdict.", *reasons),
        differences=(),
    )


def with_holm(contrasts: Sequence[ContrastResult]) -> tuple[ContrastResult, ...]:
    """The contrasts with Holm's p, among the secondary ones and among the exploratory ones.

    A contrast that could not be tested still counts towards its family's size.
    """
    results = list(contrasts)
    for status, fewest in (("secondary", 1), ("exploratory", 2)):
        family = {n: c for n, c in enumerate(contrasts) if c.status == status}
        adjusted = holm([1.0 if c.p_value is None else c.p_value for c in family.values()])
        for (index, contrast), p_holm in zip(family.items(), adjusted, strict=True):
            if contrast.p_value is None or len(family) < fewest:
                continue
            result = contrast.model_copy(update={"p_holm": p_holm})
            is_decided = contrast.verdict in ("better", "worse")
            if len(family) > 1 and is_decided and not result.survives_holm:
                result = result.with_caveats([_FAILS_HOLM])
            results[index] = result
    return tuple(results)


def _verdict(
    interval: Interval | None, bounds: Interval | None, p_value: float | None, criteria: Criteria
) -> Verdict:
    if interval and not spans_zero(interval) and (p_value or 0) < criteria.rates.alpha:
        return "better" if (interval[0] > 0) != criteria.lower_is_better else "worse"
    return "equivalent" if _is_within_margin(bounds, criteria) else "inconclusive"


def _is_within_margin(bounds: Interval | None, criteria: Criteria) -> bool:
    return criteria.margin is not None and is_within(bounds, criteria.margin)


def _rules_out_harm(bounds: Interval | None, criteria: Criteria) -> bool:
    if bounds is None or criteria.margin is None:
        return False
    harm = bounds[1] if criteria.lower_is_better else -bounds[0]
    return harm < criteria.margin


def _is_fragile(verdict: Verdict, uncertainty: Uncertainty) -> bool:
    guarded = uncertainty.intervals.guarded
    return verdict in ("better", "worse") and guarded is not None and spans_zero(guarded)


def _sentences(
    verdict: Verdict, uncertainty: Uncertainty, criteria: Criteria, unit: str
) -> list[str]:
    """The verdict and its grounds, with `unit` after the margin and after each range."""
    count, replicate = len(uncertainty.values), criteria.replicate
    interval, units = uncertainty.intervals.calibrated, criteria.units
    if count < 2:
        return [_on_one_replicate(replicate)]
    if interval is None and verdict == "inconclusive":
        return [
            f"The difference is the same in all {count} {replicate}s, so they give no measure of "
            "chance and no verdict. Either play is deterministic, or what varies is too rare to "
            "have shown."
        ]
    margin = units.margin(criteria.margin or 0) + unit
    sentences = [_opening(verdict, criteria.rival, margin)]
    if interval is None:
        difference = units.difference(uncertainty.values[0]) + unit
        sentences.append(
            f"The difference is {difference} in all {count} {replicate}s, so there is no interval."
        )
        return sentences
    low, high = map(units.difference, interval)
    if verdict in ("better", "worse") or spans_zero(interval):
        sentences.append(f"The data rule out differences below {low} and above {high}{unit}.")
    else:
        sentences.append(
            f"The interval, {low} to {high}{unit}, leaves out zero, but too few {replicate}s "
            f"differ for the sign-flip test to agree (p = {uncertainty.p_value:.3g})."
        )
    if _is_fragile(verdict, uncertainty):
        sentences.append(FRAGILE)
    if verdict == "inconclusive":
        sentences.append(_on_equivalence(interval, criteria, margin))
    elif verdict != "equivalent" and _is_within_margin(uncertainty.bounds, criteria):
        sentences.append(f"The difference is also within the margin of {margin}.")
    return sentences


def _opening(verdict: Verdict, rival: str | None, margin: str) -> str:
    if verdict == "inconclusive":
        return "Inconclusive."
    if verdict == "equivalent":
        to_rival = f" to {rival}" if rival else ""
        return f"Equivalent{to_rival} within {margin}."
    than_rival = f" than {rival}" if rival else ""
    return f"{verdict.capitalize()}{than_rival}."


def _on_one_replicate(replicate: str) -> str:
    return (
        f"One {replicate} gives no interval: nothing shows how much {replicate}s vary. "
        f"Run more {replicate}s."
    )


def _on_equivalence(interval: Interval, criteria: Criteria, margin: str) -> str:
    if criteria.margin is None:
        return f"That does not show equivalence; {criteria.margin_advice} to test for it."
    if is_within(interval, criteria.margin):
        return (
            f"Equivalence within {margin} is not shown either: with this few "
            f"{criteria.replicate}s, rare losses could have gone unseen."
        )
    return f"That shows neither a difference nor equivalence within {margin}."


def _on_padding(padding: Padding, p_value: float | None, criteria: Criteria) -> list[str]:
    """What to say of an inconclusive result, if the interval without padding would settle it."""
    replicate = criteria.replicate
    verdict = _verdict(padding.unpadded, padding.unpadded, p_value, criteria)
    if verdict == "inconclusive":
        return []
    needed = padding.replicates_until(
        lambda ends: _verdict(ends, ends, p_value, criteria) == verdict, criteria.rates.alpha
    )
    count = f"About {needed:,}" if needed else "Far more"
    return [
        f"The padding alone decides this: it allows for a rare {replicate} that is won or lost "
        f"outright, which {len(padding.values):,} {replicate}s could have missed. Without it the "
        f"interval is {criteria.units.span(padding.unpadded)}, and the verdict would be {verdict}.",
        f"{count} {replicate}s like these would settle it.",
    ]
