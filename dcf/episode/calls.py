"""A call, how conditions come to share it, and the source of its reply."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, TypeVar

from dcf.episode.agent import AgentSettings, Intervention, OwnIntervention
from dcf.episode.messages import Json, Message, Relayed, Reply, Request, Situation, message_text
from dcf.episode.place import Place, Samples
from dcf.episode.settings import SIMULATED_PREFIX, Sampling
from dcf.files.digest import derived_seed, digest
from dcf.workspace.checking import Checker

# The nth time that an episode makes a request, it takes that request's nth place. Which place comes
# next never depends on a reply at it, so each episode still sees independent samples.
Position = tuple[int, ...]
T = TypeVar("T")
DRAFT = "draft"
AGENT = "agent"
SCORING = "scorer"
PROBE = "probe"


@dataclass(frozen=True)
class Sharing:
    """How one sequence of an episode's calls counts its requests.

    Sequences that run side by side start in the program's order, but go on as their replies arrive.
    So only their first calls are counted together, and each counts its later ones by itself.
    """

    unit: str
    seed: int
    is_trial: bool
    """The actor is simulated, so it may stand in for a stage's real model."""
    taken: set[Place] = field(default_factory=set)
    """The places that the whole episode has used."""
    counted_in: Position = ()
    """The branch among whose requests the next one is counted."""
    then_in: Position = ()
    """The branch that counts those after it."""

    def samples(self, model: str, request: Any, situation: Situation | None) -> Samples:
        planted = {}
        if situation and (self.is_trial or model.startswith(SIMULATED_PREFIX)):
            # What is planted in a simulated model changes its reply as a setting would.
            planted = situation.planted.model_dump(exclude_defaults=True)
        return Samples.shared(self.unit, [model, request, planted, self.counted_in])

    def take(self, samples: Samples) -> Place:
        place = next(each for each in map(samples.at, count(1)) if each not in self.taken)
        self.taken.add(place)
        return place

    def seed_of(self, place: Place) -> int:
        return derived_seed(self.seed, "call", place)

    def for_branch(self, position: Position) -> "Sharing":
        return replace(self, then_in=position)

    def after_a_wait(self) -> "Sharing":
        return replace(self, counted_in=self.then_in)

    def apart(self) -> "Sharing":
        """A copy for an agent or a user's code, whose calls the episode takes in afterwards."""
        return replace(self.after_a_wait(), taken=set(self.taken))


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
    basis: Any = None
    """Whatever else the result depends on, as JSON. Only its digest is stored."""

    def as_json(self) -> Json:
        return self.given


@dataclass(frozen=True)
class AgentRun:
    """A request for a decision, put to a user's agent."""

    request: Request
    settings: AgentSettings
    condition: str
    model: str
    """The model that answers the agent's own calls."""
    item: Mapping[str, Any]
    """The fields that its command may name."""
    item_id: str | None
    interventions: Mapping[str, Intervention | OwnIntervention]
    sharing: Sharing | None = None

    @property
    def basis(self) -> str | None:
        """The change to the folder that the agent goes on from."""
        situation = self.request.situation
        return situation.change.summary if situation and situation.change else None

    def as_json(self) -> Json:
        return {"messages": self.request.as_json()["messages"]}

    def relayed(self, relayed: Relayed) -> Request:
        """A request that the agent made, as one of dcf's own."""
        own = self.request.sampling
        turns = relayed.chat.body["messages"]
        messages = tuple(Message(each["role"], message_text(each)) for each in turns)
        sampling = Sampling(max_tokens=relayed.length_limit or own.max_tokens, num_ctx=own.context)
        return Request(messages, sampling, situation=self.request.situation, relayed=relayed)


@dataclass(frozen=True)
class Call:
    place: Place
    seed: int
    model: str
    role: str
    content: Request | Work | AgentRun

    @property
    def basis(self) -> str | None:
        """A digest of what the result of code or an agent depends on, beside its request."""
        if isinstance(self.content, Request) or self.content.basis is None:
            return None
        return digest(self.content.basis)[:12]


class Source(ABC):
    """Where replies come from. Running, verifying and a dry run differ only in their source."""

    checker: Checker | None = None
    """What runs the checks of a task with workspaces. Only a live run has one."""
    is_rehearsal = False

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
