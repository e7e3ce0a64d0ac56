"""The source of a run that is under way: its own journal first, and then the caller."""

import asyncio
from collections import defaultdict
from typing import Protocol, TypeVar

from dcf.episode.calls import AgentRun, Call
from dcf.episode.messages import Json, Reply
from dcf.episode.place import Place
from dcf.run.live.caller import Caller
from dcf.run.stored.replay import Stored
from dcf.store.journal import Journal, JournalWriter
from dcf.store.records import CallRecord, Turn

T = TypeVar("T")


class Deferred(Exception):
    """The episode is to be played again, after the others."""


class AgentRunner(Protocol):
    async def record(self, call: Call, run: AgentRun, stored: CallRecord | None) -> CallRecord: ...

    def conclude(self) -> None: ...


class Live(Stored):
    """What the journal lacks is asked for, once even if several episodes share it."""

    def __init__(self, earlier: Journal, journal: JournalWriter, caller: Caller) -> None:
        """`earlier` is the journal as it was when the run was resumed."""
        self.agents: AgentRunner | None = None
        self.known = dict(earlier.calls)
        """Its calls, and those since whose unit has not ended."""
        super().__init__(self.known, set(earlier.replaceable))
        self.vault = caller.vault
        self._earlier = earlier
        self._journal = journal
        self._caller = caller
        self._of_unit: dict[str, list[Place]] = defaultdict(list)
        self._turns: dict[str, list[Turn]] = defaultdict(list)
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
                self._replaceable.discard(call.place)
                self.known[call.place] = record
                self._of_unit[call.place.unit].append(call.place)
        finally:
            del self._asking[call.place]
            answered.set()
        return record

    async def release(self, unit: str) -> None:
        """Forget the calls of a unit whose episodes have all ended."""
        for place in self._of_unit.pop(unit, ()):
            del self.known[place]
        self._turns.pop(unit, None)
        self._journal.release(unit)
        if self.checker:
            await self.checker.folders.release(unit)

    def turns(self, agent: Place, setup: str) -> list[Turn]:
        """The requests that an agent made in its earlier runs here, and whose replies stand."""
        made = (*self._earlier.turns.get(agent, ()), *self._turns[agent.unit])
        latest = {turn.number: turn for turn in made if (turn.agent, turn.setup) == (agent, setup)}
        turns = [latest[number] for number in sorted(latest)]
        for turn in reversed(turns.copy()):
            if self.is_asked_again(turn.place):
                turns.remove(turn)
            elif turn.place in self.known:
                break  # A reply that was paid for follows from what came before it.
        return turns

    def was_begun_earlier(self, agent: Place) -> bool:
        return agent in self._earlier.turns

    def is_asked_again(self, place: Place) -> bool:
        """Whether a free refusal from before the resume is there, whose cause may be mended."""
        record = self._earlier.calls.get(place)
        if not (record and record.refusal) or record.reply.finish == "refused":
            return False
        return record.usd == 0 or not record.is_a_models

    def keep_turn(self, turn: Turn) -> None:
        self._turns[turn.agent.unit].append(turn)
        self._journal.turn(turn)

    def keep_request(self, unit: str, request: Json) -> str:
        return self._journal.request(unit, request)

    def request(self, unit: str, reference: str) -> Json:
        """An agent's request as it is stored. No caller may change it."""
        return self._journal.held(unit, reference) or self._earlier.unpacked(reference)

    def has(self, call: Call) -> bool:
        return super().has(call) or self._caller.has(call)

    def cleaned(self, value: T) -> T:
        return self.vault.hidden(value)
