"""Reading what a server answered, in any provider's format, and deciding whose doing it was.

litellm blurs how a reply ended and invents usage, so both are taken from the raw body.
"""

import json
import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

from dcf.apis import REPLY_APIS
from dcf.apis.base import ConversationApi, ReplyParts
from dcf.apis.json_values import at, first, text_in
from dcf.apis.responses import Responses
from dcf.episode.messages import CHAT, Json, Reply, Request
from dcf.models.base import Fault, Tokens
from dcf.models.provider import outcomes
from dcf.models.provider.access import Access
from dcf.models.provider.network import RoundTrip, one_line

_LEADING_THOUGHT = re.compile(r"<(think|thinking)>(.*?)</\1>(?=\s*\S)", re.S)

# Gateways mix the formats' names for counts of tokens, so all are looked for in every body.
_TOTALS = (
    ("prompt_tokens", "completion_tokens"),
    ("input_tokens cache_read_input_tokens cache_creation_input_tokens", "output_tokens"),
    ("promptTokenCount toolUsePromptTokenCount", "candidatesTokenCount thoughtsTokenCount"),
    ("inputTokens cacheReadInputTokens cacheWriteInputTokens", "outputTokens"),
    ("prompt_eval_count", "eval_count"),
)
"""The counts that add up to the input, and to the output. A row's first name must be present."""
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

_CURES = {
    "context": "The context overflowed. Raise the server's context length and resume, or start a "
    "new run with a lower sampling.max_tokens.",
    "quota": "The quota or credit is used up. Add credit, or wait until it resets.",
    "too_large": "This one request is larger than the account's rate limit, so waiting cannot "
    "help. Have the limit raised and resume, or start a new run with a shorter prompt or a lower "
    "max_tokens.",
    "key": "The server wants a key. Name its variable with --api-key-env.",
    "model": "The server does not know this model. Check --model, and any --api-base: "
    "that of an OpenAI-style server usually ends in /v1.",
    "account": "The provider has limited or disabled this account. See its console.",
    "signature": "The provider missed a reasoning signature. Please report this to dcf.",
    "request": "The provider refused the request. Change what it names; if that is the schema, "
    "pass --set replies=text.",
}
_OLLAMA_CONTEXT = (
    "The context overflowed. Raise sampling.num_ctx, as in --set sampling.num_ctx=32768, and the "
    "run resumes. For a reviewer it is review.reviewer_sampling.num_ctx."
)
_LONGEST_ERROR = 20_000
_SMALLEST_CONTEXT = 2048
_SLACK = 16
"""The tokens by which a server's count may fall short of the limit that it met."""


@dataclass(frozen=True)
class ProviderAnswer:
    """The body of a 200, as one typed value."""

    parts: ReplyParts
    endings: Sequence[str]
    """Every word that the body gives for why the reply ended, in lower case."""
    error: Any
    tokens: Tokens
    """The counts as they were reported, zeros included."""

    @property
    def is_blank(self) -> bool:
        return not (self.parts.text.strip() or self.parts.calls or self.parts.thinking.strip())


def read_answer(raw: Json, translated: Json) -> ProviderAnswer:
    """Read a raw body. `translated` is litellm's version in the chat format, if it made one."""
    api = next((each for each in REPLY_APIS.values() if each.is_response(raw)), None)
    parts = _parts(api, raw, translated)
    if not parts.thinking and (leading := _LEADING_THOUGHT.match(parts.text)):
        # litellm does this on some routes. Doing it on all keeps their conversations alike.
        parts.thinking, parts.text = leading[2], parts.text[leading.end() :]
    words = ["refusal"] if parts.is_refusal else []
    words += [str(word).lower() for word in _endings(raw or translated) if word]
    usage = api.usage(raw) if api else raw.get("usage")
    return ProviderAnswer(
        parts=parts,
        endings=list(dict.fromkeys(words)),
        error=first(raw.get("choices")).get("error") or raw.get("error"),
        tokens=_tokens(at(usage, "billed_units") or usage or raw.get("usageMetadata") or raw, raw),
    )


