"""Calls that are made one after another. Each branch that runs beside others has a sequence."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dcf.episode.agent import AgentSettings, Intervention, OwnIntervention
from dcf.episode.calls import AGENT, AgentRun, Call, Position, Sharing, Source, Work
from dcf.episode.conversation import Conversation, Proposal, Question, Reading
from dcf.episode.messages import Cause, Message, Reply, Request, Situation
from dcf.episode.place import Place, Series
from dcf.episode.settings import Sampling, Simulated
from dcf.episode.task import Script
from dcf.episode.thinking import separate
from dcf.errors import InputError
from dcf.files.digest import derived_seed


class OutOfCalls(BaseException):
    """A user's code has used up its budget. A loop that catches Exception still ends on this."""


@dataclass
class Budget:
    limit: int
    granted: Collection[Place] | None = None
    """In a replay, the calls that were made. Side by side, timing chose among them."""
    used: list[Place] = field(default_factory=list)

    def take(self, place: Place) -> None:
        fits = len(self.used) < self.limit if self.granted is None else place in self.granted
        if not fits:
            raise OutOfCalls
        self.used.append(place)


@dataclass
class CallNote:
    place: Place
    role: str
    is_free_text: bool = True
    cause: Cause | None = None
    in_review: bool = False
    repaired: bool = False


@dataclass(frozen=True)
class Actor:
    """Who plays a condition."""

    condition: str
    model: str | None
    """The condition's model, or None for the run's own."""
    agent: AgentSettings | None
    interventions: Mapping[str, Intervention | OwnIntervention]


@dataclass(frozen=True)
class EpisodeSetup:
    """What all of an episode's sequences of calls have in common."""

    script: Script
    source: Source
    seed: int
    model: str
    """The run's own model."""
    actor: Actor
    budgets: Mapping[str, int]
    """The model calls allowed to each of the user's aids and tools."""
    consult: Callable[["CallSequence", str, Any, Any], Awaitable[str]]


