"""Where conditions stop making the same calls, and whether they then act differently."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from os.path import commonprefix
from statistics import fmean, median_low
from typing import Any, NamedTuple

import numpy as np

from dcf.agents.volatile import Volatile
from dcf.analysis.inference.sample import Sample, Weights
from dcf.analysis.inference.uncertainty import Uncertainty, episodes_counted, worst_case
from dcf.analysis.results import (
    ContrastResult,
    Disagreement,
    Interval,
    NextAction,
    Parting,
    Usage,
)
from dcf.analysis.spend import usage_of
from dcf.apis import APIS
from dcf.apis.json_values import json_object
from dcf.episode.records import Trajectory
from dcf.episode.task import Task
from dcf.notices import Notice
from dcf.protocol.schema import Pair, probed_pairs
from dcf.stats.intervals import WorstCase, effective_count
from dcf.stats.resampling import cluster_values
from dcf.store.folder import Run
from dcf.store.records import CallRecord
from dcf.store.split import Split, split_of

_CLOCK = r"(\d{4}-\d\d-\d\d[T ])?\d\d?:\d\d(:\d\d([.,]\d+)?)?|\b\d{10}(\d{3}|\.\d+)?\b"
_UNITS_EXAMINED = 100
_AROUND = 40
"""The characters that are quoted before a difference."""
_EXTREMES = (-0.5, 1.0)
"""The range of one unit's disagreement across the sides, less that within a side."""


class PairedUnits:
    """The episodes that count, unit by unit."""

    def __init__(
        self, run: Run, trajectories: Sequence[Trajectory], weights: Iterable[float], sample: Sample
    ) -> None:
        """`weights` holds each trajectory's weight in its condition's score."""
        self.run, self.sample = run, sample
        self.episodes: dict[str, dict[str, Trajectory]] = defaultdict(dict)
        """The episodes by unit, and then by condition."""
        self._replicates: dict[str, int] = {}
        self._weights: dict[str, float] = {}
        self._trials: dict[str, str] = {}
        """What each unit counts as part of, when the chances to see a worst case are counted."""
        is_steady = sample.scope and episodes_counted(sample, "score", sample.conditions) == 1
        sampled = enumerate(run.manifest.task().sampled_cases())
        numbers = {case: number for number, cases in sampled for case in cases}
        for each, weight in zip(trajectories, weights, strict=True):
            unit = each.slot.unit
            self.episodes[unit][each.condition] = each
            self._replicates[unit], self._weights[unit] = numbers.get(each.case, each.block), weight
            self._trials[unit] = str(each.case) if is_steady else unit
            if sample.scope == "new":
                self._trials[unit] = str(self._replicates[unit])

    def splits(self, conditions: Collection[str]) -> dict[str, Split]:
        """Where these conditions parted, in each unit in which they did."""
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

    def effect(self, units: Collection[str], weights: Weights) -> Uncertainty:
        """A contrast in score among these units."""
        worst = worst_case(self.sample, "score", weights)
        return self._mean(self.differences(units, weights), self._weights, worst)

    def mean(self, by_unit: Mapping[str, float], extremes: Interval) -> Uncertainty:
        """The plain mean of a value for each unit."""
        return self._mean(by_unit, dict.fromkeys(by_unit, 1.0), WorstCase(extremes))

    def _mean(
        self, by_unit: Mapping[str, float], weight_of: Mapping[str, float], worst: WorstCase
    ) -> Uncertainty:
        values = np.array(list(by_unit.values()), dtype=float)
        weights = np.array([weight_of[unit] for unit in by_unit])
        index = np.unique([self._replicates[unit] for unit in by_unit], return_inverse=True)[1]
        trials = np.unique([self._trials[unit] for unit in by_unit], return_inverse=True)[1]
        rows = cluster_values(values[:, None], index, weights)[:, 0]
        chances = effective_count(np.bincount(trials, weights).astype(float)) / len(rows)
        return Uncertainty.of(rows, replace(worst, chances=chances), worst.extremes)


class Action(NamedTuple):
    named: object
    """The names of the tools that are called, or else the answer as it is read."""
    in_full: object
    """The calls with their arguments, or else the answer, or else the reply's text."""


class Probed(NamedTuple):
    """Each side's actions in one unit. The first was executed."""

    one: tuple[Action, Action]
    other: tuple[Action, Action]
    share_a_seed: bool
    """The executed two were drawn under the agent's own seed, and so are no independent pair."""

    @property
    def pairs_across(self) -> list[tuple[Action, Action]]:
        pairs = list(product(self.one, self.other))
        return pairs[1:] if self.share_a_seed else pairs

    @property
    def differed(self) -> bool:
        return self.one[0].named != self.other[0].named


def probed_at(splits: Mapping[str, Split], run: Run) -> dict[str, Probed]:
    """The actions in each unit in which all four samples were taken and none was refused."""
    calls, task, found = run.journal.calls, run.manifest.task(), {}
    for unit, split in splits.items():
        places = [each for p in split.places if p for each in (p, p.probe)]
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
    """Whether the sides act differently beyond chance, allowing for `ways` such tests."""
    if not probed:
        return None
    named = _disagreement(probed, "named", units, ways)
    in_full = _disagreement(probed, "in_full", units, ways)
    return NextAction(**dict(named), units=len(probed), with_arguments=in_full)


