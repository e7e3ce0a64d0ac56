"""The benchmark's episodes, for a harness that makes the calls itself."""

from collections.abc import Awaitable, Callable

from dcf.episode.calls import Call, Source
from dcf.episode.messages import Reply, Request
from dcf.protocol.loader import load_protocol
from dcf.run.driver import Driver, schedule
from dcf.run.planning.plan import draft_manifest
from dcf.tasks.machine.task import machine_of

Answerer = Callable[[Request, int], Awaitable[Reply]]
"""The other harness's model: it takes a request and a seed, and gives the reply."""


class _HarnessSource(Source):
    def __init__(self, answerer: Answerer) -> None:
        self._answerer = answerer

    async def answer(self, call: Call) -> Reply:
        assert isinstance(call.content, Request)
        return await self._answerer(call.content, call.seed)


class Benchmark:
    """A bundled benchmark, whose episodes another harness plays one at a time."""

    def __init__(self, blocks: int = 1, seed: int = 1, protocol: str = "benchmark") -> None:
        loaded = load_protocol(protocol, {"blocks": blocks, "seed": seed})
        self.manifest = draft_manifest(loaded, "", {}, blocks)
        self._driver = Driver(self.manifest)
        self.slots = {slot.unit: slot for slot in schedule(self.manifest)}
        """Every episode by its unit's name, in the order of play."""

    def weight(self, unit: str) -> float:
        """The unit's share of the whole score."""
        slot = self.slots[unit]
        share = machine_of(self.manifest).environment(slot.block).weight(*slot.case)
        return share / self.manifest.protocol.blocks

    async def utility(self, unit: str, answerer: Answerer) -> float:
        return (await self._driver.play(self.slots[unit], _HarnessSource(answerer))).utility
