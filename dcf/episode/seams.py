"""Where dcf is meant to grow. The third seam, `Model`, is in `dcf.models.base`.

The schedule, journal, caps, resuming, `verify` and the statistics know no task and no stage.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol

from dcf.episode.calls import Work
from dcf.episode.conversation import Conversation, Proposal, Reading
from dcf.episode.messages import Cue, Json, Message, Reply, Request
from dcf.episode.records import Case, Slot, StageRun, Trajectory
from dcf.protocol.schema import Condition

if TYPE_CHECKING:
    from dcf.episode.context import Context

Length = Literal["shortest", "typical", "longest"]
"""Of a rehearsal: the fewest calls; the usual ones; every budget and every retry used up."""

Consult = Callable[[str, Any, Any], Awaitable[str]]
"""A user's tool by name, given the view and the decision."""


class Stage(Protocol):
    """How one decision is reached, from any number of model calls."""

    async def __call__(self, context: "Context", draft: Proposal, /) -> Proposal | None:
        """The proposal to go on with. None is a failure, which leaves the draft."""


class Script(Protocol):
    """A task's public side under one condition: what the model is told, and what a reply means."""

    condition: Condition
    retries: int

    def request(self, messages: tuple[Message, ...], cue: Cue) -> Request:
        """The request for a decision."""

    def read(self, reply: Reply, view: Any) -> Reading: ...

    def free_text(self, reply: Reply) -> str: ...

    def say(self, name: str, view: Any = None, decision: Any = None, **own: Any) -> str:
        """One of the protocol's templates."""

    def variables(self, view: Any, decision: Any) -> Json:
        """What an instruction may use."""

    def facts(self, view: Any, decision: Any) -> Json:
        """What an expression may use: those, and the decision's fields by their own names."""

    def aid(self, name: str, view: Any, decision: Any) -> str | None:
        """A built-in aid's text, or None if the name is a user's."""

    async def use_tool(self, decision: Any, view: Any, consult: Consult) -> tuple[Any, str]:
        """The view afterwards, and what the model is told."""


class Player(Protocol):
    """The driver, as a task sees it. It is never told what is hidden."""

    stages: list[StageRun]

    async def decide(self, conversation: Conversation) -> tuple[Proposal, list[Proposal]]:
        """The proposal to execute, and the one that each of the last `stages` was given."""

    async def score(self, place: str, content: Request | Work) -> tuple[Reply, bool]:
        """A call for scoring, shared by all that name its place, and whether it is newly made."""

    def record(self) -> Json:
        """The fields that every trajectory has, but for its utility."""

    def number(self, place: str) -> int:
        """A call's number among the episode's calls."""


class Task(Protocol):
    """The units of a block, the play of one, and its score."""

    trajectory_type: type[Trajectory]

    @property
    def cases(self) -> Sequence[Case]: ...

    @property
    def units(self) -> int:
        """How many cases there are."""

    def script(self, slot: Slot) -> Script: ...

    async def play(self, slot: Slot, player: Player) -> Trajectory: ...

    def check(self) -> None:
        """Raise InputError for what a rehearsal would not meet."""

    def rehearsal_case(self, length: Length) -> Case: ...

    def rehearsed(self, request: Request, length: Length, variant: int) -> Reply:
        """A decision for a rehearsal. Different variants disagree."""

    def simulated(self, name: str) -> Callable[[Request, int], Reply]:
        """The simulated agent of that name, from a request and a seed to a reply."""
