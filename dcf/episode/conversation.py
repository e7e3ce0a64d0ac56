"""A conversation as a value, so that a stage can take it several ways at once."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from dcf.episode.messages import Cause, Message
from dcf.episode.records import Effect
from dcf.workspace.values import FolderChange


@dataclass(frozen=True)
class Conversation:
    messages: tuple[Message, ...]
    view: Any
    """All that the player may know, as the task types it."""
    change: FolderChange | None = None
    """In a workspace, what its replies have made of the untouched folder."""

    def heard(self, message: Message) -> "Conversation":
        return replace(self, messages=(*self.messages, message))

    def told(self, text: str) -> "Conversation":
        *earlier, last = self.messages
        if last.role != "assistant":
            # Some chat templates refuse two turns of the user's in a row.
            joined = replace(last, content=f"{last.content}\n\n{text}")
            return replace(self, messages=(*earlier, joined))
        answers = [Message("tool", text, answers=call.id) for call in last.tool_calls]
        return replace(self, messages=(*self.messages, *(answers or [Message("user", text)])))


@dataclass(frozen=True)
class Reading:
    """What a reply means. With neither an effect nor a cause, it uses a tool."""

    message: Message
    """The reply as it stands in the conversation from now on."""
    decision: Any = None
    effect: Effect | None = None
    cause: Cause | None = None
    complaint: Callable[[], str] = str
    repaired: bool = False


@dataclass(frozen=True)
class Question:
    """A conversation that awaits a decision, and what led up to it."""

    conversation: Conversation
    provisional: Any = None
    aided: bool = False
    about: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Proposal:
    """A decision that has not been executed. Two are equal when they would have the same effect."""

    effect: Effect | None
    """An action, a test's operations, or an item's answer. None if there is no valid one."""
    decision: Any = field(compare=False)
    """A `dcf.Decision` on the machine. On items it has `reply` and `answer`."""
    question: Question = field(compare=False, repr=False)
    conversation: Conversation = field(compare=False, repr=False)
    """The conversation up to the reply that gave the decision."""

    @classmethod
    def pending(cls, conversation: Conversation) -> "Proposal":
        """What stands in the draft's place before there is one."""
        return cls(None, None, Question(conversation), conversation)
