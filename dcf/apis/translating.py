"""The building blocks of translating a request to chat completions, and its reply back.

litellm's own translations are not part of its public interface, and drop fields without a word.
"""

import base64
import json
from contextlib import suppress
from typing import Any

from dcf.apis.json_values import without_none
from dcf.episode.messages import Json, Reply, ToolCall, Translation, message_text
from dcf.files.digest import compact_json

_PACKED = "dcf."
_BYTES_A_TOKEN = 4
_TOKENS_AN_IMAGE = 1500


class ChatWriter:
    """Chat messages, written one part of another API's conversation at a time."""

    def __init__(self, translation: Translation) -> None:
        self._translation = translation
        self._messages: list[Json] = []
        self._call_signatures: Json = {}
        self._attachments: list[Json] = []

    def say(self, role: str, parts: list[Json]) -> None:
        # Many chat templates take one system message, and need a turn's calls in one message.
        if role in ("system", "assistant"):
            self._current(role)["content"] += parts
        else:
            self._add({"role": role, "content": parts})

    def call(self, call: ToolCall) -> None:
        function = {"name": call.name, "arguments": call.arguments}
        signatures = self._call_signatures.get(call.id, {})
        entry = {"id": call.id, "type": "function", "function": function, **signatures}
        self._current("assistant").setdefault("tool_calls", []).append(entry)

    def result(self, call_id: str, parts: list[Json]) -> None:
        # A tool's message holds text alone, so its images follow the results, from the user.
        texts = [part for part in parts if part["type"] == "text"]
        self._attachments += [part for part in parts if part["type"] != "text"]
        self._messages.append({"role": "tool", "tool_call_id": call_id, "content": texts})

    def think(self, signature: Any) -> None:
        """Put back the signatures in a text that `packed_signatures` made."""
        with suppress(ValueError, KeyError, TypeError):
            if isinstance(signature, str) and signature.startswith(_PACKED):
                kept = json.loads(base64.b64decode(signature.removeprefix(_PACKED)))
                self._call_signatures = dict(kept["calls"])
                message = self._current("assistant")
                message |= kept["message"] | message
                return
        self._translation.left_out.append("reasoning that another provider wrote")

    def messages(self) -> list[Json]:
        """The finished messages, with plain text in place of parts that hold nothing else."""
        self._add_attachments()
        for message in self._messages:
            content = _plain(message["content"])
            message["content"] = None if not content and "tool_calls" in message else content
        return self._messages

    def _current(self, role: str) -> Json:
        if not self._messages or self._messages[-1]["role"] != role:
            self._add({"role": role, "content": []})
        return self._messages[-1]

    def _add(self, message: Json) -> None:
        self._add_attachments()
        self._messages.append(message)

    def _add_attachments(self) -> None:
        if self._attachments:
            self._messages.append({"role": "user", "content": self._attachments})
            self._attachments = []


def packed_signatures(reply: Reply) -> str | None:
    """The signatures that a provider must get back, as one text that clients return unread."""
    calls = {call.id: call.signatures for call in reply.tool_calls if call.signatures}
    if not (reply.thinking or reply.signatures or calls):
        return None
    kept = compact_json({"message": reply.signatures, "calls": calls})
    return _PACKED + base64.b64encode(kept.encode()).decode()


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def as_parts(content: Any) -> list[Any]:
    """A content as a list of parts, whether it is one already, a text or nothing."""
    if isinstance(content, list):
        return content
    return [text_part(content)] if content else []


def with_one_system_message(messages: list[Json]) -> list[Json]:
    """The messages with each later system message as the user's words, in the same place."""
    kept: list[Json] = []
    was_system = False
    for message in messages:
        is_system = bool(kept) and message["role"] == "system"
        # Some chat templates also refuse two messages in a row from the user.
        joins = is_system or (was_system and message["role"] == "user")
        if joins and kept[-1]["role"] == "user":
            parts = [*as_parts(kept[-1]["content"]), *as_parts(message["content"])]
            kept[-1] = kept[-1] | {"content": _plain(parts)}
        else:
            kept.append(message | {"role": "user"} if is_system else message)
        was_system = is_system
    return kept


def _plain(parts: list[Json]) -> str | list[Json]:
    """Plain text in place of parts that hold nothing else."""
    if all(part.keys() == {"type", "text"} for part in parts):
        return "\n".join(part["text"] for part in parts)
    return parts


def with_paragraph(content: Any, text: str) -> Any:
    """A text, or a list of parts, with one more paragraph."""
    if isinstance(content, list):
        return [*content, text_part(text)]
    return f"{content}\n\n{text}" if content else text


def function_tool(name: str, **fields: Any) -> Json:
    return {"type": "function", "function": without_none({"name": name, **fields})}


def estimated_tokens(chat: Json) -> int:
    """A rough count, for a model whose provider cannot be asked."""
    texts = [*map(message_text, chat["messages"]), *map(compact_json, chat.get("tools", ()))]
    contents = (m["content"] for m in chat["messages"] if isinstance(m["content"], list))
    images = sum(part["type"] != "text" for content in contents for part in content)
    size = sum(len(text.encode(errors="replace")) for text in texts)
    return 1 + size // _BYTES_A_TOKEN + images * _TOKENS_AN_IMAGE
