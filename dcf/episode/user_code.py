"""A user's code: the classes for aids and tools, and calling a function under a time limit."""

import asyncio
import inspect
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from pathlib import Path
from typing import Any, ClassVar, Literal

from dcf.errors import RunStopped
from dcf.files.spec import Frozen
from dcf.secrets import scrubbed_error

# To make metered calls, a method is async and takes one more argument, named `context`.
# On the machine, a method is given a `dcf.View` and a `dcf.Decision`.
DEFAULT_BUDGET = 16
Argument = Literal["operations", "hypothesis", "action", "query"]


class Aid(ABC):
    """Text that a review shows beside the provisional decision."""

    calls: ClassVar[int] = DEFAULT_BUDGET
    """The most model calls that it makes through `context`, each time."""

    @abstractmethod
    def show(self, view: Any, provisional: Any) -> str:
        """The text to show, or "" for none."""


class Tool(ABC):
    """Something free that the model may ask for instead of testing or acting."""

    description: ClassVar[str]
    """What the model is told about the tool."""
    needs: ClassVar[tuple[Argument, ...]] = ()
    """The fields that a use must give. Free text is `query`, found in `decision.other`."""
    calls: ClassVar[int] = DEFAULT_BUDGET
    """The most model calls that it makes through `context`, each time."""

    @abstractmethod
    def use(self, view: Any, decision: Any) -> str:
        """The tool's answer."""


class ToolCard(Frozen):
    """What the loop must know of a tool. A run stores it, so a replay needs no code."""

    description: str
    needs: tuple[Argument, ...] = ()


MEND = "If you mend the code, resume with --allow-deviations, which records the change."


class CodeFailed(RunStopped):
    """A user's code failed. That is no decision of the model's, so the run stops unscored."""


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
    """Run on a daemon thread, which unlike a pool's cannot keep the process alive after Ctrl-C."""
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
    text = f"{type(error).__name__}: {error}"
    if frame is None or isinstance(error, SyntaxError):
        return text
    return f"{text} ({Path(frame.tb_frame.f_code.co_filename).name}:{frame.tb_lineno})"
