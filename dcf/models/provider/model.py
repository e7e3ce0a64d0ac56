"""A real model, hosted or local."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from dcf.apis import APIS
from dcf.apis.json_values import at, json_object
from dcf.apis.translating import as_parts
from dcf.episode.messages import (
    CHAT,
    Declined,
    Json,
    Relayed,
    Reply,
    Request,
    Response,
    Translation,
)
from dcf.files.digest import compact_json
from dcf.models.base import Completion, Fault, Price, Route, Tokens, Unbounded
from dcf.models.provider.access import Access, is_recent_gpt
from dcf.models.provider.answers import Classifier, ProviderAnswer, read_answer
from dcf.models.provider.direct import DirectTransport
from dcf.models.provider.library import LibraryTransport
from dcf.models.provider.network import Network, RoundTrip
from dcf.models.provider.prices import listing
from dcf.models.provider.settings import (
    NEVER_TRUNCATE,
    RouteSettings,
    SettingsFilter,
    check_settings,
    response_format,
)
from dcf.models.provider.streaming import Streaming
from dcf.models.provider.tariff import Tariff
from dcf.secrets import server_of

_LONGEST_PLAIN_REPLY = 16_000
_NO_TOKENS = Tokens.model_validate(dict.fromkeys(Tokens.model_fields, 0))


class ProviderModel:
    def __init__(self, name: str, access: Access, price: Price | None, timeout: float) -> None:
        self._name = name
        self._access = access
        self._timeout = timeout
        self._listing = listing(name, access.provider)
        self._is_recent_gpt = access.provider == "openai" and is_recent_gpt(name)
        self._destination = access.destination(name)
        self._network = Network(access.provider, access.api_base)
        self._streaming = Streaming()
        self._streams_usage = False
        target = {"model": name, "timeout": timeout, **access.arguments()}
        self._library = LibraryTransport(target, self._network)
        self._direct = DirectTransport(name, access)
        self._transport = self._direct if access.is_direct else self._library
        self._filter = SettingsFilter(access.provider, self._library)
        self._classifier = Classifier(access)
        self._tariff = Tariff(name, access.provider, price)
        self._apis: set[str] = set()
        self._settings: dict[object, RouteSettings] = {}
        """The settings that were found for each shape of request."""

    async def prepare(self, samples: Sequence[Request]) -> Route:
        if self._access.needs_cloud_account:
            found = [RouteSettings(notes=["its settings are checked once there are credentials"])]
        else:
            found = [await self._check(sample) for sample in samples if not sample.relayed]
        self._apis |= {each.api for each in found}
        changes = [change for each in found for change in each.changes]
        if len(self._apis) > 1:
            changes.append("some conditions would use the Responses API and others the chat API")
        notes = [note for each in found for note in each.notes]
        for sample in samples:
            if (fee := self._tariff.fee(_chosen_fields(sample), {})) != 0:
                amount = f"a fee of ${fee:g}" if fee else "fees for searches or tools"
                notes.append(f"beside its tokens, a call pays {amount}, which no forecast includes")
        return Route(
            price=self._tariff.price,
            server=self._access.api_base and server_of(self._access.api_base),
            notes=tuple(dict.fromkeys(notes)),
            unsupported=tuple(dict.fromkeys(changes)),
        )

    async def adapted(self, relayed: Relayed) -> Relayed:
        if relayed.purpose == "embedding" and self._listing.get("mode") in ("chat", "responses"):
            raise Declined("it is a chat model. Name an embedding model under `agent.models`.")
        if self._goes_direct(relayed):
            return relayed
        relayed = APIS[relayed.api].translated_for(self._destination, relayed)
        if relayed.api != CHAT:
            return relayed
        if not self._goes_direct(relayed):
            relayed = await self._filter.filtered(relayed)
        return replace(relayed, left_out=tuple(dict.fromkeys(relayed.left_out)))

    def most_usd(self, request: Request) -> float | Unbounded:
        body, relayed = request.as_json(), request.relayed
        size, fields = len(compact_json(body)), _chosen_fields(request)
        if not relayed:
            limit = request.sampling.max_tokens
            return self._tariff.most_usd(fields, size, limit, Translation(body))
        own_limit = relayed.length_limit if relayed.purpose == "reply" else 0
        return self._tariff.most_usd(fields, size, own_limit, relayed.chat)

    async def complete(self, request: Request, seed: int) -> Completion:
        relayed = request.relayed
        if relayed and relayed.purpose == "count" and relayed.is_translated:
            return Completion(Reply())  # There is nobody to ask, so the endpoint estimates.
        trip = await self._send(request, seed)
        answer = read_answer(trip.response or {}, trip.translated)
        verdict = self._classifier.verdict(trip, answer, request)
        self._streams_usage |= trip.was_streamed and bool(answer.tokens.input_tokens)
        if trip.was_streamed and not self._streams_usage and _lacks_usage(verdict, answer):
            # One call of unknown cost would make the run's unknown. A plain answer will have it.
            self._streaming.is_on = False
            verdict = Fault("the server streams no usage, so streaming stops", maybe_billed=True)
        is_cut_off = isinstance(verdict, Reply) and verdict.finish == "cut_off"
        receipt = replace(
            self._receipt(answer, trip, request, is_cut_off), server_seconds=trip.seconds
        )
        if relayed and _goes_to_the_agent(verdict, trip, relayed):
            return _for_the_agent(verdict, receipt, trip, relayed)
        if isinstance(verdict, Reply):
            return replace(receipt, reply=verdict)
        verdict.receipt = receipt
        raise verdict

    async def close(self) -> None:
        await self._network.close()

    @property
    def _caches_where_marked(self) -> bool:
        """Whether the model is Claude, on a route that passes a mark for its cache on."""
        access, is_claude = self._access, "claude" in self._name.lower()
        is_in_a_cloud = access.provider in ("bedrock", "vertex_ai")
        can_cache = is_in_a_cloud and bool(self._listing.get("supports_prompt_caching"))
        return access.provider == "anthropic" or (is_claude and (access.is_openrouter or can_cache))

    async def _check(self, request: Request) -> RouteSettings:
        translate, provider = self._transport.translate, self._access.provider
        found = await check_settings(translate, self._name, provider, request)
        self._settings[request.shape] = found
        return found

    def _goes_direct(self, relayed: Relayed) -> bool:
        # OpenAI's models differ in which settings they take, and litellm knows how.
        needs_library = relayed.is_translated and self._destination.is_openai
        return APIS[relayed.api].is_spoken_at(self._destination) and not needs_library

    async def _send(self, request: Request, seed: int) -> RoundTrip:
        trip, relayed = RoundTrip(self._network), request.relayed
        if _is_for_streaming(request):
            trip.streaming = self._streaming
        clock = asyncio.get_running_loop().time
        try:
            async with asyncio.timeout(self._timeout) as deadline:

                def heard() -> None:
                    if not deadline.expired():
                        deadline.reschedule(clock() + self._timeout)

                trip.heard = heard
                if relayed:
                    transport = self._direct if self._goes_direct(relayed) else self._library
                    await transport.relay(self._with_limits(relayed, request), trip)
                else:
                    await self._transport.send(self._arguments(request, seed), trip)
        except TimeoutError:
            reason = f"no answer within {self._timeout:g} s (see --timeout)"
            trip.fault = Fault(reason, maybe_billed=True, timed_out=True)
        return trip

    def _arguments(self, request: Request, seed: int) -> Json:
        settings = self._settings[request.shape]
        messages = [message.as_json() for message in request.messages]
        first = messages[0]
        # Any other first message is one item's own, and to cache that only adds to its price.
        if self._caches_where_marked and first["role"] == "system" and first["content"]:
            *parts, last = as_parts(first["content"])
            first["content"] = [*parts, last | {"cache_control": {"type": "ephemeral"}}]
        arguments = settings.arguments | {"messages": messages}
        if self._is_recent_gpt and "max_tokens" in arguments:
            arguments["max_completion_tokens"] = arguments.pop("max_tokens")
        if settings.takes_seed:
            arguments["seed"] = seed
        if request.schema and settings.takes_schema:
            arguments["response_format"] = response_format(request.schema)
        if request.functions:
            arguments["tools"] = list(request.functions)
        return arguments

    def _with_limits(self, relayed: Relayed, request: Request) -> Relayed:
        """An agent's request with dcf's own limits on length, in the fields that apply here."""
        if relayed.api != CHAT:
            return relayed
        body, provider = dict(relayed.body), self._access.provider
        reasons = self._listing.get("supports_reasoning") or self._is_recent_gpt
        if provider == "ollama_chat":
            body |= NEVER_TRUNCATE | {"num_ctx": request.sampling.context}
        elif provider == "openai" and reasons:
            agent_wrote_it = relayed.stored.get("max_tokens") and not relayed.is_translated
            if body.get("max_tokens") and not agent_wrote_it:
                body["max_completion_tokens"] = body.pop("max_tokens")
        return replace(relayed, body=body)

    def _receipt(
        self, answer: ProviderAnswer, trip: RoundTrip, request: Request, is_cut_off: bool
    ) -> Completion:
        """The call's tokens and cost, with whatever text came."""
        raw, fields, relayed = trip.response or {}, _chosen_fields(request), request.relayed
        read, written = answer.tokens.input_tokens or None, answer.tokens.output_tokens
        if relayed and relayed.purpose == "embedding":
            written = 0
        elif written == 0 and (is_cut_off or not read):
            # No reply is cut off before its first token. litellm makes one up from OpenAI's 400.
            read = written = None
        elif written == 0 and not answer.is_blank:
            written = None
        tokens = answer.tokens.model_copy(update={"input_tokens": read, "output_tokens": written})
        chat = raw | trip.translated
        if relayed and relayed.api != CHAT:
            chat["usage"] = APIS[relayed.api].usage(raw)
        fee = self._tariff.fee(fields, chat.get("usage"))
        usd = _billed_by_openrouter(raw.get("usage")) if self._access.is_openrouter else None
        if usd is None and fee is not None:
            for_tokens = self._tariff.of_tokens(tokens, fields, chat)
            usd = None if for_tokens is None else for_tokens + fee
        served = raw.get("model") or raw.get("modelVersion") or trip.translated.get("model")
        return Completion(
            reply=Reply(text=answer.parts.text, thinking=answer.parts.thinking),
            served_model=served and str(served),
            tokens=tokens,
            usd=usd,
            sent=trip.request,
            fee_usd=fee,
        )


