"""What one call cost, and the most that it could, with its service tier and fees."""

import math
import re
from typing import Any

from dcf.apis.json_values import as_object, at, objects
from dcf.episode.messages import Json, Translation
from dcf.files.digest import compact_json
from dcf.models.base import Price, Tokens, Unbounded
from dcf.models.provider.library import listed_cost
from dcf.models.provider.prices import listed_price, listing, with_cache_rates

_TOKENS_ADDED_BY_PROVIDERS = 1000
_SHORTEST_LONG_PROMPT = 30_000
_USUAL_TIERS = {"auto", "default", "standard", "standard_only", "on_demand", "unspecified"}
_DEARER_TIERS = ("priority", "ultrafast")
_TOKENS_FOR_A_BUILT_IN_TOOL = 5000
_TOKENS_FOR_AN_IMAGE = 50_000
"""The most that any listed model counts for an image: gpt-4o-mini, for a large one."""
_SEARCH_FIELDS = ("web_search_options", "search_parameters", "enable_search", "plugins")
_SEARCHES_ONCE = re.compile(r"\bsonar\b(?!.*(deep-research|chat))|-search-(preview|api)|:online$")
_SEARCHES_FREELY = re.compile(r"-search$|deep-research|/compound")
_OWN_TOOLS = {"function", "custom", "namespace", "functionDeclarations", "function_declarations"}
_RUN_BY_THE_AGENT = re.compile(
    r"(bash|text_editor|memory)_\d+|computer.*|local_shell|apply_patch|tool_search"
)


class Tariff:
    """One model's prices. `fields` are those that an agent or `sampling.extra` put in a request."""

    def __init__(self, model: str, provider: str, given: Price | None) -> None:
        self._model = model.replace("/responses/", "/", 1)  # litellm has no price under that name.
        self._entry = listing(model, provider)
        self._is_given = given is not None
        self.price = with_cache_rates(given, model) if given else listed_price(self._entry)
        # An account's own default tier shows only in its replies.
        self._tiers_served: set[str] = set()

    def most_usd(
        self, fields: Json, prompt_bytes: int, limit: int | None, chat: Translation
    ) -> float | Unbounded:
        """The most that a call could cost. `chat` is its request in the chat format."""
        if (price := self.price) is None:
            return Unbounded("the model has no price. Give one with --price")
        if (fee := self.fee(fields, {})) is None:
            return Unbounded("the provider's searches or tools have fees with no known limit")
        if _compacts(fields) and (price.input or price.output):
            return Unbounded("the provider may compact the conversation, which has no known limit")
        if not self._is_given:
            tiers = set(self._tiers_served)
            if asked := _tier(fields):
                tiers.add(asked)
            if unlisted := sorted(tier for tier in tiers if not self._lists(tier)):
                return Unbounded(
                    f"the service tier '{unlisted[0]}' has no listed price. Give it with --price"
                )
            price = self._highest(fields, tiers)
        limit = self._entry.get("max_output_tokens") if limit is None else limit
        if limit is None and price.output:
            return Unbounded(
                "the agent's request sets no max_tokens and the model has no listed limit. Set it "
                "in the agent, or start a run with `agent: {max_tokens: N}`"
            )
        read = self._most_read(fields, prompt_bytes, chat)
        if read is None and price.input:
            return Unbounded(
                "the agent's request holds a file or refers to stored turns, and the model has "
                "no listed context length"
            )
        # The rejected part of a prediction is billed as output.
        predicted = len(compact_json(fields["prediction"])) if "prediction" in fields else 0
        choices = max([1, *(n for n in map(fields.get, ("n", "best_of")) if type(n) is int)])
        written = choices * ((limit or 0) + predicted)
        input_rate = max(price.input, price.cached or 0, price.cache_write or 0)
        return fee + ((read or 0) * input_rate + written * price.output) / 1e6

    def fee(self, fields: Json, usage: Any) -> float | None:
        """What is charged beside the tokens, or None if that is unknown."""
        if self.price and not (self.price.input or self.price.output):
            return 0.0
        if flat := self._entry.get("input_cost_per_request"):
            return float(flat)
        if fields.get("fallbacks"):  # Another model may answer, at its own price.
            return None
        hosted = {kind for kind in _built_in_tools(fields) if not _RUN_BY_THE_AGENT.fullmatch(kind)}
        searches = at(usage, "server_tool_use", "web_search_requests")
        searches = searches or at(usage, "prompt_tokens_details", "web_search_requests")
        is_asked = any(fields.get(name) not in (None, False, []) for name in _SEARCH_FIELDS)
        once = _SEARCHES_ONCE.search(self._model)
        freely = self._entry and _SEARCHES_FREELY.search(self._model)
        if not (hosted or searches or is_asked or once or freely):
            return 0.0
        usual = "low" if self._model.startswith("perplexity/") else "medium"
        size = at(fields, "web_search_options", "search_context_size") or usual
        each = at(self._entry, "search_context_cost_per_query", f"search_context_size_{size}")
        count = 1 if once else searches
        are_searches = all("search" in kind.lower() and kind != "file_search" for kind in hosted)
        if each is None or type(count) is not int or not are_searches:
            return None
        return float(each * count)

    def of_tokens(self, tokens: Tokens, fields: Json, response: Json) -> float | None:
        """What a call's tokens cost, or None if unknown. `response` is in the chat format."""
        if not self.price:
            return None
        if self._is_given:
            return self.price.of_tokens(tokens)
        usage = as_object(response.get("usage"))
        if tier := _tier(response, usage, fields):
            self._tiers_served.add(tier)
            if not self._lists(tier):
                return None
        if tokens.input_tokens is None or tokens.output_tokens is None:
            return None
        is_plain = not (tier or _has_other_rates(usage) or self._multipliers(fields))
        if is_plain and tokens.input_tokens <= _SHORTEST_LONG_PROMPT:
            # Asking litellm takes a fifth of a call's time.
            return self.price.of_tokens(tokens)
        listed = listed_cost(self._model, _for_litellm(usage, tokens), tier)
        return listed if listed or tier else self.price.of_tokens(tokens)

    def _most_read(self, fields: Json, prompt_bytes: int, chat: Translation) -> int | None:
        """The most input tokens that a request could count as, or None if there is no limit."""
        # No tokenizer makes more than one token of a byte, but not all of a prompt is text.
        read = prompt_bytes + _TOKENS_ADDED_BY_PROVIDERS
        read += _TOKENS_FOR_A_BUILT_IN_TOOL * len(_built_in_tools(fields))
        parts = (p for message in chat.body["messages"] for p in objects(message.get("content")))
        attached = [str(part.get("type")) for part in parts]
        context: int | None = self._entry.get("max_input_tokens")
        if chat.is_partial or {"file", "video_url", "audio_url"} & set(attached):
            return max(read, context) if context else None
        with_images = read + _TOKENS_FOR_AN_IMAGE * attached.count("image_url")
        return max(read, min(with_images, context or with_images))

    def _lists(self, tier: str) -> bool:
        return f"input_cost_per_token_{tier}" in self._entry

    def _multipliers(self, fields: Json) -> list[float]:
        listed = self._entry.get("provider_specific_entry", {})
        asked = (str(fields.get(name)) for name in ("speed", "inference_geo"))
        return [listed[value] for value in asked if value in listed]

    def _highest(self, fields: Json, tiers: set[str]) -> Price:
        """The highest rates in the model's entry that could apply to the request."""
        entry, factor = self._entry, 1e6 * math.prod(self._multipliers(fields))
        tables = [entry, *entry.get("tiered_pricing", ()), *entry.get("scheduled_pricing", ())]
        unused = tuple(tier for tier in _DEARER_TIERS if tier not in tiers)

        def highest(pattern: str) -> float:
            return factor * max(
                float(value)
                for table in tables
                for key, value in table.items()
                if re.match(pattern, key) and not key.endswith(unused)
            )

        return Price(
            input=highest(r"input_cost_per_(\w+_)?token|cache_creation_input_token_cost"),
            output=highest(r"output_cost_per_(\w+_)?token"),
        )


