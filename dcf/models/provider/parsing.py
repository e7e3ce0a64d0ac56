"""A 200's body, in any provider's format, as one typed value.

litellm blurs how a reply ended and invents usage, so both are taken from the raw body.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from dcf.episode.messages import Json, ToolCall
from dcf.models.base import Tokens

_LEADING_THOUGHT = re.compile(r"<(think|thinking)>(.*?)</\1>(?=\s*\S)", re.S)
_SIGNATURES = ("thinking_blocks", "reasoning_items", "reasoning_details")


@dataclass
class Parsed:
    text: str = ""
    thinking: str = ""
    calls: tuple[ToolCall, ...] = ()
    signatures: Json = field(default_factory=dict)
    endings: tuple[str, ...] = ()
    """Every word that it gives for why it ended, in lower case."""
    error: Any = None
    tokens: Tokens = field(default_factory=Tokens)
    """As reported, zeros included."""

    @property
    def is_blank(self) -> bool:
        return not (self.text.strip() or self.calls or self.thinking.strip())


def parse_response(raw: Json, translated: Json) -> Parsed:
    """`translated` is litellm's version in the chat format, where it made one."""
    choice = first(raw.get("choices"))
    is_chat = "choices" in raw or not raw
    parsed = _chat_message(choice if raw and is_chat else first(translated.get("choices")))
    if "done" in raw:
        parsed.text = _text(at(raw, "message", "content"))
        parsed.thinking = _text(at(raw, "message", "thinking"))
    elif isinstance(raw.get("output"), list):
        _read_output_items(raw["output"], parsed)
    elif raw.get("type") == "message" and not translated:
        _read_content_blocks(objects(raw.get("content")), parsed)
    if not parsed.thinking and (leading := _LEADING_THOUGHT.match(parsed.text)):
        # litellm does this on some routes. Doing it on all keeps their conversations alike.
        parsed.thinking, parsed.text = leading[2], parsed.text[leading.end() :]
    parsed.endings += tuple(str(word).lower() for word in _endings(raw or translated) if word)
    parsed.error = choice.get("error") or raw.get("error")
    parsed.tokens = _usage(raw)
    return parsed


def at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def first(items: Any) -> Json:
    return next(iter(objects(items)), {})


def objects(items: Any) -> list[Json]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _text(value: Any) -> str:
    """A string, or the text in a list of parts."""
    return (
        value if isinstance(value, str) else "".join(_text(p.get("text")) for p in objects(value))
    )


def _is_thought(part: Json) -> bool:
    return bool(part.get("thought") or re.search("think|reason", str(part.get("type"))))


def _chat_message(choice: Json) -> Parsed:
    message = at(choice, "message")
    if not isinstance(message, dict):
        return Parsed()
    content, special = message.get("content"), message.get("provider_specific_fields")
    parts = objects(content)
    parsed = Parsed(
        text=_text([part for part in parts if not _is_thought(part)] if parts else content),
        thinking=_text(message.get("reasoning_content"))
        or _text(message.get("reasoning"))
        or _text(message.get("reasoning_details"))
        or "".join(_text(p.get(p.get("type", "")) or [p]) for p in parts if _is_thought(p)),
        calls=tuple(_call(call, n) for n, call in enumerate(objects(message.get("tool_calls")))),
        signatures={key: message[key] for key in _SIGNATURES if message.get(key)},
    )
    if parsed.calls and message.get("reasoning_content") and not parsed.signatures:
        # DeepSeek and Kimi refuse a function call that comes back without it.
        parsed.signatures["reasoning_content"] = message["reasoning_content"]
    if signatures := at(special, "thought_signatures"):
        parsed.signatures["provider_specific_fields"] = {"thought_signatures": signatures}
    if refusal := _text(message.get("refusal") or at(special, "refusal")):
        parsed.text, parsed.endings = parsed.text or refusal, ("refusal",)
    return parsed


def _call(call: Json, number: int) -> ToolCall:
    given = at(call, "function", "arguments")
    return ToolCall(
        # Gemini's signature rides inside the id, or beside it, so both are kept as they came.
        id=str(call.get("id") or f"call_{number}"),
        name=_text(at(call, "function", "name")),
        arguments=json.dumps(given) if isinstance(given, dict | list) else _text(given),
        signatures={key: call[key] for key in ("extra_content",) if call.get(key)},
    )


def _read_output_items(items: Any, parsed: Parsed) -> None:
    """The Responses API, where litellm takes commentary for the answer and loses refusals."""
    said, thought = [], []
    calls: list[ToolCall] = []
    for item in objects(items):
        if item.get("type") == "reasoning" or item.get("phase") == "commentary":
            thought.append(_text(item.get("content")) or _text(item.get("summary")))
        elif item.get("type") == "function_call":
            calls.append(_call({"id": item.get("call_id"), "function": item}, len(calls)))
        elif refusal := _text(first(item.get("content")).get("refusal")):
            said.append(refusal)
            parsed.endings = ("refusal",)
        else:
            said.append(_text(item.get("content")))
    parsed.text, parsed.thinking = ("\n".join(filter(None, texts)) for texts in (said, thought))
    parsed.calls = tuple(calls)


