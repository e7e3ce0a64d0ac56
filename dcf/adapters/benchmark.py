"""The benchmark's episodes, for a harness that makes the calls itself."""

from collections.abc import Generator
from functools import cached_property

from dcf.episode.messages import Reply, Request
from dcf.protocol.loader import load_protocol
from dcf.run.plan import draft_manifest
from dcf.run.playing import Stage
from dcf.run.schedule import Slot
from dcf.store.records import Trajectory


class Benchmark:
    def __init__(self, blocks: int = 1, seed: int = 1) -> None:
        loaded = load_protocol("benchmark", {"blocks": blocks, "seed": seed})
        self.manifest = draft_manifest(loaded, "", {}, blocks)
        self._stage = Stage(self.manifest)

    @cached_property
    def slots(self) -> dict[str, Slot]:
        """Every episode by its unit's name, in the order of play."""
        return {slot.unit: slot for slot in self.manifest.schedule()}

    def weight(self, unit: str) -> float:
        """The unit's share of the whole score."""
        slot = self.slots[unit]
        share = self.manifest.environment(slot.block).weight(slot.configuration, slot.world)
        return share / self.manifest.protocol.blocks

    def episode(self, unit: str) -> Generator[tuple[Request, int], Reply, Trajectory]:
        """Yields each request with its seed, and is sent the reply."""
        episode = self._stage.episode(self.slots[unit])
        call = next(episode)
        while True:
            assert isinstance(call.content, Request)
            reply = yield call.content, call.seed
            try:
                call = episode.send(reply)
            except StopIteration as end:
                trajectory: Trajectory = end.value
                return trajectory
