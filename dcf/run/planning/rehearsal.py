"""Episodes played on made-up replies, to try every template and forecast a run with no model."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from dcf.apis.chat import Chat
from dcf.episode.calls import AGENT, SCORING, AgentRun, Call, Source, Work
from dcf.episode.extensions import DRAFT_STEP
from dcf.episode.messages import PLACEHOLDER, Message, Reply, Request, Trace
from dcf.episode.place import Place, Series
from dcf.episode.records import Slot
from dcf.episode.task import Length
from dcf.files.digest import compact_json
from dcf.protocol.metrics import PREFERENCE
from dcf.protocol.schema import probed_pairs
from dcf.run.driver import Driver
from dcf.run.event_loop import run_apart
from dcf.store.manifest import Manifest

CHARACTERS_A_TOKEN = 3.2
_TOKENS_AN_IMAGE = 1000
REPLY_TOKENS = {"shortest": 50, "typical": 300}


# No user's code runs. Where it may make calls, they are played as if it had.
class Rehearsed(Source):
    """Makes up a reply to each call, and keeps the calls."""

    is_rehearsal = True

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
        if not (request.invalidity and request.situation):
            about = list(map(str, request.situation.about)) if request.situation else []
            return Reply(text=f"Best: {about.index(max(about)) + 1}" if about else PLACEHOLDER)
        if self._length != "longest":
            disagrees = self._length == "typical" and call.role == "sample"
            return self.driver.task.rehearsed(request, self._length, disagrees)
        if request.situation.attempt < self._script.retries:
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
        if not (request.invalidity and request.situation):
            about = request.situation.about if request.situation else ()
            return Reply(text=f"Best: {about.index(self._decision) + 1}" if about else PLACEHOLDER)
        # Of samples drawn side by side the first dissents: enough for a judge, too few for a vote.
        dissents = call.role == "sample" and not self._waiting
        self._waiting += 1
        await asyncio.sleep(0)
        self._waiting -= 1
        reply = self.driver.task.rehearsed(request, "typical", self._variant ^ dissents)
        if not dissents and call.role != SCORING:
            self._decision = self._script.read(reply, request.situation.view).decision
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


async def comparisons_of(slot: Slot, sources: Mapping[str, Rehearsed]) -> list[Call]:
    """The calls that are made up to compare a unit's answers. Each condition has a fresh source."""
    driver = sources[slot.condition].driver
    if not driver.compares:
        return []
    await driver.play_unit(slot, lambda each: sources[each.condition])
    made = (call for source in sources.values() for call in source.calls)
    return [call for call in made if call.role == SCORING and f"/{PREFERENCE}=" in call.place]


def _rehearsed_comparisons(manifest: Manifest, length: Length) -> list[Call]:
    driver, case = Driver(manifest), manifest.task().rehearsal_case(length)
    slots = [Slot(1, case, name) for name in manifest.protocol.conditions]
    sources = {slot.condition: Rehearsed(manifest, driver, slot, length) for slot in slots}
    # Made-up answers are alike in every pair, where real ones would each have places of their own.
    calls = enumerate(run_apart(comparisons_of(slots[0], sources)))
    return [replace(call, place=Series.within(call.place, SCORING).at(n)) for n, call in calls]


def sample_requests(manifest: Manifest) -> dict[str, list[Request]]:
    """For each model, one request of every shape. A template that cannot render fails here."""
    manifest.task().check(manifest.model)
    samples: dict[str, dict[object, Request]] = {}
    conditions = manifest.protocol.conditions
    rehearsed = [
        (n, rehearse(manifest, n, length)) for n in conditions for length in get_args(Length)
    ]
    for name, calls in [*rehearsed, (rehearsed[0][0], _rehearsed_comparisons(manifest, "typical"))]:
        for call in calls:
            if isinstance(request := call.content, Request):
                limits = request.limited and conditions[name].reply_limits
                samples.setdefault(call.model, {}).setdefault((request.shape, limits), request)
    return {model: list(shapes.values()) for model, shapes in samples.items()}


@dataclass(frozen=True)
class Forecast:
    calls: int
    input_tokens: int
    output_tokens: int
    usd: float | None


def forecasts(manifest: Manifest) -> dict[Length, Forecast]:
    return {length: _forecast(manifest, length) for length in get_args(Length)}


def total_of(parts: Sequence[Forecast]) -> Forecast:
    costs = [part.usd for part in parts if part.usd is not None]
    return Forecast(
        sum(part.calls for part in parts),
        sum(part.input_tokens for part in parts),
        sum(part.output_tokens for part in parts),
        sum(costs) if len(costs) == len(parts) else None,
    )


def _forecast(manifest: Manifest, length: Length) -> Forecast:
    episodes = {name: rehearse(manifest, name, length) for name in manifest.protocol.conditions}
    made = [*episodes.values(), *probes_of(episodes, manifest, length)]
    made.append(_rehearsed_comparisons(manifest, length))
    return forecast_of(made, manifest, length, manifest.protocol.blocks * manifest.units)


def probes_of(
    episodes: Mapping[str, Sequence[Call]], manifest: Manifest, length: Length
) -> Iterator[list[Call]]:
    """A unit's probes. At the least no pair parts, and otherwise each does at its last call."""
    if length == "shortest":
        return
    for number, pair in enumerate(probed_pairs(manifest.protocol)):
        for name in pair:
            asked = [call for call in episodes.get(name, ()) if call.role != SCORING]
            requests = [call for call in asked if isinstance(call.content, Request)]
            yield [
                replace(call, place=Series.within(call.place.probe, name).at(number))
                for call in requests[-1:]
            ]


def forecast_of(
    episodes: Iterable[Iterable[Call]], manifest: Manifest, length: Length, units: int = 1
) -> Forecast:
    """What it takes to make the calls of one unit's episodes in so many units."""
    calls: dict[object, tuple[str, Request]] = {}
    for episode in episodes:
        asked: tuple[Place, ...] = ()
        for call in episode:
            if isinstance(call.content, Request):
                # A call that conditions share counts once. Rehearsed replies are all alike, so
                # equal requests are surely one only if all before them were equal too.
                asked += (call.place,)
                is_doubtful = call.place.is_shared and length != "shortest"
                calls[asked if is_doubtful else call.place] = call.model, call.content
    routes = manifest.routes if manifest.sittings else {}
    read = written = 0.0
    usd: float | None = 0.0
    for model, request in calls.values():
        limit = request.sampling.max_tokens
        reply = min(limit, REPLY_TOKENS.get(length, limit))
        prompt = len(compact_json(request.functions or request.schema)) / CHARACTERS_A_TOKEN
        prompt += sum(_tokens_in(message, reply) for message in request.messages)
        read, written = read + prompt, written + reply
        price = routes[model].price if model in routes else None
        usd = usd + price.of(prompt, reply) if price and usd is not None else None
    return Forecast(
        len(calls) * units, round(read * units), round(written * units), usd and usd * units
    )


def _tokens_in(message: Message, tokens_a_reply: int) -> float:
    if message.role == "assistant":
        return tokens_a_reply
    quoted = tokens_a_reply * message.content.count(PLACEHOLDER)
    images = _TOKENS_AN_IMAGE * len(message.images or ())
    return len(message.content) / CHARACTERS_A_TOKEN + quoted + images
