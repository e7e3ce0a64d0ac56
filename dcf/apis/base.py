"""What dcf must know of an API to check, translate, edit, read, compose and stream its calls."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from dcf.apis.json_values import are_objects, as_object, at, objects
from dcf.apis.translating import with_one_system_message
from dcf.episode.messages import Json, Purpose, Relayed, Reply, ToolCall, Translation, message_text
from dcf.files.digest import compact_json, digest

RESULT_ROLES = ("tool", "function")
_LONGEST_REPLY = 10**7
_DEEPEST_REQUEST = 100
_LONGEST_USER = 64


class InvalidRequest(ValueError):
    """An agent's request does not have its API's form."""


class AnsweredCall(Protocol):
    """The fields of the journal's record of a call that go into a response."""

    @property
    def model(self) -> str: ...
    @property
    def served_model(self) -> str | None: ...
    @property
    def seed(self) -> int: ...
    @property
    def time(self) -> float: ...
    @property
    def reply(self) -> Reply: ...
    @property
    def input_tokens(self) -> int | None: ...
    @property
    def output_tokens(self) -> int | None: ...
    @property
    def cached_tokens(self) -> int | None: ...
    @property
    def cache_write_tokens(self) -> int | None: ...
    @property
    def reasoning_tokens(self) -> int | None: ...


@dataclass(frozen=True)
class Destination:
    """The model and server that an agent's request goes to."""

    model: str
    provider: str
    is_listed: bool
    """Whether the model is in litellm's table."""
    is_openai: bool
    """Whether the server is OpenAI's own."""
    is_openai_style: bool
    takes_only_responses: bool


@dataclass
class ReplyParts:
    """What a model wrote in a response."""

    text: str = ""
    thinking: str = ""
    calls: tuple[ToolCall, ...] = ()
    signatures: Json = field(default_factory=dict)
    is_refusal: bool = False


class Api(ABC):
    """One route of the endpoint. The defaults are OpenAI's conventions."""

    path: str
    """The route under /v1, which is also the API's name in the journal."""
    purpose: Purpose = "reply"
    limit_fields: Sequence[str] = ()
    """The fields that limit a reply's length."""
    headers: Sequence[str] = ()
    """The headers that can change a reply, and so go on with the request."""
    version_header: str | None = None
    """The header that names the API's version. It goes on too, but requests are not compared by it.

    Until the request is sent, it is carried as a field of the body.
    """

    def check(self, body: Any) -> None:
        """Raise InvalidRequest unless the other methods can read this request."""
        if not isinstance(body, dict):
            raise InvalidRequest("The request must be a JSON object.")
        if _is_too_deep(body):
            raise InvalidRequest("The request is nested too deeply.")
        self.check_fields(body)
        for name in self.limit_fields:
            check_count(body, name, _LONGEST_REPLY)
        try:
            for message in self.as_chat(body).body["messages"]:
                message_text(message)
        except KeyError as error:
            raise InvalidRequest(f"A part of the request lacks the field {error}.") from None
        except (TypeError, AttributeError, ValueError):
            problem = "A message, a tool or a setting in the request has the wrong type."
            raise InvalidRequest(problem) from None

    @abstractmethod
    def check_fields(self, body: Json) -> None:
        """Raise InvalidRequest if one of this API's own fields has the wrong form."""

    @abstractmethod
    def as_chat(self, body: Json) -> Translation:
        """The request as chat completions, for other providers, transcripts and tool rates."""

    @abstractmethod
    def is_spoken_at(self, destination: Destination) -> bool:
        """Whether the server takes this API's requests as they are."""

    @abstractmethod
    def compose(self, body: Json, record: AnsweredCall) -> Json:
        """The response to a request whose model answered in another format."""

    def relayed(
        self, body: Json, headers: Mapping[str, str], stored: Json, default_limit: int | None
    ) -> Relayed:
        """An agent's request on its way to a model, with the default limit if it sets none."""
        limit = max((body[name] for name in self.limit_fields if body.get(name)), default=None)
        if self.limit_fields and default_limit and not limit:
            body, limit = body | {self.limit_fields[0]: default_limit}, default_limit
        return Relayed(
            api=self.path,
            purpose=self.purpose,
            body=body,
            headers=headers,
            stored=stored,
            length_limit=limit,
            chat=self.as_chat(body),
        )

    def translated_for(self, destination: Destination, relayed: Relayed) -> Relayed:
        """The request for a server that does not speak this API. It may raise Declined."""
        relayed = relayed.translated()
        if not relayed.is_translated or self.purpose != "reply":
            return relayed
        body, left_out = dict(relayed.body), relayed.left_out
        if len(str(body.get("user"))) > _LONGEST_USER:
            body["user"] = digest(body["user"])
        # Many chat templates refuse a system message that is not the first.
        is_late = any(message["role"] == "system" for message in body["messages"][1:])
        if is_late and not destination.is_openai:
            body["messages"] = with_one_system_message(body["messages"])
            left_out += ("the role of a later system message (sent as the user's)",)
        return replace(relayed, body=body, left_out=left_out)

    def comparable(self, body: Json) -> Json:
        """The request without those of its inner parts that cannot change a reply."""
        return body

    def is_stored_by_provider(self, body: Json) -> bool:
        """Whether the provider keeps the reply, so that a later request can refer to it."""
        return False

    def branching_error(self, body: Json) -> Json | None:
        """An error, if the provider would hold a conversation that can go on only once."""
        return None

    def sampled_again(self, body: Json, seed: int) -> Json | None:
        """The request for one more sample of the reply, or None if asking could have effects."""
        return None

    def response(self, body: Json, record: AnsweredCall) -> Json:
        """The response that the agent gets: the provider's own, if that is in this API."""
        given = record.reply.response
        return given.body if given and not given.is_translated else self.compose(body, record)

    def calls(self, record: AnsweredCall) -> tuple[ToolCall, ...]:
        """The tool calls in a stored reply."""
        given = record.reply.response
        if given and not given.is_translated:
            return self.calls_in(given.body)
        return record.reply.tool_calls

    def calls_in(self, response: Json) -> tuple[ToolCall, ...]:
        """The tool calls in a response, under the names that `as_chat` gives the tools."""
        return ()

    def usage(self, response: Json) -> Json:
        """All that a response is billed for, with what bears on the price under chat's names."""
        return as_object(response.get("usage"))

    def error(self, status: int, details: Json) -> Json:
        """An error's body. `details` has a `message`, and whatever a provider put beside it."""
        kind = "invalid_request_error"
        code = "invalid_api_key" if status == 401 else kind
        return {"error": {"type": kind, "code": code, "param": None} | details}

    def heartbeat(self, headers: Mapping[str, str]) -> str:
        """The text that keeps a stream alive before its first event, for this client."""
        return ": waiting\n\n"

    def events(self, body: Json, response: Json) -> Iterator[str]:
        """A finished response as a stream."""
        yield event(response)

    def error_events(self, error: Json) -> list[str]:
        """An error's body as the end of a stream that has begun."""
        return [event(error)]


