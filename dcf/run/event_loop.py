"""Running a run's coroutines from plain code, and stopping them on request or on Ctrl-C."""

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import Awaitable, Callable, Coroutine
from functools import cache
from typing import Any, TypeVar

from dcf.errors import DcfError, Hangup, RunInterrupted

# All runs share one event loop on a thread of its own. That works inside a notebook's running loop,
# and it keeps litellm, which holds clients and tasks between calls, on a single loop.
T = TypeVar("T")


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


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="dcf", daemon=True).start()
    return loop


def drive(
    work: Callable[[Halt], Awaitable[T]], on_interrupt: Callable[[], None] = lambda: None
) -> T:
    """The first Ctrl-C lets calls in flight finish, since they are paid for; a second does not."""
    halt = Halt(_loop())
    unwound = threading.Event()

    async def job() -> T:
        try:
            return await work(halt)
        finally:
            unwound.set()

    future = asyncio.run_coroutine_threadsafe(job(), _loop())
    interrupted = False
    while not future.done():
        try:
            # Short waits, because a signal that lands on another thread does not end a long one.
            concurrent.futures.wait([future], timeout=0.1)
        except KeyboardInterrupt as signal:
            if not interrupted:
                interrupted = True
                halt.request(RunInterrupted("Interrupted."))
                on_interrupt()
            elif not isinstance(signal, Hangup):
                future.cancel()
                unwound.wait(5)
    if interrupted and (future.cancelled() or not future.exception()):
        raise RunInterrupted("Interrupted.")
    return future.result()


def run_apart(work: Coroutine[Any, Any, T]) -> T:
    """Work that calls no model, on a loop of its own, even from inside a running one."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: run_apart(work)).result()
    loop = asyncio.new_event_loop()
    try:
        return loop.run_until_complete(work)
    finally:
        loop.close()
