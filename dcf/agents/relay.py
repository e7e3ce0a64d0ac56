"""The calls of one run of an agent, each forwarded as a call of dcf's own."""

import asyncio
import re
import typing
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

from dcf.agents.editor import Editor
from dcf.agents.forwarding import Forwarding, Outgoing
from dcf.agents.rerun import Asked, EarlierCalls, Likeness
from dcf.agents.takeover import Takeover
from dcf.apis.base import Api
from dcf.apis.json_values import as_object, objects
from dcf.episode.calls import AGENT, Call
from dcf.episode.messages import Declined, Json, Request, Response
from dcf.episode.place import Place, Samples
from dcf.episode.settings import SIMULATED_PREFIX
from dcf.errors import RunStopped
from dcf.files.digest import compact_json, derived_seed
from dcf.models.provider.outcomes import of_error
from dcf.process.clock import awake
from dcf.store.records import CallRecord, Turn

_NOTICEABLE_DELAY = 0.05
_LONG_DELAY = 0.5
_COUNTS_A_CALL = 20
"""Counts of tokens are free, but an agent that loops on them must end too."""


class Replies(typing.Protocol):
    """The run's source of replies, as a relay needs it."""

    known: dict[Place, CallRecord]

    async def record(self, call: Call) -> CallRecord: ...

    def turns(self, agent: Place, setup: str) -> list[Turn]: ...

    def keep_turn(self, turn: Turn) -> None: ...

    def keep_request(self, unit: str, request: Json) -> str: ...

    def request(self, unit: str, reference: str) -> Json: ...

    def is_asked_again(self, place: Place) -> bool: ...


class _Misled(Exception):
    """The agent has been given a reply that was for another of its requests."""


@dataclass
class _Forwarded:
    stem: Samples
    is_count: bool
    is_beside_another: bool
    task: "asyncio.Task[CallRecord]" = field(init=False)
    was_stored: bool = False
    delay: float = 0
    """How much longer it took than the request that was answered, through faults or queues."""
    abandoned: bool = False

    @property
    def may_be_given_up_unfairly(self) -> bool:
        is_in_doubt = not (self.was_stored or self.task.done())
        return self.abandoned and (is_in_doubt or self.delay > _NOTICEABLE_DELAY)


