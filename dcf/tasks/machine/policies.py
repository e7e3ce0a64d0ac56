"""How simulated agents choose: the chance of each move in a position."""

import math
from collections.abc import Callable

from dcf.episode.simulated import Simulated
from dcf.tasks.machine.baselines import likeliest_action, robust_action
from dcf.tasks.machine.solver import Position, Solver, first_best

Move = tuple[str, ...] | str | None
"""A test's operations, an action, or None for giving no valid reply."""
Chances = dict[Move, float]
Policy = Callable[[Solver, Position, Simulated], Chances]


def _by_value(default_noise: float) -> Policy:
    def policy(solver: Solver, position: Position, planted: Simulated) -> Chances:
        appraisal = solver.appraise(position)
        values: Chances = dict(appraisal.actions.items())
        values |= {test: value + planted.test_bias for test, value in appraisal.tests.items()}
        best = first_best(values, solver.tolerance)
        noise = default_noise if planted.noise is None else planted.noise
        if not noise:
            return {best: 1.0}
        highest = max(values.values())
        odds = {move: math.exp((value - highest) / noise) for move, value in values.items()}
        total = sum(odds.values())
        return {move: share / total for move, share in odds.items()}

    return policy


def _at_random(solver: Solver, position: Position, planted: Simulated) -> Chances:
    appraisal = solver.appraise(position)
    moves: list[Move] = [*appraisal.actions, *appraisal.tests]
    return dict.fromkeys(moves, 1 / len(moves))


def _identify(solver: Solver, position: Position, planted: Simulated) -> Chances:
    appraisal = solver.appraise(position)
    outcomes = solver.outcome_counts(position)
    if max(outcomes.values(), default=1) == 1:
        return {appraisal.best_action: 1.0}
    return {first_best(outcomes): 1.0}


POLICIES: dict[str, Policy] = {
    "optimal": _by_value(0),
    "never-test": lambda solver, position, _: {solver.appraise(position).best_action: 1.0},
    "always-identify": _identify,
    "robust": lambda solver, *_: {robust_action(solver.configuration): 1.0},
    "most-likely": lambda solver, *_: {likeliest_action(solver.configuration): 1.0},
    "random": _at_random,
    "noisy": _by_value(3),
}


def chances(policy: str, solver: Solver, position: Position, planted: Simulated) -> Chances:
    """The policy's choice, with the planted faults mixed in."""
    appraisal = solver.appraise(position)
    result: Chances = {None: planted.forfeit}

    def add(move: Move, share: float) -> None:
        result[move] = result.get(move, 0) + share * (1 - planted.forfeit)

    worst_action = min(appraisal.actions, key=appraisal.actions.__getitem__)
    worst_test = min(appraisal.tests, key=appraisal.tests.__getitem__, default=None)
    for move, share in POLICIES[policy](solver, position, planted).items():
        is_action = isinstance(move, str)
        worst = worst_action if is_action else worst_test
        slip = planted.wrong_action if is_action else planted.wrong_test
        add(move, share * (1 - slip) * (1 - planted.random_move))
        add(worst, share * slip * (1 - planted.random_move))
    for move, share in _at_random(solver, position, planted).items():
        add(move, share * planted.random_move)
    return {move: share for move, share in result.items() if share}
