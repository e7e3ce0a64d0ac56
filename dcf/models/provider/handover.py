"""Making litellm send dcf's requests through dcf's own Network.

No argument of `acompletion` does this for every provider, so the one function that makes
litellm's transports is wrapped. A program's own calls to litellm go on as before.
"""

from contextvars import ContextVar
from typing import Any

import httpx
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler
from yarl import URL

from dcf.models.provider.network import Network

network_in_use: ContextVar[Network | None] = ContextVar("network", default=None)
_SET_BY_AIOHTTP = {"accept-encoding", "content-encoding", "content-length", "transfer-encoding"}
_create_transport = AsyncHTTPHandler.create_async_transport


class _Handover(httpx.AsyncBaseTransport):
    def __init__(self, usual: httpx.AsyncBaseTransport) -> None:
        self._usual = usual

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if (network := network_in_use.get()) is None:
            return await self._usual.handle_async_request(request)
        sent = {name.decode(): value.decode() for name, value in request.headers.raw}
        status, body, received = await network.request(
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
    return _Handover(usual or httpx.AsyncHTTPTransport()) if network_in_use.get() else usual


def install() -> None:
    AsyncHTTPHandler.create_async_transport = staticmethod(_transport)  # type: ignore[method-assign]
