"""A call with its place, and where its reply comes from."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from dcf.episode.messages import Json, Reply, Request

T = TypeVar("T")

DRAFT = "draft"


@dataclass(frozen=True)
class Work:
    """A run of a user's code. Its result is journalled like a reply, so readers need no code."""

    extension: str
    given: Json
    run: Callable[[Any, float | None], Awaitable[Reply]]
    """Takes the loaded extension and its time limit."""
    budget: int = 0
    models: tuple[str, ...] = ()
    decides: bool = False

    def as_json(self) -> Json:
        return self.given


@dataclass(frozen=True)
class Call:
    place: str
    """It comes from the call's position in the program, never from the order in which calls end."""
    seed: int
    model: str
    role: str
    content: Request | Work


class Source(Protocol):
    """Live, stored or rehearsed. Running, resuming, verifying and dry runs differ only in this."""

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
