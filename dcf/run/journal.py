"""The journal: every attempt, fault and reply of a run, in the order in which they happened."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dcf.agent.messages import Json
from dcf.files.digest import compact_json, digest
from dcf.run.blobs import blob_id, pack, unpack
from dcf.run.lines import Appender, Damaged, read_lines
from dcf.run.records import Attempt, CallRecord, Failure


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
        priced = {call.attempt for call in self.calls.values() if call.usd is not None}
        free = {number for number, failure in self.failures.items() if not failure.maybe_billed}
        settled = priced | free
        return [attempt for attempt in self.attempts if attempt.attempt not in settled]


def read_journal(path: Path) -> Journal:
    """The journal, with every blob and call checked against its digest."""
    journal = Journal()
    altered: dict[str, int] = {}
    for number, line in read_lines(path):
        try:
            match line.pop("type"):
                case "blob":
                    journal.blobs[line["id"]] = line["value"]
                    if blob_id(line["value"]) != line["id"]:
                        altered[line["id"]] = number
                case "attempt":
                    journal.attempts.append(Attempt.model_validate(line))
                case "fault":
                    journal.failures[line["attempt"]] = Failure.model_validate(line)
                case "call":
                    _check_call(line, altered, path, number, journal)
                    reply = unpack(line["reply"], journal.blobs)
                    journal.calls[line["place"]] = CallRecord.model_validate(
                        line | {"reply": reply}
                    )
                case _:
                    raise KeyError
        except (KeyError, TypeError, AttributeError, ValidationError):
            raise Damaged(
                f"{path}:{number}: this record is incomplete, or refers to a line that is missing."
            ) from None
    for number in altered.values():
        raise Damaged(f"{path}:{number}: this stored text does not match its digest.")
    return journal


def _check_call(
    line: Json, altered: dict[str, int], path: Path, number: int, journal: Journal
) -> None:
    place = line["place"]
    for where in altered.values():
        # A blob is written just before the first call that needs it.
        stored = compact_json(line["reply"]) + compact_json(journal.blobs.get(str(line["reply"])))
        part = "reply" if any(reference in stored for reference in altered) else "request"
        raise Damaged(
            f"{path}:{where}: the stored {part} of call {place} does not match its digest."
        )
    if line.pop("check") != digest(line)[:12]:
        raise Damaged(f"{path}:{number}: the record of call {place} does not match its digest.")
    if place in journal.calls:
        raise Damaged(f"{path}:{number}: call {place} is recorded twice.")
    if any(line[key] not in journal.blobs for key in ("request", "sent") if key in line):
        raise KeyError


class JournalWriter:
    def __init__(self, path: Path, stored_blobs: Iterable[str]) -> None:
        self._file = Appender(path)
        self._stored = set(stored_blobs)

    def attempt(self, attempt: Attempt) -> None:
        self._file.append(_line("attempt", attempt.model_dump(exclude_none=True)))

    def failure(self, failure: Failure) -> None:
        self._file.append(_line("fault", failure.model_dump()))

    def call(self, call: CallRecord, blobs: dict[str, str]) -> None:
        """`blobs` holds the parts that the record's `request` and `sent` refer to."""
        record = call.model_dump(mode="json", exclude_defaults=True)
        record["reply"] = pack(record["reply"], blobs)
        record["check"] = digest(record)[:12]
        new = [reference for reference in blobs if reference not in self._stored]
        lines = [f'{{"type":"blob","id":"{key}","value":{blobs[key]}}}\n' for key in new]
        self._file.append("".join([*lines, _line("call", record)]), durable=True)
        self._stored.update(new)

    def close(self) -> None:
        self._file.close()


def _line(record_type: str, record: Json) -> str:
    return compact_json({"type": record_type, **record}) + "\n"
