"""A user's own agent as the model: any callable from messages to a reply, plain or async."""

import asyncio
import copy
from collections.abc import Callable, Sequence
from typing import Any

from dcf.episode.messages import Reply, Request, text_of
from dcf.episode.sampling import Sampling
from dcf.episode.user_code import MEND, CodeFailed, call_user_code
from dcf.errors import InputError
from dcf.models.base import Completion, Fault, Route, Unbounded
from dcf.protocol.code import Code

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

    def most_usd(self, request: Request) -> Unbounded:
        return Unbounded("an agent in Python has no price")

    async def complete(self, request: Request, seed: int) -> Completion:
        messages = copy.deepcopy(request.as_json()["messages"])
        name, clock = self._code.reference, asyncio.timeout(self._timeout)
        try:
            result = await call_user_code(name, clock, self._agent, messages)
            return Completion(Reply(text=text_of(result)))
        except (CodeFailed, TypeError) as error:
            reason = str(error) if isinstance(error, CodeFailed) else f"{name} failed: {error}"
            raise Fault(reason, maybe_billed=True, cure=MEND) from None

    async def close(self) -> None:
        """The agent is the user's, and so are its connections."""