def _is_for_streaming(request: Request) -> bool:
    if relayed := request.relayed:
        return relayed.is_streamed or (relayed.length_limit or 0) > _LONGEST_PLAIN_REPLY
    return request.sampling.max_tokens > _LONGEST_PLAIN_REPLY


def _lacks_usage(verdict: Reply | Fault, answer: ProviderAnswer) -> bool:
    """Whether a reply came without counts. One that a filter or an error ended may have none."""
    is_whole = isinstance(verdict, Reply) and verdict.finish != "refused"
    was_ended = bool(answer.endings) and "repetition" not in answer.endings
    return is_whole and was_ended and not answer.tokens.input_tokens


def _chosen_fields(request: Request) -> Json:
    """The fields of a request that a user chose, and that may change its price."""
    if request.relayed:
        return request.relayed.body
    return request.sampling.extra or {}


def _billed_by_openrouter(usage: object) -> float | None:
    amounts = [at(usage, "cost")]
    # With the user's own provider key, `cost` is OpenRouter's fee alone.
    if at(usage, "is_byok"):
        amounts.append(at(usage, "cost_details", "upstream_inference_cost"))
    known = all(type(amount) in (int, float) and 0 <= amount < 1e6 for amount in amounts)
    return float(sum(amounts)) if known else None


