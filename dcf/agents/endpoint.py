"""The recording endpoint: the APIs in `wire`, on loopback, with a token for each caller."""

import asyncio
import json
import secrets
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Protocol

from aiohttp import web

from dcf.apis import APIS
from dcf.apis.base import Api, request_problem
from dcf.episode.messages import CHAT, Json
from dcf.files.digest import compact_json

MAX_REQUEST_BYTES = 32 * 1024 * 1024
_USUAL_SILENCE = 0.5
_LONGEST_SILENCE = 10
_STREAM_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}


class Client(Protocol):
    """One run of an agent."""

    @property
    def model_names(self) -> Sequence[str]: ...

    async def complete(self, api: Api, body: Json, headers: Mapping[str, str]) -> tuple[int, Json]:
        """A status and a body. It is cancelled if the agent hangs up."""

    def was_refused(self, message: str) -> None: ...

    def called_unserved(self, route: str) -> None: ...

    def missed_a_status(self) -> None:
        """A request was refused after its stream had begun with a 200."""


class Endpoint:
    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/v1"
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
        token = f"dcf-{secrets.token_hex(24)}"
        self._clients[token] = client
        try:
            yield token
        finally:
            del self._clients[token]

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        path = request.path.rstrip("/").removeprefix("/v1")
        likely = APIS["messages" if "anthropic-version" in request.headers else CHAT]
        api = APIS.get(path.removeprefix("/"), likely)
        bearer = request.headers.get("Authorization", "").partition(" ")[2].strip()
        others = (request.headers.get(n, "") for n in ("x-api-key", "api-key", "x-goog-api-key"))
        client = next(filter(None, map(self._clients.get, (bearer, *others))), None)
        if client is None:
            message = "This key is wrong or has expired. Use the one in the agent's environment."
            return _json(401, api.error(401, {"message": message}))
        if request.method == "GET" and path.startswith("/models"):
            return _json(200, _models(path, client.model_names))
        try:
            if (request.method, path) != ("POST", f"/{api.path}"):
                client.called_unserved(route := f"{request.method} {request.path:.80}")
                served = ", ".join(f"/{each}" for each in APIS)
                raise _Refused(404, f"dcf does not serve {route}. It takes a POST to {served}.")
            body = await _read(request, api)
        except _Refused as refusal:
            status, message = refusal.args
            client.was_refused(message)
            return _json(status, api.error(status, {"message": message}))
        whole = {name: body[name] for name in body if name not in ("stream", "stream_options")}
        given = {name: ",".join(request.headers.getall(name, ())) for name in api.headers}
        answering = client.complete(api, whole, {name: v for name, v in given.items() if v})
        if not body.get("stream"):
            return _json(*await answering)
        task = asyncio.ensure_future(answering)
        try:
            return await _stream(request, api, body, task, client)
        finally:
            task.cancel()


def _json(status: int, body: Json) -> web.Response:
    return web.json_response(body, status=status, dumps=compact_json)


async def _stream(
    request: web.Request,
    api: Api,
    body: Json,
    task: "asyncio.Future[tuple[int, Json]]",
    client: Client,
) -> web.StreamResponse:
    """The headers wait for as long as the client will, so that an error can have its status."""
    stream, silence = web.StreamResponse(headers=_STREAM_HEADERS), _bearable_silence(request)
    with suppress(ConnectionError):
        while not (await asyncio.wait([task], timeout=silence))[0]:
            await stream.prepare(request)
            await stream.write(api.heartbeat(request.headers).encode())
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
    """OpenAI's and Anthropic's SDKs state their time-out."""
    for name in ("x-stainless-read-timeout", "x-stainless-timeout"):
        with suppress(KeyError, ValueError):
            if (seconds := float(request.headers[name])) > 0:
                return min(seconds / 3, _LONGEST_SILENCE)
    return _USUAL_SILENCE


class _Refused(Exception):
    """Its arguments are a status and a message."""


def _models(path: str, names: Sequence[str]) -> Json:
    """In OpenAI's shape and Anthropic's at once."""
    asked = path.removeprefix("/models").removeprefix("/")
    listed = [
        {"id": name, "object": "model", "created": 0, "owned_by": "dcf"}
        | {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
        for name in ([asked] if asked else names)
    ]
    return listed[0] if asked else {"object": "list", "data": listed, "has_more": False}


async def _read(request: web.Request, api: Api) -> Json:
    try:
        body = json.loads(await request.read(), parse_constant=_no_number)
    except web.HTTPRequestEntityTooLarge:
        raise _Refused(
            413, f"The request is past the limit of {MAX_REQUEST_BYTES >> 20} MB."
        ) from None
    except (ValueError, RecursionError):
        raise _Refused(400, "The request is not valid JSON.") from None
    if problem := request_problem(body, api):
        raise _Refused(400, problem)
    return dict(body)


def _no_number(name: str) -> None:
    raise ValueError(name)
