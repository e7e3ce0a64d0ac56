"""Simulated agents. They see the public view only, and answer in text like any model."""

import json
import math
import random
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from dcf.episode.messages import Json, Reply, Request, Situation, ToolCall
from dcf.episode.settings import SIMULATED_PREFIX, Simulated
from dcf.errors import InputError, suggestion
from dcf.protocol.schema import Protocol
from dcf.tasks.machine.experiments import cheapest_experiments
from dcf.tasks.machine.grading import decision_value
from dcf.tasks.machine.solver import Position, Solver, first_best, likeliest_action, robust_action
from dcf.tasks.machine.trajectory import ACT, TEST, Decision, View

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


class SimulatedPlayer:
    def __init__(self, name: str, protocol: Protocol) -> None:
        self._policy = name.removeprefix(SIMULATED_PREFIX)
        if self._policy not in POLICIES:
            hint = suggestion(name, [SIMULATED_PREFIX + policy for policy in POLICIES])
            raise InputError(f"No simulated agent is named '{name}'. {hint}")
        self._solvers: dict[int, Solver] = {}
        self._chances = lru_cache(maxsize=512)(partial(chances, self._policy))
        conditions = protocol.conditions.values()
        self._states_confidence = any("confidence" in c.fields for c in conditions)

    def reply(self, request: Request, seed: int) -> Reply:
        situation, dice = request.situation, random.Random(seed)
        assert situation
        if request.relayed:
            return Reply(text="Simulated.")
        if request.invalidity is None:
            if situation.about:
                best = self._discerned(situation, situation.about, dice)
                pick = best or dice.choice(situation.about)
                return Reply(text=f"Best: {situation.about.index(pick) + 1}")
            return Reply(text="Check that the decision is worth what it costs.")
        decision = self._decide(situation, dice)
        if decision is None:
            return Reply(text="I cannot decide.")
        if self._states_confidence:
            decision["confidence"] = self._confidence(situation, decision)
        if request.schema:
            decision = {field: decision.get(field) for field in request.schema["properties"]}
        if not request.functions:
            return Reply(text=json.dumps(decision))
        kind, number = decision.pop("kind"), len(request.messages)
        call = ToolCall(id=f"call_{number}", name=kind, arguments=json.dumps(decision))
        return Reply(tool_calls=(call,))

    def _decide(self, situation: Situation, dice: random.Random) -> Json | None:
        if situation.attempt:
            return None  # Only a planted forfeit is ever asked again, and it stands.
        view, planted = situation.view, situation.planted
        solver, position = self._solved(view)
        appraisal = solver.appraise(position)
        used_tool = bool(view.history) and not view.history[-1].decision.is_move
        move: Move
        if situation.about and situation.provisional:
            best = self._discerned(situation, [situation.provisional, *situation.about], dice)
            move = (best or situation.provisional).move
        elif situation.provisional:
            heeds = situation.aided and dice.random() < planted.heed
            improves = heeds or dice.random() < planted.reconsider
            move = appraisal.best_move if improves else situation.provisional.move
        elif situation.tools and not used_tool and dice.random() < planted.tool_use:
            operations = appraisal.best_test or view.machine.operations[:1]
            use = _stated(dice.choice(situation.tools), operations, appraisal.best_action, view)
            return use | {"query": "What should I know?"}
        elif (used_tool or situation.aided) and dice.random() < planted.heed:
            move = appraisal.best_move
        else:
            options = self._chances(solver, position, planted)
            (move,) = dice.choices(list(options), list(options.values()))
        if move is None:
            return None
        if isinstance(move, str):
            return _stated(ACT, (), move, view)
        return _stated(TEST, move, appraisal.best_action, view)

    def _discerned(
        self, situation: Situation, decisions: Sequence[Decision], dice: random.Random
    ) -> Decision | None:
        """The best of the decisions, or None if the agent fails to tell which that is."""
        if dice.random() >= situation.planted.discern:
            return None
        solver, position = self._solved(situation.view)
        return max(decisions, key=lambda each: decision_value(solver, position, each.move))

    def _confidence(self, situation: Situation, decision: Json) -> float:
        """The chance that the agent had of making this move."""
        options = self._chances(*self._solved(situation.view), situation.planted)
        return round(options.get(decision["operations"] or decision["action"], 0), 2)

    def _solved(self, view: View) -> tuple[Solver, Position]:
        # The solver keeps its configuration alive, so the id cannot be reused.
        key = id(view.configuration)
        if key not in self._solvers:
            experiments = cheapest_experiments(view.machine)
            self._solvers[key] = Solver(view.machine, view.configuration, experiments)
        return self._solvers[key], Position(view.possible, view.experiments_left)


def _stated(kind: str, operations: tuple[str, ...], action: str, view: View) -> Json:
    hypothesis = first_best(view.posterior)
    return {
        "rationale": "Simulated.",
        "hypothesis": hypothesis,
        "kind": kind,
        "operations": operations,
        "expected_reading": view.machine.run(hypothesis, operations) if operations else None,
        "action": action,
    }
