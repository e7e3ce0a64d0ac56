"""Simulated agents. They see the public view only, and answer in text like any model."""

import json
import random
from collections.abc import Sequence

from dcf.episode.messages import Json, Reply, Request, Situation, ToolCall
from dcf.errors import InputError, suggestion
from dcf.models.base import FREE, SIMULATED_PREFIX, Completion, Route
from dcf.tasks.machine.experiments import cheapest_experiments
from dcf.tasks.machine.policies import POLICIES, Move, chances
from dcf.tasks.machine.solver import Position, Solver, first_best
from dcf.tasks.machine.trajectory import ACT, TEST
from dcf.tasks.machine.view import View

DEFAULT_MODEL = "sim/noisy"


class SimulatedAgent:
    def __init__(self, name: str) -> None:
        self._name = name
        self._policy = name.removeprefix(SIMULATED_PREFIX)
        if self._policy not in POLICIES:
            hint = suggestion(name, [SIMULATED_PREFIX + policy for policy in POLICIES])
            raise InputError(f"No simulated agent is named '{name}'. {hint}")
        self._solvers: dict[int, Solver] = {}

    async def prepare(self, samples: Sequence[Request]) -> Route:
        return Route(price=FREE)

    def most_usd(self, request: Request) -> float:
        return 0.0

    async def complete(self, request: Request, seed: int) -> Completion:
        return Completion(self._reply(request, seed), self._name, 0, 0, 0.0)

    async def close(self) -> None:
        self._solvers.clear()

    def _reply(self, request: Request, seed: int) -> Reply:
        if request.situation is None:
            return Reply(text="Check that the decision is worth what it costs.")
        decision = self._decide(request.situation, random.Random(seed))
        if decision is None:
            return Reply(text="I cannot decide.")
        if request.schema:
            decision = {field: decision.get(field) for field in request.schema["properties"]}
        if not request.functions:
            return Reply(text=json.dumps(decision))
        kind, number = decision.pop("kind"), len(request.messages)
        call = ToolCall(id=f"call_{number}", name=kind, arguments=json.dumps(decision))
        return Reply(tool_calls=(call,))

    def _decide(self, situation: Situation, dice: random.Random) -> Json | None:
        if situation.is_retry:
            return None  # Its one kind of invalid reply is a planted forfeit.
        view, planted = situation.view, situation.planted
        solver = self._solver(view)
        position = Position(view.possible, view.experiments_left)
        appraisal = solver.appraise(position)
        used_tool = bool(view.history) and not view.history[-1].decision.is_move
        move: Move
        if situation.provisional:
            heeds = situation.aided and dice.random() < planted.heed
            improves = heeds or dice.random() < planted.reconsider
            move = appraisal.best_move if improves else situation.provisional.move
        elif situation.tools and not used_tool and dice.random() < planted.tool_use:
            operations = appraisal.best_test or view.machine.operations[:1]
            use = _stated(dice.choice(situation.tools), operations, appraisal.best_action, view)
            return use | {"query": "What should I know?"}
        elif used_tool and dice.random() < planted.heed:
            move = appraisal.best_move
        else:
            options = chances(self._policy, solver, position, planted)
            (move,) = dice.choices(list(options), list(options.values()))
        if move is None:
            return None
        if isinstance(move, str):
            return _stated(ACT, (), move, view)
        return _stated(TEST, move, appraisal.best_action, view)

    def _solver(self, view: View) -> Solver:
        # The solver keeps its configuration alive, so the id cannot be reused.
        key = id(view.configuration)
        if key not in self._solvers:
            experiments = cheapest_experiments(view.machine)
            self._solvers[key] = Solver(view.machine, view.configuration, experiments)
        return self._solvers[key]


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
