"""The comparison at equal spend: its controls, the rival among them, and the interval."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import product

import numpy as np

from dcf.analysis.inference.sample import NoVerdict, Sample
from dcf.analysis.inference.uncertainty import Uncertainty, uncertainty_of
from dcf.analysis.results import Interval, Mixture
from dcf.analysis.units import COST_WORDS, quantity
from dcf.episode.place import Place
from dcf.episode.records import Trajectory
from dcf.importers.export_settings import Resampler
from dcf.notices import Notice
from dcf.protocol.metrics import Spend
from dcf.protocol.schema import Condition
from dcf.stats.intervals import Values, WorstCase, spans_zero
from dcf.stats.resampling import leaving_one_out
from dcf.store.folder import Run

NEARLY_ALL = 0.95
_ROUNDING = 1e-9
_CLEARLY_BEHIND = 0.01
"""The error rate at which a rival is shown not to be the best."""


def resamplers(conditions: Mapping[str, Condition]) -> dict[str, Resampler]:
    """The plain conditions and pure votes, in families that differ only in their samples."""
    families: dict[str, int] = {}
    found = {}
    for name, condition in conditions.items():
        if size := _size(condition):
            settings = condition.model_dump_json(exclude={"stages"})
            found[name] = Resampler(families.setdefault(settings, len(families)), size)
    return found


def vote_sizes(conditions: Mapping[str, Resampler]) -> dict[str, int]:
    """The samples of each condition in the largest family. The plain one has 1."""
    families: dict[int, dict[str, int]] = defaultdict(dict)
    for name, resampler in conditions.items():
        families[resampler.family][name] = resampler.samples
    return max(families.values(), key=lambda family: len(set(family.values())), default={})


def _size(condition: Condition) -> int | None:
    stages = list(condition.named_stages.values())
    if not stages:
        return 1
    return stages[0].stage.plain_samples if len(stages) == 1 else None


def idle_votes(run: Run) -> dict[str, Notice]:
    """A warning for each condition whose `vote` or `best_of` only repeats the draft."""
    warnings = {}
    for name, condition in run.manifest.protocol.conditions.items():
        samplers = {key: e.vote or e.best_of for key, e in condition.named_stages.items()}
        votes = {key: stage for key, stage in samplers.items() if stage and stage.n > 1}
        if not votes:
            continue
        own = (each for each in run.trajectories if each.condition == name)
        repeats = [same for each in own for same in _repeats(each, votes, run)]
        if condition.sampling.temperature == 0 and any(not vote.model for vote in votes.values()):
            reason = "its temperature is 0"
        elif repeats and sum(repeats) >= NEARLY_ALL * len(repeats):
            reason = f"{sum(repeats):,} of its {len(repeats):,} samples repeat the draft's text"
        else:
            continue
        text = (
            f"The {next(iter(votes))} in {name} is no control: {reason}, so it pays several times "
            "for one answer. Give it a higher sampling.temperature, and check that no cache "
            "answers for the model."
        )
        warnings[name] = Notice("idle-vote", "warning", text)
    return warnings


def _repeats(trajectory: Trajectory, votes: Iterable[str], run: Run) -> Iterator[bool]:
    """Whether the episode held each further sample's text before the vote."""

    def text(place: Place) -> tuple[str, ...]:
        reply = run.journal.calls[place].reply
        return reply.thinking, reply.text, *(call.arguments for call in reply.tool_calls)

    for stage in trajectory.stages:
        if stage.name in votes and stage.calls:
            drafts = set(map(text, trajectory.calls[: trajectory.calls.index(stage.calls[0])]))
            yield from (text(place) in drafts for place in stage.calls)


