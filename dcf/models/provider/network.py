"""Every request to a provider leaves here: the proxy, certificates, account headers, redirects."""

import os
import ssl
from collections.abc import Mapping
from pathlib import Path
from urllib.request import getproxies, proxy_bypass

import aiohttp
import certifi
from yarl import URL

from dcf.errors import InputError
from dcf.models.base import Fault
from dcf.models.provider.access import Access, is_this_machine

_SECONDS_TO_CONNECT = 10
_CHECK_THE_PROXY = "Check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY, or list the server in NO_PROXY."


class Network:
    def __init__(self, access: Access) -> None:
        self._account = _account_headers() if access.provider == "openai" else {}
        self._tls = (access.api_base or "").startswith("http://") or _certificates()
        self._proxies: dict[URL, URL | None] = {}
        self._session: aiohttp.ClientSession | None = None

    async def request(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes
    ) -> tuple[int, bytes, Mapping[str, str]]:
        """The status, body and headers. It raises Fault if no model can have got the request."""
        origin = url.origin()
        if origin not in self._proxies:
            self._proxies[origin] = _proxy_for(origin)
        proxy = self._proxies[origin]
        # The runner limits how many calls are in flight, and for how long.
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._tls),
            timeout=aiohttp.ClientTimeout(sock_connect=_SECONDS_TO_CONNECT),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

        async def stay(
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
                middlewares=[stay],
            ) as response:
                if proxy and response.status == 407:
                    raise _refused_by(proxy, response.status)
                return response.status, await response.read(), response.headers
        except aiohttp.ClientHttpProxyError as error:
            assert proxy
            raise _refused_by(proxy, error.status) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise _not_connected(error, proxy) from None

    async def close(self) -> None:
        if session := self._session:
            self._session = None
            await session.close()


def _account_headers() -> dict[str, str]:
    headers = {
        "OpenAI-Organization": os.getenv("OPENAI_ORGANIZATION") or os.getenv("OPENAI_ORG_ID"),
        "OpenAI-Project": os.getenv("OPENAI_PROJECT_ID"),
    }
    return {name: value.strip() for name, value in headers.items() if value}


def _certificates() -> ssl.SSLContext | bool:
    verify = os.getenv("SSL_VERIFY", "").strip()
    if verify.lower() == "false":
        return False
    name = "SSL_CERT_FILE" if verify.lower() in ("", "true", "1") else "SSL_VERIFY"
    try:
        if name == "SSL_VERIFY" or Path(os.getenv(name, "")).is_file():
            context = ssl.create_default_context(cafile=os.environ[name])
        else:
            context = ssl.create_default_context()
            context.load_verify_locations(certifi.where())
        for name, apply in (
            ("SSL_CERTIFICATE", context.load_cert_chain),
            ("SSL_SECURITY_LEVEL", context.set_ciphers),
            ("SSL_ECDH_CURVE", context.set_ecdh_curve),
        ):
            if value := os.getenv(name):
                apply(value)
    except (OSError, ValueError) as error:
        hint = " It takes true, false or the path of a PEM file." * (name == "SSL_VERIFY")
        raise InputError(f"{name} cannot be used: {error}. Correct or unset it.{hint}") from None
    return context


def _proxy_for(origin: URL) -> URL | None:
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
    wish = ": it wants a valid user and password in its URL" * (status == 407)
    return Fault(
        f"the proxy {proxy.origin()} answered HTTP {status}{wish}",
        maybe_billed=False,
        unreachable=True,
        cure=None if may_pass else _CHECK_THE_PROXY,
    )


def _not_connected(error: aiohttp.ClientError, proxy: URL | None) -> Fault:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return Fault(
            f"the certificate of {error.host} was refused: {error.certificate_error}",
            maybe_billed=False,
            cure="If you trust its issuer, set SSL_CERT_FILE to the issuer's PEM file.",
        )
    cause = f"no answer within {_SECONDS_TO_CONNECT} s"
    if isinstance(error, aiohttp.ClientConnectorError):
        # asyncio words every failed connection alike, but keeps the system's number for it.
        is_numbered = isinstance(error.os_error, ConnectionError) and error.errno
        cause = os.strerror(error.errno or 0) if is_numbered else repr(error.os_error)
    way = f" through the proxy {proxy.origin()}" if proxy else ""
    return Fault(f"no connection could be made{way}: {cause}", maybe_billed=False, unreachable=True)
