"""A run on items: its sample, and where the points went without a solver."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dcf.analysis.calls import reply_rates, stage_effects
from dcf.analysis.inference.sample import Sample, Weights, item_sample, score_interval
from dcf.analysis.results import ContrastResult, NoRoom, Rate, Subgroup
from dcf.analysis.run_findings import (
    ConditionFields,
    ContrastFields,
    Export,
    Scale,
    StudyFields,
    TableName,
    TaskAnalysis,
)
from dcf.analysis.spend import Prices, usage_of, weighted_metrics
from dcf.episode.calls import SCORING
from dcf.episode.simulated import SIMULATED_PREFIX
from dcf.notices import Notice
from dcf.scorers.base import Item
from dcf.stats.intervals import Values
from dcf.store.folder import Run
from dcf.store.manifest import Manifest
from dcf.tasks.items.analysis.episodes import (
    counted,
    item_episodes,
    item_export,
    items_of,
    timed_out,
    work_warnings,
)
from dcf.tasks.items.analysis.readings import reading_warnings, readings_of, scoring_warnings
from dcf.tasks.items.settings import settings_of
from dcf.tasks.items.task import ItemTrajectory

MOST_GROUPS = 20
_LONGEST_LABEL = 80

Marks = NDArray[np.bool_]
"""Whether each item is in a group."""


class ItemAnalysis(TaskAnalysis):
    trajectories: Sequence[ItemTrajectory]

    def __init__(self, run: Run, prices: Prices) -> None:
        self._task = settings_of(run.manifest.protocol)
        self._episodes = counted(item_episodes(run), run)
        self.trajectories = [each.trajectory for each in self._episodes]
        played = {each.item for each in self.trajectories}
        self._items = [item for item in items_of(run).values() if item.id in played]
        passes = len({each.block for each in self.trajectories})
        shape = (passes, len(played), len(run.manifest.protocol.conditions))
        self._scores = np.reshape([each.utility for each in self.trajectories], shape)
        self._groups = _groups(self._items, self._task.field_names)
        super().__init__(run, prices)

    @staticmethod
    def scale(manifest: Manifest) -> Scale:
        task = settings_of(manifest.protocol)
        return Scale(item_range=task.range, is_clustered=bool(task.cluster))

    @staticmethod
    def export(run: Run, table: TableName) -> Export:
        return item_export(run, table)

    def weights(self) -> list[float]:
        return [1.0] * len(self.trajectories)

    def sampled(self) -> Sample:
        task, scores = self._task, self._scores
        weights = np.full(scores.shape, 1 / max(1, len(scores)))
        cells = weighted_metrics(self.trajectories, weights, self.run)
        is_clustered = task.cluster and self._items  # No items make no clusters.
        return item_sample(
            list(self.protocol.conditions),
            {name: values.sum(axis=0) for name, values in cells.items()},
            task.range,
            [str(item.cluster) for item in self._items] if is_clustered else None,
            pass_fail=task.range == (0, 1) and bool(np.isin(scores, (0, 1)).all()),
        )

    def rare_loss(self) -> None:
        return None

    def scores_by_pass(self) -> dict[str, Values]:
        return dict(zip(self.protocol.conditions, self._scores.T, strict=True))

    def drawn(self) -> Sequence[Item]:
        return self._items if self.looks else list(items_of(self.run).values())

    def rates(self) -> dict[str, Rate]:
        rates = reply_rates(self.trajectories, self.run)
        missing = Counter(each.condition for each in self.trajectories if each.answer is None)
        episodes = len(self.trajectories)
        rates["no_answer"] = Rate(count=missing.total(), of=episodes, reasons=dict(missing))
        if self._task.check:
            rates["check_timed_out"] = timed_out(self.trajectories, self.run)
        return rates

    def study_fields(self) -> StudyFields:
        if self._task.scorer != "judge":
            return StudyFields()
        calls = (call for call in self.run.journal.all_calls() if call.role == SCORING)
        return StudyFields(judging=usage_of(calls))

    def condition_fields(self, name: str) -> ConditionFields:
        episodes = [each for each in self._episodes if each.trajectory.condition == name]
        own = [each.trajectory for each in episodes]
        gains = (each.gain(stage) for each in episodes for stage in each.trajectory.stages)
        return ConditionFields(
            score=float(np.mean([each.utility for each in own])),
            stages=stage_effects(own, gains, self.run, in_answers=True),
            readings=readings_of(own),
        )

    def contrast_fields(self, result: ContrastResult) -> ContrastFields:
        # Within a group, a mixture's spend would no longer match.
        if result.metric != "score" or result.at_equal:
            return ContrastFields()
        by_field = {
            name: {value: self._subgroup(result.weights, rows) for value, rows in groups.items()}
            for name, groups in self._groups.items()
        }
        return ContrastFields(by_field=by_field)

    def task_caveats(self, result: ContrastResult) -> list[Notice]:
        return reading_warnings(result, self.trajectories, self.run)

    def task_warnings(
        self, contrasts: Sequence[ContrastResult], no_room: NoRoom | None
    ) -> Iterator[Notice]:
        conditions = self.protocol.conditions.values()
        models = (each.model or self.run.manifest.model for each in conditions if each.agent)
        has_solutions = self._task.check and self._task.target
        if not has_solutions and any(model.startswith(SIMULATED_PREFIX) for model in models):
            text = (
                "A simulated model calls none of an agent's tools, and knows an answer only in a "
                "workspace with a `target`. This run shows only that the agent starts and ends. "
                "For scores, give --model."
            )
            yield Notice("simulated-agent", "warning", text)
        for contrast in contrasts:
            yield from reading_warnings(contrast, self.trajectories, self.run)
        yield from scoring_warnings(self.trajectories, self.run)
        if self._task.workspace:
            yield from work_warnings(self.trajectories, self.run)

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


def _groups(items: Sequence[Item], names: Sequence[str]) -> dict[str, dict[str, Marks]]:
    """The items that have each value, for each field with a few short values."""
    groups = {}
    for name in names:
        values = [item.fields.get(name) for item in items]
        if any(isinstance(value, dict | list) for value in values):
            continue
        labels = ["(none)" if value in (None, "") else str(value) for value in values]
        distinct = sorted(set(labels))
        are_few = 1 < len(distinct) <= min(MOST_GROUPS, len(items) / 2)
        if are_few and max(map(len, distinct)) <= _LONGEST_LABEL:
            array = np.array(labels)
            groups[name] = {label: array == label for label in distinct}
    return groups
