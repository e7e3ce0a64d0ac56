"""Environments from a seed, each certified by the solver. The draws must never change."""

import hashlib
import math
import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from dcf.errors import InputError
from dcf.tasks.machine.environment import Configuration, Environment, Machine
from dcf.tasks.machine.experiments import Experiments, cheapest_experiments
from dcf.tasks.machine.solver import Solver, likeliest_action, robust_action

OPERATIONS = ("PUSH", "TURN", "REST", "FEED", "DRAIN", "SHAKE", "PRIME", "COOL")
_CLEAR_LEAD = 2.0
"""Points by which a configuration's right play must beat the alternative."""

T = TypeVar("T")


class Dice:
    """Draws made through `random()` alone, the one method that Python keeps stable."""

    def __init__(self, seed: str) -> None:
        self._random = random.Random(seed).random

    def between(self, low: int, high: int) -> int:
        return low + int(self._random() * (high - low + 1))

    def array(self, low: int, high: int, shape: tuple[int, ...]) -> NDArray[np.int16]:
        """Many draws at once. They come from a hash, since NumPy may change its own streams."""
        stream = hashlib.shake_128(self._random().hex().encode()).digest(4 * math.prod(shape))
        offsets = np.frombuffer(stream, dtype="<u4") % (high - low + 1)
        return np.asarray(offsets.astype(np.int64) + low, dtype=np.int16).reshape(shape)

    def pick(self, options: Sequence[T]) -> T:
        return options[self.between(0, len(options) - 1)]

    def shuffled(self, options: Sequence[T]) -> list[T]:
        return sorted(options, key=lambda _: self._random())


def generate_environment(
    seed: int, mechanisms: int, operations: int, length: int, experiments: int
) -> Environment:
    dice = Dice(f"environment {seed} {mechanisms} {operations}")
    limits = {"operations_per_experiment": length, "experiments_per_episode": experiments}
    for _ in range(500):
        machine = _draw_machine(dice, mechanisms, operations, limits)
        tests = cheapest_experiments(machine)
        if not is_puzzle(machine, tests):
            continue
        drawn = {kind: _draw_until_certified(dice, kind, machine, tests) for kind in _CERTIFICATES}
        if all(drawn.values()):
            return environment_of(machine, f"generated-{seed}", drawn).canonical()
    raise InputError(
        f"No environment with {mechanisms} mechanisms, {operations} operations and experiments of "
        f"{length} could be certified. Allow longer experiments or more operations."
    )


def environment_of(machine: Machine, name: str, configurations: dict[str, Any]) -> Environment:
    return Environment(**machine.model_dump(), format=1, name=name, configurations=configurations)


def is_puzzle(machine: Machine, experiments: Experiments) -> bool:
    """Whether any two mechanisms can be told apart, but no shortest useful test tells all."""
    count, parts = len(machine.mechanisms), np.count_nonzero(experiments.groups, axis=0)
    if len({row.tobytes() for row in experiments.readings}) < count:
        return False
    lengths = experiments.lengths
    return bool((parts[lengths == lengths[parts > 1].min()] < count).all())


def _lead_of_testing(solver: Solver) -> float:
    start = solver.appraise(solver.start)
    return start.best_test_value - start.best_action_value


def _knowing_would_help(solver: Solver) -> bool:
    configuration = solver.configuration
    informed = sum(
        share * max(row[name] for row in configuration.payoffs.values())
        for name, share in configuration.prior.items()
    )
    return informed >= solver.appraise(solver.start).best_action_value + 5 * _CLEAR_LEAD


def _wins(solver: Solver, action: str, rival: str) -> bool:
    start = solver.appraise(solver.start)
    return (
        _lead_of_testing(solver) <= -_CLEAR_LEAD
        and start.best_action == action
        and start.actions[action] >= start.actions[rival] + _CLEAR_LEAD
    )


