"""The episodes that count, the looks taken, and the sample that they give."""

import math
from collections import ChainMap, Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, cast

import numpy as np
from numpy.typing import NDArray

from dcf.analysis.results import ContrastResult, Interval, Looks
from dcf.analysis.units import Units
from dcf.episode.records import Trajectory
from dcf.notices import Notice
from dcf.options import Scope
from dcf.protocol.metrics import COSTS, Outcome
from dcf.stats.intervals import ALPHA, Values
from dcf.stats.looks import alphas_at_looks
from dcf.stats.resampling import cluster_values
from dcf.stats.runs import RunScores
from dcf.store.folder import Run
from dcf.store.manifest import Manifest, played_groups, sizes_at_looks, within

Weights = Mapping[str, float]
"""A contrast's weight for each condition."""
Replicate = Literal["block", "item", "cluster"]


def in_order(run: Run) -> list[Trajectory]:
    """Every finished episode, by block, case and condition as the protocol lists them."""
    cases = {case: number for number, case in enumerate(run.manifest.task().cases)}
    conditions = {name: number for number, name in enumerate(run.manifest.protocol.conditions)}
    return sorted(run.trajectories, key=lambda t: (t.block, cases[t.case], conditions[t.condition]))


def looked_at(trajectories: Sequence[Trajectory], manifest: Manifest) -> Sequence[Trajectory]:
    """The episodes up to the last look. No error rate is set aside for a result between looks."""
    return within(played_groups(manifest.due_groups(), trajectories), trajectories)


def complete_blocks(trajectories: Iterable[Trajectory], manifest: Manifest) -> set[int]:
    if manifest.protocol.looks > 1:
        return {each.block for each in looked_at(list(trajectories), manifest)}
    full = manifest.units * len(manifest.protocol.conditions)
    return {block for block, size in Counter(t.block for t in trajectories).items() if size == full}


class NoVerdict(Exception):
    """The sample cannot give a contrast. The message says what to do."""


@dataclass(frozen=True)
class Measure:
    """How a metric's values are read."""

    units: Units
    range: Interval | None = None
    lower_is_better: bool = False
    span: Interval = (0, 1)
    """What a value is taken to lie in, with no range."""
    runs: Mapping[str, RunScores] = field(default_factory=dict)
    passes_a_value: int = 1
    """How many passes it takes to give one value."""

    @classmethod
    def of(cls, outcome: Outcome, values: Values) -> Self:
        """An outcome's measure, from the value of each episode."""
        known = values[~np.isnan(values)]
        if outcome.range in (None, (0, 1)) and np.isin(known, (0, 1)).all():
            return cls(Units.PERCENT, (0, 1), outcome.lower_is_better)
        span = float(known.min(initial=0)), float(known.max(initial=1))
        return cls(Units.SCORE, outcome.range, outcome.lower_is_better, span)


@dataclass(frozen=True)
class Sample:
    """Independent replicates, such as blocks, each played under every condition."""

    conditions: tuple[str, ...]
    metrics: Mapping[str, Values]
    """Each metric as replicate × condition, as a mean for an episode. NaN is unknown."""
    replicate: Replicate = "block"
    """What a row is."""
    items: "Items | None" = None
    """The items, where the replicates are items or clusters of them."""
    runs: Mapping[str, RunScores] = field(default_factory=dict)
    """The scores of each condition that was played in several whole runs."""
    alpha: float = ALPHA
    """The error rate, which is smaller where a look may have decided the sample's size."""
    scope: Scope | None = "new"
    """The tasks that a claim is about. None where every block repeats the same ones."""
    episodes: Mapping[str, float] = field(default_factory=dict)
    """By condition, the effective number of episodes in one item or block. The default is 1."""
    varying: Collection[tuple[str, str]] = ()
    """Each metric and condition in which the passes of some item disagree."""
    rare_loss: float | None = None
    """On the machine, what one forfeit takes from a block's score."""
    span: Interval = (0, 1)
    """What a score is taken to lie in, with no range and no rare loss."""
    lower_is_better: bool = False
    outcomes: Mapping[str, Measure] = field(default_factory=dict)
    cells: Mapping[str, Values] = field(default_factory=dict)
    """What single episodes hold, as pass × item × condition. NaN is unknown."""
    most_chances: float = math.inf
    """The most chances that a worst case had to show itself, if fewer than the sample gives."""

    @property
    def units(self) -> Units:
        return Units.of(self.items is not None, self.items is not None and self.items.pass_fail)

    def measure(self, metric: str) -> Measure:
        if metric in self.outcomes:
            return self.outcomes[metric]
        if metric in COSTS:
            return Measure(Units(metric), lower_is_better=True)
        known, runs = self.items.score_range if self.items else None, self.runs
        return Measure(
            self.units, known, self.lower_is_better, self.span, runs if metric == "score" else {}
        )

    def with_values(self, metric: str, rows: Values, measure: Measure | None = None) -> "Sample":
        """The sample with a metric's mean for each item or block, and each condition."""
        outcomes = {**self.outcomes, metric: measure} if measure else self.outcomes
        if items := self.items:
            items = replace(items, each=items.each.with_values(metric, rows))
            rows = rows if items.clusters is None else cluster_values(rows, items.clusters)
        return replace(self, metrics={**self.metrics, metric: rows}, items=items, outcomes=outcomes)

    def with_cells(self, cells: dict[str, Values]) -> "Sample":
        return replace(self, cells=ChainMap(cells, cast(Any, self.cells)))

    def vector(self, weights: Weights) -> Values:
        return np.array([weights.get(name, 0.0) for name in self.conditions])

    def of(self, metric: str, condition: str) -> Values:
        return self.metrics[metric][:, self.conditions.index(condition)]

    def differences(self, metric: str, weights: Weights) -> Values:
        terms = [weight * self.of(metric, name) for name, weight in weights.items() if weight]
        sums = np.sum(terms, axis=0)
        # What is left when equal terms cancel is rounding, and must not count as a win.
        return np.where(np.abs(sums) <= 1e-13 * np.abs(terms).sum(axis=0), 0.0, sums)

    @property
    def rows(self) -> "Sample":
        """The sample with a row for each item or block, even where they form clusters."""
        return self.items.each if self.items else self

    def by_replicate(self, values: Values) -> Values:
        """A value for each item or block, as one for each replicate with the same mean."""
        if self.items is None or self.items.clusters is None:
            return values
        return cluster_values(values[:, None], self.items.clusters)[:, 0]

    def unknown(self, metric: str, conditions: tuple[str, ...]) -> list[str]:
        return [name for name in conditions if np.isnan(self.of(metric, name)).any()]


