"""Checking a run folder by replaying its stored replies, with no model."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from dcf.episode.calls import SCORING
from dcf.episode.records import Slot, Trajectory
from dcf.episode.sharing import unit_sharing
from dcf.errors import DcfError, InputError
from dcf.protocol.code import SourceFile
from dcf.protocol.deviations import differences, shown
from dcf.protocol.extensions import load_extensions
from dcf.run.driver import Driver, schedule
from dcf.run.event_loop import run_apart
from dcf.run.looks import LookRule, calls_after_the_end, verify_looks
from dcf.run.stored.replay import Stored, StoredWithCode, Unanswered
from dcf.store.folder import Run, read_run
from dcf.store.lines import Damaged

_REPLAYED_AT_A_TIME = 1000


@dataclass(frozen=True)
class Verified:
    episodes: int
    planned: int
    calls: int
    code: tuple[str, ...]
    """The user's extensions."""
    ended_at_look: int | None


def verify_run(folder: Path, allow_code: bool = False, rule: LookRule | None = None) -> Verified:
    """Raises a DcfError that names the first thing that does not match. Looks need their `rule`."""
    try:
        run = read_run(folder)
        assert rule or run.manifest.protocol.looks == 1
        return replay_whole(run, _extensions(run) if allow_code else None, rule)
    except Damaged as mismatch:
        raise DcfError(f"Verification failed. {mismatch}") from None


def replay(driver: Driver, slots: Iterable[Slot], source: Stored) -> dict[Slot, Trajectory | None]:
    """None for an episode that the stored replies do not end."""

    async def play(slot: Slot) -> Trajectory | None:
        try:
            return await driver.play(slot, source)
        except Unanswered:
            return None

    async def play_all() -> dict[Slot, Trajectory | None]:
        return {slot: await play(slot) for slot in slots}

    return run_apart(play_all())


def replay_whole(
    run: Run, extensions: dict[str, Any] | None = None, rule: LookRule | None = None
) -> Verified:
    manifest, calls = run.manifest, run.journal.calls
    for orphan in run.orphans:
        lost = next(place for place in orphan.places if place not in calls)
        raise Damaged(f"Episode {orphan.slot}: call {lost} is not in the journal.")
    if damage := manifest.materials.damage(manifest.protocol, thorough=True):
        raise Damaged(damage)
    driver = Driver(manifest)
    source = StoredWithCode(calls, extensions) if extensions else Stored(calls)
    unseen, slots = {stored.slot: stored for stored in run.trajectories}, schedule(manifest)
    unstored: list[Trajectory] = []
    while batch := list(islice(slots, _REPLAYED_AT_A_TIME)):
        replayed = replay(driver, batch, source)
        unstored += [again for slot, again in replayed.items() if again and slot not in unseen]
        for slot in filter(unseen.__contains__, batch):
            _compare(unseen.pop(slot), replayed)
    for stored in unseen.values():
        _compare(stored, {})
    surplus = calls_after_the_end(manifest, calls)
    for place, call in calls.items():
        is_superseded = call.role == SCORING and manifest.scorer_revision
        if not (source.accounts_for(place) or is_superseded or place in surplus):
            raise Damaged(f"Call {place} belongs to no episode of the schedule.")
    _check_order(run, schedule(manifest))
    if rule and manifest.protocol.looks > 1:
        verify_looks(run, [*run.trajectories, *unstored], rule)
    code = tuple(manifest.protocol.extensions)
    return Verified(
        len(run.trajectories), manifest.episodes, len(calls), code, manifest.ended_at_look
    )


def _compare(stored: Trajectory, replayed: dict[Slot, Trajectory | None]) -> None:
    if stored.slot not in replayed:
        raise Damaged(f"Episode {stored.slot} is not in the schedule.")
    if (again := replayed[stored.slot]) is None:
        raise Damaged(
            f"Episode {stored.slot} is stored as finished, but its replies do not end it."
        )
    if stored == again:
        return
    first, second = (t.model_dump(mode="json") for t in (stored, again))
    for dump in (first, second):
        for key in dump.keys() & {"steps", "stages"}:
            dump[key] = {str(number): part for number, part in enumerate(dump[key], 1)}
    for change in differences(first, second):
        raise Damaged(
            f"Episode {stored.slot}: {change.path} is stored as {shown(change.was)}, "
            f"but the replies give {shown(change.now)}."
        )


def _check_order(run: Run, slots: Iterable[Slot]) -> None:
    """Episodes must have begun in the schedule's order, whatever the concurrency."""
    since = run.manifest.sittings[0].first_attempt
    attempts = {attempt.attempt: attempt.place for attempt in run.journal.attempts}
    for place, call in run.journal.calls.items():
        if call.attempt and attempts.get(call.attempt) != place:
            raise Damaged(f"Call {place}: the journal has no matching attempt.")
    if run.manifest.was_repaired:
        return  # A lost line leaves no trace of when its episode began.
    protocol, sent = run.manifest.protocol, [p for n, p in attempts.items() if n >= since]
    # An agent's first call comes whenever its process is ready.
    timely = [slot for slot in slots if not protocol.conditions[slot.condition].agent]
    scheduled = dict.fromkeys(map(Driver(run.manifest).first_place, timely))
    if protocol.share:  # A shared call is no one episode's, so the units' order is checked.
        has_agents = any(condition.agent for condition in protocol.conditions.values())
        scheduled = dict.fromkeys(slot.unit for slot in timely if not has_agents)
        sent = [unit_sharing(place) or place for place in sent]
    reused = [place for place, call in run.journal.calls.items() if call.reused]
    for place in reused:  # It was never sent, so it shows no order.
        scheduled.pop(unit_sharing(place) or place, None)
    begun = dict.fromkeys(place for place in sent if place in scheduled)
    for place, expected in zip(begun, scheduled, strict=False):
        if place != expected:
            raise Damaged(f"Call {place} was sent where the schedule has {expected}.")


def _extensions(run: Run) -> dict[str, Any]:
    """The code is sought where it was, seen from the run's folder, and then in the working one."""
    sources = {}
    for name, code in run.manifest.protocol.extensions.items():
        file, _, attribute = code.reference.rpartition(":")
        paths = [run.folder / run.manifest.sittings[-1].code_paths.get(name, file), Path(file)]
        found = [SourceFile(f"{path}:{attribute}") for path in paths if path.is_file()]
        if not (same := [source for source in found if source.code == code]):
            raise InputError(
                f"{file} {'has changed since the run' if found else 'was not found'}. Put the "
                "run's own version in the working folder, or verify without --allow-code."
            )
        sources[name] = same[0]
    return load_extensions(run.manifest.protocol, sources, allowed=True)
