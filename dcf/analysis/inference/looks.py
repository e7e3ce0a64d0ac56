"""Where a study stands among its looks, and what that means for its results."""

from collections.abc import Sequence
from dataclasses import replace

from dcf.analysis.results import ContrastResult, Looks
from dcf.notices import Notice
from dcf.stats.intervals import ONE_LOOK, ErrorRates
from dcf.stats.looks import rates_at_looks
from dcf.store.folder import Run
from dcf.store.groups import played_groups, sizes_at_looks, within


def looks_of(run: Run) -> Looks | None:
    manifest = run.manifest
    if manifest.protocol.looks == 1:
        return None
    taken = len(played_groups(manifest.due_groups(), run.trajectories))
    ended_early = taken == manifest.ended_at_look
    return looks_at(
        sizes_at_looks(manifest.groups()), taken, manifest.task().replicate, ended_early
    )


def at_first_look(run: Run) -> Run:
    """The run with only its first group, which is played whatever the results are."""
    return replace(run, trajectories=within(run.manifest.groups()[:1], run.trajectories))


def looks_at(sizes: Sequence[int], taken: int, replicate: str, ended_early: bool) -> Looks:
    return Looks(
        planned=len(sizes),
        taken=taken,
        ended_early=ended_early,
        replicate=replicate,
        sizes=tuple(sizes),
        levels=tuple(round(1 - rates.alpha, 12) for rates in rates_at_looks(sizes)),
    )


def rates_of(looks: Looks | None) -> ErrorRates:
    """The error rates of the last look taken."""
    return rates_at_looks(looks.sizes)[looks.taken - 1] if looks and looks.taken else ONE_LOOK


def early_end_caveats(looks: Looks | None, contrast: ContrastResult) -> list[Notice]:
    if not (looks and looks.ended_early) or contrast.estimate is None:
        return []
    if contrast.status != "primary":
        meaning = "The primary contrast decided that, and this one may need more data."
    elif contrast.verdict == "equivalent":
        meaning = (
            "An early estimate tends to be too large where it shows a difference, and too near "
            "zero where it shows equivalence. The interval allows for that."
        )
    else:
        meaning = "An early estimate tends to be too large. The interval allows for that."
    text = f"The study ended early, at look {looks.taken} of {looks.planned}. {meaning}"
    return [Notice("ended-early", "caveat", text)]
