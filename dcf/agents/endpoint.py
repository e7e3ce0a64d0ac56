"""The recording endpoint: OpenAI's chat completions, on loopback, with a token for each caller."""

import json
import secrets
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from aiohttp import web

from dcf.agents.playback import chunks
from dcf.episode.messages import Json
from dcf.files.digest import compact_json

MAX_REQUEST_BYTES = 32 * 1024 * 1024
MAX_CHOICES = 128
_OTHER_API = (
    "dcf records OpenAI's chat completions alone, and {path} is another API. With the openai "
    "client, call chat.completions.create. In pydantic-ai, use OpenAIChatModel or 'openai-chat:'. "
    "In the Agents SDK, call set_default_openai_api('chat_completions'). In LangChain, pass "
    "use_responses_api=False."
)


class Client(Protocol):
    """One run of an agent."""

    @property
    def model_names(self) -> Sequence[str]: ...

    async def complete(self, body: Json) -> tuple[int, Any]:
        """A status and a body. It is cancelled if the agent hangs up."""

    def was_refused(self, message: str) -> None: ...

    def called_unserved(self, route: str) -> None: ...


def error_body(message: str, code: str = "invalid_request_error") -> Json:
    return {"error": {"message": message, "type": code, "code": code, "param": None}}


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

    async def _handle(self, request: web.Request) -> web.Response:
        token = request.headers.get("Authorization", "").partition(" ")[2].strip()
        others = map(request.headers.get, ("x-api-key", "api-key", "x-goog-api-key"))
        token = token or next(filter(None, others), "")
        if (client := self._clients.get(token)) is None:
            message = "This key is wrong or has expired. Use the OPENAI_API_KEY that dcf sets."
            return web.json_response(error_body(message, "invalid_api_key"), status=401)
        path = request.path.rstrip("/").removeprefix("/v1")
        if request.method == "GET" and path.startswith("/models"):
            return web.json_response(_models(path, client.model_names))
        try:
            if (request.method, path) != ("POST", "/chat/completions"):
                client.called_unserved(route := f"{request.method} {request.path:.80}")
                raise _Refused(404, _OTHER_API.format(path=route))
            body = await _chat_request(request)
        except _Refused as refusal:
            status, message = refusal.args
            client.was_refused(message)
            return web.json_response(error_body(message), status=status)
        streams, options = body.pop("stream", False), body.pop("stream_options", None)
        status, answer = await client.complete(body)
        if status != 200 or not streams:
            return web.json_response(answer, status=status, dumps=compact_json)
        with_usage = isinstance(options, dict) and bool(options.get("include_usage"))
        events = [*map(compact_json, chunks(answer, with_usage)), "[DONE]"]
        text = "".join(f"data: {event}\n\n" for event in events)
        return web.Response(text=text, content_type="text/event-stream")


class _Refused(Exception):
    """Its arguments are a status and a message."""


def _models(path: str, names: Sequence[str]) -> Json:
    asked = path.removeprefix("/models").removeprefix("/")
    listed = [
        {"id": name, "object": "model", "created": 0, "owned_by": "dcf"}
        for name in ([asked] if asked else names)
    ]
    return listed[0] if asked else {"object": "list", "data": listed}


async def _chat_request(request: web.Request) -> Json:
    try:
        body = json.loads(await request.read(), parse_constant=_no_number)
    except web.HTTPRequestEntityTooLarge:
        raise _Refused(
            413, f"The request is past the limit of {MAX_REQUEST_BYTES >> 20} MB."
        ) from None
    except (ValueError, RecursionError):
        raise _Refused(400, "The request is not valid JSON.") from None
    if problem := next(_problems(body), None):
        raise _Refused(400, problem)
    return dict(body)


def _no_number(name: str) -> None:
    raise ValueError(name)


def _problems(body: Any) -> Iterator[str]:
    def objects(value: Any) -> bool:
        return isinstance(value, list) and all(isinstance(each, dict) for each in value)

    messages = body.get("messages") if isinstance(body, dict) else None
    if not (
        messages and objects(messages) and all(isinstance(m.get("role"), str) for m in messages)
    ):
        yield "`messages` must be a list of objects, each with a `role`."
        return
    if not all(
        objects(each or [])
        for each in (body.get("tools"), *(m.get("tool_calls") for m in messages))
    ):
        yield "`tools` and `tool_calls` must be lists of objects."
    for name, most in (("n", MAX_CHOICES), ("max_tokens", 10**7), ("max_completion_tokens", 10**7)):
        if (value := body.get(name)) is not None and not (
            type(value) is int and 1 <= value <= most
        ):
            yield f"`{name}` must be a whole number from 1 to {most:,}."
    if _depth(body) > 100:
        yield "The request is nested too deeply."


def _depth(value: Any) -> int:
    level, depth = [value], 0
    while level and depth <= 100:
        holders = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for held in holders for item in held if isinstance(item, dict | list)]
        depth += 1
    return depth
