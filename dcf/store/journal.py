"""The journal: every attempt, fault and reply of a run, in the order in which they happened."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dcf.episode.messages import Json
from dcf.files.digest import compact_json, digest
from dcf.store.blobs import blob_id, pack, unpack
from dcf.store.lines import Appender, Damaged, read_lines, repair_advice
from dcf.store.records import Attempt, CallRecord, Failure


@dataclass
class Journal:
    calls: dict[str, CallRecord] = field(default_factory=dict)
    attempts: list[Attempt] = field(default_factory=list)
    failures: dict[int, Failure] = field(default_factory=dict)
    blobs: dict[str, Any] = field(default_factory=dict)

    def request(self, place: str) -> Json:
        request: Json = unpack(self.calls[place].request, self.blobs)
        return request

    def sent(self, place: str) -> Json:
        """What went over the wire, or the request itself where there was no wire."""
        call = self.calls[place]
        body: Json = unpack(call.sent or call.request, self.blobs)
        return body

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
        reply = unpack(line["reply"], self.blobs)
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
