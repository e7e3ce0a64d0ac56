"""The one interface between the runner and whatever answers."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Protocol

from dcf.episode.messages import Json, Relayed, Reply, Request, Response
from dcf.files.spec import Frozen, Record
from dcf.protocol.code import Code


class Tokens(Record):
    """A call's counts. None means unknown, never zero."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    """The parts of the input that were read from the provider's cache, and written to it."""
    reasoning_tokens: int | None = None
    """The part of the output that was thinking."""


class Price(Frozen):
    """US dollars for a million tokens. Where a cache rate is None, the input's applies."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None
    cached_by_ratio: bool = False
    """The cached rate was not given, and is the model's listed share of the input's."""

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6

    def of_tokens(self, tokens: Tokens) -> float | None:
        """The cost of a call in dollars, or None if that is unknown."""
        if tokens.input_tokens is None or tokens.output_tokens is None:
            return None if self.input or self.output else 0.0
        parts = [(tokens.cached_tokens, self.cached), (tokens.cache_write_tokens, self.cache_write)]
        change = sum(n * (rate - self.input) for n, rate in parts if n and rate is not None)
        return self.of(tokens.input_tokens, tokens.output_tokens) + change / 1e6


FREE = Price(input=0, output=0)


@dataclass(frozen=True)
class Unbounded:
    """Why the most that a call could cost is unknown."""

    reason: str


@dataclass(frozen=True)
class Completion:
    """A reply and its receipt. None always means unknown, never zero."""

    reply: Reply
    served_model: str | None = None
    tokens: Tokens = field(default_factory=Tokens)
    usd: float | None = None
    sent: Json | None = None
    """The body that went over the wire."""
    fee_usd: float | None = 0
    """The part of `usd` that is not for tokens."""
    server_seconds: float | None = None


def embedded(vectors: Sequence[Sequence[float]]) -> Reply:
    """The reply that holds these embeddings."""
    body = {"data": [{"embedding": list(vector)} for vector in vectors]}
    return Reply(response=Response(status=200, body=body, is_translated=True))


class Route(Frozen):
    """How a model will be reached, as found before the first call."""

    price: Price | None = None
    server: str | None = None
    code: Code | None = None
    stand_in: str | None = None
    """The simulated agent that played this model's part."""
    notes: tuple[str, ...] = ()
    """What the route cannot do, where the protocol does not insist."""
    unsupported: tuple[str, ...] = ()
    """The protocol's settings that the route would drop or change."""


@dataclass(eq=False)
class Fault(Exception):
    """A failure that is the provider's doing. The call is retried, and nothing is scored."""

    reason: str
    _: KW_ONLY
    maybe_billed: bool
    throttled: bool = False
    timed_out: bool = False
    """The model may have been at work when --timeout ended the wait."""
    unreachable: bool = False
    """Nothing that speaks the provider's format answered: the address may be wrong."""
    retry_after: float | None = None
    cure: str | None = None
    """The advice with which the run stops, where retrying cannot help."""
    blames_the_request: bool = False
    """The request was too long or wrong. An agent that wrote it is told so itself."""
    receipt: Completion | None = None
    """Whatever did come back, with its usage."""


class Model(Protocol):
    """A provider's model, a simulated one or a Python callable."""

    async def prepare(self, samples: Sequence[Request]) -> Route:
        """Check, without making a call, that requests like these can be sent."""

    async def adapted(self, relayed: Relayed) -> Relayed:
        """An agent's request as this model will get it.

        A setting that the route lacks is left out and named. If the reply would then lack something
        that the agent asked for, this raises Declined.
        """

    def most_usd(self, request: Request) -> float | Unbounded:
        """The most that one call could cost."""

    async def complete(self, request: Request, seed: int) -> Completion:
        """Make exactly one call, or raise Fault."""

    async def close(self) -> None:
        """Let go of any connections."""
