"""Votes as controls: which conditions only resample, and which votes only repeat the draft."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from dcf.episode.records import Trajectory
from dcf.importers.export_settings import Resampler
from dcf.protocol.schema import Condition
from dcf.store.folder import Run

NEARLY_ALL = 0.95


def resamplers(conditions: Mapping[str, Condition]) -> dict[str, Resampler]:
    families: dict[str, int] = {}
    return {
        name: Resampler(
            families.setdefault(condition.model_dump_json(exclude={"stages"}), len(families)), size
        )
        for name, condition in conditions.items()
        if (size := _size(condition))
    }


def vote_sizes(conditions: Mapping[str, Resampler]) -> dict[str, int]:
    """The samples of each in the largest family. The plain one has 1."""
    families: dict[int, dict[str, int]] = defaultdict(dict)
    for name, resampler in conditions.items():
        families[resampler.family][name] = resampler.samples
    return max(families.values(), key=lambda family: len(set(family.values())), default={})


def _size(condition: Condition) -> int | None:
    stages = list(condition.named_stages.values())
    if not stages:
        return 1
    return stages[0].stage.plain_samples if len(stages) == 1 else None


def idle_votes(run: Run) -> dict[str, str]:
    """A warning for each condition whose `vote` or `best_of` only repeats the draft."""
    warnings = {}
    for name, condition in run.manifest.protocol.conditions.items():
        samplers = {key: e.vote or e.best_of for key, e in condition.named_stages.items()}
        votes = {key: stage for key, stage in samplers.items() if stage and stage.n > 1}
        own = (each for each in run.trajectories if votes and each.condition == name)
        repeats = [same for each in own for same in _repeats(each, votes, run)]
        if condition.sampling.temperature == 0 and any(not vote.model for vote in votes.values()):
            reason = "its temperature is 0"
        elif repeats and sum(repeats) >= NEARLY_ALL * len(repeats):
            reason = f"{sum(repeats):,} of its {len(repeats):,} samples repeat the draft's text"
        else:
            continue
        warnings[name] = (
            f"The {next(iter(votes))} in {name} is no control: {reason}, so it pays several times "
            "for one answer. Give it a higher sampling.temperature, and check that no cache "
            "answers for the model."
        )
    return warnings


def _repeats(trajectory: Trajectory, votes: Iterable[str], run: Run) -> Iterator[bool]:
    """For each further sample, whether the episode held its text before the vote."""

    def text(place: str) -> tuple[str, ...]:
        reply = run.journal.calls[place].reply
        return reply.thinking, reply.text, *(call.arguments for call in reply.tool_calls)

    for stage in trajectory.stages:
        if stage.name in votes and stage.calls:
            drafts = set(map(text, trajectory.calls[: trajectory.calls.index(stage.calls[0])]))
            yield from (text(place) in drafts for place in stage.calls)
