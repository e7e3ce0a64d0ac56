"""Reading a completion. litellm blurs how it ended and invents usage, so the raw reply rules."""

from typing import Any

from dcf.agent.messages import Json, Reply, ToolCall
from dcf.files.text import well_formed
from dcf.models.base import Fault
from dcf.models.secrets import scrubbed, scrubbed_json

_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "repetition"}
_MALFORMED = {"malformed_function_call", "malformed_response", "unexpected_tool_call"}
_BROKEN = {
    "error",
    "abort",
    "load",
    "unload",
    "failed",
    "unfinished",
    "network_error",
    "insufficient_system_resource",
}
_CARRIED = ("thinking_blocks", "reasoning_items")


def native_finish(raw: Json) -> str:
    """Why the reply ended, in the provider's own word."""
    first = _first(raw.get("choices") or raw.get("candidates"))
    if raw.get("done") is False:
        # Ollama ends this way, with the text so far, when its model repeats one token endlessly.
        return "repetition" if (raw.get("message") or {}).get("content") else "unfinished"
    word = (
        first.get("finish_reason")
        or first.get("finishReason")
        or raw.get("stop_reason")
        or raw.get("done_reason")
        or (raw.get("incomplete_details") or {}).get("reason")
        or raw.get("status")
    )
    return str(word or "").lower()


def reply_despite_error(raw: Json) -> Reply | None:
    """litellm raises on some 200s that are the model's own doing."""
    finish = native_finish(raw)
    if finish in _MALFORMED:
        return Reply(finish="malformed")
    if finish in _CUT_OFF:
        return Reply(finish="cut_off")
    if refusal := _bridged_refusal(raw):
        return Reply(text=_clean(refusal), finish="refused")
    if finish == "content_filter":
        return Reply(finish="refused")
    if finish == "completed" and all(
        item.get("type") == "reasoning" for item in raw.get("output") or ()
    ):
        return Reply()
    return None


def read_response(response: Any, raw: Json) -> Reply:
    native = native_finish(raw)
    first = _first(raw.get("choices") or raw.get("candidates"))
    if (
        not response.choices
        or native in _BROKEN
        or first.get("error")
        or (raw.get("error") and not native)
    ):
        raise Fault(
            f"HTTP 200 with no completion ({native or 'no choices, or an error'})",
            maybe_billed=True,
        )
    if native == "missing_thought_signature":
        cure = "The provider missed a reasoning signature. Please report this to dcf."
        raise Fault("MISSING_THOUGHT_SIGNATURE", maybe_billed=True, cure=cure)
    choice = response.choices[0]
    message = choice.message.model_dump(exclude_none=True)
    special = message.get("provider_specific_fields") or {}
    refusal = message.get("refusal") or special.get("refusal") or _bridged_refusal(raw)
    finish: Any = "stop"
    if native in _MALFORMED:
        finish = "malformed"
    elif refusal or choice.finish_reason == "content_filter":
        finish = "refused"
    elif native in _CUT_OFF or choice.finish_reason == "length":
        finish = "cut_off"
    carried = {key: message[key] for key in _CARRIED if message.get(key)}
    if signatures := special.get("thought_signatures"):
        carried["provider_specific_fields"] = {"thought_signatures": signatures}
    calls = tuple(
        # Gemini's signature rides inside the id, so ids are kept as they came.
        ToolCall(
            id=call["id"],
            name=_clean(call["function"].get("name")),
            arguments=_clean(call["function"].get("arguments")),
        )
        for call in message.get("tool_calls") or ()
    )
    text = _clean(message.get("content") or refusal)
    if first and not (native or text or calls):
        raise Fault("HTTP 200 with neither a reply nor a reason for ending", maybe_billed=True)
    return Reply(text=text, tool_calls=calls, finish=finish, carried=scrubbed_json(carried))


def usage(response: Any, raw: Json) -> tuple[int | None, int | None]:
    """Input and output tokens, if the provider really reported them."""
    if response is None and "input_tokens" in (counts := raw.get("usage") or {}):
        return counts["input_tokens"], counts.get("output_tokens")
    if response is None:
        counts = raw.get("usageMetadata") or {}
        written = counts.get("candidatesTokenCount", 0) + counts.get("thoughtsTokenCount", 0)
        return (
            (counts["promptTokenCount"], written) if "promptTokenCount" in counts else (None, None)
        )
    reported = not raw or raw.get("usage") or raw.get("usageMetadata") or "prompt_eval_count" in raw
    counted = getattr(response, "usage", None)
    if not (reported and counted and counted.prompt_tokens):
        return None, None
    # Some OpenAI-compatible servers count thinking in the total alone.
    total = (raw.get("usage") or {}).get("total_tokens") or 0
    return counted.prompt_tokens, max(counted.completion_tokens, total - counted.prompt_tokens)


def _clean(text: object) -> str:
    return scrubbed(well_formed(str(text or "")))


def _first(items: Any) -> Json:
    return items[0] if isinstance(items, list) and items and isinstance(items[0], dict) else {}


def _bridged_refusal(raw: Json) -> str | None:
    """On the Responses API litellm loses a refusal's text."""
    outputs = raw.get("output")
    parts = [_first(item.get("content")) for item in outputs] if isinstance(outputs, list) else []
    return next((part["refusal"] for part in parts if part.get("refusal")), None)
