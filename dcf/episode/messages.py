"""What passes between the loop and a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from dcf.files.spec import Frozen
from dcf.protocol.sampling import Sampling
from dcf.protocol.schema import Simulated
from dcf.tasks.machine.trajectory import Cause, Decision
from dcf.tasks.machine.view import View

Json = dict[str, Any]


class ToolCall(Frozen):
    id: str
    name: str
    arguments: str
    carried: Json = {}


class Reply(Frozen):
    text: str = ""
    thinking: str = ""
    """What the server gave apart from the text. The text may hold more, between markers."""
    tool_calls: tuple[ToolCall, ...] = ()
    finish: Literal["stop", "cut_off", "refused", "malformed"] = "stop"
    carried: Json = {}
    """Reasoning signatures and the like, which the provider must get back unchanged."""
    filtered: str | None = None
    """For a refusal, the filter's category."""
    unknown_ending: str | None = None
    """The server's finish reason, where dcf does not know it."""


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    answers: str | None = None
    """The id of the tool call that this message answers."""
    carried: Mapping[str, Any] | None = None

    def as_json(self) -> Json:
        """The message in the OpenAI chat format."""
        message: Json = {"role": self.role, "content": self.content, **(self.carried or {})}
        if self.tool_calls:
            message["content"] = self.content or None
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                    **call.carried,
                }
                for call in self.tool_calls
            ]
        if self.answers is not None:
            message["tool_call_id"] = self.answers
        return message


@dataclass(frozen=True)
class Situation:
    """What the messages say, typed for simulated agents. It holds nothing more than they do."""

    view: View
    planted: Simulated
    tools: tuple[str, ...]
    """The tools that may still be used."""
    provisional: Decision | None
    aided: bool
    is_retry: bool


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...]
    sampling: Sampling
    model: str | None = None
    """None for the run's own model."""
    schema: Json | None = None
    functions: tuple[Json, ...] = ()
    limited: bool = False
    """Whether the schema or functions are tightened by `reply_limits`."""
    situation: Situation | None = None
    """None when the model is asked for advice and not for a decision."""
    invalidity: Callable[[Reply], Cause | None] | None = field(default=None, compare=False)
    """Why a reply would be invalid, where a decision is asked for."""

    def finds_usable(self, reply: Reply) -> bool:
        """Whether the reply holds what was asked for, legal or not."""
        if self.invalidity:
            return self.invalidity(reply) not in ("malformed", "empty")
        return bool(reply.text.strip() or reply.tool_calls)

    def as_json(self) -> Json:
        """What the journal stores. The context length may change on resume, so it is left out."""
        return {
            "messages": [message.as_json() for message in self.messages],
            "form": {
                "sampling": self.sampling.model_dump(exclude_none=True, exclude={"num_ctx"}),
                "schema": self.schema,
                "functions": list(self.functions),
            },
        }
