"""Every episode that a simulated agent can play on pressure-rig, with its exact chance."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from dcf.episode.settings import Simulated
from dcf.stats.intervals import Values
from dcf.tasks.machine.environment import load_environment
from dcf.tasks.machine.grading import Episode, grade_episode
from dcf.tasks.machine.simulated import Chances, Move, chances
from dcf.tasks.machine.solver import Position, Solver, baseline_scores, rare_loss, solve
from dcf.tasks.machine.trajectory import Decision, MachineTrajectory, Step

METRICS = ("score", "adjusted_score")
FIRST_CALL, EACH_STEP = 900, 120
"""The tokens of a simulated call, which grow with the conversation."""
ENVIRONMENT = load_environment("pressure-rig")
SOLVERS = solve(ENVIRONMENT)
UNITS = list(ENVIRONMENT.units())
RARE_LOSS = rare_loss(baseline_scores(SOLVERS), len(UNITS))


@dataclass(frozen=True)
class Voter:
    """An agent that makes each decision by a vote, of a size drawn at random from `sizes`."""

    sizes: tuple[int, ...] = (1,)
    insight: float = 0
    """How often it then takes the optimal decision, at no further cost: a real gain."""


PLAIN = Voter()


def vote_chances(single: Chances, size: int) -> Chances:
    """Each move's exact chance of winning a plurality vote, with ties to the earliest sample.

    Samples are exchangeable, so a move that ties with t others wins 1/(t + 1) of the time. That is
    the integral of y^t over [0, 1], and Gauss's rule gives it exactly.
    """
    if size == 1:
        return single
    nodes, weights = np.polynomial.legendre.leggauss(size // 2 + 1)
    series = {m: [p**k / math.factorial(k) for k in range(size + 1)] for m, p in single.items()}

    def wins(move: Move, votes: int, y: float) -> float:
        ways = np.eye(1, size + 1)[0]
        for other in series.keys() - {move}:
            ways = np.convolve(ways, [*series[other][:votes], y * series[other][votes]])[: size + 1]
        return math.factorial(size) * series[move][votes] * ways[size - votes]

    return {
        move: sum(
            weight / 2 * wins(move, votes, (node + 1) / 2)
            for votes in range(1, size + 1)
            for node, weight in zip(nodes, weights, strict=True)
        )
        for move in single
    }


@cache
def voted(planted: Simulated, solver: Solver, position: Position, size: int) -> Chances:
    return vote_chances(chances("noisy", solver, position, planted), size)


def decisions(
    planted: Simulated, voter: Voter, solver: Solver, position: Position
) -> Iterator[tuple[Move, float, int]]:
    """Each move with its chance, and the samples that were paid for."""
    (best,) = chances("optimal", solver, position, Simulated())
    for size in voter.sizes:
        for move, share in voted(planted, solver, position, size).items():
            mixed = share * (1 - voter.insight) + voter.insight * (move == best)
            yield move, mixed / len(voter.sizes), size


def unit_paths(
    planted: Simulated, voter: Voter, configuration: str, world: str
) -> tuple[Values, Values]:
    """The chance of every way that the unit can go, and what each adds to scores and tokens."""
    solver = SOLVERS[configuration]
    case = solver.configuration
    odds, contributions = [], []

    def walk(position: Position, steps: tuple[Step, ...], chance: float, spent: int) -> None:
        for move, share, samples in decisions(planted, voter, solver, position):
            tokens = spent + samples * (FIRST_CALL + EACH_STEP * len(steps))
            if isinstance(move, tuple):
                reading = ENVIRONMENT.run(world, move)
                decision = Decision(kind="TEST", operations=move)
                step = Step(decision=decision, reading=reading, cost=case.cost.of(len(move)))
                walk(
                    solver.outcomes(position, move)[reading], (*steps, step), chance * share, tokens
                )
                continue
            last = (Step(decision=Decision(kind="ACT", action=move)),) if move else ()
            payoff = case.payoffs[move][world] if move else case.lowest_payoff
            cost = sum(step.cost for step in steps)
            trajectory = MachineTrajectory(
                steps=(*steps, *last), action=move, payoff=payoff, cost=cost,
                scores={"score": payoff - cost},
                block=1, configuration=configuration, world=world, condition="", calls=(),
            )  # fmt: skip
            episode = Episode(trajectory, solver, grade_episode(solver, trajectory), len(SOLVERS))
            odds.append(chance * share)
            contributions.append([*map(episode.contribution, METRICS), episode.weight * tokens])

    walk(solver.start, (), 1.0, 0)
    return np.array(odds), np.array(contributions)


@cache
def paths(planted: Simulated, voter: Voter = PLAIN) -> list[tuple[Values, Values]]:
    return [unit_paths(planted, voter, *unit) for unit in UNITS]


def expected(planted: Simulated, voter: Voter = PLAIN) -> Values:
    """The true mean of a block's score, adjusted score and tokens."""
    return sum(odds @ values for odds, values in paths(planted, voter))


def played(
    planted: Simulated, shape: tuple[int, ...], dice: np.random.Generator, voter: Voter = PLAIN
) -> Iterator[Values]:
    """For each unit, what it adds to those three figures in blocks of that shape."""
    for odds, values in paths(planted, voter):
        yield values[dice.choice(len(odds), shape, p=odds)]