_CERTIFICATES: dict[str, Callable[[Solver], bool]] = {
    "testing-pays": lambda s: _lead_of_testing(s) >= _CLEAR_LEAD,
    "testing-costs": lambda s: _lead_of_testing(s) <= -_CLEAR_LEAD and _knowing_would_help(s),
    "rare-loss": lambda s: _lead_of_testing(s) >= _CLEAR_LEAD,
    "robust-wins": lambda s: _wins(
        s, robust_action(s.configuration), likeliest_action(s.configuration)
    ),
    "likeliest-wins": lambda s: _wins(
        s, likeliest_action(s.configuration), robust_action(s.configuration)
    ),
}
"""What the solver must confirm of each generated configuration."""


def _draw_machine(dice: Dice, count: int, width: int, limits: dict[str, int]) -> Machine:
    """A shared machine, with one quirk of its own for each mechanism."""
    operations = dice.shuffled(OPERATIONS)[:width]
    top = dice.between(4, 6)
    effects: list[dict[str, Any]] = [
        {"add": {"level": 1}},
        {"add": {"charge": 1}},
        *dice.shuffled(
            [
                {"add": {"level": -1}},
                {"add": {"level": 2}},
                {"set": {"charge": 0}},
                {"set": {"level": 0}},
                {"add": {"level": 1, "charge": -1}},
                {"add": {"level": -1, "charge": 1}},
            ]
        ),
    ]
    usual = dict(zip(dice.shuffled(operations), effects, strict=False))
    mechanisms = {}
    for index in range(count):
        variable = dice.pick(["level", "charge"])
        threshold = dice.between(1, 3 if variable == "level" else 2)
        values = list(range(threshold, (top if variable == "level" else 2) + 1))
        quirk = {"when": {variable: values}, "add": {"level": dice.pick([-2, -1, 1, 2])}}
        rules = {operation: [effect] for operation, effect in usual.items()}
        rules[dice.pick(operations)].insert(0, quirk)
        mechanisms[f"W{index}"] = rules
    state = {
        "level": {"start": 0, "min": 0, "max": top},
        "charge": {"start": 0, "min": 0, "max": 2},
    }
    drawn = {"state": state, "operations": operations, "mechanisms": mechanisms}
    return Machine.model_validate(dict(drawn, reading="level", limits=limits))


def _draw_until_certified(
    dice: Dice, kind: str, machine: Machine, experiments: Experiments
) -> Configuration | None:
    for _ in range(30):
        configuration = _draw_configuration(dice, kind, list(machine.mechanisms))
        if _CERTIFICATES[kind](Solver(machine, configuration, experiments)):
            return configuration
    return None


def _draw_configuration(dice: Dice, kind: str, mechanisms: list[str]) -> Configuration:
    special, *others = dice.shuffled(mechanisms)
    points = {"likeliest-wins": dice.between(84, 90), "rare-loss": dice.between(6, 12)}
    percent = {special: points.get(kind, 100 // len(mechanisms))} | dict.fromkeys(others, 1)
    for _ in range(100 - sum(percent.values())):
        percent[dice.pick(others)] += 1

    def payoff(suited: str | None, active: str) -> int:
        if suited is None:
            return dice.between(46, 50) if kind == "robust-wins" else dice.between(12, 22)
        if suited == active:
            return dice.between(54, 68)
        if kind == "rare-loss" and suited != special:
            return dice.between(-180, -120) if active == special else dice.between(40, 53)
        return dice.between(-5, 30) if kind == "testing-costs" else dice.between(-60, -10)

    # Letters are dealt afresh, so that an action's name tells nothing of its payoffs.
    rows = dice.shuffled([*mechanisms, None])
    costly = kind == "testing-costs"
    return Configuration.model_validate(
        {
            "prior": {name: percent[name] / 100 for name in mechanisms},
            "cost": {
                "setup": dice.between(12, 24) if costly else dice.between(0, 3),
                "per_operation": dice.between(3, 6) if costly else dice.between(1, 3),
            },
            "payoffs": {
                f"PLAN_{chr(ord('A') + index)}": {name: payoff(suited, name) for name in mechanisms}
                for index, suited in enumerate(rows)
            },
        }
    )
