"""What is counted in an episode on the machine: forfeits, deliveries, predictions and plans."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from dcf.analysis.calls import REPLY_RATES, Observation
from dcf.protocol.schema import Condition
from dcf.store.folder import Run
from dcf.tasks.machine.grading import Episode, Grade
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


def episode_observations(
    episode: Episode, condition: Condition, delivered: Sequence[set[str]]
) -> Iterator[Observation]:
    """The episode's cases. `delivered` is what each of the episode's reviews really held."""
    steps = episode.trajectory.steps
    reviews = [step.review for step in steps if step.review]
    yield Observation("forfeits", episode.trajectory.forfeit)
    if condition.tools:
        yield Observation("invocation", any(not step.decision.is_move for step in steps))
    first = next(iter(condition.reviews), None)
    # A review that `when` passed over was not due.
    was_due = reviews or not any(step.decision.is_move for step in steps)
    if first and (first.aids or first.reviewer) and was_due:
        miss = _miss(reviews[0], delivered[0]) if reviews else "first decision forfeit"
        yield Observation("delivery", miss is None, miss)
    for review in reviews:
        yield Observation("failed_reviews", review.failed)
    yield from _predictions(episode)
    for grade in episode.grades:
        yield from _hypotheses(episode, grade)
    for test, following in pairwise(episode.grades):
        yield from _plans(episode, test, following)


def delivered_aids(trajectory: MachineTrajectory, run: Run) -> list[set[str]]:
    """The aids whose text is in each review's request, as it was stored."""
    delivered = []
    for review in (step.review for step in trajectory.steps if step.review):
        last = ""
        if review.shown:
            body = run.journal.sent(trajectory.calls[review.call - 1])
            turns = next(
                (body[key] for key in ("messages", "contents", "input") if key in body), [body]
            )
            last = "\n".join(_strings(turns[-1]))
        delivered.append(
            {aid for aid, text in review.shown.items() if text.strip() and text.strip() in last}
        )
    return delivered


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _miss(review: Reviewed, delivered: set[str]) -> str | None:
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
