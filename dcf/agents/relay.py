"""The calls of one run of an agent, each forwarded as a call of dcf's own."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dcf.agents.endpoint import error_body
from dcf.agents.matching import essence, stem
from dcf.agents.playback import response_of
from dcf.episode.calls import AGENT, AgentRun, Call
from dcf.episode.messages import Json
from dcf.files.digest import derived_seed
from dcf.store.records import CallRecord

_NOTICEABLE_DELAY = 0.05
_LONG_DELAY = 0.5


@dataclass
class _Forwarded:
    key: str
    task: "asyncio.Task[tuple[CallRecord, float]]"
    abandoned: bool = False


class Relay:
    def __init__(
        self,
        call: Call,
        run: AgentRun,
        stored: Mapping[str, CallRecord],
        former_places: Mapping[str, Sequence[str]],
        ask: Callable[[Call], Awaitable[CallRecord]],
        cleaned: Callable[[Json], Json],
    ) -> None:
        self.must_end = asyncio.Event()
        self.is_over_budget = False
        self.refusals: list[str] = []
        self.unserved: list[str] = []
        self._call = call
        self._run = run
        self._stored = stored
        self._former_places = former_places
        self._ask = ask
        self._cleaned = cleaned
        self._forwarded: list[_Forwarded] = []
        self._copies: Counter[str] = Counter()

    @property
    def model_names(self) -> Sequence[str]:
        return list(self._run.settings.models) or [self._run.model]

    @property
    def is_waiting(self) -> bool:
        return not all(each.task.done() for each in self._forwarded)

    def was_refused(self, message: str) -> None:
        self.refusals.append(message)

    def called_unserved(self, route: str) -> None:
        self.unserved.append(route)

    async def complete(self, body: Json) -> tuple[int, Any]:
        forwarded = self._forward(body)
        if forwarded is None:
            self.is_over_budget = True
            self.must_end.set()
            return 400, error_body("The agent's budget of calls is used up.")
        try:
            record, _ = await asyncio.shield(forwarded.task)
        except asyncio.CancelledError:
            forwarded.abandoned = True
            raise
        except Exception:
            return 400, error_body("The run has stopped.")
        return response_of(record)

    async def settle(self) -> tuple[str, ...]:
        """Calls in flight are paid for, so they are awaited. A cap or an outage is raised here."""
        await asyncio.gather(*(each.task for each in self._forwarded), return_exceptions=True)
        return tuple(each.task.result()[0].place for each in self._forwarded)

    def was_held_back(self, has_failed: bool) -> bool:
        """Whether faults or dcf's own queue may be why it hung up, or missed its own deadline."""
        delays = [(each.abandoned, each.task.result()[1]) for each in self._forwarded]
        return any(abandoned and delay > _NOTICEABLE_DELAY for abandoned, delay in delays) or (
            has_failed and sum(delay for _, delay in delays) > _LONG_DELAY
        )

    def cancel(self) -> None:
        for each in self._forwarded:
            each.task.cancel()

    def _forward(self, body: Json) -> _Forwarded | None:
        settings, stored = self._run.settings, self._cleaned(essence(body))
        key = stem(self._call.place, stored)
        for earlier in self._forwarded:
            # The same request is a new sample, unless the client of the earlier one hung up.
            if earlier.key == key and earlier.abandoned:
                earlier.abandoned = False
                return earlier
        if len(self._forwarded) >= settings.calls:
            return None
        place = self._next_place(key)
        model = settings.models.get(str(body.get("model")), self._run.model)
        request = self._run.relayed(body, stored)
        call = Call(place, derived_seed(self._call.seed, place), model, AGENT, request)
        self._forwarded.append(_Forwarded(key, asyncio.create_task(self._timed(call, key))))
        return self._forwarded[-1]

    def _next_place(self, key: str) -> str:
        """A refusal that cost nothing is asked again, since its cause may have been mended."""
        former = self._former_places.get(key, ())
        while True:
            self._copies[key] += 1
            copy = self._copies[key]
            place = former[copy - 1] if copy <= len(former) else f"{key}-{copy - len(former)}"
            earlier = self._stored.get(place)
            if not (earlier and earlier.refusal and earlier.usd == 0):
                return place

    async def _timed(self, call: Call, key: str) -> tuple[CallRecord, float]:
        """The record, and how much longer it took than the request that was answered."""
        started = time.monotonic()
        try:
            is_former = call.place in self._former_places.get(key, ())
            record = self._stored[call.place] if is_former else await self._ask(call)
        except Exception:
            self.must_end.set()
            raise
        delay = time.monotonic() - started - record.seconds
        # A stored reply takes as long as it first did, or a rerun would beat the agent's time-outs.
        await asyncio.sleep(-delay)
        return record, max(delay, 0)
