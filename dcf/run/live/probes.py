"""With `probe`: one more sample of each side's request, at the call where two conditions part."""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import replace

from dcf.agents.matching import Forwarding
from dcf.apis import APIS
from dcf.episode.calls import PROBE, AgentRun, Call, probe_place
from dcf.episode.messages import Reply, Request
from dcf.episode.records import Slot
from dcf.files.digest import derived_seed
from dcf.protocol.schema import Protocol, probed_pairs
from dcf.run.driver import Driver
from dcf.run.live.source import Live
from dcf.run.stored.replay import Stored
from dcf.store.journal import CallRecord
from dcf.store.split import split_of


class _Noting(Stored):
    """It notes which call of dcf's own led to each place: that call itself, or an agent's run."""

    def __init__(self, calls: Mapping[str, CallRecord]) -> None:
        super().__init__(calls)
        self.origins: dict[str, Call] = {}

    async def answer(self, call: Call) -> Reply:
        reply = await super().answer(call)
        self.origins |= dict.fromkeys(
            [call.place, *(reply.agent.calls if reply.agent else ())], call
        )
        return reply


class Prober:
    def __init__(self, protocol: Protocol, driver: Driver, source: Live) -> None:
        self._pairs = sorted(
            [name for name in protocol.conditions if name in pair]
            for pair in probed_pairs(protocol)
        )
        self._seed, self._driver, self._source = protocol.seed, driver, source

    async def probe(self, slot: Slot) -> None:
        """Every episode of the slot's unit has ended, some perhaps in an earlier sitting."""
        known = self._source.known
        replay = _Noting(known)
        episodes = {
            name: await self._driver.play(replace(slot, condition=name), replay)
            for name in dict.fromkeys(name for pair in self._pairs for name in pair)
        }
        probes: dict[str, Call] = {}
        for pair in self._pairs:
            split = split_of([episodes[name] for name in pair], known)
            places = filter(None, split.places) if split else ()
            both = [call for p in places for call in self._again(known[p], replay.origins[p])]
            probes |= {call.place: call for call in both if len(both) == 2}
        asked = (self._source.record(call) for place, call in probes.items() if place not in known)
        # Each is paid for, so none is dropped because another has failed.
        for result in await asyncio.gather(*asked, return_exceptions=True):
            if isinstance(result, BaseException):
                raise result

    def _again(self, record: CallRecord, origin: Call) -> Iterator[Call]:
        """The call that samples the same request again, if that can be done."""
        place, content = probe_place(record.place), origin.content
        seed = derived_seed(self._seed, "call", place)
        if isinstance(content, Request):
            yield Call(place, seed, record.model, PROBE, content)
        elif isinstance(content, AgentRun) and not record.refusal:
            api, body = APIS[record.api], dict(self._source.agents_request(record.place))
            headers = {name: body.pop(name) for name in api.headers if name in body}
            if again := api.sampled_again(body, seed):
                forwarding = Forwarding(origin.place, content, self._source.cleaned)
                request = forwarding.outgoing(api, again, headers, record.model).request
                yield Call(place, seed, record.model, PROBE, request)
