"""What simple policies choose and score."""

from collections.abc import Mapping
from statistics import fmean

from dcf.tasks.machine.environment import Configuration
from dcf.tasks.machine.solver import Solver, first_best


def robust_action(configuration: Configuration) -> str:
    """The action with the best worst case."""
    return first_best({name: min(row.values()) for name, row in configuration.payoffs.items()})


def likeliest_action(configuration: Configuration) -> str:
    """The best action for the likeliest mechanism."""
    likeliest = first_best(configuration.prior)
    return first_best({name: row[likeliest] for name, row in configuration.payoffs.items()})


def baseline_scores(solvers: Mapping[str, Solver]) -> dict[str, float]:
    starts = [(solver.configuration, solver.appraise(solver.start)) for solver in solvers.values()]
    return {
        "optimal": fmean(start.value for _, start in starts),
        "never-test": fmean(start.best_action_value for _, start in starts),
        "robust": fmean(start.actions[robust_action(case)] for case, start in starts),
        "always-forfeit": fmean(case.lowest_payoff for case, _ in starts),
    }


def rare_loss(baselines: Mapping[str, float], units: int) -> float:
    """What one forfeit takes from a block's score, on average: L of the guarded interval."""
    return (baselines["optimal"] - baselines["always-forfeit"]) / units
