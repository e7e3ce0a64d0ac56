"""How long an experiment a configuration demands."""

from dcf.tasks.machine.solver import Solver

DEPTH_LEAD = 5
"""Points by which optimal play must beat all play with shorter experiments."""
MAX_DEPTH = 9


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
