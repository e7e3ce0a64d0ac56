"""What is counted in the machine's episodes, and where their points went."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from statistics import fmean

from dcf.analysis.calls import REPLY_RATES, Observation, count_rates, reply_observations
from dcf.analysis.results import Chain, Diagnostics, Rate, Tests
from dcf.files.text import texts_in
from dcf.protocol.schema import Condition
from dcf.store.folder import Run
from dcf.tasks.machine.grading import REGRET_CLASSES, Episode, Grade, decision_value
from dcf.tasks.machine.trajectory import MachineTrajectory, Reviewed

RATES = {
    "invocation": "episodes that used a tool, of those offered one",
    "delivery": "first reviews that held their aids, of episodes due them",
    **REPLY_RATES,
    "forfeits": "forfeits, of episodes",
    "failed_reviews": "reviews with no valid answer, of reviews",
    "falsifications": "tests that falsified the hypothesis, of those stating one",
    "refuted_hypotheses": "hypotheses already ruled out, of those stated",
    "impossible_predictions": "predictions that no mechanism gives, of those stated",
    "contradictory_predictions": "predictions against own hypothesis, of those with both",
    "left_overturned_plan": "plan left, when a reading made it no longer best",
    "left_upheld_plan": "plan left, when it was best after the reading",
    "left_poor_plan": "plan left, when it was best neither before nor after",
}


def _observations(episode: Episode, condition: Condition, run: Run) -> Iterator[Observation]:
    """The episode's part in each of the `RATES` that is not about single replies."""
    trajectory, steps = episode.trajectory, episode.trajectory.steps
    reviews = [step.review for step in steps if step.review]
    yield Observation("forfeits", trajectory.forfeit)
    if condition.tools:
        yield Observation("invocation", any(not step.decision.is_move for step in steps))
    first = next(iter(condition.reviews), None)
    # A review that `when` passed over was not due.
    was_due = reviews or not any(step.decision.is_move for step in steps)
    if first and (first.aids or first.reviewer) and was_due:
        miss = _miss(reviews[0], trajectory, run) if reviews else "first decision forfeit"
        yield Observation("delivery", miss is None, miss)
    for review in reviews:
        yield Observation("failed_reviews", review.failed)
    yield from _predictions(episode)
    for grade in episode.grades:
        yield from _hypotheses(episode, grade)
    for test, following in pairwise(episode.grades):
        yield from _plans(episode, test, following)


def _delivered(review: Reviewed, trajectory: MachineTrajectory, run: Run) -> set[str]:
    """The aids whose text is in the review's request, as it was stored."""
    if not review.shown:
        return set()
    body = run.journal.sent(trajectory.calls[review.call - 1])
    turns = next((body[key] for key in ("messages", "contents", "input") if key in body), [body])
    last = "\n".join(texts_in(turns[-1]))
    return {aid for aid, text in review.shown.items() if text.strip() and text.strip() in last}


def _miss(review: Reviewed, trajectory: MachineTrajectory, run: Run) -> str | None:
    """Why one of the review's aids did not reach the model, or None if all did."""
    delivered = _delivered(review, trajectory, run)
    for aid, text in review.shown.items():
        if aid not in delivered:
            return f"{aid} not in the stored request" if text.strip() else f"{aid} was empty"
    return None


def _predictions(episode: Episode) -> Iterator[Observation]:
    for decision in (step.decision for step in episode.trajectory.steps):
        if decision.operations and decision.expected_reading is not None:
            readings = episode.solver.readings(decision.operations)
            yield Observation(
                "impossible_predictions", decision.expected_reading not in readings.values()
            )
            if decision.hypothesis:
                against = decision.expected_reading != readings[decision.hypothesis]
                yield Observation("contradictory_predictions", against)


def _hypotheses(episode: Episode, grade: Grade) -> Iterator[Observation]:
    if grade.step and (hypothesis := grade.step.decision.hypothesis):
        standing = hypothesis in grade.position.possible
        yield Observation("refuted_hypotheses", not standing)
        if grade.step.reading is not None:
            predicted = episode.solver.readings(grade.step.decision.operations)[hypothesis]
            yield Observation("falsifications", standing and predicted != grade.step.reading)


