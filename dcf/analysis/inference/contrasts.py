"""Contrasts between conditions. Nothing here knows the task."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from dcf.analysis.inference.derived import (
    by_labels,
    effect_at_equal_length,
    labels_effect,
    orders_of,
    with_metric,
)
from dcf.analysis.inference.equal_spend import (
    about_rival,
    against,
    against_all,
    best_rival,
    closest_mixture,
    vote_sizes,
    why_unsteady,
)
from dcf.analysis.inference.sample import NoVerdict, Sample, Weights
from dcf.analysis.inference.uncertainty import (
    Uncertainty,
    typical_ratio,
    uncertainty_of,
    whole_run_notices,
)
from dcf.analysis.inference.verdicts import Criteria, conclude, no_inference
from dcf.analysis.results import ContrastResult, Estimate, Inference, Mixture, NoRoom, Status
from dcf.analysis.units import COST_WORDS
from dcf.importers.export_settings import Resampler
from dcf.notices import Notice
from dcf.protocol.metrics import (
    COSTS,
    OF_PASSES,
    PREFERENCE,
    SCORES,
    SPENDS,
    is_in_score,
    labels_of,
)
from dcf.protocol.schema import Contrast, margin_of
from dcf.stats.runs import run_spread

_SCORES = ("score", "adjusted_score")
_NEARLY_ALL = 0.9
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Rules:
    """What a verdict needs beside the data."""

    margin: float | None
    resamplers: Mapping[str, Resampler] = field(default_factory=dict)
    idle_votes: Mapping[str, Notice] = field(default_factory=dict)
    """The notice for each condition whose vote only repeats its draft."""
    is_of_file: bool = False
    idle_interventions: Mapping[str, Notice] = field(default_factory=dict)
    """The notice for each condition whose intervention or files did not apply as meant."""
    undecided: Notice | None = None
    """A blocker, if the scorer is known to tell no episode from another."""
    default_metric: str = "score"

    def margin_of(self, contrast: Contrast) -> float | None:
        return margin_of(contrast, self.margin, self.default_metric)


def contrast_result(
    sample: Sample, contrast: Contrast, status: Status, rules: Rules, family: int = 1
) -> ContrastResult:
    """All that the sample alone says of a contrast, which is one of `family`."""
    metric, alpha = contrast.metric, sample.alpha / family
    labels = contrast.model_dump(include={"name", "weights", "at_equal", "margin", "require"})
    labels |= {"status": status, "family": family, "against": contrast.against}
    try:
        if is_in_score(metric) and (blocker := scores_say_nothing(sample, rules)):
            raise NoVerdict(blocker.text)
        if is_in_score(metric) and (warning := unlike_opponents(sample, rules)):
            raise NoVerdict(warning.text)
        judged = with_metric(sample, contrast)
        _check_is_known(judged, contrast, rules)
        sample = by_labels(judged, metric, contrast.weights, alpha) or judged
        mixture = _mixture(sample, contrast, rules)
    except NoVerdict as reason:
        unsettled = dict(no_inference(sample, metric, [str(reason)]))
        return ContrastResult(
            **unsettled | {"effective_margin": rules.margin_of(contrast)}, **labels
        )
    weights, measure = mixture.weights if mixture else contrast.weights, sample.measure(metric)
    ratio = typical_ratio(sample, metric, weights, alpha) if metric in COSTS else None
    criteria = replace(
        criteria_of(sample, contrast, mixture, rules, family, ratio),
        at_equal_length=effect_at_equal_length(judged, metric, weights, alpha),
        is_by_labels=sample is not judged,
    )
    inference = inference_of(sample, metric, weights, mixture, criteria)
    if weights.keys() & rules.idle_interventions.keys():
        inference = _without_equivalence(inference)
    sign = -1 if measure.lower_is_better else 1
    gains = sign * judged.rows.differences(metric, weights) if sample.items else None
    spread = run_spread(measure.runs, weights)
    extra_spend, break_even = {}, {}
    if metric in (*_SCORES, "net_score") and "tokens" in sample.metrics:
        extra_spend = {spend: estimate_of(sample, spend, weights, mixture) for spend in SPENDS}
    if metric in _SCORES and not mixture:
        gain = sign * (inference.estimate or 0)
        break_even = {spend: _break_even(gain, extra) for spend, extra in extra_spend.items()}
    caveats = [
        *_idle_conditions(weights, contrast, rules),
        *_votes_of_two(mixture, rules),
        *whole_run_notices(sample, weights, inference),
        *_uncorrected(sample, metric),
    ]
    return ContrastResult(
        **dict(inference),
        **labels | {"weights": weights},
        at_equal_length=criteria.at_equal_length,
        preference=orders_of(sample, contrast),
        labels=None if sample is judged else labels_effect(judged, sample, metric, weights, alpha),
        runs=min(spread.counts) if spread else None,
        notices=tuple(notice.as_caveat(contrast.name) for notice in caveats),
        mixture=mixture,
        extra_spend=extra_spend,
        typical_ratio=ratio,
        wins=None if gains is None else int((gains > 0).sum()),
        losses=None if gains is None else int((gains < 0).sum()),
        signs=() if gains is None else np.sign(gains).astype(int).tolist(),
        break_even=break_even,
    )


def unlike_opponents(sample: Sample, rules: Rules) -> Notice | None:
    if rules.default_metric != PREFERENCE or len(sample.conditions) < 3:
        return None
    text = (
        "Each score is a win rate against the conditions that this one met, so scores do not "
        "compare. Read the contrasts in preference."
    )
    return Notice("unlike-opponents", "warning", text)


def scores_say_nothing(sample: Sample, rules: Rules) -> Notice | None:
    """A blocker, if the scores are just those that a broken scorer would give."""
    if rules.undecided:
        return rules.undecided
    items = sample.items
    if not (items and items.count and items.score_range) or sample.lower_is_better:
        return None
    low, high = items.score_range
    if (items.each.metrics["score"] > low + _ROUNDING * (high - low)).any():
        return None
    text = (
        "Every episode has the lowest score. Read a few with `dcf show`, since the scorer or the "
        "agent may be broken."
    )
    return Notice("all-lowest", "blocker", text)


def _without_equivalence(inference: Inference) -> Inference:
    """The inference with no claim of equivalence, for conditions that were in fact the same."""
    if inference.verdict in ("better", "worse"):
        is_better = inference.verdict == "better"
        return inference.model_copy(update={"within_margin": False, "not_worse": is_better})
    text = "Inconclusive, since a change never applied as it was meant to."
    withdrawn = {"verdict": "inconclusive", "within_margin": False, "not_worse": False}
    unsaid = {"on_these_tasks": None, "sentences": (text,), "sentences_with_units": ()}
    return inference.model_copy(update=withdrawn | unsaid)


def _uncorrected(sample: Sample, metric: str) -> Iterator[Notice]:
    if OF_PASSES.fullmatch(metric) and labels_of("score") in sample.cells:
        yield Notice("not-corrected", "caveat", f"The labels do not correct {metric}.")


def _idle_conditions(weights: Weights, contrast: Contrast, rules: Rules) -> list[Notice]:
    with_controls = {*weights, *contrast.against}
    return [
        *(notice for name, notice in rules.idle_interventions.items() if name in weights),
        *(notice for name, notice in rules.idle_votes.items() if name in with_controls),
    ]


def criteria_of(
    sample: Sample,
    contrast: Contrast,
    mixture: Mixture | None,
    rules: Rules,
    family: int,
    ratio: Estimate | None = None,
) -> Criteria:
    advice = "give --margin" if rules.is_of_file else "set `margin` in the protocol of a new run"
    if not margin_of(contrast, 1, rules.default_metric):
        advice = "give the contrast a margin of its own"
    return Criteria(
        margin=rules.margin_of(contrast),
        lower_is_better=sample.measure(contrast.metric).lower_is_better,
        family=family,
        margin_advice=advice,
        rival=mixture.name if mixture else None,
        closing=(about_rival(mixture),) if mixture else _about_ratio(ratio, sample),
    )


def inference_of(
    sample: Sample, metric: str, weights: Weights, mixture: Mixture | None, criteria: Criteria
) -> Inference:
    if mixture and (reason := why_unsteady(sample, mixture)):
        estimate = float(sample.differences(metric, weights).mean())
        unsettled = no_inference(sample, metric, [reason, about_rival(mixture)], estimate)
        return unsettled.model_copy(update={"effective_margin": criteria.margin})

    def uncertainty(sample: Sample) -> Uncertainty:
        if mixture:
            return against_all(sample, metric, mixture, criteria.lower_is_better)
        return uncertainty_of(sample, metric, weights)

    on_these = uncertainty(replace(sample, scope="these")) if sample.scope == "new" else None
    return conclude(sample, metric, criteria, uncertainty(sample), on_these)


def _about_ratio(ratio: Estimate | None, sample: Sample) -> tuple[str, ...]:
    if not (ratio and ratio.calibrated):
        return ()
    typical, (low, high) = "item" if sample.items else "block", ratio.calibrated
    times = f"{ratio.estimate:.3g} times as much [{low:.3g}, {high:.3g}]"
    return (f"On a typical {typical} it spends {times}.",)


def estimate_of(
    sample: Sample, metric: str, weights: Weights, mixture: Mixture | None
) -> Estimate | None:
    """The contrast in any other metric, or None if that is unknown."""
    if mixture is None:
        return uncertainty_of(sample, metric, weights).known_estimate(sample.alpha)
    if metric == mixture.at_equal and not mixture.is_cheaper:
        return Estimate(estimate=0, calibrated=None)
    found = against(sample, metric, mixture)
    if why_unsteady(sample, mixture):
        found = replace(found, ends=None)
    return found.known_estimate(sample.alpha)


def spend_behind(contrast: Contrast) -> str | None:
    """The spend on which a contrast's verdict rests, if any."""
    if contrast.metric == "net_score":
        return "usd"
    if contrast.at_equal:
        return contrast.at_equal
    return contrast.metric if contrast.metric in SPENDS else None


