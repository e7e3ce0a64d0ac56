"""Calling a user's function, plain or async, under a time limit."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from pathlib import Path
from typing import Any

from dcf.errors import RunStopped
from dcf.secrets import scrubbed_error

MEND = "If you mend the code, resume with --allow-deviations, which records the change."


class CodeFailed(RunStopped):
    """An exception is no decision of the model's, so it stops the run and is never scored."""


async def call_user_code(
    name: str, clock: asyncio.Timeout, function: Callable[..., Any], *given: Any, **named: Any
) -> Any:
    try:
        async with clock:
            if inspect.iscoroutinefunction(function):
                return await function(*given, **named)
            result = await _in_thread(lambda: function(*given, **named))
            return await result if inspect.isawaitable(result) else result
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        late = clock.expired()
        what = "gave no answer within --timeout" if late else f"failed with {describe(error)}"
        raise CodeFailed(scrubbed_error(f"{name} {what}")) from None


async def _in_thread(function: Callable[[], Any]) -> Any:
    """A daemon thread, unlike a pool's, cannot keep the process alive after Ctrl-C."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(function())
        except (StopIteration, SystemExit) as error:  # An asyncio future cannot carry these.
            outcome.set_exception(RuntimeError(repr(error)))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=(work,), daemon=True).start()
    return await asyncio.wrap_future(outcome)


def describe(error: BaseException) -> str:
    """An exception from a user's code, with the line that raised it."""
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    place = f" ({Path(frame.tb_frame.f_code.co_filename).name}:{frame.tb_lineno})" if frame else ""
    return f"{type(error).__name__}: {error}{'' if isinstance(error, SyntaxError) else place}"
