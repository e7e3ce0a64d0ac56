"""The source of a run that is under way."""

import asyncio
from collections.abc import Mapping
from typing import TypeVar

from dcf.episode.calls import Call
from dcf.episode.messages import Reply
from dcf.errors import RunStopped
from dcf.run.caller import Caller
from dcf.run.gate import Halt
from dcf.run.stored import Stored
from dcf.store.records import CallRecord

T = TypeVar("T")


class Live(Stored):
    """What the journal lacks is asked for, once even if several episodes share it."""

    def __init__(self, calls: Mapping[str, CallRecord], caller: Caller, halt: Halt) -> None:
        self._known = dict(calls)
        super().__init__(self._known)
        self._caller = caller
        self._halt = halt
        self._asking: dict[str, asyncio.Event] = {}

    async def answer(self, call: Call) -> Reply:
        if call.place in self._asking:
            await self._asking[call.place].wait()
            if call.place not in self._known:
                self._halt.check()
                raise RunStopped(f"The shared call {call.place} was not answered.")
        if call.place in self._known:
            return self._recalled(call)
        self._asking[call.place] = answered = asyncio.Event()
        try:
            record = await self._caller.answer(call)
            # Only a call of a fork, of a user's code or of scoring is ever needed again.
            if ":" in call.place:
                self._known[call.place] = record
        finally:
            del self._asking[call.place]
            answered.set()
        return record.reply

    def cleaned(self, value: T) -> T:
        return self._caller.cleaned(value)
