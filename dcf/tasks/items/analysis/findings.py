"""A run on items: its sample, and where the points went without a solver."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dcf.analysis.counts import stage_effects
from dcf.analysis.inference.sample import Sample, Weights, item_sample, score_interval
from dcf.analysis.results import (
    ConditionResult,
    ContrastResult,
    NoRoom,
    Rate,
    StageChain,
    Study,
    Subgroup,
)
from dcf.analysis.run_findings import RunFindings
from dcf.analysis.spend import Prices, usage_of, weighted_metrics
from dcf.episode.calls import SCORING
from dcf.episode.simulated import SIMULATED_PREFIX
from dcf.protocol.schema import Contrast
from dcf.scorers.base import Item
from dcf.stats.intervals import Values
from dcf.store.folder import Run
from dcf.tasks.items.analysis.episodes import (
    counted,
    item_episodes,
    items_of,
    timed_out,
    work_warnings,
)
from dcf.tasks.items.analysis.readings import doubt_about_reading, readings_of, scoring_warnings
from dcf.tasks.items.settings import settings_of
from dcf.tasks.items.task import ItemTrajectory

MOST_GROUPS = 20

Marks = NDArray[np.bool_]
"""For each item, whether it is in a group."""


class ItemFindings(RunFindings):
    trajectories: Sequence[ItemTrajectory]

    def __init__(self, run: Run, prices: Prices) -> None:
        self._task, self._episodes = (
            settings_of(run.manifest.protocol),
            counted(item_episodes(run), run),
        )
        self.trajectories = [each.trajectory for each in self._episodes]
        played = {each.item for each in self.trajectories}
        self._items = [item for item in items_of(run).values() if item.id in played]
        passes = len({each.block for each in self.trajectories})
        shape = (passes, len(played), len(run.manifest.protocol.conditions))
        self._scores = np.reshape([each.utility for each in self.trajectories], shape)
        self._groups = dict(_groups(self._items, self._task.field_names))
        super().__init__(run, prices)

    def sampled(self) -> Sample:
        task, scores = self._task, self._scores
        weights = np.full(scores.shape, 1 / max(1, len(scores)))
        cells = weighted_metrics(self.trajectories, weights, self.run)
        return item_sample(
            list(self.protocol.conditions),
            {name: values.sum(axis=0) for name, values in cells.items()},
            task.range,
            [str(item.cluster) for item in self._items] if task.cluster else None,
            pass_fail=task.range == (0, 1) and bool(np.isin(scores, (0, 1)).all()),
        )

    def scores_by_pass(self) -> dict[str, Values]:
        return dict(zip(self.protocol.conditions, self._scores.T, strict=True))

    def drawn(self) -> Sequence[Item]:
        return self._items if self.looks else list(items_of(self.run).values())

    def rates(self, condition: str | None = None) -> dict[str, Rate]:
        own = [each for each in self.trajectories if condition in (None, each.condition)]
        missing = Counter(each.condition for each in own if each.answer is None)
        no_answer = Rate(count=missing.total(), of=len(own), reasons=dict(missing))
        late = {"check_timed_out": timed_out(own, self.run)} if self._task.check else {}
        return super().rates(condition) | {"no_answer": no_answer} | late

    def stages(self, condition: str) -> dict[str, StageChain]:
        own = (each for each in self._episodes if each.trajectory.condition == condition)
        gains = (episode.gain(stage) for episode in own for stage in episode.trajectory.stages)
        effects = stage_effects(self.under(condition), self.run, gains)
        return {name: _in_answers(effect) for name, effect in effects.items()}

    def outline(self) -> Study:
        calls = (call for call in self.run.journal.calls.values() if call.role == SCORING)
        judging = usage_of(calls) if self._task.scorer == "judge" else None
        return super().outline().model_copy(update={"judging": judging})

    def condition(self, name: str) -> ConditionResult:
        own = [each for each in self.trajectories if each.condition == name]
        score, readings = float(np.mean([t.utility for t in own])), readings_of(own, self.run)
        return super().condition(name).model_copy(update={"score": score, "readings": readings})

    def explained(self, result: ContrastResult, contrast: Contrast) -> ContrastResult:
        result = super().explained(result, contrast)
        # Within a group, a mixture's spend would no longer match.
        if contrast.metric != "score" or contrast.at_equal:
            return result
        by_field = {
            name: {value: self._subgroup(contrast.weights, rows) for value, rows in of.items()}
            for name, of in self._groups.items()
        }
        return result.model_copy(update={"by_field": by_field})

    def caveats(self, result: ContrastResult) -> Iterator[str]:
        yield from filter(None, [doubt_about_reading(result, self.trajectories, self.run)])
        yield from super().caveats(result)

    def task_warnings(
        self, contrasts: Sequence[ContrastResult], no_room: NoRoom | None
    ) -> Iterator[str]:
        planned, conditions = self.run.manifest.units, self.protocol.conditions.values()
        models = (each.model or self.run.manifest.model for each in conditions if each.agent)
        has_solutions = self._task.check and self._task.target
        if not has_solutions and any(model.startswith(SIMULATED_PREFIX) for model in models):
            yield (
                "A simulated model calls none of an agent's tools, and knows an answer only in a "
                "workspace with a `target`. This run shows only that the agent starts and ends. "
                "For scores, give --model."
            )
        if len(self._items) < planned and not self.looks:
            yield f"{len(self._items):,} of {planned:,} items have been played in every condition."
        doubts = (doubt_about_reading(each, self.trajectories, self.run) for each in contrasts)
        yield from dict.fromkeys(filter(None, doubts))
        yield from scoring_warnings(self.trajectories, self.run)
        yield from work_warnings(self.trajectories, self.run) if self._task.workspace else ()

    def _subgroup(self, weights: Weights, rows: Marks) -> Subgroup:
        items = self.sample.items
        assert items
        scores = {"score": items.each.metrics["score"][rows]}
        clusters = None if items.clusters is None else items.clusters[rows].tolist()
        part = item_sample(self.sample.conditions, scores, items.score_range, clusters)
        return Subgroup(
            estimate=float(items.each.differences("score", weights)[rows].mean()),
            calibrated=score_interval(replace(part, rates=self.sample.rates), weights),
            items=int(np.count_nonzero(rows)),
        )


def _in_answers(effect: StageChain) -> StageChain:
    mended, spoiled = effect.better or 0, effect.worse or 0
    kept = effect.due - mended - spoiled
    return effect.model_copy(update={"kept": kept, "mended": mended, "spoiled": spoiled})


def _groups(items: Sequence[Item], names: Sequence[str]) -> Iterator[tuple[str, dict[str, Marks]]]:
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
