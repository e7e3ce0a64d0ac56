"""A condition's agent, and the interventions that change its requests."""

import inspect
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from inspect import Parameter
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue, StringConstraints, TypeAdapter

from dcf.episode.messages import Json
from dcf.files.spec import Count, Integer, Name, Number, OneOrMany, Pattern, Spec
from dcf.process.command import Arguments

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def _patterns(value: Any) -> Any:
    if str(value).lower() in ("false", "true"):
        return () if str(value).lower() == "true" else False
    return [value] if isinstance(value, str) else value


class AgentSettings(Spec):
    """A command that reads the request on standard input, and prints its reply."""

    command: Arguments = ()
    """The command. It runs in the workspace, or else in the protocol's folder, with no shell."""
    preset: str | None = None
    """In place of a command: claude-code, codex, opencode or mini-swe-agent."""
    args: Arguments = ()
    """More arguments for the preset or the command."""
    files: Annotated[tuple[str, ...], OneOrMany] = ()
    """Files, folders or patterns to hash, beside the files that the command names."""
    models: dict[str, str] = {}
    """For a name that the agent asks for, the model that answers. Others get the condition's,
    except for embeddings, whose model must be named here."""
    timeout: Annotated[Number, Field(gt=0)] = 600
    """Seconds for one reply, without its waits for the model."""
    calls: Annotated[Integer, Field(ge=0, le=10_000)] = 50
    """Its budget of model calls for one reply. In a workspace, the default is 200."""
    max_tokens: Count | None = None
    """A length limit for those of its requests that set none."""
    env: Annotated[tuple[str, ...], OneOrMany] = ()
    """Variables to pass on that would be taken away: keys for its own tools, or HOME."""
    volatile: Annotated[tuple[Pattern, ...] | Literal[False], BeforeValidator(_patterns)] = ()
    """More regular expressions for noise in its requests, such as times, or false for none."""

    @property
    def label(self) -> str:
        return f"agent:{shlex.join((self.preset, *self.args) if self.preset else self.command)}"


@dataclass
class AgentRequest(ABC):
    """One request of an agent. Its methods change it in place, in any of the three APIs.

    def shortened(request):
        request.rewrite_results("search", lambda text: text[:500])
    """

    api: str
    """The name of its API: chat/completions, responses or messages."""
    body: Json
    """The request in that API's own format. It may be changed directly."""
    number: int
    """The number of the request in this run of the agent, from 1."""
    offered_before: frozenset[str]
    """The tools that the earlier requests offered."""

    @property
    @abstractmethod
    def tools(self) -> list[str]:
        """The names of the tools on offer."""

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

    def configured(self, code: Callable[..., Any]) -> Callable[[AgentRequest], Any]:
        """The function with its settings bound."""
        # A protocol's values are texts, so each takes the type of its argument or its default.
        parameters = inspect.signature(code, eval_str=True).parameters
        settings = dict(self.settings)
        for name in settings.keys() & parameters.keys():
            kind, default = parameters[name].annotation, parameters[name].default
            if kind is Parameter.empty:
                kind = Any if default in (None, Parameter.empty) else type(default)
            settings[name] = TypeAdapter(kind).validate_python(settings[name])
        return partial(code, **settings)
