"""A user's own agent as the model: any callable from messages to a reply, plain or async."""

import asyncio
import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

from dcf.episode.messages import Json, Relayed, Reply, Request, text_of
from dcf.episode.sampling import Sampling
from dcf.episode.user_code import MEND, CodeFailed, call_user_code
from dcf.errors import InputError
from dcf.models.base import Completion, Fault, Route, Unbounded, embedded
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
            if value != Sampling.model_fields[name].default and not sample.relayed
        }
        if any(sample.limited for sample in samples):
            bends.add("reply_limits are not enforced on a Python agent")
        notes = ("a Python agent gets the messages alone: no schema, seed or length limit",)
        return Route(code=self._code, notes=notes, bends=tuple(sorted(bends)))

    async def adapted(self, relayed: Relayed) -> Relayed:
        relayed = relayed.translated()
        if relayed.body.get("tools"):
            return replace(relayed, left_out=(*relayed.left_out, "tools"))
        return relayed

    def most_usd(self, request: Request) -> Unbounded:
        return Unbounded("an agent in Python has no price")

    async def complete(self, request: Request, seed: int) -> Completion:
        relayed, name = request.relayed, self._code.reference
        messages = copy.deepcopy((relayed.chat.body if relayed else request.as_json())["messages"])

        async def ask(messages: list[Json]) -> Any:
            return await call_user_code(name, asyncio.timeout(self._timeout), self._agent, messages)

        try:
            if relayed and relayed.purpose == "embedding":
                return Completion(embedded([_vector(await ask([each])) for each in messages]))
            if relayed and relayed.purpose == "count":
                return Completion(Reply())
            return Completion(Reply(text=text_of(await ask(messages))))
        except CodeFailed as error:
            raise Fault(str(error), maybe_billed=True, cure=MEND) from None
        except TypeError as error:
            raise Fault(f"{name} failed: {error}", maybe_billed=True, cure=MEND) from None

    async def close(self) -> None:
        """Do nothing, since the agent's connections are the user's."""


def _vector(result: Any) -> list[float]:
    if isinstance(result, str) or not all(isinstance(number, Real) for number in result):
        raise TypeError("for an embedding, it must return a list of numbers")
    return list(map(float, result))
