"""litellm, set up to make one plain request a call, with a tap on what it sends and receives."""

import gc
import json
import logging
import os
import warnings
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

from dcf.agent.messages import Json
from dcf.models.secrets import scrubbed


@dataclass
class Exchange:
    rehearsal: bool = False
    request: Json | None = None
    response: Json | None = None


class _Withheld(BaseException):
    """Ends a rehearsal just before the request would leave. litellm catches every Exception."""


_exchange: ContextVar[Exchange | None] = ContextVar("exchange", default=None)


@cache
def library() -> Any:
    # Otherwise the import reads a .env file, and fetches model data that it swaps in mid-run.
    os.environ.update(
        LITELLM_MODE="PRODUCTION", LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_OFFLINE_MODE="true"
    )
    # The import builds about a million long-lived objects, and collecting among them is slow.
    collecting = gc.isenabled()
    gc.disable()
    try:
        import litellm
        from litellm.integrations.custom_logger import CustomLogger
    finally:
        gc.freeze()
        if collecting:
            gc.enable()

    class Tap(CustomLogger):
        # Only the bodies are taken: the rest of `kwargs` holds the key.
        def log_pre_api_call(self, model: Any, messages: Any, kwargs: Any) -> None:
            if exchange := _exchange.get():
                body = kwargs["additional_args"]["complete_input_dict"]
                text = body if isinstance(body, str) else json.dumps(body, default=str)
                exchange.request = _as_object(scrubbed(text))
                if exchange.rehearsal:
                    raise _Withheld

        def log_post_api_call(
            self, kwargs: Any, response_obj: Any, start_time: Any, end_time: Any
        ) -> None:
            if exchange := _exchange.get():
                exchange.response = _as_object(kwargs.get("original_response"))

    litellm.input_callback.append(Tap())
    litellm.suppress_debug_info = True
    litellm.drop_params = False
    litellm.modify_params = False
    litellm.num_retries = None
    # Its log lines can quote a key or a URL, and some go to standard output.
    logging.getLogger("LiteLLM").disabled = True
    warnings.filterwarnings("ignore", module="litellm")
    warnings.filterwarnings("ignore", message="Pydantic serializer warnings|.*`ReadOnly` qualifier")
    return litellm


def _as_object(text: object) -> Json | None:
    try:
        value = json.loads(text) if isinstance(text, str) else None
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


async def send(exchange: Exchange, arguments: Json) -> Any:
    litellm = library()
    token = _exchange.set(exchange)
    # This mark spares each call the making of a log record that nothing reads.
    unlogged = litellm._internal_context.is_internal_call
    logging_token = unlogged.set(True)
    try:
        return await litellm.acompletion(
            num_retries=0, max_retries=0, cache={"no-cache": True, "no-store": True}, **arguments
        )
    finally:
        unlogged.reset(logging_token)
        _exchange.reset(token)


async def translate(arguments: Json) -> Json:
    """The body that litellm would send for these arguments. Nothing is sent."""
    exchange = Exchange(rehearsal=True)
    try:
        await send(exchange, arguments)
    except _Withheld:
        return exchange.request or {}
    raise RuntimeError("litellm made a request without showing it to its callbacks")
