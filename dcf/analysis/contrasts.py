"""Contrasts between conditions. Nothing here knows the task."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

from dcf.analysis.equal_spend import NoMixture, best_rival, closest_mixture, pseudo_values
from dcf.analysis.equal_spend_verdict import infer_at_equal_spend
from dcf.analysis.item_inference import cluster_caveats, item_evidence, wins_and_losses
from dcf.analysis.results import ContrastResult, Estimate, Inference, Mixture, Status
from dcf.analysis.sample import Sample
from dcf.analysis.spend import SPEND_WORDS, SPENDS, known_mean
from dcf.analysis.units import Units
from dcf.analysis.verdicts import (
    Terms,
    block_evidence,
    infer,
    infer_spend,
    judge,
    no_inference,
    with_percentile,
)
from dcf.analysis.votes import Resampler, vote_sizes
from dcf.analysis.whole_runs import run_caveats, run_spread, widened
from dcf.errors import InputError
from dcf.protocol.linear import parse_weights
from dcf.protocol.schema import Contrast, Metric, Protocol
from dcf.stats.intervals import grouped_sign_flip_p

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


def contrasts_to_judge(
    planned: Sequence[Contrast], asked: Sequence[Contrast], conditions: Sequence[str]
) -> list[tuple[Contrast, Status, bool]]:
    """Each with its status, and whether a gate covers it."""
    extra = asked if planned or asked else each_against_first(conditions)
    judged: list[tuple[Contrast, Status, bool]] = [
        (c, "secondary" if n else "primary", not (n or asked)) for n, c in enumerate(planned)
    ]
    return judged + [(contrast, "exploratory", True) for contrast in extra]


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
    spread = run_spread(sample.runs, weights, contrast.metric)
    found["runs"] = spread and spread.runs
    found["caveats"] = (
        *(text for name, text in rules.idle_votes.items() if name in {*weights, *contrast.against}),
        *(_votes_of_two(mixture, rules) if mixture else ()),
        *(cluster_caveats(sample.items) if sample.items else ()),
        *run_caveats(sample.runs, weights, inference),
    )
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
    if mixture:
        return infer_at_equal_spend(sample, metric, mixture, terms, loss)
    differences = sample.differences(metric, weights)
    if metric in SPENDS:
        flip_p = grouped_sign_flip_p(items.totals(metric, weights)) if items else None
        return infer_spend(differences, metric, sample.replicate, flip_p)
    evidence = items and item_evidence(items, differences, metric, weights)
    if (spread := run_spread(sample.runs, weights, metric)) and spread.excess():
        evidence = widened(evidence or block_evidence(differences, loss), spread)
    if not evidence:
        return infer(differences, metric, terms, loss)
    inference = judge(evidence, metric, terms)
    return inference if sample.replicate == "cluster" else with_percentile(inference, differences)


def _terms(sample: Sample, rules: Rules) -> Terms:
    items = sample.items
    units = Units.of(items is not None, items is not None and items.pass_fail)
    advice = "give --margin" if rules.is_of_file else "set `margin` in the protocol of a new run"
    return Terms(rules.margin, sample.replicate, units, rules.lower_is_better, advice)


def estimate_of(
    sample: Sample, metric: str, weights: Mapping[str, float], mixture: Mixture | None
) -> Estimate | None:
    """The contrast in any other metric, or None if that is unknown."""
    if mixture is None:
        return known_mean(sample.differences(metric, weights))
    if metric == mixture.at_equal and not mixture.is_cheaper:
        return Estimate(estimate=0, calibrated=None)
    return known_mean(pseudo_values(sample, metric, mixture))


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
    for text in dict.fromkeys(expressions):
        ending = re.search(rf"\s\(({'|'.join(get_args(Metric))})\)\s*$", text)
        expression, metric = (text[: ending.start()], ending[1]) if ending else (text, "score")
        if metric not in known:
            raise InputError(
                f"These results have no {metric}. A file has its score, and the spends that "
                "--tokens-column, --cost-column and --calls-column name."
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
