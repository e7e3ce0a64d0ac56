"""Changing a request to OpenAI's Responses."""

from collections.abc import Iterator

from dcf.agents.editing.base import Editable, extended
from dcf.apis.responses import tool_name, tools_by_name
from dcf.episode.messages import Json
from dcf.models.provider.parsing import objects

_TAKE_TEXT = ("function_call_output", "custom_tool_call_output")


class ResponsesRequest(Editable):
    def instruct(self, text: str) -> None:
        self.body["instructions"] = extended(self.body.get("instructions"), text)

    def _remove(self, name: str) -> None:
        choice, items = self.body.get("tool_choice"), objects(self.body.get("input"))
        for holder in (self.body, *items, *objects([choice])):
            if "tools" in holder:
                holder["tools"] = list(_without(name, objects(holder["tools"])))
        if isinstance(choice, dict) and (tool_name(choice) == name or choice.get("tools") == []):
            del self.body["tool_choice"]

    def _require(self, name: str) -> None:
        tool = tools_by_name(self.body)[name]
        self.body["tool_choice"] = {
            field: tool[field] for field in ("type", "name", "namespace") if field in tool
        }

    def _results(self) -> Iterator[Json]:
        items = objects(self.body.get("input"))
        return (item for item in items if str(item.get("type")).endswith("_call_output"))

    def _replace(self, result: Json, text: str) -> None:
        """Some built-in tools' results, such as a screenshot, cannot be a text."""
        if result["type"] in _TAKE_TEXT or isinstance(result.get("output"), str):
            result["output"] = text


def _without(name: str, tools: list[Json], group: Json | None = None) -> Iterator[Json]:
    for tool in tools:
        if tool.get("type") != "namespace":
            if tool_name(tool | ({"namespace": group["name"]} if group else {})) != name:
                yield tool
        elif kept := list(_without(name, tool["tools"], tool)):
            yield tool | {"tools": kept}
