"""Changing a request to OpenAI's chat completions."""

from collections.abc import Iterator
from itertools import takewhile

from dcf.agents.editing.base import Editable, extended
from dcf.apis.base import RESULT_ROLES, name_of
from dcf.episode.messages import Json
from dcf.models.provider.parsing import at, objects

_CHOICES = {"tools": "tool_choice", "functions": "function_call"}
"""Each list of tools, with the setting that chooses from it. The second is the older."""


class ChatRequest(Editable):
    def instruct(self, text: str) -> None:
        messages = self.body["messages"]
        if system := list(takewhile(lambda m: m["role"] in ("system", "developer"), messages)):
            system[-1]["content"] = extended(system[-1].get("content"), text)
        else:
            messages.insert(0, {"role": "system", "content": text})

    def _remove(self, name: str) -> None:
        body = self.body
        for field, setting in _CHOICES.items():
            if allowed := at(body.get(setting), "allowed_tools"):
                allowed["tools"] = [t for t in objects(allowed.get("tools")) if name_of(t) != name]
            kept = [tool for tool in objects(body.get(field)) if name_of(tool) != name]
            if not kept or name_of(body.get(setting)) == name or (allowed and not allowed["tools"]):
                body.pop(setting, None)
            if kept:
                body[field] = kept
            else:
                body.pop(field, None)

    def _require(self, name: str) -> None:
        kinds = {name_of(tool): tool.get("type") for tool in objects(self.body.get("tools"))}
        if name in kinds:
            kind = kinds[name] or "function"
            self.body["tool_choice"] = {"type": kind, kind: {"name": name}}
        else:
            self.body["function_call"] = {"name": name}

    def _results(self) -> Iterator[Json]:
        return (message for message in self.body["messages"] if message["role"] in RESULT_ROLES)

    def _replace(self, result: Json, text: str) -> None:
        result["content"] = text
