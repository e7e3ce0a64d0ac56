"""The one interface between the runner and whatever answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from dcf.episode.messages import Json, Reply, Request
from dcf.files.spec import Frozen
from dcf.protocol.code import Code


class Price(Frozen):
    """US dollars for a million tokens."""

    input: float
    output: float

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


FREE = Price(input=0, output=0)


@dataclass(frozen=True)
class Completion:
    """A reply and its receipt. None always means unknown, never zero."""

    reply: Reply
    served_model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    usd: float | None = None
    sent: Json | None = None
    """The body that went over the wire."""


class Route(Frozen):
    """How a model will be reached, as found before the first call."""

    price: Price | None = None
    server: str | None = None
    code: Code | None = None
    stand_in: str | None = None
    """The simulated agent that played this model's part."""
    notes: tuple[str, ...] = ()
    """What the route cannot do, where the protocol does not insist."""
    bends: tuple[str, ...] = ()
    """The protocol's settings that the route would drop or change."""


class Fault(Exception):
    """The provider's doing. The call is retried, and nothing is scored."""

    def __init__(
        self,
        reason: str,
        *,
        maybe_billed: bool,
        throttled: bool = False,
        unreachable: bool = False,
        retry_after: float | None = None,
        cure: str | None = None,
        is_the_requests: bool = False,
    ) -> None:
        super().__init__(reason)
        self.maybe_billed = maybe_billed
        self.throttled = throttled
        self.unreachable = unreachable
        """Nothing that speaks the provider's format answered: the address may be wrong."""
        self.retry_after = retry_after
        self.cure = cure
        """Set where retrying cannot help: the run stops and says this."""
        self.is_the_requests = is_the_requests
        """The request was too long or wrong. An agent that wrote it is told so itself."""
        self.receipt: Completion | None = None
        """Whatever did come back, with its usage."""


class Model(Protocol):
    async def prepare(self, samples: Sequence[Request]) -> Route:
        """Check, without making a call, that requests like these can be sent."""

    def most_usd(self, request: Request) -> float | None:
        """The most that one call could cost."""

    async def complete(self, request: Request, seed: int) -> Completion:
        """Make exactly one call, or raise Fault."""

    async def close(self) -> None:
        """Let go of any connections."""
