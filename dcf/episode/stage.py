"""What a stage is, and all that it can reach: never the hidden world, the target or the solver."""

import asyncio
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import Field, model_validator

from dcf.episode.conversation import Proposal, Question
from dcf.episode.messages import Json, Situation, as_messages
from dcf.episode.place import Place
from dcf.episode.sequence import CallSequence
from dcf.episode.settings import Sampling
from dcf.episode.templates import holds, render
from dcf.files.spec import Integer, OneOrMany, Spec

T = TypeVar("T")

Messages = str | Sequence[Mapping[str, str]]
Settings = Sampling | Mapping[str, Any] | None


@dataclass
class StageNotes:
    """What the driver needs to know of a stage's turn, beside its result."""

    shown: dict[str, str] = field(default_factory=dict)
    shown_in: Place | None = None
    dead_end: Proposal | None = None
    """The end of the draft's conversation, if the stage went on with it and got no valid reply."""


class Context:
    """A stage's way to the models. Its calls are stored, retried, capped, priced and resumed.

    async def second_opinion(context, draft):
        other = await context.decide(role="sample")
        return draft if other == draft else await context.decide(role="expert", model=STRONG)
    """

    def __init__(
        self, sequence: CallSequence, draft: Proposal, notes: StageNotes | None = None
    ) -> None:
        self._sequence = sequence
        self._draft = draft
        self._notes = notes or StageNotes()
        self._seed = sequence.next_seed

    @property
    def view(self) -> Any:
        """A `dcf.View` on the machine. On items, the item's fields but the target."""
        return self._draft.conversation.view

    @cached_property
    def random(self) -> Random:
        """A generator that is seeded for this decision, so that a resumed run draws the same."""
        return Random(self._seed)

    def branch(self, name: str, is_beside_the_last: bool = False) -> "Context":
        """A context for calls made side by side with others. One context makes one at a time."""
        return Context(self._sequence.branch(name, is_beside_the_last), self._draft)

    async def ask(
        self,
        messages: Messages,
        *,
        role: str,
        model: str | None = None,
        sampling: Settings = None,
        about: Sequence[Proposal] = (),
        whole: bool = False,
    ) -> str:
        """Free text, in a conversation of its own.

        Args:
            messages: One user's message, or dicts with `role` and `content`.
            role: The name under which the call is shown and counted.
            model: By default the condition's own.
            sampling: Settings to change, such as {"temperature": 1}.
            about: The proposals that the messages number. Only simulated agents look at it.
            whole: Give "" for a reply that was cut off.
        """
        situation = Situation(
            self.view, self._sequence.planted, about=tuple(each.decision for each in about)
        )
        return await self._sequence.ask(
            as_messages(messages), role, model, sampling, situation, whole
        )

    async def ask_as(
        self,
        role: str,
        proposal: Proposal | None = None,
        *,
        variables: Json | None = None,
        **how: Any,
    ) -> str:
        """`ask`, with the templates ROLE_system and ROLE_request as the messages."""
        messages = [
            {"role": "system", "content": self.say(f"{role}_system", proposal)},
            {"role": "user", "content": self.say(f"{role}_request", proposal, **variables or {})},
        ]
        return await self.ask(messages, role=role, **how)

    async def decide(
        self,
        note: str | None = None,
        *,
        role: str,
        model: str | None = None,
        sampling: Settings = None,
        after: Proposal | None = None,
        shown: Mapping[str, str] | None = None,
        about: Sequence[Proposal] = (),
    ) -> Proposal | None:
        """Another decision, or None if the replies stay invalid.

        Args:
            note: What to say in answer to the proposal. With none, its request is sampled again.
            after: That proposal; by default the draft.
            shown: Named parts of the note, whose delivery is to be counted.
        """
        base, notes = after or self._draft, self._notes
        question = base.question
        if note is not None:
            aided, others = any((shown or {}).values()), tuple(each.decision for each in about)
            question = Question(base.conversation.told(note), base.decision, aided, others)
        position = self._sequence.next_position
        proposal = await self._sequence.decide(question, role, model, sampling)
        if shown is not None and not notes.shown_in:
            notes.shown, notes.shown_in = dict(shown), self._sequence.entries[position].place
        if proposal.effect is not None:
            return proposal
        if note is not None and base is self._draft:
            notes.dead_end = proposal
        return None

    async def aid(self, name: str, proposal: Proposal) -> str:
        """The text of a built-in review aid, or of one named under `extensions`."""
        if proposal.decision is None:
            return ""
        setup, view = self._sequence.setup, proposal.conversation.view
        text = setup.script.aid(name, view, proposal.decision)
        if text is None:
            text = await setup.consult(self._sequence, name, view, proposal.decision)
        return text

    def say(self, template: str, proposal: Proposal | None = None, **variables: Any) -> str:
        """A template of the protocol's or the stage's, about the proposal or else the draft."""
        script, subject = self._sequence.setup.script, self._subject(proposal)
        if template not in script.templates and template in self._sequence.wording:
            return script.fill(self._sequence.wording[template], template, *subject, variables)
        return script.say(template, *subject, **variables)

    def fill(self, text: str, proposal: Proposal | None = None) -> str:
        """A template of the stage's own, such as its instruction."""
        variables = self._sequence.setup.script.variables(*self._subject(proposal))
        return render(text, "instruction", variables)

    def holds(self, expression: str, proposal: Proposal | None = None) -> bool:
        """Whether the expression holds. It does if the reply lacks a field that it needs."""
        value = holds(expression, self._sequence.setup.script.facts(*self._subject(proposal)))
        return self._sequence.setup.source.settled(value is not False)

    def _subject(self, proposal: Proposal | None) -> tuple[Any, Any]:
        subject = proposal or self._draft
        return subject.conversation.view, subject.decision


async def side_by_side(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like asyncio.gather, but after an error it waits for the rest, which are paid for."""
    results = []
    for result in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


Samples = Annotated[Integer, Field(ge=1, le=101)]
Rounds = Annotated[Integer, Field(ge=1, le=10)]
Models = Annotated[tuple[str, ...], OneOrMany]


class Stage(Spec):
    """How one decision is reached, from any number of model calls. Its fields are its settings.

    class Second(dcf.Stage):
        model: str | None = None
        wording = {"doubt": "Someone doubts this. Answer again."}

        async def __call__(self, context, draft):
            return await context.decide(context.say("doubt"), role="review", model=self.model)
    """

    wording: ClassVar[Mapping[str, str]] = {}
    """Its default templates. A kind of task, or a protocol, may word a built-in one otherwise."""
    shorthand: ClassVar[str | None] = None
    """The setting that a bare number gives, as in `vote: 3`."""
    needs_a_decision: ClassVar[bool] = False
    """Whether it is passed over after a draft that holds none."""
    replaces_draft: ClassVar[bool] = False
    compares_answers: ClassVar[bool] = False

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, data: Any) -> Any:
        return cls.in_full(data)

    @classmethod
    def in_full(cls, data: Any) -> Any:
        if cls.shorthand and isinstance(data, str | int):
            return {cls.shorthand: data}
        return data

    async def __call__(self, context: Context, draft: Proposal) -> Proposal | None:
        """The proposal to go on with. None is a failure, which leaves the draft."""
        raise NotImplementedError

    @property
    def templates(self) -> set[str]:
        """The templates that it uses with these settings, which the protocol's hash covers."""
        return set(self.wording)

    @property
    def plain_samples(self) -> int | None:
        """How many samples it takes, if all that it does is to vote among the actor's own."""
        return None
