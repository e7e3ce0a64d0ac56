"""Changing a request to Anthropic's Messages."""

from collections.abc import Iterator

from dcf.agents.editing.base import Editable, extended
from dcf.apis.translating import stated
from dcf.episode.messages import Json
from dcf.models.provider.parsing import at, objects


class MessagesRequest(Editable):
    def instruct(self, text: str) -> None:
        self.body["system"] = extended(self.body.get("system"), text)

    def _remove(self, name: str) -> None:
        kept: list[Json] = []
        for tool in self.body["tools"]:
            if _name(tool) != name:
                kept.append(tool)
            elif kept and tool.get("cache_control"):
                # Or the condition would also pay more for the tools before it.
                kept[-1]["cache_control"] = tool["cache_control"]
        self.body["tools"] = kept
        if at(self.body, "tool_choice", "name") == name:
            self._choose(type="auto")

    def _require(self, name: str) -> None:
        self._choose(type="tool", name=name)

    def _choose(self, **choice: str) -> None:
        setting = "disable_parallel_tool_use"
        self.body["tool_choice"] = choice | stated({setting: at(self.body, "tool_choice", setting)})

    def _results(self) -> Iterator[Json]:
        blocks = (block for m in self.body["messages"] for block in objects(m["content"]))
        return (block for block in blocks if block["type"] == "tool_result")

    def _replace(self, result: Json, text: str) -> None:
        result["content"] = text
        result.pop("is_error", None)  # It is a part of what the tool said.


def _name(tool: Json) -> str:
    return str(tool.get("name") or tool.get("type"))
