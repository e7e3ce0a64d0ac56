"""A real model, hosted or local."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from dcf.episode.messages import CHAT, Json, Relayed, Reply, Request, Response, Translation
from dcf.files.digest import compact_json
from dcf.models.base import Completion, Fault, Price, Route, Tokens, Unbounded
from dcf.models.provider.access import Access
from dcf.models.provider.adapting import Adapter
from dcf.models.provider.classifier import Classifier, one_line
from dcf.models.provider.direct import DirectTransport
from dcf.models.provider.library import LibraryTransport
from dcf.models.provider.network import Network
from dcf.models.provider.parsing import Parsed, at, chat_usage, parse_response
from dcf.models.provider.prices import listing
from dcf.models.provider.settings_check import NEVER_TRUNCATE, Fit, fit_route, response_format
from dcf.models.provider.tariff import Tariff
from dcf.models.provider.transport import RoundTrip, Transport, json_object
from dcf.secrets import server_of


class ProviderModel:
    def __init__(self, name: str, access: Access, price: Price | None, timeout: float) -> None:
        self._name = name
        self._access = access
        self._network = Network(access)
        target = {"model": name, "timeout": timeout, **access.arguments()}
        self._library = LibraryTransport(target, self._network)
        self._direct = DirectTransport(name, access, self._network)
        self._transport: Transport = self._direct if access.is_direct else self._library
        self._adapter = Adapter(name, access, self._library)
        self._classifier = Classifier(access)
        self._timeout = timeout
        self._listing = listing(name, access.provider)
        self._tariff = Tariff(name, access.provider, price)
        self._apis: set[str] = set()
        self._fits: dict[object, Fit] = {}

    async def prepare(self, samples: Sequence[Request]) -> Route:
        if self._access.needs_cloud_account:
            fits = [Fit(notes=["its settings are checked once there are credentials"])]
        else:
            fits = [await self._fit(sample) for sample in samples if not sample.relayed]
        self._apis |= {fit.api for fit in fits}
        bends = [bend for fit in fits for bend in fit.bends]
        if len(self._apis) > 1:
            bends.append("some conditions would use the Responses API and others the chat API")
        notes = [note for fit in fits for note in fit.notes]
        for fee in (self._tariff.fee(_fields(sample), {}) for sample in samples):
            if fee != 0:
                amount = f"a fee of ${fee:g}" if fee else "fees for searches or tools"
                notes.append(f"beside its tokens, a call pays {amount}, which no forecast includes")
        return Route(
            price=self._tariff.price,
            server=self._access.api_base and server_of(self._access.api_base),
            notes=tuple(dict.fromkeys(notes)),
            bends=tuple(dict.fromkeys(bends)),
        )

    async def adapted(self, relayed: Relayed) -> Relayed:
        return await self._adapter.adapted(relayed)

    def most_usd(self, request: Request) -> float | Unbounded:
        size, limit = len(compact_json(body := request.as_json())), request.sampling.max_tokens
        if not (relayed := request.relayed):
            return self._tariff.most_usd(_fields(request), size, limit, Translation(body))
        own_limit = relayed.length_limit if relayed.purpose == "reply" else 0
        return self._tariff.most_usd(relayed.body, size, own_limit, relayed.chat)

    async def complete(self, request: Request, seed: int) -> Completion:
        trip, relayed = RoundTrip(), request.relayed
        if relayed and relayed.purpose == "count" and relayed.is_translated:
            return Completion(Reply())  # There is nobody to ask, so the endpoint estimates.
        try:
            async with asyncio.timeout(self._timeout):
                if relayed:
                    way = self._direct if self._adapter.goes_direct(relayed) else self._library
                    await way.relay(replace(relayed, body=self._with_limits(request)), trip)
                else:
                    await self._transport.send(self._arguments(request, seed), trip)
        except TimeoutError:
            trip.trouble = "late"
        parsed = parse_response(trip.response or {}, trip.translated)
        if trip.refusal:
            verdict = self._classifier.error(*trip.refusal)
        elif trip.response or trip.translated:
            verdict = self._classifier.answer(parsed, trip, request)
        else:
            verdict = self._no_answer(trip)
        finish = isinstance(verdict, Reply) and verdict.finish
        receipt = self._receipt(parsed, trip, request, finish)
        if relayed and (passed := _passed_on(verdict, receipt, trip, relayed)):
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

    def _with_limits(self, request: Request) -> Json:
        assert request.relayed
        body, provider = dict(request.relayed.body), self._access.provider
        if request.relayed.api != CHAT:
            return body
        if provider == "ollama_chat":
            return body | NEVER_TRUNCATE | {"num_ctx": request.sampling.context}
        is_the_agents = (
            request.relayed.stored.get("max_tokens") and not request.relayed.is_translated
        )
        is_our_limit = body.get("max_tokens") and not is_the_agents
        if is_our_limit and provider == "openai" and self._listing.get("supports_reasoning"):
            body["max_completion_tokens"] = body.pop("max_tokens")
        return body

    def _no_answer(self, trip: RoundTrip) -> Fault:
        if trip.undelivered:
            return trip.undelivered
        detail = one_line(trip.detail)
        match trip.trouble:
            case "unbuilt":
                cure = "litellm could not build the request. Check the model's name and settings."
                return Fault(detail, maybe_billed=False, cure=cure)
            case "late":
                reason = f"no answer within {self._timeout:g} s (see --timeout)"
                return Fault(reason, maybe_billed=True)
        reason = f"the connection dropped, or the answer was no completion: {detail}"
        return Fault(reason, maybe_billed=True, unreachable=True)

    def _receipt(
        self, parsed: Parsed, trip: RoundTrip, request: Request, finish: object
    ) -> Completion:
        raw, fields, relayed = trip.response or {}, _fields(request), request.relayed
        read, written = parsed.tokens.input_tokens or None, parsed.tokens.output_tokens
        if relayed and relayed.purpose == "embedding":
            written = 0
        elif written == 0 and (finish == "cut_off" or not read):
            # No reply is cut off before its first token. litellm makes one up from OpenAI's 400.
            read = written = None
        elif written == 0 and not parsed.is_blank:
            written = None
        tokens = parsed.tokens.model_copy(update={"input_tokens": read, "output_tokens": written})
        chat = raw | trip.translated
        if relayed and relayed.api != CHAT:
            chat["usage"] = chat_usage(raw)
        fee = self._tariff.fee(fields, chat.get("usage"))
        usd = self._billed(raw.get("usage"))
        if usd is None and fee is not None:
            for_tokens = self._tariff.of_tokens(tokens, fields, chat)
            usd = None if for_tokens is None else for_tokens + fee
        served = raw.get("model") or raw.get("modelVersion") or trip.translated.get("model")
        heard = Reply(text=parsed.text, thinking=parsed.thinking)
        return Completion(heard, served and str(served), tokens, usd, trip.request, fee)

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


def _fields(request: Request) -> Json:
    """Those of a request's fields that a user chose, and that may change its price."""
    return request.relayed.body if request.relayed else request.sampling.extra or {}