@dataclass
class CallSequence:
    setup: EpisodeSetup
    series: Series
    planted: Simulated
    entries: dict[Position, CallNote] = field(default_factory=dict)
    """The calls of the whole episode."""
    branches: list[list[Position]] = field(default_factory=list)
    """The episode's branches, in the sets that ran at once."""
    path: Position = ()
    budget: Budget | None = None
    count: int = 0
    wording: Mapping[str, str] = field(default_factory=dict)
    """The templates that a user's stage brings with it."""
    sharing: Sharing | None = None

    @property
    def next_place(self) -> Place:
        return self.series.at(self.count + 1)

    @property
    def next_position(self) -> Position:
        return *self.path, self.count + 1

    @property
    def next_seed(self) -> int:
        """The seed of a stage's own draws. Conditions that share their calls draw alike."""
        place = [self.sharing.unit, *self.next_position] if self.sharing else [self.next_place]
        return derived_seed(self.setup.seed, "stage", *place)

    def within(self, name: str) -> "CallSequence":
        """A sequence under the number that comes next."""
        series = Series.within(self.next_place, name)
        sharing = self.sharing and self.sharing.after_a_wait()
        return replace(self, series=series, path=self.next_position, count=0, sharing=sharing)

    def branch(self, name: str, is_beside_the_last: bool) -> "CallSequence":
        sequence = self.within(name)
        own = [each for each in self.branches if each[0][:-1] == self.path]
        if is_beside_the_last and own:
            own[-1].append(sequence.path)
        else:
            self.branches.append([sequence.path])
        sequence.sharing = self.sharing and self.sharing.for_branch(sequence.path)
        self._step()
        return sequence

    async def call(self, content: Request | Work | AgentRun, role: str) -> tuple[Reply, CallNote]:
        setup, path = self.setup, self.next_position
        call = self._shared(self.placed(self.next_place, content, role))
        self._step()
        if self.budget and not isinstance(content, Work):
            # Code that was mended, or that asks afresh each time, must not strand a run.
            while setup.source.is_taken(call):
                call = self.placed(call.place.spare, call.content, role)
            self.budget.take(call.place)
        reply = await setup.source.answer(call)
        self.entries[path] = CallNote(call.place, role)
        if reply.agent:
            for number, place in enumerate(reply.agent.calls, 1):
                self.entries[*path, number] = CallNote(place, AGENT)
            if self.sharing:
                self.sharing.taken.update(reply.agent.calls)
        return reply, self.entries[path]

    async def ask(
        self,
        messages: Sequence[Message],
        role: str,
        model: str | None,
        sampling: Sampling | Mapping[str, Any] | None,
        situation: Situation,
        whole: bool,
    ) -> str:
        request = Request(tuple(messages), *self._addressee(model, sampling), situation=situation)
        reply, _ = await self.call(request, role)
        if reply.finish == "refused" or (whole and reply.finish != "stop"):
            return ""
        return separate(reply.text).answer.strip()

    async def decide(
        self,
        question: Question,
        role: str,
        model: str | None = None,
        sampling: Sampling | Mapping[str, Any] | None = None,
    ) -> Proposal:
        """The next decision, after any tool uses. If the replies stay invalid it has no effect."""
        conversation, addressee = question.conversation, self._addressee(model, sampling)
        while True:
            conversation, reading = await self._read(conversation, question, role, *addressee)
            if reading.cause or reading.effect is not None:
                return Proposal(reading.effect, reading.decision, question, conversation)
            view, text = await self.setup.script.use_tool(
                reading.decision,
                conversation.view,
                lambda *given: self.setup.consult(self, *given),
            )
            conversation = replace(conversation, view=view).told(text)

    async def _read(
        self,
        conversation: Conversation,
        question: Question,
        role: str,
        sampling: Sampling,
        model: str | None,
    ) -> tuple[Conversation, Reading]:
        script, view, attempt = self.setup.script, conversation.view, 0
        while True:
            situation = Situation(
                view,
                self.planted,
                provisional=question.provisional,
                aided=question.aided,
                about=question.about,
                attempt=attempt,
                change=conversation.change,
            )
            messages = tuple(message.for_model(model) for message in conversation.messages)
            request = replace(script.request(messages, situation), sampling=sampling, model=model)
            reply, entry = await self.call(self._addressed(request), role)
            failed = bool(reply.agent and reply.agent.failure)
            reading = script.read_failure(reply, view) if failed else script.read(reply, view)
            entry.is_free_text, entry.cause, entry.repaired = False, reading.cause, reading.repaired
            entry.in_review = question.provisional is not None
            conversation = conversation.heard(replace(reading.message, author=model))
            if reply.agent and reply.agent.change:
                conversation = replace(conversation, change=reply.agent.change)
            if failed or not reading.cause or attempt == script.retries:
                return conversation, reading
            conversation, attempt = conversation.told(reading.complaint()), attempt + 1

    def _step(self) -> None:
        self.count += 1
        self.sharing = self.sharing and self.sharing.after_a_wait()

    def _shared(self, call: Call) -> Call:
        """The call under `share`. Agents and code run for each condition, but share their calls."""
        sharing, content = self.sharing, call.content
        if not sharing or isinstance(content, Work):
            return call
        if isinstance(content, AgentRun):
            return replace(call, content=replace(content, sharing=sharing.apart()))
        place = sharing.take(sharing.samples(call.model, content.as_json(), content.situation))
        return replace(call, place=place, seed=sharing.seed_of(place))

    def _addressed(self, request: Request) -> Request | AgentRun:
        actor = self.setup.actor
        if actor.agent and request.model == actor.model:
            name, fields = self.setup.script.item(request.situation and request.situation.view)
            return AgentRun(
                request,
                actor.agent,
                condition=actor.condition,
                model=actor.model or self.setup.model,
                item=fields,
                item_id=name,
                interventions=actor.interventions,
            )
        if self.setup.script.needs_an_agent:
            raise InputError(
                f"A stage asks {request.model} to decide, and a model alone cannot work in a "
                "folder. Have it advise the agent with `context.ask`."
            )
        return request

    def _addressee(
        self, model: str | None, sampling: Sampling | Mapping[str, Any] | None
    ) -> tuple[Sampling, str | None]:
        """The settings and the model to ask. Another model inherits only `max_tokens`."""
        actor = self.setup.actor
        if model in (None, "self", actor.model or self.setup.model):
            model, usual = actor.model, self.setup.script.sampling
        else:
            usual = Sampling(max_tokens=self.setup.script.sampling.max_tokens)
        if isinstance(sampling, Mapping):
            sampling = Sampling.model_validate(usual.model_dump() | dict(sampling))
        return sampling or usual, model

    def placed(self, place: Place, content: Request | Work | AgentRun, role: str) -> Call:
        if isinstance(content, Work):
            model = f"extension:{content.extension}" if content.extension else "dcf"
        elif isinstance(content, AgentRun):
            model = content.settings.label
        else:
            model = content.model or self.setup.model
            if images := self.setup.script.images:
                shown = tuple(message.showing(images) for message in content.messages)
                content = replace(content, messages=shown)
        return Call(place, derived_seed(self.setup.seed, "call", place), model, role, content)
