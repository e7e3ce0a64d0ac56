"""The body that a plain request would have had, put together from the events of a stream.

Each function gives None if the stream broke off. The vendors' SDKs are not dependencies, and
litellm's own builder invents a finish reason and usage for a stream that lacks them.
"""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from dcf.apis.json_values import as_object, at, first, json_object, objects, without, without_none
from dcf.apis.translating import as_parts
from dcf.episode.messages import Json

RESPONSE_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_IN_PIECES = {
    "content", "refusal", "reasoning", "reasoning_content", "reasoning_text", "arguments", "input",
    "text", "summary", "thinking",
}  # fmt: skip
"""The texts that come a piece at a time. Servers repeat others, such as a role, in every chunk."""
_REPEATS_THAT_END_OLLAMA = 30


def chat(events: list[Json]) -> Json | None:
    body: Json = {}
    choices: dict[int, Json] = defaultdict(lambda: {"message": {"content": None}})
    for event in events:
        _update(body, without(event, "choices", "obfuscation"))
        for piece in objects(event.get("choices")):
            choice = choices[piece.get("index") or 0]
            _update(choice, without(piece, "delta", "logprobs", "message"))
            _extend(choice, {"message": piece.get("delta"), "logprobs": piece.get("logprobs")})
    if not choices or not all(choice.get("finish_reason") for choice in choices.values()):
        return None
    for choice in choices.values():
        message = choice["message"]
        message["role"] = message.get("role") or "assistant"
        if calls := message.pop("tool_calls", None):
            message |= {"tool_calls": _tool_calls(calls), "content": message["content"] or None}
    return body | {"object": "chat.completion", "choices": [choices[n] for n in sorted(choices)]}


def responses(events: list[Json]) -> Json | None:
    if events[-1].get("type") not in RESPONSE_ENDINGS:
        return None
    response: Json = events[-1]["response"]
    # Some servers do not repeat the items at the end.
    done = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    return response | {"output": response.get("output") or done}


def messages(events: list[Json]) -> Json | None:
    message: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        match event.get("type"):
            case "message_start":
                message = event["message"]
            case "content_block_start":
                block = blocks[event["index"]] = event["content_block"]
                if block["type"] == "fallback":
                    message["model"] = block["to"]["model"]
            case "content_block_delta":
                _add_delta(blocks[event["index"]], event["delta"])
            case "content_block_stop" if event.get("incomplete"):
                message["incomplete_content"] = [_incomplete(blocks.pop(event["index"]))]
            case "message_delta":
                # Its counts are totals, and one that it leaves out stays as it began.
                counts = without_none(as_object(event.get("usage")))
                _update(message, event["delta"] | without(event, "type", "delta", "usage"))
                message["usage"] = counts and as_object(message.get("usage")) | counts
    if not message.get("stop_reason"):
        return None
    for block in blocks.values():
        if text := block.pop("partial_json", ""):
            block["input"] = _tool_input(text, is_cut_off=message["stop_reason"] != "tool_use")
    return message | {"content": [*objects(message.get("content")), *blocks.values()]}


def gemini(events: list[Json]) -> Json | None:
    body: Json = {}
    candidates: dict[int, Json] = defaultdict(dict)
    for event in events:
        _update(body, without(event, "candidates"))
        for piece in objects(event.get("candidates")):
            candidate = candidates[piece.get("index") or 0]
            _update(candidate, without(piece, "content", "logprobsResult", "citationMetadata"))
            lists = {name: piece.get(name) for name in ("logprobsResult", "citationMetadata")}
            _extend(candidate, without_none(lists))
            for part in objects(at(piece, "content", "parts")):
                content = candidate.setdefault("content", {"role": "model", "parts": []})
                _add_gemini_part(content["parts"], part)
    if at(body, "promptFeedback", "blockReason"):
        return body
    if not candidates or not all(each.get("finishReason") for each in candidates.values()):
        return None
    return body | {"candidates": [candidates[n] for n in sorted(candidates)]}


