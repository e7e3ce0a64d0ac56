"""Under `share`: the call at which the episodes of a unit stop making the same calls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from dcf.episode.messages import Edit
from dcf.episode.place import Place
from dcf.episode.records import Trajectory
from dcf.store.records import CallRecord

Calls = Mapping[Place, CallRecord]


@dataclass(frozen=True)
class Split:
    """Two episodes of one unit, and the first call of each that the other did not make."""

    episodes: tuple[Trajectory, Trajectory]
    places: tuple[Place | None, Place | None]
    in_common: int
    """How many calls came before that. Later ones may be shared again."""

    @property
    def both_places(self) -> tuple[Place, Place] | None:
        """The places, unless one of the episodes made no further call."""
        first, second = self.places
        return (first, second) if first and second else None


def split_of(episodes: Sequence[Trajectory], calls: Calls) -> Split | None:
    """The earliest split among one unit's episodes, or None if all made the same calls."""
    splits = filter(None, (_split((episodes[0], other), calls) for other in episodes[1:]))
    return min(splits, key=lambda split: split.in_common, default=None)


def edits_in(episode: Trajectory, calls: Calls) -> dict[Place, Edit]:
    """What interventions did to the episode's calls, by place."""
    reports = filter(None, (calls[place].reply.agent for place in episode.calls))
    return {edit.call: edit for report in reports for edit in report.edits}


def _split(pair: tuple[Trajectory, Trajectory], calls: Calls) -> Split | None:
    made = [[place for place in each.calls if calls[place].is_a_models] for each in pair]
    both = set(made[0]) & set(made[1])
    own = [[place for place in places if place not in both] for places in made]
    if not any(own):
        return None
    first, second = (next(iter(places), None) for places in own)
    if first and second:
        # Calls made side by side arrive in any order, so the agent's same request is sought.
        sent = [edits_in(each, calls) for each in pair]

        def original(side: int, place: Place) -> str:
            return sent[side][place].stem if place in sent[side] else place.samples

        second = next((p for p in own[1] if original(1, p) == original(0, first)), second)
    before = min(len(list(takewhile(both.__contains__, places))) for places in made)
    return Split(pair, (first, second), before)
