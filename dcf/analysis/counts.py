"""Counts over named denominators: invalid replies, and what each stage did."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from dcf.analysis.results import Rate, StageChain
from dcf.analysis.spend import spent_calls, usage_of
from dcf.episode.records import Trajectory
from dcf.store.folder import Run

REPLY_RATES = {
    "invalid_replies": "invalid replies, of replies",
    "repaired_replies": "replies read only after repair, of replies",
    "unknown_endings": "replies with a finish reason that dcf does not know, of replies",
}


class Observation(NamedTuple):
    rate: str
    counts: bool
    """Whether this case is in the numerator too."""
    reason: str | None = None


def rates_of(observations: Iterable[Observation], names: Iterable[str]) -> dict[str, Rate]:
    counts: Counter[str] = Counter()
    cases: Counter[str] = Counter()
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for seen, times in Counter(observations).items():
        counts[seen.rate] += times * seen.counts
        cases[seen.rate] += times
        if seen.reason:
            reasons[seen.rate][seen.reason] += times
    return {
        name: Rate(count=counts[name], of=cases[name], reasons=dict(sorted(reasons[name].items())))
        for name in names
    }


def reply_rates(trajectories: Iterable[Trajectory], run: Run) -> dict[str, Rate]:
    return rates_of(reply_observations(trajectories, run), REPLY_RATES)


def reply_observations(trajectories: Iterable[Trajectory], run: Run) -> Iterator[Observation]:
    """Each reply that was asked for a decision. One that a fork shares counts once."""
    seen: set[str] = set()
    for trajectory in trajectories:
        invalid = {reply.call: reply.cause for reply in trajectory.invalid}
        for number, place in enumerate(trajectory.calls, 1):
            if number not in trajectory.free_text and place not in seen:
                seen.add(place)
                ending = run.journal.calls[place].reply.unknown_ending
                yield from _of_reply(invalid.get(number), number in trajectory.repaired, ending)


@lru_cache
def _of_reply(cause: str | None, repaired: bool, ending: str | None) -> tuple[Observation, ...]:
    return (
        Observation("invalid_replies", bool(cause), cause),
        Observation("repaired_replies", repaired),
        Observation("unknown_endings", bool(ending), ending),
    )


def stage_effects(
    trajectories: Iterable[Trajectory], run: Run, gains: Iterable[float] | None = None
) -> dict[str, StageChain]:
    """For one condition. `gains` are what each turn of a stage added to the score, in order."""
    turns = [stage for each in trajectories for stage in each.stages]
    valued = [] if gains is None else list(zip(turns, gains, strict=True))
    effects = {}
    for name in dict.fromkeys(turn.name for turn in turns):
        own = [turn for turn in turns if turn.name == name]
        own_gains = [gain for turn, gain in valued if turn.name == name]
        usage = usage_of(spent_calls((place for turn in own for place in turn.calls), run))
        effects[name] = StageChain(
            due=len(own),
            ran=sum(turn.ran for turn in own),
            failed=sum(turn.failed for turn in own),
            changed=sum(turn.changed for turn in own),
            better=sum(gain > 1e-9 for gain in own_gains) if valued else None,
            worse=sum(gain < -1e-9 for gain in own_gains) if valued else None,
            calls=usage.calls,
            tokens=usage.tokens,
            usd=usage.usd,
        )
    return effects
