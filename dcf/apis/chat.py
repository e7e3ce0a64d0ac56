"""OpenAI's chat completions."""

import json
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from dcf.apis.base import (
    RESULT_ROLES,
    AnsweredCall,
    ConversationApi,
    Destination,
    InvalidRequest,
    ReplyParts,
    check_count,
    check_messages,
    event,
    name_of,
)
from dcf.apis.json_values import are_objects, as_object, at, first, objects, text_in, without
from dcf.apis.translating import with_paragraph
from dcf.episode.messages import CHAT, Json, ToolCall, Translation

NEEDED_FIELDS = {
    "n", "tools", "functions", "logprobs", "top_logprobs", "audio", "web_search_options",
}  # fmt: skip
"""The fields without which a reply would lack something that the agent asked for."""
LABEL_FIELDS = {
    "user", "metadata", "store", "safety_identifier", "request_id", "session_id", "trace",
    "prompt_cache_key", "prompt_cache_retention",
}  # fmt: skip
"""The fields that only label a request for its provider."""
_DEFAULTS: Json = {
    "n": 1, "temperature": 1, "top_p": 1, "tool_choice": "auto", "parallel_tool_calls": True,
    "service_tier": "auto", "reasoning_effort": "none", "response_format": {"type": "text"},
    "modalities": ["text"], "seed": None,
}  # fmt: skip
_MOST_CHOICES = 128
_SIGNATURES = ("thinking_blocks", "reasoning_items", "reasoning_details")
_TOOL_LISTS = {"tools": "tool_choice", "functions": "function_call"}
"""Each list of tools, with the setting that chooses from it."""