def _check_is_known(sample: Sample, contrast: Contrast, rules: Rules) -> None:
    spend, names = spend_behind(contrast), (*contrast.weights, *contrast.against)
    metric = contrast.metric
    if metric not in (*SCORES, *SPENDS) and (unknown := sample.unknown(metric, names)):
        cure = "" if rules.is_of_file else " With a `range`, a missing answer gets its worst."
        raise NoVerdict(f"Some episodes of {', '.join(unknown)} have no value of {metric}.{cure}")
    if spend and (unknown := sample.unknown(spend, names)):
        cure = "Some calls reported no token counts."
        if rules.is_of_file:
            flag = "cost" if spend == "usd" else spend
            cure = f"Fill in its column, or name one with --{flag}-column."
        elif spend == "calls":
            cure = "An agent answered without a call through dcf."
        elif not sample.unknown("tokens", tuple(unknown)):
            cure = "Give a price, as in `dcf analyze --price IN,OUT`."
        raise NoVerdict(
            f"The spend in {COST_WORDS[spend]} is unknown for {', '.join(unknown)}. {cure}"
        )


def _mixture(sample: Sample, contrast: Contrast, rules: Rules) -> Mixture | None:
    if contrast.at_equal is None:
        return None
    (compared,) = contrast.weights
    sizes = vote_sizes({n: c for n, c in rules.resamplers.items() if n in contrast.against})
    closest = closest_mixture(sample, compared, contrast.against, contrast.at_equal, sizes)
    return best_rival(
        sample, contrast.metric, closest, sample.measure(contrast.metric).lower_is_better
    )


