"""From paired differences to a verdict in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass

from dcf.analysis.intervals import (
    Values,
    holm,
    percentile_interval,
    sign_flip_p,
    t_interval,
    t_test_p,
)
from dcf.analysis.results import ContrastResult, Inference, Interval, Intervals, Verdict
from dcf.analysis.spend import SPEND_WORDS, quantity
from dcf.analysis.units import Units

EQUIVALENCE_LEVEL = 0.99
"""At 95%, rare forfeits that cost the whole margin passed as equivalent in over 7% of studies."""


@dataclass(frozen=True)
class Terms:
    """How a difference is judged and worded."""

    margin: float | None
    replicate: str = "block"
    units: Units = Units.POINTS
    lower_is_better: bool = False
    margin_advice: str = "give --margin"


def infer(differences: Values, metric: str, terms: Terms, rare_loss: float | None) -> Inference:
    inference = _by_students_t(differences, metric, terms, rare_loss)
    return with_percentile(inference, differences).model_copy(
        update={"p_value": sign_flip_p(differences)}
    )


def with_percentile(inference: Inference, differences: Values) -> Inference:
    percentile = {"percentile": percentile_interval(differences)}
    intervals = inference.intervals.model_copy(update=percentile)
    return inference.model_copy(update={"intervals": intervals})


def infer_jackknifed(
    values: Values, metric: str, terms: Terms, rare_loss: float | None
) -> Inference:
    """Pseudo-values are not independent, so none is resampled or flipped."""
    inference = _by_students_t(values, metric, terms, rare_loss)
    return inference.model_copy(update={"p_value": t_test_p(values)})


def against_mixture(inference: Inference) -> str:
    if inference.verdict == "inconclusive":
        return inference.statement
    link = "to" if inference.verdict == "equivalent" else "than"
    word = inference.verdict.capitalize()
    return f"{word} {link} this mixture{inference.statement.removeprefix(word)}"


def infer_spend(
    differences: Values, spend: str, replicate: str, flip_p: float | None = None
) -> Inference:
    """Less is better, with no margin and no guarded interval. Any `flip_p` must agree."""
    inference = infer(differences, spend, Terms(None, replicate, lower_is_better=True), None)
    if flip_p is not None:
        inference = inference.model_copy(update={"p_value": flip_p})
    interval, mean = inference.intervals.calibrated, float(differences.mean())
    if len(differences) < 2:
        return inference
    if interval:
        is_clear = not _spans_zero(interval) and (flip_p or 0) < 0.05
        low, high = (quantity(end, spend, sign=True) for end in interval)
        evidence = f"The data rule out differences below {low} and above {high} an episode."
        if not (is_clear or _spans_zero(interval)):
            evidence = (
                f"The interval, {low} to {high} an episode, leaves out zero, but too few "
                f"{replicate}s differ for the sign-flip test to agree."
            )
    else:
        # Spend can well be constant, and then the sign-flip test alone can judge it.
        is_clear = (inference.p_value or 1) < 0.05
        evidence = (
            f"The difference is {quantity(mean, spend, sign=True)} an episode in all "
            f"{len(differences)} {replicate}s, so there is no interval."
        )
    verdict = "inconclusive" if not is_clear else "worse" if mean > 0 else "better"
    opening = {
        "worse": f"Worse: it spends more {SPEND_WORDS[spend]}. ",
        "better": f"Better: it spends fewer {SPEND_WORDS[spend]}. ",
        "inconclusive": "Inconclusive. " if interval else "",
    }[verdict]
    return inference.model_copy(
        update={
            "verdict": verdict,
            "not_worse": verdict == "better",
            "statement": opening + evidence,
        }
    )


def no_inference(metric: str, reason: str) -> Inference:
    return Inference(
        metric=metric,
        estimate=None,
        intervals=Intervals(),
        p_value=None,
        verdict="inconclusive",
        statement=f"No verdict. {reason}",
        differences=(),
    )


def _by_students_t(
    differences: Values, metric: str, terms: Terms, rare_loss: float | None
) -> Inference:
    guarded = None if rare_loss is None else t_interval(differences, rare_loss=rare_loss)
    intervals = Intervals(calibrated=t_interval(differences), guarded=guarded)
    return judge(differences, metric, intervals, _margin_bounds(differences, rare_loss), terms)


def judge(
    differences: Values,
    metric: str,
    intervals: Intervals,
    bounds: Interval | None,
    terms: Terms,
    flip_p: float | None = None,
) -> Inference:
    """`bounds` are held against the margin. Any `flip_p` must be small for better or worse."""
    calibrated, margin = intervals.calibrated, terms.margin
    verdict: Verdict = "inconclusive"
    within_margin = margin is not None and _inside(bounds, margin)
    if calibrated and not _spans_zero(calibrated) and (flip_p or 0) < 0.05:
        verdict = "better" if (calibrated[0] > 0) != terms.lower_is_better else "worse"
    elif within_margin:
        verdict = "equivalent"
    is_decided, guarded = verdict in ("better", "worse"), intervals.guarded
    harm = bounds and (bounds[1] if terms.lower_is_better else -bounds[0])
    inference = Inference(
        metric=metric,
        estimate=float(differences.mean()),
        intervals=intervals,
        p_value=flip_p,
        verdict=verdict,
        fragile=is_decided and guarded is not None and _spans_zero(guarded),
        within_margin=within_margin,
        not_worse=verdict == "better"
        or (margin is not None and harm is not None and harm < margin),
        statement="",
        differences=tuple(differences.tolist()),
    )
    return inference.model_copy(update={"statement": _statement(inference, terms)})


def _margin_bounds(differences: Values, rare_loss: float | None) -> Interval | None:
    # Two one-sided tests at 5% are the 90% interval lying inside the margin.
    bounds = t_interval(differences, 0.90)
    return t_interval(differences, EQUIVALENCE_LEVEL, rare_loss) if bounds and rare_loss else bounds


def is_equivalent(differences: Values, margin: float, rare_loss: float | None) -> bool:
    return _inside(_margin_bounds(differences, rare_loss), margin)


def _spans_zero(interval: Interval) -> bool:
    return interval[0] <= 0 <= interval[1]


def _inside(interval: Interval | None, margin: float) -> bool:
    return interval is not None and -margin < interval[0] and interval[1] < margin


def _statement(inference: Inference, terms: Terms) -> str:
    count, replicate, verdict = len(inference.differences), terms.replicate, inference.verdict
    if count < 2:
        return (
            f"One {replicate} gives no interval: nothing shows how much {replicate}s vary. "
            f"Run more {replicate}s."
        )
    interval, units = inference.intervals.calibrated, terms.units
    if interval is None:
        return (
            f"The difference is the same in all {count} {replicate}s, so they give no measure of "
            "chance and no verdict. Either play is deterministic, or what varies is too rare to "
            "have shown."
        )
    low, high = map(units.difference, interval)
    margin = units.margin(terms.margin or 0)
    sentences = [
        f"Equivalent within {margin}." if verdict == "equivalent" else f"{verdict.capitalize()}."
    ]
    if verdict in ("better", "worse") or _spans_zero(interval):
        sentences.append(f"The data rule out differences below {low} and above {high}.")
    else:
        sentences.append(
            f"The interval, {low} to {high}, leaves out zero, but too few {replicate}s differ "
            f"for the sign-flip test to agree (p = {inference.p_value:.3g})."
        )
    if inference.fragile:
        sentences.append("Fragile: one rare loss that the sample did not show could undo it.")
    if inference.within_margin and verdict != "equivalent":
        sentences.append(f"The difference is also within the margin of {margin}.")
    if verdict == "inconclusive":
        sentences.append(_on_equivalence(interval, terms))
    return " ".join(sentences)


def _on_equivalence(interval: Interval, terms: Terms) -> str:
    if terms.margin is None:
        return f"That does not show equivalence; {terms.margin_advice} to test for it."
    margin = terms.units.margin(terms.margin)
    if _inside(interval, terms.margin):
        return (
            f"Equivalence within {margin} is not shown either: with this few {terms.replicate}s, "
            "rare losses could have gone unseen."
        )
    return f"That shows neither a difference nor equivalence within {margin}."


def with_holm(contrasts: Sequence[ContrastResult]) -> tuple[ContrastResult, ...]:
    """A planned contrast that could not be tested still counts towards the family's size."""
    family = {
        c.name: 1.0 if c.p_value is None else c.p_value
        for c in contrasts
        if c.status == "secondary"
    }
    adjusted = dict(zip(family, holm(list(family.values())), strict=True))
    results = []
    for contrast in contrasts:
        if contrast.status == "secondary" and contrast.p_value is not None:
            p_holm, caveats = adjusted[contrast.name], contrast.caveats
            if len(family) > 1 and contrast.verdict in ("better", "worse") and p_holm > 0.05:
                caveats += ("It does not hold after Holm's adjustment for several contrasts.",)
            contrast = contrast.model_copy(update={"p_holm": p_holm, "caveats": caveats})
        results.append(contrast)
    return tuple(results)