class Chat(ConversationApi):
    path = CHAT
    limit_fields = ("max_tokens", "max_completion_tokens")

    def check_fields(self, body: Json) -> None:
        check_messages(body)
        lists = (body.get("tools"), *(message.get("tool_calls") for message in body["messages"]))
        if not all(are_objects(each or []) for each in lists):
            raise InvalidRequest("`tools` and `tool_calls` must be lists of objects.")
        check_count(body, "n", _MOST_CHOICES)

    def as_chat(self, body: Json) -> Translation:
        return Translation(body)

    def is_spoken_at(self, destination: Destination) -> bool:
        return destination.is_openai_style and not destination.takes_only_responses

    def sampled_again(self, body: Json, seed: int) -> Json:
        # Under the agent's own seed, the reply would be a copy and no sample.
        return body if body.get("seed") is None else body | {"seed": seed}

    def instruct(self, body: Json, text: str) -> None:
        messages = body["messages"]
        if system := list(takewhile(lambda m: m["role"] in ("system", "developer"), messages)):
            system[-1]["content"] = with_paragraph(system[-1].get("content"), text)
        else:
            messages.insert(0, {"role": "system", "content": text})

    def remove_tool(self, body: Json, name: str) -> None:
        for field, setting in _TOOL_LISTS.items():
            if allowed := at(body.get(setting), "allowed_tools"):
                allowed["tools"] = [t for t in objects(allowed.get("tools")) if name_of(t) != name]
            kept = [tool for tool in objects(body.get(field)) if name_of(tool) != name]
            if not kept or name_of(body.get(setting)) == name or (allowed and not allowed["tools"]):
                body.pop(setting, None)
            if kept:
                body[field] = kept
            else:
                body.pop(field, None)

    def require_tool(self, body: Json, name: str) -> None:
        kinds = {name_of(tool): tool.get("type") for tool in objects(body.get("tools"))}
        if name in kinds:
            kind = kinds[name] or "function"
            body["tool_choice"] = {"type": kind, kind: {"name": name}}
        else:
            body["function_call"] = {"name": name}

    def results(self, body: Json) -> list[Json]:
        return [message for message in body["messages"] if message["role"] in RESULT_ROLES]

    def replace_result(self, result: Json, text: str) -> None:
        result["content"] = text

    def is_response(self, response: Json) -> bool:
        return "choices" in response

    def read(self, response: Json) -> ReplyParts:
        message = as_object(first(response.get("choices")).get("message"))
        calls, special = self.calls_in(response), message.get("provider_specific_fields")
        signatures = {key: message[key] for key in _SIGNATURES if message.get(key)}
        if calls and message.get("reasoning_content") and not signatures:
            # DeepSeek and Kimi refuse a function call that comes back without it.
            signatures["reasoning_content"] = message["reasoning_content"]
        if thought_signatures := at(special, "thought_signatures"):
            signatures["provider_specific_fields"] = {"thought_signatures": thought_signatures}
        refusal = text_in(message.get("refusal") or at(special, "refusal"))
        return ReplyParts(
            text=_answer(message) or refusal,
            thinking=_thinking(message),
            calls=calls,
            signatures=signatures,
            is_refusal=bool(refusal),
        )

    def calls_in(self, response: Json) -> tuple[ToolCall, ...]:
        calls: list[ToolCall] = []
        for choice in objects(response.get("choices")):
            listed = objects(at(choice, "message", "tool_calls"))
            if not listed and name_of(function := at(choice, "message", "function_call")):
                listed = [{"function": function}]
            calls += [_call(entry, number) for number, entry in enumerate(listed)]
        return tuple(calls)

    def endings(self, response: Json) -> list[Any]:
        choice = first(response.get("choices"))
        return [choice.get("finish_reason"), choice.get("native_finish_reason")]

    def compose(self, body: Json, record: AnsweredCall) -> Json:
        message: Json = {"role": "assistant", "content": record.reply.text}
        if calls := record.reply.tool_calls:
            message["tool_calls"] = [
                {
                    "id": c.id,
                    "type": "function",
                    "function": {"name": c.name, "arguments": c.arguments},
                }
                for c in calls
            ]
        read, written = record.input_tokens or 0, record.output_tokens or 0
        return {
            "id": f"chatcmpl-{record.seed}",
            "object": "chat.completion",
            "created": 0,
            "model": record.model,
            "choices": [
                {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
            ],
            "usage": {
                "prompt_tokens": read,
                "completion_tokens": written,
                "total_tokens": read + written,
            },
        }

    def events(self, body: Json, response: Json) -> Iterator[str]:
        head = without(response, "choices", "usage") | {"object": "chat.completion.chunk"}
        for index, choice in enumerate(response.get("choices") or ()):
            delta: Json = {"role": "assistant"} | (choice.get("message") or {})
            if calls := delta.pop("tool_calls", None):
                # Clients stop after one turn if a call has no id.
                delta["tool_calls"] = [
                    {"type": "function", **call, "index": n, "id": call.get("id") or f"call_{n}"}
                    for n, call in enumerate(calls)
                ]
            said = {"index": index, "delta": delta, "logprobs": choice.get("logprobs")}
            ended: Json = {"delta": {}, "finish_reason": choice.get("finish_reason") or "stop"}
            yield event(head | {"choices": [said | {"finish_reason": None}]})
            yield event(head | {"choices": [{"index": index, **ended}]})
        if at(body, "stream_options", "include_usage") and response.get("usage"):
            yield event(head | {"choices": [], "usage": response["usage"]})
        yield "data: [DONE]\n\n"


def is_default(name: str, value: Any) -> bool:
    """Whether a request means the same without this field."""
    return value in (None, _DEFAULTS[name]) if name in _DEFAULTS else not value


def _answer(message: Json) -> str:
    content = message.get("content")
    if isinstance(content, str):
        return content
    return text_in([part for part in objects(content) if not _is_thought(part)])


def _thinking(message: Json) -> str:
    for name in ("reasoning_content", "reasoning", "reasoning_details"):
        if thinking := text_in(message.get(name)):
            return thinking
    thoughts = filter(_is_thought, objects(message.get("content")))
    # A part keeps its words under the name of its type, or else under `text`.
    return "".join(text_in(part.get(part.get("type", "")) or [part]) for part in thoughts)


def _is_thought(part: Json) -> bool:
    return bool(part.get("thought") or re.search("think|reason", str(part.get("type"))))


def _call(entry: Json, number: int) -> ToolCall:
    called = as_object(entry.get("function") or entry.get("custom") or entry)
    given = called.get("input") if called.get("arguments") is None else called["arguments"]
    return ToolCall(
        # Gemini's signature rides inside the id, or beside it, so both are kept as they came.
        id=str(entry.get("id") or f"call_{number}"),
        name=text_in(called.get("name")),
        arguments=json.dumps(given) if isinstance(given, dict | list) else text_in(given),
        signatures={"extra_content": extra} if (extra := entry.get("extra_content")) else {},
    )
