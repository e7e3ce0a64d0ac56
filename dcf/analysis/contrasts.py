"""Contrasts between conditions. Nothing here knows the task."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

from dcf.analysis.equal_spend import (
    NoMixture,
    find_mixture,
    is_steady,
    mixture_sentences,
    pseudo_values,
)
from dcf.analysis.inference import (
    Terms,
    against_mixture,
    infer,
    infer_jackknifed,
    infer_spend,
    no_inference,
    with_percentile,
)
from dcf.analysis.intervals import grouped_sign_flip_p
from dcf.analysis.item_inference import FEW_CLUSTERS, infer_items, wins_and_losses
from dcf.analysis.resampling import vote_sizes
from dcf.analysis.results import ContrastResult, Estimate, Inference, Mixture, Status
from dcf.analysis.sample import Sample
from dcf.analysis.spend import SPEND_WORDS, SPENDS, known_mean
from dcf.analysis.units import Units
from dcf.errors import InputError
from dcf.protocol.linear import parse_weights
from dcf.protocol.schema import Condition, Contrast, Metric, Protocol

_SCORES = ("score", "adjusted_score")


@dataclass(frozen=True)
class Rules:
    """What a verdict needs beside the data."""

    margin: float | None
    rare_loss: float | None
    """L of the guarded interval, or None for no such interval."""
    conditions: Mapping[str, Condition] = field(default_factory=dict)
    """To tell which controls are votes, and of what size."""
    lower_is_better: bool = False


def contrast_result(
    sample: Sample, contrast: Contrast, status: Status, rules: Rules
) -> ContrastResult:
    labels = {"name": contrast.name, "status": status, "at_equal": contrast.at_equal}
    try:
        _check_spend_is_known(sample, contrast, rules)
        mixture = _mixture(sample, contrast, rules)
    except (_UnknownSpend, NoMixture) as reason:
        nothing = dict(no_inference(contrast.metric, str(reason)))
        return ContrastResult.model_validate(nothing | labels | {"weights": contrast.weights})
    weights = mixture.weights if mixture else contrast.weights
    inference = inference_of(sample, contrast.metric, weights, mixture, rules)
    found = dict(inference) | labels | {"weights": weights, "mixture": mixture}
    found["caveats"] = (*(_idle_controls(mixture, rules) if mixture else ()), *_few(sample))
    if sample.items:
        is_lower = rules.lower_is_better or contrast.metric in SPENDS
        found |= wins_and_losses(sample.items, contrast.metric, weights, is_lower)
    if contrast.metric in (*_SCORES, "net_score") and "tokens" in sample.metrics:
        extra = {spend: estimate_of(sample, spend, weights, mixture) for spend in SPENDS}
        found["extra_spend"] = extra
        if contrast.metric in _SCORES and not mixture:
            gain = inference.estimate and inference.estimate * (-1 if rules.lower_is_better else 1)
            found["break_even"] = {spend: _break_even(gain, extra[spend]) for spend in SPENDS}
    return ContrastResult.model_validate(found)


def inference_of(
    sample: Sample, metric: str, weights: Mapping[str, float], mixture: Mixture | None, rules: Rules
) -> Inference:
    items, terms = sample.items, _terms(sample, rules)
    loss = rules.rare_loss and rules.rare_loss * max(map(abs, weights.values()))
    if mixture is None:
        differences = sample.differences(metric, weights)
        if metric in SPENDS:
            flip_p = grouped_sign_flip_p(items.totals(metric, weights)) if items else None
            return infer_spend(differences, metric, sample.replicate, flip_p)
        if items is None:
            return infer(differences, metric, terms, loss)
        inference = infer_items(sample, differences, metric, weights, terms)
        is_plain = items.clusters is None and inference.estimate is not None
        return with_percentile(inference, differences) if is_plain else inference
    values = pseudo_values(sample, metric, mixture)
    if items:
        inference = infer_items(sample, values, metric, weights, terms)
    else:
        inference = infer_jackknifed(values, metric, terms, loss)
    if not is_steady(sample, mixture):
        reason = (
            f"{' and '.join(mixture.bracket)} spend so nearly the same that one "
            f"{sample.replicate} decides which is dearer. Take one of them out of `against`."
        )
        inference = no_inference(metric, reason).model_copy(update={"estimate": inference.estimate})
    statement = f"{against_mixture(inference)} {mixture_sentences(mixture)}"
    return inference.model_copy(update={"statement": statement})


def _terms(sample: Sample, rules: Rules) -> Terms:
    items = sample.items
    units = Units.of(items is not None, items is not None and items.pass_fail)
    # Only a run has a protocol's conditions.
    advice = "set `margin` in the protocol of a new run" if rules.conditions else "give --margin"
    return Terms(rules.margin, sample.replicate, units, rules.lower_is_better, advice)


def _few(sample: Sample) -> Iterator[str]:
    count = len(sample.metrics["score"])
    if sample.replicate == "cluster" and count < FEW_CLUSTERS:
        yield f"The interval is calibrated from {FEW_CLUSTERS} clusters up, and there are {count}."


def estimate_of(
    sample: Sample, metric: str, weights: Mapping[str, float], mixture: Mixture | None
) -> Estimate | None:
    """The contrast in any other metric, or None if that is unknown."""
    if mixture is None:
        return known_mean(sample.differences(metric, weights))
    if metric == mixture.at_equal:
        return Estimate(estimate=0, calibrated=None)
    return known_mean(pseudo_values(sample, metric, mixture))


class _UnknownSpend(Exception):
    pass


def spend_behind(contrast: Contrast) -> str | None:
    """The spend on which its verdict rests, if any."""
    own = {"tokens": "tokens", "usd": "usd", "net_score": "usd"}.get(contrast.metric)
    return contrast.at_equal or own


def _check_spend_is_known(sample: Sample, contrast: Contrast, rules: Rules) -> None:
    spend, names = spend_behind(contrast), (*contrast.weights, *contrast.against)
    if spend and (unknown := sample.unknown(spend, names)):
        cure = "Some calls reported no token counts."
        if not rules.conditions:
            cure = "Fill in its column, or name one with --tokens-column or --cost-column."
        elif not sample.unknown("tokens", tuple(unknown)):
            cure = "Give a price, as in `dcf analyze --price IN,OUT`."
        raise _UnknownSpend(
            f"The spend in {SPEND_WORDS[spend]} is unknown for {', '.join(unknown)}. {cure}"
        )


def _mixture(sample: Sample, contrast: Contrast, rules: Rules) -> Mixture | None:
    if contrast.at_equal is None:
        return None
    (compared,) = contrast.weights
    sizes = vote_sizes({n: c for n, c in rules.conditions.items() if n in contrast.against})
    return find_mixture(sample, compared, contrast.against, contrast.at_equal, sizes)


def _idle_controls(mixture: Mixture, rules: Rules) -> Iterator[str]:
    for name, condition in rules.conditions.items():
        if mixture.shares.get(name) and vote_sizes({name: condition}) == {name: 2}:
            yield (
                f"{name} keeps every valid draft, since ties go to the earliest. It pays twice "
                f"for plain play, which flatters {mixture.compared}."
            )


def _break_even(gain: float | None, extra: Estimate | None) -> float | None:
    if gain is None or extra is None or gain < 1e-9:
        return None
    return max(0.0, extra.estimate) / gain


def asked_of_run(expressions: Sequence[str], protocol: Protocol) -> list[Contrast]:
    contrasts = asked_with_metrics(expressions, list(protocol.conditions), get_args(Metric))
    if protocol.points_per_usd is None and any(c.metric == "net_score" for c in contrasts):
        raise InputError("net_score needs `points_per_usd`, which this run's protocol lacks.")
    return contrasts


def asked_with_metrics(
    expressions: Sequence[str], conditions: Sequence[str], known: Sequence[str]
) -> list[Contrast]:
    """Each may end in a metric, as in `b - a (usd)`."""
    contrasts = []
    for text in expressions:
        ending = re.search(rf"\s\(({'|'.join(get_args(Metric))})\)\s*$", text)
        expression, metric = (text[: ending.start()], ending[1]) if ending else (text, "score")
        if metric not in known:
            raise InputError(
                f"These results have no {metric}. A file has its score, and the tokens and usd "
                "that --tokens-column and --cost-column name."
            )
        (plain,) = asked_contrasts([expression], conditions)
        contrasts.append(
            plain.model_copy(update={"name": " ".join(text.split()), "metric": metric})
        )
    return contrasts


def asked_contrasts(expressions: Sequence[str], conditions: Sequence[str]) -> list[Contrast]:
    try:
        return [
            Contrast(name=" ".join(text.split()), weights=parse_weights(text, conditions))
            for text in expressions
        ]
    except ValueError as error:
        raise InputError(f"In the contrast, {error}") from None


def each_against_first(conditions: Sequence[str]) -> list[Contrast]:
    first, *others = conditions
    return [Contrast(name=f"{name} - {first}", weights={first: -1, name: 1}) for name in others]
