"""Asking a provider for a stream, and reading it as the answer to a plain request.

A long reply then keeps its connection busy, and --timeout limits only the silences in it.
"""

import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import aiohttp
from yarl import URL

from dcf.apis.json_values import as_object, at, first, json_object, without
from dcf.episode.messages import Json
from dcf.files.digest import compact_json
from dcf.models.base import Fault
from dcf.models.provider import assembling
from dcf.models.provider.outcomes import of_error, status_of

_MOST_BROKEN_STREAMS = 3
_SIGNATURES = ("AWS4-", "Signature ")
_LAST_EVENTS = ("message_stop", *assembling.RESPONSE_ENDINGS)


@dataclass(frozen=True)
class Format:
    """How one API streams."""

    path: str
    """The end of a plain request's path."""
    fields: Json
    """The fields of a body that ask for a stream."""
    assemble: Callable[[list[Json]], Json | None]
    streamed_path: str | None = None
    query: str | None = None

    def url(self, plain: URL) -> URL:
        path = plain.raw_path.removesuffix(self.path) + (self.streamed_path or self.path)
        return plain.with_path(path, encoded=True, keep_query=True).extend_query(self.query or {})


_STREAM: Json = {"stream": True}
_WITH_USAGE: Json = {"stream_options": {"include_usage": True}}
_FORMATS = (
    Format("/chat/completions", _STREAM | _WITH_USAGE, assembling.chat),
    Format("/responses", _STREAM, assembling.responses),
    Format("/messages", _STREAM, assembling.messages),
    Format(":rawPredict", _STREAM, assembling.messages, ":streamRawPredict"),
    Format(":generateContent", {}, assembling.gemini, ":streamGenerateContent", "alt=sse"),
    Format("/api/chat", _STREAM, assembling.ollama),
)


class Streaming:
    """Whether one model's server streams, as far as its answers have shown."""

    def __init__(self) -> None:
        self.is_on = True
        self._has_worked = False
        self._broken = 0

    def format_for(self, url: URL, headers: Mapping[str, str], body: Json | None) -> Format | None:
        """The format in which to stream a request, or None if it must go as it is."""
        is_signed = any(value.startswith(_SIGNATURES) for value in headers.values())
        # Audio is streamed in another encoding.
        if not self.is_on or not body or is_signed or body.get("stream") or body.get("audio"):
            return None
        if url.path.endswith(":rawPredict") and "anthropic_version" not in body:
            return None  # Vertex serves other makers' formats at the same path.
        return next((each for each in _FORMATS if url.path.endswith(each.path)), None)

    def may_be_refused(self, status: int, text: str) -> bool:
        """Whether an error may be about the stream, so that a plain request is worth a try."""
        outcome, names_it = of_error(status, text), bool(re.search(r"\bstream", text, re.I))
        if outcome == "request":
            return names_it or not self._has_worked
        is_unbilled = status in (403, 404, 500, 501) and outcome in ("key", "model", "fault")
        return is_unbilled and names_it and not self._has_worked

    def answer(self, form: Format, events: list[Json]) -> tuple[int, bytes]:
        """The status and body that a plain request would have had. It may raise Fault."""
        error = next(filter(None, map(_error_in, events)), None)
        # A failed response that has its usage is a body like any other, and shows the bill.
        if error and not at(events[-1], "response", "usage"):
            return status_of(error["error"]), compact_json(error).encode()
        with suppress(LookupError, TypeError, AttributeError):  # An event has the wrong shape.
            if body := form.assemble(events):
                self._has_worked = True
                return 200, compact_json(body).encode()
        self._broken += 1
        if self._broken >= _MOST_BROKEN_STREAMS and not self._has_worked:
            self.is_on = False
        raise Fault("the stream broke off before the reply was complete", maybe_billed=True)


async def read(response: aiohttp.ClientResponse, heard: Callable[[], None]) -> list[Json] | bytes:
    """A stream's events, or the body of a plain answer. Servers mislabel both, so this looks."""
    is_json_lines = "ndjson" in response.content_type
    is_stream = is_json_lines
    events: list[Json] = []
    lines: list[bytes] = []
    data = ""
    try:
        async for line in _lines(response, heard):
            if not (is_json_lines or line.startswith(b"data:")):
                lines.append(line)
                if not line.strip():  # An event ends here.
                    if data.startswith("{"):
                        return []  # A piece of the reply cannot be read.
                    data = ""
                continue
            is_stream = True
            data = f"{data}\n{line.removeprefix(b'data:').decode(errors='replace')}".strip()
            if data == "[DONE]":
                break
            if (event := json_object(data)) is not None:
                events.append(event)
                data = ""
                if event.get("type") in _LAST_EVENTS:
                    break
    except aiohttp.ClientError:
        # The reply is paid for, and may be whole. Its events will show that.
        if not is_stream:
            raise
    return events if is_stream else b"\n".join(lines)


async def _lines(
    response: aiohttp.ClientResponse, heard: Callable[[], None]
) -> AsyncIterator[bytes]:
    # aiohttp's own reader of lines refuses a long one, and Responses ends with the whole reply.
    rest = b""
    async for chunk in response.content.iter_any():
        heard()
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            yield line
    yield rest


def _error_in(event: Json) -> Json | None:
    """The body of an HTTP error that says what this event says, if it is an error."""
    if event.get("type") == "response.failed":
        event = as_object(event.get("response"))
    if error := event.get("error") or first(event.get("choices")).get("error"):
        return {"type": "error", "error": error} if event.get("type") else {"error": error}
    if "error" in (event.get("type"), event.get("object")):
        return {"error": without(event, "sequence_number")}
    return None
