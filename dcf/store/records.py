"""The journal's lines. docs/run-format.md describes them."""

from dcf.episode.messages import Reply, Response
from dcf.episode.relayed import CHAT
from dcf.files.spec import Frozen, Record, Repeated
from dcf.models.base import Tokens


class Origin(Record):
    """Where a reused reply came from."""

    paid_by: Repeated
    """The id of the run that made the call."""
    sitting: int
    """The sitting of this run that took it, from 1. Its server and price hold for the reply."""


class CallRecord(Tokens):
    """A reply, with its request by reference."""

    attempt: int | None
    """None unless this run paid for it. A count of tokens and a user's code have none either."""
    reused: Origin | None = None
    place: Repeated
    model: Repeated
    role: Repeated = ""
    seed: int
    request: Repeated
    api: str = CHAT
    """The API in which the request is written."""
    sent: str | None = None
    left_out: tuple[str, ...] = ()
    """What the route could not carry of an agent's request."""
    volatile: tuple[str, ...] = ()
    """The values in an agent's request that its `volatile` patterns matched."""
    reply: Reply
    served_model: Repeated | None = None
    usd: float | None = None
    fee_usd: float | None = 0
    """The part of `usd` that is for searches or the request itself, and not for tokens."""
    seconds: float
    time: float

    @property
    def is_a_models(self) -> bool:
        """It counts in a condition's spend, whichever run paid for it."""
        return bool(self.attempt or self.reused)

    @property
    def refusal(self) -> Response | None:
        """The provider's answer, if it refused an agent's request."""
        response = self.reply.response
        return response if response and response.status != 200 else None

    @property
    def inner_calls(self) -> set[str]:
        """Those that an agent or a user's code made on the way to this result."""
        return set(self.reply.agent.calls if self.reply.agent else self.reply.trace.calls or ())

    @property
    def originals(self) -> list[str]:
        """References to what an agent sent, where interventions changed that."""
        return [edit.original for edit in self.reply.agent.edits] if self.reply.agent else []

    @property
    def is_unmetered(self) -> bool:
        """An agent answered with no call through dcf, so what that cost is unknown."""
        agent = self.reply.agent
        return bool(agent and not (agent.calls or agent.failure))


class Attempt(Record):
    """Written before a request leaves, so that caps hold even if the process is killed."""

    attempt: int
    place: Repeated
    most_usd: float | None = None


class Failure(Frozen):
    attempt: int
    reason: str
    maybe_billed: bool
    usd: float | None = None
    """Set where the provider reported the usage of what it broke off."""
    reply: Reply | None = None
    """Whatever text did come."""