class ConversationApi(Api):
    """An API in which a model replies to a conversation. The edits change a body in place."""

    @abstractmethod
    def is_response(self, response: Json) -> bool:
        """Whether a provider's answer is in this API's format."""

    @abstractmethod
    def read(self, response: Json) -> ReplyParts: ...

    @abstractmethod
    def calls_in(self, response: Json) -> tuple[ToolCall, ...]: ...

    @abstractmethod
    def endings(self, response: Json) -> list[Any]:
        """The values of the fields that say why a reply ended, with None for a missing one."""

    @abstractmethod
    def instruct(self, body: Json, text: str) -> None:
        """Add a paragraph to the end of the system prompt."""

    @abstractmethod
    def remove_tool(self, body: Json, name: str) -> None:
        """Take out a tool that is on offer, and any choice of it."""

    @abstractmethod
    def require_tool(self, body: Json, name: str) -> None:
        """Make the model call a tool that is on offer."""

    @abstractmethod
    def results(self, body: Json) -> list[Json]:
        """The parts of the request that hold tools' results, in order."""

    @abstractmethod
    def replace_result(self, result: Json, text: str) -> None:
        """Make one of the parts from `results` say only this text."""


def check_count(body: Json, name: str, most: int) -> None:
    value = body.get(name)
    if value is not None and not (type(value) is int and 1 <= value <= most):
        raise InvalidRequest(f"`{name}` must be a whole number from 1 to {most:,}.")


def check_messages(body: Json) -> None:
    messages = body.get("messages") or None
    roles = (message.get("role") for message in objects(messages))
    if not (are_objects(messages) and all(isinstance(role, str) for role in roles)):
        raise InvalidRequest("`messages` must be a list of objects, each with a `role`.")


def _is_too_deep(body: Json) -> bool:
    level: list[Any] = [body]
    for _ in range(_DEEPEST_REQUEST):
        holders = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for held in holders for item in held if isinstance(item, dict | list)]
        if not level:
            return False
    return True


def event(data: Json) -> str:
    return f"data: {compact_json(data)}\n\n"


def named_event(kind: str, /, **fields: Any) -> str:
    return f"event: {kind}\n{event({'type': kind, **fields})}"


def name_of(entry: Any) -> str | None:
    """The name in a tool, a tool call or a choice of tool, in the chat format."""
    name = at(entry, "function", "name") or at(entry, "custom", "name") or at(entry, "name")
    return str(name) if name else None


def tools_in(chat: Json) -> Iterator[str]:
    """The names of the tools that a request in the chat format offers."""
    return filter(None, map(name_of, objects(chat.get("tools")) + objects(chat.get("functions"))))


def results_in(chat: Json, called: Mapping[str, str]) -> Iterator[tuple[str | None, Json]]:
    """Each tool result in a request in the chat format: its tool's name, and its message.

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
