"""The episodes of a run on items, and which of them count."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from dcf.analysis.episodes import complete_blocks, in_order, looked_at
from dcf.episode.records import StageRun
from dcf.scorers.base import Item
from dcf.store.folder import Run
from dcf.tasks.items.settings import ItemMaterials
from dcf.tasks.items.task import ItemTrajectory


@dataclass(frozen=True)
class ItemEpisode:
    trajectory: ItemTrajectory

    def gain(self, stage: StageRun) -> float:
        index, scores = self.trajectory.stages.index(stage), self.trajectory.scores
        return (*scores, self.trajectory.utility)[index + 1] - scores[index]

    def outcome(self, stage: StageRun) -> str:
        gain = self.gain(stage)
        return "mended" if gain > 1e-9 else "spoiled" if gain < -1e-9 else "kept"


def items_of(run: Run) -> dict[str, Item]:
    """By id, in the order of the file."""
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
    answers, width = (
        Counter(e.trajectory.item for e in first),
        len(run.manifest.protocol.conditions),
    )
    return [each for each in first if answers[each.trajectory.item] == width]
