"""The source of a run that is under way: its own journal first, and then the caller."""

import asyncio
from collections import defaultdict
from typing import Protocol, TypeVar

from dcf.episode.calls import AgentRun, Call
from dcf.episode.messages import Json, Reply, Request
from dcf.episode.place import Place
from dcf.run.live.caller import Caller
from dcf.run.stored.replay import Stored
from dcf.store.journal import Journal
from dcf.store.records import CallRecord

T = TypeVar("T")


class Deferred(Exception):
    """The episode is to be played again, after the others."""


class AgentRunner(Protocol):
    async def record(self, call: Call, run: AgentRun, stored: CallRecord | None) -> CallRecord: ...

    def conclude(self) -> None: ...


class Live(Stored):
    """What the journal lacks is asked for, once even if several episodes share it."""

    def __init__(self, journal: Journal, caller: Caller, will_probe: bool) -> None:
        self.agents: AgentRunner | None = None
        self.earlier = journal
        """The journal as it was when the run was resumed."""
        self.known = dict(journal.calls)
        """Its calls, and those since whose unit has not ended."""
        super().__init__(self.known, set(journal.replaceable))
        self._caller = caller
        self._will_probe = will_probe
        self._of_unit: dict[str, list[Place]] = defaultdict(list)
        self._agents_requests: dict[Place, Json] = {}
        self._asking: dict[Place, asyncio.Event] = {}

    async def answer(self, call: Call) -> Reply:
        return (await self.record(call)).reply

    async def record(self, call: Call) -> CallRecord:
        while call.place in self._asking:
            await self._asking[call.place].wait()
        stored = self.stored(call)
        self._asking[call.place] = answered = asyncio.Event()
        try:
            if isinstance(call.content, AgentRun):
                assert self.agents
                record = await self.agents.record(call, call.content, stored)
            else:
                record = stored or await self._caller.answer(call)
            if not stored:
                self._remember(call, record)
        finally:
            del self._asking[call.place]
            answered.set()
        return record

    async def release(self, unit: str) -> None:
        """Forget the calls of a unit whose episodes have all ended."""
        for place in self._of_unit.pop(unit, ()):
            del self.known[place]
            self._agents_requests.pop(place, None)
        if self.workspaces:
            await self.workspaces.release(unit)

    def agents_request(self, place: Place) -> Json:
        """A call's body and headers. One from before a resume is known only as it was stored."""
        return self._agents_requests.get(place) or self.earlier.request(place)

    def has(self, call: Call) -> bool:
        return super().has(call) or self._caller.has(call)

    def cleaned(self, value: T) -> T:
        return self._caller.cleaned(value)

    def _remember(self, call: Call, record: CallRecord) -> None:
        self._replaceable.discard(call.place)
        self.known[call.place] = record
        self._of_unit[call.place.unit].append(call.place)
        if self._will_probe and isinstance(call.content, Request) and call.content.relayed:
            relayed = call.content.relayed
            whole = relayed.body | dict(relayed.headers)
            self._agents_requests[call.place] = {n: whole[n] for n in relayed.stored if n in whole}
