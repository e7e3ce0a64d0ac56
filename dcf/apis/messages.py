"""Anthropic's Messages."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from dcf.apis.base import (
    AnsweredCall,
    ConversationApi,
    Destination,
    InvalidRequest,
    ReplyParts,
    check_messages,
    named_event,
)
from dcf.apis.json_values import (
    are_objects,
    as_object,
    at,
    json_object,
    objects,
    text_in,
    without,
    without_none,
)
from dcf.apis.translating import (
    ChatWriter,
    estimated_tokens,
    function_tool,
    packed_signatures,
    text_part,
    with_paragraph,
)
from dcf.episode.messages import Json, Relayed, ToolCall, Translation

# `thinking` and `cache_control` are litellm's additions to the chat format, for Claude elsewhere.
_SAME = ("max_tokens", "temperature", "top_p", "top_k", "thinking")
_HELD_BY_THE_PROVIDER = ("thread", "resumption")
_HAVE_EFFECTS = (*_HELD_BY_THE_PROVIDER, "container", "mcp_servers")
_OBSTACLES = (*_HAVE_EFFECTS, "prefill")
_VERSION = "anthropic-version"
_HANDLED = {
    *_SAME, "model", "messages", "system", "tools", "tool_choice", "stop_sequences", "metadata",
    "output_config", "output_format", _VERSION,
}  # fmt: skip
_TOOL_FIELDS = {"type", "name", "description", "input_schema", "strict", "cache_control"}
_PART_FIELDS = ("type", "text", "source", "tool_name", "cache_control")
_ONE_CALL_AT_A_TIME = "disable_parallel_tool_use"
_ERROR_TYPES = {401: "authentication_error", 404: "not_found_error", 413: "request_too_large"}
_NO_THREADS = (
    "Under `share` or `intervene`, dcf needs the whole conversation in each request. Send it "
    "without `thread`."
)
_STOP_REASONS = {"cut_off": "max_tokens", "refused": "refusal"}
_STREAMED_FIELDS = {"text": ["text"], "thinking": ["thinking", "signature"]}
_ENDING = ("stop_reason", "stop_sequence", "stop_details")


class Messages(ConversationApi):
    path = "messages"
    limit_fields: tuple[str, ...] = ("max_tokens",)
    headers = ("anthropic-beta",)
    version_header = _VERSION

    def check_fields(self, body: Json) -> None:
        check_messages(body)
        if not are_objects(body.get("tools") or []):
            raise InvalidRequest("`tools` must be a list of objects.")

    def as_chat(self, body: Json) -> Translation:
        chat = Translation(without_none({name: body.get(name) for name in _SAME}))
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
        chat.body |= without_none({"reasoning_effort": output.get("effort"), "user": user})
        return chat

    def is_spoken_at(self, destination: Destination) -> bool:
        return destination.provider == "anthropic"

    def translated_for(self, destination: Destination, relayed: Relayed) -> Relayed:
        relayed = super().translated_for(destination, relayed)
        if self.purpose != "reply" or "claude" in destination.model.lower():
            return relayed
        return _without_claudes_fields(relayed, destination)

    def comparable(self, body: Json) -> Json:
        return without(body, _VERSION)

    def branching_error(self, body: Json) -> Json | None:
        if not body.get("thread"):
            return None
        refusal = self.error(400, {"message": _NO_THREADS})
        # On this code, Anthropic's tool runner goes on with whole requests.
        refusal["error"]["details"] = {"error_code": "thread_unsupported_request"}
        return refusal

    def sampled_again(self, body: Json, seed: int) -> Json | None:
        return None if any(map(body.get, _HAVE_EFFECTS)) else body

    def instruct(self, body: Json, text: str) -> None:
        body["system"] = with_paragraph(body.get("system"), text)

    def remove_tool(self, body: Json, name: str) -> None:
        kept: list[Json] = []
        for tool in body["tools"]:
            if str(tool.get("name") or tool.get("type")) != name:
                kept.append(tool)
            elif kept and tool.get("cache_control"):
                # The mark moves up, so that the tools before it are still cached and cost the same.
                kept[-1]["cache_control"] = tool["cache_control"]
        body["tools"] = kept
        if at(body, "tool_choice", "name") == name:
            _choose_tool(body, type="auto")

    def require_tool(self, body: Json, name: str) -> None:
        _choose_tool(body, type="tool", name=name)

    def results(self, body: Json) -> list[Json]:
        blocks = (block for message in body["messages"] for block in objects(message["content"]))
        return [block for block in blocks if block["type"] == "tool_result"]

    def replace_result(self, result: Json, text: str) -> None:
        result["content"] = text
        result.pop("is_error", None)  # The flag is a part of what the tool said.

    def is_response(self, response: Json) -> bool:
        return response.get("type") == "message" or "stop_reason" in response

    def read(self, response: Json) -> ReplyParts:
        blocks = objects(response.get("content"))
        thinking = "".join(text_in(block.get("thinking")) for block in blocks)
        return ReplyParts(text=text_in(blocks), thinking=thinking, calls=self.calls_in(response))

    def calls_in(self, response: Json) -> tuple[ToolCall, ...]:
        return tuple(_call(block) for block in objects(response.get("content")) if _is_call(block))

    def endings(self, response: Json) -> list[Any]:
        return [response.get("stop_reason")]

    def usage(self, response: Json) -> Json:
        usage = dict(super().usage(response))
        for step in objects(usage.get("iterations")):
            # Anthropic bills a compaction, but leaves it out of the totals.
            if step.get("type") == "compaction":
                usage |= {k: n + (usage.get(k) or 0) for k, n in step.items() if type(n) is int}
        # Searches are counted under `server_tool_use`, so where that is missing there were none.
        details = as_object(usage.get("prompt_tokens_details")) | {"web_search_requests": 0}
        if at(usage, "cache_creation", "ephemeral_1h_input_tokens"):
            details["cache_creation_token_details"] = usage["cache_creation"]
        return usage | {"prompt_tokens_details": details}

    def compose(self, body: Json, record: AnsweredCall) -> Json:
        reply = record.reply
        content: list[Json] = []
        if signature := packed_signatures(reply):
            content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})
        if reply.text:
            content.append(text_part(reply.text))
        content += [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": _input(call)}
            for call in reply.tool_calls
        ]
        usual_reason = "tool_use" if reply.tool_calls else "end_turn"
        cached, written = record.cached_tokens or 0, record.cache_write_tokens or 0
        return {
            "id": f"msg_{record.seed}",
            "type": "message",
            "role": "assistant",
            "model": record.served_model or record.model,
            "content": content,
            "stop_reason": _STOP_REASONS.get(reply.finish, usual_reason),
            "stop_sequence": None,
            "usage": {
                "input_tokens": (record.input_tokens or 0) - cached - written,
                "cache_read_input_tokens": cached,
                "cache_creation_input_tokens": written,
                "output_tokens": record.output_tokens or 0,
            },
        }

    def heartbeat(self, headers: Mapping[str, str]) -> str:
        return named_event("ping")

    def events(self, body: Json, response: Json) -> Iterator[str]:
        usage = response.get("usage") or {}
        ending = {name: response.get(name) for name in _ENDING}
        start: Json = {"content": [], "usage": usage | {"output_tokens": 0}}
        yield named_event("message_start", message=response | start | dict.fromkeys(ending))
        for index, block in enumerate(objects(response.get("content"))):
            emptied, deltas = _streamed(block)
            yield named_event("content_block_start", index=index, content_block=block | emptied)
            for delta in deltas:
                yield named_event("content_block_delta", index=index, delta=delta)
            yield named_event("content_block_stop", index=index)
        ending |= without_none({"container": response.get("container")})
        edits = without_none({"context_management": response.get("context_management")})
        yield named_event("message_delta", delta=ending, usage=usage, **edits)
        yield named_event("message_stop")

    def error(self, status: int, details: Json) -> Json:
        message = details["message"]
        if details.get("code") == "context_length_exceeded" and "too long" not in message:
            message = f"prompt is too long: {message}"  # Clients look for these words.
        kind = _ERROR_TYPES.get(status, "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def error_events(self, error: Json) -> list[str]:
        return [named_event("error", error=error["error"])]


class MessagesCount(Messages):
    """The count of the tokens in a Messages request."""

    path = "messages/count_tokens"
    purpose = "count"
    limit_fields = ()

    def compose(self, body: Json, record: AnsweredCall) -> Json:
        return {"input_tokens": estimated_tokens(self.as_chat(body).body)}


def _messages(body: Json, chat: Translation) -> list[Json]:
    written = ChatWriter(chat)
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
    chat.leave_out_the_rest(block, _PART_FIELDS, f"{kind}.")
    part: Json
    match kind, at(source, "type"):
        case "text", _:
            part = text_part(block["text"])
        case "tool_reference", _:
            # It loads a deferred tool. In the chat format every tool is on offer from the start.
            part = text_part(f"The tool {block['tool_name']} is available.")
        case "document", "text":
            part = text_part(block["source"]["data"])
        case "image", "url" | "base64":
            part = {"type": "image_url", "image_url": {"url": _url(block["source"])}}
        case "document", "base64":
            file = {"filename": "document.pdf", "file_data": _url(block["source"])}
            part = {"type": "file", "file": file}
        case _, origin if origin:
            chat.obstacles.append(f"`{kind}` blocks from a {origin}")
            part = {"type": "file"}
        case _:
            chat.obstacles.append(f"`{kind}` blocks")
            part = {"type": kind}
    return part | _cache_mark(block)


def _url(source: Json) -> str:
    return source.get("url") or f"data:{source['media_type']};base64,{source['data']}"


def _cache_mark(block: Json) -> Json:
    return without_none({"cache_control": block.get("cache_control")})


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
    fields = without_none({"tool_choice": "required" if kind == "any" else chosen})
    if choice.get(_ONE_CALL_AT_A_TIME):
        fields["parallel_tool_calls"] = False
    return fields


def _choose_tool(body: Json, **choice: str) -> None:
    kept = {_ONE_CALL_AT_A_TIME: at(body, "tool_choice", _ONE_CALL_AT_A_TIME)}
    body["tool_choice"] = choice | without_none(kept)


def _without_claudes_fields(relayed: Relayed, destination: Destination) -> Relayed:
    """A translated request without the settings that only Claude takes."""
    body, left_out = dict(relayed.body), list(relayed.left_out)

    def unmarked(parts: list[Json]) -> list[Json]:
        left_out.extend("cache_control" for part in parts if "cache_control" in part)
        return [without(part, "cache_control") for part in parts]

    if "tools" in body:
        body["tools"] = unmarked(body["tools"])
    body["messages"] = [
        message | {"content": unmarked(parts)}
        if (parts := objects(message["content"]))
        else message
        for message in body["messages"]
    ]
    if (thinking := body.pop("thinking", None)) and at(thinking, "type") != "disabled":
        effort = body.setdefault("reasoning_effort", _effort(at(thinking, "budget_tokens")))
        left_out.append(f"thinking (sent as reasoning_effort {effort})")
    if destination.provider == "openai" and destination.is_listed and body.pop("top_k", None):
        left_out.append("top_k")
    return replace(relayed, body=body, left_out=tuple(left_out))


def _effort(budget: Any) -> str:
    if not isinstance(budget, int) or 4096 <= budget < 16_384:
        return "medium"
    return "low" if budget < 4096 else "high"


def _is_call(block: Json) -> bool:
    return str(block.get("type")).endswith("tool_use")


def _call(block: Json) -> ToolCall:
    arguments = json.dumps(block.get("input"), ensure_ascii=False)
    return ToolCall(id=str(block.get("id")), name=str(block.get("name")), arguments=arguments)


def _input(call: ToolCall) -> Json:
    """A call's arguments as an object. Any other text is wrapped, for the agent to reject."""
    given = json_object(call.arguments.strip() or "{}")
    return {"INVALID_JSON": call.arguments} if given is None else given


def _streamed(block: Json) -> tuple[Json, list[Json]]:
    """The fields that a block starts without, and the deltas that fill them."""
    if _is_call(block):
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": _call(block).arguments}]
    names = _STREAMED_FIELDS.get(block["type"], [])
    deltas = [{"type": f"{name}_delta", name: block.get(name, "")} for name in names]
    emptied: Json = dict.fromkeys(names, "")
    if block["type"] == "text" and (citations := block.get("citations")):
        emptied["citations"] = []
        deltas = [{"type": "citations_delta", "citation": each} for each in citations] + deltas
    return emptied, deltas
