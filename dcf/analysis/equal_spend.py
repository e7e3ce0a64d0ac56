"""The rival at equal spend: the best-scoring control, or mixture of two, that the spend buys."""

import math
from collections.abc import Mapping
from itertools import product

import numpy as np

from dcf.analysis.results import Mixture
from dcf.analysis.sample import Sample
from dcf.analysis.spend import SPEND_WORDS, quantity
from dcf.protocol.schema import Spend
from dcf.stats.intervals import Values
from dcf.stats.jackknife import leaving_one_out

_ROUNDING = 1e-9


class NoMixture(Exception):
    """No mixture of the controls is known to spend as much. The message says what to do."""


def closest_mixture(
    sample: Sample, compared: str, against: tuple[str, ...], spend: Spend, sizes: Mapping[str, int]
) -> Mixture:
    """`sizes` are the samples of those controls that only resample. Raises NoMixture."""
    means = {name: float(sample.of(spend, name).mean()) for name in (compared, *against)}
    target = means[compared]
    if not target:
        cure = "Compare at equal tokens, or give --price IN,OUT." if spend == "usd" else ""
        reason = f"{compared} spent no {SPEND_WORDS[spend]}, so there is nothing to match."
        raise NoMixture(f"{reason} {cure}".strip())
    controls = {name: means[name] for name in against}
    twins = [name for name in against if _same(sample.of(spend, name), sample.of(spend, compared))]
    ends = (twins[0], twins[0]) if twins else _bracket(target, controls)
    if ends is None:
        raise NoMixture(_outside(compared, target, controls, spend, sizes))
    shares = _shares(target, ends, means)
    return Mixture(
        at_equal=spend,
        compared=compared,
        bracket=ends,
        shares=shares,
        spends=means,
        untried_votes=_untried(ends, controls, sizes) if max(shares.values()) < 1 else (),
        closest=ends,
    )


def affordable(mixture: Mixture) -> list[Mixture]:
    """Every rival that the same spend buys: the closest mixture, lone controls, other mixtures."""
    controls = dict(mixture.spends)
    target = controls.pop(mixture.compared)
    level = [name for name, mean in controls.items() if _same(mean, target)]
    below = [name for name, mean in controls.items() if mean < target and name not in level]
    above = [name for name, mean in controls.items() if mean > target and name not in level]
    pairs = [mixture.closest, *((name, name) for name in level + below), *product(below, above)]
    return [
        mixture.model_copy(update={"bracket": ends, "shares": _shares(target, ends, controls)})
        for ends in dict.fromkeys(pairs)
    ]


def best_rival(sample: Sample, metric: str, closest: Mixture, lower_is_better: bool) -> Mixture:
    """Of rivals that tie, the earliest is kept."""
    rivals = affordable(closest)
    gains = np.array([sample.differences(metric, each.weights).mean() for each in rivals])
    gains *= -1 if lower_is_better else 1
    rounding = _ROUNDING * np.abs(sample.metrics[metric]).max()
    return rivals[int(np.argmax(gains <= gains.min() + rounding))]


def _same(first: Values | float, second: Values | float) -> bool:
    return bool(np.all(np.abs(first - second) <= _ROUNDING * np.abs(second)))


def _bracket(target: float, controls: Mapping[str, float]) -> tuple[str, str] | None:
    """Of controls that spend the same, the first listed is taken. Scores play no part."""
    level = [name for name, mean in controls.items() if _same(mean, target)]
    others = {name: mean for name, mean in controls.items() if name not in level}
    below = max((n for n in others if others[n] < target), key=others.__getitem__, default=None)
    above = min((n for n in others if others[n] > target), key=others.__getitem__, default=None)
    if level:
        # Level only on average, so the share is still uncertain, and needs a neighbour.
        return (level[0], above) if above else (below or level[0], level[0])
    return (below, above) if below and above else None


def _shares(target: float, ends: tuple[str, str], spends: Mapping[str, float]) -> dict[str, float]:
    cheaper, dearer = ends
    if cheaper == dearer:
        return {cheaper: 1.0}
    low, high = spends[cheaper], spends[dearer]
    is_level = _same(low, target) or _same(high, target)
    share = float(not _same(low, target)) if is_level else (target - low) / (high - low)
    return {cheaper: 1 - share, dearer: share}


