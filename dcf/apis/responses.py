"""OpenAI's Responses."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from dcf.apis.base import (
    AnsweredCall,
    ConversationApi,
    Destination,
    InvalidRequest,
    ReplyParts,
    named_event,
)
from dcf.apis.json_values import (
    are_objects,
    as_object,
    at,
    first,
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
from dcf.episode.messages import Declined, Json, Relayed, Reply, ToolCall, Translation

_SAME = ("temperature", "top_p", "service_tier", "user", "safety_identifier", "prompt_cache_key")
_HELD_BY_THE_PROVIDER = ("previous_response_id", "conversation", "prompt")
_HANDLED = {
    *_SAME, "model", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls",
    "max_output_tokens", "reasoning", "text", "include", "truncation",
}  # fmt: skip
_TRANSLATED_ITEMS = {
    "message", "reasoning", "function_call", "custom_tool_call", "additional_tools",
}  # fmt: skip
_TOOL_FIELDS = {"type", "name", "description", "parameters", "strict", "format"}
_TEXT_RESULTS = ("function_call_output", "custom_tool_call_output")
_USUAL_NAMESPACE = "functions"
_ONE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
"""The schema under which a custom tool, which takes free text, is offered as a function."""
# For each kind of part or item, its streamed field and the name of its events.
_STREAMED = {
    "output_text": ("text", "output_text"),
    "refusal": ("refusal", "refusal"),
    "summary_text": ("text", "reasoning_summary_text"),
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
}
# For each kind of item, its list of parts, the name of their events, and that of their index.
_PARTS = {
    "message": ("content", "content_part", "content_index"),
    "reasoning": ("summary", "reasoning_summary_part", "summary_index"),
}

_Event = tuple[str, Json]


class Responses(ConversationApi):
    path = "responses"
    limit_fields: tuple[str, ...] = ("max_output_tokens",)
    headers = ("openai-beta",)

    def check_fields(self, body: Json) -> None:
        is_optional = any(map(body.get, _HELD_BY_THE_PROVIDER))
        given = body.get("input", [] if is_optional else None)
        if not (isinstance(given, str) or are_objects(given)):
            raise InvalidRequest("`input` must be a text or a list of objects.")
        if not are_objects(body.get("tools") or []):
            raise InvalidRequest("`tools` must be a list of objects.")

    def relayed(
        self, body: Json, headers: Mapping[str, str], stored: Json, default_limit: int | None
    ) -> Relayed:
        if body.get("background"):
            raise Declined("its reply would not be recorded. Take `background` out of the agent.")
        return super().relayed(body, headers, stored, default_limit)

    def as_chat(self, body: Json) -> Translation:
        chat = Translation({name: body.get(name) for name in _SAME})
        chat.leave_out_the_rest(body, _HANDLED)
        chat.obstacles += [f"`{name}`" for name in _HELD_BY_THE_PROVIDER if body.get(name)]
        chat.is_partial = bool(chat.obstacles)
        reasoning, text = body.get("reasoning") or {}, body.get("text") or {}
        # Whatever thinking the model shows comes back as the summary.
        chat.leave_out_the_rest(reasoning, ("effort", "summary"), "reasoning.")
        chat.leave_out_the_rest(text, ("format", "verbosity"), "text.")
        chat.left_out += sorted(set(body.get("include") or ()) - {"reasoning.encrypted_content"})
        if body.get("truncation") == "auto":
            chat.left_out.append("truncation")
        chat.body |= {
            "messages": _messages(body, chat),
            "max_tokens": body.get("max_output_tokens"),
            "reasoning_effort": reasoning.get("effort"),
            "verbosity": text.get("verbosity"),
            "response_format": _response_format(text.get("format") or {}),
        }
        if tools := [_tool(name, tool, chat) for name, tool in _tools_by_name(body).items()]:
            chat.body |= {
                "tools": tools,
                "tool_choice": _tool_choice(body.get("tool_choice"), chat),
                "parallel_tool_calls": body.get("parallel_tool_calls"),
            }
        chat.body = without_none(chat.body)
        return chat

    def is_spoken_at(self, destination: Destination) -> bool:
        has_responses = destination.is_openai or destination.takes_only_responses
        return destination.is_openai_style and has_responses

    def comparable(self, body: Json) -> Json:
        if not (items := objects(body.get("input"))):
            return body
        # An item's id matters only as a reference. The Codex CLI draws the others at random.
        items = [without(i, "id") if "role" in i or "call_id" in i else i for i in items]
        return body | {"input": items}

    def is_stored_by_provider(self, body: Json) -> bool:
        return body.get("store") is not False

    def sampled_again(self, body: Json, seed: int) -> Json | None:
        has_mcp = any(tool["type"] == "mcp" for tool in _tools_by_name(body).values())
        return None if body.get("conversation") or has_mcp else body | {"store": False}

    def instruct(self, body: Json, text: str) -> None:
        body["instructions"] = with_paragraph(body.get("instructions"), text)

    def remove_tool(self, body: Json, name: str) -> None:
        choice = as_object(body.get("tool_choice"))
        for holder in (body, *objects(body.get("input")), choice):
            if "tools" in holder:
                holder["tools"] = _without_tool(objects(holder["tools"]), name)
        if choice and (_tool_name(choice) == name or choice.get("tools") == []):
            del body["tool_choice"]

    def require_tool(self, body: Json, name: str) -> None:
        tool = _tools_by_name(body)[name]
        fields = ("type", "name", "namespace")
        body["tool_choice"] = {field: tool[field] for field in fields if field in tool}

    def results(self, body: Json) -> list[Json]:
        items = objects(body.get("input"))
        return [item for item in items if str(item.get("type")).endswith("_call_output")]

    def replace_result(self, result: Json, text: str) -> None:
        # Some built-in tools' results, such as a screenshot, cannot be a text.
        if result["type"] in _TEXT_RESULTS or isinstance(result.get("output"), str):
            result["output"] = text

    def is_response(self, response: Json) -> bool:
        return isinstance(response.get("output"), list)

    def read(self, response: Json) -> ReplyParts:
        said, thought, is_refusal = [], [], False
        for item in objects(response["output"]):
            content = item.get("content")
            if item.get("type") == "reasoning" or item.get("phase") == "commentary":
                thought.append(text_in(content) or text_in(item.get("summary")))
            elif refusal := text_in(first(content).get("refusal")):
                said.append(refusal)
                is_refusal = True
            else:
                said.append(text_in(content))
        return ReplyParts(
            text="\n".join(filter(None, said)),
            thinking="\n".join(filter(None, thought)),
            calls=self.calls_in(response),
            is_refusal=is_refusal,
        )

    def calls_in(self, response: Json) -> tuple[ToolCall, ...]:
        return tuple(_call(item) for item in objects(response.get("output")) if _is_call(item))

    def endings(self, response: Json) -> list[Any]:
        status = response.get("status") if "output" in response else None
        return [at(response, "incomplete_details", "reason") or status]

    def usage(self, response: Json) -> Json:
        usage, items = super().usage(response), objects(response.get("output"))
        searches = sum(item.get("type") == "web_search_call" for item in items)
        details = as_object(usage.get("prompt_tokens_details")) | {"web_search_requests": searches}
        written = at(usage, "input_tokens_details", "cache_write_tokens_details")
        if at(written, "ttl_12h_tokens"):
            details["cache_creation_token_details"] = {
                f"ephemeral_{ttl}_input_tokens": written.get(f"ttl_{ttl}_tokens")
                for ttl in ("30m", "12h")
            }
        return usage | {"prompt_tokens_details": details}

    def compose(self, body: Json, record: AnsweredCall) -> Json:
        reply = record.reply
        incomplete = None
        if reply.finish == "cut_off":
            incomplete = {"reason": "max_output_tokens"}
        elif reply.finish == "refused" and not reply.text:
            incomplete = {"reason": "content_filter"}
        read, written = record.input_tokens or 0, record.output_tokens or 0
        return {
            "id": f"resp_{record.seed}",
            "object": "response",
            "created_at": int(record.time),
            "model": record.served_model or record.model,
            "status": "incomplete" if incomplete else "completed",
            "incomplete_details": incomplete,
            "error": None,
            "output": list(_output(reply, _tools_by_name(body), record.seed)),
            "tools": body.get("tools") or [],
            "tool_choice": body.get("tool_choice") or "auto",
            "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
            "store": False,
            "usage": {
                "input_tokens": read,
                "input_tokens_details": {
                    "cached_tokens": record.cached_tokens or 0,
                    "cache_write_tokens": record.cache_write_tokens or 0,
                },
                "output_tokens": written,
                "output_tokens_details": {"reasoning_tokens": record.reasoning_tokens or 0},
                "total_tokens": read + written,
            },
        }

    def heartbeat(self, headers: Mapping[str, str]) -> str:
        # The Codex CLI does not hear a comment, and OpenAI's SDK takes no event this early.
        is_codex = headers.get("originator", "").startswith("codex")
        return named_event("keepalive") if is_codex else super().heartbeat(headers)

    def events(self, body: Json, response: Json) -> Iterator[str]:
        unfinished: Json = dict.fromkeys(("usage", "error", "incomplete_details"))
        begun = {"response": response | unfinished | {"status": "in_progress", "output": []}}
        events: list[_Event] = [("created", begun), ("in_progress", begun)]
        for index, item in enumerate(objects(response.get("output"))):
            events += [(kind, {"output_index": index} | rest) for kind, rest in _item_events(item)]
        events.append((response.get("status") or "completed", {"response": response}))
        for number, (kind, fields) in enumerate(events):
            yield named_event(f"response.{kind}", sequence_number=number, **fields)

    def error_events(self, error: Json) -> list[str]:
        details = error["error"]
        flat = {name: details[name] for name in ("code", "message", "param")}
        failed = {"id": "resp_failed", "status": "failed", "output": [], "error": details}
        # OpenAI's SDKs raise at the first event, and the Codex CLI reads the second.
        return [
            named_event("error", sequence_number=0, error=details, **flat),
            named_event("response.failed", sequence_number=1, response=failed),
        ]


class ResponsesCount(Responses):
    """The count of the tokens in a Responses request."""

    path = "responses/input_tokens"
    purpose = "count"
    limit_fields = ()

    def compose(self, body: Json, record: AnsweredCall) -> Json:
        count = estimated_tokens(self.as_chat(body).body)
        return {"object": "response.input_tokens", "input_tokens": count}


def _messages(body: Json, chat: Translation) -> list[Json]:
    written, given = ChatWriter(chat), body.get("input", [])
    if instructions := body.get("instructions"):
        written.say("system", _parts(instructions, chat))
    items: list[Json] = [{"role": "user", "content": given}] if isinstance(given, str) else given
    for item in items:
        kind = item.get("type") or ("message" if "role" in item else "item_reference")
        if kind == "message":
            role = "system" if item["role"] == "developer" else item["role"]
            written.say(role, _parts(item["content"], chat))
        elif kind == "reasoning":
            written.think(item.get("encrypted_content"))
            chat.is_partial |= not (item.get("encrypted_content") or item.get("content"))
        elif _is_call(item):
            written.call(_call(item))
        elif kind.endswith("_call_output"):
            written.result(item.get("call_id", ""), _parts(item.get("output", ""), chat))
        if kind == "item_reference":
            chat.is_partial = True
            chat.obstacles.append("references to stored items (set `store` to false)")
        elif kind.removesuffix("_output") not in _TRANSLATED_ITEMS:
            chat.obstacles.append(f"`{kind}` items")
    return written.messages()


def _parts(content: Any, chat: Translation) -> list[Json]:
    if isinstance(content, str):
        return [text_part(content)]
    if isinstance(content, list):
        return [_part(part, chat) for part in content]
    return [_part(content, chat)]


def _part(part: Json, chat: Translation) -> Json:
    kind = part.get("type")
    if kind in ("input_text", "output_text", "text"):
        return text_part(part["text"])
    if kind == "refusal":
        return text_part(part["refusal"])
    if kind in ("input_image", "computer_screenshot") and part.get("image_url"):
        image = without_none({"url": part["image_url"], "detail": part.get("detail")})
        return {"type": "image_url", "image_url": image}
    if kind == "input_file" and part.get("file_data"):
        file = without_none({"filename": part.get("filename"), "file_data": part["file_data"]})
        return {"type": "file", "file": file}
    chat.obstacles.append(f"`{kind}` parts of this form")
    # A built-in shell's result has no type.
    return {"type": "file"} if kind else text_part("\n".join(map(str, part.values())))


def _tools_by_name(body: Json) -> dict[str, Json]:
    """A request's tools, by their names in the chat format, which has no namespaces."""
    tools = []
    for holder in (body, *objects(body.get("input"))):
        for tool in holder.get("tools") or ():
            if tool.get("type") == "namespace":
                tools += [member | {"namespace": tool["name"]} for member in tool["tools"]]
            else:
                tools.append(tool)
    return {_tool_name(tool): tool for tool in tools}


