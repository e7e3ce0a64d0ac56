"""With `probe`: one more sample of each side's request, at the call where two conditions part."""

from collections.abc import Mapping
from dataclasses import replace

from dcf.agents.forwarding import Forwarding
from dcf.agents.volatile import Volatile
from dcf.apis import APIS
from dcf.episode.calls import PROBE, AgentRun, Call
from dcf.episode.messages import Reply, Request
from dcf.episode.place import Place
from dcf.episode.records import Slot
from dcf.episode.stage import side_by_side
from dcf.files.digest import derived_seed
from dcf.protocol.schema import Protocol, probed_pairs
from dcf.run.driver import Driver
from dcf.run.live.source import Live
from dcf.run.stored.replay import Stored
from dcf.store.records import CallRecord
from dcf.store.split import split_of


class _Noting(Stored):
    """Notes which call of dcf's own led to each place: that call itself, or an agent's run."""

    def __init__(self, calls: Mapping[Place, CallRecord]) -> None:
        super().__init__(calls, replaceable=set())
        self.origins: dict[Place, Call] = {}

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
        """Take the probes of a unit whose episodes have all ended, some perhaps before a resume."""
        known = self._source.known
        replay = _Noting(known)
        episodes = {
            name: await self._driver.play(replace(slot, condition=name), replay)
            for name in dict.fromkeys(name for pair in self._pairs for name in pair)
        }
        probes: dict[Place, Call] = {}
        for pair in self._pairs:
            split = split_of([episodes[name] for name in pair], known)
            if not (split and split.both_places):
                continue
            both = [self._again(known[p], replay.origins[p]) for p in split.both_places]
            if all(both):
                probes |= {call.place: call for call in both if call}
        await side_by_side(map(self._source.record, probes.values()))

    def _again(self, record: CallRecord, origin: Call) -> Call | None:
        """The call that samples the same request again, if that can be done."""
        place, content = record.place.probe, origin.content
        seed = derived_seed(self._seed, "call", place)
        if isinstance(content, Request):
            return Call(place, seed, record.model, PROBE, content)
        if not isinstance(content, AgentRun) or record.refusal:
            return None
        api, vault = APIS[record.api], self._source.vault
        body = dict(vault.restored(self._source.request(place.unit, record.request)))
        headers = {name: body.pop(name) for name in api.headers if name in body}
        if not (again := api.sampled_again(body, seed)):
            return None
        forwarding = Forwarding(origin.place, content, vault, Volatile(()))
        request = forwarding.outgoing(api, again, headers, record.model).request
        return Call(place, seed, record.model, PROBE, request)
