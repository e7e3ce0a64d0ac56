"""The calls of one run of an agent, each forwarded as a call of dcf's own."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dcf.agents.endpoint import error_body
from dcf.agents.playback import response_of
from dcf.episode.calls import AGENT, AgentRun, Call
from dcf.episode.messages import Json, Request
from dcf.files.digest import derived_seed, digest
from dcf.store.records import CallRecord

_NOTICEABLE_DELAY = 0.05


@dataclass
class _Forwarded:
    place: str
    key: str
    task: "asyncio.Task[tuple[CallRecord, float]]"
    abandoned: bool = False


class Relay:
    def __init__(
        self,
        call: Call,
        run: AgentRun,
        ask: Callable[[Call], Awaitable[CallRecord]],
        cleaned: Callable[[Json], Json],
    ) -> None:
        self.must_end = asyncio.Event()
        self.is_over_budget = False
        self.refusals: list[str] = []
        self._call = call
        self._run = run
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

    async def settle(self) -> tuple[tuple[str, ...], bool]:
        """Its calls, and whether it gave up on one that a fault or dcf's own queue held back.

        Calls in flight are paid for, so they are awaited. A cap or an outage is raised here.
        """
        tasks = [each.task for each in self._forwarded]
        await asyncio.gather(*tasks, return_exceptions=True)
        delays = [task.result()[1] for task in tasks]
        was_held_back = any(
            each.abandoned and delay > _NOTICEABLE_DELAY
            for each, delay in zip(self._forwarded, delays, strict=True)
        )
        return tuple(each.place for each in self._forwarded), was_held_back

    def cancel(self) -> None:
        for each in self._forwarded:
            each.task.cancel()

    def _forward(self, body: Json) -> _Forwarded | None:
        settings, stored = self._run.settings, self._cleaned(body)
        key = digest(stored)[:12]
        for earlier in self._forwarded:
            # The same request is a new sample, unless the client of the earlier one hung up.
            if earlier.key == key and earlier.abandoned:
                earlier.abandoned = False
                return earlier
        if len(self._forwarded) >= settings.calls:
            return None
        self._copies[key] += 1
        place = f"{self._call.place}:{AGENT}.{key}-{self._copies[key]}"
        model = settings.models.get(str(body.get("model")), self._run.model)
        request = Request.relaying(body, stored, settings.max_tokens)
        call = Call(place, derived_seed(self._call.seed, place), model, AGENT, request)
        self._forwarded.append(_Forwarded(place, key, asyncio.create_task(self._timed(call))))
        return self._forwarded[-1]

    async def _timed(self, call: Call) -> tuple[CallRecord, float]:
        """The record, and how much longer it took than the request that was answered."""
        started = time.monotonic()
        try:
            record = await self._ask(call)
        except Exception:
            self.must_end.set()
            raise
        return record, time.monotonic() - started - record.seconds
