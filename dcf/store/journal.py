"""The journal: every attempt, fault and reply of a run, in the order in which they happened.

It only grows. A reply that no episode rests on any more stays in it, and can be taken again.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dcf.episode.messages import Json
from dcf.episode.place import Place
from dcf.files.digest import compact_json, digest
from dcf.store import migrate
from dcf.store.blobs import ListPrefixes, Parsed, blob_id, pack, unpack
from dcf.store.lines import Appender, Damaged, repair_advice, whole_lines
from dcf.store.records import Attempt, CallRecord, Failure, Replay, Turn

_INCOMPLETE = "this record is incomplete, or refers to a line that is missing."


@dataclass
class Journal:
    calls: dict[Place, CallRecord] = field(default_factory=dict)
    """The record that now holds each place."""
    superseded: dict[Place, list[CallRecord]] = field(default_factory=lambda: defaultdict(list))
    """The records that held a place before it was outdated, or given to another request."""
    replaceable: set[Place] = field(default_factory=set)
    """The places that were filled before the latest replay, and may give way to other requests."""
    turns: dict[Place, list[Turn]] = field(default_factory=lambda: defaultdict(list))
    """The requests of every run of an agent, by the place of that run."""
    attempts: list[Attempt] = field(default_factory=list)
    failures: dict[int, Failure] = field(default_factory=dict)
    blobs: dict[str, Any] = field(default_factory=dict)
    set_aside: set[str] = field(default_factory=set)
    moved: dict[str, Place] = field(default_factory=dict)
    """The places that the migration changed, as they are stored and as they are now."""
    _unpacked: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    """Requests have most of their parts in common, so no caller may change one."""

    def request(self, place: Place) -> Json:
        return self.unpacked(self.calls[place].request)

    def unpacked(self, reference: str) -> Json:
        value: Json = unpack(reference, self.blobs, self._unpacked)
        return value

    def sent(self, place: Place) -> Json:
        """What went over the wire, or the request itself if there was no wire or that is lost."""
        call = self.calls[place]
        return self.unpacked(call.sent if call.sent and self.holds(call.sent) else call.request)

    def holds(self, reference: str) -> bool:
        """Whether the value is there with all its parts, which damage may have taken."""
        try:
            self.unpacked(reference)
        except KeyError:
            return False
        return True

    def all_calls(self) -> list[CallRecord]:
        """Every call that counts in the run's own spend, whether or not an episode uses it."""
        earlier = (call for calls in self.superseded.values() for call in calls)
        return [*self.calls.values(), *earlier]

    def unsettled(self) -> list[Attempt]:
        """Attempts that may have been billed, for an amount that is not known."""
        settled = {call.attempt for call in self.all_calls() if call.usd is not None}
        settled |= {n for n, f in self.failures.items() if f.usd is not None or not f.maybe_billed}
        return [attempt for attempt in self.attempts if attempt.attempt not in settled]

    def begin_replay(self, replay: Replay) -> None:
        for place in replay.outdated:
            if place in self.calls:
                self.superseded[place].append(self.calls.pop(place))
        self.replaceable = set(self.calls)
        self.set_aside.update(replay.set_aside)
        if replay.is_a_repair:
            self.turns.clear()  # The replies after a lost one answer another conversation.

    def add(self, line: Json) -> None:
        """Take in one line, checked against its digest."""
        match line.pop("type"):
            case "blob":
                self._add_blob(line)
            case "attempt":
                self.attempts.append(Attempt.model_validate(line))
            case "fault":
                self.failures[line["attempt"]] = Failure.model_validate(line)
            case "turn":
                turn = Turn.model_validate(line)
                self.turns[turn.agent].append(turn)
            case "call":
                self._add_call(line)
            case "replay":
                self.begin_replay(Replay.model_validate(line))
            case other:
                raise KeyError(other)

    def _add_blob(self, line: Json) -> None:
        value = line["value"]
        if "after" in line:
            reference, length = line["after"]
            value = self.blobs[reference][:length] + value
        if blob_id(value) != line["id"]:
            raise _AlteredText(line["id"])
        self.blobs[line["id"]] = value

    def _add_call(self, line: Json) -> None:
        place = line["place"]
        if line.pop("check") != digest(line)[:12]:
            raise Damaged(f"the record of call {place} does not match its digest.")
        call = CallRecord.model_validate(migrate.call(line, unpack(line["reply"], self.blobs)))
        if place in self.replaceable:
            self.replaceable.remove(place)
            self.superseded[place].append(self.calls.pop(place))
        elif place in self.calls:
            raise Damaged(f"call {place} is recorded twice.")
        if earlier := self.superseded.get(place):
            # A reply that is taken again was paid for once.
            earlier[:] = [e for e in earlier if (e.attempt, e.time) != (call.attempt, call.time)]
        self.calls[call.place] = call


class _AlteredText(Damaged):
    """A blob does not match its id, which is the argument."""


@dataclass(frozen=True)
class DamagedLine:
    number: int
    text: bytes
    error: Damaged

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.text.strip()).hexdigest()[:12]