def _without_tool(tools: list[Json], name: str) -> list[Json]:
    """The other tools. A namespace goes with its last member."""
    kept = []
    for tool in tools:
        if tool.get("type") == "namespace":
            space = {"namespace": tool["name"]}
            if members := [each for each in tool["tools"] if _tool_name(each | space) != name]:
                kept.append(tool | {"tools": members})
        elif _tool_name(tool) != name:
            kept.append(tool)
    return kept


def _tool_name(named: Json) -> str:
    """The name of a tool, or of a call's tool. A built-in tool is named by its type."""
    name: str = named.get("name") or str(named.get("type")).removesuffix("_call")
    if "name" not in named:
        name = name.partition("_preview")[0].removesuffix("_use")
    space = named.get("namespace") or _USUAL_NAMESPACE
    return name if space == _USUAL_NAMESPACE else f"{space}__{name}"


def _tool(name: str, tool: Json, chat: Translation) -> Json:
    description, parameters = tool.get("description"), tool.get("parameters")
    chat.leave_out_the_rest(tool, {*_TOOL_FIELDS, "namespace"}, "tools.")
    if tool["type"] == "custom":
        parameters = _ONE_TEXT
        if grammar := at(tool, "format", "definition"):
            description = f"{description or ''}\n\n`input` must follow this grammar:\n{grammar}"
            chat.left_out.append(f"the enforcement of {name}'s grammar")
    elif tool["type"] != "function":
        chat.obstacles.append(f"built-in tool `{tool['type']}`")
        chat.built_in.append(name)
    strict = tool.get("strict")
    return function_tool(name, description=description, parameters=parameters, strict=strict)


