"""The analysis of a run on items: its episodes, how they were read, and their exports."""

import math
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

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
)
from dcf.analysis.inference.uncertainty import score_interval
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
from dcf.episode.records import SCORE
from dcf.episode.settings import SIMULATED_PREFIX
from dcf.notices import Notice
from dcf.options import Scope
from dcf.protocol.metrics import PREFERENCE, length_of, orders_against, preference_over
from dcf.scorers.base import Item
from dcf.stats.intervals import Values
from dcf.store.folder import Run
from dcf.store.manifest import Manifest
from dcf.tasks.items.settings import settings_of
from dcf.tasks.items.task import items_of
from dcf.tasks.items.trajectory import ItemTrajectory
from dcf.workspace.values import CheckResult, FolderChange

_SLOT = ["block", "item", "pass", "cluster", "condition"]
_TURN = ["stage", "ran", "failed", "before", "after", "score_before", "score_after", "outcome"]
_MOST_GROUPS = 20
_LONGEST_LABEL = 80
Marks = NDArray[np.bool_]
"""Whether each item is in a group."""


def item_episodes(run: Run) -> list[ItemTrajectory]:
    """Every finished episode, in the order of the file and the protocol."""
    return [each for each in in_order(run) if isinstance(each, ItemTrajectory)]


def counted_episodes(run: Run) -> list[ItemTrajectory]:
    """The complete passes. If there is none, the items that every condition has answered."""
    episodes, manifest = item_episodes(run), run.manifest
    if manifest.protocol.looks > 1:
        seen = {each.slot for each in looked_at(episodes, manifest)}
        return [each for each in episodes if each.slot in seen]
    if passes := complete_blocks(episodes, manifest):
        return [each for each in episodes if each.block in passes]
    first = [each for each in episodes if each.block == 1]
    answers = Counter(each.item for each in first)
    return [each for each in first if answers[each.item] == len(manifest.protocol.conditions)]


def changes_in(trajectory: ItemTrajectory, run: Run) -> list[FolderChange]:
    return [report.change for report in agent_reports(trajectory, run) if report.change]


def checks_in(trajectory: ItemTrajectory, run: Run) -> dict[str, CheckResult]:
    """An episode's checks, by the summary of the change that each was run on."""
    calls = (run.journal.calls[place] for place in trajectory.scoring)
    checks = [(run.journal.request(c.place), c.reply.check) for c in calls if c.reply.check]
    return {given["change"]: check for given, check in checks if "outcome" not in given}


def _timed_out(trajectories: Sequence[ItemTrajectory], run: Run) -> Rate:
    """The episodes whose final check ran out of time."""
    finals = ((each, checks_in(each, run).get(each.answer or "")) for each in trajectories)
    late = Counter(each.condition for each, check in finals if check and check.status is None)
    return Rate(count=late.total(), of=len(trajectories), reasons=dict(late))


def _work_warnings(trajectories: Sequence[ItemTrajectory], run: Run) -> Iterator[Notice]:
    """Warnings about what agents left in their workspaces, and about the checks of it."""
    task = settings_of(run.manifest.protocol)
    if not task.sandbox:
        text = "The sandbox was off, so agents could read the checks, the answers and your files."
        yield Notice("no-sandbox", "warning", text)
    if not task.prove:
        text = "The checks were not proved, and the agents could change their tests."
        yield Notice("not-proved", "warning", text)
    if (late := _timed_out(trajectories, run)).count:
        tally = ", ".join(f"{count} under {name}" for name, count in late.reasons.items())
        text = f"Checks ran out of time, and count as fails: {tally}."
        yield Notice("check-timed-out", "warning", text)
    changes = [changes_in(each, run) for each in trajectories]
    if large := sum(any(change.left_out for change in own) for own in changes):
        text = f"In {large:,} episodes, the change was too large to store whole."
        yield Notice("change-too-large", "warning", text)
    checks = [checks_in(each, run).values() for each in trajectories]
    of_items = [(t.item, c) for t, own in zip(trajectories, checks, strict=True) for c in own]
    if passing := sorted({item for item, check in of_items if check.passes_untouched}):
        text = (
            f"The checks of {len(passing):,} tasks pass on the untouched folder, so an agent that "
            f"does nothing solves them: {', '.join(passing):.200}."
        )
        yield Notice("already-passing", "warning", text)
    if partial := sorted({item for item, check in of_items if check.uncounted_failures}):
        text = (
            f"In {len(partial):,} tasks, some tests fail on the solution and so do not count: "
            f"{', '.join(partial):.200}. `dcf validate` names the tests."
        )
        yield Notice("tests-not-counted", "warning", text)
    if undone := Counter(n for _, check in of_items if not check.has_passed for n in check.undone):
        text = (
            f"Attempts failed after their changes to {', '.join(undone):.200} were undone for the "
            "check. If the tasks need such changes, name those files under `keep`."
        )
        yield Notice("changes-undone", "warning", text)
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