def _tier(*sources: Any) -> str | None:
    """The first service tier that any of the sources names, or None for the usual one."""
    paths = (["service_tier"], ["serviceTier"], ["performanceConfig", "latency"])
    named = (at(source, *path) for source in sources for path in paths)
    tier = next(filter(None, named), "auto")
    tier = str(at(tier, "type") or tier).lower()
    return None if tier in _USUAL_TIERS else tier


def _built_in_tools(fields: Json) -> set[str]:
    """The types of the provider's own tools that a request offers, in any API."""
    kinds = set()
    for holder in (fields, *objects(fields.get("input"))):
        for tool in objects(holder.get("tools")):
            if "input_schema" in tool:
                continue
            is_local = at(tool, "environment", "type") == "local"
            kinds.add("local_shell" if is_local else str(tool.get("type") or next(iter(tool), "")))
    return kinds - _OWN_TOOLS


def _compacts(fields: Json) -> bool:
    managed = fields.get("context_management")
    kinds = (str(edit.get("type")) for edit in objects(at(managed, "edits") or managed))
    return bool(fields.get("compaction")) or any(kind.startswith("compact") for kind in kinds)


def _has_other_rates(usage: Json) -> bool:
    details = objects([usage.get("prompt_tokens_details"), usage.get("completion_tokens_details")])
    return any(
        n for d in details for name, n in d.items() if name not in ("text_tokens", "cached_tokens")
    )


def _for_litellm(usage: Json, tokens: Tokens) -> Json:
    """The usage with dcf's own counts, and without searches, whose fees are added apart."""
    read = as_object(usage.get("prompt_tokens_details")) | {"cached_tokens": tokens.cached_tokens}
    agrees = usage.get("completion_tokens") == tokens.output_tokens
    return {
        **{name: usage[name] for name in ("speed", "inference_geo") if name in usage},
        "prompt_tokens": tokens.input_tokens,
        "completion_tokens": tokens.output_tokens,
        "total_tokens": (tokens.input_tokens or 0) + (tokens.output_tokens or 0),
        "cache_creation_input_tokens": tokens.cache_write_tokens,
        "prompt_tokens_details": read | {"web_search_requests": None},
        "completion_tokens_details": usage.get("completion_tokens_details") if agrees else None,
    }
