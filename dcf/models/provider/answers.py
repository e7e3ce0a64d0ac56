"""A 200's body, in any provider's format, as one typed value.

litellm blurs how a reply ended and invents usage, so both are taken from the raw body.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dcf.apis import REPLY_APIS
from dcf.apis.base import ConversationApi, ReplyParts
from dcf.apis.json_values import at, first, text_in
from dcf.apis.responses import Responses
from dcf.episode.messages import CHAT, Json
from dcf.models.base import Tokens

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


@dataclass(frozen=True)
class ProviderAnswer:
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
    """`translated` is litellm's version in the chat format, where it made one."""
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