def salvage_journal(path: Path) -> tuple[Journal, list[DamagedLine]]:
    """All that can be read, and the damaged lines that no repair has set aside."""
    journal, damaged = Journal(), []
    for number, text in whole_lines(path):
        try:
            journal.add(json.loads(text))
        except (json.JSONDecodeError, UnicodeDecodeError):
            damaged.append(DamagedLine(number, text, Damaged("this line is damaged.")))
        except (LookupError, TypeError, AttributeError, ValueError):
            damaged.append(DamagedLine(number, text, Damaged(_INCOMPLETE)))
        except Damaged as error:
            damaged.append(DamagedLine(number, text, error))
    journal.moved = migrate.move_agents_calls(journal.calls, journal.attempts, journal.blobs)
    return journal, [line for line in damaged if line.digest not in journal.set_aside]


def read_journal(path: Path) -> Journal:
    journal, damaged = salvage_journal(path)
    advice = repair_advice(path.parent)
    if damaged:
        first, what = damaged[0], str(damaged[0].error)
        if isinstance(first.error, _AlteredText):
            what = _whose_text(what, _lines_after(first.number, path))
        raise Damaged(f"{path}:{first.number}: {what} {advice}")
    for call in journal.calls.values():
        if not journal.blobs.keys() >= {call.request, *call.originals}:
            raise Damaged(f"{path}: the request of call {call.place} is missing. {advice}")
    return journal


def _lines_after(start: int, path: Path) -> Iterator[Any]:
    for number, text in whole_lines(path):
        if number > start:
            with suppress(ValueError):
                yield json.loads(text)


def _whose_text(reference: str, following: Iterable[Any]) -> str:
    """Name the call that an altered blob belongs to, which is the first to follow it."""
    holders = {reference}
    for line in following:
        if isinstance(line, dict) and line.get("type") == "call":
            part = "reply" if line.get("reply") in holders else "request"
            return f"the stored {part} of call {line.get('place')} does not match its digest."
        if isinstance(line, dict) and any(holder in compact_json(line) for holder in holders):
            holders.add(str(line.get("id")))
    return "this stored text does not match its digest."


class JournalWriter:
    def __init__(self, path: Path, stored_blobs: Iterable[str]) -> None:
        self._file = Appender(path)
        self._stored = set(stored_blobs)
        self._lists = ListPrefixes()
        self._held: dict[str, dict[str, str]] = defaultdict(dict)
        """The parts of agents' requests, for each unit that is under way."""

    def request(self, unit: str, request: Json) -> str:
        """Write an agent's request, hold it until its unit is released, and give its reference."""
        blobs: dict[str, str] = {}
        reference = pack(request, blobs)
        self.parts(blobs)
        self._held[unit] |= blobs
        return reference

    def held(self, unit: str, reference: str) -> Json | None:
        texts = self._held[unit]
        return unpack(reference, Parsed(texts)) if reference in texts else None

    def release(self, unit: str) -> None:
        self._held.pop(unit, None)

    def attempt(self, attempt: Attempt) -> None:
        self._record("attempt", attempt)

    def failure(self, failure: Failure) -> None:
        self._record("fault", failure)

    def replay(self, replay: Replay) -> None:
        self._record("replay", replay)

    def turn(self, turn: Turn) -> None:
        self._record("turn", turn)

    def call(self, call: CallRecord, blobs: dict[str, str]) -> None:
        """`blobs` holds the parts that the record's `request` and `sent` refer to."""
        if call.place.unit in self._held and call.request not in self._held[call.place.unit]:
            self._held[call.place.unit] |= blobs  # A reused reply may answer another wording.
        record = call.model_dump(mode="json", exclude_defaults=True)
        record["reply"] = pack(record["reply"], blobs)
        record["check"] = digest(record)[:12]
        self.parts(blobs, compact_json({"type": "call", **record}) + "\n")

    def parts(self, blobs: dict[str, str], call_line: str = "") -> None:
        """Write the blobs that are new, in one go with the line of any call that needs them."""
        new = {key: text for key, text in blobs.items() if key not in self._stored}
        lines = [self._blob_line(key, text) for key, text in new.items()]
        self._file.append("".join([*lines, call_line]), durable=bool(call_line))
        # Only now, since a write that fails leaves nothing for a later line to refer to.
        self._stored.update(new)
        for key, text in new.items():
            self._lists.add(key, text)

    def close(self) -> None:
        self._file.close()

    def _record(self, line_type: str, record: Attempt | Failure | Replay | Turn) -> None:
        fields = record.model_dump(mode="json", exclude_defaults=True)
        self._file.append(compact_json({"type": line_type, **fields}) + "\n")

    def _blob_line(self, reference: str, text: str) -> str:
        if continued := self._lists.continued(text):
            after, rest = continued
            line = {"type": "blob", "id": reference, "after": after, "value": rest}
            return compact_json(line) + "\n"
        return f'{{"type":"blob","id":"{reference}","value":{text}}}\n'
