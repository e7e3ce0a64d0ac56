"""OpenAI's Responses."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from dcf.apis.base import Api, are_objects, named_event
from dcf.apis.translating import (
    Transcription,
    estimated_tokens,
    function_tool,
    sealed,
    stated,
    text_part,
)
from dcf.episode.messages import Declined, Json, Relayed, Reply, ToolCall, Translation
from dcf.models.provider.parsing import at, objects
from dcf.models.provider.transport import json_object
from dcf.store.journal import CallRecord

_SAME = ("temperature", "top_p", "service_tier", "user", "safety_identifier", "prompt_cache_key")
_HELD_BY_THE_PROVIDER = ("previous_response_id", "conversation", "prompt")
_HANDLED = {
    *_SAME, "model", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls",
    "max_output_tokens", "reasoning", "text", "include", "truncation",
}  # fmt: skip
_TRANSLATED_ITEMS = {
    "message",
    "reasoning",
    "function_call",
    "custom_tool_call",
    "additional_tools",
}
_TOOL_FIELDS = {"type", "name", "description", "parameters", "strict", "format"}
_USUAL_NAMESPACE = "functions"
_ONE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
"""A custom tool takes free text, and is offered as a function with this schema."""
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


class Responses(Api):
    path = "responses"
    limit_fields: tuple[str, ...] = ("max_output_tokens",)
    headers = ("openai-beta",)

    def problems(self, body: Json) -> Iterator[str]:
        given = body.get("input", [] if any(map(body.get, _HELD_BY_THE_PROVIDER)) else None)
        if not (isinstance(given, str) or are_objects(given)):
            yield "`input` must be a text or a list of objects."
        if not are_objects(body.get("tools") or []):
            yield "`tools` must be a list of objects."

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
        chat.left_out += ["truncation"] if body.get("truncation") == "auto" else []
        chat.body |= {
            "messages": _messages(body, chat),
            "max_tokens": body.get("max_output_tokens"),
            "reasoning_effort": reasoning.get("effort"),
            "verbosity": text.get("verbosity"),
            "response_format": _response_format(text.get("format") or {}),
        }
        if tools := [_tool(name, tool, chat) for name, tool in tools_by_name(body).items()]:
            chat.body |= {
                "tools": tools,
                "tool_choice": _tool_choice(body.get("tool_choice"), chat),
                "parallel_tool_calls": body.get("parallel_tool_calls"),
            }
        chat.body = stated(chat.body)
        return chat

    def compose(self, body: Json, record: CallRecord) -> Json:
        reply = record.reply
        is_filtered = reply.finish == "refused" and not reply.text
        ending = "content_filter" if is_filtered else None
        ending = "max_output_tokens" if reply.finish == "cut_off" else ending
        read, written = record.input_tokens or 0, record.output_tokens or 0
        return {
            "id": f"resp_{record.seed}",
            "object": "response",
            "created_at": int(record.time),
            "model": record.served_model or record.model,
            "status": "incomplete" if ending else "completed",
            "incomplete_details": ending and {"reason": ending},
            "error": None,
            "output": list(_output(reply, tools_by_name(body), record.seed)),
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

    def comparable(self, body: Json) -> Json:
        """An item's id matters only as a reference. The Codex CLI draws the others at random."""

        def unlabelled(item: Json) -> Json:
            is_whole = item.keys() & {"role", "call_id"}
            return {name: item[name] for name in item if not (is_whole and name == "id")}

        items = objects(body.get("input"))
        return body | {"input": list(map(unlabelled, items))} if items else body

    def is_kept(self, body: Json) -> bool:
        return body.get("store") is not False

    def sampled_again(self, body: Json, seed: int) -> Json | None:
        hosted = (tool["type"] == "mcp" for tool in tools_by_name(body).values())
        return None if body.get("conversation") or any(hosted) else body | {"store": False}

    def calls_in(self, response: Json) -> Iterator[ToolCall]:
        return map(_call, filter(_is_call, objects(response.get("output"))))

    def heartbeat(self, headers: Mapping[str, str]) -> str:
        """The Codex CLI does not hear a comment, and OpenAI's SDK takes no event this early."""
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

    def error_events(self, error: Json) -> Iterator[str]:
        """OpenAI's SDKs raise at the first of these, and the Codex CLI reads the second."""
        details = error["error"]
        flat = {name: details[name] for name in ("code", "message", "param")}
        yield named_event("error", sequence_number=0, error=details, **flat)
        failed = {"id": "resp_failed", "status": "failed", "output": [], "error": details}
        yield named_event("response.failed", sequence_number=1, response=failed)


