"""Environments with so many mechanisms that the best experiment has to be searched for.

The draws must never change. Payoffs are drawn and never adjusted.
"""

import numpy as np

from dcf.errors import InputError
from dcf.tasks.machine.deep_generator import (
    ACTIONS,
    OPERATION_COST,
    SETUP_COST,
    configuration_of,
    draw_machine,
)
from dcf.tasks.machine.environment import Environment, Machine
from dcf.tasks.machine.experiments import Indices, groups_of, state_table
from dcf.tasks.machine.generator import Dice, environment_of
from dcf.tasks.machine.solver import solve, value_within

SHORT, TRIES = 5, 1000
"""Optimal play must lead all play of up to SHORT operations, and the best of TRIES random tests."""
_PAYOFFS = (-180, 199)
_MACHINES, _TABLES = 40, 12
_HALF = 12


def generate_wide_environment(
    seed: int, lead: int, mechanisms: int, operations: int, length: int
) -> Environment:
    dice = Dice(f"wide environment {seed} {mechanisms} {operations}")
    for _ in range(_MACHINES):
        machine = draw_machine(dice, mechanisms, operations, length).canonical()
        tests = EveryTest(machine)
        for _ in range(_TABLES):
            table = dice.array(*_PAYOFFS, (mechanisms, ACTIONS))
            optimal, *rivals = tests.strategies(table)
            if optimal - max(rivals) >= lead:
                drawn = configuration_of(machine, [1 / mechanisms] * mechanisms, table)
                environment = environment_of(machine, _name(seed, lead), {"search": drawn})
                if _solver_agrees(environment, optimal, rivals[0]):
                    return environment
    raise InputError(
        f"No draw had a lead of {lead}, on {_MACHINES} machines with {mechanisms} mechanisms, "
        f"{operations} operations and experiments of {length}. Ask for less, or try other sizes."
    )


def leads_any_search(environment: Environment, seed: int, lead: int) -> bool:
    """Whether an environment is named for these settings, and has their lead."""
    first, *others = environment.configurations.values()
    table = np.array([list(row.values()) for row in first.payoffs.values()], dtype=np.int16).T
    optimal, *rivals = EveryTest(environment).strategies(table)
    is_named = environment.name == _name(seed, lead) and not others
    return (
        is_named
        and optimal - max(rivals) >= lead
        and _solver_agrees(environment, optimal, rivals[0])
    )


def _name(seed: int, lead: int) -> str:
    return f"search-lead-{lead}-{seed}"


def _solver_agrees(environment: Environment, optimal: float, short: float) -> bool:
    (solver,) = solve(environment).values()
    exact = solver.appraise(solver.start).value, value_within(solver, SHORT)
    return bool(np.allclose(exact, (optimal, short), rtol=0, atol=1e-9))


class EveryTest:
    """How every sequence of operations splits the mechanisms, which are equally likely."""

    def __init__(self, machine: Machine) -> None:
        tables = [state_table(machine, name) for name in machine.mechanisms]
        states: Indices = np.zeros((len(tables), 1), dtype=np.uint16)
        self._groups = []
        for _ in range(machine.limits.operations_per_experiment):
            states = np.stack([t[row].ravel() for (t, _), row in zip(tables, states, strict=True)])
            shown = np.stack([t[row] for (_, t), row in zip(tables, states, strict=True)])
            self._groups.append(groups_of(shown - shown.min()))

    def strategies(self, table: Indices) -> tuple[float, float, float]:
        """The values of optimal play, of the best short play, and of the best of random tests.

        `table` is mechanism × action. A random test has the longest length.
        """
        count = len(table)
        low, high = _totals(table[:_HALF]), _totals(table[_HALF:])
        by_length = [np.array([table.sum(axis=0).max()])]
        for length, groups in enumerate(self._groups, 1):
            earned = (low[:, each % 2**_HALF] + high[:, each >> _HALF] for each in groups)
            cost = count * (SETUP_COST + OPERATION_COST * length)
            by_length.append(np.sum([each.max(axis=0) for each in earned], axis=0) - cost)
        best = [int(each.max()) for each in by_length]
        values, counts = np.unique(by_length[-1], return_counts=True)
        chances = np.diff((counts.cumsum() / counts.sum()) ** TRIES, prepend=0)
        # Rounded, so that no library's last digits decide a draw.
        searched = round(float(values @ chances), 6)
        return max(best) / count, max(best[: SHORT + 1]) / count, searched / count


def _totals(rows: Indices) -> Indices:
    """Each action's total payoff in every set of these mechanisms, as action × set."""
    totals = np.zeros((rows.shape[1], 1), dtype=np.int16)
    for payoffs in rows:
        totals = np.hstack([totals, totals + payoffs[:, None]])
    return totals
