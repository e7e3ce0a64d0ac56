"""What each stage did: how often it was due, ran and changed the decision, and at what cost."""

from collections.abc import Iterable

from dcf.analysis.results import StageChain
from dcf.analysis.spend import spent_calls, usage_of
from dcf.episode.records import Trajectory
from dcf.store.folder import Run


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
