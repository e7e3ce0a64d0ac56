"""Which of a run's episodes count, and in what order."""

from collections import Counter
from collections.abc import Iterable, Sequence

from dcf.episode.records import Trajectory
from dcf.store.folder import Run
from dcf.store.groups import played_groups, within
from dcf.store.manifest import Manifest


def in_order(run: Run) -> list[Trajectory]:
    """Every finished episode, by block, case and condition as the protocol lists them."""
    cases = {case: number for number, case in enumerate(run.manifest.task().cases)}
    conditions = {name: number for number, name in enumerate(run.manifest.protocol.conditions)}
    return sorted(run.trajectories, key=lambda t: (t.block, cases[t.case], conditions[t.condition]))


def looked_at(trajectories: Sequence[Trajectory], manifest: Manifest) -> Sequence[Trajectory]:
    """Those up to the last look. No error rate is set aside for a result between two looks."""
    return within(played_groups(manifest.due_groups(), trajectories), trajectories)


def complete_blocks(trajectories: Iterable[Trajectory], manifest: Manifest) -> set[int]:
    if manifest.protocol.looks > 1:
        return {each.block for each in looked_at(list(trajectories), manifest)}
    full = manifest.units * len(manifest.protocol.conditions)
    return {block for block, size in Counter(t.block for t in trajectories).items() if size == full}


def of_complete_blocks(run: Run) -> list[Trajectory]:
    blocks = complete_blocks(run.trajectories, run.manifest)
    return [each for each in in_order(run) if each.block in blocks]
