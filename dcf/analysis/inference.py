"""From block differences to a verdict in plain words."""

from collections.abc import Sequence

from dcf.analysis.intervals import Values, holm, percentile_interval, sign_flip_p, t_interval
from dcf.analysis.results import ContrastResult, Inference, Interval, Intervals, Verdict
from dcf.files.numbers import signed

EQUIVALENCE_LEVEL = 0.99
"""At 95%, rare forfeits that cost the whole margin passed as equivalent in over 7% of studies."""


def infer(
    differences: Values, metric: str, margin: float | None, rare_loss: float | None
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
    intervals = Intervals(
        percentile=percentile_interval(differences), calibrated=calibrated, guarded=guarded
    )
    return Inference(
        metric=metric,
        estimate=float(differences.mean()),
        intervals=intervals,
        p_value=sign_flip_p(differences),
        verdict=verdict,
        fragile=fragile,
        within_margin=within_margin,
        statement=_statement(verdict, fragile, within_margin, intervals, margin, len(differences)),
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
    blocks: int,
) -> str:
    if blocks < 2:
        return "One block gives no interval: nothing shows how much blocks vary. Run more blocks."
    if intervals.calibrated is None:
        return (
            f"The difference is the same in all {blocks} blocks, so they give no measure of "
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
                f"Equivalence within ±{margin:g} is not shown either: with this few blocks, "
                "rare losses could have gone unseen."
            )
        else:
            sentences.append(f"That shows neither a difference nor equivalence within ±{margin:g}.")
    return " ".join(sentences)


def with_holm(contrasts: Sequence[ContrastResult]) -> tuple[ContrastResult, ...]:
    family = {c.name: c.p_value for c in contrasts if c.status == "secondary" and c.p_value}
    adjusted = dict(zip(family, holm(list(family.values())), strict=True))
    results = []
    for contrast in contrasts:
        if contrast.status == "secondary" and (p_holm := adjusted.get(contrast.name)):
            caveats = contrast.caveats
            if len(family) > 1 and contrast.verdict in ("better", "worse") and p_holm > 0.05:
                caveats += ("It does not hold after Holm's adjustment for several contrasts.",)
            contrast = contrast.model_copy(update={"p_holm": p_holm, "caveats": caveats})
        results.append(contrast)
    return tuple(results)
