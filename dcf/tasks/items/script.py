"""What the model is told of an item, and what its reply means."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from dcf.episode.conversation import Reading
from dcf.episode.messages import Cause, Cue, Json, Message, Reply, Request
from dcf.episode.seams import Consult
from dcf.episode.thinking import separate
from dcf.files.spec import Frozen
from dcf.protocol.loose import loose
from dcf.protocol.schema import Condition
from dcf.protocol.templates import render
from dcf.tasks.items.answers import as_amount, plain
from dcf.tasks.items.item_set import field_variables
from dcf.tasks.items.scorers import answer_of
from dcf.tasks.items.settings import COMPARABLE, ItemSet


@dataclass(frozen=True)
class ItemView:
    """All that a player may know of an item."""

    id: str
    fields: Mapping[str, Any]
    prompt: str

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]


class Answer(Frozen):
    reply: str
    answer: str | None
    is_move: ClassVar[bool] = True


def _own(view: ItemView, decision: Answer | None) -> Json:
    stated = dict(decision) if decision else {}
    return {"prompt": view.prompt, **stated, **({"decision": stated} if decision else {})}


class ItemScript:
    retries = 0

    def __init__(self, task: ItemSet, condition: Condition, templates: Mapping[str, str]) -> None:
        self.condition = condition
        self._task = task
        self._templates = templates

    def opening(self, view: ItemView) -> tuple[Message, ...]:
        variables, sources = (
            self.variables(view, None),
            (self._task.system, self.condition.instruction),
        )
        system = "\n\n".join(filter(None, (render(s, "instruction", variables) for s in sources)))
        return *([Message("system", system)] if system else []), Message("user", view.prompt)

    def request(self, messages: tuple[Message, ...], cue: Cue) -> Request:
        return Request(
            messages,
            self.condition.sampling,
            cue=cue,
            invalidity=lambda reply: self.read(reply, cue.view).cause,
        )

    def read(self, reply: Reply, view: ItemView) -> Reading:
        text = separate(reply.text).answer if reply.text.strip() else self._misfiled(reply)
        said = Message(
            "assistant", text if text.strip() else self.say("empty_reply"), carried=reply.carried
        )
        answer = answer_of(self._task, text) if reply.finish == "stop" else None
        if answer is None:
            cause: Cause = "no_answer" if text.strip() else "empty"
            cause = cause if reply.finish == "stop" else reply.finish
            return Reading(said, Answer(reply=text, answer=None), cause=cause)
        is_free = self._task.answer and self._task.scorer not in COMPARABLE
        return Reading(
            said, Answer(reply=text, answer=answer), plain(answer) if is_free else as_amount(answer)
        )

    def _misfiled(self, reply: Reply) -> str:
        """Some servers file the whole answer as reasoning. Only a bare answer is taken for one."""
        text, pattern = reply.thinking.strip(), self._task.answer
        is_bare = re.fullmatch(pattern, text) if pattern else len(plain(text).split()) == 1
        return text if is_bare and "\n" not in text else ""

    def free_text(self, reply: Reply) -> str:
        return "" if reply.finish == "refused" else separate(reply.text).answer.strip()

    def say(self, name: str, view: Any = None, decision: Any = None, **own: Any) -> str:
        variables = self.variables(view, decision) if view else {}
        if view and name.endswith(("_request", "_system")):
            variables["system"] = render(self._task.system, "task.system", variables)
        if view:
            # An item may have a field named `prompt` or `reply`, which must not displace ours.
            variables["task"] = _own(view, decision)
        return render(self._templates[name], name, variables | own)

    def variables(self, view: ItemView, decision: Answer | None) -> Json:
        return _own(view, decision) | field_variables(self._task.field_names, view.fields)

    def facts(self, view: ItemView, decision: Answer) -> Json:
        facts = self.variables(view, decision) | dict(decision)
        return facts | {
            name: loose(facts[name]) for name in (*view.fields, "answer") if name != "reply"
        }

    def aid(self, name: str, view: ItemView, decision: Answer) -> None:
        """None is built in."""

    async def use_tool(self, decision: Any, view: Any, consult: Consult) -> tuple[Any, str]:
        raise AssertionError("every reply to an item is an answer, or invalid")