class ResponsesCount(Responses):
    path = "responses/input_tokens"
    purpose = "count"
    limit_fields = ()

    def compose(self, body: Json, record: CallRecord) -> Json:
        count = estimated_tokens(self.as_chat(body).body)
        return {"object": "response.input_tokens", "input_tokens": count}


def _messages(body: Json, chat: Translation) -> list[Json]:
    written, given = Transcription(chat), body.get("input", [])
    if instructions := body.get("instructions"):
        written.say("system", _parts(instructions, chat))
    for item in [{"role": "user", "content": given}] if isinstance(given, str) else given:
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
    return [_part(part, chat) for part in (content if isinstance(content, list) else [content])]


def _part(part: Json, chat: Translation) -> Json:
    kind = part.get("type")
    if kind in ("input_text", "output_text", "text", "refusal"):
        return text_part(part["refusal" if kind == "refusal" else "text"])
    if kind in ("input_image", "computer_screenshot") and part.get("image_url"):
        image = stated({"url": part["image_url"], "detail": part.get("detail")})
        return {"type": "image_url", "image_url": image}
    if kind == "input_file" and part.get("file_data"):
        file = stated({"filename": part.get("filename"), "file_data": part["file_data"]})
        return {"type": "file", "file": file}
    chat.obstacles.append(f"`{kind}` parts of this form")
    # A built-in shell's result has no type.
    return {"type": "file"} if kind else text_part("\n".join(map(str, part.values())))


def tools_by_name(body: Json) -> dict[str, Json]:
    """By their names in the chat format, which has no namespaces."""
    tools = []
    holders = (body, *objects(body.get("input")))
    for tool in (tool for holder in holders for tool in holder.get("tools") or ()):
        is_group = tool.get("type") == "namespace"
        tools += [t | {"namespace": tool["name"]} for t in tool["tools"]] if is_group else [tool]
    return {tool_name(tool): tool for tool in tools}


def tool_name(named: Json) -> str:
    """Of a tool or its call. A built-in tool is named by its type."""
    name = named.get("name") or str(named.get("type")).removesuffix("_call")
    name = name if "name" in named else name.partition("_preview")[0].removesuffix("_use")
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
    return function_tool(tool_name(choice))


def _response_format(form: Json) -> Json | None:
    if form.get("type") != "json_schema":
        return form if form.get("type") == "json_object" else None
    schema = {name: value for name, value in form.items() if name != "type"}
    return {"type": "json_schema", "json_schema": schema}


def _is_call(item: Json) -> bool:
    return str(item.get("type")).endswith("_call")


def _call(item: Json) -> ToolCall:
    given = {"input": item["input"]} if "input" in item else item.get("action") or {}
    given = item.get("arguments", item.get("operation", given))
    arguments = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
    call_id = str(item.get("call_id") or item.get("id"))
    return ToolCall(id=call_id, name=tool_name(item), arguments=arguments)


def _output(reply: Reply, tools: dict[str, Json], seed: int) -> Iterator[Json]:
    if signature := sealed(reply):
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
        item = stated(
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
    begun: Json = _emptied(item) | ({field: []} if field else {})
    begun |= {"status": "in_progress"} if "status" in item else {}
    yield "output_item.added", {"item": begun}
    place = {"item_id": item.get("id")}
    yield from _deltas(item, place)
    for index, part in enumerate(objects(item.get(field))):
        place = place | {index_name: index}
        yield f"{name}.added", place | {"part": _emptied(part)}
        yield from _deltas(part, place)
        yield f"{name}.done", place | {"part": part}
    yield "output_item.done", {"item": item}


def _emptied(whole: Json) -> Json:
    return whole | ({_STREAMED[whole["type"]][0]: ""} if whole["type"] in _STREAMED else {})


def _deltas(whole: Json, place: Json) -> Iterator[_Event]:
    if whole["type"] in _STREAMED:
        field, name = _STREAMED[whole["type"]]
        if name == "output_text":
            place = place | {"logprobs": whole.get("logprobs") or []}
        yield f"{name}.delta", place | {"delta": whole[field]}
        for index, annotation in enumerate(whole.get("annotations") or ()):
            noted = {"annotation_index": index, "annotation": annotation}
            yield "output_text.annotation.added", place | noted
        yield f"{name}.done", place | stated({field: whole[field], "name": whole.get("name")})
