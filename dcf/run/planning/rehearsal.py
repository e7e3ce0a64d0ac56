"""Episodes played against scripted replies, to try every template and size a run with no model.

No user's code runs. Where it may make calls, they are played as if it had.
"""

import asyncio
from collections.abc import Iterator
from typing import Any, get_args

from dcf.apis.chat import Chat
from dcf.episode.calls import AGENT, SCORING, AgentRun, Call, Source, Work
from dcf.episode.messages import PLACEHOLDER, Reply, Request, Trace
from dcf.episode.place import Series
from dcf.episode.records import Slot
from dcf.episode.task import Length
from dcf.episode.trace import DRAFT_STEP
from dcf.run.driver import Driver
from dcf.run.event_loop import run_apart
from dcf.store.manifest import Manifest


class Rehearsed(Source):
    """Makes up a reply to each call, and keeps the calls."""

    def __init__(self, manifest: Manifest, driver: Driver, slot: Slot, length: Length) -> None:
        self.calls: list[Call] = []
        self.driver = driver
        self._manifest = manifest
        self._length = length
        self._condition = manifest.protocol.conditions[slot.condition]
        self._script = self.driver.task.script(slot)
        # Conditions differ in their answers too, each of which may have to be judged.
        self._variant = 1000 * list(manifest.protocol.conditions).index(slot.condition)
        self._samples = 0

    async def answer(self, call: Call) -> Reply:
        self.calls.append(call)
        if isinstance(request := call.content, Work):
            return Reply(text=f"(text from {call.model})", trace=self._trace(request))
        if isinstance(request, AgentRun):
            self.calls += self._relayed(call, request)
            request = request.request
        if not (request.invalidity and request.cue):
            about = list(map(str, request.cue.about)) if request.cue else []
            return Reply(text=f"Best: {about.index(max(about)) + 1}" if about else PLACEHOLDER)
        if self._length != "longest":
            disagrees = self._length == "typical" and call.role == "sample"
            return self.driver.task.rehearsed(request, self._length, disagrees)
        if request.cue.attempt < self._script.retries:
            return Reply()
        # The first two samples agree, so that a vote changes the decision too.
        self._samples = self._samples + 1 if call.role == "sample" else 0
        if self._samples != 2:
            self._variant += 1
        return self.driver.task.rehearsed(request, self._length, self._variant)

    def settled(self, condition: bool) -> bool:
        return self._length != "shortest"

    def _relayed(self, call: Call, run: AgentRun) -> Iterator[Call]:
        """Made-up calls of an agent, of which nothing is known but their models and budget."""
        settings, body = run.settings, run.as_json()
        models = list(dict.fromkeys([run.model, *settings.models.values()]))
        longest = [max(models, key=self._price)] * settings.calls
        request = run.relayed(Chat().relayed(body, {}, body, settings.max_tokens))
        chosen = {"shortest": models[:1], "typical": models, "longest": longest}[self._length]
        for number, model in enumerate(chosen):
            yield Call(Series.within(call.place, AGENT).at(number), 0, model, AGENT, request)

    def _trace(self, work: Work) -> Trace:
        actor = self._condition.model or self._manifest.model
        models = {
            "shortest": [],
            "typical": list(work.models or [actor]),
            "longest": [max([actor, *work.models], key=self._price)] * work.budget,
        }[self._length]
        verb, given = ("decide", {}) if work.decides else ("ask", {"messages": PLACEHOLDER * 3})
        steps = [
            {"do": verb, "on": 0, "given": {"role": str(work.extension), "model": model, **given}}
            for model in models
        ]
        return Trace(
            steps=tuple(steps), result=DRAFT_STEP + len(steps) if work.decides else DRAFT_STEP
        )

    def _price(self, model: str) -> float:
        route = self._manifest.routes.get(model) if self._manifest.sittings else None
        return route.price.of(1, 1) if route and route.price else float("inf")


class _SameMoves(Rehearsed):
    """A typical episode in which no stage changes a decision, so all conditions move alike."""

    def __init__(self, manifest: Manifest, slot: Slot, variant: int) -> None:
        super().__init__(manifest, Driver(manifest), slot, "typical")
        self._variant = variant
        self._waiting = 0
        self._decision: Any = None

    async def answer(self, call: Call) -> Reply:
        self.calls.append(call)
        if isinstance(call.content, Work):
            # What a user's code would send is unknown, so it sends nothing and keeps the draft.
            text = f"(text {self._variant + 1} from {call.model})"
            return Reply(text=text, trace=Trace(steps=(), result=1))
        request = call.content.request if isinstance(call.content, AgentRun) else call.content
        if not (request.invalidity and request.cue):
            about = request.cue.about if request.cue else ()
            return Reply(text=f"Best: {about.index(self._decision) + 1}" if about else PLACEHOLDER)
        # Of samples drawn side by side the first dissents: enough for a judge, too few for a vote.
        dissents = call.role == "sample" and not self._waiting
        self._waiting += 1
        await asyncio.sleep(0)
        self._waiting -= 1
        reply = self.driver.task.rehearsed(request, "typical", self._variant ^ dissents)
        if not dissents and call.role != SCORING:
            self._decision = self._script.read(reply, request.cue.view).decision
        return reply


def sample_episode(manifest: Manifest, condition: str, variant: int) -> list[Call]:
    """The calls to show of a condition. Variants 0 and 1 have different replies."""
    slot = Slot(1, manifest.task().rehearsal_case("typical"), condition)
    source = _SameMoves(manifest, slot, variant)
    run_apart(source.driver.play(slot, source))
    return source.calls


def rehearse(manifest: Manifest, condition: str, length: Length) -> list[Call]:
    slot = Slot(1, manifest.task().rehearsal_case(length), condition)
    source = Rehearsed(manifest, Driver(manifest), slot, length)
    run_apart(source.driver.play(slot, source))
    return source.calls


def sample_requests(manifest: Manifest) -> dict[str, list[Request]]:
    """For each model, one request of every shape. A template that cannot render fails here."""
    manifest.task().check(manifest.model)
    samples: dict[str, dict[object, Request]] = {}
    for name in manifest.protocol.conditions:
        for length in get_args(Length):
            for call in rehearse(manifest, name, length):
                if isinstance(request := call.content, Request):
                    limits = request.limited and manifest.protocol.conditions[name].reply_limits
                    samples.setdefault(call.model, {}).setdefault((request.shape, limits), request)
    return {model: list(shapes.values()) for model, shapes in samples.items()}
