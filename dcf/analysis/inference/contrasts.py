"""Contrasts between conditions. Nothing here knows the task."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import cast, get_args

import numpy as np

from dcf.analysis.inference.equal_spend import (
    NoVerdict,
    about_rival,
    against,
    against_all,
    best_rival,
    closest_mixture,
    vote_sizes,
    why_unsteady,
)
from dcf.analysis.inference.sample import Items, Sample, Weights
from dcf.analysis.inference.uncertainty import (
    Uncertainty,
    typical_ratio,
    uncertainty_of,
    whole_run_notices,
)
from dcf.analysis.inference.verdicts import Criteria, conclude, no_inference
from dcf.analysis.results import ContrastResult, Estimate, Inference, Mixture, NoRoom, Status
from dcf.analysis.spend import SPEND_WORDS, SPENDS
from dcf.errors import InputError
from dcf.importers.export_settings import Resampler
from dcf.notices import Notice
from dcf.protocol.file import parse_weights
from dcf.protocol.schema import Contrast, Metric
from dcf.stats.runs import run_spread

_SCORES = ("score", "adjusted_score")
_NEARLY_ALL = 0.9
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Rules:
    """What a verdict needs beside the data."""

    margin: float | None
    resamplers: Mapping[str, Resampler] = field(default_factory=dict)
    lower_is_better: bool = False
    idle_votes: Mapping[str, Notice] = field(default_factory=dict)
    """The notice for each condition whose vote only repeats its draft."""
    is_of_file: bool = False
    idle_interventions: Mapping[str, Notice] = field(default_factory=dict)
    """The notice for each condition whose intervention or files did not apply as meant."""
    undecided: Notice | None = None
    """A blocker, if the scorer is known to tell no episode from another."""


def contrast_result(
    sample: Sample, contrast: Contrast, status: Status, rules: Rules, family: int = 1
) -> ContrastResult:
    """All that the sample alone says of a contrast, which is one of `family`."""
    metric = contrast.metric
    try:
        if metric not in SPENDS and (blocker := scores_say_nothing(sample, rules)):
            raise NoVerdict(blocker.text)
        _check_spend_is_known(sample, contrast, rules)
        mixture = _mixture(sample, contrast, rules)
    except NoVerdict as reason:
        return ContrastResult(
            **dict(no_inference(metric, [str(reason)], sample.alpha)),
            name=contrast.name,
            weights=contrast.weights,
            status=status,
            family=family,
            at_equal=contrast.at_equal,
        )
    weights = mixture.weights if mixture else contrast.weights
    ratio = None
    if metric in SPENDS:
        ratio = typical_ratio(sample, metric, weights, sample.alpha / family)
    inference = inference_of(sample, metric, weights, mixture, rules, family, ratio)
    if weights.keys() & rules.idle_interventions.keys():
        inference = _without_equivalence(inference)
    sign = -1 if rules.lower_is_better or metric in SPENDS else 1
    gains = sign * sample.items.each.differences(metric, weights) if sample.items else None
    spread = run_spread(sample.runs, weights) if metric == "score" else None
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
    ]
    return ContrastResult(
        **dict(inference),
        name=contrast.name,
        weights=weights,
        status=status,
        family=family,
        runs=min(spread.counts) if spread else None,
        notices=tuple(notice.as_caveat(contrast.name) for notice in caveats),
        at_equal=contrast.at_equal,
        mixture=mixture,
        extra_spend=extra_spend,
        typical_ratio=ratio,
        wins=None if gains is None else int((gains > 0).sum()),
        losses=None if gains is None else int((gains < 0).sum()),
        break_even=break_even,
    )


def scores_say_nothing(sample: Sample, rules: Rules) -> Notice | None:
    """A blocker, if the scores are just those that a broken scorer would give."""
    if rules.undecided:
        return rules.undecided
    items = sample.items
    if not (items and items.count and items.score_range) or rules.lower_is_better:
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
    return Inference(
        metric=inference.metric,
        estimate=inference.estimate,
        intervals=inference.intervals,
        p_value=inference.p_value,
        alpha=inference.alpha,
        verdict="inconclusive",
        sentences=("Inconclusive, since a change never applied as it was meant to.",),
        differences=inference.differences,
        worst=inference.worst,
    )


def _idle_conditions(weights: Weights, contrast: Contrast, rules: Rules) -> list[Notice]:
    with_controls = {*weights, *contrast.against}
    return [
        *(notice for name, notice in rules.idle_interventions.items() if name in weights),
        *(notice for name, notice in rules.idle_votes.items() if name in with_controls),
    ]


def inference_of(
    sample: Sample,
    metric: str,
    weights: Weights,
    mixture: Mixture | None,
    rules: Rules,
    family: int,
    ratio: Estimate | None = None,
) -> Inference:
    if mixture and (reason := why_unsteady(sample, mixture)):
        estimate = float(sample.differences(metric, weights).mean())
        return no_inference(metric, [reason, about_rival(mixture)], sample.alpha, estimate)
    is_spend = metric in SPENDS
    advice = "give --margin" if rules.is_of_file else "set `margin` in the protocol of a new run"
    criteria = Criteria(
        margin=None if is_spend else rules.margin,
        lower_is_better=is_spend or rules.lower_is_better,
        family=family,
        margin_advice=advice,
        rival=mixture.name if mixture else None,
        closing=(about_rival(mixture),) if mixture else _about_ratio(ratio, sample),
    )

    def uncertainty(sample: Sample) -> Uncertainty:
        if mixture:
            return against_all(sample, metric, mixture, rules.lower_is_better)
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


def _check_spend_is_known(sample: Sample, contrast: Contrast, rules: Rules) -> None:
    spend, names = spend_behind(contrast), (*contrast.weights, *contrast.against)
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
            f"The spend in {SPEND_WORDS[spend]} is unknown for {', '.join(unknown)}. {cure}"
        )


def _mixture(sample: Sample, contrast: Contrast, rules: Rules) -> Mixture | None:
    if contrast.at_equal is None:
        return None
    (compared,) = contrast.weights
    sizes = vote_sizes({n: c for n, c in rules.resamplers.items() if n in contrast.against})
    closest = closest_mixture(sample, compared, contrast.against, contrast.at_equal, sizes)
    return best_rival(sample, contrast.metric, closest, rules.lower_is_better)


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


def asked_contrast(text: str, conditions: Sequence[str], metrics: Collection[str]) -> Contrast:
    """The contrast of an expression, which may end in a metric, as in `b - a (usd)`."""
    ending = re.search(rf"\s\(({'|'.join(get_args(Metric))})\)\s*$", text)
    expression, metric = text, "score"
    if ending:
        expression, metric = text[: ending.start()], ending[1]
    if metric not in metrics:
        raise InputError(
            f"These results have no {metric}. A file has its score, and the spends that "
            "--tokens-column, --cost-column and --calls-column name."
        )
    try:
        weights = parse_weights(expression, conditions)
    except ValueError as error:
        raise InputError(f"In the contrast, {error}") from None
    return Contrast(name=" ".join(text.split()), weights=weights, metric=cast(Metric, metric))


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
    if most < _NEARLY_ALL * items.count:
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
