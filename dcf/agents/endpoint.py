"""The recording endpoint: dcf's APIs on loopback, with a token for each caller."""

import asyncio
import json
import secrets
import socket
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, Protocol

from aiohttp import web

from dcf.apis import APIS
from dcf.apis.base import Api, InvalidRequest
from dcf.episode.messages import CHAT, Json
from dcf.files.digest import compact_json

MAX_REQUEST_BYTES = 32 * 1024 * 1024
_USUAL_SILENCE = 0.5
_LONGEST_SILENCE = 10
_KEY_HEADERS = ("x-api-key", "api-key", "x-goog-api-key")
_STREAM_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}


class Client(Protocol):
    """One run of an agent."""

    @property
    def model_names(self) -> Sequence[str]: ...

    async def complete(self, api: Api, body: Json, headers: Mapping[str, str]) -> tuple[int, Json]:
        """The status and body for a request. The call is cancelled if the agent hangs up."""

    def was_refused(self, message: str) -> None: ...

    def called_unserved(self, route: str) -> None: ...

    def missed_a_status(self) -> None:
        """Note that a request was refused after its stream had begun with a 200."""


class Endpoint:
    """The one server to which all the agents of a run send their requests."""

    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/v1"
        self._clients: dict[str, Client] = {}
        application = web.Application(client_max_size=MAX_REQUEST_BYTES)
        application.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(
            application, access_log=None, handler_cancellation=True, shutdown_timeout=1
        )

    async def start(self) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, self._listener, backlog=1024).start()

    async def close(self) -> None:
        await self._runner.cleanup()

    @contextmanager
    def admitting(self, client: Client) -> Iterator[str]:
        """Give the client a token, which is valid within the block."""
        token = f"dcf-{secrets.token_hex(24)}"
        self._clients[token] = client
        try:
            yield token
        finally:
            del self._clients[token]

    @asynccontextmanager
    async def bridge(self) -> AsyncIterator[int]:
        """A file descriptor through which a process with no network can send a socket to serve."""
        ours, theirs = socket.socketpair()
        loop = asyncio.get_running_loop()

        async def serve() -> None:
            has_come = asyncio.Event()
            loop.add_reader(ours, has_come.set)
            try:
                await has_come.wait()
            finally:
                loop.remove_reader(ours)
            listener = socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])
            assert self._runner.server
            server = await loop.create_server(self._runner.server, sock=listener, backlog=1024)
            try:
                await loop.create_future()
            finally:
                server.close()

        with ours, theirs:
            serving = asyncio.create_task(serve())
            try:
                yield theirs.fileno()
            finally:
                serving.cancel()
                await asyncio.wait([serving])

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        path = request.path.rstrip("/").removeprefix("/v1")
        likely = APIS["messages" if "anthropic-version" in request.headers else CHAT]
        api = APIS.get(path.removeprefix("/"), likely)
        if (client := self._client_of(request)) is None:
            message = "This key is wrong or has expired. Use the one in the agent's environment."
            return _json(401, api.error(401, {"message": message}))
        if request.method == "GET" and path.startswith("/models"):
            return _json(200, _models(path, client.model_names))

        def refused(status: int, message: str) -> web.Response:
            client.was_refused(message)
            return _json(status, api.error(status, {"message": message}))

        if (request.method, path) != ("POST", f"/{api.path}"):
            route = f"{request.method} {request.path:.80}"
            client.called_unserved(route)
            served = ", ".join(f"/{each}" for each in APIS)
            return refused(404, f"dcf does not serve {route}. It takes a POST to {served}.")
        try:
            body = _parsed(await request.read())
            api.check(body)
        except web.HTTPRequestEntityTooLarge:
            return refused(413, f"The request is past the limit of {MAX_REQUEST_BYTES >> 20} MB.")
        except InvalidRequest as problem:
            return refused(400, str(problem))
        given = {name: ",".join(request.headers.getall(name, ())) for name in api.headers}
        headers = {name: value for name, value in given.items() if value}
        if api.version_header and (version := request.headers.get(api.version_header)):
            body[api.version_header] = version
        answering = client.complete(api, body, headers)
        if not body.get("stream"):
            return _json(*await answering)
        task = asyncio.ensure_future(answering)
        try:
            return await _stream(request, api, body, task, client)
        finally:
            task.cancel()

    def _client_of(self, request: web.Request) -> Client | None:
        bearer = request.headers.get("Authorization", "").partition(" ")[2].strip()
        for token in (bearer, *(request.headers.get(name, "") for name in _KEY_HEADERS)):
            if token in self._clients:
                return self._clients[token]
        return None


def _json(status: int, body: Json) -> web.Response:
    return web.json_response(body, status=status, dumps=compact_json)


async def _stream(
    request: web.Request,
    api: Api,
    body: Json,
    task: "asyncio.Future[tuple[int, Json]]",
    client: Client,
) -> web.StreamResponse:
    """Stream the answer. The headers wait while the client will, so an error has its status."""
    stream, silence = web.StreamResponse(headers=_STREAM_HEADERS), _bearable_silence(request)
    with suppress(ConnectionError):
        await asyncio.wait([task], timeout=silence)
        while not task.done():
            await stream.prepare(request)
            await stream.write(api.heartbeat(request.headers).encode())
            await asyncio.wait([task], timeout=silence)
        status, answer = task.result()
        if status != 200 and not stream.prepared:
            return _json(status, answer)
        if status != 200:
            client.missed_a_status()
        events = api.events(body, answer) if status == 200 else api.error_events(answer)
        await stream.prepare(request)
        await stream.write_eof("".join(events).encode())
    return stream


def _bearable_silence(request: web.Request) -> float:
    """The seconds between heartbeats. OpenAI's and Anthropic's SDKs state their time-out."""
    for name in ("x-stainless-read-timeout", "x-stainless-timeout"):
        with suppress(KeyError, ValueError):
            if (seconds := float(request.headers[name])) > 0:
                return min(seconds / 3, _LONGEST_SILENCE)
    return _USUAL_SILENCE


def _models(path: str, names: Sequence[str]) -> Json:
    """The list of models, or the one that the path names."""
    if asked := path.removeprefix("/models").removeprefix("/"):
        return _model(asked)
    return {"object": "list", "data": list(map(_model, names)), "has_more": False}


def _model(name: str) -> Json:
    for_openai = {"id": name, "object": "model", "created": 0, "owned_by": "dcf"}
    for_anthropic = {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
    return for_openai | for_anthropic


def _parsed(data: bytes) -> Any:
    try:
        return json.loads(data, parse_constant=_refuse_constant)
    except (ValueError, RecursionError):
        raise InvalidRequest("The request is not valid JSON.") from None


def _refuse_constant(name: str) -> None:
    """Refuse NaN and Infinity, which Python reads and JSON does not have."""
    raise ValueError(name)
