"""Work in folders, as a run stores it: each proposal's change and its check."""

from collections import Counter
from collections.abc import Iterator, Sequence

from dcf.analysis.results import Rate
from dcf.episode.records import Effect
from dcf.episode.workspace import CheckResult, FolderChange
from dcf.store.folder import Run
from dcf.tasks.items.task import ItemTrajectory


def changes_in(trajectory: ItemTrajectory, run: Run) -> list[FolderChange]:
    reports = (run.journal.calls[place].reply.agent for place in trajectory.calls)
    return [report.change for report in reports if report and report.change]


def change_of(effect: Effect | None, changes: Sequence[FolderChange]) -> FolderChange | None:
    return next((each for each in changes if str(effect).endswith(each.summary)), None)


def checks_in(trajectory: ItemTrajectory, run: Run) -> dict[str, CheckResult]:
    """By the summary of the change that each was run on."""
    calls = (run.journal.calls[place] for place in trajectory.scoring)
    return {run.journal.request(c.place)["change"]: c.reply.check for c in calls if c.reply.check}


def timed_out(trajectories: Sequence[ItemTrajectory], run: Run) -> Rate:
    """The episodes whose final check ran out of time."""
    finals = ((each, checks_in(each, run).get(each.answer or "")) for each in trajectories)
    late = Counter(each.condition for each, check in finals if check and check.status is None)
    return Rate(count=late.total(), of=len(trajectories), reasons=dict(late))


def work_warnings(trajectories: Sequence[ItemTrajectory], run: Run) -> Iterator[str]:
    if (late := timed_out(trajectories, run)).count:
        tally = ", ".join(f"{count} under {name}" for name, count in late.reasons.items())
        yield f"Checks ran out of time, and count as fails: {tally}."
    changes = [changes_in(each, run) for each in trajectories]
    if dropped := sum(any(change.dropped_links for change in own) for own in changes):
        yield f"In {dropped:,} episodes, links that point out of the workspace were dropped."
    if large := sum(any(change.left_out for change in own) for own in changes):
        yield f"In {large:,} episodes, the change was too large to store whole."
    checks = [checks_in(each, run).values() for each in trajectories]
    if any(kept := [check.kept_nothing for own in checks for check in own]) and all(kept):
        yield "`keep` matched none of the files that agents changed, so no check saw their work."
    if lacking := sum(any(check.lacked_files for check in own) for own in checks):
        yield (
            f"In {lacking:,} episodes, files that were too large to store were lost in a stop, "
            "and the agent did not make them again. Their scores may be too low."
        )
