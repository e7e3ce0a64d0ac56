"""The episodes of a run on items: which count, what they changed, and their exports."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dcf.analysis.export import LABELS, SPENT, UNFINISHED, label_cells, spend_cells, stage_cells
from dcf.analysis.inference.sample import complete_blocks, in_order, looked_at
from dcf.analysis.results import Rate
from dcf.analysis.run_findings import Export, Row, TableName
from dcf.analysis.traffic.tools import agent_reports
from dcf.episode.records import Effect, StageRun
from dcf.notices import Notice
from dcf.scorers.base import Item
from dcf.store.folder import Run
from dcf.tasks.items.settings import ItemMaterials
from dcf.tasks.items.task import ItemTrajectory
from dcf.workspace.values import CheckResult, FolderChange

_SLOT = ["block", "item", "pass", "cluster", "condition"]
_TURN = ["stage", "ran", "failed", "before", "after", "score_before", "score_after", "outcome"]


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