def pseudo_values(sample: Sample, metric: str, mixture: Mixture) -> Values:
    """The jackknife's values, one a replicate, centred on the estimate.

    Student's interval for their mean is the jackknife interval. Each leaves one replicate out and
    works out the share again, between the same two controls.
    """
    names = (mixture.compared, *mixture.bracket)
    differences = sample.differences(metric, mixture.weights)
    if len(differences) < 2 or len(mixture.shares) == 1:
        return differences
    if not is_steady(sample, mixture):
        return np.full_like(differences, differences.mean())
    own, low, high = (leaving_one_out(sample.of(metric, name)) for name in names)
    x, a, b = (leaving_one_out(sample.of(mixture.at_equal, name)) for name in names)
    estimates = own - low - (x - a) / (b - a) * (high - low)
    values: Values = differences.mean() + (len(estimates) - 1) * (estimates.mean() - estimates)
    return values


def is_steady(sample: Sample, mixture: Mixture) -> bool:
    """Whether the dearer control stays the dearer, whichever replicate is left out."""
    a, b = (sample.of(mixture.at_equal, name) for name in mixture.bracket)
    if len(a) < 2 or len(mixture.shares) == 1:
        return True
    return bool(np.all(leaving_one_out(b - a) > _ROUNDING * b.mean()))


def _as_samples(
    spent: float, controls: Mapping[str, float], sizes: Mapping[str, int]
) -> float | None:
    """The size of vote that would spend so much, going by the vote that comes nearest."""
    votes = [name for name in sizes if controls[name]]
    nearest = min(votes, key=lambda name: abs(controls[name] - spent), default=None)
    return spent * sizes[nearest] / controls[nearest] if nearest else None


def _untried(
    ends: tuple[str, str], controls: Mapping[str, float], sizes: Mapping[str, int]
) -> tuple[int, ...]:
    low, high = (sizes.get(name) or _as_samples(controls[name], controls, sizes) for name in ends)
    if low is None or high is None:
        return ()
    tried = {2, *sizes.values()}  # A vote of 2 plays as no vote does.
    return tuple(n for n in range(math.floor(low) + 1, math.ceil(high)) if n not in tried)


def _outside(
    compared: str,
    target: float,
    controls: Mapping[str, float],
    spend: Spend,
    sizes: Mapping[str, int],
) -> str:
    is_above = target > max(controls.values())
    nearest = min(controls, key=lambda name: abs(controls[name] - target))
    samples = _as_samples(target, controls, sizes)
    if samples is None:
        example = "a larger vote" if is_above else "a condition with no stages"
    elif is_above or samples >= 2:
        size = math.ceil(samples - _ROUNDING) if is_above else math.floor(samples)
        example = f"{{stages: [{{vote: {size}}}]}}"
    else:
        example = "a condition with no stages" if samples >= 1 else "a cheaper model"
    return (
        f"{compared} spends {quantity(target, spend)} an episode, {'more' if is_above else 'less'} "
        f"than any control: the nearest is {nearest}, at {quantity(controls[nearest], spend)}. "
        f"Add to `against` a control that spends {'at least' if is_above else 'at most'} as much, "
        f"such as {example}."
    )


def mixture_sentences(mixture: Mixture) -> str:
    spend = mixture.at_equal
    parts = " and ".join(
        f"{share:.1%} {name} ({quantity(mixture.spends[name], spend)})"
        for name, share in mixture.shares.items()
    )
    compared, spent = mixture.compared, quantity(mixture.spends[mixture.compared], spend)
    if mixture.is_cheaper:
        cheaper = quantity(mixture.spends[mixture.name], spend)
        text = (
            f"The rival is {mixture.name} alone, at {cheaper} an episode to {compared}'s {spent}."
        )
    else:
        text = f"The mixture is {parts}. Like {compared}, it spends {spent} an episode."
    if mixture.bracket == mixture.closest:
        text += " Nothing else that this spend buys among the controls scored better."
    else:
        closest = " mixed with ".join(dict.fromkeys(mixture.closest))
        text += (
            " It scored best of all that this spend buys among the controls, and better than the "
            f"closest match in spend, which is {closest}."
        )
    if untried := mixture.untried_votes:
        listed = ", ".join(map(str, untried))
        listed = f"{untried[0]} to {untried[-1]}" if len(untried) > 8 else listed
        text += (
            f" Untried inside the bracket: a vote of {listed}. "
            "Voting has diminishing returns, so such a vote may beat this rival too."
        )
    return text
