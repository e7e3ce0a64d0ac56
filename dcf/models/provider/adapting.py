"""An agent's request as a provider can take it.

One rule serves every route. A setting that the route lacks is left out, and a warning names it.
If the reply would then lack something that the agent asked for, the request is declined.
"""

from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from dcf.episode.messages import CHAT, Declined, Json, Relayed
from dcf.errors import InputError
from dcf.files.digest import compact_json
from dcf.models.provider.access import Access
from dcf.models.provider.library import LibraryTransport, takes_openai_fields
from dcf.models.provider.parsing import at, objects
from dcf.models.provider.prices import listing

_NEEDED = {"n", "tools", "functions", "logprobs", "top_logprobs", "audio", "web_search_options"}
_NOT_PROBED = {"model", "messages", "max_tokens", "max_completion_tokens"}
_PROBED_BY_NAME = {"seed", "tools", "functions"}
_LABELS = {"user", "metadata", "store", "safety_identifier", "request_id", "session_id", "trace"}
_LABELS |= {"prompt_cache_key", "prompt_cache_retention"}
_DEFAULTS: Json = {
    "n": 1, "temperature": 1, "top_p": 1, "tool_choice": "auto", "parallel_tool_calls": True,
    "service_tier": "auto", "reasoning_effort": "none", "response_format": {"type": "text"},
    "modalities": ["text"],
}  # fmt: skip


class Adapter:
    def __init__(self, name: str, access: Access, library: LibraryTransport) -> None:
        self._name = name
        self._provider = access.provider
        self._library = library
        self._listing = listing(name, access.provider)
        host = urlsplit(access.api_base).hostname if access.api_base else "api.openai.com"
        self._is_openai = access.provider == "openai" and host == "api.openai.com"
        self._spoken = self._own_apis(bool(access.api_base))
        self._lacking: dict[str, list[str]] = {}

    def goes_direct(self, relayed: Relayed) -> bool:
        # OpenAI's models differ in which settings they take, and litellm knows how.
        needs_library = relayed.is_translated and self._is_openai
        return relayed.api.partition("/")[0] in self._spoken and not needs_library

    async def adapted(self, relayed: Relayed) -> Relayed:
        if relayed.purpose == "embedding" and self._listing.get("mode") in ("chat", "responses"):
            raise Declined("it is a chat model. Name an embedding model under `agent.models`.")
        if self.goes_direct(relayed):
            return relayed
        relayed = relayed.translated()
        if relayed.api != CHAT:
            return relayed
        body, left_out = relayed.body, list(relayed.left_out)
        if relayed.is_translated and "claude" not in self._name.lower():
            body = self._without_claudes_fields(body, left_out)
        if not self.goes_direct(relayed):
            body = await self._without_lacking(body, left_out)
        return replace(relayed, body=body, left_out=tuple(dict.fromkeys(left_out)))

    def _own_apis(self, has_address: bool) -> set[str]:
        """The first parts of the paths that the server gets untouched."""
        if self._provider == "anthropic":
            return {"messages"}
        if not (self._provider == "openai" or (self._provider == "hosted_vllm" and has_address)):
            return set()
        if self._name.startswith("openai/responses/") or self._listing.get("mode") == "responses":
            return {"responses"}
        return {"chat", "embeddings"} | ({"responses"} if self._is_openai else set())

    def _without_claudes_fields(self, body: Json, left_out: list[str]) -> Json:
        def unmarked(marked: Json) -> Json:
            if "cache_control" in marked:
                left_out.append("cache_control")
            return {name: value for name, value in marked.items() if name != "cache_control"}

        body = body | {"tools": list(map(unmarked, body["tools"]))} if "tools" in body else {**body}
        body["messages"] = [
            message | {"content": list(map(unmarked, parts))}
            if (parts := objects(message["content"]))
            else message
            for message in body["messages"]
        ]
        if (thinking := body.pop("thinking", None)) and at(thinking, "type") != "disabled":
            effort = body.setdefault("reasoning_effort", _effort(at(thinking, "budget_tokens")))
            left_out.append(f"thinking (sent as reasoning_effort {effort})")
        if self._provider == "openai" and self._listing and body.pop("top_k", None):
            left_out.append("top_k")
        return body

    async def _without_lacking(self, body: Json, left_out: list[str]) -> Json:
        names = body.keys() - _NOT_PROBED - _LABELS
        # The effort goes first, since it decides which other settings a route accepts.
        order = sorted(names, key=lambda n: (n != "tools", n != "reasoning_effort", n))
        settings = {name: body[name] for name in order}
        key = compact_json(settings | {n: bool(body[n]) for n in order if n in _PROBED_BY_NAME})
        if key not in self._lacking:
            self._lacking[key] = await self._probe(settings)
        lacking = self._lacking[key]
        if not takes_openai_fields(self._provider):
            lacking = lacking + sorted(_LABELS & body.keys())
        missed = [name for name in lacking if not _is_default(name, body[name])]
        if needed := ", ".join(f"`{name}`" for name in missed if name in _NEEDED):
            raise Declined(
                f"its provider has no {needed}, and the reply would lack what the agent asked "
                "for. Take that out of the agent, or use another model."
            )
        left_out += missed
        return {name: value for name, value in body.items() if name not in lacking}

    async def _probe(self, settings: Json) -> list[str]:
        """The settings that litellm refuses, or that change nothing in the body it would send."""

        async def sent(body: Json) -> Json | None:
            try:
                return await self._library.translate(self._library.arguments_of(body))
            except InputError:
                return None

        kept: Json = {"messages": [{"role": "user", "content": "."}]}
        if not settings or (before := await sent(kept)) is None:
            return []  # If nothing can be sent, the call itself will say why.
        for name, value in settings.items():
            if (after := await sent(kept | {name: value})) not in (None, before):
                kept[name], before = value, after
        return [name for name in settings if name not in kept]


def _is_default(name: str, value: Any) -> bool:
    if name in _DEFAULTS:
        return value in (None, _DEFAULTS[name])
    return value is None if name == "seed" else not value


def _effort(budget: Any) -> str:
    if not isinstance(budget, int):
        return "medium"
    return "low" if budget < 4096 else "medium" if budget < 16_384 else "high"
