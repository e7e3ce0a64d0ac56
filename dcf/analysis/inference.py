"""From paired differences to a verdict in plain words."""

from collections.abc import Sequence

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
from dcf.files.numbers import signed

EQUIVALENCE_LEVEL = 0.99
"""At 95%, rare forfeits that cost the whole margin passed as equivalent in over 7% of studies."""


def infer(
    differences: Values,
    metric: str,
    margin: float | None,
    rare_loss: float | None,
    replicate: str = "block",
) -> Inference:
    inference = _by_students_t(differences, metric, margin, rare_loss, replicate)
    percentile = {"percentile": percentile_interval(differences)}
    intervals = inference.intervals.model_copy(update=percentile)
    return inference.model_copy(
        update={"intervals": intervals, "p_value": sign_flip_p(differences)}
    )


def infer_jackknifed(
    values: Values, metric: str, margin: float | None, rare_loss: float | None, replicate: str
) -> Inference:
    """Against a mixture. Pseudo-values are not independent, so none is resampled or flipped."""
    inference = _by_students_t(values, metric, margin, rare_loss, replicate)
    statement = inference.statement
    if inference.verdict != "inconclusive":
        link = "to" if inference.verdict == "equivalent" else "than"
        word = inference.verdict.capitalize()
        statement = f"{word} {link} this mixture{statement.removeprefix(word)}"
    return inference.model_copy(update={"statement": statement, "p_value": t_test_p(values)})


def infer_spend(differences: Values, spend: str, replicate: str) -> Inference:
    """Less is better, and there is no margin and no guarded interval."""
    inference = infer(differences, spend, None, None, replicate)
    interval, mean = inference.intervals.calibrated, float(differences.mean())
    if len(differences) < 2:
        return inference
    if interval:
        is_clear = not _spans_zero(interval)
        low, high = (quantity(end, spend, sign=True) for end in interval)
        evidence = f"The data rule out differences below {low} and above {high} an episode."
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
    return inference.model_copy(update={"verdict": verdict, "statement": opening + evidence})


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
    differences: Values, metric: str, margin: float | None, rare_loss: float | None, replicate: str
) -> Inference:
    calibrated = t_interval(differences)
    guarded = None if rare_loss is None else t_interval(differences, rare_loss=rare_loss)
    verdict: Verdict = "inconclusive"
    fragile = within_margin = False
    if calibrated:
        within_margin = margin is not None and is_equivalent(differences, margin, rare_loss)
        if not _spans_zero(calibrated):
            verdict = "better" if calibrated[0] > 0 else "worse"
            fragile = guarded is not None and _spans_zero(guarded)
        elif within_margin:
            verdict = "equivalent"
    intervals = Intervals(calibrated=calibrated, guarded=guarded)
    return Inference(
        metric=metric,
        estimate=float(differences.mean()),
        intervals=intervals,
        p_value=None,
        verdict=verdict,
        fragile=fragile,
        within_margin=within_margin,
        statement=_statement(
            verdict, fragile, within_margin, intervals, margin, len(differences), replicate
        ),
        differences=tuple(differences.tolist()),
    )


def is_equivalent(differences: Values, margin: float, rare_loss: float | None) -> bool:
    # Two one-sided tests at 5% are the 90% interval lying inside the margin.
    return _inside(t_interval(differences, 0.90), margin) and (
        rare_loss is None or _inside(t_interval(differences, EQUIVALENCE_LEVEL, rare_loss), margin)
    )


def _spans_zero(interval: Interval) -> bool:
    return interval[0] <= 0 <= interval[1]


def _inside(interval: Interval | None, margin: float) -> bool:
    return interval is not None and -margin < interval[0] and interval[1] < margin


def _statement(
    verdict: Verdict,
    fragile: bool,
    within_margin: bool,
    intervals: Intervals,
    margin: float | None,
    count: int,
    replicate: str,
) -> str:
    if count < 2:
        return (
            f"One {replicate} gives no interval: nothing shows how much {replicate}s vary. "
            f"Run more {replicate}s."
        )
    if intervals.calibrated is None:
        return (
            f"The difference is the same in all {count} {replicate}s, so they give no measure of "
            "chance and no verdict. Either play is deterministic, or what varies is too rare to "
            "have shown."
        )
    low, high = intervals.calibrated
    sentences = [
        f"Equivalent within ±{margin:g}."
        if verdict == "equivalent"
        else f"{verdict.capitalize()}.",
        f"The data rule out differences below {signed(low)} and above {signed(high)}.",
    ]
    if fragile:
        sentences.append("Fragile: one rare loss that the sample did not show could undo it.")
    if within_margin and verdict != "equivalent":
        sentences.append(f"The difference is also within the margin of ±{margin:g}.")
    if verdict == "inconclusive":
        if margin is None:
            sentences.append("That does not show equivalence; give --margin to test for it.")
        elif _inside(intervals.calibrated, margin):
            sentences.append(
                f"Equivalence within ±{margin:g} is not shown either: with this few {replicate}s, "
                "rare losses could have gone unseen."
            )
        else:
            sentences.append(f"That shows neither a difference nor equivalence within ±{margin:g}.")
    return " ".join(sentences)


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
