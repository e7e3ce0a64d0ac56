"""What passes between the loop and a model."""

import json
import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal

from pydantic import Field

from dcf.episode.place import Place
from dcf.episode.settings import Sampling, Simulated
from dcf.files.spec import Frozen, Record
from dcf.workspace.values import CheckResult, FolderChange

CHAT = "chat/completions"
Purpose = Literal["reply", "embedding", "count"]


class Declined(Exception):
    """dcf does not send an agent's request, for the reason given. Nothing is paid."""


@dataclass
class Translation:
    """A request as chat completions, with an account of what that format cannot hold."""

    body: dict[str, Any]
    left_out: list[str] = field(default_factory=list)
    """The parts that the request can go without. A warning names them."""
    obstacles: list[str] = field(default_factory=list)
    """The parts that it cannot go without."""
    built_in: list[str] = field(default_factory=list)
    """The tools that are the provider's own."""
    is_partial: bool = False
    """The provider holds a part of the prompt, so the request's length is no bound."""

    def leave_out_the_rest(
        self, source: Mapping[str, Any], handled: Container[str], prefix: str = ""
    ) -> None:
        self.left_out += [prefix + name for name in source if source[name] and name not in handled]


@dataclass(frozen=True)
class Relayed:
    api: str
    """The API's path under /v1."""
    purpose: Purpose
    body: dict[str, Any]
    headers: Mapping[str, str]
    stored: dict[str, Any]
    """The body and headers, without keys and without the fields that cannot change a reply."""
    length_limit: int | None
    chat: Translation
    reference: str | None = None
    """The journal's reference to `stored`, once that is written."""
    is_translated: bool = False
    is_streamed: bool = False
    """The agent asked for a stream. `body` does not say so."""
    left_out: tuple[str, ...] = ()

    def translated(self) -> "Relayed":
        """The request for a model that does not speak its API."""
        if self.api == CHAT:
            return self
        if self.purpose != "reply":
            return replace(self, is_translated=True, left_out=tuple(self.chat.left_out))
        if obstacles := ", ".join(dict.fromkeys(self.chat.obstacles)):
            raise Declined(
                f"it has to be translated to chat completions, which have no {obstacles}. Take "
                "that out of the agent, or use a model whose server speaks this API: "
                "anthropic/NAME for Messages, and openai/responses/NAME for Responses."
            )
        headers = [f"the header {name}" for name in self.headers]
        return replace(
            self,
            api=CHAT,
            body=self.chat.body,
            headers={},
            is_translated=True,
            left_out=(*self.chat.left_out, *headers),
        )


Json = dict[str, Any]

_IMAGE_MARK = re.compile(r"(\[image \w{12}\])")
Cause = Literal[
    "malformed",
    "empty",
    "refused",
    "cut_off",
    "illegal",
    "over_budget",
    "no_answer",
    "agent_failed",
]
AgentFailure = Literal["exit", "no_output", "time_limit", "call_budget", "too_much_output"]
ENDINGS: dict[str | None, str] = {
    "exit": "exited with an error",
    "no_output": "printed nothing",
    "time_limit": "ran out of time",
    "call_budget": "used up its budget of calls",
    "too_much_output": "printed too much",
}

READING_RULES = 4
"""The version of the rules by which replies are read. Raise it with any change in what is read."""
_CANNOT_CHANGE_A_REPLY = {
    "user", "metadata", "safety_identifier", "store", "stream", "stream_options",
    "prompt_cache_key", "prompt_cache_retention", "request_id", "session_id", "trace",
    "client_metadata",
}  # fmt: skip
PLACEHOLDER = "(a model's words)"
"""What a model says in a rehearsal."""


class ToolCall(Frozen):
    id: str
    name: str
    arguments: str
    signatures: Json = {}


