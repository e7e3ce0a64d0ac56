"""A run on items: its sample, and where the points went without a solver."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dcf.analysis.call_notes import usage_of
from dcf.analysis.contrasts import Rules
from dcf.analysis.headroom import ItemRoom, Weights
from dcf.analysis.item_sample import item_sample, score_interval, subgroup
from dcf.analysis.results import ContrastResult, NoRoom, Rate, StageChain
from dcf.analysis.spend import spend_metrics
from dcf.analysis.stage_effects import stage_chains
from dcf.episode.records import StageRun
from dcf.protocol.schema import Contrast
from dcf.scorers.base import Item
from dcf.store.folder import Run
from dcf.tasks.items.analysis.readings import doubt_about_reading, readings_of, scoring_warnings
from dcf.tasks.items.settings import settings_of
from dcf.tasks.items.task import ItemTrajectory
from dcf.tasks.machine.analysis.rates import rates_of, reply_observations

MOST_GROUPS = 20
_REPLY_RATES = ("invalid_replies", "repaired_replies", "unknown_endings")


@dataclass(frozen=True)
class ItemEpisode:
    trajectory: ItemTrajectory

    def gain(self, stage: StageRun) -> float:
        index, scores = self.trajectory.stages.index(stage), self.trajectory.scores
        return (*scores, self.trajectory.utility)[index + 1] - scores[index]

    def outcome(self, stage: StageRun) -> str:
        gain = self.gain(stage)
        return "mended" if gain > 1e-9 else "spoiled" if gain < -1e-9 else "kept"


def item_episodes(run: Run) -> list[ItemEpisode]:
    """Every finished episode, in the order of the file and the protocol."""
    items = {
        item.id: number for number, item in enumerate(getattr(run.manifest.materials, "items", ()))
    }
    conditions = {name: number for number, name in enumerate(run.manifest.protocol.conditions)}
    finished = (each for each in run.trajectories if isinstance(each, ItemTrajectory))
    ordered = sorted(finished, key=lambda t: (t.block, items[t.item], conditions[t.condition]))
    return list(map(ItemEpisode, ordered))


def counted(episodes: Sequence[ItemEpisode], run: Run) -> list[ItemEpisode]:
    """Whole passes. Before the first is whole, the items that every condition has played."""
    width = len(run.manifest.protocol.conditions)
    passes = Counter(each.trajectory.block for each in episodes)
    units = Counter((each.trajectory.block, each.trajectory.item) for each in episodes)
    whole = {block for block, size in passes.items() if size == width * run.manifest.units}
    if whole:
        return [each for each in episodes if each.trajectory.block in whole]
    return [e for e in episodes if e.trajectory.block == 1 and units[1, e.trajectory.item] == width]


class ItemFindings:
    rare_loss = None

    def __init__(self, run: Run) -> None:
        protocol = run.manifest.protocol
        self._run, self._task = run, settings_of(protocol)
        self._episodes = counted(item_episodes(run), run)
        self.trajectories = [each.trajectory for each in self._episodes]
        played = {each.item for each in self.trajectories}
        self._items = [
            item for item in getattr(run.manifest.materials, "items", ()) if item.id in played
        ]
        passes = len({each.block for each in self.trajectories})
        self.blocks = passes if len(played) == run.manifest.units else 0
        self._by_condition: dict[str, list[ItemEpisode]] = defaultdict(list)
        for episode in self._episodes:
            self._by_condition[episode.trajectory.condition].append(episode)
        shape = (passes, len(played), len(protocol.conditions))
        share = np.full(shape, 1 / max(1, passes))
        self._scores = np.reshape([each.utility for each in self.trajectories], shape)
        calls = [[run.journal.calls[place] for place in each.calls] for each in self.trajectories]
        cells = {"score": self._scores * share}
        cells |= spend_metrics(calls, share, cells["score"], protocol.points_per_usd)
        clusters = [str(item.cluster) for item in self._items] if self._task.cluster else None
        metrics = {name: values.sum(axis=0) for name, values in cells.items()}
        self._pass_fail = self._task.range == (0, 1) and bool(np.isin(self._scores, (0, 1)).all())
        self.sample = item_sample(
            list(protocol.conditions), metrics, self._task.range, clusters, self._pass_fail
        )
        self._doubts: list[str] = []
        self._groups = dict(_groups(self._items, self._task.field_names))

    def rates(self, condition: str | None = None) -> dict[str, Rate]:
        own = self._by_condition[condition] if condition else self._episodes
        trajectories = [each.trajectory for each in own]
        replies = rates_of(reply_observations(trajectories, self._run))
        missing = Counter(each.condition for each in trajectories if each.answer is None)
        no_answer = Rate(count=missing.total(), of=len(own), reasons=dict(missing))
        return {name: replies[name] for name in _REPLY_RATES} | {"no_answer": no_answer}

    def of_condition(self, name: str) -> dict[str, Any]:
        own = self._by_condition[name]
        return {
            "score": float(np.mean([each.trajectory.utility for each in own])),
            "interval": score_interval(self.sample, name),
            "readings": readings_of([each.trajectory for each in own], self._run),
            "stages": {key: _in_answers(c) for key, c in stage_chains(own, self._run).items()},
        }

    def of_study(self) -> dict[str, Any]:
        judging = [call for call in self._run.journal.calls.values() if call.role == "scorer"]
        return {
            "items": len(self._items),
            "clusters": len({item.cluster for item in self._items}) if self._task.cluster else None,
            "pass_fail": self._pass_fail,
            "judging": usage_of(judging) if self._task.scorer == "judge" else None,
        }

    def explained(self, result: ContrastResult, contrast: Contrast, rules: Rules) -> ContrastResult:
        if doubt := doubt_about_reading(result, self.trajectories, self._run):
            self._doubts.append(doubt)
            result = result.model_copy(update={"caveats": (*result.caveats, doubt)})
        # Within a group, a mixture's spend would no longer match.
        if contrast.metric != "score" or contrast.at_equal:
            return result
        by_field = {
            name: {
                value: subgroup(self.sample, contrast.weights, rows) for value, rows in of.items()
            }
            for name, of in self._groups.items()
        }
        return result.model_copy(update={"by_field": by_field})

    def no_room(self, weights: Weights) -> NoRoom | None:
        return ItemRoom(self.sample.items).check(weights)

    def warnings(self, at_ceiling: bool) -> Iterator[str]:
        planned = self._run.manifest.units
        if len(self._items) < planned:
            yield f"{len(self._items):,} of {planned:,} items have been played in every condition."
        yield from dict.fromkeys(self._doubts)
        yield from scoring_warnings(self.trajectories, self._run)


def _in_answers(chain: StageChain) -> StageChain:
    kept = chain.due - chain.better - chain.worse
    return chain.model_copy(update={"kept": kept, "mended": chain.better, "spoiled": chain.worse})


def _groups(items: Sequence[Item], names: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """For each field with a few short values, the items that have each."""
    for name in names:
        values = [item.fields.get(name) for item in items]
        if not any(isinstance(value, dict | list) for value in values):
            labels = ["(none)" if value in (None, "") else str(value) for value in values]
            distinct = sorted(set(labels))
            if (
                1 < len(distinct) <= min(MOST_GROUPS, len(items) / 2)
                and max(map(len, distinct)) <= 80
            ):
                array = np.array(labels)
                yield name, {label: array == label for label in distinct}
