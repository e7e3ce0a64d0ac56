"""How long an experiment a configuration demands."""

from dcf.tasks.machine.solver import Solver

DEPTH_LEAD = 5
"""Points by which optimal play must beat all play with shorter experiments."""
MAX_DEPTH = 9


def depth_of(solver: Solver) -> int | None:
    """The length of the optimal first experiment: 0 if no test pays, None if it lacks the lead."""
    start = solver.appraise(solver.start)
    if isinstance(start.best_move, str):
        return 0
    length = len(start.best_move)
    lead = start.value - _value_within(solver, length - 1)
    return length if lead >= DEPTH_LEAD - solver.tolerance else None


def _value_within(solver: Solver, length: int) -> float:
    """The value of optimal play when no experiment may have more operations than `length`."""
    allowed = tuple(each for each in solver.experiments if len(each.operations) <= length)
    if not allowed:
        return solver.appraise(solver.start).best_action_value
    return Solver(solver.machine, solver.configuration, allowed).appraise(solver.start).value
