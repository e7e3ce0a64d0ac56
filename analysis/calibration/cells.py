"""A cell of simulated studies with a known truth, and how dcf's own code fares on it."""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dcf.analysis.inference.contrasts import Rules, contrast_result
from dcf.analysis.inference.derived import by_labels, effect_at_equal_length, with_metric
from dcf.analysis.inference.equal_spend import against_all, best_rival, closest_mixture
from dcf.analysis.inference.sample import Sample, item_sample
from dcf.analysis.inference.uncertainty import typical_ratio, uncertainty_of
from dcf.analysis.inference.verdicts import Criteria
from dcf.protocol.schema import Contrast
from dcf.stats.across import gaps
from dcf.stats.intervals import ALPHA, Interval, Values, is_within, spans_zero
from dcf.stats.looks import alphas_at_looks

Dice = np.random.Generator
NEW_LESS_OLD = Contrast(name="new - old", weights={"old": -1, "new": 1})
_CHECKED = 3
_ROUNDING = 1e-9


class Study(NamedTuple):
    samples: Sequence[Sample]
    """One sample, or one for each run of a sweep."""
    truths: Sequence[float]
    """The true value of each interval."""


@dataclass(frozen=True)
class Cell:
    group: str
    name: str
    draw: Callable[[Dice, int], Iterator[Study]]
    """So many studies."""
    contrasts: Sequence[Contrast] = (NEW_LESS_OLD,)
    margin: float | None = None
    looks: int = 1
    is_typical: bool = False
    """Whether the intervals are those of the typical ratio's logarithm."""
    is_at_equal_length: bool = False
    """Whether they are those of the effect at equal length."""
    is_paired: bool = False
    """Whether the runs of a sweep share their items."""

    def studies(self, count: int, seed: int = 0) -> Iterator[Study]:
        key = zlib.crc32(f"{self.group} {self.name}".encode())
        return self.draw(np.random.default_rng([seed, key]), count)


class Figures(NamedTuple):
    """Percentages of studies. One that does not apply is NaN."""

    coverage: float
    false: float
    power: float
    equivalent: float


def of_size(sample: Sample, size: int) -> Sample:
    """The sample's first blocks, items or clusters."""
    if not (items := sample.items):
        return replace(sample, metrics={name: each[:size] for name, each in sample.metrics.items()})
    kept = slice(size) if items.clusters is None else items.clusters < size
    metrics = {name: each[kept] for name, each in items.each.metrics.items()}
    clusters = None if items.clusters is None else items.clusters[kept]
    part = item_sample(sample.conditions, metrics, items.score_range, clusters, items.pass_fail)
    cells = {name: each[:, kept] for name, each in sample.cells.items()}
    return replace(sample, metrics=part.metrics, items=part.items, cells=cells)


def at_each_look(sample: Sample, looks: int) -> Iterator[Sample]:
    size = len(sample.metrics["score"])
    sizes = [math.ceil(size * look / looks) for look in range(1, looks + 1)]
    for count, alpha in zip(sizes, alphas_at_looks(sizes), strict=True):
        yield replace(sample if count == size else of_size(sample, count), alpha=alpha)


def intervals_of(cell: Cell, study: Study, is_checked: bool = False) -> list[Interval]:
    """The study's intervals, at the look that ends it."""
    if len(study.samples) > 1:
        found = [_uncertainty(each, cell.contrasts[0]) for each in study.samples]
        family = gaps([(each.values, each.worst) for each in found], cell.is_paired)
        return [ends(ALPHA / len(family)) for ends in family]
    for sample in at_each_look(study.samples[0], cell.looks):
        if cell.is_typical:
            ratio = typical_ratio(sample, "usd", NEW_LESS_OLD.weights, sample.alpha)
            return [tuple(np.log(ratio.calibrated))]
        alpha = sample.alpha / len(cell.contrasts)
        intervals = [_uncertainty(sample, each).interval(alpha) for each in cell.contrasts]
        if Criteria(cell.margin).verdict(intervals[0]) != "inconclusive":
            break
    if cell.is_at_equal_length:
        left = effect_at_equal_length(sample, "score", NEW_LESS_OLD.weights, alpha)
        return [left.calibrated or (-math.inf, math.inf)]
    if is_checked:
        rules, family = Rules(cell.margin), len(cell.contrasts)
        result = contrast_result(sample, cell.contrasts[0], "primary", rules, family)
        if result.estimate is not None:
            assert result.intervals.calibrated == intervals[0]
            assert (result.p_value < result.alpha) != spans_zero(intervals[0])
    return intervals


def _uncertainty(sample: Sample, contrast: Contrast):
    """What `contrast_result` rests on, without its slow p-value, bootstrap and sentences."""
    if not contrast.at_equal:
        sample = with_metric(sample, contrast)
        sample = by_labels(sample, contrast.metric, contrast.weights, sample.alpha) or sample
        return uncertainty_of(sample, contrast.metric, contrast.weights)
    closest = closest_mixture(sample, "new", contrast.against, contrast.at_equal, {})
    return against_all(sample, "score", best_rival(sample, "score", closest, False), False)


def measure(cell: Cell, count: int, seed: int = 0) -> Figures:
    outcomes = []
    for number, study in enumerate(cell.studies(count, seed)):
        intervals = intervals_of(cell, study, is_checked=number < _CHECKED)
        outcomes.append(outcome(intervals, study.truths, cell.margin))
    return Figures(*(100 * np.mean(outcomes, axis=0)))


def outcome(intervals: Sequence[Interval], truths: Sequence[float], margin: float | None) -> Values:
    """One study's part in each of the figures. Those of power are of its first interval."""
    covers, is_false = True, False
    for (low, high), truth in zip(intervals, truths, strict=True):
        covers &= low - _ROUNDING <= truth <= high + _ROUNDING
        # A gate on either side of the margin is a claim too.
        for claim in (0, margin) if margin else (0,):
            is_false |= low > -claim and truth <= _ROUNDING - claim
            is_false |= high < claim and truth >= claim - _ROUNDING
    (low, high), truth = intervals[0], truths[0]
    has_effect = abs(truth) > _ROUNDING
    is_found = low > 0 if truth > 0 else high < 0
    is_equivalent = is_within(intervals[0], margin) if margin and not has_effect else np.nan
    return np.array([covers, is_false, is_found if has_effect else np.nan, is_equivalent], float)


def one_by_one(draw: Callable[[Dice], Study]) -> Callable[[Dice, int], Iterator[Study]]:
    return lambda dice, count: (draw(dice) for _ in range(count))


def with_looks(label: str, looks: int) -> str:
    return f"{label}, {looks} looks" if looks > 1 else label


def best_affordable(budget: float, controls: Sequence[tuple[float, float]]) -> float:
    """The best score that a budget buys from controls, each given as its spend and its score."""
    alone = [score for spend, score in controls if spend <= budget]
    mixed = [
        low + (budget - a) / (b - a) * (high - low)
        for a, low in controls
        for b, high in controls
        if a < budget < b
    ]
    return float(max(alone + mixed))
