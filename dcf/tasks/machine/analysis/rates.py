"""Counts over named denominators."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from dcf.analysis.results import Rate
from dcf.episode.records import Trajectory
from dcf.protocol.schema import Condition
from dcf.store.folder import Run
from dcf.tasks.machine.grading import Episode, Grade
from dcf.tasks.machine.trajectory import MachineTrajectory, Reviewed

RATES = {
    "invocation": "episodes that used a tool, of those offered one",
    "delivery": "first reviews that held their aids, of episodes due them",
    "invalid_replies": "invalid replies, of replies",
    "repaired_replies": "replies read only after repair, of replies",
    "unknown_endings": "replies with a finish reason that dcf does not know, of replies",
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

Observation = tuple[str, bool, str | None]
"""A rate's name, whether this case counts towards it, and any reason to tally."""


def rates_of(observations: Iterable[Observation]) -> dict[str, Rate]:
    cases: dict[str, list[Observation]] = defaultdict(list)
    for observation in observations:
        cases[observation[0]].append(observation)
    return {
        name: Rate(
            count=sum(counts for _, counts, _ in cases[name]),
            of=len(cases[name]),
            reasons=dict(sorted(Counter(why for _, _, why in cases[name] if why).items())),
        )
        for name in RATES
    }


def reply_observations(trajectories: Iterable[Trajectory], run: Run) -> Iterator[Observation]:
    """Each reply that was asked for a decision. One that a fork shares counts once."""
    seen: set[str] = set()
    for trajectory in trajectories:
        invalid = {reply.call: reply.cause for reply in trajectory.invalid}
        for number, place in enumerate(trajectory.calls, 1):
            call = run.journal.calls[place]
            if number not in trajectory.free_text and place not in seen:
                seen.add(place)
                yield "invalid_replies", number in invalid, invalid.get(number)
                yield "repaired_replies", number in trajectory.repaired, None
                yield "unknown_endings", bool(call.reply.unknown_ending), call.reply.unknown_ending


def episode_observations(
    episode: Episode, condition: Condition, delivered: Sequence[set[str]]
) -> Iterator[Observation]:
    """`delivered` is what each of the episode's reviews really held."""
    steps = episode.trajectory.steps
    reviews = [step.review for step in steps if step.review]
    yield "forfeits", episode.trajectory.forfeit, None
    if condition.tools:
        yield "invocation", any(not step.decision.is_move for step in steps), None
    first = next(iter(condition.reviews), None)
    # A review that `when` passed over was not due.
    if (
        first
        and (first.aids or first.reviewer)
        and (reviews or not any(s.decision.is_move for s in steps))
    ):
        miss = _miss(reviews[0], delivered[0]) if reviews else "first decision forfeit"
        yield "delivery", miss is None, miss
    for review in reviews:
        yield "failed_reviews", review.failed, None
    yield from _predictions(episode)
    for grade in episode.grades:
        yield from _hypotheses(episode, grade)
    for test, following in pairwise(episode.grades):
        yield from _plans(episode, test, following)


def delivered_aids(trajectory: MachineTrajectory, run: Run) -> list[set[str]]:
    """For each review, the aids whose text is in the request as it was stored."""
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
    machine = episode.solver.machine
    for decision in (step.decision for step in episode.trajectory.steps):
        if decision.operations and decision.expected_reading is not None:
            readings = {name: machine.run(name, decision.operations) for name in machine.mechanisms}
            yield "impossible_predictions", decision.expected_reading not in readings.values(), None
            if decision.hypothesis:
                against = decision.expected_reading != readings[decision.hypothesis]
                yield "contradictory_predictions", against, None


def _hypotheses(episode: Episode, grade: Grade) -> Iterator[Observation]:
    if grade.step and (hypothesis := grade.step.decision.hypothesis):
        standing = hypothesis in grade.position.possible
        yield "refuted_hypotheses", not standing, None
        if grade.step.reading is not None:
            predicted = episode.solver.machine.run(hypothesis, grade.step.decision.operations)
            yield "falsifications", standing and predicted != grade.step.reading, None


def _plans(episode: Episode, test: Grade, following: Grade) -> Iterator[Observation]:
    plan = test.step and test.step.decision.action
    next_plan = following.step and following.step.decision.action
    if plan and next_plan:
        best_before, best_after = (
            grade.appraisal.actions[plan]
            >= grade.appraisal.best_action_value - episode.solver.tolerance
            for grade in (test, following)
        )
        case = "upheld" if best_after else "overturned" if best_before else "poor"
        yield f"left_{case}_plan", next_plan != plan, None
