"""Setting a journal's damage aside, and keeping every reply that is still of use."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from dcf.episode.calls import AGENT, PROBE, Call
from dcf.episode.messages import Reply
from dcf.episode.records import Trajectory
from dcf.files.digest import compact_json
from dcf.protocol.deviations import Deviation
from dcf.run.driver import Driver, schedule
from dcf.run.looks import calls_after_the_end
from dcf.run.stored.replay import Stored
from dcf.run.stored.verify import replay
from dcf.store.blobs import pack, unpack
from dcf.store.folder import (
    JOURNAL,
    MANIFEST,
    TRAJECTORIES,
    check_is_run,
    held,
    read_manifest,
    trajectory_line,
    write_manifest,
)
from dcf.store.groups import within
from dcf.store.journal import Attempt, CallRecord, Journal, blob_line, call_lines, record_line
from dcf.store.lines import Appender, Damaged, replace_file
from dcf.store.manifest import Manifest

SET_ASIDE = "set-aside.txt"


@dataclass(frozen=True)
class Repaired:
    damaged_lines: int
    stranded: int
    """Sound replies that followed a lost one, in a conversation that cannot be had again."""
    kept: int


class _Restoring(Stored):
    def __init__(self, calls: dict[str, CallRecord], blobs: dict[str, str]) -> None:
        super().__init__(calls)
        self._blobs = blobs

    async def answer(self, call: Call) -> Reply:
        reply = await super().answer(call)
        pack(call.content.as_json(), self._blobs)
        return reply


def repair_run(folder: Path) -> Repaired:
    check_is_run(folder)
    with held(folder):
        manifest = read_manifest(folder / MANIFEST)
        journal, damaged = _salvaged(folder / JOURNAL)
        blobs = {key: compact_json(value) for key, value in journal.blobs.items()}
        trajectories, reached = _replayed(manifest, journal, blobs)
        journal.blobs = {key: json.loads(text) for key, text in blobs.items()}
        stranded = [call for place, call in journal.calls.items() if place not in reached]
        result = Repaired(len(damaged), len(stranded), len(reached))
        if damaged or stranded or _lacks_lines(journal, folder):
            aside = Appender(folder / SET_ASIDE)
            aside.append("".join([*damaged, *(c.model_dump_json() + "\n" for c in stranded)]))
            aside.close()
            text = (
                f"the journal was repaired: {len(damaged)} damaged lines were set aside, "
                f"with {len(stranded)} replies that followed a lost one"
            )
            deviations = (*manifest.deviations, Deviation(kind="repair", text=text))
            write_manifest(folder, manifest.model_copy(update={"deviations": deviations}).sealed())
            kept = {place: call for place, call in journal.calls.items() if place in reached}
            replace_file(folder / JOURNAL, _written(replace(journal, calls=kept), blobs))
        replace_file(folder / TRAJECTORIES, "".join(map(trajectory_line, trajectories)))
    return result


def _salvaged(path: Path) -> tuple[Journal, list[str]]:
    journal, damaged = Journal(), []
    for line in filter(bytes.strip, path.read_bytes().split(b"\n")):
        try:
            journal.add(json.loads(line))
        except (ValueError, Damaged):
            damaged.append(line.decode(errors="backslashreplace") + "\n")
    return journal, damaged


def _lacks_lines(journal: Journal, folder: Path) -> bool:
    """Whether whole lines are gone: a request's text, or a call's attempt."""
    stored = (folder / JOURNAL).read_bytes().count(b'{"type":"blob"')
    attempts = {None, *(attempt.attempt for attempt in journal.attempts)}
    return stored < len(journal.blobs) or any(
        call.attempt not in attempts or _checked(call, journal) != call
        for call in journal.calls.values()
    )


def _replayed(
    manifest: Manifest, journal: Journal, blobs: dict[str, str]
) -> tuple[list[Trajectory], set[str]]:
    """The protocol gives every request again, so `blobs` gets back any text that was lost."""
    # The protocol cannot give an agent's requests again.
    calls = {
        place: call
        for place, call in journal.calls.items()
        if call.role not in (AGENT, PROBE) or _is_whole(call.request, journal)
        if all(_is_whole(original, journal) for original in call.originals)
    }
    # An agent or a user's code must run again if one of its calls is lost, and so must its caller.
    while lacking := [p for p, c in calls.items() if not calls.keys() >= c.inner_calls]:
        for place in lacking:
            del calls[place]
    source = _Restoring(calls, blobs)
    trajectories = list(filter(None, replay(Driver(manifest), schedule(manifest), source).values()))
    trajectories = list(within(manifest.due_groups(), trajectories))
    surplus = calls_after_the_end(manifest, calls)
    readable = (place for place, call in calls.items() if call.request in blobs)
    return trajectories, {p for p in readable if source.accounts_for(p) or p in surplus}


def _is_whole(reference: str | None, journal: Journal) -> bool:
    try:
        unpack(reference, journal.blobs)
    except KeyError:
        return False
    return True


def _checked(call: CallRecord, journal: Journal) -> CallRecord:
    return call if _is_whole(call.sent, journal) else call.model_copy(update={"sent": None})


def _written(journal: Journal, blobs: dict[str, str]) -> str:
    attempts = {attempt.attempt: attempt for attempt in journal.attempts}
    for call in journal.calls.values():
        if call.attempt:
            attempts.setdefault(call.attempt, Attempt(attempt=call.attempt, place=call.place))
    lines = [blob_line(key, text) for key, text in blobs.items()]
    lines += [record_line("attempt", attempts[number]) for number in sorted(attempts)]
    lines += [record_line("fault", failure) for failure in journal.failures.values()]
    stored = set(blobs)
    lines += [call_lines(_checked(call, journal), {}, stored) for call in journal.calls.values()]
    return "".join(lines)