def ollama(events: list[Json]) -> Json | None:
    # Ollama ends without `done` when its model repeats one token, and that is the model's doing.
    last = [at(event, "message", "content") for event in events[-_REPEATS_THAT_END_OLLAMA:]]
    repeats = last[0] and last.count(last[0]) == _REPEATS_THAT_END_OLLAMA
    if not (events[-1].get("done") or repeats):
        return None
    body: Json = {}
    for event in events:
        _extend(body, event)
    return body


def _update(whole: Json, piece: Json) -> None:
    """Take the piece's values, but let no blank one replace what has come."""
    whole.update({name: value for name, value in piece.items() if value or not whole.get(name)})


def _extend(whole: Json, piece: Json) -> None:
    """Add a piece's texts and lists to those that have come, and take its other values."""
    for name, value in piece.items():
        held = whole.get(name)
        if isinstance(value, dict):
            whole[name] = as_object(held)
            _extend(whole[name], value)
        elif isinstance(value, list) or (value and isinstance(held, list)):
            # Mistral streams its thinking as a list of parts, and then its answer as plain text.
            whole[name] = as_parts(held)
            for part in as_parts(value):
                _add_part(whole[name], part)
        elif name in _IN_PIECES and isinstance(value, str) and isinstance(held, str):
            whole[name] += value
        elif value or held is None:
            whole[name] = value


def _add_part(parts: list[Any], part: Any) -> None:
    """Add an entry to a list, or to its last entry where it goes on with that one's text."""
    last, piece = first(parts[-1:]), as_object(part)
    is_text = piece.get("type") and piece.keys() & {*_IN_PIECES, "signature"}
    is_alike = all(last.get(name) == piece.get(name) for name in ("type", "index"))
    if is_text and is_alike and not last.get("signature"):
        _extend(last, piece)
    else:
        parts.append(part)


def _tool_calls(pieces: list[Json]) -> list[Json]:
    calls: list[Json] = []
    latest: dict[int | None, Json] = {}
    for piece in pieces:
        index, name = piece.get("index"), at(piece, "function", "name")
        # Some servers give parallel calls the same index, or none.
        is_another = (
            piece["id"] != at(latest.get(index), "id") if piece.get("id") else index is None
        )
        if index not in latest or (name and is_another):
            latest[index] = {}
            calls.append(latest[index])
        call = latest[index]
        begun = at(call, "function", "name")
        _extend(call, without(piece, "index"))
        if begun and name and name != begun:
            call["function"]["name"] = begun + name
    return calls


def _add_delta(block: Json, delta: Json) -> None:
    match delta["type"]:
        case "citations_delta":
            block["citations"] = [*objects(block.get("citations")), delta["citation"]]
        case "input_json_delta":
            block["partial_json"] = block.get("partial_json", "") + delta["partial_json"]
        case "text_delta" | "thinking_delta":
            _extend(block, without(delta, "type"))
        case _:  # A signature or a compaction comes whole.
            block.update(without(delta, "type"))


def _incomplete(block: Json) -> Json:
    """A block that was cut off, as Anthropic gives it apart from the content."""
    named = {"type": f"incomplete_{block['type']}", "tool_use_id": block.get("id")}
    return without(block, "id", "input", "signature") | without_none(named)


def _tool_input(text: str, is_cut_off: bool) -> Json:
    if (whole := json_object(text)) is not None:
        return whole
    if is_cut_off:
        with suppress(ValueError):
            return as_object(from_json(text, allow_partial=True))
    return {"INVALID_JSON": text}


def _add_gemini_part(parts: list[Json], part: Json) -> None:
    last = first(parts[-1:])
    is_alike = "text" in last and "text" in part and last.get("thought") == part.get("thought")
    if is_alike and "thoughtSignature" not in last:
        _extend(last, part)
    elif part != {"text": ""}:
        parts.append(part)