def _read_content_blocks(blocks: list[Json], parsed: Parsed) -> None:
    parsed.text = _text(blocks)
    parsed.thinking = "".join(_text(block.get("thinking")) for block in blocks)
    parsed.calls = tuple(
        _call({"id": block.get("id"), "function": block | {"arguments": block.get("input")}}, n)
        for n, block in enumerate(blocks)
        if block.get("type") == "tool_use"
    )


def _endings(raw: Json) -> Iterator[Any]:
    choice = first(raw.get("choices") or raw.get("candidates"))
    yield from map(choice.get, ("finish_reason", "native_finish_reason", "finishReason"))
    yield from map(raw.get, ("stop_reason", "stopReason", "done_reason", "finish_reason"))
    yield at(raw, "incomplete_details", "reason") or ("output" in raw and raw.get("status"))
    yield at(raw, "promptFeedback", "blockReason") and "safety"
    if raw.get("done") is False:
        # Ollama ends this way, with the text so far, when its model repeats one token endlessly.
        yield "repetition" if at(raw, "message", "content") else "unfinished"


# Where each format counts what was read, and what was written. The first name is required.
_COUNTS = (
    ("prompt_tokens", "completion_tokens"),
    ("input_tokens cache_read_input_tokens cache_creation_input_tokens", "output_tokens"),
    ("promptTokenCount toolUsePromptTokenCount", "candidatesTokenCount thoughtsTokenCount"),
    ("inputTokens cacheReadInputTokens cacheWriteInputTokens", "outputTokens"),
    ("prompt_eval_count", "eval_count"),
)
# The names of each part, in any format. The first that is present counts.
_CACHED = (
    "prompt_tokens_details.cached_tokens input_tokens_details.cached_tokens "
    "cache_read_input_tokens cachedContentTokenCount cacheReadInputTokens "
    "prompt_cache_hit_tokens cached_tokens"
)
_CACHE_WRITE = (
    "cache_creation_input_tokens cacheWriteInputTokens prompt_tokens_details.cache_write_tokens "
    "input_tokens_details.cache_write_tokens prompt_tokens_details.cache_creation_tokens"
)
_REASONING = (
    "completion_tokens_details.reasoning_tokens output_tokens_details.reasoning_tokens "
    "output_tokens_details.thinking_tokens thoughtsTokenCount reasoning_tokens"
)


def _usage(raw: Json) -> Tokens:
    counts = at(raw, "usage", "billed_units") or raw.get("usage") or raw.get("usageMetadata") or raw
    for step in objects(at(counts, "iterations")):
        # Anthropic bills a compaction, but leaves it out of the totals.
        if step.get("type") == "compaction":
            added = {k: n + (counts.get(k) or 0) for k, n in step.items() if type(n) is int}
            counts = counts | added

    def known(names: str) -> list[int]:
        given = [at(counts, *name.split(".")) for name in names.split()]
        return [int(n) for n in given if type(n) in (int, float) and 0 <= n < 1e12]

    def total(names: str) -> int | None:
        return sum(found) if (found := known(names)) else None

    def part(names: str, whole: int | None) -> int | None:
        count = next(iter(known(names)), 0 if "usageMetadata" in raw else None)
        return count and min(count, whole or 0)

    for read_names, written_names in _COUNTS:
        if total(read_names.split()[0]) is not None:
            read, written = total(read_names) or 0, total(written_names)
            # Some servers count thinking in the total alone, and Gemini leaves out a zero.
            if (both := total("total_tokens totalTokenCount")) and both >= read:
                written = max(written or 0, both - read)
            cached = part(_CACHED, read)
            return Tokens(
                input_tokens=read,
                output_tokens=written,
                cached_tokens=cached,
                cache_write_tokens=part(_CACHE_WRITE, read - (cached or 0)),
                reasoning_tokens=part(_REASONING, written),
            )
    return Tokens()


def chat_usage(raw: Json) -> Json:
    """The usage in a Messages or Responses body, with what bears on the price in chat's terms."""
    usage = first([raw.get("usage")])
    searches = sum(item.get("type") == "web_search_call" for item in objects(raw.get("output")))
    details: Json = {"web_search_requests": searches}
    if at(usage, "cache_creation", "ephemeral_1h_input_tokens"):
        details["cache_creation_token_details"] = usage["cache_creation"]
    return usage | {"prompt_tokens_details": details}


def filter_category(value: Any) -> str | None:
    """What a content filter objected to, wherever its provider puts that."""
    return ", ".join(dict.fromkeys(_categories(value, "")))[:200] or None


def _categories(value: Any, name: str) -> Iterator[str]:
    if name == "reasons" and isinstance(value, list):
        yield from map(str, value)
    elif isinstance(value, list):
        for item in value:
            yield from _categories(item, name)
    elif isinstance(value, dict):
        if value.get("filtered") or value.get("blocked") or value.get("action") == "BLOCKED":
            yield str(value.get("category") or value.get("name") or value.get("type") or name)
        for key, item in value.items():
            if item and (key == "blockReason" or (name, key) == ("stop_details", "category")):
                yield str(item)
            yield from _categories(item, key)
