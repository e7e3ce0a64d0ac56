"""What dcf needs to know of an API in order to serve it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dcf.episode.messages import Json, Purpose, Relayed, ToolCall, Translation, message_text
from dcf.files.digest import compact_json
from dcf.models.provider.parsing import at, objects
from dcf.store.journal import CallRecord

_LONGEST_REPLY = 10**7


class Api(ABC):
    """The defaults are OpenAI's conventions."""

    path: str
    """Under /v1. The journal names the API by it."""
    purpose: Purpose = "reply"
    limit_fields: Sequence[str] = ()
    """The fields that limit a reply's length."""
    headers: Sequence[str] = ()
    """The headers that can change a reply, and so go on with the request."""

    @abstractmethod
    def problems(self, body: Json) -> Iterator[str]:
        """Why the request cannot be read."""

    @abstractmethod
    def as_chat(self, body: Json) -> Translation:
        """Other providers get this form. Transcripts, tool rates and `watch` read it too."""

    @abstractmethod
    def compose(self, body: Json, record: CallRecord) -> Json:
        """The response to a request whose model answered in another format."""

    def comparable(self, body: Json) -> Json:
        """The request without those of its inner parts that cannot change a reply."""
        return body

    def is_kept(self, body: Json) -> bool:
        """Whether the provider keeps the reply, so that a later request can refer to it."""
        return False

    def unbranchable(self, body: Json) -> Json | None:
        """An error, if the provider would hold a conversation that can go on only once."""
        return None

    def sampled_again(self, body: Json, seed: int) -> Json | None:
        """The request for one more sample of the reply, or None if asking could have effects."""
        return None

    def calls_in(self, response: Json) -> Iterator[ToolCall]:
        """The calls in a response of this API, under the names that `as_chat` gives the tools."""
        yield from ()

    def heartbeat(self, headers: Mapping[str, str]) -> str:
        """What keeps a stream alive before its first event, for a client with these headers."""
        return ": waiting\n\n"

    def events(self, body: Json, response: Json) -> Iterator[str]:
        """A finished response as a stream."""
        yield event(response)

    def error(self, status: int, details: Json) -> Json:
        """`details` has a `message`, and whatever else a provider put beside it."""
        kind = "invalid_request_error"
        code = "invalid_api_key" if status == 401 else kind
        return {"error": {"type": kind, "code": code, "param": None} | details}

    def error_events(self, error: Json) -> Iterator[str]:
        """The same error, once the stream has begun."""
        yield event(error)

    def limit_problems(self, body: Json) -> Iterator[str]:
        for name in self.limit_fields:
            yield from count_problems(body, name, _LONGEST_REPLY)

    def relayed(
        self, body: Json, headers: Mapping[str, str], stored: Json, default_limit: int | None
    ) -> Relayed:
        limit = max(filter(None, map(body.get, self.limit_fields)), default=None)
        if self.limit_fields and default_limit and not limit:
            body, limit = body | {self.limit_fields[0]: default_limit}, default_limit
        return Relayed(self.path, self.purpose, body, headers, stored, limit, self.as_chat(body))

    def response(self, body: Json, record: CallRecord) -> Json:
        given = record.reply.response
        return given.body if given and not given.is_translated else self.compose(body, record)

    def calls(self, record: CallRecord) -> tuple[ToolCall, ...]:
        given = record.reply.response
        is_own = given and not given.is_translated
        return tuple(self.calls_in(given.body)) if given and is_own else record.reply.tool_calls


def event(data: Json) -> str:
    return f"data: {compact_json(data)}\n\n"


def named_event(kind: str, /, **fields: Any) -> str:
    return f"event: {kind}\n{event({'type': kind, **fields})}"


def are_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)


def message_problems(body: Json) -> Iterator[str]:
    messages: Any = body.get("messages")
    if not (messages and are_objects(messages)) or any(
        not isinstance(message.get("role"), str) for message in messages
    ):
        yield "`messages` must be a list of objects, each with a `role`."


def count_problems(body: Json, name: str, most: int) -> Iterator[str]:
    if (value := body.get(name)) is not None and not (type(value) is int and 1 <= value <= most):
        yield f"`{name}` must be a whole number from 1 to {most:,}."


def request_problem(body: Any, api: Api) -> str | None:
    return next(_problems(body, api), None)


def _problems(body: Any, api: Api) -> Iterator[str]:
    """Each check relies on those before it, so only the first problem may be taken."""
    if not isinstance(body, dict):
        yield "The request must be a JSON object."
    if _depth(body) > 100:
        yield "The request is nested too deeply."
    yield from api.problems(body)
    yield from api.limit_problems(body)
    try:
        for message in api.as_chat(body).body["messages"]:
            message_text(message)
    except KeyError as error:
        yield f"A part of the request lacks the field {error}."
    except (TypeError, AttributeError, ValueError):
        yield "A message, a tool or a setting in the request has the wrong type."


def _depth(value: Any) -> int:
    level, depth = [value], 0
    while level and depth <= 100:
        holders = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for held in holders for item in held if isinstance(item, dict | list)]
        depth += 1
    return depth


RESULT_ROLES = ("tool", "function")


def name_of(entry: Any) -> str | None:
    """Of a tool, of a call, or of the choice of a tool."""
    name = at(entry, "function", "name") or at(entry, "custom", "name") or at(entry, "name")
    return str(name) if name else None


def tools_in(chat: Json) -> Iterator[str]:
    return filter(None, map(name_of, objects(chat.get("tools")) + objects(chat.get("functions"))))


def results_in(chat: Json, called: Mapping[str, str]) -> Iterator[tuple[str | None, Json]]:
    """Each result's message, with the name of its tool.

    `called` names calls by id, for a conversation whose earlier turns the provider holds.
    """
    # Some servers give every call the same id, so a result answers the first one still open.
    open_calls: list[Json] = []
    for message in chat["messages"]:
        open_calls = objects(message.get("tool_calls")) or open_calls
        if message["role"] in RESULT_ROLES:
            answered = message.get("tool_call_id")
            call = next((each for each in open_calls if each.get("id") == answered), None)
            open_calls = [each for each in open_calls if each is not call]
            yield name_of(call) or name_of(message) or called.get(str(answered)), message
