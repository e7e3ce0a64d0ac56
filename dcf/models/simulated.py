"""A task's simulated agent as a model."""

import math
import random
from collections.abc import Callable, Sequence

from dcf.episode.messages import Relayed, Reply, Request
from dcf.models.base import FREE, Completion, Price, Route, Tokens, embedded

DEFAULT_MODEL = "sim/noisy"
_CHARACTERS_A_TOKEN = 4
_DIMENSIONS = 1536


class SimulatedModel:
    """A model whose tokens are made up from the text's length, so that spend can be compared."""

    def __init__(
        self, name: str, agent: Callable[[Request, int], Reply], price: Price | None
    ) -> None:
        self._name = name
        self._agent = agent
        self._price = price or FREE

    async def prepare(self, samples: Sequence[Request]) -> Route:
        return Route(price=self._price)

    async def adapted(self, relayed: Relayed) -> Relayed:
        return relayed

    def most_usd(self, request: Request) -> float:
        return self._price.of(_tokens_read(request), request.sampling.max_tokens)

    async def complete(self, request: Request, seed: int) -> Completion:
        relayed = request.relayed
        if not relayed or relayed.purpose == "reply":
            reply = self._agent(request, seed)
        elif relayed.purpose == "embedding":
            size = relayed.body.get("dimensions") or _DIMENSIONS
            reply = embedded(_random_vectors(request, size))
        else:
            reply = Reply()
        read = _tokens_read(request)
        written = _tokens(reply.text, *(call.arguments for call in reply.tool_calls))
        tokens = Tokens(input_tokens=read, output_tokens=written)
        usd = self._price.of(read, written)
        return Completion(reply, served_model=self._name, tokens=tokens, usd=usd)

    async def close(self) -> None:
        """Do nothing, since there are no connections."""


def _random_vectors(request: Request, size: int) -> list[list[float]]:
    """An embedding of each message, which is the same whenever its text is."""
    dice = [random.Random(ascii(message.content)) for message in request.messages]
    return [[round(die.gauss(0, size**-0.5), 6) for _ in range(size)] for die in dice]


def _tokens_read(request: Request) -> int:
    calls = (call.arguments for message in request.messages for call in message.tool_calls)
    return _tokens(*(message.content for message in request.messages), *calls)


def _tokens(*texts: str) -> int:
    return math.ceil(sum(map(len, texts)) / _CHARACTERS_A_TOKEN)
