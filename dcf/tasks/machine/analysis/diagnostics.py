"""Where a set of episodes' points went."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from dcf.analysis.results import Diagnostics, Rate, Tests
from dcf.store.folder import Run
from dcf.tasks.machine.analysis.aid_effects import Link, chains_of, episode_links
from dcf.tasks.machine.analysis.rates import (
    Observation,
    delivered_aids,
    episode_observations,
    rates_of,
    reply_observations,
)
from dcf.tasks.machine.grading import REGRET_CLASSES, Episode, information_bits


@dataclass(frozen=True)
class Examined:
    """An episode with all that is counted in it, worked out once."""

    episode: Episode
    observations: tuple[Observation, ...]
    links: tuple[Link, ...]
    tests: tuple[tuple[float, float], ...]
    """Each test's information gain, and its net value over acting at once."""


def examine(episode: Episode, run: Run) -> Examined:
    condition = run.manifest.protocol.conditions[episode.trajectory.condition]
    delivered = delivered_aids(episode.trajectory, run)
    tests = tuple(
        (
            information_bits(episode.solver, grade.position, grade.step.decision.operations),
            grade.value - grade.appraisal.best_action_value,
        )
        for grade in episode.grades
        if grade.step and grade.step.reading is not None
    )
    return Examined(
        episode,
        tuple(episode_observations(episode, condition, delivered)),
        tuple(episode_links(episode, condition, delivered)),
        tests,
    )


def all_rates(examined: Sequence[Examined], run: Run) -> dict[str, Rate]:
    replies = reply_observations((each.episode.trajectory for each in examined), run)
    return rates_of([*replies, *(item for each in examined for item in each.observations)])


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
            information_bits=fmean(bits for bits, _ in tests) if tests else None,
            net_value=fmean(value for _, value in tests) if tests else None,
        ),
        rates=all_rates(examined, run),
        chains=chains_of(link for each in examined for link in each.links),
        depth=depth,
    )