def _parts(api: ConversationApi | None, raw: Json, translated: Json) -> ReplyParts:
    if api and (api.path == CHAT or not translated):
        return api.read(raw)
    # The request was in the chat format, so its calls and signatures must be in that too.
    parts = REPLY_APIS[CHAT].read(translated)
    if isinstance(api, Responses):
        # litellm takes commentary for the answer, and loses refusals.
        own = api.read(raw)
        parts.text, parts.thinking = own.text, own.thinking
        parts.is_refusal |= own.is_refusal
    elif "done" in raw:  # Only Ollama has this field.
        parts.text = text_in(at(raw, "message", "content"))
        parts.thinking = text_in(at(raw, "message", "thinking"))
    return parts


def _endings(raw: Json) -> list[Any]:
    words = [word for api in REPLY_APIS.values() for word in api.endings(raw)]
    # The rest are the fields of Gemini, Bedrock, Ollama and Cohere.
    words.append(first(raw.get("candidates") or raw.get("choices")).get("finishReason"))
    words += map(raw.get, ("stopReason", "done_reason", "finish_reason"))
    if at(raw, "promptFeedback", "blockReason"):
        words.append("safety")
    if raw.get("done") is False:
        # Ollama ends this way, with the text so far, when its model repeats one token endlessly.
        words.append("repetition" if at(raw, "message", "content") else "unfinished")
    return words


def _tokens(usage: Any, raw: Json) -> Tokens:
    def counts(names: str) -> list[int]:
        given = [at(usage, *name.split(".")) for name in names.split()]
        return [int(n) for n in given if type(n) in (int, float) and 0 <= n < 1e12]

    def total(names: str) -> int | None:
        return sum(found) if (found := counts(names)) else None

    def part(names: str, whole: int) -> int | None:
        if found := counts(names):
            return min(found[0], whole)
        return 0 if "usageMetadata" in raw else None  # Gemini leaves out a zero.

    for read_names, written_names in _TOTALS:
        if counts(read_names.split()[0]):
            read, written = sum(counts(read_names)), total(written_names)
            # Some servers count thinking in the total alone.
            if (both := total("total_tokens totalTokenCount")) and both >= read:
                written = max(written or 0, both - read)
            cached = part(_CACHED, read)
            return Tokens(
                input_tokens=read,
                output_tokens=written,
                cached_tokens=cached,
                cache_write_tokens=part(_CACHE_WRITE, read - (cached or 0)),
                reasoning_tokens=part(_REASONING, written or 0),
            )
    return Tokens()


