"""A user's own agent as the model: any callable from messages to a reply, plain or async."""

import asyncio
import copy
import inspect
import json
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any

from dcf.episode.messages import Reply, Request
from dcf.errors import InputError
from dcf.models.base import Completion, Fault, Route
from dcf.protocol.code import describe
from dcf.protocol.sampling import Sampling
from dcf.protocol.schema import Code
from dcf.secrets import scrubbed_error

Agent = Callable[[list[dict[str, Any]]], Any]


class PythonAgent:
    def __init__(self, agent: Agent, code: Code, timeout: float) -> None:
        if not callable(agent) or isinstance(agent, type):
            raise InputError(
                f"{code.reference} must be a function, or an instance that is callable."
            )
        self._agent = agent
        self._code = code
        self._timeout = timeout

    async def prepare(self, samples: Sequence[Request]) -> Route:
        if any(sample.functions for sample in samples):
            raise InputError("A Python agent answers in text. Pass --set replies=json.")
        bends = {
            f"sampling.{name} is not passed to a Python agent"
            for sample in samples
            for name, value in sample.sampling
            if value != Sampling.model_fields[name].default
        }
        if any(sample.limited for sample in samples):
            bends.add("reply_limits are not enforced on a Python agent")
        notes = ("a Python agent gets the messages alone: no schema, seed or length limit",)
        return Route(code=self._code, notes=notes, bends=tuple(sorted(bends)))

    def most_usd(self, request: Request) -> None:
        return None

    async def complete(self, request: Request, seed: int) -> Completion:
        messages = copy.deepcopy([message.as_json() for message in request.messages])
        return Completion(
            await call_user_code(self._code.reference, self._timeout, self._agent, messages)
        )

    async def close(self) -> None:
        """The agent is the user's, and so are its connections."""


async def call_user_code(
    name: str, timeout: float | None, function: Callable[..., Any], *arguments: Any
) -> Reply:
    """An exception is no decision of the model's, so it stops the run and is never scored."""
    try:
        async with asyncio.timeout(timeout):
            result = await _in_thread(function, *arguments)
            if inspect.isawaitable(result):
                result = await result
        if isinstance(result, Mapping):
            result = result["content"] if "role" in result else json.dumps(dict(result))
        if not isinstance(result, str | None):
            raise TypeError(f"it returned a {type(result).__name__}, not text or a dict")
    except Exception as error:
        cure = "If you mend the code, resume with --allow-deviations, which records the change."
        late = isinstance(error, TimeoutError) and not error.args
        what = "gave no answer within --timeout" if late else f"failed with {describe(error)}"
        reason = scrubbed_error(f"{name} {what}")
        raise Fault(reason, maybe_billed=True, cure=cure) from None
    return Reply(text=result or "")


async def _in_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    """A daemon thread, unlike a pool's, cannot keep the process alive after Ctrl-C."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(function(*arguments))
        except (StopIteration, SystemExit) as error:  # An asyncio future cannot carry these.
            outcome.set_exception(RuntimeError(repr(error)))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=(work,), daemon=True).start()
    return await asyncio.wrap_future(outcome)
