"""Setting a journal's damage aside, and playing the episodes again on the replies that are left."""

import json
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from dcf.episode.calls import Call
from dcf.episode.messages import READING_RULES, Reply
from dcf.episode.place import Place
from dcf.protocol.deviations import Deviation
from dcf.run.driver import Driver, schedule
from dcf.run.stored.replay import Stored, replay
from dcf.store.blobs import pack
from dcf.store.folder import (
    JOURNAL,
    MANIFEST,
    check_is_run,
    held,
    read_manifest,
    read_run,
    write_manifest,
    write_trajectories,
)
from dcf.store.journal import Journal, JournalWriter, salvage_journal
from dcf.store.lines import Appender
from dcf.store.manifest import RUN_FORMAT, Manifest, within
from dcf.store.records import Replay

SET_ASIDE = "set-aside.txt"


@dataclass(frozen=True)
class Repaired:
    damaged_lines: int
    kept: int
    """How many replies are left."""


class _Restoring(Stored):
    """Gathers the text of each request that the protocol gives again, in case it was lost."""

    def __init__(self, journal: Journal) -> None:
        super().__init__(journal.calls, replaceable=set(journal.calls))
        self.blobs: dict[str, str] = {}
        self.reached: set[Place] = set()

    async def answer(self, call: Call) -> Reply:
        reply = await super().answer(call)
        self.reached.add(call.place)
        pack(call.content.as_json(), self.blobs)
        return reply


def repair_run(folder: Path) -> Repaired:
    check_is_run(folder)
    with held(folder):
        manifest = read_manifest(folder / MANIFEST)
        journal, damaged = salvage_journal(folder / JOURNAL)
        with closing(JournalWriter(folder / JOURNAL, journal.blobs)) as writer:
            restored, reached = _restored_texts(manifest, journal)
            outdated = _unusable(journal)
            if damaged or restored or outdated or _lacks_attempts(manifest, journal):
                outdated |= _results_after_a_gap(journal, reached)
                with closing(Appender(folder / SET_ASIDE)) as aside:
                    aside.append(
                        b"".join(d.text for d in damaged).decode(errors="backslashreplace")
                    )
                # The deviation goes first, so that a stop in between leaves no repair unrecorded.
                write_manifest(folder, _as_repaired(manifest, len(damaged)))
                mark = Replay(
                    outdated=tuple(sorted(outdated)),
                    is_a_repair=True,
                    set_aside=tuple(line.digest for line in damaged),
                )
                writer.parts(restored)
                writer.replay(mark)
                journal.begin_replay(mark)
        if manifest.reading_rules == READING_RULES:
            source = Stored(journal.calls, journal.replaceable)
            episodes = filter(None, replay(Driver(manifest), schedule(manifest), source).values())
            write_trajectories(folder, within(manifest.due_groups(), episodes))
        else:
            # Under other reading rules the episodes cannot be had again, so the whole ones stay.
            write_trajectories(folder, read_run(folder).trajectories)
    return Repaired(len(damaged), len(journal.all_calls()))


def _restored_texts(manifest: Manifest, journal: Journal) -> tuple[dict[str, str], set[Place]]:
    """Restore lost parts of requests from a replay. Returns them, and the places it reached."""
    sound = Journal(calls=dict(journal.calls))
    for place in _lacking_inner_calls(sound, set()):
        del sound.calls[place]
    source = _Restoring(sound)
    replay(Driver(manifest), schedule(manifest), source)
    restored = {key: text for key, text in source.blobs.items() if key not in journal.blobs}
    journal.blobs |= {key: json.loads(text) for key, text in restored.items()}
    return restored, source.reached


def _results_after_a_gap(journal: Journal, reached: set[Place]) -> set[Place]:
    """The results of code and agents that went on from a lost reply, which may now be another."""
    return {
        place
        for place, call in journal.calls.items()
        if not (place in reached or call.is_a_models or call.reply.response)
    }


def _unusable(journal: Journal) -> set[Place]:
    """The calls that cannot be shown until they are asked for again. That needs no payment."""
    unreadable = {
        place
        for place, call in journal.calls.items()
        if not all(map(journal.holds, (call.request, *call.originals)))
    }
    return unreadable | _lacking_inner_calls(journal, unreadable)


def _lacking_inner_calls(journal: Journal, lost: set[Place]) -> set[Place]:
    """An agent or a user's code must run again if one of its calls is lost, and so its caller."""
    left = {place: call for place, call in journal.calls.items() if place not in lost}
    while lacking := [p for p, call in left.items() if not left.keys() >= call.inner_calls]:
        for place in lacking:
            del left[place]
    return journal.calls.keys() - left.keys() - lost


def _lacks_attempts(manifest: Manifest, journal: Journal) -> bool:
    attempts = {None, *(attempt.attempt for attempt in journal.attempts)}
    is_lacking = any(call.attempt not in attempts for call in journal.calls.values())
    return is_lacking and not manifest.was_repaired


def _as_repaired(manifest: Manifest, damaged_lines: int) -> Manifest:
    text = f"the journal was repaired: {damaged_lines} damaged lines were set aside"
    deviations = (*manifest.deviations, Deviation(kind="repair", text=text))
    return manifest.model_copy(update={"deviations": deviations, "format": RUN_FORMAT}).sealed()
