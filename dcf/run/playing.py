"""A slot's episode as a sequence of named calls. Running, resuming and verifying all drive this."""

from collections.abc import Generator
from dataclasses import dataclass, replace

from dcf.episode.messages import Json, Reply, Request
from dcf.run.schedule import Slot, call_place, call_seed
from dcf.store.blobs import pack
from dcf.store.lines import Damaged
from dcf.store.records import CallRecord, Manifest, Trajectory
from dcf.tasks.machine.environment import Machine
from dcf.tasks.machine.extensions import Consultation
from dcf.tasks.machine.script import Script
from dcf.tasks.machine.task import play
from dcf.tasks.machine.view import View


@dataclass(frozen=True)
class PlacedCall:
    place: str
    seed: int
    model: str
    content: Request | Consultation

    def as_json(self) -> Json:
        if isinstance(self.content, Request):
            return self.content.as_json()
        return {"decision": self.content.decision.model_dump(mode="json", exclude_defaults=True)}

    def replayed(self, record: CallRecord) -> Reply:
        """The stored reply, provided that it answered this very call."""
        for what, same in (
            ("request", record.request == pack(self.as_json(), {})),
            ("seed", record.seed == self.seed),
            ("model", record.model == self.model),
        ):
            if not same:
                raise Damaged(
                    f"Call {self.place}: the stored {what} is not what the protocol gives."
                )
        return record.reply


class Stage:
    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._groups = groups = manifest.protocol.fork_groups()
        self._forks = {name: n for n, group in enumerate(groups, 1) for name in group}
        self._scripts: dict[tuple[int, str], tuple[Machine, Script]] = {}

    def episode(self, slot: Slot) -> Generator[PlacedCall, Reply, Trajectory]:
        manifest = self._manifest
        machine, script = self._script(slot)
        configuration = manifest.environment(slot.block).configurations[slot.configuration]
        episode = play(script, View(machine, configuration), slot.world)
        places = []
        call = next(episode)
        while True:
            fork = self._forks.get(slot.condition) if call.opening else None
            places.append(place := call_place(slot, call.number, fork))
            content = call.content
            if isinstance(content, Request):
                model = content.model or manifest.model
                content = self._for_whole_fork(content, fork) if fork else content
            else:
                model = f"extension:{content.extension}"
            seed = call_seed(manifest.protocol.seed, place)
            reply = yield PlacedCall(place, seed, model, content)
            try:
                call = episode.send(reply)
            except StopIteration as end:
                return Trajectory(**vars(slot), **dict(end.value), calls=tuple(places))

    def _for_whole_fork(self, request: Request, fork: int) -> Request:
        """Whichever episode asks, a simulated agent plays as in the fork's first condition."""
        assert request.situation
        planted = self._manifest.protocol.conditions[self._groups[fork - 1][0]].simulated
        return replace(request, situation=replace(request.situation, planted=planted))

    def _script(self, slot: Slot) -> tuple[Machine, Script]:
        manifest = self._manifest
        key = (slot.block if manifest.environments else 1, slot.condition)
        if key not in self._scripts:
            machine = manifest.environment(slot.block).machine()
            condition = manifest.protocol.conditions[slot.condition]
            script = Script(
                manifest.protocol, condition, machine, manifest.cards, manifest.reading_rules
            )
            self._scripts[key] = machine, script
        return self._scripts[key]