def _votes_of_two(mixture: Mixture | None, rules: Rules) -> Iterator[Notice]:
    for name, resampler in rules.resamplers.items():
        if mixture and mixture.shares.get(name) and resampler.samples == 2:
            text = (
                f"{name} keeps every valid draft, since ties go to the earliest. It pays twice "
                f"for plain play, which flatters {mixture.compared}."
            )
            yield Notice("vote-of-two", "caveat", text)


def _break_even(gain: float, extra: Estimate | None) -> float | None:
    if extra is None or gain < 1e-9:
        return None
    return max(0.0, extra.estimate) / gain


def without_voting(name: str, resamplers: Mapping[str, Resampler]) -> str | None:
    """The condition itself or, for a vote, the plain one that it resamples, if there is one.

    A vote that reaches the ceiling shows that resampling works, and not that the task is easy.
    """
    if name not in resamplers or resamplers[name].samples == 1:
        return name
    plain = Resampler(resamplers[name].family, 1)
    return next((other for other, each in resamplers.items() if each == plain), None)


def no_room_on_items(sample: Sample, weights: Weights, rules: Rules) -> NoRoom | None:
    items = sample.items
    if items is None or items.score_range is None:
        return None
    worst, best = sorted(items.score_range, reverse=sample.lower_is_better)

    def items_at(end: float, conditions: Iterable[str]) -> int:
        scores = np.array([items.each.of("score", name) for name in conditions])
        return int((np.abs(scores - end) <= _ROUNDING * abs(best - worst)).all(axis=0).sum())

    plain = (without_voting(name, rules.resamplers) for name, w in weights.items() if w < 0)
    at_best, at_worst = items_at(best, [*weights, *filter(None, plain)]), items_at(worst, weights)
    most, is_ceiling = max(at_best, at_worst), at_best > at_worst
    if most < _NEARLY_ALL * items.count:
        return None
    if items.pass_fail and not sample.lower_is_better:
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
