"""Checking a run folder by replaying its stored replies, with no model and no user code."""

from dataclasses import dataclass
from pathlib import Path

from dcf.errors import DcfError
from dcf.protocol.loader import environment_of_block
from dcf.protocol.overrides import differences, shown
from dcf.run.playing import Stage
from dcf.run.schedule import Slot
from dcf.store.folder import REBUILD, Run, read_run
from dcf.store.lines import Damaged
from dcf.store.records import Trajectory


@dataclass(frozen=True)
class Verified:
    episodes: int
    planned: int
    calls: int


def verify_run(folder: Path) -> Verified:
    """Raises a DcfError that names the first thing that does not match."""
    try:
        return replay_whole(read_run(folder))
    except Damaged as mismatch:
        raise DcfError(f"Verification failed. {mismatch}") from None


def replay_whole(run: Run) -> Verified:
    manifest, journal = run.manifest, run.journal
    for orphan in run.orphans:
        lost = next(place for place in orphan.calls if place not in journal.calls)
        raise Damaged(f"Episode {orphan.slot}: call {lost} is not in the journal.")
    for block, environment in enumerate(manifest.environments, 1):
        if environment != environment_of_block(manifest.protocol, block):
            raise Damaged(f"Block {block}: the environment is not the one that the seed gives.")
    stage = Stage(manifest)
    stored = {trajectory.slot: trajectory for trajectory in run.trajectories}
    reached: dict[str, None] = {}
    for slot in manifest.schedule():
        replayed = _replay(stage, slot, run, reached)
        if slot in stored:
            _compare(stored.pop(slot), replayed)
    for slot in stored:
        raise Damaged(f"Episode {slot} is not in the schedule.")
    for place in journal.calls:
        if place not in reached:
            raise Damaged(f"Call {place} belongs to no episode of the schedule.")
    _check_order(run, [place for place in reached if place.endswith("/1")])
    return Verified(len(run.trajectories), manifest.episodes, len(journal.calls))


def check_trajectories(run: Run) -> None:
    """A quick guard against edits: an episode is replayed unless its line's digest still fits."""
    stage, slots = Stage(run.manifest), None
    for stored in run.trajectories:
        if stored.check != stored.digest():
            slots = slots or set(run.manifest.schedule())
            try:
                if stored.slot not in slots:
                    raise Damaged("It is not in the schedule.")
                _compare(stored, _replay(stage, stored.slot, run, {}))
            except Damaged as mismatch:
                raise Damaged(
                    f"Episode {stored.slot} is not as it was played. {mismatch} {REBUILD}"
                ) from None


def _replay(stage: Stage, slot: Slot, run: Run, reached: dict[str, None]) -> Trajectory | None:
    episode = stage.episode(slot)
    call = next(episode)
    while True:
        reached[call.place] = None
        if call.place not in run.journal.calls:
            return None
        try:
            call = episode.send(call.replayed(run.journal.calls[call.place]))
        except StopIteration as end:
            trajectory: Trajectory = end.value
            return trajectory


def _compare(stored: Trajectory, replayed: Trajectory | None) -> None:
    if replayed is None:
        raise Damaged(
            f"Episode {stored.slot} is stored as finished, but its replies do not end it."
        )
    if stored.digest() == replayed.digest():
        return
    first, second = (t.model_dump(mode="json") for t in (stored, replayed))
    for dump in (first, second):
        dump["steps"] = {str(number): step for number, step in enumerate(dump["steps"], 1)}
    for path, was, now in differences(first, second):
        raise Damaged(
            f"Episode {stored.slot}: {path} is stored as {shown(was)}, "
            f"but the replies give {shown(now)}."
        )


def _check_order(run: Run, scheduled: list[str]) -> None:
    """Episodes must have begun in the schedule's order, whatever the concurrency."""
    since = run.manifest.sittings[0].first_attempt
    attempts = {attempt.attempt: attempt.place for attempt in run.journal.attempts}
    for place, call in run.journal.calls.items():
        if call.attempt and attempts.get(call.attempt) != place:
            raise Damaged(f"Call {place}: the journal has no matching attempt.")
    begun = dict.fromkeys(
        place for number, place in attempts.items() if number >= since and place.endswith("/1")
    )
    if any(deviation.kind == "repair" for deviation in run.manifest.deviations):
        return  # A lost line leaves no trace of when its episode began.
    for place, expected in zip(begun, scheduled, strict=False):
        if place != expected:
            raise Damaged(f"Call {place} was sent where the schedule has {expected}.")
