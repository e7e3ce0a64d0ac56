"""A call with its place, and where its reply comes from."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from dcf.episode.agent import AgentSettings
from dcf.episode.intervention import Intervention, OwnIntervention
from dcf.episode.messages import Json, Message, Relayed, Reply, Request, message_text
from dcf.episode.place import Place
from dcf.episode.sampling import Sampling
from dcf.episode.sharing import Sharing
from dcf.workspace.folders import Workspaces

T = TypeVar("T")

DRAFT = "draft"
AGENT = "agent"
SCORING = "scorer"
PROBE = "probe"


@dataclass(frozen=True)
class Work:
    """A run of a user's code. Its result is journalled like a reply, so readers need no code."""

    extension: str | None
    """The name of the code, or None for dcf's own, such as running a check."""
    given: Json
    run: Callable[[Any, float | None], Awaitable[Reply]]
    """Runs the code, given the loaded extension and its time limit."""
    budget: int = 0
    models: tuple[str, ...] = ()
    decides: bool = False

    def as_json(self) -> Json:
        return self.given


@dataclass(frozen=True)
class AgentRun:
    """A request for a decision, put to a user's agent."""

    request: Request
    settings: AgentSettings
    model: str
    """The model that answers the agent's own calls."""
    item: Mapping[str, Any]
    """The fields that its command may name."""
    item_id: str | None
    interventions: Mapping[str, Intervention | OwnIntervention]
    sharing: Sharing | None = None

    def as_json(self) -> Json:
        return {"messages": self.request.as_json()["messages"]}

    def relayed(self, relayed: Relayed) -> Request:
        """A request that the agent made, as one of dcf's own."""
        own = self.request.sampling
        turns = relayed.chat.body["messages"]
        messages = tuple(Message(each["role"], message_text(each)) for each in turns)
        sampling = Sampling(max_tokens=relayed.length_limit or own.max_tokens, num_ctx=own.context)
        return Request(messages, sampling, cue=self.request.cue, relayed=relayed)


@dataclass(frozen=True)
class Call:
    place: Place
    seed: int
    model: str
    role: str
    content: Request | Work | AgentRun


class Source(ABC):
    """Where replies come from. Running, verifying and a dry run differ only in their source."""

    workspaces: Workspaces | None = None
    """Where agents work and checks run. Only a live run has any."""

    @abstractmethod
    async def answer(self, call: Call) -> Reply: ...

    def has(self, call: Call) -> bool:
        """Whether the call was answered before."""
        return False

    def is_taken(self, call: Call) -> bool:
        """Whether the call's place holds the reply to another request."""
        return False

    def cleaned(self, value: T) -> T:
        """A value from a user's code, as it may be stored."""
        return value

    def settled(self, condition: bool) -> bool:
        """A rehearsal overrules a stage's condition, to find the least and the most."""
        return condition