def _passed_on(
    verdict: Reply | Fault, receipt: Completion, trip: RoundTrip, relayed: Relayed
) -> Completion | None:
    """An agent gets the provider's own answer, even a refusal, unless that is a fault or a stop."""
    # A gateway that cannot count tokens says 404, which is no sign of a wrong model.
    cannot_count = relayed.purpose == "count" and trip.refusal and trip.refusal[0] == 404
    if isinstance(verdict, Fault) and not (verdict.is_the_requests or cannot_count):
        return None
    if trip.refusal:
        status, text, _ = trip.refusal
        body = json_object(text) or {"error": {"message": text[:2000]}}
    else:
        raw = trip.response or {}
        body = raw if "choices" in raw else trip.translated or raw
        status = 400 if relayed.is_translated and body.get("error") else 200
    if isinstance(verdict, Fault) and not verdict.maybe_billed:
        nothing = Tokens.model_validate(dict.fromkeys(Tokens.model_fields, 0))
        receipt = replace(receipt, tokens=nothing, usd=0.0, fee_usd=0)
    reply = verdict if isinstance(verdict, Reply) else receipt.reply
    changes: Json = {
        "response": Response(status=status, body=body, is_translated=relayed.is_translated)
    }
    if isinstance(verdict, Fault) and status == 200:
        changes["finish"] = "cut_off"  # The context was full.
    return replace(receipt, reply=reply.model_copy(update=changes))
