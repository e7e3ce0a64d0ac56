"""The journal: every attempt, fault and reply of a run, in the order in which they happened."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dcf.episode.messages import CHAT, Json, Reply, Response
from dcf.files.digest import compact_json, digest
from dcf.files.spec import Frozen, Record, Repeated
from dcf.models.base import Tokens
from dcf.store import migrate
from dcf.store.blobs import blob_id, pack, unpack
from dcf.store.lines import Appender, Damaged, read_lines, repair_advice


class Origin(Record):
    """Where a reused reply came from."""

    paid_by: Repeated
    """The id of the run that made the call."""
    sitting: int
    """The sitting of this run that took it, from 1. Its server and price hold for the reply."""


class CallRecord(Tokens):
    """A reply, with its request by reference."""

    attempt: int | None
    """None unless this run paid for it. A count of tokens and a user's code have none either."""
    reused: Origin | None = None
    place: Repeated
    model: Repeated
    role: Repeated = ""
    seed: int
    request: Repeated
    api: str = CHAT
    """The API in which the request is written."""
    sent: str | None = None
    left_out: tuple[str, ...] = ()
    """What the route could not carry of an agent's request."""
    volatile: tuple[str, ...] = ()
    """The values in an agent's request that its `volatile` patterns matched."""
    reply: Reply
    served_model: Repeated | None = None
    usd: float | None = None
    fee_usd: float | None = 0
    """The part of `usd` that is for searches or the request itself, and not for tokens."""
    seconds: float
    time: float

    @property
    def is_a_models(self) -> bool:
        """It counts in a condition's spend, whichever run paid for it."""
        return bool(self.attempt or self.reused)

    @property
    def refusal(self) -> Response | None:
        """The provider's answer, if it refused an agent's request."""
        response = self.reply.response
        return response if response and response.status != 200 else None

    @property
    def inner_calls(self) -> set[str]:
        """Those that an agent or a user's code made on the way to this result."""
        return set(self.reply.agent.calls if self.reply.agent else self.reply.trace.calls or ())

    @property
    def originals(self) -> list[str]:
        """References to what an agent sent, where interventions changed that."""
        return [edit.original for edit in self.reply.agent.edits] if self.reply.agent else []

    @property
    def is_unmetered(self) -> bool:
        """An agent answered with no call through dcf, so what that cost is unknown."""
        agent = self.reply.agent
        return bool(agent and not (agent.calls or agent.failure))


class Attempt(Record):
    """Written before a request leaves, so that caps hold even if the process is killed."""

    attempt: int
    place: Repeated
    most_usd: float | None = None


class Failure(Frozen):
    attempt: int
    reason: str
    maybe_billed: bool
    usd: float | None = None
    """Set where the provider reported the usage of what it broke off."""
    reply: Reply | None = None
    """Whatever text did come."""


@dataclass
class Journal:
    calls: dict[str, CallRecord] = field(default_factory=dict)
    attempts: list[Attempt] = field(default_factory=list)
    failures: dict[int, Failure] = field(default_factory=dict)
    blobs: dict[str, Any] = field(default_factory=dict)
    _unpacked: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    """Requests have most of their parts in common, so no caller may change one."""

    def request(self, place: str) -> Json:
        request: Json = unpack(self.calls[place].request, self.blobs, self._unpacked)
        return request

    def sent(self, place: str) -> Json:
        """What went over the wire, or the request itself where there was no wire."""
        call = self.calls[place]
        body: Json = unpack(call.sent or call.request, self.blobs, self._unpacked)
        return body

    def all_calls(self) -> list[CallRecord]:
        """Every call that counts in the run's own spend, whether or not an episode uses it."""
        return list(self.calls.values())

    def unsettled(self) -> list[Attempt]:
        """Attempts that may have been billed, for an amount that is not known."""
        settled = {call.attempt for call in self.calls.values() if call.usd is not None}
        settled |= {n for n, f in self.failures.items() if f.usd is not None or not f.maybe_billed}
        return [attempt for attempt in self.attempts if attempt.attempt not in settled]

    def add(self, line: Any) -> CallRecord | None:
        """Take in one line, checked against its digest. Returns it if it is a call."""
        try:
            match line.pop("type"):
                case "blob":
                    if blob_id(line["value"]) != line["id"]:
                        raise _AlteredText(line["id"])
                    self.blobs[line["id"]] = line["value"]
                case "attempt":
                    self.attempts.append(Attempt.model_validate(line))
                case "fault":
                    self.failures[line["attempt"]] = Failure.model_validate(line)
                case "call":
                    return self._add_call(line)
                case _:
                    raise KeyError
        except (KeyError, TypeError, AttributeError, ValidationError):
            raise Damaged(_INCOMPLETE) from None
        return None

    def _add_call(self, line: Json) -> CallRecord:
        place = line["place"]
        if line.pop("check") != digest(line)[:12]:
            raise Damaged(f"the record of call {place} does not match its digest.")
        if place in self.calls:
            raise Damaged(f"call {place} is recorded twice.")
        reply = migrate.reply(unpack(line["reply"], self.blobs))
        self.calls[place] = CallRecord.model_validate(line | {"reply": reply})
        return self.calls[place]


_INCOMPLETE = "this record is incomplete, or refers to a line that is missing."


class _AlteredText(Damaged):
    """Its argument is the blob's id."""


def read_journal(path: Path) -> Journal:
    journal, lines = Journal(), read_lines(path)
    for number, line in lines:
        try:
            call = journal.add(line)
            if call and not journal.blobs.keys() >= {
                call.request,
                call.sent or call.request,
                *call.originals,
            }:
                raise Damaged(_INCOMPLETE)
        except Damaged as error:
            altered = isinstance(error, _AlteredText)
            what = _whose_text(str(error), (line for _, line in lines)) if altered else error
            raise Damaged(f"{path}:{number}: {what} {repair_advice(path.parent)}") from None
    return journal


def _whose_text(reference: str, following: Iterable[Any]) -> str:
    """A blob is written just before the first call that needs it."""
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

    def attempt(self, attempt: Attempt) -> None:
        self._file.append(record_line("attempt", attempt))

    def failure(self, failure: Failure) -> None:
        self._file.append(record_line("fault", failure))

    def call(self, call: CallRecord, blobs: dict[str, str]) -> None:
        """`blobs` holds the parts that the record's `request` and `sent` refer to."""
        self._file.append(call_lines(call, blobs, self._stored), durable=True)
        self._stored.update(blobs)

    def parts(self, blobs: dict[str, str]) -> None:
        """For a later call to refer to."""
        new = [blob_line(key, text) for key, text in blobs.items() if key not in self._stored]
        self._file.append("".join(new))
        self._stored.update(blobs)

    def close(self) -> None:
        self._file.close()


def record_line(record_type: str, record: Attempt | Failure) -> str:
    fields = record.model_dump(mode="json", exclude_defaults=True)
    return compact_json({"type": record_type, **fields}) + "\n"


def blob_line(reference: str, text: str) -> str:
    return f'{{"type":"blob","id":"{reference}","value":{text}}}\n'


def call_lines(call: CallRecord, blobs: dict[str, str], stored: Container[str]) -> str:
    record = call.model_dump(mode="json", exclude_defaults=True)
    record["reply"] = pack(record["reply"], blobs)
    record["check"] = digest(record)[:12]
    new = [blob_line(key, text) for key, text in blobs.items() if key not in stored]
    return "".join([*new, compact_json({"type": "call", **record}), "\n"])
