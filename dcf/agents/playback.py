"""A journalled reply as the agent's client expects it: whole, or as a stream."""

from collections.abc import Iterator
from typing import Any

from dcf.episode.messages import Json
from dcf.store.records import CallRecord


def response_of(record: CallRecord) -> tuple[int, Any]:
    """The provider's own answer, or one made of the text of a model that has no such thing."""
    if response := record.reply.response:
        return response.status, response.body
    message = {"role": "assistant", "content": record.reply.text}
    read, written = record.input_tokens or 0, record.output_tokens or 0
    return 200, {
        "id": f"chatcmpl-{record.seed}",
        "object": "chat.completion",
        "created": 0,
        "model": record.model,
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        },
    }


def chunks(completion: Json, with_usage: bool) -> Iterator[Json]:
    head = {key: value for key, value in completion.items() if key not in ("choices", "usage")}
    head["object"] = "chat.completion.chunk"
    for index, choice in enumerate(completion.get("choices") or ()):
        delta: Json = {"role": "assistant"} | (choice.get("message") or {})
        if calls := delta.pop("tool_calls", None):
            # Clients stop after one turn if a call has no id.
            delta["tool_calls"] = [
                {"type": "function", **call, "index": n, "id": call.get("id") or f"call_{n}"}
                for n, call in enumerate(calls)
            ]
        said = {"index": index, "delta": delta, "logprobs": choice.get("logprobs")}
        ended: Json = {
            "index": index,
            "delta": {},
            "finish_reason": choice.get("finish_reason") or "stop",
        }
        yield head | {"choices": [said | {"finish_reason": None}]}
        yield head | {"choices": [ended]}
    if with_usage and completion.get("usage"):
        yield head | {"choices": [], "usage": completion["usage"]}
