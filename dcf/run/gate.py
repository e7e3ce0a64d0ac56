"""When a call may leave: concurrency that backs off under throttling, pacing, and stopping."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from dcf.errors import DcfError


class Halt:
    """A run's first reason to stop. No call starts after it; those in flight finish."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.reason: DcfError | None = None
        self._loop = loop
        self._event = asyncio.Event()

    def request(self, reason: DcfError) -> None:
        """Ask the run to stop. Any thread may do so."""
        self.reason = self.reason or reason
        self._loop.call_soon_threadsafe(self._event.set)

    def check(self) -> None:
        if self.reason:
            raise self.reason.with_traceback(None)

    async def sleep(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._event.wait(), seconds)
        self.check()


class Throttle:
    def __init__(self, concurrency: int, requests_per_minute: float | None, halt: Halt) -> None:
        self.width = float(concurrency)
        self.in_flight = 0
        self._widest = concurrency
        self._interval = 60 / requests_per_minute if requests_per_minute else 0.0
        self._halt = halt
        self._not_before = 0.0
        self._narrowed = 0.0
        self._queue = asyncio.Lock()
        self._freed = asyncio.Event()

    async def enter(
        self, refusal: Callable[[], DcfError | None], alone: Callable[[], bool]
    ) -> None:
        """Wait for a turn, first come first served. A cap is final once nothing is in flight."""
        async with self._queue:
            while True:
                self._halt.check()
                refused = refusal()
                if refused and not self.in_flight:
                    self._halt.request(refused)
                elif refused or self.in_flight >= (1 if alone() else int(self.width)):
                    self._freed.clear()
                    await self._freed.wait()
                elif (wait := self._not_before - time.monotonic()) > 0:
                    await self._halt.sleep(wait)
                else:
                    break
            self._not_before = time.monotonic() + self._interval
            self.in_flight += 1

    def leave(self) -> None:
        self.in_flight -= 1
        self._freed.set()

    def answered(self) -> None:
        self.width = min(self._widest, self.width + 1 / self.width)

    def throttled(self, started: float, retry_after: float | None) -> None:
        now = time.monotonic()
        # Calls that left before the last narrowing say nothing about the present width.
        if started >= self._narrowed:
            self.width, self._narrowed = max(1.0, self.width / 2), now
        self._not_before = max(self._not_before, now + (retry_after or 0))
