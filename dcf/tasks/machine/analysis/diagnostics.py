"""Where a set of episodes' points went, and what each aid and tool did."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from dcf.analysis.calls import Observation, count_rates, reply_observations
from dcf.analysis.results import Chain, Diagnostics, Rate, Tests
from dcf.protocol.schema import Condition
from dcf.store.folder import Run
from dcf.tasks.machine.analysis.rates import RATES, delivered_aids, episode_observations
from dcf.tasks.machine.grading import (
    REGRET_CLASSES,
    Episode,
    Grade,
    decision_value,
    information_bits,
)


@dataclass(frozen=True)
class Offer:
    """One offer of an aid, and how far it got."""

    aid: str
    is_tool: bool
    reached: bool
    changed: bool
    gain: float


@dataclass(frozen=True)
class ExperimentValue:
    information_bits: float
    net_value: float
    """What the test gained over acting at once."""


@dataclass(frozen=True)
class Examined:
    """An episode with all that is counted in it, worked out once."""

    episode: Episode
    observations: tuple[Observation, ...]
    offers: tuple[Offer, ...]
    tests: tuple[ExperimentValue, ...]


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
            reached = aid in held or not review.shown
            yield Offer(aid, is_tool=False, reached=reached, changed=changed, gain=gain)


def _tool_offer(episode: Episode, tool: str) -> Offer:
    """A tool's offer. It changed the plan if the next TEST or ACT states another than its use."""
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


def experiment_value(episode: Episode, grade: Grade) -> ExperimentValue | None:
    """What a test was worth, or None if the decision was no test."""
    if not grade.step or grade.step.reading is None:
        return None
    bits = information_bits(episode.solver, grade.position, grade.step.decision.operations)
    return ExperimentValue(bits, grade.value - grade.appraisal.best_action_value)


def examine(episode: Episode, run: Run) -> Examined:
    condition = run.manifest.protocol.conditions[episode.trajectory.condition]
    delivered = delivered_aids(episode.trajectory, run)
    return Examined(
        episode,
        observations=tuple(episode_observations(episode, condition, delivered)),
        offers=tuple(episode_offers(episode, condition, delivered)),
        tests=tuple(filter(None, (experiment_value(episode, g) for g in episode.grades))),
    )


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

    tests = [test for each in examined for test in each.tests]
    score, adjusted = mean("score"), mean("adjusted_score")
    return Diagnostics(
        score=score,
        adjusted_score=adjusted,
        optimal=math.fsum(episode.weight * episode.optimal for episode in episodes) / total,
        regret={name: mean(name) for name in REGRET_CLASSES},
        luck=score - adjusted,
        first_review_value=mean("first_review_value"),
        tests=Tests(
            count=len(tests),
            information_bits=fmean(test.information_bits for test in tests) if tests else None,
            net_value=fmean(test.net_value for test in tests) if tests else None,
        ),
        rates=all_rates(examined, run),
        chains=aid_effects(offer for each in examined for offer in each.offers),
        depth=depth,
    )
