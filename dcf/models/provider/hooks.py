"""dcf's hooks into litellm: a tap on its bodies, and a transport that uses dcf's own Network.

No argument of `acompletion` sets the transport for every provider, so the one function that makes
litellm's transports is wrapped. A program's own calls to litellm go on as before.
"""

import json
from typing import Any

import httpx
import litellm
from litellm.integrations.custom_logger import CustomLogger
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler
from yarl import URL

from dcf.apis.json_values import json_object
from dcf.models.provider.network import Withheld, current_trip

_SET_BY_AIOHTTP = {"accept-encoding", "content-encoding", "content-length", "transfer-encoding"}
_create_transport = AsyncHTTPHandler.create_async_transport


def install() -> None:
    AsyncHTTPHandler.create_async_transport = staticmethod(_transport)  # type: ignore[method-assign]
    # Clients that the import made would go round that transport.
    litellm.in_memory_llm_clients_cache.flush_cache()  # type: ignore[no-untyped-call]
    litellm.input_callback.append(_Tap())


class _Tap(CustomLogger):
    """Notes the bodies of a call, and nothing else: the rest of `kwargs` holds the key."""

    def log_pre_api_call(self, model: Any, messages: Any, kwargs: Any) -> None:
        if trip := current_trip.get():
            body = kwargs["additional_args"]["complete_input_dict"]
            text = body if isinstance(body, str) else json.dumps(body, default=str)
            sent = json_object(text) or {}
            # The OpenAI client merges this field into the body.
            extra = sent.pop("extra_body", None)
            trip.request = sent | (extra or {})
            if trip.is_rehearsal:
                raise Withheld

    def log_post_api_call(
        self, kwargs: Any, response_obj: Any, start_time: Any, end_time: Any
    ) -> None:
        if trip := current_trip.get():
            trip.response = json_object(kwargs.get("original_response"))


class _NetworkTransport(httpx.AsyncBaseTransport):
    def __init__(self, usual: httpx.AsyncBaseTransport) -> None:
        self._usual = usual

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if (trip := current_trip.get()) is None:
            return await self._usual.handle_async_request(request)
        sent = {name.decode(): value.decode() for name, value in request.headers.raw}
        status, body, received = await trip.exchange(
            request.method,
            URL(str(request.url), encoded=True),
            {name: value for name, value in sent.items() if name.lower() not in _SET_BY_AIOHTTP},
            await request.aread(),
        )
        kept = [
            (name.encode(), value.encode(errors="replace"))
            for name, value in received.items()
            if name.lower() not in _SET_BY_AIOHTTP
        ]
        return httpx.Response(status, headers=kept, content=body)


def _transport(*arguments: Any, **options: Any) -> Any:
    usual = _create_transport(*arguments, **options)
    return _NetworkTransport(usual or httpx.AsyncHTTPTransport()) if current_trip.get() else usual
