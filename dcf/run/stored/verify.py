"""Checking a run folder by replaying its stored replies, with no model."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from dcf.episode.calls import Call, Work
from dcf.episode.messages import READING_RULES, Reply, Request
from dcf.episode.place import Place
from dcf.episode.records import Slot, Trajectory
from dcf.errors import DcfError, InputError
from dcf.protocol.code import SourceFile
from dcf.protocol.deviations import differences, shown
from dcf.protocol.extensions import load_extensions
from dcf.run.driver import Driver, schedule
from dcf.run.looks import LookRule, verify_looks
from dcf.run.stored.replay import Stored, Unanswered, replay
from dcf.store.folder import Run, read_run
from dcf.store.lines import Damaged

_REPLAYED_AT_A_TIME = 1000


@dataclass(frozen=True)
class Verified:
    episodes: int
    planned: int
    calls: int
    code: tuple[str, ...]
    """The names of the user's extensions."""
    ended_at_look: int | None
    read_differently: tuple[Slot, ...]
    """In a run under other reading rules, the episodes that today's rules would not repeat."""


class _Checking(Stored):
    """Notes which calls are reached, checks their seeds, and runs any given code again."""

    def __init__(self, run: Run, extensions: Mapping[str, Any]) -> None:
        # Under other rules, a request that differs is no damage.
        replaceable = set(run.journal.calls) if _has_other_rules(run) else run.journal.replaceable
        super().__init__(run.journal.calls, replaceable)
        self._extensions = extensions
        self._reached: set[Place] = set()
        self._holders: set[Place] = set()
        self._units_with_holders: set[str] = set()

    async def answer(self, call: Call) -> Reply:
        self._reached.add(call.place)
        if not isinstance(call.content, Request):
            self._holders.add(call.place)
            self._units_with_holders.add(call.place.unit)
        stored = await super().answer(call)
        if self._calls[call.place].seed != call.seed:
            raise Damaged(f"Call {call.place}: the stored seed is not what the protocol gives.")
        work = call.content
        if isinstance(work, Work) and work.extension and work.extension in self._extensions:
            try:
                again = await work.run(self._extensions[work.extension], None)
            except Unanswered:
                again = None
            if again is None or _substance(again) != _substance(stored):
                raise Damaged(f"Call {call.place}: {work.extension} now does something else.")
        return stored

    def accounts_for(self, place: Place) -> bool:
        """Whether the call was reached, or probes one that was, or is made within one."""
        if place.probed in self._reached or not self._holders.isdisjoint(place.holders):
            return True
        return place.is_shared and place.unit in self._units_with_holders


def verify_run(folder: Path, allow_code: bool = False, rule: LookRule | None = None) -> Verified:
    """Raises a DcfError that names the first thing that does not match. Looks need their `rule`."""
    try:
        run = read_run(folder)
        assert rule or run.manifest.protocol.looks == 1
        return replay_whole(run, _extensions(run) if allow_code else {}, rule)
    except Damaged as mismatch:
        raise DcfError(f"Verification failed. {mismatch}") from None


