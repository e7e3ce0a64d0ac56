"""What each aid and tool did: offered, delivered or invoked, and what came of the decision."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from dcf.analysis.results import Chain
from dcf.protocol.schema import Condition
from dcf.tasks.machine.grading import Episode, decision_value


@dataclass(frozen=True)
class Offer:
    """One offer of an aid, and how far it got."""

    aid: str
    is_tool: bool
    reached: bool
    changed: bool
    gain: float


def aid_effects(offers: Iterable[Offer]) -> dict[str, Chain]:
    by_aid: dict[str, list[Offer]] = defaultdict(list)
    for offer in offers:
        by_aid[offer.aid].append(offer)
    chains = {}
    for aid, offered in by_aid.items():
        changed = [offer for offer in offered if offer.reached and offer.changed]
        chains[aid] = Chain(
            counted_in="episodes" if offered[0].is_tool else "reviews",
            offered=len(offered),
            reached=sum(offer.reached for offer in offered),
            changed=len(changed),
            better=sum(offer.gain > 1e-9 for offer in changed),
            worse=sum(offer.gain < -1e-9 for offer in changed),
        )
    return chains


def episode_offers(
    episode: Episode, condition: Condition, delivered: Sequence[set[str]]
) -> Iterator[Offer]:
    for tool in condition.tools:
        yield _tool_offer(episode, tool)
    reviewed = [grade for grade in episode.grades if grade.provisional_value is not None]
    for grade, held in zip(reviewed, delivered, strict=True):
        assert grade.step and grade.step.review and grade.provisional_value is not None
        review = grade.step.review
        move = (review.answer or grade.step.decision).move
        changed = move != review.provisional.move
        gain = decision_value(episode.solver, grade.position, move) - grade.provisional_value
        # A review that shows nothing is the aid itself, and the baseline for those that do.
        for aid in review.shown or ["review"]:
            yield Offer(aid, False, aid in held or not review.shown, changed, gain)


def _tool_offer(episode: Episode, tool: str) -> Offer:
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
    return Offer(tool, True, used, changed, gain)
