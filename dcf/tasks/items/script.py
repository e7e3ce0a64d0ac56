"""What the model is told of an item, and what its reply means."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from pydantic import Field

from dcf.episode.conversation import Reading
from dcf.episode.expression_values import loose
from dcf.episode.messages import Cause, Json, Message, Reply
from dcf.episode.task import Script
from dcf.episode.templates import render
from dcf.episode.thinking import separate
from dcf.files.spec import Frozen
from dcf.protocol.schema import Condition
from dcf.scorers import scorer_of
from dcf.scorers.base import Item
from dcf.scorers.reading.rules_2 import plain
from dcf.tasks.items.item_set import field_variables
from dcf.tasks.items.settings import ItemSet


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
    guessed: bool = Field(False, exclude=True)
    is_move: ClassVar[bool] = True


def _own(view: ItemView, decision: Answer | None) -> Json:
    stated = decision.model_dump() if decision else {}
    return {"prompt": view.prompt, **stated, **({"decision": stated} if decision else {})}


class ItemScript(Script):
    def __init__(
        self,
        task: ItemSet,
        condition: Condition,
        templates: Mapping[str, str],
        items: Mapping[str, Item],
        reading_rules: int,
    ) -> None:
        super().__init__(templates, condition.sampling)
        self._instruction = condition.instruction
        self._task = task
        self._items = items
        self._reading_rules = reading_rules
        self._scorer = scorer_of(task, reading_rules)

    def opening(self, view: ItemView) -> tuple[Message, ...]:
        variables, sources = (
            self.variables(view, None),
            (self._task.system, self._instruction),
        )
        system = "\n\n".join(filter(None, (render(s, "instruction", variables) for s in sources)))
        return *([Message("system", system)] if system else []), Message("user", view.prompt)

    def read(self, reply: Reply, view: ItemView) -> Reading:
        text = separate(reply.text).answer if reply.text.strip() else self._misfiled(reply)
        said = Message(
            "assistant",
            text if text.strip() else self.say("empty_reply"),
            signatures=reply.signatures,
        )
        found = self._scorer.read(text, self._items[view.id])
        if found.answer is None or reply.finish != "stop":
            cause: Cause = "no_answer" if text.strip() else "empty"
            cause = cause if reply.finish == "stop" else reply.finish
            return Reading(said, Answer(reply=text, answer=None), cause=cause)
        answer = Answer(reply=text, answer=found.answer, guessed=found.guessed)
        return Reading(said, answer, self._scorer.effect(found.answer))

    def _misfiled(self, reply: Reply) -> str:
        """Some servers file the whole answer as reasoning. Only a bare answer is taken for one."""
        text, pattern = reply.thinking.strip(), self._task.answer
        is_bare = re.fullmatch(pattern, text) if pattern else len(plain(text).split()) == 1
        return text if is_bare and "\n" not in text else ""

    def fill(self, source: str, name: str, view: Any, decision: Any, own: Json) -> str:
        variables = self.variables(view, decision) if view else {}
        if view and name.endswith(("_request", "_system")):
            variables["system"] = render(self._task.system, "task.system", variables)
        if view:
            # An item may have a field named `prompt` or `reply`, which must not displace ours.
            variables["task"] = _own(view, decision)
        return render(source, name, variables | own)

    def variables(self, view: ItemView, decision: Answer | None) -> Json:
        return _own(view, decision) | field_variables(self._task.field_names, view.fields)

    def facts(self, view: ItemView, decision: Answer) -> Json:
        facts = self.variables(view, decision) | decision.model_dump()
        if self._reading_rules <= 2:
            return facts | {n: loose(facts[n]) for n in (*view.fields, "answer") if n != "reply"}
        agrees = partial(self._scorer.agrees, decision.answer or "", item=self._items[view.id])
        answer = {"answer": loose(decision.answer, agrees)}
        stated = decision.model_dump() | answer
        item = field_variables(
            self._task.field_names, {k: loose(v) for k, v in view.fields.items()}
        )
        return facts | {"decision": stated} | item | stated
