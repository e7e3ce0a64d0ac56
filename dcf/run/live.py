"""The source of a run that is under way."""

import asyncio
import time
from typing import TYPE_CHECKING, TypeVar

from dcf.episode.calls import AgentRun, Call
from dcf.episode.messages import Reply
from dcf.run.caller import Caller
from dcf.run.stored import Stored
from dcf.store.journal import Journal
from dcf.store.records import CallRecord

if TYPE_CHECKING:
    from dcf.run.agents import Agents

T = TypeVar("T")


class Live(Stored):
    """What the journal lacks is asked for, once even if several episodes share it."""

    def __init__(self, journal: Journal, caller: Caller) -> None:
        self.agents: Agents | None = None
        self.earlier = journal
        self.known = dict(journal.calls)
        super().__init__(self.known)
        self._caller = caller
        self._asking: dict[str, asyncio.Event] = {}

    async def answer(self, call: Call) -> Reply:
        return (await self.record(call)).reply

    async def record(self, call: Call) -> CallRecord:
        while call.place in self._asking:
            await self._asking[call.place].wait()
        if call.place in self.known:
            self._recalled(call)
            return self.known[call.place]
        self._asking[call.place] = answered = asyncio.Event()
        try:
            if self.agents and isinstance(run := call.content, AgentRun):
                started = time.monotonic()
                record = self._caller.keep(call, await self.agents.answer(call, run), started)
            else:
                record = await self._caller.answer(call)
            # Only a call of a fork, of a user's code or of scoring is ever needed again.
            if ":" in call.place:
                self.known[call.place] = record
        finally:
            del self._asking[call.place]
            answered.set()
        return record

    def has(self, call: Call) -> bool:
        return super().has(call) or bool(self._caller.reuse.find(call))

    def cleaned(self, value: T) -> T:
        return self._caller.cleaned(value)