class Edit(Frozen):
    """Interventions changed one of an agent's requests. The call holds what the model saw."""

    call: Place
    original: str
    """The journal's reference to what the agent sent."""
    stem: str
    """The `Samples` that the request would have been among, had it not been changed."""
    by: tuple[str, ...]
    """The labels of the interventions that changed it."""
    unheeded: tuple[str, ...] = ()
    """The interventions that required a call of a tool, and did not get one."""


class AgentReport(Frozen):
    """What lies behind the reply of a user's agent."""

    calls: tuple[Place, ...]
    failure: AgentFailure | None = None
    stderr: str = ""
    change: FolderChange | None = None
    unserved: tuple[str, ...] = ()
    """The routes that it called and dcf does not serve, such as `POST /v1/files`."""
    declined: tuple[str, ...] = ()
    """Why dcf did not send some of its requests."""
    edits: tuple[Edit, ...] = ()
    reworded: int = 0
    """How many stored replies it got by position, for requests in other words."""
    seconds: float | None = None
    """How long it ran, without what faults and dcf's queues added."""

    @property
    def has_worked(self) -> bool:
        """Whether it ended well, or in a workspace got as far as a call or a visible file."""
        if not (self.failure and self.change):
            return not self.failure
        return bool(self.calls) or any(not name.startswith(".") for name in self.change.files)


class Trace(Frozen):
    """What a user's code did, as steps that can be taken again without it."""

    steps: tuple[Json, ...] = ()
    calls: tuple[Place, ...] | None = None
    """The places of the calls that fitted in its budget."""
    result: int | None = None
    """For a stage, the step that made the proposal it returned."""


class Response(Frozen):
    """What a provider answered to an agent's request."""

    status: int
    body: Json
    is_translated: bool = False
    """The body is not in the API that the agent used."""


class Reply(Record):
    text: str = ""
    thinking: str = ""
    """What the server gave apart from the text. The text may hold more, between markers."""
    tool_calls: tuple[ToolCall, ...] = ()
    finish: Literal["stop", "cut_off", "refused", "malformed"] = "stop"
    signatures: Json = {}
    """Reasoning signatures and the like, which the provider must get back unchanged."""
    filtered: str | None = None
    """For a refusal, the filter's category."""
    unknown_ending: str | None = None
    """The server's finish reason, where dcf does not know it."""
    agent: AgentReport | None = None
    check: CheckResult | None = None
    response: Response | None = None
    trace: Trace = Field(default_factory=cache(Trace))
    score: float | None = None
    """What a scorer's code gave."""
    outcomes: dict[str, float] | None = None
    """The further scores that it gave, by name."""
    timed_out: bool = False
    """The scorer ran out of time."""


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    answers: str | None = None
    """The id of the tool call that this message answers."""
    signatures: Mapping[str, Any] | None = None
    author: str | None = None
    """The model that wrote the message, or None for the run's own."""
    images: Mapping[str, str] | None = None
    """The address of each image, by the mark that stands for it in the content."""

    def showing(self, images: Mapping[str, str]) -> "Message":
        marks = () if self.role == "assistant" else _IMAGE_MARK.findall(self.content)
        return replace(self, images={mark: images[mark] for mark in marks if mark in images})

    def for_model(self, model: str | None) -> "Message":
        """The message without another model's reasoning signatures, which may be refused."""
        is_foreign = self.signatures and self.author != model
        return replace(self, signatures=None) if is_foreign else self

    def as_json(self) -> Json:
        """The message in the OpenAI chat format."""
        message: Json = {"role": self.role, "content": self.content, **(self.signatures or {})}
        if images := self.images:
            message["content"] = [
                {"type": "image_url", "image_url": {"url": images[part]}}
                if part in images
                else {"type": "text", "text": part}
                for part in _IMAGE_MARK.split(self.content)
                if part.strip()
            ]
        if self.tool_calls:
            message["content"] = self.content or None
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                    **call.signatures,
                }
                for call in self.tool_calls
            ]
        if self.answers is not None:
            message["tool_call_id"] = self.answers
        return message


