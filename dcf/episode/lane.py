"""A line of calls made one after another. Calls made side by side each have a lane."""

import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dcf.episode.agent import AgentSettings
from dcf.episode.calls import AGENT, AgentRun, Call, Source, Work
from dcf.episode.conversation import Conversation, Proposal, Question, Reading
from dcf.episode.intervention import Intervention, OwnIntervention
from dcf.episode.messages import Cause, Cue, Message, Reply, Request
from dcf.episode.sampling import Sampling
from dcf.episode.sharing import Position, Sharing
from dcf.episode.simulated import Simulated
from dcf.episode.task import Script
from dcf.errors import InputError
from dcf.files.digest import derived_seed


class OutOfCalls(BaseException):
    """It is no Exception, so that a loop that catches those still ends."""


@dataclass
class Budget:
    limit: int
    granted: Collection[str] | None = None
    """In a replay, the calls that were made. Side by side, timing chose among them."""
    used: list[str] = field(default_factory=list)

    def take(self, place: str) -> None:
        if len(self.used) >= self.limit if self.granted is None else place not in self.granted:
            raise OutOfCalls
        self.used.append(place)


@dataclass
class CallNote:
    place: str
    role: str
    is_free_text: bool = True
    cause: Cause | None = None
    in_review: bool = False
    repaired: bool = False


@dataclass(frozen=True)
class Actor:
    """Who plays a condition."""

    model: str | None
    """None for the run's own."""
    agent: AgentSettings | None
    interventions: Mapping[str, Intervention | OwnIntervention]


@dataclass(frozen=True)
class Surroundings:
    """What all of an episode's lanes have in common."""

    script: Script
    source: Source
    seed: int
    model: str
    """The run's own."""
    actor: Actor
    budgets: Mapping[str, int]
    """The model calls allowed to each of the user's aids and tools."""
    consult: Callable[["Lane", str, Any, Any], Awaitable[str]]


@dataclass
class Lane:
    around: Surroundings
    prefix: str
    planted: Simulated
    entries: dict[Position, CallNote] = field(default_factory=dict)
    """The calls of the whole episode."""
    path: Position = ()
    budget: Budget | None = None
    count: int = 0
    wording: Mapping[str, str] = field(default_factory=dict)
    """The templates that a user's stage brings with it."""
    sharing: Sharing | None = None

    @property
    def next_place(self) -> str:
        return f"{self.prefix}{self.count + 1}"

    @property
    def next_position(self) -> Position:
        return *self.path, self.count + 1

    @property
    def next_seed(self) -> int:
        """For a stage's own draws. Conditions that share their calls draw alike."""
        place = [self.sharing.unit, *self.next_position] if self.sharing else [self.next_place]
        return derived_seed(self.around.seed, "stage", *place)

    def within(self, name: str) -> "Lane":
        """A lane under the number that comes next."""
        prefix = f"{self.next_place}:{re.sub(r'[^A-Za-z0-9_-]', '-', name)[:40]}."
        sharing = self.sharing and self.sharing.after_a_wait()
        return replace(self, prefix=prefix, path=self.next_position, count=0, sharing=sharing)

    def branch(self, name: str) -> "Lane":
        lane = self.within(name)
        lane.sharing = self.sharing and self.sharing.for_branch(lane.path)
        self._step()
        return lane

    async def call(self, content: Request | Work | AgentRun, role: str) -> tuple[Reply, CallNote]:
        around, path = self.around, self.next_position
        call = self._shared(self.placed(self.next_place, content, role))
        self._step()
        if self.budget and not isinstance(content, Work):
            # Code that was mended, or that asks afresh each time, must not strand a run.
            while around.source.is_taken(call):
                call = self.placed(f"{call.place}'", call.content, role)
            self.budget.take(call.place)
        reply = await around.source.answer(call)
        self.entries[path] = CallNote(call.place, role)
        for number, place in enumerate(reply.agent.calls if reply.agent else (), 1):
            self.entries[*path, number] = CallNote(place, AGENT)
            if self.sharing:
                self.sharing.taken.add(place)
        return reply, self.entries[path]

    async def ask(
        self,
        messages: Sequence[Message],
        role: str,
        model: str | None,
        sampling: Sampling | Mapping[str, Any] | None,
        cue: Cue,
        whole: bool,
    ) -> str:
        request = Request(tuple(messages), *self._addressee(model, sampling), cue=cue)
        reply, _ = await self.call(request, role)
        return "" if whole and reply.finish != "stop" else self.around.script.free_text(reply)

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
            view, text = await self.around.script.use_tool(
                reading.decision,
                conversation.view,
                lambda *given: self.around.consult(self, *given),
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
        script, view, attempt = self.around.script, conversation.view, 0
        while True:
            cue = Cue(
                view,
                self.planted,
                question.provisional,
                question.aided,
                question.about,
                attempt,
                change=conversation.change,
            )
            messages = tuple(message.for_model(model) for message in conversation.messages)
            request = replace(script.request(messages, cue), sampling=sampling, model=model)
            reply, entry = await self.call(self._addressed(request), role)
            failed = bool(reply.agent and reply.agent.failure)
            # What a failed agent printed is no answer, and it gets no second try.
            reading = (
                replace(script.read(Reply(agent=reply.agent), view), cause="agent_failed")
                if failed
                else script.read(reply, view)
            )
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
        """A user's code and agents always run for each condition. Their calls are shared."""
        sharing, content = self.sharing, call.content
        if not sharing or isinstance(content, Work):
            return call
        if isinstance(content, AgentRun):
            return replace(call, content=replace(content, sharing=sharing.apart()))
        place = sharing.take(sharing.stem(call.model, content.as_json(), content.cue))
        return replace(call, place=place, seed=sharing.seed_of(place))

    def _addressed(self, request: Request) -> Request | AgentRun:
        actor = self.around.actor
        if actor.agent and request.model == actor.model:
            name, fields = self.around.script.item(request.cue and request.cue.view)
            model = actor.model or self.around.model
            return AgentRun(request, actor.agent, model, fields, name, actor.interventions)
        if self.around.script.needs_an_agent:
            raise InputError(
                f"A stage asks {request.model} to decide, and a model alone cannot work in a "
                "folder. Have it advise the agent with `context.ask`."
            )
        return request

    def _addressee(
        self, model: str | None, sampling: Sampling | Mapping[str, Any] | None
    ) -> tuple[Sampling, str | None]:
        """Another model may not take the actor's settings, so it starts from `max_tokens` alone."""
        actor = self.around.actor
        if model in (None, "self", actor.model or self.around.model):
            model, usual = actor.model, self.around.script.sampling
        else:
            usual = Sampling(max_tokens=self.around.script.sampling.max_tokens)
        if isinstance(sampling, Mapping):
            sampling = Sampling.model_validate(usual.model_dump() | dict(sampling))
        return sampling or usual, model

    def placed(self, place: str, content: Request | Work | AgentRun, role: str) -> Call:
        if isinstance(content, Work):
            model = f"extension:{content.extension}" if content.extension else "dcf"
        elif isinstance(content, AgentRun):
            model = content.settings.label
        else:
            model = content.model or self.around.model
            if images := self.around.script.images:
                shown = tuple(message.showing(images) for message in content.messages)
                content = replace(content, messages=shown)
        return Call(place, derived_seed(self.around.seed, "call", place), model, role, content)
