"""What the driver asks of a task: its script, how an episode is played, and how it is scored."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Protocol

from dcf.episode.calls import SCORING, Call, Source, Work
from dcf.episode.conversation import Conversation, Proposal, Reading
from dcf.episode.messages import Json, Message, Reply, Request, Situation
from dcf.episode.place import Place
from dcf.episode.records import Case, Effect, Slot, StageRun, Trajectory
from dcf.episode.settings import Sampling
from dcf.episode.templates import TemplateFailed, render
from dcf.errors import suggestion
from dcf.workspace.checking import CheckJob

Length = Literal["shortest", "typical", "longest"]
"""A rehearsal makes the fewest calls, or the usual ones, or uses up every budget and retry."""
Consult = Callable[[str, Any, Any], Awaitable[str]]
"""Runs a user's tool, given its name, the view and the decision."""


@dataclass(frozen=True)
class Scores:
    by_name: dict[str, float]
    before_stages: tuple[float, ...] = ()
    """The main score of the proposal that each stage was given, where the task measures that."""


@dataclass
class EpisodeScoring:
    """What a task has at hand to score one episode."""

    slot: Slot
    source: Source
    placed: Callable[[Place, Request | Work, str], Call]
    scorer_revision: int
    scored: list[tuple[Any, dict[str, float]]] = field(default_factory=list)
    """Each decision that has been scored so far, with its scores."""
    places: list[Place] = field(default_factory=list)

    async def call(self, item: str, key: str, content: Request | Work) -> tuple[Reply, bool]:
        """The reply, which all episodes with this item and key share, and whether it is new."""
        place = Place.of_scoring(item, key, self.scorer_revision)
        call = self.placed(place, content, SCORING)
        is_new = not self.source.has(call)
        if place not in self.places:
            self.places.append(place)
        return await self.source.answer(call), is_new


@dataclass(frozen=True)
class Played:
    """A scored episode, with what it takes to compare it with the others of its unit."""

    trajectory: Trajectory
    final: Proposal
    scoring: EpisodeScoring


class Script(ABC):
    """A task's public side under one condition: what the model is told, and what a reply means."""

    retries = 0
    needs_an_agent = False
    """A model alone cannot make its decisions."""
    images: Mapping[str, str] = {}
    """The address of each image, by the mark that stands for it in a message."""

    def __init__(self, templates: Mapping[str, str], sampling: Sampling) -> None:
        self.templates = templates
        self.sampling = sampling

    @abstractmethod
    def read(self, reply: Reply, view: Any) -> Reading: ...

    def read_failure(self, reply: Reply, view: Any) -> Reading:
        """The reading of an agent that failed. What it printed is no answer."""
        return replace(self.read(Reply(agent=reply.agent), view), cause="agent_failed")

    @abstractmethod
    def variables(self, view: Any, decision: Any) -> Json:
        """What a template may use. The stages' own wording needs `task` and `system`."""

    def request(self, messages: tuple[Message, ...], situation: Situation) -> Request:
        """The request for a decision."""
        return Request(
            messages,
            self.sampling,
            situation=situation,
            invalidity=lambda r: self.read(r, situation.view).cause,
        )

    def say(self, name: str, view: Any = None, decision: Any = None, **own: Any) -> str:
        """One of the protocol's templates."""
        if name not in self.templates:
            raise TemplateFailed(
                f"No template is named '{name}'. {suggestion(name, self.templates)}"
            )
        return self.fill(self.templates[name], name, view, decision, own)

    def fill(self, source: str, name: str, view: Any, decision: Any, own: Json) -> str:
        return render(source, name, self.variables(view, decision) | own)

    def facts(self, view: Any, decision: Any) -> Json:
        """What an expression may use."""
        return self.variables(view, decision)

    def progress(self, view: Any) -> Any:
        """What the episode's earlier decisions have added to the view, as JSON."""
        return None

    def item(self, view: Any) -> tuple[str | None, Mapping[str, Any]]:
        """The id and the fields that an agent may be given, where the units are items."""
        return None, {}

    def aid(self, name: str, view: Any, decision: Any) -> str | None:
        """A built-in aid's text, or None if the name is a user's."""
        return None

    async def use_tool(self, decision: Any, view: Any, consult: Consult) -> tuple[Any, str]:
        """The view afterwards, and what the model is told. Only a task with tools needs it."""
        raise NotImplementedError


class Player(Protocol):
    """The driver, as a task sees it. It is never told what is hidden."""

    stages: list[StageRun]

    async def decide(self, conversation: Conversation) -> tuple[Proposal, list[Proposal]]:
        """The proposal to execute, and the one that each of the last `stages` was given."""

    def record(self) -> Json:
        """The fields that every trajectory has, but for its scores."""

    def number(self, place: Place) -> int:
        """A call's number among the episode's calls."""


class Task(ABC):
    """The units of a block, how an episode is played, and how it is scored."""

    trajectory_type: ClassVar[type[Trajectory]]

    @property
    @abstractmethod
    def cases(self) -> Sequence[Case]: ...

    @abstractmethod
    def script(self, slot: Slot) -> Script: ...

    @abstractmethod
    async def play(self, slot: Slot, player: Player) -> Trajectory:
        """The finished episode, not yet scored."""

    @abstractmethod
    async def score(self, episode: Trajectory, final: Proposal, scoring: EpisodeScoring) -> Scores:
        """Score a finished episode, whose last proposal was `final`."""

    async def compared(self, played: Sequence[Played]) -> list[Trajectory]:
        """A unit's episodes, with the scores that come of comparing them."""
        return [each.trajectory for each in played]

    async def before_stage(self, proposal: Proposal, scoring: EpisodeScoring) -> None:
        """Score a proposal that a stage is about to work on, if the task measures stages so."""
        return None

    @abstractmethod
    def rehearsed(self, request: Request, length: Length, variant: int) -> Reply:
        """A decision for a rehearsal. Different variants disagree."""

    @abstractmethod
    def simulated(self, name: str) -> Callable[[Request, int], Reply]:
        """The simulated agent of that name, from a request and a seed to a reply."""

    @property
    def units(self) -> int:
        return len(self.cases)

    @abstractmethod
    def effect_of(self, slot: Slot, reply: Reply) -> Effect | None:
        """What a reply would do, taken by itself. None if no decision can be read in it."""

    @abstractmethod
    def questions(self) -> object:
        """What a block asks, as JSON. It differs if a unit is added, dropped or replaced."""

    def targets(self) -> object:
        """The right answers, as JSON."""
        return None

    def scoring_rules(self) -> object:
        """The settings that turn an answer into a score, as JSON."""
        return None

    def outcome_rules(self) -> dict[str, object]:
        """The same for each outcome."""
        return {}

    @property
    def replicate(self) -> str:
        """What the sample is made of: "block", or else "item" or "cluster"."""
        return "block"

    def sampled_cases(self) -> Sequence[Sequence[Case]]:
        """The cases of each item or cluster, if any. Under `looks` their order must be random."""
        return ()

    def check_jobs(self) -> list[CheckJob]:
        """The checks that are to be proved before any call."""
        return []

    def rehearsal_case(self, length: Length) -> Case:
        return self.cases[0]

    @abstractmethod
    def check(self, model: str) -> None:
        """Raise InputError for what a rehearsal would not meet. `model` is the run's own."""
