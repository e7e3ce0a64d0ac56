"""The journal's lines. docs/run-format.md describes them."""

from dcf.episode.messages import CHAT, Reply, Response
from dcf.episode.place import Place
from dcf.files.spec import Frozen, Record, Repeated
from dcf.models.base import Tokens


class Origin(Record):
    """Where a reused reply came from."""

    paid_by: Repeated
    """The id of the run that made the call."""
    sitting: int
    """The start of this run that took it, from 1. That start's server and price hold for it."""


class CallRecord(Tokens):
    """A reply, with its request by reference."""

    attempt: int | None
    """The request that this run paid for. A reused reply or a result of code has none."""
    reused: Origin | None = None
    place: Place
    model: Repeated
    role: Repeated = ""
    seed: int
    request: Repeated
    basis: str | None = None
    """A digest of whatever else code or an agent was given, such as the folder's state."""
    api: str = CHAT
    """The API in which the request is written."""
    sent: str | None = None
    left_out: tuple[str, ...] = ()
    """What the route could not carry of an agent's request."""
    reply: Reply
    served_model: Repeated | None = None
    usd: float | None = None
    fee_usd: float | None = 0
    """The part of `usd` that is for searches or the request itself, and not for tokens."""
    seconds: float
    server_seconds: float | None = None
    """The part of `seconds` that was spent waiting for the server."""
    time: float

    @property
    def is_a_models(self) -> bool:
        """Whether a model gave the reply. It then counts as spend, whichever run paid for it."""
        return bool(self.attempt or self.reused)

    @property
    def refusal(self) -> Response | None:
        """The provider's answer, if it refused an agent's request."""
        response = self.reply.response
        return response if response and response.status != 200 else None

    @property
    def inner_calls(self) -> set[Place]:
        """The calls that an agent or a user's code made on the way to this result."""
        if self.reply.agent:
            return set(self.reply.agent.calls)
        return set(self.reply.trace.calls or ())

    @property
    def originals(self) -> list[str]:
        """References to what an agent sent, where interventions changed that."""
        return [edit.original for edit in self.reply.agent.edits] if self.reply.agent else []

    @property
    def is_unmetered(self) -> bool:
        """Whether an agent answered with no call through dcf, so that its cost is unknown."""
        agent = self.reply.agent
        return bool(agent and not (agent.calls or agent.failure))


class Turn(Record):
    """An agent's request as it arrived, by which a later run of that agent finds the reply."""

    agent: Place
    """The place of the agent's run."""
    setup: Repeated
    """A digest of that run's prompt, settings and files."""
    number: int
    place: Place
    model: Repeated
    api: Repeated = CHAT
    request: Repeated
    is_beside_another: bool = False
    """Another of the run's requests had no answer yet."""


class Attempt(Record):
    """A request that is about to leave. It is written first, so that caps hold after a kill."""

    attempt: int
    place: Place
    most_usd: float | None = None


class Failure(Frozen):
    attempt: int
    reason: str
    maybe_billed: bool
    timed_out: tuple[str, float] | None = None
    """The model and its --timeout, if that ended the wait."""
    usd: float | None = None
    """The cost, where the provider reported the usage of what it broke off."""
    reply: Reply | None = None
    """Whatever text did come."""


class Replay(Frozen):
    """The mark after which every episode is played again on the replies so far."""

    outdated: tuple[Place, ...] = ()
    """The calls that no episode may rest on any more, such as the results of changed code."""
    is_a_repair: bool = False
    set_aside: tuple[str, ...] = ()
    """The digests of the damaged lines that are to be passed over."""