def _goes_to_the_agent(verdict: Reply | Fault, trip: RoundTrip, relayed: Relayed) -> bool:
    """An agent gets the provider's own answer, even a refusal, unless that is a fault or a stop."""
    if isinstance(verdict, Reply) or verdict.blames_the_request:
        return True
    # A gateway that cannot count tokens says 404, which is no sign of a wrong model.
    return relayed.purpose == "count" and trip.error is not None and trip.error.status == 404


def _for_the_agent(
    verdict: Reply | Fault, receipt: Completion, trip: RoundTrip, relayed: Relayed
) -> Completion:
    """The completion, with the provider's own response in its reply."""
    if error := trip.error:
        status = error.status
        body = json_object(error.text) or {"error": {"message": error.text[:2000]}}
    else:
        raw = trip.response or {}
        body = raw if "choices" in raw else trip.translated or raw
        status = 400 if relayed.is_translated and body.get("error") else 200
    response = Response(status=status, body=body, is_translated=relayed.is_translated)
    if isinstance(verdict, Reply):
        return replace(receipt, reply=verdict.model_copy(update={"response": response}))
    reply = Reply(
        text=receipt.reply.text,
        thinking=receipt.reply.thinking,
        finish="cut_off" if status == 200 else "stop",  # With a 200, the context was full.
        response=response,
    )
    if verdict.maybe_billed:
        return replace(receipt, reply=reply)
    return replace(receipt, reply=reply, tokens=_NO_TOKENS, usd=0.0, fee_usd=0)
