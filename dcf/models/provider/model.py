"""A real model, hosted or local."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from dcf.episode.messages import Json, Reply, Request
from dcf.files.digest import compact_json
from dcf.models.base import Completion, Fault, Price, Route
from dcf.models.provider.access import Access
from dcf.models.provider.answers import Answer, at, read_answer
from dcf.models.provider.direct import DirectTransport
from dcf.models.provider.exchange import Exchange, Transport, json_object
from dcf.models.provider.fit import NEVER_TRUNCATE, Fit, fit_route, response_format
from dcf.models.provider.library import LibraryTransport, special_cost
from dcf.models.provider.network import Network
from dcf.models.provider.prices import listed_prices, listing
from dcf.models.provider.verdicts import Judge, one_line
from dcf.secrets import server_of

_TOKENS_ADDED_BY_PROVIDERS = 1000


class ProviderModel:
    def __init__(self, name: str, access: Access, price: Price | None, timeout: float) -> None:
        self._name = name
        self._access = access
        self._network = Network(access)
        self._transport = _transport(name, access, self._network, timeout)
        self._relay = _relay(name, access, self._network) or self._transport
        self._judge = Judge(access)
        self._timeout = timeout
        self._given_price = price
        self._listing = listing(name, access.provider)
        self._prices = (price, price) if price else listed_prices(self._listing)
        self._apis: set[str] = set()
        self._fits: dict[object, Fit] = {}

    async def prepare(self, samples: Sequence[Request]) -> Route:
        if not self._given_price and any(
            "service_tier" in (s.sampling.extra or ()) for s in samples
        ):
            self._prices = listed_prices(self._listing, priority=True)
        if self._access.needs_cloud_account:
            fits = [Fit(notes=["its settings are checked once there are credentials"])]
        else:
            fits = [await self._fit(sample) for sample in samples if not sample.relayed]
        self._apis |= {fit.api for fit in fits}
        bends = [bend for fit in fits for bend in fit.bends]
        if len(self._apis) > 1:
            bends.append("some conditions would use the Responses API and others the chat API")
        return Route(
            price=self._prices[0] if self._prices else None,
            server=self._access.api_base and server_of(self._access.api_base),
            notes=tuple(dict.fromkeys(note for fit in fits for note in fit.notes)),
            bends=tuple(dict.fromkeys(bends)),
        )

    def most_usd(self, request: Request) -> float | None:
        if self._prices is None:
            return None
        # No tokenizer makes more than one token of a byte.
        tokens = len(compact_json(request.as_json())) + _TOKENS_ADDED_BY_PROVIDERS
        if relayed := request.relayed:
            limit = relayed.length_limit or self._listing.get("max_output_tokens")
            if not limit and self._prices[1].output:
                return None
            return self._prices[1].of(tokens, (relayed.body.get("n") or 1) * (limit or 0))
        return self._prices[1].of(tokens, request.sampling.max_tokens)

    async def complete(self, request: Request, seed: int) -> Completion:
        exchange = Exchange()
        try:
            async with asyncio.timeout(self._timeout):
                if request.relayed:
                    await self._relay.relay(self._relayed_body(request), exchange)
                else:
                    await self._transport.send(self._arguments(request, seed), exchange)
        except TimeoutError:
            exchange.trouble = "late"
        answer = read_answer(exchange.response or {}, exchange.translated)
        if exchange.refusal:
            verdict = self._judge.error(*exchange.refusal)
        elif exchange.response or exchange.translated:
            verdict = self._judge.answer(answer, exchange, request)
        else:
            verdict = self._no_answer(exchange)
        receipt = self._receipt(answer, exchange, isinstance(verdict, Reply) and verdict.finish)
        if request.relayed and (passed := _passed_on(verdict, receipt, exchange)):
            return passed
        if isinstance(verdict, Reply):
            return replace(receipt, reply=verdict)
        verdict.receipt = receipt
        raise verdict

    async def close(self) -> None:
        await self._network.close()

    async def _fit(self, request: Request) -> Fit:
        fit = await fit_route(self._transport, self._name, self._access.provider, request)
        self._fits[request.shape] = fit
        return fit

    def _arguments(self, request: Request, seed: int) -> Json:
        fit = self._fits[request.shape]
        messages = [message.as_json() for message in request.messages]
        if self._access.provider == "anthropic":
            # Anthropic caches a prefix only where it is marked.
            messages[0]["cache_control"] = {"type": "ephemeral"}
        arguments = fit.settings | {"messages": messages}
        if fit.takes_seed:
            arguments["seed"] = seed
        if request.schema and fit.takes_schema:
            arguments["response_format"] = response_format(request.schema)
        if request.functions:
            arguments["tools"] = list(request.functions)
        return arguments

    def _relayed_body(self, request: Request) -> Json:
        assert request.relayed
        body, provider = dict(request.relayed.body), self._access.provider
        if provider == "ollama_chat":
            return body | NEVER_TRUNCATE | {"num_ctx": request.sampling.context}
        is_our_limit = body.get("max_tokens") and not request.relayed.stored.get("max_tokens")
        if is_our_limit and provider == "openai" and self._listing.get("supports_reasoning"):
            body["max_completion_tokens"] = body.pop("max_tokens")
        return body

    def _no_answer(self, exchange: Exchange) -> Fault:
        if exchange.undelivered:
            return exchange.undelivered
        detail = one_line(exchange.detail)
        match exchange.trouble:
            case "unbuilt":
                cure = "litellm could not build the request. Check the model's name and settings."
                return Fault(detail, maybe_billed=False, cure=cure)
            case "late":
                reason = f"no answer within {self._timeout:g} s (see --timeout)"
                return Fault(reason, maybe_billed=True)
        reason = f"the connection dropped, or the answer was no completion: {detail}"
        return Fault(reason, maybe_billed=True, unreachable=True)

    def _receipt(self, answer: Answer, exchange: Exchange, finish: object) -> Completion:
        raw = exchange.response or {}
        read, written = answer.input_tokens or None, answer.output_tokens
        if written == 0 and (finish == "cut_off" or not read):
            # No reply is cut off before its first token. litellm makes one up from OpenAI's 400.
            read = written = None
        elif written == 0 and not answer.is_blank:
            written = None
        usd = self._billed(raw.get("usage"))
        if usd is None and self._prices:
            price = self._prices[0]
            if read is not None and written is not None:
                chat = exchange.translated or raw
                agrees = at(chat, "usage", "completion_tokens") == written
                listed = (
                    special_cost(self._name, chat) if agrees and not self._given_price else None
                )
                usd = listed or price.of(read, written)
            elif not (price.input or price.output):
                usd = 0.0
        served = raw.get("model") or raw.get("modelVersion") or exchange.translated.get("model")
        heard = Reply(text=answer.text, thinking=answer.thinking)
        return Completion(heard, served and str(served), read, written, usd, exchange.request)

    def _billed(self, usage: object) -> float | None:
        """OpenRouter's own figure. With the user's own provider key, `cost` is its fee alone."""
        host = urlsplit(self._access.api_base or "").hostname
        if self._access.provider != "openrouter" and host != "openrouter.ai":
            return None
        amounts = [at(usage, "cost")]
        if at(usage, "is_byok"):
            amounts.append(at(usage, "cost_details", "upstream_inference_cost"))
        known = all(type(amount) in (int, float) and 0 <= amount < 1e6 for amount in amounts)
        return float(sum(amounts)) if known else None


def _transport(name: str, access: Access, network: Network, timeout: float) -> Transport:
    if access.is_direct:
        return DirectTransport(name, access, network)
    return LibraryTransport({"model": name, "timeout": timeout, **access.arguments()}, network)


def _relay(name: str, access: Access, network: Network) -> Transport | None:
    """A server that speaks the agent's own format gets its request untouched, not by litellm."""
    if (
        access.provider not in ("openai", "hosted_vllm")
        or listing(name, "openai").get("mode") == "responses"
    ):
        return None
    has_address = access.api_base or access.provider == "openai"
    return DirectTransport(name, access, network) if has_address else None


def _passed_on(
    verdict: Reply | Fault, receipt: Completion, exchange: Exchange
) -> Completion | None:
    """An agent gets the provider's own answer, even a refusal, unless that is a fault or a stop."""
    if isinstance(verdict, Fault) and not verdict.is_the_requests:
        return None
    if exchange.refusal:
        status, text, _ = exchange.refusal
        response = json_object(text) or {"error": {"message": text[:2000]}}
    else:
        raw = exchange.response or {}
        status, response = 200, raw if "choices" in raw else exchange.translated or raw
    if isinstance(verdict, Fault) and not verdict.maybe_billed:
        receipt = replace(receipt, input_tokens=0, output_tokens=0, usd=0.0)
    reply = verdict if isinstance(verdict, Reply) else receipt.reply
    carried = {"status": status, "response": response}
    return replace(receipt, reply=reply.model_copy(update={"carried": carried}))