class Classifier:
    """Turns one model's answers into replies and faults, by the tables in `outcomes`."""

    def __init__(self, access: Access) -> None:
        self._cures = dict(_CURES)
        self._blamed_on_the_request = {"context", "request"}
        if access.provider == "ollama_chat":
            self._cures["context"] = _OLLAMA_CONTEXT
            self._blamed_on_the_request.remove("context")  # There it is dcf that sets the length.
        if name := access.key_variable:
            self._cures["key"] = f"The key was refused. Check {name}, and what it may use."
        self._counts_tokens = False
        """Whether the server has ever reported any tokens as read."""

    def verdict(self, trip: RoundTrip, answer: ProviderAnswer, request: Request) -> Reply | Fault:
        if trip.error:
            verdict = self._of_error(*trip.error)
            if trip.was_streamed and isinstance(verdict, Fault) and not verdict.cure:
                # The model may have written a part of its reply before the error.
                verdict.maybe_billed = trip.error.status != 429
            return verdict
        if trip.response or trip.translated:
            return self._of_answer(answer, trip, request)
        assert trip.fault
        return trip.fault

    def _of_error(self, status: int, body: str, headers: Mapping[str, str]) -> Reply | Fault:
        try:
            data = json.loads(body)
            body = json.dumps(data, ensure_ascii=False)
        except (ValueError, RecursionError):
            data = None
        outcome = outcomes.of_error(status, body[:_LONGEST_ERROR])
        if outcome == "refused":
            category = _filter_category(data) or at(data, "error", "code")
            return Reply(finish=outcome, filtered=str(category or "content filter"))
        if outcome in ("cut_off", "malformed"):
            return Reply(text=str(at(data, "error", "failed_generation") or ""), finish=outcome)
        return Fault(
            f"HTTP {status}: {one_line(body)}",
            # A gateway that gave up waiting may have left the model running.
            maybe_billed=status in (408, 502, 504, 524) or (outcome == "context" and status == 500),
            throttled=outcome == "throttled",
            retry_after=_retry_after(headers, body),
            cure=self._cures.get(outcome),
            blames_the_request=outcome in self._blamed_on_the_request,
        )

    def _of_answer(
        self, answer: ProviderAnswer, trip: RoundTrip, request: Request
    ) -> Reply | Fault:
        outcome = outcomes.of_ending(*answer.endings)
        if request.relayed and {"pause_turn", "compaction"} & set(answer.endings):
            outcome = "reply"  # The agent goes on from there.
        said = ", ".join(answer.endings)[:80] or "none given"
        if answer.error and outcome in (None, "fault", "reply"):
            return self._of_error_in_a_200(answer.error)
        if request.relayed and request.relayed.purpose != "reply":
            body = trip.translated or trip.response or {}
            if body.get("data") or "input_tokens" in body:
                return Reply()
        if outcome == "cut_off" and _filled_the_context(answer, request):
            outcome, said = "context", f"{said}, short of max_tokens"
        parts = answer.parts
        reply = partial(
            Reply,
            text=parts.text,
            thinking=parts.thinking,
            tool_calls=parts.calls,
            signatures=parts.signatures,
        )
        if outcome in ("cut_off", "malformed"):
            return reply(finish=outcome)
        if outcome == "refused":
            return reply(finish=outcome, filtered=_filter_category(trip.response) or said)
        if outcome not in (None, "reply"):
            return Fault(
                f"HTTP 200, ended by: {said}",
                maybe_billed=True,
                cure=self._cures.get(str(outcome)),
                blames_the_request=outcome in self._blamed_on_the_request,
            )
        # A gateway says `stop` for whatever it does not know, even for its own notices.
        is_known = outcome is not None and all(map(outcomes.of_ending, answer.endings))
        nothing_read = answer.tokens.input_tokens == 0 and (answer.is_blank or self._counts_tokens)
        if (not is_known or nothing_read) and not request.finds_usable(reply()):
            reason = f"HTTP 200 with no usable text (finish reason: {said}): {parts.text}"
            return Fault(one_line(reason).rstrip(": "), maybe_billed=True)
        self._counts_tokens |= bool(answer.tokens.input_tokens)
        return reply(unknown_ending=None if is_known else said)

    def _of_error_in_a_200(self, error: Any) -> Reply | Fault:
        code, body = str(at(error, "code")), json.dumps({"error": error}, ensure_ascii=False)
        has_status = re.fullmatch(r"[45]\d\d", code)
        if not has_status and outcomes.of_error(400, body[:_LONGEST_ERROR]) == "request":
            # Nothing shows that the request was wrong, so it is worth asking again.
            return Fault(f"HTTP 200 with an error: {one_line(str(error))}", maybe_billed=True)
        verdict = self._of_error(int(code) if has_status else 400, body, {})
        if isinstance(verdict, Fault):
            verdict.maybe_billed = True
        return verdict


def _filled_the_context(answer: ProviderAnswer, request: Request) -> bool:
    """Whether a `length` means a full context, as it does where the reply is short of its limit."""
    read, written = answer.tokens.input_tokens, answer.tokens.output_tokens
    if "length" not in answer.endings or not written or not read:
        return False
    total = read + written
    is_round = -total % 1024 <= 2
    # A round count of written tokens is the server's own limit on replies.
    if written + _SLACK >= request.sampling.max_tokens or (written % 1024 == 0 and not is_round):
        return False
    return is_round or total + _SLACK >= min(request.sampling.context, _SMALLEST_CONTEXT)


def _filter_category(value: Any) -> str | None:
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


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    in_body = re.search(r'"retryDelay":\s*"([\d.]+)s"', text)
    value = headers.get("retry-after") or (in_body[1] if in_body else "")
    try:
        seconds = float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except ValueError:
            return None
    return max(0.0, seconds) if math.isfinite(seconds) else None