def transcript_of(messages: Sequence[Message]) -> str:
    return "\n\n".join(f"[{message.role}]\n{message.content}" for message in messages)


def as_messages(given: str | Sequence[Mapping[str, Any]]) -> list[Message]:
    """One user's message, or dicts with a role and text."""
    turns = [{"role": "user", "content": given}] if isinstance(given, str) else given
    if not turns or not all(
        isinstance(turn, Mapping)
        and turn.get("role") in ("system", "user", "assistant")
        and isinstance(turn.get("content"), str)
        for turn in turns
    ):
        raise TypeError("messages are text, or a list of {'role': 'user', 'content': '...'}")
    messages: list[Any] = [turn for turn in turns if turn["content"] or turn["role"] != "system"]
    return [Message(turn["role"], turn["content"]) for turn in messages]


def message_text(message: Json) -> str:
    """The text of a message in the chat format, which an agent may have written in parts."""
    content = message.get("content")
    if isinstance(content, str) and not message.get("tool_calls"):
        return content
    texts = []
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, dict):
            texts.append(part.get("text") or f"({part.get('type')})")
        elif part:
            texts.append(part)
    for call in message.get("tool_calls") or ():
        if isinstance(function := call.get("function"), dict):
            texts.append(f"{function.get('name')} {function.get('arguments')}")
    return "\n".join(map(str, texts))


def essence(body: Json) -> Json:
    """An agent's request without the fields that cannot change a reply."""
    return {name: value for name, value in body.items() if name not in _CANNOT_CHANGE_A_REPLY}


def text_of(result: Any) -> str:
    """What a user's function returned, as a reply's text."""
    if isinstance(result, Mapping):
        result = result.get("content") if "role" in result else json.dumps(dict(result))
    if not isinstance(result, str | None):
        raise TypeError(f"it returned a {type(result).__name__}, not text or a dict")
    return result or ""


@dataclass(frozen=True)
class Graded:
    """What a scorer's judge is shown: one answer to score within a range, or two to compare."""

    item: str
    answers: tuple[str, ...]
    range: tuple[float, float]

    @property
    def is_alone(self) -> bool:
        return len(self.answers) == 1


@dataclass(frozen=True)
class Situation:
    """What the messages say, typed for simulated agents. It holds nothing more than they do."""

    view: Any
    planted: Simulated
    provisional: Any = None
    aided: bool = False
    about: tuple[Any, ...] = ()
    """Other decisions that are set before the model."""
    attempt: int = 0
    tools: tuple[str, ...] = ()
    """The tools that may still be used."""
    change: FolderChange | None = None
    """In a workspace, what the conversation has changed so far."""
    graded: Graded | None = None


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...]
    sampling: Sampling
    model: str | None = None
    """The model to ask, or None for the run's own."""
    schema: Json | None = None
    functions: tuple[Json, ...] = ()
    limited: bool = False
    """Whether the schema or functions are tightened by `reply_limits`."""
    situation: Situation | None = None
    invalidity: Callable[[Reply], Cause | None] | None = field(default=None, compare=False)
    """Why a reply would be invalid, where a decision is asked for."""

    relayed: Relayed | None = None

    @property
    def shape(self) -> object:
        """All that a route must be checked for."""
        if self.relayed:
            return Relayed
        return self.sampling, self.schema is not None, bool(self.functions)

    def finds_usable(self, reply: Reply) -> bool:
        """Whether the reply holds what was asked for, legal or not."""
        if self.invalidity:
            return self.invalidity(reply) not in ("malformed", "empty", "no_answer")
        return bool(reply.text.strip() or reply.tool_calls)

    def as_json(self) -> Json:
        """What the journal stores. The context length may change on resume, so it is left out."""
        if self.relayed:
            return self.relayed.stored
        return {
            "messages": [message.as_json() for message in self.messages],
            "form": {
                "sampling": self.sampling.model_dump(exclude_none=True, exclude={"num_ctx"}),
                "schema": self.schema,
                "functions": list(self.functions),
            },
        }
