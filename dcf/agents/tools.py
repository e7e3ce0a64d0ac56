"""The tools and the results in a request, once it is in the chat format."""

from collections.abc import Iterator, Mapping
from typing import Any

from dcf.episode.messages import Json
from dcf.models.provider.parsing import at, objects

RESULT_ROLES = ("tool", "function")


def name_of(entry: Any) -> str | None:
    """Of a tool, of a call, or of the choice of a tool."""
    name = at(entry, "function", "name") or at(entry, "custom", "name") or at(entry, "name")
    return str(name) if name else None


def tools_in(chat: Json) -> Iterator[str]:
    return filter(None, map(name_of, objects(chat.get("tools")) + objects(chat.get("functions"))))


def results_in(chat: Json, called: Mapping[str, str]) -> Iterator[tuple[str | None, Json]]:
    """Each result's message, with the name of its tool.

    `called` names calls by id, for a conversation whose earlier turns the provider holds.
    """
    # Some servers give every call the same id, so a result answers the first one still open.
    open_calls: list[Json] = []
    for message in chat["messages"]:
        open_calls = objects(message.get("tool_calls")) or open_calls
        if message["role"] in RESULT_ROLES:
            answered = message.get("tool_call_id")
            call = next((each for each in open_calls if each.get("id") == answered), None)
            open_calls = [each for each in open_calls if each is not call]
            yield name_of(call) or name_of(message) or called.get(str(answered)), message
