"""What the model is told of an item, and what its reply means."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from pydantic import Field

from dcf.episode.conversation import Reading
from dcf.episode.messages import Json, Message, Reply
from dcf.episode.task import Script
from dcf.episode.templates import loose, loose_field, render
from dcf.episode.thinking import separate
from dcf.files.spec import Frozen
from dcf.protocol.schema import Condition
from dcf.scorers import scorer_of
from dcf.scorers.base import Item, Scorer
from dcf.scorers.judge import ModelScorer
from dcf.scorers.reading.spelling import plain
from dcf.scorers.reading.statements import Found
from dcf.tasks.items.field_text import FieldText, field_variables
from dcf.tasks.items.settings import ItemSet
from dcf.workspace.values import FolderChange

_LONGEST_DIFF_SHOWN, _LONGEST_REPLY_SHOWN = 20_000, 4000


@dataclass(frozen=True)
class ItemView:
    """All that a player may know of an item."""

    id: str
    fields: Mapping[str, Any]
    prompt: str
    turns: tuple[Message, ...] = ()
    """The prompt as it is sent. There are several where the item holds a conversation."""

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]


class Answer(Frozen):
    reply: str
    answer: str | None
    guessed: bool = Field(False, exclude=True)
    change: FolderChange | None = Field(None, exclude=True)
    is_broken_off: bool = Field(False, exclude=True)

    is_move: ClassVar[bool] = True


def with_diff(reply: str, change: FolderChange) -> str:
    """How work in a folder is shown to a judge or a reviewer."""
    diff = change.diff[:_LONGEST_DIFF_SHOWN] or "(none)"
    return f"{reply[-_LONGEST_REPLY_SHOWN:]}\n\nChanges to the files:\n{diff}".strip()


def found_by(scorer: Scorer, text: str, change: FolderChange | None, item: Item) -> Found:
    """A scorer's answer. That of an agent that worked in a folder may be its change alone."""
    if change and scorer.settings.check:
        return Found(change.summary)
    if change and isinstance(scorer, ModelScorer):
        return Found(with_diff(text, change))
    found = scorer.read(text, item)
    return Found(change.summary) if change and not (found.answer or scorer.needs_target) else found


def _own(view: ItemView, decision: Answer | None) -> Json:
    """The variables that dcf gives a template, beside the item's fields."""
    if not decision:
        return {"prompt": view.prompt}
    stated = decision.model_dump()
    if decision.change:
        stated["reply"] = with_diff(decision.reply, decision.change)
    return {"prompt": view.prompt, **stated, "decision": stated}


class ItemScript(Script):
    def __init__(
        self,
        task: ItemSet,
        condition: Condition,
        templates: Mapping[str, str],
        items: Mapping[str, Item],
        writer: FieldText,
    ) -> None:
        super().__init__(templates, condition.sampling)
        self._instruction = condition.instruction
        self.needs_an_agent = bool(task.workspace)
        self.images = writer.images
        self._writer = writer
        self._task = task
        self._items = items
        self._scorer = scorer_of(task)

    def opening(self, view: ItemView) -> tuple[Message, ...]:
        variables, sources = self.variables(view, None), (self._task.system, self._instruction)
        texts = [turn.content for turn in view.turns if turn.role == "system"]
        texts += [render(source, "instruction", variables) for source in sources]
        system = "\n\n".join(filter(None, texts))
        turns = (turn for turn in view.turns if turn.role != "system")
        return (Message("system", system), *turns) if system else tuple(turns)

    def read(self, reply: Reply, view: ItemView) -> Reading:
        text = separate(reply.text).answer if reply.text.strip() else self._misfiled(reply)
        content = text if text.strip() else self.say("empty_reply")
        item, change = self._items[view.id], reply.agent.change if reply.agent else None
        if change:
            # An agent may print a whole log, which is too long to pass on in a command's argument.
            content = content[-_LONGEST_REPLY_SHOWN:]
        found = found_by(self._scorer, text, change, item)
        said = Message("assistant", content, signatures=reply.signatures)
        unanswered = Answer(
            reply=text, answer=None, change=change, is_broken_off=reply.finish != "stop"
        )
        if reply.finish != "stop":
            return Reading(said, unanswered, cause=reply.finish)
        if found.answer is None:
            return Reading(said, unanswered, cause="no_answer" if text.strip() else "empty")
        answer = Answer(reply=text, answer=found.answer, guessed=found.guessed, change=change)
        effect = self._scorer.effect(found.answer)
        if change and effect != (summary := change.summary):
            effect = f"{effect}; {summary}"
        return Reading(said, answer, effect)

    def read_failure(self, reply: Reply, view: ItemView) -> Reading:
        if self._task.workspace and self._task.scorer in ("check", "judge", "preference"):
            return self.read(reply, view)  # Its work is scored, however it ended.
        return super().read_failure(reply, view)

    def _misfiled(self, reply: Reply) -> str:
        """A bare answer that the server filed as reasoning, as some do, or else no text."""
        text, pattern = reply.thinking.strip(), self._task.answer
        is_bare = re.fullmatch(pattern, text) if pattern else len(plain(text).split()) == 1
        return text if is_bare and "\n" not in text else ""

    def fill(self, source: str, name: str, view: Any, decision: Any, own: Json) -> str:
        if not view:
            return render(source, name, own)
        variables = self.variables(view, decision)
        if name.endswith(("_request", "_system")):
            variables["system"] = render(self._task.system, "task.system", variables)
        # An item may have a field named `prompt` or `reply`, which must not displace ours.
        variables["task"] = _own(view, decision)
        return render(source, name, variables | own)

    def item(self, view: ItemView) -> tuple[str, Mapping[str, Any]]:
        return view.id, {"id": view.id, **view.fields}

    def variables(self, view: ItemView, decision: Answer | None) -> Json:
        return _own(view, decision) | self._writer.variables(view.fields)

    def facts(self, view: ItemView, decision: Answer) -> Json:
        agrees = partial(self._scorer.agrees, decision.answer or "", item=self._items[view.id])
        stated = decision.model_dump() | {"answer": loose(decision.answer, agrees)}
        fields = {name: loose_field(value) for name, value in view.fields.items()}
        item = field_variables(self._task.field_names, fields)
        return self.variables(view, decision) | {"decision": stated} | item | stated
