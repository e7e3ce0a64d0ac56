"""The analysis of a run on items: its episodes, how they were read, and their exports."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dcf.analysis.calls import reply_rates, stage_effects
from dcf.analysis.export import LABELS, SPENT, UNFINISHED, label_cells, spend_cells, stage_cells
from dcf.analysis.inference.sample import (
    Sample,
    Weights,
    complete_blocks,
    in_order,
    item_sample,
    looked_at,
    score_interval,
)
from dcf.analysis.results import ContrastResult, NoRoom, Rate, Readings, Subgroup
from dcf.analysis.spend import Prices, usage_of, weighted_metrics
from dcf.analysis.task_analysis import (
    ConditionFields,
    ContrastFields,
    Export,
    Row,
    Scale,
    StudyFields,
    TableName,
    TaskAnalysis,
)
from dcf.analysis.traffic.tools import agent_reports
from dcf.episode.calls import SCORING
from dcf.episode.records import Effect, StageRun, Trajectory
from dcf.episode.settings import SIMULATED_PREFIX
from dcf.episode.thinking import separate
from dcf.notices import Notice
from dcf.scorers import scorer_of
from dcf.scorers.base import Item
from dcf.stats.intervals import Values
from dcf.store.folder import Run
from dcf.store.manifest import Manifest
from dcf.tasks.items.settings import ItemMaterials, settings_of
from dcf.tasks.items.task import ItemTrajectory
from dcf.workspace.values import CheckResult, FolderChange

_SLOT = ["block", "item", "pass", "cluster", "condition"]
_TURN = ["stage", "ran", "failed", "before", "after", "score_before", "score_after", "outcome"]
MOST_GROUPS = 20
_LONGEST_LABEL = 80
Marks = NDArray[np.bool_]
"""Whether each item is in a group."""


@dataclass(frozen=True)
class ItemEpisode:
    trajectory: ItemTrajectory

    def gain(self, stage: StageRun) -> float:
        index, scores = self.trajectory.stages.index(stage), self.trajectory.stage_scores
        return (*scores, self.trajectory.utility)[index + 1] - scores[index]

    def outcome(self, stage: StageRun) -> str:
        gain = self.gain(stage)
        if abs(gain) <= 1e-9:
            return "kept"
        return "mended" if gain > 0 else "spoiled"


def items_of(run: Run) -> dict[str, Item]:
    """The run's items by id, in the order of the file."""
    materials = run.manifest.materials
    assert isinstance(materials, ItemMaterials)
    return {item.id: item for item in materials.items}


def item_episodes(run: Run) -> list[ItemEpisode]:
    """Every finished episode, in the order of the file and the protocol."""
    return [ItemEpisode(each) for each in in_order(run) if isinstance(each, ItemTrajectory)]


def counted(episodes: Sequence[ItemEpisode], run: Run) -> list[ItemEpisode]:
    """The complete passes. If there is none, the items that every condition has answered."""
    if run.manifest.protocol.looks > 1:
        seen = {each.slot for each in looked_at(run.trajectories, run.manifest)}
        return [each for each in episodes if each.trajectory.slot in seen]
    if passes := complete_blocks((each.trajectory for each in episodes), run.manifest):
        return [each for each in episodes if each.trajectory.block in passes]
    first = [each for each in episodes if each.trajectory.block == 1]
    answers = Counter(each.trajectory.item for each in first)
    width = len(run.manifest.protocol.conditions)
    return [each for each in first if answers[each.trajectory.item] == width]


def changes_in(trajectory: ItemTrajectory, run: Run) -> list[FolderChange]:
    return [report.change for report in agent_reports(trajectory, run) if report.change]


def change_of(effect: Effect | None, changes: Sequence[FolderChange]) -> FolderChange | None:
    return next((each for each in changes if str(effect).endswith(each.summary)), None)


def checks_in(trajectory: ItemTrajectory, run: Run) -> dict[str, CheckResult]:
    """An episode's checks, by the summary of the change that each was run on."""
    calls = (run.journal.calls[place] for place in trajectory.scoring)
    return {run.journal.request(c.place)["change"]: c.reply.check for c in calls if c.reply.check}


def timed_out(trajectories: Sequence[ItemTrajectory], run: Run) -> Rate:
    """The episodes whose final check ran out of time."""
    finals = ((each, checks_in(each, run).get(each.answer or "")) for each in trajectories)
    late = Counter(each.condition for each, check in finals if check and check.status is None)
    return Rate(count=late.total(), of=len(trajectories), reasons=dict(late))


def work_warnings(trajectories: Sequence[ItemTrajectory], run: Run) -> Iterator[Notice]:
    """Warnings about what agents left in their workspaces, and about the checks of it."""
    if (late := timed_out(trajectories, run)).count:
        tally = ", ".join(f"{count} under {name}" for name, count in late.reasons.items())
        text = f"Checks ran out of time, and count as fails: {tally}."
        yield Notice("check-timed-out", "warning", text)
    changes = [changes_in(each, run) for each in trajectories]
    if dropped := sum(any(change.dropped_links for change in own) for own in changes):
        text = f"In {dropped:,} episodes, links that point out of the workspace were dropped."
        yield Notice("links-dropped", "warning", text)
    if large := sum(any(change.left_out for change in own) for own in changes):
        text = f"In {large:,} episodes, the change was too large to store whole."
        yield Notice("change-too-large", "warning", text)
    checks = [checks_in(each, run).values() for each in trajectories]
    kept_nothing = [check.kept_nothing for own in checks for check in own]
    if kept_nothing and all(kept_nothing):
        text = "`keep` matched none of the files that agents changed, so no check saw their work."
        yield Notice("nothing-kept", "warning", text)
    if lacking := sum(any(check.lacked_files for check in own) for own in checks):
        text = (
            f"In {lacking:,} episodes, files that were too large to store were lost in a stop, "
            "and the agent did not make them again. Their scores may be too low."
        )
        yield Notice("files-lost", "warning", text)


