"""A user's own agent as the model: any callable from messages to a reply, plain or async."""

import asyncio
import copy
import inspect
import json
import marshal
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dcf.agent.messages import Reply, Request
from dcf.errors import InputError
from dcf.files.digest import text_digest
from dcf.files.text import well_formed
from dcf.models.base import Completion, Fault, Route
from dcf.models.secrets import scrubbed
from dcf.protocol.code import describe
from dcf.protocol.schema import Code, Sampling

PYTHON_PREFIX = "python:"

Agent = Callable[[list[dict[str, Any]]], Any]


class PythonAgent:
    def __init__(self, agent: Agent, code: Code) -> None:
        if not callable(agent) or isinstance(agent, type):
            raise InputError(
                f"{code.reference} must be a function, or an instance that is callable."
            )
        self._agent = agent
        self._code = code

    async def prepare(self, samples: Sequence[Request]) -> Route:
        if any(sample.functions for sample in samples):
            raise InputError("A Python agent answers in text. Pass --set replies=json.")
        bends = {
            f"sampling.{name} is not passed to a Python agent"
            for sample in samples
            for name, value in sample.sampling
            if value != Sampling.model_fields[name].default
        }
        notes = ("a Python agent gets the messages alone: no schema, seed or length limit",)
        return Route(code=self._code, notes=notes, bends=tuple(sorted(bends)))

    def most_usd(self, request: Request) -> None:
        return None

    async def complete(self, request: Request, seed: int) -> Completion:
        messages = copy.deepcopy([message.as_json() for message in request.messages])
        return Completion(await call_user_code(self._code.reference, self._agent, messages))


async def call_user_code(name: str, function: Callable[..., Any], *arguments: Any) -> Reply:
    """An exception is no decision of the model's, so it stops the run and is never scored."""
    try:
        result = await asyncio.to_thread(function, *arguments)
        if inspect.isawaitable(result):
            result = await result
        if isinstance(result, Mapping):
            result = result["content"] if "role" in result else json.dumps(dict(result))
        if not isinstance(result, str | None):
            raise TypeError(f"it returned a {type(result).__name__}, not text or a dict")
    except (Exception, SystemExit) as error:
        cure = "If the cause was passing, run again. Changed code needs a new --out folder."
        reason = scrubbed(f"{name} failed with {describe(error)}")
        raise Fault(reason, maybe_billed=True, cure=cure) from None
    return Reply(text=scrubbed(well_formed(result or "")))


def code_of(agent: Agent) -> Code:
    """The identity of a callable that was handed over in Python and not named by its file."""
    target: Any = inspect.unwrap(getattr(agent, "func", agent))
    if not inspect.isroutine(target):
        target = type(target).__call__
    try:
        source = inspect.getsource(target)
    except (OSError, TypeError):
        code = getattr(target, "__code__", None)
        source = marshal.dumps(code, 0).hex() if code else target.__qualname__
    return Code(reference=target.__qualname__, sha256=text_digest(source))
