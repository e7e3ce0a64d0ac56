"""With `probe`: whether two conditions act differently where they part, beyond chance."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean
from typing import NamedTuple

import numpy as np

from dcf.agents.matching import masked
from dcf.analysis.inference.sample import Sample, Weights
from dcf.analysis.results import Disagreement, Estimate, Interval, NextAction
from dcf.apis import APIS
from dcf.episode.calls import probe_place
from dcf.episode.records import Trajectory
from dcf.episode.task import Task
from dcf.models.provider.transport import json_object
from dcf.stats.intervals import Values, padded_interval, shared_level, t_interval
from dcf.stats.jackknife import cluster_values
from dcf.stats.resampling import grouped_sign_flip_p
from dcf.store.folder import Run
from dcf.store.journal import CallRecord
from dcf.store.split import Split, split_of


@dataclass(frozen=True)
class Mean:
    values: Values
    """One for each replicate. Their mean is the estimate, and their spread its jackknife's."""
    totals: Values
    extremes: Interval | None
    level: float

    def interval(self, ways: int = 1) -> Interval | None:
        """The error rate is shared between `ways` intervals."""
        level = shared_level(self.level, ways)
        if self.extremes:
            return padded_interval(self.values, self.extremes, level=level)
        return t_interval(self.values, level)

    def estimate(self) -> Estimate:
        # Rounded, so that a share of none is not -1e-17.
        return Estimate(estimate=round(self.values.mean(), 12) + 0.0, calibrated=self.interval())

    def sign(self, ways: int) -> int:
        """Of a difference in score, if its interval and the sign-flip test both show one."""
        low, high = self.interval(ways) or (self.values.mean(),) * 2
        is_clear = grouped_sign_flip_p(self.totals) < 1 - shared_level(self.level, ways)
        return int(low > 0) - int(high < 0) if is_clear else 0


class PairedUnits:
    def __init__(
        self, run: Run, trajectories: Sequence[Trajectory], weights: Iterable[float], sample: Sample
    ) -> None:
        """`weights` holds each trajectory's weight in its condition's score."""
        self.run, self._sample = run, sample
        self.episodes: dict[str, dict[str, Trajectory]] = defaultdict(dict)
        """By unit, and then by condition."""
        self._replicates: dict[str, int] = {}
        self._weights: dict[str, float] = {}
        sampled = enumerate(run.manifest.task().sampled_cases())
        numbers = {case: number for number, cases in sampled for case in cases}
        for each, weight in zip(trajectories, weights, strict=True):
            unit = each.slot.unit
            self.episodes[unit][each.condition] = each
            self._replicates[unit], self._weights[unit] = numbers.get(each.case, each.block), weight

    def splits(self, conditions: Collection[str]) -> dict[str, Split]:
        """For the units in which these conditions parted."""
        names = [name for name in self.run.manifest.protocol.conditions if name in conditions]
        found = {
            unit: split_of([episodes[name] for name in names], self.run.journal.calls)
            for unit, episodes in self.episodes.items()
        }
        return {unit: split for unit, split in found.items() if split}

    def differences(self, units: Iterable[str], weights: Weights) -> dict[str, float]:
        """A contrast in score, unit by unit."""
        return {
            unit: round(sum(w * self.episodes[unit][n].utility for n, w in weights.items()), 12)
            for unit in units
        }

    def effect(self, units: Collection[str], weights: Weights) -> Mean:
        """A contrast in score among these units."""
        items = self._sample.items
        extremes = items.extremes(weights) if items else None
        return self.mean(self.differences(units, weights), extremes, as_scores=True)

    def mean(
        self, by_unit: Mapping[str, float], extremes: Interval | None, as_scores: bool = False
    ) -> Mean:
        """Each unit counts once, unless they are to be weighted as scores are."""
        values = np.array(list(by_unit.values()), dtype=float)
        weights = np.array([self._weights[unit] if as_scores else 1.0 for unit in by_unit])
        index = np.unique([self._replicates[unit] for unit in by_unit], return_inverse=True)[1]
        rows = cluster_values(values[:, None], index, weights)[:, 0]
        totals = np.bincount(index, values * weights).astype(float)
        return Mean(rows, totals, extremes, self._sample.rates.level)


