"""Taking the looks of a run, and checking that a stored run ended where they say."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from dcf.episode.place import Place
from dcf.episode.records import Slot, Trajectory
from dcf.errors import InputError
from dcf.store.folder import Run, write_manifest, write_trajectories
from dcf.store.lines import Damaged
from dcf.store.manifest import LookGroup, Manifest, played_groups, within

LookRule = Callable[[Run], bool]
"""Whether the study ends, given a run that holds just the episodes of its first few groups."""

FEWEST_IN_A_GROUP = 10
"""A smaller group could hardly end a study at the first look."""


def check_looks(manifest: Manifest) -> None:
    """Refuse looks whose error rates would be untrue, or that could never end the run."""
    protocol = manifest.protocol
    if protocol.looks == 1:
        return
    replicate, count = manifest.task().replicate, sum(g.replicates for g in manifest.groups())
    fewest = FEWEST_IN_A_GROUP
    if (most := count // fewest) < protocol.looks:
        raise InputError(
            f"{protocol.looks} looks need at least {fewest * protocol.looks} {replicate}s, and "
            f"there are {count}. With fewer than {fewest} in a group, the error rates are not "
            f"known to hold. Add {replicate}s, or "
            + (f"write `looks: {most}`." if most > 1 else "remove `looks`.")
        )
    primary = protocol.contrasts[0]
    if primary.metric in ("usd", "net_score") or primary.at_equal == "usd":
        names = (*primary.weights, *primary.against)
        routes = manifest.routes if manifest.sittings else {}
        for model in (protocol.conditions[name].model or manifest.model for name in names):
            is_unpriced = model in routes and routes[model].price is None
            if is_unpriced and model not in protocol.uncounted_models:
                raise InputError(
                    f"Each look judges {primary.name}, which needs the price of {model}. "
                    "Give it with --price IN,OUT."
                )


def ends_at(look: int, run: Run, rule: LookRule) -> bool:
    """Whether a look ends the run. It sees no later group, so it always comes out alike."""
    manifest = run.manifest.model_copy(update={"ended_at_look": None})
    seen = within(manifest.groups()[:look], run.trajectories)
    return rule(replace(run, manifest=manifest, trajectories=seen))


def record_end(look: int, run: Run) -> None:
    manifest = run.manifest.model_copy(update={"ended_at_look": look}).sealed()
    due = within(manifest.due_groups(), run.trajectories)
    if len(due) < len(run.trajectories):
        # After a repair, a look that is taken again may end the run sooner than it did.
        write_trajectories(run.folder, due)
    write_manifest(run.folder, manifest)


def verify_looks(run: Run, replayed: Sequence[Trajectory], rule: LookRule | None) -> None:
    """Check that the run ended where its looks say. `replayed` are the episodes that it ends.

    With no `rule`, the looks stand as they were taken, and only what followed them is checked.
    """
    manifest, groups = run.manifest, run.manifest.groups()
    ended, played = manifest.ended_at_look, len(played_groups(groups, replayed))
    looks, again = range(1, min(played + 1, len(groups))), replace(run, trajectories=(*replayed,))
    due = next((look for look in looks if ends_at(look, again, rule)), None) if rule else ended
    # A repair may take episodes from a run that had ended. Resuming then takes its looks again.
    if ended and ended != due and not (manifest.was_repaired and played < ended):
        found = f"look {due} ends it" if due else "no look so far ends it"
        raise Damaged(f"The run is stored as ended at look {ended}, but by its replies {found}.")
    is_finished = len(run.trajectories) >= manifest.episodes
    if due and is_finished and (not ended or len(run.trajectories) > manifest.episodes):
        raise Damaged(f"Look {due} ends the study, but the run holds later episodes.")
    if manifest.was_replayed:
        return
    reached, allowed = 1, due or played + 1
    for place, number in _numbered((each.place for each in run.journal.attempts), groups):
        if number < reached:
            raise Damaged(f"Call {place} of group {number} was sent after look {number}.")
        if number > allowed:
            when = f"look {due} had ended the study" if due else f"look {allowed} was not taken"
            raise Damaged(f"Call {place} of group {number} was sent though {when}.")
        reached = number


def _numbered(places: Iterable[Place], groups: Sequence[LookGroup]) -> Iterator[tuple[Place, int]]:
    """Each call with the number of its group. A scorer's calls are no one unit's."""
    numbers = {
        Slot(block, case, "").unit: number
        for number, group in enumerate(groups, 1)
        for block in group.blocks
        for case in group.cases
    }
    for place in places:
        if number := numbers.get(place.unit):
            yield place, number