def _number(rows: Sequence[Row], column: str) -> str:
    """Number a column's labels, which a spreadsheet may merge, and name the column of numbers."""
    numbers: dict[str, int] = {}
    for row in rows:
        if row[column] is not None:
            row[f"{column}_number"] = numbers.setdefault(row[column], len(numbers) + 1)
    return f"{column}_number"


def _readings_of(trajectories: Sequence[ItemTrajectory]) -> Readings | None:
    """How the final answers were found, or None if the run does not say which were guessed."""
    if any(each.guessed is None for each in trajectories):
        return None
    counts = Counter(each.reading for each in trajectories)
    return Readings(stated=counts["stated"], guessed=counts["guessed"], missing=counts["missing"])


def _scoring_warnings(trajectories: Sequence[ItemTrajectory], run: Run) -> Iterator[Notice]:
    task = settings_of(run.manifest.protocol)
    if task.scorer == "judge" and any(len(set(t.scores_in_turn)) > 1 for t in trajectories):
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


class ItemAnalysis(TaskAnalysis):
    trajectories: Sequence[ItemTrajectory]

    def __init__(self, run: Run, prices: Prices, scope: Scope | None) -> None:
        self._task = settings_of(run.manifest.protocol)
        self.trajectories = counted_episodes(run)
        played = {each.item for each in self.trajectories}
        self._planned = list(items_of(run.manifest).items.values())
        self._items = [item for item in self._planned if item.id in played]
        passes = len({each.block for each in self.trajectories})
        shape = (passes, len(played), len(run.manifest.protocol.conditions))
        self._scores = np.reshape([each.utility for each in self.trajectories], shape)
        self._groups = _groups(self._items, self._task.field_names)
        super().__init__(run, prices, scope)
        if self._task.check and self._any_work_would_do():
            text = "Every check passes on the untouched folder, and passed on every attempt."
            self.rules = replace(self.rules, undecided=Notice("nothing-to-solve", "blocker", text))

    def _any_work_would_do(self) -> bool:
        checks = [c for each in self.trajectories for c in checks_in(each, self.run).values()]
        return bool(checks) and all(each.passes_untouched and each.has_passed for each in checks)

    @staticmethod
    def scale(manifest: Manifest) -> Scale:
        task = settings_of(manifest.protocol)
        return Scale(item_range=task.range, is_clustered=bool(task.cluster))

    @staticmethod
    def export(run: Run, table: TableName) -> Export:
        """A table in which a decision is a stage's turn, and `block` repeats the item."""
        items, rows = items_of(run.manifest).items, []
        for t in counted_episodes(run):
            shared = label_cells(t, run) | {"block": t.item, "item": t.item, "pass": t.block}
            shared["cluster"] = items[t.item].cluster
            if table == "episodes":
                own = {"utility": t.utility, "answer": t.answer, "invalid_replies": len(t.invalid)}
                rows.append(shared | own | spend_cells(t.calls, run))
                continue
            for stage, (before, after) in zip(t.stages, pairwise(t.scores_in_turn), strict=True):
                own = {"score_before": before, "score_after": after if t.stage_scores else None}
                rows.append(
                    shared | own | stage_cells(stage, t, run) | {"outcome": t.outcome(stage)}
                )
        if table == "decisions":
            return Export(rows, [*_SLOT, *_TURN, *SPENT, *LABELS])
        numbers = [_number(rows, "item"), _number(rows, "cluster")]
        columns = [*_SLOT, "utility", "answer", "invalid_replies", *SPENT, *LABELS]
        return Export(rows, [*columns, UNFINISHED, *numbers], counts=numbers)

    def weights(self) -> list[float]:
        return [1.0] * len(self.trajectories)

    def sampled(self) -> Sample:
        task, scores = self._task, self._scores
        weights = np.full(scores.shape, 1 / max(1, len(scores)))
        cells = weighted_metrics(self.trajectories, weights, self.run)
        is_clustered = task.cluster and self._items  # No items make no clusters.
        names = list(self.protocol.conditions)
        sample = item_sample(
            names,
            {name: values.sum(axis=0) for name, values in cells.items()},
            task.range,
            [str(item.cluster) for item in self._items] if is_clustered else None,
            pass_fail=task.scorer == PREFERENCE
            or (task.range == (0, 1) and bool(np.isin(scores, (0, 1)).all())),
        )
        varying = [
            (metric, name)
            for metric, values in cells.items()
            for number, name in enumerate(names)
            if (values != values[:1])[..., number].any()
        ]
        return replace(
            sample,
            episodes=dict.fromkeys(names, len(scores)),
            varying=varying,
            cells={"score": scores},
        )

    def shaped(self, values: Sequence[float]) -> Values:
        return np.reshape(values, self._scores.shape).astype(float)

    def own_outcomes(self) -> dict[str, Sequence[float]]:
        episodes, scorers = self.trajectories, items_of(self.run.manifest).scorers
        returned = dict.fromkeys(name for each in episodes for name in each.scores)
        declared = self.protocol.setup.outcomes()
        found: dict[str, Sequence[float]] = {}
        for name in declared | returned:
            values = [scorers.outcome(each, name) for each in episodes]
            is_share = all(0 <= each.scores.get(name, 0) <= 1 for each in episodes)
            if not (is_share or (name in declared and declared[name].range)):
                # With no range, nothing says what a missing answer is worth.
                values = [each.scores.get(name, math.nan) for each in episodes]
            # A function may return several outcomes, and none under its own name.
            if name != SCORE and (name in returned or not np.isnan(values).any()):
                found[name] = values
        for other in dict.fromkeys(name for each in episodes for name in each.preferences):
            choices = [each.preferences.get(other, ()) for each in episodes]
            found[preference_over(other)] = [
                each.preference(other) if own else math.nan
                for each, own in zip(episodes, choices, strict=True)
            ]
            found[orders_against(other)] = [c[0] != c[1] if c[1:] else math.nan for c in choices]
        for metric in scorers.judges:
            found[length_of(metric)] = [len(scorers.judged(e, metric) or "") for e in episodes]
        if self._task.scorer == PREFERENCE:
            found[length_of(SCORE)] = found[length_of(PREFERENCE)]
        return found

    def add_labels(self, paths: Sequence[Path]) -> None:
        from dcf.tasks.items.labels import read_labels  # It loads pandas.

        for metric, cells, agreement in read_labels(paths, self.run, self.trajectories):
            self.sample, self.agreements[metric] = self.sample.with_cells(cells), agreement

    def labels_to_fill(self, size: int, metric: str | None) -> Export:
        from dcf.tasks.items.labels import LabelSheet, judged_metric

        sheet = LabelSheet(self.run, self.trajectories, judged_metric(self.run, metric))
        return sheet.to_fill(size)

    def drawn(self) -> Sequence[Item]:
        return self._items if self.looks else self._planned

    def rates(self) -> dict[str, Rate]:
        rates = reply_rates(self.trajectories, self.run)
        missing = Counter(each.condition for each in self.trajectories if each.answer is None)
        episodes = len(self.trajectories)
        rates["no_answer"] = Rate(count=missing.total(), of=episodes, reasons=dict(missing))
        if self._task.check:
            rates["check_timed_out"] = _timed_out(self.trajectories, self.run)
        return rates

    def study_fields(self) -> StudyFields:
        if not items_of(self.run.manifest).scorers.judges:
            return StudyFields()
        calls = (call for call in self.run.journal.all_calls() if call.role == SCORING)
        return StudyFields(judging=usage_of(calls))

    def condition_fields(self, name: str) -> ConditionFields:
        own = [each for each in self.trajectories if each.condition == name]
        gains = (each.gain(stage) for each in own for stage in each.stages)
        return ConditionFields(
            score=float(np.mean([each.utility for each in own])),
            stages=stage_effects(own, gains, self.run, in_answers=self._task.scorer != PREFERENCE),
            readings=_readings_of(own),
        )

    def contrast_fields(self, result: ContrastResult) -> ContrastFields:
        # Within a group, a mixture's spend would no longer match.
        if result.metric != "score" or result.at_equal or result.labels:
            return ContrastFields()
        by_field = {
            name: {value: self._subgroup(result.weights, rows) for value, rows in groups.items()}
            for name, groups in self._groups.items()
        }
        return ContrastFields(by_field=by_field)

    def task_caveats(self, result: ContrastResult) -> list[Notice]:
        """A warning, if unclear answers are uneven enough to change the verdict."""
        weights, interval = result.weights, result.intervals.calibrated
        if not (interval and result.metric in ("score", "net_score")):
            return []
        low, high = self._task.range
        episodes = len(self.trajectories) / len(self.protocol.conditions)
        unclear = [t for t in self.trajectories if t.condition in weights and _is_unclear(t)]
        gap = abs(sum(weights[t.condition] for t in unclear)) * (high - low)
        # If read differently, each could have had the lowest score or the highest.
        moves = [
            sorted(weights[t.condition] * (end - t.utility) for end in (low, high)) for t in unclear
        ]
        down, up = (min(gap, abs(sum(move[side] for move in moves))) / episodes for side in (0, 1))

        def finding(shift: float) -> tuple[bool, ...]:
            lower, upper = (end + shift for end in interval)
            margin = result.effective_margin or 0
            return lower > 0, upper < 0, -margin < lower and upper < margin

        if finding(-down) == finding(0) == finding(up):
            return []
        counts = Counter(t.condition for t in unclear)
        tally = ", ".join(f"{counts[name]} under {name}" for name in weights)
        text = (
            f"How answers were read could explain the verdict on {result.name}. The answers that "
            f"were guessed or missing number {tally}. List them with: "
            f"dcf show {shlex.quote(str(self.run.folder))} --reading guessed --reading missing"
        )
        return [Notice("unclear-answers", "warning", text)]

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
            yield from self.task_caveats(contrast)
        yield from _scoring_warnings(self.trajectories, self.run)
        if self._task.workspace:
            yield from _work_warnings(self.trajectories, self.run)

    def _subgroup(self, weights: Weights, rows: Marks) -> Subgroup:
        items = self.sample.items
        assert items
        scores = {"score": items.each.metrics["score"][rows]}
        clusters = None if items.clusters is None else items.clusters[rows].tolist()
        part = item_sample(self.sample.conditions, scores, items.score_range, clusters)
        part = replace(self.sample, metrics=part.metrics, items=part.items)
        return Subgroup(
            estimate=float(items.each.differences("score", weights)[rows].mean()),
            calibrated=score_interval(part, weights),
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
        are_few = 1 < len(distinct) <= min(_MOST_GROUPS, len(items) / 2)
        if are_few and max(map(len, distinct)) <= _LONGEST_LABEL:
            array = np.array(labels)
            groups[name] = {label: array == label for label in distinct}
    return groups
