"""Contrasts between conditions. Nothing here knows the task."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast, get_args

import numpy as np

from dcf.analysis.inference.equal_spend import (
    NoMixture,
    best_rival,
    closest_mixture,
    infer_at_equal_spend,
    pseudo_values,
    vote_sizes,
)
from dcf.analysis.inference.sample import Items, Sample, Weights
from dcf.analysis.inference.uncertainty import (
    block_uncertainty,
    cluster_caveats,
    item_uncertainty,
    run_caveats,
    widened,
)
from dcf.analysis.inference.verdicts import (
    Criteria,
    conclude,
    infer,
    infer_spend,
    no_inference,
    with_percentile,
)
from dcf.analysis.results import ContrastResult, Estimate, Inference, Mixture, NoRoom, Status
from dcf.analysis.spend import SPEND_WORDS, SPENDS, known_mean
from dcf.analysis.units import Units
from dcf.errors import InputError
from dcf.importers.export_settings import Resampler
from dcf.protocol.file import parse_weights
from dcf.protocol.schema import Contrast, Metric
from dcf.stats.repeats import run_spread
from dcf.stats.resampling import grouped_sign_flip_p

_SCORES = ("score", "adjusted_score")


@dataclass(frozen=True)
class Rules:
    """What a verdict needs beside the data."""

    margin: float | None
    rare_loss: float | None
    """L of the guarded interval, or None for no such interval."""
    resamplers: Mapping[str, Resampler] = field(default_factory=dict)
    lower_is_better: bool = False
    idle_votes: Mapping[str, str] = field(default_factory=dict)
    """By condition, the caveat for each contrast that uses it."""
    is_of_file: bool = False
    idle_interventions: Mapping[str, str] = field(default_factory=dict)
    """The same for a condition with an intervention that never applied."""


def contrast_result(
    sample: Sample, contrast: Contrast, status: Status, rules: Rules
) -> ContrastResult:
    metric = contrast.metric
    try:
        _check_spend_is_known(sample, contrast, rules)
        mixture = _mixture(sample, contrast, rules)
    except (_UnknownSpend, NoMixture) as reason:
        return _labelled(no_inference(metric, str(reason), sample.rates), contrast, status, None)
    weights = mixture.weights if mixture else contrast.weights
    result = _labelled(
        inference_of(sample, metric, weights, mixture, rules), contrast, status, mixture
    )
    sign = -1 if rules.lower_is_better or metric in SPENDS else 1
    if metric == "score" and (spread := run_spread(sample.runs, weights)):
        result = result.model_copy(update={"runs": spread.runs})
    if sample.items:
        gains = sign * sample.items.each.differences(metric, weights)
        wins, losses = int((gains > 0).sum()), int((gains < 0).sum())
        result = result.model_copy(update={"wins": wins, "losses": losses})
    if metric in (*_SCORES, "net_score") and "tokens" in sample.metrics:
        extra = {spend: estimate_of(sample, spend, weights, mixture) for spend in SPENDS}
        gain = sign * (result.estimate or 0)
        priced = SPENDS if metric in _SCORES and not mixture else ()
        break_even = {spend: _break_even(gain, extra[spend]) for spend in priced}
        result = result.model_copy(update={"extra_spend": extra, "break_even": break_even})
    if idle := [text for name, text in rules.idle_interventions.items() if name in weights]:
        result = _without_equivalence(result).with_caveats(*idle)
    return result.with_caveats(
        *(text for name, text in rules.idle_votes.items() if name in {*weights, *contrast.against}),
        *(_votes_of_two(mixture, rules) if mixture else ()),
        *(cluster_caveats(sample.items) if sample.items else ()),
        *run_caveats(sample.runs, weights, result),
    )


def _without_equivalence(result: ContrastResult) -> ContrastResult:
    """Conditions that were in fact the same say nothing of the change that was meant."""
    withdrawn: dict[str, object] = {"within_margin": False, "not_worse": result.verdict == "better"}
    if result.verdict in ("equivalent", "inconclusive"):
        statement = "Inconclusive, since an intervention never applied."
        withdrawn |= {"verdict": "inconclusive", "statement": statement, "padding_decides": False}
    return result.model_copy(update=withdrawn)


def _labelled(
    inference: Inference, contrast: Contrast, status: Status, mixture: Mixture | None
) -> ContrastResult:
    return ContrastResult(
        **dict(inference),
        name=contrast.name,
        weights=mixture.weights if mixture else contrast.weights,
        status=status,
        at_equal=contrast.at_equal,
        mixture=mixture,
    )


def inference_of(
    sample: Sample, metric: str, weights: Weights, mixture: Mixture | None, rules: Rules
) -> Inference:
    items, criteria = sample.items, _criteria(sample, rules)
    loss = weighted_loss(rules.rare_loss, weights)
    if mixture:
        return infer_at_equal_spend(sample, metric, mixture, criteria, loss)
    differences = sample.differences(metric, weights)
    if metric in SPENDS:
        flip_p = grouped_sign_flip_p(items.totals(metric, weights)) if items else None
        return infer_spend(differences, metric, sample.replicate, flip_p, sample.rates)
    uncertainty = items and item_uncertainty(
        items, differences, metric, weights, rates=sample.rates
    )
    if metric == "score" and (spread := run_spread(sample.runs, weights)) and spread.excess():
        uncertainty = widened(uncertainty or block_uncertainty(differences, loss), spread)
    if not uncertainty:
        return infer(differences, metric, criteria, loss)
    inference = conclude(uncertainty, metric, criteria)
    return inference if sample.replicate == "cluster" else with_percentile(inference, differences)


def weighted_loss(rare_loss: float | None, weights: Weights) -> float | None:
    """The most that one rare loss moves a contrast."""
    return rare_loss and rare_loss * max(map(abs, weights.values()))


def _criteria(sample: Sample, rules: Rules) -> Criteria:
    items = sample.items
    units = Units.of(items is not None, items is not None and items.pass_fail)
    advice = "give --margin" if rules.is_of_file else "set `margin` in the protocol of a new run"
    return Criteria(
        rules.margin, sample.replicate, units, rules.lower_is_better, advice, rates=sample.rates
    )


def estimate_of(
    sample: Sample, metric: str, weights: Weights, mixture: Mixture | None
) -> Estimate | None:
    """The contrast in any other metric, or None if that is unknown."""
    if mixture is None:
        return known_mean(sample.differences(metric, weights), sample.rates)
    if metric == mixture.at_equal and not mixture.is_cheaper:
        return Estimate(estimate=0, calibrated=None)
    return known_mean(pseudo_values(sample, metric, mixture), sample.rates)


class _UnknownSpend(Exception):
    pass


def spend_behind(contrast: Contrast) -> str | None:
    """The spend on which its verdict rests, if any."""
    own = contrast.metric if contrast.metric in SPENDS else None
    return "usd" if contrast.metric == "net_score" else contrast.at_equal or own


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
        raise _UnknownSpend(
            f"The spend in {SPEND_WORDS[spend]} is unknown for {', '.join(unknown)}. {cure}"
        )


def _mixture(sample: Sample, contrast: Contrast, rules: Rules) -> Mixture | None:
    if contrast.at_equal is None:
        return None
    (compared,) = contrast.weights
    sizes = vote_sizes({n: c for n, c in rules.resamplers.items() if n in contrast.against})
    closest = closest_mixture(sample, compared, contrast.against, contrast.at_equal, sizes)
    return best_rival(sample, contrast.metric, closest, rules.lower_is_better)


def _votes_of_two(mixture: Mixture, rules: Rules) -> Iterator[str]:
    for name, resampler in rules.resamplers.items():
        if mixture.shares.get(name) and resampler.samples == 2:
            yield (
                f"{name} keeps every valid draft, since ties go to the earliest. It pays twice "
                f"for plain play, which flatters {mixture.compared}."
            )


def _break_even(gain: float, extra: Estimate | None) -> float | None:
    if extra is None or gain < 1e-9:
        return None
    return max(0.0, extra.estimate) / gain


def asked_contrast(text: str, conditions: Sequence[str], metrics: Collection[str]) -> Contrast:
    """From an expression, which may end in a metric, as in `b - a (usd)`."""
    ending = re.search(rf"\s\(({'|'.join(get_args(Metric))})\)\s*$", text)
    expression, metric = (text[: ending.start()], ending[1]) if ending else (text, "score")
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
