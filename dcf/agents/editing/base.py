"""What changing a request has in common, whichever its API."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from dcf.apis import APIS
from dcf.apis.base import results_in, tools_in
from dcf.apis.translating import text_part
from dcf.episode.intervention import AgentRequest
from dcf.episode.messages import Json, message_text

_NEED_TOOLS = ("tools", "tool_choice", "parallel_tool_calls")


@dataclass
class Editable(AgentRequest):
    called: Mapping[str, str]
    """The tool of each call in the earlier replies, by the call's id."""
    required: str | None = None
    """The tool that an intervention has told the model to call."""

    @property
    def tools(self) -> list[str]:
        return list(tools_in(self._chat))

    def remove_tool(self, name: str) -> None:
        if name not in self.tools:
            return
        self._remove(name)
        # Providers refuse an empty list, and settings that need a tool.
        for field in () if self.tools else _NEED_TOOLS:
            self.body.pop(field, None)

    def require_tool(self, name: str) -> None:
        if name in self.tools:
            self._require(name)
            self.required = name

    def rewrite_results(self, tool: str, rewrite: Callable[[str], str]) -> None:
        found = list(results_in(self._chat, self.called))
        for (name, message), result in zip(found, self._results(), strict=True):
            if name != tool:
                continue
            if not isinstance(text := rewrite(message_text(message)), str):
                raise TypeError(f"a result must become text, not {type(text).__name__}")
            self._replace(result, text)

    @property
    def _chat(self) -> Json:
        return APIS[self.api].as_chat(self.body).body

    @abstractmethod
    def _remove(self, name: str) -> None:
        """Any choice of that tool goes too."""

    @abstractmethod
    def _require(self, name: str) -> None: ...

    @abstractmethod
    def _results(self) -> Iterator[Json]:
        """The part of the body that holds each tool's result, in order."""

    @abstractmethod
    def _replace(self, result: Json, text: str) -> None: ...


def extended(content: Any, text: str) -> Any:
    """A text, or a list of parts, with one more paragraph."""
    if isinstance(content, list):
        return [*content, text_part(text)]
    return f"{content}\n\n{text}" if content else text