def replay_whole(run: Run, extensions: Mapping[str, Any], rule: LookRule | None = None) -> Verified:
    manifest, calls = run.manifest, run.journal.calls
    if run.orphans:
        lost = next(place for place in run.orphans[0].places if place not in calls)
        raise Damaged(f"Episode {run.orphans[0].slot}: call {lost} is not in the journal.")
    if damage := manifest.materials.damage(manifest.protocol, thorough=True):
        raise Damaged(damage)
    driver, source = Driver(manifest), _Checking(run, extensions)
    unseen, slots = {stored.slot: stored for stored in run.trajectories}, schedule(manifest)
    unstored: list[Trajectory] = []
    read_differently: list[Slot] = []
    while batch := list(islice(slots, _REPLAYED_AT_A_TIME)):
        for slot, again in replay(driver, batch, source).items():
            stored = unseen.pop(slot, None)
            if stored is None:
                if again:
                    unstored.append(again)
            elif not _has_other_rules(run):
                _compare(stored, again)
            elif again is None or _outcome(again) != _outcome(stored):
                read_differently.append(slot)
    if unseen:
        raise Damaged(f"Episode {next(iter(unseen))} is not in the schedule.")
    if not manifest.was_replayed:
        stray = next((place for place in calls if not source.accounts_for(place)), None)
        if stray and not _has_other_rules(run):
            raise Damaged(f"Call {stray} belongs to no episode of the schedule.")
        _check_order(run)
    if rule and manifest.protocol.looks > 1:
        verify_looks(run, [*run.trajectories, *unstored], None if _has_other_rules(run) else rule)
    return Verified(
        episodes=len(run.trajectories),
        planned=manifest.episodes,
        calls=len(calls),
        code=tuple(manifest.protocol.extensions),
        ended_at_look=manifest.ended_at_look,
        read_differently=tuple(read_differently),
    )


def _has_other_rules(run: Run) -> bool:
    return run.manifest.reading_rules != READING_RULES


def _outcome(episode: Trajectory) -> object:
    """What any reading rules decide of an episode."""
    return episode.scores, episode.stage_scores, episode.calls, episode.invalid


def _compare(stored: Trajectory, again: Trajectory | None) -> None:
    if again is None:
        raise Damaged(
            f"Episode {stored.slot} is stored as finished, but its replies do not end it."
        )
    if stored == again:
        return
    first, second = stored.model_dump(mode="json"), again.model_dump(mode="json")
    for dump in (first, second):
        for key in dump.keys() & {"steps", "stages"}:
            dump[key] = {str(number): part for number, part in enumerate(dump[key], 1)}
    if change := next(differences(first, second), None):
        raise Damaged(
            f"Episode {stored.slot}: {change.path} is stored as {shown(change.was)}, "
            f"but the replies give {shown(change.now)}."
        )


def _substance(reply: Reply) -> object:
    """What a run of code gave, apart from the order of the steps that it took side by side."""
    steps, result = reply.trace.steps, reply.trace.result

    def name(index: int) -> object:
        if index < 2:
            return index
        on = steps[index - 2]["on"]
        return name(on), sum(step["on"] == on for step in steps[: index - 2])

    return reply.text, reply.score, reply.outcomes, reply.trace.calls, result and name(result)


def _check_order(run: Run) -> None:
    """Check that the episodes began in the schedule's order, whatever the concurrency."""
    manifest, conditions = run.manifest, run.manifest.protocol.conditions
    attempts = {attempt.attempt: attempt.place for attempt in run.journal.attempts}
    for place, call in run.journal.calls.items():
        if call.attempt and attempts.get(call.attempt) != place:
            raise Damaged(f"Call {place}: the journal has no matching attempt.")

    def beginning(place: Place) -> str:
        # A shared call is no one episode's, so the order of the units is checked.
        return place.unit if place.is_shared else place

    # An agent's first call comes whenever its process is ready.
    timely = [slot for slot in schedule(manifest) if not conditions[slot.condition].agent]
    scheduled: dict[str, None] = {}
    if not manifest.protocol.share:
        scheduled = dict.fromkeys(map(Driver(manifest).first_place, timely))
    elif not any(condition.agent for condition in conditions.values()):
        scheduled = dict.fromkeys(slot.unit for slot in timely)
    for place, call in run.journal.calls.items():
        if call.reused:  # It was never sent, so it shows no order.
            scheduled.pop(beginning(place), None)
    since = manifest.sittings[0].first_attempt
    sent = (beginning(place) for number, place in attempts.items() if number >= since)
    begun = dict.fromkeys(each for each in sent if each in scheduled)
    for found, expected in zip(begun, scheduled, strict=False):
        if found != expected:
            raise Damaged(f"Call {found} was sent where the schedule has {expected}.")


def _extensions(run: Run) -> dict[str, Any]:
    """Load the run's code from where it was, seen from its folder, or from the working one."""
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
