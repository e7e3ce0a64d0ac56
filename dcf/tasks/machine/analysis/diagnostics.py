"""Where a set of episodes' points went."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from dcf.analysis.rates import Observation, rates_of, reply_observations
from dcf.analysis.results import Diagnostics, Rate, Tests
from dcf.store.folder import Run
from dcf.tasks.machine.analysis.aid_effects import Offer, aid_effects, episode_offers
from dcf.tasks.machine.analysis.rates import RATES, delivered_aids, episode_observations
from dcf.tasks.machine.grading import REGRET_CLASSES, Episode, Grade, information_bits


@dataclass(frozen=True)
class Examined:
    """An episode with all that is counted in it, worked out once."""

    episode: Episode
    observations: tuple[Observation, ...]
    offers: tuple[Offer, ...]
    tests: tuple["ExperimentValue", ...]


@dataclass(frozen=True)
class ExperimentValue:
    information_bits: float
    net_value: float
    """Over acting at once."""


def experiment_value(episode: Episode, grade: Grade) -> ExperimentValue | None:
    """None unless the decision was a test."""
    if not grade.step or grade.step.reading is None:
        return None
    bits = information_bits(episode.solver, grade.position, grade.step.decision.operations)
    return ExperimentValue(bits, grade.value - grade.appraisal.best_action_value)


def examine(episode: Episode, run: Run) -> Examined:
    condition = run.manifest.protocol.conditions[episode.trajectory.condition]
    delivered = delivered_aids(episode.trajectory, run)
    return Examined(
        episode,
        tuple(episode_observations(episode, condition, delivered)),
        tuple(episode_offers(episode, condition, delivered)),
        tuple(filter(None, (experiment_value(episode, grade) for grade in episode.grades))),
    )


def all_rates(examined: Sequence[Examined], run: Run) -> dict[str, Rate]:
    replies = reply_observations((each.episode.trajectory for each in examined), run)
    return rates_of([*replies, *(item for each in examined for item in each.observations)], RATES)


def diagnose(examined: Sequence[Examined], run: Run, depth: int | None = None) -> Diagnostics:
    """For one condition's episodes in whole blocks, of every configuration or of one."""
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
