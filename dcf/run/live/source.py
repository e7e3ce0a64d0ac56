"""The source of a run that is under way."""

import asyncio
import time
from collections import defaultdict
from typing import TYPE_CHECKING, TypeVar

from dcf.episode.calls import AgentRun, Call, unit_of
from dcf.episode.messages import Json, Reply, Request
from dcf.run.live.caller import Caller
from dcf.run.stored.replay import Stored
from dcf.store.journal import CallRecord, Journal

if TYPE_CHECKING:
    from dcf.run.live.agents import Agents

T = TypeVar("T")


class Live(Stored):
    """What the journal lacks is asked for, once even if several episodes share it."""

    def __init__(self, journal: Journal, caller: Caller, will_probe: bool) -> None:
        self.agents: Agents | None = None
        self.earlier = journal
        self.known = dict(journal.calls)
        super().__init__(self.known)
        self._caller = caller
        self._of_unit: dict[str, list[str]] = defaultdict(list)
        self._will_probe = will_probe
        self._agents_requests: dict[str, Json] = {}
        self._asking: dict[str, asyncio.Event] = {}

    async def answer(self, call: Call) -> Reply:
        return (await self.record(call)).reply

    async def record(self, call: Call) -> CallRecord:
        while call.place in self._asking:
            await self._asking[call.place].wait()
        stored, run = self.known.get(call.place), call.content
        if stored:
            self._recalled(call)
        self._asking[call.place] = answered = asyncio.Event()
        try:
            if not (self.agents and isinstance(run, AgentRun)):
                record = stored or await self._caller.answer(call)
            elif stored:
                await self.agents.restore(call, run, stored.reply)
                record = stored
            else:
                started = time.monotonic()
                record = self._caller.keep(call, await self.agents.answer(call, run), started)
            # Only a shared call, or one of a user's code or of scoring, is needed again,
            # unless the episodes are replayed to find where they part.
            if (":" in call.place or self._will_probe) and not stored:
                self.known[call.place] = record
                if self._will_probe and isinstance(run, Request) and run.relayed:
                    whole = run.relayed.body | dict(run.relayed.headers)
                    kept = {name: whole[name] for name in run.relayed.stored if name in whole}
                    self._agents_requests[call.place] = kept
                self._of_unit[unit_of(call.place)].append(call.place)
        finally:
            del self._asking[call.place]
            answered.set()
        return record

    async def release(self, unit: str) -> None:
        """Every episode of the unit has ended."""
        for place in self._of_unit.pop(unit, ()):
            del self.known[place]
            self._agents_requests.pop(place, None)
        if self.agents and self.agents.workspaces:
            await self.agents.workspaces.release(unit)

    def agents_request(self, place: str) -> Json:
        """Its body and headers. Those of an earlier sitting are known only as they were stored."""
        return self._agents_requests.get(place) or self.earlier.request(place)

    def keep_request(self, request: Json) -> str:
        return self._caller.keep_request(request)

    def has(self, call: Call) -> bool:
        return super().has(call) or bool(self._caller.reuse.find(call))

    def cleaned(self, value: T) -> T:
        return self._caller.cleaned(value)
