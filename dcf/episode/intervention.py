"""An intervention changes an agent's requests on their way to the model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from pydantic import JsonValue, StringConstraints

from dcf.episode.messages import Json
from dcf.files.spec import Name, Spec

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


@dataclass
class AgentRequest(ABC):
    """One request of an agent. Its methods change it in place, in any of the three APIs.

    def shortened(request):
        request.rewrite_results("search", lambda text: text[:500])
    """

    api: str
    """chat/completions, responses or messages."""
    body: Json
    """The request in that API's own format. It may be changed directly."""
    number: int
    """Its place among the requests of this run of the agent, from 1."""
    offered_before: frozenset[str]
    """The tools that the earlier ones offered."""

    @property
    @abstractmethod
    def tools(self) -> list[str]:
        """The names of those on offer."""

    @abstractmethod
    def instruct(self, text: str) -> None:
        """Add a paragraph to the end of the system prompt."""

    @abstractmethod
    def remove_tool(self, name: str) -> None:
        """Take the tool off the list, if it is there."""

    @abstractmethod
    def require_tool(self, name: str) -> None:
        """Make the model call the tool, if it is on offer."""

    @abstractmethod
    def rewrite_results(self, tool: str, rewrite: Callable[[str], str]) -> None:
        """Replace each result of the tool with what `rewrite` makes of its text."""


class Intervention(Spec):
    @abstractmethod
    def __call__(self, request: AgentRequest) -> None: ...


class ToolIntervention(Intervention):
    tool: Text
    """Its name, as the analysis lists it."""


class OwnIntervention(Spec):
    """A function of a request, named under `extensions`."""

    name: Name
    settings: dict[str, JsonValue] = {}
    """Its further arguments."""
