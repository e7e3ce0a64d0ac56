"""OpenAI's chat completions."""

from collections.abc import Iterator

from dcf.apis.base import Api, are_objects, count_problems, event, message_problems
from dcf.episode.messages import CHAT, Json, ToolCall, Translation
from dcf.models.provider.parsing import at, objects
from dcf.store.journal import CallRecord

MAX_CHOICES = 128


class Chat(Api):
    path = CHAT
    limit_fields = ("max_tokens", "max_completion_tokens")

    def problems(self, body: Json) -> Iterator[str]:
        yield from message_problems(body)
        lists = (body.get("tools"), *(m.get("tool_calls") for m in objects(body.get("messages"))))
        if not all(are_objects(each or []) for each in lists):
            yield "`tools` and `tool_calls` must be lists of objects."
        yield from count_problems(body, "n", MAX_CHOICES)

    def as_chat(self, body: Json) -> Translation:
        return Translation(body)

    def compose(self, body: Json, record: CallRecord) -> Json:
        message = {"role": "assistant", "content": record.reply.text}
        read, written = record.input_tokens or 0, record.output_tokens or 0
        return {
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

    def sampled_again(self, body: Json, seed: int) -> Json:
        """Under the agent's own seed, the reply would be a copy and no sample."""
        return body if body.get("seed") is None else body | {"seed": seed}

    def calls_in(self, response: Json) -> Iterator[ToolCall]:
        for choice in objects(response.get("choices")):
            message = choice.get("message")
            for call in objects(at(message, "tool_calls")) + objects(
                [at(message, "function_call")]
            ):
                called = call.get("function") or call.get("custom") or call
                given = at(called, "arguments") or at(called, "input") or ""
                name = str(at(called, "name"))
                yield ToolCall(id=str(call.get("id")), name=name, arguments=str(given))

    def events(self, body: Json, response: Json) -> Iterator[str]:
        head = {key: value for key, value in response.items() if key not in ("choices", "usage")}
        head["object"] = "chat.completion.chunk"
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