def _tool_choice(choice: Any, chat: Translation) -> Any:
    if not isinstance(choice, dict):
        return choice
    if choice["type"] not in ("function", "custom"):
        chat.obstacles.append(f"`tool_choice` of the type `{choice['type']}`")
    return function_tool(_tool_name(choice))


def _response_format(form: Json) -> Json | None:
    if form.get("type") != "json_schema":
        return form if form.get("type") == "json_object" else None
    return {"type": "json_schema", "json_schema": without(form, "type")}


def _is_call(item: Json) -> bool:
    return str(item.get("type")).endswith("_call")


def _call(item: Json) -> ToolCall:
    if "arguments" in item:
        given = item["arguments"]
    elif "operation" in item:
        given = item["operation"]
    elif "input" in item:
        given = {"input": item["input"]}
    else:
        given = item.get("action") or {}
    arguments = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
    call_id = str(item.get("call_id") or item.get("id"))
    return ToolCall(id=call_id, name=_tool_name(item), arguments=arguments)


def _output(reply: Reply, tools: dict[str, Json], seed: int) -> Iterator[Json]:
    if signature := packed_signatures(reply):
        summary = [{"type": "summary_text", "text": reply.thinking}] if reply.thinking else []
        thought = {"summary": summary, "encrypted_content": signature}
        yield {"type": "reasoning", "id": f"rs_{seed}", **thought}
    if reply.text or not reply.tool_calls:
        part: Json = {"type": "output_text", "text": reply.text, "annotations": []}
        if reply.finish == "refused" and reply.text:
            part = {"type": "refusal", "refusal": reply.text}
        said = {"role": "assistant", "status": "completed", "content": [part]}
        yield {"type": "message", "id": f"msg_{seed}", **said}
    for number, call in enumerate(reply.tool_calls):
        tool = tools.get(call.name, {"name": call.name})
        item = without_none(
            {"call_id": call.id, "name": tool["name"], "namespace": tool.get("namespace")}
        )
        if tool.get("type") == "custom":
            text = str(at(json_object(call.arguments), "input") or call.arguments)
            item |= {"type": "custom_tool_call", "id": f"ctc_{seed}_{number}", "input": text}
        else:
            item |= {"type": "function_call", "id": f"fc_{seed}_{number}"}
            item["arguments"] = call.arguments
        yield item | {"status": "completed"}


