"""Anthropic's Messages."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from dcf.apis.base import Api, are_objects, message_problems, named_event
from dcf.apis.translating import (
    Transcription,
    estimated_tokens,
    function_tool,
    sealed,
    stated,
    text_part,
)
from dcf.episode.messages import Json, ToolCall, Translation
from dcf.models.provider.parsing import at, objects
from dcf.models.provider.transport import json_object
from dcf.store.journal import CallRecord

# `thinking` and `cache_control` are litellm's additions to the chat format, for Claude elsewhere.
_SAME = ("max_tokens", "temperature", "top_p", "top_k", "thinking")
_HELD_BY_THE_PROVIDER = ("thread", "resumption")
_OBSTACLES = (*_HELD_BY_THE_PROVIDER, "container", "mcp_servers", "prefill")
_HANDLED = {
    *_SAME, "model", "messages", "system", "tools", "tool_choice", "stop_sequences", "metadata",
    "output_config", "output_format",
}  # fmt: skip
_TOOL_FIELDS = {"type", "name", "description", "input_schema", "strict", "cache_control"}
_ERROR_TYPES = {401: "authentication_error", 404: "not_found_error", 413: "request_too_large"}
_NO_THREADS = (
    "Under `share` or `intervene`, dcf needs the whole conversation in each request. Send it "
    "without `thread`."
)
_ENDING = ("stop_reason", "stop_sequence", "stop_details")


class Messages(Api):
    path = "messages"
    limit_fields: tuple[str, ...] = ("max_tokens",)
    headers = ("anthropic-beta",)

    def problems(self, body: Json) -> Iterator[str]:
        yield from message_problems(body)
        if not are_objects(body.get("tools") or []):
            yield "`tools` must be a list of objects."

    def as_chat(self, body: Json) -> Translation:
        chat = Translation(stated({name: body.get(name) for name in _SAME}))
        chat.leave_out_the_rest(body, _HANDLED)
        chat.obstacles += [f"`{name}`" for name in _OBSTACLES if body.get(name)]
        chat.is_partial = any(map(body.get, _HELD_BY_THE_PROVIDER))
        chat.body["messages"] = _messages(body, chat)
        if tools := [_tool(tool, chat) for tool in body.get("tools") or ()]:
            chat.body |= {"tools": tools, **_tool_choice(body.get("tool_choice") or {})}
        output = body.get("output_config") or {}
        chat.leave_out_the_rest(output, ("effort", "format"), "output_config.")
        if schema := at(output.get("format") or body.get("output_format"), "schema"):
            form = {"name": "response", "schema": schema, "strict": True}
            chat.body["response_format"] = {"type": "json_schema", "json_schema": form}
        if stops := body.get("stop_sequences"):
            chat.body["stop"] = stops
            chat.left_out.append("which stop sequence ended a reply")
        user = at(body, "metadata", "user_id")
        chat.body |= stated({"reasoning_effort": output.get("effort"), "user": user})
        return chat

    def compose(self, body: Json, record: CallRecord) -> Json:
        reply = record.reply
        content: list[Json] = []
        if signature := sealed(reply):
            content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})
        content += [text_part(reply.text)] if reply.text else []
        content += [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": _input(call)}
            for call in reply.tool_calls
        ]
        ending = {"cut_off": "max_tokens", "refused": "refusal"}.get(reply.finish)
        cached, written = record.cached_tokens or 0, record.cache_write_tokens or 0
        return {
            "id": f"msg_{record.seed}",
            "type": "message",
            "role": "assistant",
            "model": record.served_model or record.model,
            "content": content,
            "stop_reason": ending or ("tool_use" if reply.tool_calls else "end_turn"),
            "stop_sequence": None,
            "usage": {
                "input_tokens": (record.input_tokens or 0) - cached - written,
                "cache_read_input_tokens": cached,
                "cache_creation_input_tokens": written,
                "output_tokens": record.output_tokens or 0,
            },
        }

    def unbranchable(self, body: Json) -> Json | None:
        """On this code, Anthropic's tool runner goes on with whole requests."""
        if not body.get("thread"):
            return None
        refusal = self.error(400, {"message": _NO_THREADS})
        refusal["error"]["details"] = {"error_code": "thread_unsupported_request"}
        return refusal

    def sampled_again(self, body: Json, seed: int) -> Json | None:
        has_effects = any(map(body.get, (*_HELD_BY_THE_PROVIDER, "container", "mcp_servers")))
        return None if has_effects else body

    def calls_in(self, response: Json) -> Iterator[ToolCall]:
        return map(_call, filter(_is_call, objects(response.get("content"))))

    def heartbeat(self, headers: Mapping[str, str]) -> str:
        return named_event("ping")

    def events(self, body: Json, response: Json) -> Iterator[str]:
        usage = response.get("usage") or {}
        ending = {name: response.get(name) for name in _ENDING}
        start: Json = {
            "content": [],
            "usage": usage | {"output_tokens": 0},
            **dict.fromkeys(ending),
        }
        yield named_event("message_start", message=response | start)
        for index, block in enumerate(objects(response.get("content"))):
            emptied, deltas = _streamed(block)
            yield named_event("content_block_start", index=index, content_block=block | emptied)
            for delta in deltas:
                yield named_event("content_block_delta", index=index, delta=delta)
            yield named_event("content_block_stop", index=index)
        ending |= stated({"container": response.get("container")})
        edits = stated({"context_management": response.get("context_management")})
        yield named_event("message_delta", delta=ending, usage=usage, **edits)
        yield named_event("message_stop")

    def error(self, status: int, details: Json) -> Json:
        message = details["message"]
        if details.get("code") == "context_length_exceeded" and "too long" not in message:
            message = f"prompt is too long: {message}"  # Clients look for these words.
        kind = _ERROR_TYPES.get(status, "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def error_events(self, error: Json) -> Iterator[str]:
        yield named_event("error", error=error["error"])


class MessagesCount(Messages):
    path = "messages/count_tokens"
    purpose = "count"
    limit_fields = ()

    def compose(self, body: Json, record: CallRecord) -> Json:
        return {"input_tokens": estimated_tokens(self.as_chat(body).body)}


def _messages(body: Json, chat: Translation) -> list[Json]:
    written = Transcription(chat)
    if system := body.get("system"):
        written.say("system", [_part(block, chat) for block in _blocks(system)])
    for message in body["messages"]:
        parts = []
        for block in _blocks(message["content"]):
            if block["type"] in ("thinking", "redacted_thinking"):
                written.think(block.get("signature"))
            elif _is_call(block):
                written.call(_call(block))
            elif block["type"] == "tool_result":
                chat.leave_out_the_rest(block, ("type", "tool_use_id", "content", "cache_control"))
                result = [_part(each, chat) for each in _blocks(block.get("content") or "")]
                result[-1] |= _cache_mark(block)
                written.result(block["tool_use_id"], result)
            else:
                parts.append(_part(block, chat))
        if parts:
            written.say(message["role"], parts)
    if body["messages"][-1]["role"] == "assistant":
        chat.left_out.append("the mark that the last message is to be continued")
    return written.messages()


def _blocks(content: Any) -> list[Json]:
    return [text_part(content)] if isinstance(content, str) else list(content)


def _part(block: Json, chat: Translation) -> Json:
    kind, source = block["type"], block.get("source")
    chat.leave_out_the_rest(block, ("type", "text", "source", "cache_control"), f"{kind}.")
    part: Json
    match kind, at(source, "type"):
        case "text", _:
            part = text_part(block["text"])
        case "document", "text":
            part = text_part(block["source"]["data"])
        case "image", "url" | "base64":
            part = {"type": "image_url", "image_url": {"url": _url(block["source"])}}
        case "document", "base64":
            file = {"filename": "document.pdf", "file_data": _url(block["source"])}
            part = {"type": "file", "file": file}
        case _, origin:
            chat.obstacles.append(f"`{kind}` blocks" + (f" from a {origin}" if origin else ""))
            part = {"type": "file" if origin else kind}
    return part | _cache_mark(block)


def _url(source: Json) -> str:
    return source.get("url") or f"data:{source['media_type']};base64,{source['data']}"


def _cache_mark(block: Json) -> Json:
    return stated({"cache_control": block.get("cache_control")})


def _tool(tool: Json, chat: Translation) -> Json:
    if (kind := tool.get("type") or "custom") != "custom":
        chat.obstacles.append(f"built-in tool `{kind}`")
        chat.built_in.append(tool.get("name") or kind)
    chat.leave_out_the_rest(tool, _TOOL_FIELDS, "tools.")
    described = {"description": tool.get("description"), "parameters": tool.get("input_schema")}
    function = function_tool(tool.get("name") or kind, **described, strict=tool.get("strict"))
    return function | _cache_mark(tool)


def _tool_choice(choice: Json) -> Json:
    kind = choice.get("type")
    chosen = function_tool(choice["name"]) if kind == "tool" else kind
    one_at_a_time = (
        {"parallel_tool_calls": False} if choice.get("disable_parallel_tool_use") else {}
    )
    return stated({"tool_choice": "required" if kind == "any" else chosen}) | one_at_a_time


def _is_call(block: Json) -> bool:
    return str(block.get("type")).endswith("tool_use")


def _call(block: Json) -> ToolCall:
    arguments = json.dumps(block.get("input"), ensure_ascii=False)
    return ToolCall(id=str(block.get("id")), name=str(block.get("name")), arguments=arguments)


def _input(call: ToolCall) -> Json:
    """It must be an object, so arguments that are no JSON are wrapped for the agent to reject."""
    given = json_object(call.arguments.strip() or "{}")
    return {"INVALID_JSON": call.arguments} if given is None else given


def _streamed(block: Json) -> tuple[Json, list[Json]]:
    """The fields that a block starts without, and the deltas that fill them."""
    if _is_call(block):
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": _call(block).arguments}]
    names = {"text": ["text"], "thinking": ["thinking", "signature"]}.get(block["type"], [])
    deltas = [{"type": f"{name}_delta", name: block.get(name, "")} for name in names]
    emptied: Json = dict.fromkeys(names, "")
    if block["type"] == "text" and (citations := block.get("citations")):
        emptied["citations"] = []
        deltas = [{"type": "citations_delta", "citation": each} for each in citations] + deltas
    return emptied, deltas
