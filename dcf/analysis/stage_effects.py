"""Each stage's chain: due, ran, changed the decision, for the better, for the worse."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Protocol

from dcf.analysis.call_notes import usage_of
from dcf.analysis.results import StageChain
from dcf.episode.records import StageRun, Trajectory
from dcf.store.folder import Run


class Judged(Protocol):
    @property
    def trajectory(self) -> Trajectory: ...

    def gain(self, stage: StageRun) -> float:
        """What the stage's result is worth, over the proposal that it was given."""


def stage_chains(episodes: Iterable[Judged], run: Run) -> dict[str, StageChain]:
    """For one condition's episodes."""
    turns: dict[str, list[tuple[StageRun, float]]] = defaultdict(list)
    for episode in episodes:
        for stage in episode.trajectory.stages:
            turns[stage.name].append((stage, episode.gain(stage)))
    chains = {}
    for name, own in turns.items():
        usage = usage_of(run.journal.calls[place] for stage, _ in own for place in stage.calls)
        read, written = usage.input_tokens, usage.output_tokens
        chains[name] = StageChain(
            due=len(own),
            ran=sum(stage.ran for stage, _ in own),
            failed=sum(stage.failed for stage, _ in own),
            changed=sum(stage.changed for stage, _ in own),
            better=sum(gain > 1e-9 for _, gain in own),
            worse=sum(gain < -1e-9 for _, gain in own),
            calls=usage.calls,
            tokens=None if read is None or written is None else read + written,
            usd=usage.usd,
        )
    return chains