def item_export(run: Run, table: TableName) -> Export:
    """A table in which a decision is a stage's turn, and `block` repeats the item."""
    items, rows = items_of(run), []
    for episode in counted(item_episodes(run), run):
        t = episode.trajectory
        shared = label_cells(t, run) | {"block": t.item, "item": t.item, "pass": t.block}
        shared["cluster"] = items[t.item].cluster
        if table == "episodes":
            own: Row = {"utility": t.utility, "answer": t.answer, "invalid_replies": len(t.invalid)}
            rows.append(shared | own | spend_cells(t.calls, run))
            continue
        for stage, before in zip(t.stages, t.stage_scores, strict=True):
            own = {"score_before": before, "score_after": before + episode.gain(stage)}
            rows.append(
                shared | own | stage_cells(stage, run) | {"outcome": episode.outcome(stage)}
            )
    if table == "decisions":
        return Export(rows, [*_SLOT, *_TURN, *SPENT, *LABELS])
    numbers = [_number(rows, "item"), _number(rows, "cluster")]
    columns = [*_SLOT, "utility", "answer", "invalid_replies", *SPENT, *LABELS]
    return Export(rows, [*columns, UNFINISHED, *numbers], counts=numbers)


def _number(rows: Sequence[Row], column: str) -> str:
    """Add and name a column that tells apart labels that a spreadsheet would make the same."""
    numbers: dict[str, int] = {}
    for row in rows:
        if row[column] is not None:
            row[f"{column}_number"] = numbers.setdefault(row[column], len(numbers) + 1)
    return f"{column}_number"


def readings_of(trajectories: Sequence[ItemTrajectory]) -> Readings | None:
    """How the final answers were found, or None if the run does not say which were guessed."""
    if any(each.guessed is None for each in trajectories):
        return None
    counts = Counter(each.reading for each in trajectories)
    return Readings(stated=counts["stated"], guessed=counts["guessed"], missing=counts["missing"])


def final_replies(run: Run, trajectories: Sequence[Trajectory]) -> Iterator[str]:
    """The last reply that gives each episode's answer."""
    task, items = settings_of(run.manifest.protocol), items_of(run)
    scorer = scorer_of(task)
    for each in trajectories:
        assert isinstance(each, ItemTrajectory)
        texts = [*reversed(_replies(each, run)), ""]
        giving = (t for t in texts if scorer.read(t, items[each.item]).answer == each.answer)
        yield next(giving, texts[0])


def reading_warnings(
    result: ContrastResult, trajectories: Sequence[ItemTrajectory], run: Run
) -> list[Notice]:
    """A warning, if the conditions differ in unclear answers by enough to change the verdict."""
    task, interval = settings_of(run.manifest.protocol), result.intervals.calibrated
    if not (interval and result.metric in ("score", "net_score")):
        return []
    low, high = task.range
    episodes = len(trajectories) / len(run.manifest.protocol.conditions)
    unclear = [t for t in trajectories if t.condition in result.weights and _is_unclear(t)]
    gap = abs(sum(result.weights[t.condition] for t in unclear)) * (high - low)
    # Read otherwise, each could have had the lowest score or the highest.
    moves = [
        sorted(result.weights[t.condition] * (end - t.utility) for end in task.range)
        for t in unclear
    ]
    down, up = (min(gap, abs(sum(move[side] for move in moves))) / episodes for side in (0, 1))

    def finding(shift: float) -> tuple[bool, ...]:
        lower, upper = (end + shift for end in interval)
        margin = run.manifest.protocol.margin or 0
        return lower > 0, upper < 0, -margin < lower and upper < margin

    if finding(-down) == finding(0) == finding(up):
        return []
    counts = Counter(t.condition for t in unclear)
    tally = ", ".join(f"{counts[name]} under {name}" for name in result.weights)
    text = (
        f"How answers were read could explain the verdict on {result.name}. The answers that were "
        f"guessed or missing number {tally}. List them with: "
        f"dcf show {shlex.quote(str(run.folder))} --reading guessed --reading missing"
    )
    return [Notice("unclear-answers", "warning", text)]


def scoring_warnings(trajectories: Sequence[ItemTrajectory], run: Run) -> Iterator[Notice]:
    task = settings_of(run.manifest.protocol)
    if task.scorer == "judge" and any(len({*t.stage_scores, t.utility}) > 1 for t in trajectories):
        text = (
            "The counts of mended and spoiled answers include the judge's noise, since an answer "
            "that a stage rewords may be judged again. With an `answer` pattern, only what it "
            "captures is judged, and equal answers keep their score."
        )
        yield Notice("judge-noise", "warning", text)
    places = {place for each in trajectories for place in each.scoring}
    if late := sum(run.journal.calls[place].reply.timed_out for place in places):
        text = f"{late} answers took too long to compare with their targets, and count as wrong."
        yield Notice("scoring-timed-out", "warning", text)


def _is_unclear(trajectory: ItemTrajectory) -> bool:
    # A reply that was cut off, or an agent that failed, is no matter of reading.
    causes = {reply.cause for reply in trajectory.invalid}
    return bool(trajectory.guessed) or (trajectory.answer is None and "no_answer" in causes)


def _replies(trajectory: ItemTrajectory, run: Run) -> list[str]:
    """The whole replies that were asked for an answer."""
    asked = (p for n, p in enumerate(trajectory.calls, 1) if n not in trajectory.free_text)
    replies = (run.journal.calls[place].reply for place in asked)
    return [separate(reply.text).answer for reply in replies if reply.finish == "stop"]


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
