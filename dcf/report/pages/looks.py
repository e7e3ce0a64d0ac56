"""What is said of a study's looks, and the level that its intervals are labelled with."""

from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

from dcf.analysis.inference.sample import alpha_of, looks_at
from dcf.analysis.results import Looks, Study
from dcf.report.page_parts import Line, Page, Table
from dcf.report.wording import listed
from dcf.store.manifest import Manifest, sizes_at_looks


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def confidence(study: Study) -> str:
    """The level of a study's intervals, which is 95% without looks."""
    return percent(1 - alpha_of(study.looks))


def shared_confidence(studies: Iterable[Study]) -> str | None:
    """The level of all the studies' intervals, or None if it is not the same in each."""
    levels = {confidence(study) for study in studies if study.conditions} or {"95%"}
    return levels.pop() if len(levels) == 1 else None


def intervals_of(studies: Iterable[Study]) -> str:
    level = shared_confidence(studies)
    return f"{level} intervals" if level else "intervals, each at the level of its last look"


def look_sentences(study: Study) -> list[str]:
    if not (looks := study.looks) or not looks.taken:
        return []
    return [
        f"At look {looks.taken} of {looks.planned}, after {_played(looks)}, intervals are at "
        f"{confidence(study)} and tests need p < {alpha_of(looks):.3g}."
    ]


def look_lines(study: Study) -> list[Line]:
    return list(map(Line, look_sentences(study)))


def looks_page(study: Study) -> Page:
    """Each planned look, and what came of it."""
    if not (looks := study.looks):
        return []
    rows = []
    for number, (size, level) in enumerate(zip(looks.sizes, looks.levels, strict=True), 1):
        if number > looks.taken:
            outcome = "not needed" if looks.ended_early else "not reached"
        elif number < looks.taken or study.unfinished:
            outcome = "the study went on"
        else:
            outcome = "the study ended early" if looks.ended_early else "the study ended"
        rows.append([str(number), f"{size:,}", percent(level), outcome])
    header = ["look", f"after {looks.replicate}s", "level of the intervals", "outcome"]
    return [Table("The planned looks", header, rows, (0, 3)), *look_lines(study)]


def look_methods(study: Study) -> Iterator[str]:
    if not (looks := study.looks):
        return
    order = "" if looks.replicate == "block" else ", in a seeded random order"
    yield (
        f"The design was group sequential. The {looks.replicate}s were played in {looks.planned} "
        f"groups{order}, and the study was to end at the first look at which the primary "
        "contrast had a verdict. The error rate was spent as the square of the share "
        f"played (Lan and DeMets), which gave {_schedule(looks)}."
    )
    if looks.taken:
        yield (
            f"The last look taken was look {looks.taken}, after {_played(looks)}, and all "
            "intervals and tests are at its level. Estimates and p-values are not adjusted for "
            "the looks."
        )
    if looks.ended_early:
        yield "The study ended early, and an early estimate of a difference tends to be too large."


def planned_look_lines(manifest: Manifest) -> list[Line]:
    if manifest.protocol.looks == 1:
        return []
    text = "The study ends at the first look that gives the primary contrast a verdict, with"
    return [Line(f"{text} {_schedule(_planned(manifest))}.")]


def planned_looks_json(manifest: Manifest) -> dict[str, Any] | None:
    if manifest.protocol.looks == 1:
        return None
    episodes = list(accumulate(group.episodes for group in manifest.groups()))
    planned = _planned(manifest).model_dump(mode="json", exclude={"taken", "ended_early"})
    return planned | {"episodes": episodes}


def _played(looks: Looks) -> str:
    return f"{looks.sizes[looks.taken - 1]:,} of {looks.sizes[-1]:,} {looks.replicate}s"


def _planned(manifest: Manifest) -> Looks:
    sizes = sizes_at_looks(manifest.groups())
    return looks_at(sizes, taken=0, replicate=manifest.task().replicate, ended_early=False)


def _schedule(looks: Looks) -> str:
    sizes, levels = [f"{size:,}" for size in looks.sizes], list(map(percent, looks.levels))
    return f"intervals at {listed(levels)} after {listed(sizes)} {looks.replicate}s"
