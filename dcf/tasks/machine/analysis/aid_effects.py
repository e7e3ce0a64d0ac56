"""Each aid's chain: offered, delivered or invoked, decision changed, for better or worse."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from dcf.analysis.results import Chain
from dcf.protocol.schema import Condition
from dcf.tasks.machine.grading import Episode, decision_value


@dataclass(frozen=True)
class Link:
    """One offer of an aid, and how far it got."""

    aid: str
    is_tool: bool
    reached: bool
    changed: bool
    gain: float


def chains_of(links: Iterable[Link]) -> dict[str, Chain]:
    by_aid: dict[str, list[Link]] = defaultdict(list)
    for link in links:
        by_aid[link.aid].append(link)
    chains = {}
    for aid, offered in by_aid.items():
        changed = [link for link in offered if link.reached and link.changed]
        chains[aid] = Chain(
            counted_in="episodes" if offered[0].is_tool else "reviews",
            offered=len(offered),
            reached=sum(link.reached for link in offered),
            changed=len(changed),
            better=sum(link.gain > 1e-9 for link in changed),
            worse=sum(link.gain < -1e-9 for link in changed),
        )
    return chains


def episode_links(
    episode: Episode, condition: Condition, delivered: Sequence[set[str]]
) -> Iterator[Link]:
    for tool in condition.tools:
        yield _tool_link(episode, tool)
    reviewed = [grade for grade in episode.grades if grade.provisional_value is not None]
    for grade, held in zip(reviewed, delivered, strict=True):
        assert grade.step and grade.step.review and grade.provisional_value is not None
        review = grade.step.review
        move = (review.answer or grade.step.decision).move
        changed = move != review.provisional.move
        gain = decision_value(episode.solver, grade.position, move) - grade.provisional_value
        # A review that shows nothing is the aid itself, and the baseline for those that do.
        for aid in review.shown or ["review"]:
            yield Link(aid, False, aid in held or not review.shown, changed, gain)


def _tool_link(episode: Episode, tool: str) -> Link:
    """A use states a plan. The tool changed it if the next TEST or ACT states another."""
    grades = iter(episode.grades)
    used = changed = False
    gain, plan = 0.0, None
    for decision in (step.decision for step in episode.trajectory.steps):
        if decision.kind == tool.upper():
            used, plan = True, plan or decision.action
        elif decision.is_move:
            values = next(grades).appraisal.actions
            if plan and decision.action and decision.action != plan:
                changed, gain = True, gain + values[decision.action] - values[plan]
            plan = None
    return Link(tool, True, used, changed, gain)