# Each side has two samples of its reply. The share of pairs that disagree across the sides, less
# the share within a side, estimates half the squared distance between their distributions of
# actions.
_EXTREMES = (-0.5, 1.0)
"""Of that difference in one unit."""


class Action(NamedTuple):
    named: object
    """The names of the tools that are called, or else the answer as it is read."""
    in_full: object
    """With the calls' arguments, or with the text of a reply that holds no answer."""


class Probed(NamedTuple):
    """Each side's actions in one unit. The first was executed."""

    one: tuple[Action, Action]
    other: tuple[Action, Action]
    share_a_seed: bool
    """The executed two were drawn under the agent's own seed, and so are no independent pair."""

    @property
    def pairs_across(self) -> list[tuple[Action, Action]]:
        return list(product(self.one, self.other))[self.share_a_seed :]

    @property
    def differed(self) -> bool:
        return self.one[0].named != self.other[0].named


def probed_at(splits: Mapping[str, Split], run: Run) -> dict[str, Probed]:
    """By unit, where all four samples were taken and none was refused."""
    calls, task, found = run.journal.calls, run.manifest.task(), {}
    for unit, split in splits.items():
        places = [each for p in split.places if p for each in (p, probe_place(p))]
        records = [calls[place] for place in places if place in calls and not calls[place].refusal]
        if len(records) == 4:
            one, other = split.episodes
            episodes = zip(records, (one, one, other, other), strict=True)
            a, b, c, d = (_action(record, episode, run, task) for record, episode in episodes)
            seeds = [run.journal.blobs[each.request].get("seed") for each in records[::2]]
            found[unit] = Probed((a, b), (c, d), seeds[0] is not None and seeds[0] == seeds[1])
    return found


def next_action_of(
    probed: Mapping[str, Probed], units: PairedUnits, ways: int = 1
) -> NextAction | None:
    """`changed` allows for `ways` such tests."""
    if not probed:
        return None
    named, in_full = (_disagreement(probed, part, units, ways) for part in Action._fields)
    return NextAction(**dict(named), units=len(probed), with_arguments=in_full)


def _disagreement(
    probed: Mapping[str, Probed], part: str, units: PairedUnits, ways: int
) -> Disagreement:
    def share(pairs: Sequence[tuple[Action, Action]]) -> float:
        return fmean(getattr(first, part) != getattr(second, part) for first, second in pairs)

    across = {unit: share(sides.pairs_across) for unit, sides in probed.items()}
    within = {unit: share([sides.one, sides.other]) for unit, sides in probed.items()}
    excess = units.mean({unit: across[unit] - within[unit] for unit in probed}, _EXTREMES)
    return Disagreement(
        across=fmean(across.values()),
        within=fmean(within.values()),
        difference=excess.estimate(),
        changed=bool((strict := excess.interval(ways)) and strict[0] > 0),
    )


def _action(record: CallRecord, episode: Trajectory, run: Run, task: Task) -> Action:
    agent = run.manifest.protocol.conditions[episode.condition].agent
    volatile = agent.volatile if agent else ()
    if calls := sorted(
        APIS[record.api].calls(record), key=lambda call: (call.name, call.arguments)
    ):
        given = {"calls": [[c.name, json_object(c.arguments) or c.arguments] for c in calls]}
        return Action({call.name for call in calls}, masked(given, volatile)[0])
    effect = task.effect_of(episode.slot, record.reply)
    said = masked({"text": record.reply.text.strip()}, volatile)[0]
    return Action(effect, said if effect is None else effect)
