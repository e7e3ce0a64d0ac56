"""litellm, set up to make one plain request a call."""

import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from dcf.apis.json_values import without
from dcf.episode.messages import Json, Relayed
from dcf.errors import InputError
from dcf.files.digest import compact_json
from dcf.models.base import Fault
from dcf.models.provider.network import (
    HttpError,
    Network,
    RoundTrip,
    Withheld,
    current_trip,
    no_completion,
    one_line,
)
from dcf.secrets import scrubbed_error

_CHAT_FIELDS = {
    "messages", "tools", "tool_choice", "parallel_tool_calls", "functions", "function_call",
    "response_format", "n", "seed", "stop", "temperature", "top_p", "max_tokens",
    "max_completion_tokens", "presence_penalty", "frequency_penalty", "logit_bias", "logprobs",
    "top_logprobs", "reasoning_effort", "verbosity", "service_tier", "num_ctx", "top_k",
    "prediction", "modalities", "audio", "web_search_options",
}  # fmt: skip
_MOST_CAUSES = 30


@contextmanager
def _offline() -> Iterator[None]:
    """Keep litellm from reading a .env file, and from fetching model data to swap in mid-run."""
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
    """The litellm module, imported and set up on first use."""
    with _offline():
        import litellm

        # This import sets a variable, and some providers' first call would make it later.
        import litellm.litellm_core_utils.default_encoding
        from litellm.anthropic_beta_headers_manager import reload_beta_headers_config

        from dcf.models.provider import hooks

        # litellm would do this at the first call, when it is no longer told to stay offline.
        reload_beta_headers_config()

    hooks.install()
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
    """Takes the arguments of a chat completion, with a server's own fields under `extra_body`."""

    def __init__(self, target: Json, network: Network) -> None:
        self._network = network
        self._target = target

    async def translate(self, arguments: Json) -> Json | None:
        """The body that would be sent, or None if the route refuses a setting. Nothing is sent."""
        trip = RoundTrip(self._network, is_rehearsal=True)
        try:
            await self._call(arguments, trip)
        except Withheld:
            return trip.request
        except library().UnsupportedParamsError:
            return None
        except Exception as error:
            reason = scrubbed_error(str(error)).split("\n")[0]
            raise InputError(f"litellm cannot call {self._target['model']}: {reason}") from None
        raise RuntimeError("litellm made a request without showing it to its callbacks")

    async def send(self, arguments: Json, trip: RoundTrip, function: str = "acompletion") -> None:
        """Make exactly one request, and note in `trip` what came of it."""
        try:
            response = await self._call(arguments, trip, function)
        except Exception as error:
            _note_failure(error, trip)
            return
        trip.translated = response.model_dump(exclude_none=True, warnings=False)
        for choice in trip.translated.get("choices", ()):
            choice["message"].setdefault("content", None)

    async def relay(self, relayed: Relayed, trip: RoundTrip) -> None:
        """Send an agent's request in the same way."""
        body = relayed.body
        if relayed.purpose == "embedding":
            given = {name: body[name] for name in ("input", "dimensions") if body.get(name)}
            await self.send(given, trip, "aembedding")
        else:
            await self.send(self.arguments_of(body), trip)

    def arguments_of(self, body: Json) -> Json:
        """A chat request's fields as litellm's arguments."""
        names = _CHAT_FIELDS | {"thinking"} if "claude" in self._target["model"] else _CHAT_FIELDS
        known = {key: value for key, value in body.items() if key in names}
        # Any other field would be taken for one of litellm's own, such as an address.
        extra = without(body, "model", *known)
        return known | {"extra_body": extra} if extra else known

    async def _call(self, arguments: Json, trip: RoundTrip, function: str = "acompletion") -> Any:
        call = getattr(library(), function)
        # litellm edits some arguments in place. This is quicker than deepcopy.
        copied = json.loads(compact_json(arguments))
        uncached = {"no-cache": True, "no-store": True}
        token = current_trip.set(trip)
        try:
            return await call(
                num_retries=0, max_retries=0, cache=uncached, **self._target, **copied
            )
        finally:
            current_trip.reset(token)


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
    """Note in `trip` why a call failed, or raise TimeoutError if it timed out."""
    # litellm's classes blur what happened, so its exception is followed to the first cause.
    causes: dict[str, Any] = {}
    cause: BaseException | None = error
    for _ in range(_MOST_CAUSES):
        if cause is None:
            break
        causes[type(cause).__name__] = cause
        cause = cause.__cause__ or cause.__context__
    if fault := causes.get(Fault.__name__):
        trip.fault = fault
    elif status_error := causes.get("HTTPStatusError") or causes.get("MaskedHTTPStatusError"):
        response = status_error.response
        trip.error = HttpError(response.status_code, response.text, response.headers)
    elif trip.request is None:
        cure = "litellm could not build the request. Check the model's name and settings."
        trip.fault = Fault(one_line(str(error)), maybe_billed=False, cure=cure)
    elif any("Timeout" in name for name in causes):
        raise TimeoutError
    else:
        trip.fault = no_completion(str(error))
