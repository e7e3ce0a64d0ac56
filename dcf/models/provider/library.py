"""litellm, set up to make one plain request a call, with a tap on what it sends and receives."""

import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any

from dcf.episode.messages import Json, Relayed
from dcf.errors import InputError
from dcf.files.digest import compact_json
from dcf.models.base import Fault
from dcf.models.provider.transport import RoundTrip, json_object
from dcf.secrets import scrubbed_error

if TYPE_CHECKING:
    from dcf.models.provider.network import Network


class _Withheld(BaseException):
    """Ends a rehearsal just before the request would leave. litellm catches every Exception."""


_CHAT_FIELDS = {
    "messages", "tools", "tool_choice", "parallel_tool_calls", "functions", "function_call",
    "response_format", "n", "seed", "stop", "temperature", "top_p", "max_tokens",
    "max_completion_tokens", "presence_penalty", "frequency_penalty", "logit_bias", "logprobs",
    "top_logprobs", "reasoning_effort", "verbosity", "service_tier", "num_ctx", "top_k",
    "prediction", "modalities", "audio", "web_search_options",
}  # fmt: skip
_trip: ContextVar[RoundTrip | None] = ContextVar("trip", default=None)
_rehearsing: ContextVar[bool] = ContextVar("rehearsing", default=False)


@contextmanager
def _offline() -> Iterator[None]:
    """Otherwise litellm reads a .env file, and fetches model data that it swaps in mid-run."""
    settings = {
        "LITELLM_MODE": "PRODUCTION",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_OFFLINE_MODE": "true",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    }
    before = dict(os.environ)
    os.environ.update(settings)
    try:
        yield
    finally:
        # litellm sets some variables of its own.
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@cache
def library() -> Any:
    with _offline():
        import litellm

        # It sets a variable when it is imported, which some providers' first call would do.
        import litellm.litellm_core_utils.default_encoding
        from litellm.anthropic_beta_headers_manager import reload_beta_headers_config
        from litellm.integrations.custom_logger import CustomLogger

        from dcf.models.provider import handover

        # It would do this at the first call, when it is no longer told to stay offline.
        reload_beta_headers_config()

    class Tap(CustomLogger):
        # Only the bodies are taken: the rest of `kwargs` holds the key.
        def log_pre_api_call(self, model: Any, messages: Any, kwargs: Any) -> None:
            if trip := _trip.get():
                body = kwargs["additional_args"]["complete_input_dict"]
                text = body if isinstance(body, str) else json.dumps(body, default=str)
                sent = json_object(text) or {}
                # The OpenAI client merges this field into the body.
                extra = sent.pop("extra_body", None)
                trip.request = sent | (extra or {})
                if _rehearsing.get():
                    raise _Withheld

        def log_post_api_call(
            self, kwargs: Any, response_obj: Any, start_time: Any, end_time: Any
        ) -> None:
            if trip := _trip.get():
                trip.response = json_object(kwargs.get("original_response"))

    handover.install()
    # Clients that the import made would go round the handover.
    litellm.in_memory_llm_clients_cache.flush_cache()  # type: ignore[no-untyped-call]
    litellm.input_callback.append(Tap())
    litellm.suppress_debug_info = True
    litellm.drop_params = False
    litellm.modify_params = False
    litellm.num_retries = None
    # Its estimates of tokens are never used, and may download a tokenizer.
    litellm.disable_token_counter = True
    # Its log lines can quote a key or a URL, and some go to standard output.
    logging.getLogger("LiteLLM").disabled = True
    warnings.filterwarnings("ignore", module="litellm")
    warnings.filterwarnings("ignore", message="Pydantic serializer warnings|.*`ReadOnly` qualifier")
    return litellm


class LibraryTransport:
    def __init__(self, target: Json, network: "Network") -> None:
        self._network = network
        self._target = target

    async def translate(self, arguments: Json) -> Json | None:
        trip, token = RoundTrip(), _rehearsing.set(True)
        try:
            await self._call(arguments, trip)
        except _Withheld:
            return trip.request
        except library().UnsupportedParamsError:
            return None
        except Exception as error:
            reason = scrubbed_error(str(error)).split("\n")[0]
            raise InputError(f"litellm cannot call {self._target['model']}: {reason}") from None
        finally:
            _rehearsing.reset(token)
        raise RuntimeError("litellm made a request without showing it to its callbacks")

    async def send(self, arguments: Json, trip: RoundTrip, function: str = "acompletion") -> None:
        try:
            response = await self._call(arguments, trip, function)
        except Exception as error:
            _note_failure(error, trip)
            return
        trip.translated = response.model_dump(exclude_none=True, warnings=False)
        for choice in trip.translated.get("choices", ()):
            choice["message"].setdefault("content", None)

    async def relay(self, relayed: Relayed, trip: RoundTrip) -> None:
        body = relayed.body
        if relayed.purpose == "embedding":
            given = {name: body[name] for name in ("input", "dimensions") if body.get(name)}
            await self.send(given, trip, "aembedding")
        else:
            await self.send(self.arguments_of(body), trip)

    def arguments_of(self, body: Json) -> Json:
        """Any other field would be taken for one of litellm's own, such as an address."""
        names = _CHAT_FIELDS | ({"thinking"} if "claude" in self._target["model"] else set())
        known = {key: value for key, value in body.items() if key in names}
        extra = {key: body[key] for key in body.keys() - names - {"model"}}
        return known | ({"extra_body": extra} if extra else {})

    async def _call(self, arguments: Json, trip: RoundTrip, function: str = "acompletion") -> Any:
        litellm = library()
        from dcf.models.provider.handover import network_in_use

        # litellm edits some arguments in place. This is quicker than deepcopy.
        copied = json.loads(compact_json(arguments))
        uncached = {"no-cache": True, "no-store": True}
        token, network_token = _trip.set(trip), network_in_use.set(self._network)
        try:
            return await getattr(litellm, function)(
                num_retries=0, max_retries=0, cache=uncached, **self._target, **copied
            )
        finally:
            _trip.reset(token)
            network_in_use.reset(network_token)


def takes_openai_fields(provider: str) -> bool:
    return provider in ("openai", "azure", "openrouter", *library().openai_compatible_providers)


def listed_cost(model: str, usage: Json, tier: str | None) -> float | None:
    """litellm's figure for the tokens, with its rates for long prompts, audio and the like."""
    litellm = library()
    with suppress(Exception):  # It raises nothing more specific.
        counts = litellm.Usage(**usage)
        costs = litellm.cost_per_token(model=model, usage_object=counts, service_tier=tier)
        return float(sum(costs)) or None
    return None


def _note_failure(error: Exception, trip: RoundTrip) -> None:
    """litellm's classes blur what happened, so its exception is followed to the first cause."""
    causes = {type(cause).__name__: cause for cause in _chain(error)}
    trip.detail = str(error)
    if fault := causes.get(Fault.__name__):
        trip.undelivered = fault
    elif status_error := causes.get("HTTPStatusError") or causes.get("MaskedHTTPStatusError"):
        response = status_error.response
        trip.refusal = response.status_code, response.text, response.headers
    elif trip.request is None:
        trip.trouble = "unbuilt"
    elif any("Timeout" in name for name in causes):
        trip.trouble = "late"


def _chain(error: BaseException | None) -> Iterator[Any]:
    for _ in range(30):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__