def closest_mixture(
    sample: Sample, compared: str, against: tuple[str, ...], spend: Spend, sizes: Mapping[str, int]
) -> Mixture:
    """The mixture nearest in spend. `sizes` are the samples of the controls that only resample."""
    means = {name: float(sample.of(spend, name).mean()) for name in (compared, *against)}
    target = means[compared]
    if not target:
        cure = "Compare at equal tokens, or give --price IN,OUT." if spend == "usd" else ""
        reason = f"{compared} spent no {COST_WORDS[spend]}, so there is nothing to match."
        raise NoVerdict(f"{reason} {cure}".strip())
    controls = {name: means[name] for name in against}
    twins = [name for name in against if _same(sample.of(spend, name), sample.of(spend, compared))]
    ends = (twins[0], twins[0]) if twins else _bracket(target, controls)
    if ends is None:
        raise NoVerdict(_outside(compared, target, controls, spend, sizes))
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
    """The rival that scored best, or the earliest of those that tie."""
    rivals = affordable(closest)
    gains = np.array([sample.differences(metric, each.weights).mean() for each in rivals])
    if lower_is_better:
        gains = -gains
    rounding = _ROUNDING * np.abs(sample.metrics[metric]).max()
    return rivals[int(np.argmax(gains <= gains.min() + rounding))]


def _same(first: Values | float, second: Values | float) -> bool:
    return bool(np.all(np.abs(first - second) <= _ROUNDING * np.abs(second)))


def _bracket(target: float, controls: Mapping[str, float]) -> tuple[str, str] | None:
    """The controls on either side of the target. Ties go to the first, whatever the scores."""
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
    if _same(low, target):
        share = 0.0
    elif _same(high, target):
        share = 1.0
    else:
        share = (target - low) / (high - low)
    return {cheaper: 1 - share, dearer: share}


def pseudo_values(sample: Sample, metric: str, mixture: Mixture) -> Values:
    """The jackknife's values, one a replicate, centred on the estimate.

    Each leaves one replicate out and works out the share again, between the same two controls.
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


def about_rival(mixture: Mixture) -> str:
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
        is_long = len(untried) > 8
        listed = f"{untried[0]} to {untried[-1]}" if is_long else ", ".join(map(str, untried))
        text += (
            f" Untried inside the bracket: a vote of {listed}. "
            "Voting has diminishing returns, so such a vote may beat this rival too."
        )
    return text


def why_unsteady(sample: Sample, chosen: Mixture) -> str | None:
    for rival in affordable(chosen):
        if not is_steady(sample, rival):
            return (
                f"{' and '.join(rival.bracket)} spend so nearly the same that one "
                f"{sample.replicate} decides which is dearer. Take one of them out of `against`."
            )
    return None


def against(sample: Sample, metric: str, rival: Mixture) -> Uncertainty:
    return uncertainty_of(sample, metric, rival.weights, pseudo_values(sample, metric, rival))


def against_all(sample: Sample, metric: str, chosen: Mixture, lower_is_better: bool) -> Uncertainty:
    """The uncertainty against every rival at once.

    A gain must hold against them all, so that end of the interval is the worst of theirs. The
    other end is wide enough for the luckiest of the rivals that could be the best.
    """
    own = against(sample, metric, chosen)
    if not (own_ends := own.ends):
        return own
    rivals = [against(sample, metric, rival) for rival in affordable(chosen)]
    ways = len(contenders(sample, metric, chosen))

    def ends(alpha: float) -> Interval:
        low, high = own_ends(alpha / ways)
        lows, highs = zip(*(each.ends(alpha) for each in rivals if each.ends), strict=True)
        return (low, max(highs)) if lower_is_better else (min(lows), high)

    return replace(own, ends=ends)


def contenders(sample: Sample, metric: str, chosen: Mixture) -> list[Values]:
    """The contrast with each rival that could be the best. One that plays the same is no other."""
    found = [own := pseudo_values(sample, metric, chosen)]
    for rival in affordable(chosen):
        values = pseudo_values(sample, metric, rival)
        gap = Uncertainty.of(values - own, WorstCase()).interval(_CLEARLY_BEHIND)
        if gap and spans_zero(gap) and not np.allclose(values, own, atol=0):
            found.append(values)
    return found