def _plans(episode: Episode, test: Grade, following: Grade) -> Iterator[Observation]:
    plan = test.step and test.step.decision.action
    next_plan = following.step and following.step.decision.action
    if plan and next_plan:
        best_before, best_after = (
            grade.appraisal.actions[plan]
            >= grade.appraisal.best_action_value - episode.solver.tolerance
            for grade in (test, following)
        )
        if best_after:
            case = "upheld"
        elif best_before:
            case = "overturned"
        else:
            case = "poor"
        yield Observation(f"left_{case}_plan", next_plan != plan)


@dataclass(frozen=True)
class Offer:
    """One offer of an aid, and how far it got."""

    aid: str
    is_tool: bool
    reached: bool
    changed: bool
    gain: float


@dataclass(frozen=True)
class Examined:
    """An episode with all that is counted in it, worked out once."""

    episode: Episode
    observations: tuple[Observation, ...]
    offers: tuple[Offer, ...]


def _aid_effects(offers: Iterable[Offer]) -> dict[str, Chain]:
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


def _offers(episode: Episode, condition: Condition, run: Run) -> Iterator[Offer]:
    for tool in condition.tools:
        yield _tool_offer(episode, tool)
    for grade in episode.grades:
        if not (grade.step and (review := grade.step.review)):
            continue
        value = partial(decision_value, episode.solver, grade.position)
        before, after = review.provisional.move, (review.answer or grade.step.decision).move
        gain = value(after) - value(before)
        held = _delivered(review, episode.trajectory, run)
        # A review that shows nothing is the aid itself, and the baseline for those that do.
        for aid in review.shown or ["review"]:
            reached = aid in held or not review.shown
            yield Offer(aid, is_tool=False, reached=reached, changed=after != before, gain=gain)


def _tool_offer(episode: Episode, tool: str) -> Offer:
    """A tool's offer. A use changed the plan if the next TEST or ACT names another action."""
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
    return Offer(tool, is_tool=True, reached=used, changed=changed, gain=gain)


def examine(episode: Episode, run: Run) -> Examined:
    condition = run.manifest.protocol.conditions[episode.trajectory.condition]
    observations = tuple(_observations(episode, condition, run))
    return Examined(episode, observations, tuple(_offers(episode, condition, run)))


def all_rates(examined: Sequence[Examined], run: Run) -> dict[str, Rate]:
    replies = reply_observations((each.episode.trajectory for each in examined), run)
    return count_rates(
        [*replies, *(item for each in examined for item in each.observations)], RATES
    )


def diagnose(examined: Sequence[Examined], run: Run, depth: int | None = None) -> Diagnostics:
    """The diagnostics of one condition's whole blocks, in every configuration or in one."""
    episodes = [each.episode for each in examined]
    total = math.fsum(episode.weight for episode in episodes)

    def mean(metric: str) -> float:
        return math.fsum(episode.contribution(metric) for episode in episodes) / total

    grades = [grade for episode in episodes for grade in episode.grades]
    bits = [grade.information_bits for grade in grades if grade.information_bits is not None]
    gains = [grade.net_value for grade in grades if grade.information_bits is not None]
    score, adjusted = mean("score"), mean("adjusted_score")
    return Diagnostics(
        score=score,
        adjusted_score=adjusted,
        optimal=math.fsum(episode.weight * episode.optimal for episode in episodes) / total,
        regret={name: mean(name) for name in REGRET_CLASSES},
        luck=score - adjusted,
        first_review_value=mean("first_review_value"),
        tests=Tests(
            count=len(bits),
            information_bits=fmean(bits) if bits else None,
            net_value=fmean(gains) if gains else None,
        ),
        rates=all_rates(examined, run),
        chains=_aid_effects(offer for each in examined for offer in each.offers),
        depth=depth,
    )