class Relay:
    def __init__(
        self,
        forwarding: Forwarding,
        seed: int,
        setup: str,
        source: Replies,
        editor: Editor,
        is_disturbed: Callable[[], bool],
        is_rerun: bool,
        least: Likeness,
    ) -> None:
        """`setup` is a digest of all that the agent's requests follow from, apart from replies."""
        self.must_end = False
        self.is_over_budget = False
        self.refusals: list[str] = []
        self.unserved: list[str] = []
        self.declined: list[str] = []
        self._forwarding = forwarding
        self._run = forwarding.run
        self._unit = forwarding.place.unit
        self._seed = seed
        self._setup = setup
        self._source = source
        self._editor = editor
        self._is_disturbed = is_disturbed
        self._is_rerun = is_rerun
        self._must_run_again = False
        self._forwarded: list[_Forwarded] = []
        self._taken = set(self._run.sharing.taken if self._run.sharing else ())
        self._takeover = Takeover(forwarding.volatile, forwarding.vault)
        turns = source.turns(forwarding.place, setup)
        self.earlier = EarlierCalls(turns, partial(source.request, self._unit), least)
        self._numbers = count(max((turn.number for turn in turns), default=0) + 1)
        self._aged_ids: set[str] = set()
        """The ids of the responses that came from a store, which the provider may have dropped."""

    @property
    def model_names(self) -> Sequence[str]:
        return list(self._run.settings.models) or [self._run.model]

    @property
    def is_waiting(self) -> bool:
        return not all(each.task.done() for each in self._forwarded)

    @property
    def has_paid(self) -> bool:
        return not all(each.was_stored for each in self._forwarded)

    @property
    def delay(self) -> float:
        """The seconds that faults and queues added. Calls side by side wait at the same time."""
        groups: list[float] = []
        for each in self._forwarded:
            groups.append(max(groups.pop(), each.delay) if each.is_beside_another else each.delay)
        return sum(groups)

    def was_refused(self, message: str) -> None:
        self.refusals.append(message)

    def called_unserved(self, route: str) -> None:
        self.unserved.append(route)

    def missed_a_status(self) -> None:
        """End the run, so that a rerun gets the error with its status and not within a stream."""
        if not self._is_rerun:
            self._end_for_a_rerun()

    async def complete(self, api: Api, body: Json, headers: Mapping[str, str]) -> tuple[int, Json]:
        def refused(message: str) -> tuple[int, Json]:
            return 400, api.error(400, {"message": message})

        if self.must_end:
            return refused("The run has stopped.")
        if self._editor.needs_whole_requests and (error := api.branching_error(body)):
            return 400, error
        try:
            forwarded = self._forward(api, body, headers)
        except Declined as reason:
            return refused(self._decline(f"dcf did not send a request to /{api.path}: {reason}"))
        if forwarded is None:
            return refused("The run has stopped.")
        try:
            record = await asyncio.shield(forwarded.task)
        except asyncio.CancelledError:
            forwarded.abandoned = True
            raise
        except Declined as reason:
            return refused(str(reason))
        except Exception:
            return refused("The run has stopped.")
        if refusal := record.refusal:
            return refusal.status, _error(api, refusal)
        return 200, self._takeover.for_the_agent(api.response(body, record))

    async def settle(self) -> tuple[Place, ...]:
        """Await the calls in flight, which are paid for. A cap or an outage is raised here."""
        await asyncio.gather(*(each.task for each in self._forwarded), return_exceptions=True)
        return tuple(each.task.result().place for each in self._forwarded)

    def was_held_back(self, has_failed: bool) -> bool:
        """Whether faults or dcf's own queue may be why it hung up, or missed its own deadline."""
        return (
            self._must_run_again
            or any(each.may_be_given_up_unfairly for each in self._forwarded)
            or (has_failed and sum(each.delay for each in self._forwarded) > _LONG_DELAY)
        )

    def cancel(self) -> None:
        for each in self._forwarded:
            each.task.cancel()

    def _end_for_a_rerun(self) -> None:
        self._must_run_again = True
        self.must_end = True

    def _decline(self, message: str) -> str:
        self.refusals.append(message)
        self.declined.append(message)
        return message

    def _model_for(self, api: Api, name: str) -> str:
        own = self._run.model
        model = self._run.settings.models.get(name)
        if api.purpose != "embedding":
            return model or own
        if model is None or (model == own and not own.startswith(SIMULATED_PREFIX)):
            raise Declined(
                f"no embedding model is named for '{name:.80}'. Under the condition's `agent`, "
                f"write `models: {{{name:.80}: openai/text-embedding-3-small}}`, or another one."
            )
        return model

    def _forward(self, api: Api, body: Json, headers: Mapping[str, str]) -> _Forwarded | None:
        """The call that answers the request, or None if the agent's run must end here."""
        model = self._model_for(api, str(body.get("model")))
        sent = self._forwarding.outgoing(api, body, headers, model)
        for earlier in self._forwarded:
            # The same request is a new sample, unless the client of the earlier one hung up.
            if earlier.stem == sent.stem and earlier.abandoned:
                earlier.abandoned = False
                return earlier
        # An undisturbed agent might not make this request, and then its reply could not stand.
        if self._is_disturbed() or any(each.may_be_given_up_unfairly for each in self._forwarded):
            self._end_for_a_rerun()
            return None
        is_count = api.purpose == "count"
        budget = self._run.settings.calls * (_COUNTS_A_CALL if is_count else 1)
        if sum(each.is_count == is_count for each in self._forwarded) >= budget:
            self.is_over_budget = True
            self.must_end = True
            return None
        forwarded = _Forwarded(sent.stem, is_count, is_beside_another=self.is_waiting)

        async def answer(own: Json) -> CallRecord:
            seen = self._takeover.for_the_model(own)
            outgoing = (
                sent if seen is body else self._forwarding.outgoing(api, seen, headers, model)
            )
            record, stored = await self._answer(outgoing, api, model, forwarded)
            if stored:
                self._takeover.learn(api.comparable(own), stored)
            return record

        async def ask() -> CallRecord:
            started = awake()
            edited = await self._editor.edited(api, body, model)
            record = await answer(edited.body if edited else body)
            delay = awake() - started - record.seconds
            forwarded.delay = 0 if forwarded.was_stored else max(delay, 0)
            # A stored reply takes as long as it first did, so the agent's time-outs act alike.
            await asyncio.sleep(0 if record.refusal else -delay)
            if edited:
                await edited.check_demand(
                    record, lambda other: self._aside(api, other, headers, model)
                )
            self._editor.heard(record, sent, edited)
            return record

        forwarded.task = asyncio.create_task(self._watched(ask(), model))
        self._forwarded.append(forwarded)
        return forwarded

    async def _answer(
        self, outgoing: Outgoing, api: Api, model: str, forwarded: _Forwarded
    ) -> tuple[CallRecord, Json | None]:
        """The reply, and the request that it was made for if that is not quite this one."""
        source, request = self._source, outgoing.request
        earlier = await self.earlier.take(Asked(model, api.path, outgoing.stem, request.as_json))
        if self.earlier.was_misled:
            self._end_for_a_rerun()
            raise _Misled
        reference = source.keep_request(self._unit, request.as_json())
        if earlier and earlier.place in source.known and earlier.place not in self._taken:
            place = earlier.place
        else:
            place = self._free_place(outgoing.stem)
            turn = Turn(
                agent=self._forwarding.place,
                setup=self._setup,
                number=earlier.number if earlier else next(self._numbers),
                place=place,
                model=model,
                api=api.path,
                request=reference,
                is_beside_another=forwarded.is_beside_another,
            )
            source.keep_turn(turn)
        forwarded.was_stored = place in source.known
        assert request.relayed
        request = replace(request, relayed=replace(request.relayed, reference=reference))
        record = await self._record(place, model, request)
        self._check_nothing_expired(record, forwarded.was_stored)
        if record.request == reference:
            return record, None
        return record, source.request(self._unit, record.request)

    async def _aside(
        self, api: Api, body: Json, headers: Mapping[str, str], model: str
    ) -> CallRecord:
        """The reply to a request of dcf's own, which the agent never hears."""
        outgoing = self._forwarding.outgoing(api, body, headers, model)
        return await self._record(self._free_place(outgoing.stem), model, outgoing.request)

    async def _record(self, place: Place, model: str, request: Request) -> CallRecord:
        self._taken.add(place)
        sharing = self._run.sharing
        seed = sharing.seed_of(place) if sharing else derived_seed(self._seed, place)
        return await self._source.record(Call(place, seed, model, AGENT, request))

    def _free_place(self, stem: Samples) -> Place:
        places = (place for place in map(stem.at, count(1)) if place not in self._taken)
        return next(
            place
            for place in places
            if not (self._source.is_asked_again(place) or self.earlier.holds(place))
        )

    def _check_nothing_expired(self, record: CallRecord, was_stored: bool) -> None:
        """Stop if the provider refuses a request only because an earlier reply was a stored one."""
        response = record.reply.response
        if not response or response.is_translated:
            return
        if not record.refusal:
            if was_stored or record.reused:
                self._aged_ids |= _ids_in(response.body)
        elif not was_stored and self._aged_ids:
            text = compact_json(response.body)
            is_named = not self._aged_ids.isdisjoint(re.findall(r"[\w-]+_[\w-]+", text))
            if is_named or re.search("previous.response", text, re.I):
                raise RunStopped(
                    f"{record.model} no longer holds a stored response that the agent goes on "
                    f"from: {text:.300}\nThat is not scored. Start a new run without the --reuse "
                    "of so old a run, or have the agent send whole conversations."
                )

    async def _watched(self, asking: Awaitable[CallRecord], model: str) -> CallRecord:
        try:
            return await asking
        except (Declined, _Misled) as reason:
            self._forwarded = [f for f in self._forwarded if f.task is not asyncio.current_task()]
            if isinstance(reason, _Misled):
                raise
            message = f"dcf did not send a request to {model}: {reason}"
            raise Declined(self._decline(message)) from None
        except Exception:
            self.must_end = True
            raise


def _ids_in(response: Json) -> set[str]:
    """The ids under which a provider holds a response and its items."""
    parts = [response, *objects(response.get("output")), as_object(response.get("container"))]
    return {str(part["id"]) for part in parts if part.get("id")}


def _error(api: Api, refusal: Response) -> Json:
    """A provider's refusal in the shape of the agent's API, whatever shape it came in."""
    given = refusal.body.get("error") or refusal.body
    details = dict(given) if isinstance(given, dict) else {"message": given}
    text = compact_json(refusal.body)
    details["message"] = str(details.get("message") or text)
    if of_error(refusal.status, text) == "context" and not isinstance(details.get("code"), str):
        details["code"] = "context_length_exceeded"
    return ({} if refusal.is_translated else refusal.body) | api.error(refusal.status, details)
