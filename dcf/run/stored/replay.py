"""The journal as a source of replies, and playing episodes from it with no model."""

from collections.abc import Iterable, Mapping

from dcf.episode.calls import Call, Source
from dcf.episode.messages import Reply, Request
from dcf.episode.place import Place
from dcf.episode.records import Slot, Trajectory
from dcf.run.driver import Driver
from dcf.run.event_loop import run_apart
from dcf.store.blobs import pack
from dcf.store.lines import Damaged
from dcf.store.records import CallRecord


class Unanswered(Exception):
    """The journal ends here for this episode."""


def same_request(record: CallRecord, call: Call) -> bool:
    """Whether a record from the call's place answers it.

    Resuming, reusing, verifying and forecasting all go by this.
    """
    if record.model != call.model or record.basis not in (None, call.basis):
        return False
    if isinstance(call.content, Request) and call.content.relayed:
        # An agent's request may differ in noise, and its place holds the digest of all the rest.
        return True
    return record.request == pack(call.content.as_json(), {})


class Stored(Source):
    """Answers from stored calls alone. A `replaceable` one may have answered another request."""

    def __init__(self, calls: Mapping[Place, CallRecord], replaceable: set[Place]) -> None:
        self._calls = calls
        self._replaceable = replaceable

    async def answer(self, call: Call) -> Reply:
        if not (record := self.stored(call)):
            raise Unanswered
        return record.reply

    def stored(self, call: Call) -> CallRecord | None:
        record = self._calls.get(call.place)
        if record is None or same_request(record, call):
            return record
        if call.place in self._replaceable:
            return None
        raise Damaged(f"Call {call.place}: the stored request is not what the protocol gives.")

    def has(self, call: Call) -> bool:
        return call.place in self._calls and same_request(self._calls[call.place], call)

    def is_taken(self, call: Call) -> bool:
        return call.place in self._calls and not same_request(self._calls[call.place], call)


def replay(driver: Driver, slots: Iterable[Slot], source: Stored) -> dict[Slot, Trajectory | None]:
    """Each episode as the stored replies give it, or None if they do not end it."""

    async def play(slot: Slot) -> list[Trajectory]:
        try:
            alone = await driver.play(slot, source)
            return await driver.play_unit(slot, lambda _: source) if driver.compares else [alone]
        except Unanswered:
            return []

    async def play_all() -> dict[Slot, Trajectory | None]:
        wanted, played = list(slots), dict[Slot, Trajectory]()
        for slot in wanted:
            if slot not in played:
                played |= {each.slot: each for each in await play(slot)}
        return {slot: played.get(slot) for slot in wanted}

    return run_apart(play_all())
