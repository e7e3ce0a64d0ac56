"""Sending a request to a provider, by the proxy and TLS settings, and noting what came of it."""

import ipaddress
import os
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import certifi
from yarl import URL

from dcf.apis.json_values import json_object
from dcf.episode.messages import Json
from dcf.errors import InputError
from dcf.files.digest import compact_json
from dcf.models.base import Fault
from dcf.models.provider.streaming import Streaming, read
from dcf.models.provider.timing import TimedResponse
from dcf.secrets import scrubbed_error

_SECONDS_TO_CONNECT = 10
_KEEP_ALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 30, "TCP_KEEPCNT": 5}
"""The seconds before the first probe, by two systems' names; those between probes; their count."""
_CHECK_THE_PROXY = "Check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY, or list the server in NO_PROXY."


class Network:
    """The connections to one model's server."""

    def __init__(self, provider: str, api_base: str | None) -> None:
        self._account = _account_headers() if provider == "openai" else {}
        is_plain_http = api_base is not None and api_base.startswith("http://")
        self._tls = True if is_plain_http else _certificates()
        self._proxies: dict[URL, URL | None] = {}
        self._session: aiohttp.ClientSession | None = None

    @asynccontextmanager
    async def request(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes
    ) -> AsyncIterator[TimedResponse]:
        """The response, not yet read. It raises Fault if no model can have got the request."""
        origin = url.origin()
        if origin not in self._proxies:
            self._proxies[origin] = _proxy_for(origin)
        proxy = self._proxies[origin]
        # The runner limits how many calls are in flight, and for how long.
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._tls, socket_factory=_kept_alive),
            timeout=aiohttp.ClientTimeout(sock_connect=_SECONDS_TO_CONNECT),
            response_class=TimedResponse,
            cookie_jar=aiohttp.DummyCookieJar(),
        )

        async def stay_on_the_server(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            if (other := request.url.origin()) != origin:
                cure = "No key follows a redirect. If you trust that server, give it as --api-base."
                raise Fault(f"the server redirects to {other}", maybe_billed=False, cure=cure)
            return await send(request)

        try:
            # Headers go with each request, because aiohttp shows a session's own to the proxy.
            async with self._session.request(
                method,
                url,
                headers={**headers, **self._account},
                data=body or None,
                proxy=proxy,
                middlewares=[stay_on_the_server],
            ) as response:
                if proxy and response.status == 407:
                    raise _refused_by(proxy, response.status)
                assert isinstance(response, TimedResponse)
                yield response
        except aiohttp.ClientHttpProxyError as error:
            assert proxy
            raise _refused_by(proxy, error.status) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise _not_connected(error, proxy) from None

    async def close(self) -> None:
        if session := self._session:
            self._session = None
            await session.close()


class HttpError(NamedTuple):
    status: int
    text: str
    headers: Mapping[str, str]


@dataclass
class RoundTrip:
    """One request, and what came of it."""

    network: Network
    is_rehearsal: bool = False
    """The request is only to be built, and not sent."""
    streaming: Streaming | None = None
    """Set if the reply is to be streamed."""
    heard: Callable[[], None] = lambda: None
    """Called whenever a part of a stream arrives."""
    was_streamed: bool = False
    seconds: float | None = None
    request: Json | None = None
    """The body that went over the wire."""
    response: Json | None = None
    """A 200's body, if it is a JSON object."""
    translated: Json = field(default_factory=dict)
    """litellm's version of that body, in the chat format."""
    error: HttpError | None = None
    """An answer with any other status."""
    fault: Fault | None = None
    """Why neither a response nor an error arrived."""

    async def exchange(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes
    ) -> tuple[int, bytes, Mapping[str, str]]:
        """The status, body and headers of a plain request, even where it goes as a stream."""
        streaming, is_refused = self.streaming, False
        fields = json_object(body.decode(errors="replace")) if streaming else None
        if streaming and fields and (form := streaming.format_for(url, headers, fields)):
            self.request = fields | form.fields
            asking = compact_json(self.request).encode()
            async with self.network.request(method, form.url(url), headers, asking) as response:
                is_answer = response.status < 300
                received = await (read(response, self.heard) if is_answer else response.read())
                self.seconds = response.seconds()
            if isinstance(received, list):
                self.was_streamed = True
                return *streaming.answer(form, received), {"Content-Type": "application/json"}
            text = received.decode(errors="replace")
            if is_answer or not streaming.may_be_refused(response.status, text):
                return response.status, received, response.headers
            self.request, is_refused = fields, True
        async with self.network.request(method, url, headers, body) as response:
            if streaming and is_refused and response.ok:
                streaming.is_on = False
            received, self.seconds = await response.read(), response.seconds()
            return response.status, received, response.headers


current_trip: ContextVar[RoundTrip | None] = ContextVar("trip", default=None)
"""The call that litellm is making for dcf in this task."""


class Withheld(BaseException):
    """Ends a rehearsal just before the request would leave. litellm catches every Exception."""


def no_completion(detail: str) -> Fault:
    reason = f"the connection dropped, or the answer was no completion: {one_line(detail)}"
    return Fault(reason, maybe_billed=True, unreachable=True)


def one_line(text: str) -> str:
    """A server's or a library's words, short enough for a message and without keys."""
    # The text is scrubbed before it is cut, or half a key could be left.
    return " ".join(scrubbed_error(text[:20_000]).split())[:300]


def is_this_machine(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _kept_alive(address: aiohttp.AddrInfoType) -> socket.socket:
    """A socket that probes its peer, since routers drop a connection that is silent for minutes."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEP_ALIVE.items():
        with suppress(AttributeError, OSError):  # No system has all of them.
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made


def _account_headers() -> dict[str, str]:
    headers = {
        "OpenAI-Organization": os.getenv("OPENAI_ORGANIZATION") or os.getenv("OPENAI_ORG_ID"),
        "OpenAI-Project": os.getenv("OPENAI_PROJECT_ID"),
    }
    return {name: value.strip() for name, value in headers.items() if value}


def _certificates() -> ssl.SSLContext | bool:
    """The TLS settings that the environment gives, or False if it turns verifying off."""
    verify = os.getenv("SSL_VERIFY", "").strip()
    if verify.lower() == "false":
        return False
    if verify.lower() not in ("", "true", "1"):
        with _using("SSL_VERIFY", " It takes true, false or the path of a PEM file."):
            context = ssl.create_default_context(cafile=verify)
    elif Path(issuers := os.getenv("SSL_CERT_FILE", "")).is_file():
        with _using("SSL_CERT_FILE"):
            context = ssl.create_default_context(cafile=issuers)
    else:
        context = ssl.create_default_context()
        context.load_verify_locations(certifi.where())
    for name, apply in (
        ("SSL_CERTIFICATE", context.load_cert_chain),
        ("SSL_SECURITY_LEVEL", context.set_ciphers),
        ("SSL_ECDH_CURVE", context.set_ecdh_curve),
    ):
        if value := os.getenv(name):
            with _using(name):
                apply(value)
    return context


@contextmanager
def _using(variable: str, hint: str = "") -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        message = f"{variable} cannot be used: {error}. Correct or unset it.{hint}"
        raise InputError(message) from None


def _proxy_for(origin: URL) -> URL | None:
    # aiohttp's own `trust_env` ignores ALL_PROXY and an address that has no scheme.
    proxies = getproxies()
    address = proxies.get(origin.scheme) or proxies.get("all")
    is_off = os.getenv("DISABLE_AIOHTTP_TRUST_ENV", "").lower() == "true"
    if not address or is_off or proxy_bypass(f"{origin.host}:{origin.port}"):
        return None
    try:
        proxy = URL(address if "://" in address else f"http://{address}")
    except ValueError:
        proxy = URL()
    if proxy.scheme in ("http", "https") and proxy.host:
        return proxy
    if is_this_machine(str(origin)):
        return None
    reason = "the proxy's address is not an http:// or https:// URL"
    raise Fault(reason, maybe_billed=False, cure=_CHECK_THE_PROXY)


def _refused_by(proxy: URL, status: int) -> Fault:
    may_pass = status >= 500 or status in (408, 429)
    reason = f"the proxy {proxy.origin()} answered HTTP {status}"
    if status == 407:
        reason += ": it wants a valid user and password in its URL"
    cure = None if may_pass else _CHECK_THE_PROXY
    return Fault(reason, maybe_billed=False, unreachable=True, cure=cure)


def _not_connected(error: aiohttp.ClientError, proxy: URL | None) -> Fault:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return Fault(
            f"the certificate of {error.host} was refused: {error.certificate_error}",
            maybe_billed=False,
            cure="If you trust its issuer, set SSL_CERT_FILE to the issuer's PEM file.",
        )
    if not isinstance(error, aiohttp.ClientConnectorError):
        cause = f"no answer within {_SECONDS_TO_CONNECT} s"
    elif isinstance(error.os_error, ConnectionError) and error.errno:
        # asyncio words every failed connection alike, but keeps the system's number for it.
        cause = os.strerror(error.errno)
    else:
        cause = repr(error.os_error)
    way = f" through the proxy {proxy.origin()}" if proxy else ""
    return Fault(f"no connection could be made{way}: {cause}", maybe_billed=False, unreachable=True)
