"""From an interval to a verdict in plain words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dcf.analysis.inference.sample import Sample
from dcf.analysis.inference.uncertainty import Uncertainty, unseen_unit
from dcf.analysis.results import AtEqualLength, Inference, Interval, Intervals, Verdict
from dcf.analysis.units import COST_WORDS, Units, quantity, score_unit
from dcf.options import Scope
from dcf.protocol.metrics import COSTS
from dcf.stats.intervals import is_within, p_value, spans_zero
from dcf.stats.resampling import percentile_interval

CLAIMS: dict[Scope | None, str] = {
    "new": " on new tasks like these",
    "these": " on these tasks",
    None: "",
}
"""How a verdict's sentence ends, by its scope."""


@dataclass(frozen=True)
class Criteria:
    """How a difference is judged and worded."""

    margin: float | None
    lower_is_better: bool = False
    family: int = 1
    """How many contrasts share the error rate."""
    margin_advice: str = "give --margin"
    rival: str | None = None
    """What the verdict names as the other side."""
    closing: tuple[str, ...] = ()
    """The sentences with which the statement ends."""
    at_equal_length: AtEqualLength | None = None
    is_by_labels: bool = False

    def verdict(self, interval: Interval | None) -> Verdict:
        if interval and not spans_zero(interval):
            return "better" if (interval[0] > 0) != self.lower_is_better else "worse"
        return "equivalent" if is_within(interval, self.margin or 0) else "inconclusive"

    def rules_out_harm(self, interval: Interval | None) -> bool:
        if interval is None:
            return False
        harm = interval[1] if self.lower_is_better else -interval[0]
        return harm < (self.margin or 0)


def conclude(
    sample: Sample,
    metric: str,
    criteria: Criteria,
    found: Uncertainty,
    on_these: Uncertainty | None,
) -> Inference:
    """The verdict that an uncertainty allows. `on_these` is that of the narrower claim."""
    alpha = sample.alpha / criteria.family
    interval, narrow = found.interval(alpha), on_these.interval(alpha) if on_these else None
    verdict = criteria.verdict(interval)
    if verdict != "inconclusive" or criteria.verdict(narrow) == "inconclusive":
        narrow = None
    has_bootstrap = sample.replicate != "cluster" and not criteria.rival

    units = sample.measure(metric).units
    aside = _aside(criteria, verdict, units)
    is_bare = units is not Units.PERCENT and not units.is_cost and metric not in sample.outcomes

    def sentences(unit: str) -> tuple[str, ...]:
        opening, *grounds = _sentences(sample, metric, criteria, interval, narrow, unit)
        return (f"{opening[:-1]}{aside}." if interval else opening, *grounds, *criteria.closing)

    return Inference(
        metric=metric,
        estimate=float(found.values.mean()),
        intervals=Intervals(
            percentile=percentile_interval(found.values, sample.alpha) if has_bootstrap else None,
            calibrated=interval,
        ),
        p_value=min(1, criteria.family * p_value(found.ends)) if found.ends else None,
        alpha=sample.alpha,
        verdict=verdict,
        within_margin=is_within(interval, criteria.margin or 0),
        not_worse=criteria.rules_out_harm(interval),
        on_these_tasks=narrow and criteria.verdict(narrow),
        sentences=sentences(""),
        sentences_with_units=sentences(f" {score_unit(sample.rare_loss)}") if is_bare else (),
        units=units,
        lower_is_better=criteria.lower_is_better,
        effective_margin=criteria.margin,
        aside=aside,
        differences=tuple(found.values.tolist()),
        worst=found.worst,
    )


def _aside(criteria: Criteria, verdict: Verdict, units: Units) -> str:
    """What the verdict's own sentence says of a judge."""
    if criteria.is_by_labels:
        return ", once the labels have corrected the judge"
    if not (left := criteria.at_equal_length):
        return ""
    if left.estimate is None:
        lengths = ", ".join(f"{name} {length:,.0f}" for name, length in left.lengths.items())
        return f", but dcf cannot separate this from the answers' length in characters ({lengths})"
    figures = units.effect(left.estimate, left.calibrated)
    if verdict not in ("better", "worse"):
        return f", and at equal length the difference is {figures}"
    if criteria.verdict(left.calibrated) == verdict:
        return f", and at equal length too ({figures})"
    return f", but that is not shown at equal length ({figures})"


def no_inference(
    sample: Sample, metric: str, reasons: Sequence[str], estimate: float | None = None
) -> Inference:
    measure = sample.measure(metric)
    return Inference(
        units=measure.units,
        lower_is_better=measure.lower_is_better,
        metric=metric,
        estimate=estimate,
        intervals=Intervals(),
        p_value=None,
        alpha=sample.alpha,
        verdict="inconclusive",
        sentences=("No verdict.", *reasons),
        differences=(),
    )


def _sentences(
    sample: Sample,
    metric: str,
    criteria: Criteria,
    interval: Interval | None,
    narrow: Interval | None,
    unit: str,
) -> Iterator[str]:
    """The verdict and its grounds, with `unit` after the margin and after each range in score."""
    replicate, is_spend = sample.replicate, metric in COSTS
    units = sample.measure(metric).units
    if interval is None:
        yield (
            f"One {replicate} gives no interval: nothing shows how much {replicate}s vary. "
            f"Run more {replicate}s."
        )
        return

    def written(ends: Interval) -> tuple[str, str]:
        if is_spend:
            low, high = (quantity(end, metric, sign=True) for end in ends)
            return low, f"{high} an episode"
        return units.difference(ends[0]), units.difference(ends[1]) + unit

    verdict, margin = criteria.verdict(interval), units.margin(criteria.margin or 0) + unit
    yield f"{_opening(verdict, metric, criteria.rival, margin)}{CLAIMS[sample.scope]}."
    yield "The data rule out differences below {} and above {}.".format(*written(interval))
    if is_spend:
        unseen = unseen_unit(sample.scope, replicate, max(sample.episodes.values(), default=1))
        total = "the total time" if metric == "seconds" else "the bill"
        yield f"That is about {total}, and allows for one unseen {unseen} of ten times the mean."
    if criteria.margin is None:
        if verdict == "inconclusive" and not is_spend:
            yield f"That does not show equivalence; {criteria.margin_advice} to test for it."
    elif verdict == "inconclusive":
        yield f"That shows neither a difference nor equivalence within {margin}."
    elif verdict != "equivalent" and is_within(interval, criteria.margin or 0):
        yield f"The difference is also within the margin of {margin}."
    if narrow:
        low, high = written(narrow)
        played = "tasks and runs" if sample.runs else "tasks"
        yield (
            f"But on these {played} it is {criteria.verdict(narrow)}, from {low} to {high}, which "
            "is the claim that `--scope these` makes."
        )


def _opening(verdict: Verdict, metric: str, rival: str | None, margin: str) -> str:
    if verdict == "inconclusive":
        return "Inconclusive"
    if verdict == "equivalent":
        return f"Equivalent to {rival} within {margin}" if rival else f"Equivalent within {margin}"
    if metric in COSTS:
        spends = "fewer" if verdict == "better" else "more"
        return f"{verdict.capitalize()}: it spends {spends} {COST_WORDS[metric]}"
    return f"{verdict.capitalize()} than {rival}" if rival else verdict.capitalize()
