"""What simple policies score, and how long an experiment a configuration demands."""

from collections.abc import Mapping
from statistics import fmean

from dcf.tasks.machine.environment import Configuration
from dcf.tasks.machine.solver import Solver, first_best

DEPTH_LEAD = 5
"""Points by which optimal play must beat all play with shorter experiments."""
MAX_DEPTH = 9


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


def depth_of(solver: Solver, lead: float = DEPTH_LEAD) -> int | None:
    """The length of the optimal first experiment: 0 if no test pays, None if it lacks the lead."""
    move = solver.appraise(solver.start).best_move
    if isinstance(move, str):
        return 0
    return len(move) if lead_of(solver) >= lead - solver.tolerance else None


def lead_of(solver: Solver) -> float:
    """How far optimal play beats all play with shorter experiments than its first. 0 if none."""
    start = solver.appraise(solver.start)
    if isinstance(start.best_move, str):
        return 0.0
    return start.value - _value_within(solver, len(start.best_move) - 1)


def _value_within(solver: Solver, length: int) -> float:
    """The value of optimal play when no experiment may have more operations than `length`."""
    allowed = tuple(each for each in solver.experiments if len(each.operations) <= length)
    if not allowed:
        return solver.appraise(solver.start).best_action_value
    return Solver(solver.machine, solver.configuration, allowed).appraise(solver.start).value
