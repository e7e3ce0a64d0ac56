"""The calls of one run of an agent, each forwarded as a call of dcf's own."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from dcf.agents.editor import Editor
from dcf.agents.matching import Forwarding, Outgoing, is_for_another
from dcf.apis.base import Api
from dcf.episode.calls import AGENT, AgentRun, Call
from dcf.episode.messages import Declined, Json, Response
from dcf.episode.place import Place, Samples
from dcf.episode.settings import SIMULATED_PREFIX
from dcf.files.digest import compact_json, derived_seed
from dcf.models.provider.outcomes import of_error
from dcf.store.records import CallRecord

T = TypeVar("T")

_NOTICEABLE_DELAY = 0.05
_LONG_DELAY = 0.5
_COUNTS_A_CALL = 20
"""Counts of tokens are free, but an agent that loops on them must end too."""


@dataclass
class _Forwarded:
    key: Samples
    volatile: tuple[str, ...]
    task: "asyncio.Task[tuple[CallRecord, float]]"
    is_count: bool
    abandoned: bool = False


class Relay:
    def __init__(
        self,
        call: Call,
        run: AgentRun,
        earlier: Mapping[Place, CallRecord],
        ask: Callable[[Call], Awaitable[CallRecord]],
        cleaned: Callable[[Json], Json],
        editor: Editor,
        is_rerun: bool,
    ) -> None:
        """`earlier` holds the calls from before the run was resumed."""
        self.must_end = asyncio.Event()
        self.is_over_budget = False
        self.refusals: list[str] = []
        self.unserved: list[str] = []
        self.declined: list[str] = []
        self._is_rerun = is_rerun
        self._missed_a_status = False
        self._call = call
        self._run = run
        self._earlier = earlier
        self._ask = ask
        self._forwarding = Forwarding(call.place, run, cleaned)
        self._editor = editor
        self._forwarded: list[_Forwarded] = []
        self._copies: Counter[Samples] = Counter()

    @property
    def model_names(self) -> Sequence[str]:
        return list(self._run.settings.models) or [self._run.model]

    @property
    def is_waiting(self) -> bool:
        return not all(each.task.done() for each in self._forwarded)

    def was_refused(self, message: str) -> None:
        self.refusals.append(message)

    def called_unserved(self, route: str) -> None:
        self.unserved.append(route)

    def missed_a_status(self) -> None:
        """End the run, so that a rerun gets the error with its status and not within a stream."""
        if not self._is_rerun:
            self._missed_a_status = True
            self.must_end.set()

    async def complete(self, api: Api, body: Json, headers: Mapping[str, str]) -> tuple[int, Json]:
        def refused(message: str) -> tuple[int, Json]:
            return 400, api.error(400, {"message": message})

        if self.must_end.is_set():
            return refused("The run has stopped.")
        if self._editor.needs_whole_requests and (error := api.branching_error(body)):
            return 400, error
        try:
            forwarded = self._forward(api, body, headers)
        except Declined as reason:
            return refused(self._decline(f"dcf did not send a request to /{api.path}: {reason}"))
        if forwarded is None:
            self.is_over_budget = True
            self.must_end.set()
            return refused("The agent's budget of calls is used up.")
        try:
            record, _ = await asyncio.shield(forwarded.task)
        except asyncio.CancelledError:
            forwarded.abandoned = True
            raise
        except Declined as reason:
            return refused(str(reason))
        except Exception:
            return refused("The run has stopped.")
        if refusal := record.refusal:
            return refusal.status, _error(api, refusal)
        return 200, api.response(body, record)

    async def settle(self) -> tuple[Place, ...]:
        """Await the calls in flight, which are paid for. A cap or an outage is raised here."""
        await asyncio.gather(*(each.task for each in self._forwarded), return_exceptions=True)
        return tuple(each.task.result()[0].place for each in self._forwarded)

    def was_held_back(self, has_failed: bool) -> bool:
        """Whether faults or dcf's own queue may be why it hung up, or missed its own deadline."""
        delays = [(each.abandoned, each.task.result()[1]) for each in self._forwarded]
        return (
            self._missed_a_status
            or any(abandoned and delay > _NOTICEABLE_DELAY for abandoned, delay in delays)
            or (has_failed and sum(delay for _, delay in delays) > _LONG_DELAY)
        )

    def cancel(self) -> None:
        for each in self._forwarded:
            each.task.cancel()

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
        settings, model = self._run.settings, self._model_for(api, str(body.get("model")))
        prepared = partial(self._forwarding.outgoing, api, headers=headers, model=model)
        sent = prepared(body)
        key, volatile = sent.stem, sent.volatile
        for earlier in self._forwarded:
            # The same request is a new sample, unless the client of the earlier one hung up.
            if (earlier.key, earlier.volatile) == (key, volatile) and earlier.abandoned:
                earlier.abandoned = False
                return earlier
        is_count = api.purpose == "count"
        budget = settings.calls * (_COUNTS_A_CALL if is_count else 1)
        if sum(each.is_count == is_count for each in self._forwarded) >= budget:
            return None

        async def ask() -> tuple[CallRecord, float]:
            edited = await self._editor.edited(api, body, model)
            record, delay = await self._timed(prepared(edited.body) if edited else sent, model)
            if edited:
                await edited.check_demand(
                    record, lambda other: self._record(prepared(other), model)
                )
            self._editor.heard(record, sent, edited)
            return record, delay

        task = asyncio.create_task(self._watched(ask, model))
        self._forwarded.append(_Forwarded(key, volatile, task, is_count))
        return self._forwarded[-1]

    def _next_place(self, samples: Samples) -> Place:
        while True:
            self._copies[samples] += 1
            place = samples.at(self._copies[samples])
            if self._run.sharing and place in self._run.sharing.taken:
                continue
            # A refusal that cost nothing is asked again on resume, as its cause may be mended.
            earlier = self._earlier.get(place)
            if not (earlier and earlier.refusal and (earlier.usd == 0 or not earlier.is_a_models)):
                return place

    async def _record(self, outgoing: Outgoing, model: str) -> CallRecord:
        place, sharing = self._next_place(outgoing.stem), self._run.sharing
        seed = sharing.seed_of(place) if sharing else derived_seed(self._call.seed, place)
        return await self._ask(Call(place, seed, model, AGENT, outgoing.request))

    async def _watched(self, ask: Callable[[], Awaitable[T]], model: str) -> T:
        try:
            return await ask()
        except Declined as reason:
            self._forwarded = [f for f in self._forwarded if f.task is not asyncio.current_task()]
            message = f"dcf did not send a request to {model}: {reason}"
            raise Declined(self._decline(message)) from None
        except Exception:
            self.must_end.set()
            raise

    async def _timed(self, outgoing: Outgoing, model: str) -> tuple[CallRecord, float]:
        """The record, and how much longer it took than the request that was answered."""
        started = time.monotonic()
        record = await self._record(outgoing, model)
        while is_for_another(record, outgoing.volatile):
            record = await self._record(outgoing, model)
        delay = time.monotonic() - started - record.seconds
        # A stored reply takes as long as it first did, or a rerun would beat the agent's time-outs.
        await asyncio.sleep(0 if record.refusal else -delay)
        return record, max(delay, 0)


def _error(api: Api, refusal: Response) -> Json:
    """A provider's refusal in the shape of the agent's API, whatever shape it came in."""
    given = refusal.body.get("error") or refusal.body
    details = dict(given) if isinstance(given, dict) else {"message": given}
    text = compact_json(refusal.body)
    details["message"] = str(details.get("message") or text)
    if of_error(refusal.status, text) == "context" and not isinstance(details.get("code"), str):
        details["code"] = "context_length_exceeded"
    return ({} if refusal.is_translated else refusal.body) | api.error(refusal.status, details)