def _disagreement(
    probed: Mapping[str, Probed], part: str, units: PairedUnits, ways: int
) -> Disagreement:
    # Each side has two samples of its reply. The share of pairs that disagree across the sides,
    # less the share within a side, estimates half the squared distance between their
    # distributions of actions.
    def share(pairs: Sequence[tuple[Action, Action]]) -> float:
        return fmean(getattr(first, part) != getattr(second, part) for first, second in pairs)

    across = {unit: share(sides.pairs_across) for unit, sides in probed.items()}
    within = {unit: share([sides.one, sides.other]) for unit, sides in probed.items()}
    excess = units.mean({unit: across[unit] - within[unit] for unit in probed}, _EXTREMES)
    alpha = units.sample.alpha
    strict = excess.interval(alpha / ways)
    return Disagreement(
        across=fmean(across.values()),
        within=fmean(within.values()),
        difference=excess.estimate(alpha),
        changed=strict is not None and strict[0] > 0,
    )


def _action(record: CallRecord, episode: Trajectory, run: Run, task: Task) -> Action:
    volatile = volatile_in(episode.condition, run)
    calls = sorted(APIS[record.api].calls(record), key=lambda call: (call.name, call.arguments))
    if calls:
        given = {"calls": [[c.name, json_object(c.arguments) or c.arguments] for c in calls]}
        return Action({call.name for call in calls}, volatile.masked(given))
    effect = task.effect_of(episode.slot, record.reply)
    said = volatile.masked(record.reply.text.strip())
    return Action(effect, said if effect is None else effect)


def volatile_in(condition: str, run: Run) -> Volatile:
    agent = run.manifest.protocol.conditions[condition].agent
    return Volatile.of(agent.volatile if agent else False)


def saved_by_sharing(run: Run) -> Usage:
    uses = Counter(place for each in run.trajectories for place in each.calls)
    return usage_of(run.journal.calls[place] for place, n in uses.items() for _ in range(n - 1))


def parting_of(result: ContrastResult, units: PairedUnits) -> tuple[Parting, list[Notice]]:
    """Where a contrast's conditions parted, and the caveats that follow from that."""
    run, by_unit = units.run, units.splits(result.weights)
    splits = list(by_unit.values())
    has_effect = splits and result.metric == "score" and not (result.at_equal or result.labels)
    is_probed = Pair(result.weights) in probed_pairs(run.manifest.protocol)
    effect = units.effect(by_unit, result.weights) if has_effect else None
    parting = Parting(
        units=len(units.episodes),
        parted=len(splits),
        at_first_call=sum(not split.in_common for split in splits),
        median_call=median_low(split.in_common + 1 for split in splits) if splits else None,
        effect=effect.estimate(units.sample.alpha) if effect else None,
        next_action=next_action_of(probed_at(by_unit, run), units) if is_probed else None,
    )
    return parting, _needless(splits[:_UNITS_EXAMINED], run)


def first_difference(split: Split, run: Run) -> str:
    names = [episode.condition for episode in split.episodes]
    if not (requests := _requests(split, run)):
        side = 0 if split.places[0] else 1
        role = split.episodes[side].roles[split.episodes[side].calls.index(str(split.places[side]))]
        return f"only {names[side]} makes a further call ({role})"
    first, second = (dict(_leaves(request)) for request in requests)
    for path in first | second:
        one, other = (each.get(path, "(nothing)") for each in (first, second))
        if one != other:
            alike = commonprefix([one, other])  # noqa: RUF071
            start = max(0, len(alike) - _AROUND)
            was, now = (text[start : start + 3 * _AROUND] for text in (one, other))
            return f"at {path}, {names[0]} has {was!r} and {names[1]} has {now!r}"
    return "the requests are alike, but for their model, their sample, `simulated` or `store`"


def _needless(splits: Sequence[Split], run: Run) -> list[Notice]:
    """A caveat, if a clock time alone parted the conditions in some unit."""
    clock = Volatile((_CLOCK,))
    for split in splits:
        first, second = _requests(split, run) or (None, None)
        if first != second and clock.masked(first) == clock.masked(second):
            text = (
                f"Conditions part for no reason of yours: in {split.episodes[0].slot.unit}, "
                f"{first_difference(split, run)}. A clock time. To leave it out, give the agent "
                f"`volatile: ['{_CLOCK}']`."
            )
            return [Notice("needless-parting", "caveat", text)]
    return []


def _requests(split: Split, run: Run) -> list[dict[str, Any]]:
    """The two requests as they were compared, or none unless both episodes made a call."""
    if not (places := split.both_places):
        return []
    return [
        volatile_in(episode.condition, run).masked(run.journal.request(place))
        for place, episode in zip(places, split.episodes, strict=True)
    ]


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, list):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _leaves(each, f"{path}.{key}".lstrip("."))
    else:
        yield path, str(value).replace("\0", "…")