@dataclass(frozen=True)
class Items:
    each: Sample
    """A row for each item, whatever the clusters."""
    score_range: Interval | None
    clusters: NDArray[np.intp] | None
    """The number of each item's cluster."""
    pass_fail: bool

    @property
    def count(self) -> int:
        return len(self.each.metrics["score"])


def item_sample(
    conditions: Sequence[str],
    metrics: Mapping[str, Values],
    score_range: tuple[float, float] | None,
    clusters: Sequence[str] | None = None,
    pass_fail: bool | None = None,
) -> Sample:
    """A sample of items, from each metric as item × condition with the passes averaged.

    Give `pass_fail` where averaged passes would hide it.
    """
    each = Sample(tuple(conditions), metrics, "item")
    if pass_fail is None:
        pass_fail = score_range == (0, 1) and bool(np.isin(metrics["score"], (0, 1)).all())
    if clusters is None:
        return Sample(each.conditions, metrics, "item", Items(each, score_range, None, pass_fail))
    index = np.unique(np.asarray(clusters), return_inverse=True)[1]
    by_cluster = {name: cluster_values(values, index) for name, values in metrics.items()}
    items = Items(each, score_range, index, pass_fail)
    return Sample(each.conditions, by_cluster, "cluster", items)


def looks_of(run: Run) -> Looks | None:
    manifest = run.manifest
    if manifest.protocol.looks == 1:
        return None
    taken = len(played_groups(manifest.due_groups(), run.trajectories))
    ended_early = taken == manifest.ended_at_look
    return looks_at(
        sizes_at_looks(manifest.groups()), taken, manifest.task().replicate, ended_early
    )


def at_first_look(run: Run) -> Run:
    """The run with only its first group, which is played whatever the results are."""
    return replace(run, trajectories=within(run.manifest.groups()[:1], run.trajectories))


def looks_at(sizes: Sequence[int], taken: int, replicate: str, ended_early: bool) -> Looks:
    return Looks(
        planned=len(sizes),
        taken=taken,
        ended_early=ended_early,
        replicate=replicate,
        sizes=tuple(sizes),
        levels=tuple(round(1 - alpha, 12) for alpha in alphas_at_looks(sizes)),
    )


def alpha_of(looks: Looks | None) -> float:
    """The error rate of the last look taken."""
    return alphas_at_looks(looks.sizes)[looks.taken - 1] if looks and looks.taken else ALPHA


def early_end_caveats(looks: Looks | None, contrast: ContrastResult) -> list[Notice]:
    if not (looks and looks.ended_early) or contrast.estimate is None:
        return []
    if contrast.status != "primary":
        meaning = "The primary contrast decided that, and this one may need more data."
    elif contrast.verdict == "inconclusive":
        meaning = "It was settled then, under another rule or scope, and now needs more data."
    elif contrast.verdict == "equivalent":
        meaning = (
            "An early estimate tends to be too large where it shows a difference, and too near "
            "zero where it shows equivalence. The interval allows for that."
        )
    else:
        meaning = "An early estimate tends to be too large. The interval allows for that."
    text = f"The study ended early, at look {looks.taken} of {looks.planned}. {meaning}"
    return [Notice("ended-early", "caveat", text)]
