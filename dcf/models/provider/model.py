"""Any litellm model, hosted or local."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

from dcf.agent.messages import Json, Reply, Request
from dcf.files.digest import compact_json
from dcf.models.base import Completion, Fault, Price, Route
from dcf.models.provider.access import Access, listed_prices
from dcf.models.provider.failures import judge, overflow
from dcf.models.provider.fitting import Fit, fit_route, response_format
from dcf.models.provider.replies import native_finish, read_response, reply_despite_error, usage
from dcf.models.provider.wire import Exchange, send
from dcf.models.secrets import scrubbed, server_of

_TOKENS_ADDED_BY_PROVIDERS = 1000


class ProviderModel:
    def __init__(self, name: str, access: Access, price: Price | None, timeout: float) -> None:
        self._access = access
        self._target: Json = {"model": name, **access.arguments()}
        self._timeout = timeout
        self._price_is_listed = price is None
        prices = (price, price) if price else listed_prices(name, access.provider)
        self._price = prices[0] if prices else None
        self._highest_price = prices[1] if prices else None
        self._fits: dict[object, Fit] = {}

    async def prepare(self, samples: Sequence[Request]) -> Route:
        fits = []
        for sample in samples:
            fits.append(await fit_route(self._target, self._access.provider, sample))
            self._fits[_shape(sample)] = fits[-1]
        bends = [bend for fit in fits for bend in fit.bends]
        if len({fit.api for fit in fits}) > 1:
            bends.append("some conditions would use the Responses API and others the chat API")
        return Route(
            price=self._price,
            server=self._access.api_base and server_of(self._access.api_base),
            notes=tuple(dict.fromkeys(note for fit in fits for note in fit.notes)),
            bends=tuple(dict.fromkeys(bends)),
        )

    def most_usd(self, request: Request) -> float | None:
        if self._highest_price is None:
            return None
        # No tokenizer makes more than one token of a byte.
        tokens = len(compact_json(request.as_json())) + _TOKENS_ADDED_BY_PROVIDERS
        return self._highest_price.of(tokens, request.sampling.max_tokens)

    async def complete(self, request: Request, seed: int) -> Completion:
        exchange = Exchange()
        arguments = self._arguments(request, seed)
        try:
            async with asyncio.timeout(self._timeout):
                response = await send(exchange, arguments)
        except Exception as error:
            verdict = reply_despite_error(exchange.response or {}) or judge(
                error, exchange, self._access, self._timeout
            )
            if isinstance(verdict, Fault):
                raise verdict from None
            return self._completion(verdict, None, exchange)
        raw = exchange.response or {}
        completion = self._completion(read_response(response, raw), response, exchange)
        if _overflowed(completion, request, native_finish(raw), "num_ctx" in arguments):
            raise overflow("the reply ran out of context", self._access.provider, True)
        return completion

    def _arguments(self, request: Request, seed: int) -> Json:
        fit = self._fits[_shape(request)]
        messages = [message.as_json() for message in request.messages]
        if self._access.provider == "anthropic":
            # Anthropic caches a prefix only where it is marked.
            messages[0]["cache_control"] = {"type": "ephemeral"}
        arguments = fit.settings | {"messages": messages, "timeout": self._timeout}
        if fit.takes_seed:
            arguments["seed"] = seed
        if request.schema and fit.takes_schema:
            arguments["response_format"] = response_format(request.schema)
        if request.functions:
            arguments["tools"] = list(request.functions)
        # litellm edits some arguments in place. This is quicker than deepcopy.
        copied: Json = json.loads(compact_json(arguments))
        return self._target | copied

    def _completion(self, reply: Reply, response: Any, exchange: Exchange) -> Completion:
        raw = exchange.response or {}
        input_tokens, output_tokens = usage(response, raw)
        usd = None
        if self._price and input_tokens is not None and output_tokens is not None:
            usd = self._price.of(input_tokens, output_tokens)
            if (
                self._price_is_listed
                and response
                and response.usage.completion_tokens == output_tokens
            ):
                # litellm's own figure allows for cached tokens and price tiers.
                usd = response._hidden_params.get("response_cost") or usd
        elif self._price and not (self._price.input or self._price.output):
            usd = 0.0
        served = raw.get("model") or raw.get("modelVersion") or getattr(response, "model", None)
        return Completion(
            reply,
            served_model=scrubbed(str(served)) if served else None,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            usd=usd,
            sent=exchange.request,
        )


def _overflowed(completion: Completion, request: Request, finish: str, is_ollama: bool) -> bool:
    """Ollama says `length` for a full context too, and may have lowered num_ctx to its model's."""
    written = completion.output_tokens or 0
    filled = (completion.input_tokens or 0) + written >= min(request.sampling.context, 2048)
    early = finish == "length" and written < request.sampling.max_tokens
    return finish == "model_context_window_exceeded" or (is_ollama and early and filled)


def _shape(request: Request) -> object:
    return request.sampling, request.schema is not None, bool(request.functions)