def _item_events(item: Json) -> Iterator[_Event]:
    field, name, index_name = _PARTS.get(item["type"], ("", "", ""))
    begun = _emptied(item)
    if field:
        begun[field] = []
    if "status" in item:
        begun["status"] = "in_progress"
    yield "output_item.added", {"item": begun}
    position = {"item_id": item.get("id")}
    yield from _deltas(item, position)
    for index, part in enumerate(objects(item.get(field))):
        position = position | {index_name: index}
        yield f"{name}.added", position | {"part": _emptied(part)}
        yield from _deltas(part, position)
        yield f"{name}.done", position | {"part": part}
    yield "output_item.done", {"item": item}


def _emptied(whole: Json) -> Json:
    """A copy of an item or a part, as it is before its first delta."""
    if whole["type"] not in _STREAMED:
        return dict(whole)
    field, _ = _STREAMED[whole["type"]]
    return whole | {field: ""}


def _deltas(whole: Json, position: Json) -> Iterator[_Event]:
    if whole["type"] in _STREAMED:
        field, name = _STREAMED[whole["type"]]
        if name == "output_text":
            position = position | {"logprobs": whole.get("logprobs") or []}
        yield f"{name}.delta", position | {"delta": whole[field]}
        for index, annotation in enumerate(whole.get("annotations") or ()):
            noted = {"annotation_index": index, "annotation": annotation}
            yield "output_text.annotation.added", position | noted
        yield (
            f"{name}.done",
            position | without_none({field: whole[field], "name": whole.get("name")}),
        )
