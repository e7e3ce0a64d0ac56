"""What the built-in review aids show. They are computed from the public view alone."""

from collections.abc import Callable
from typing import Any

from dcf.tasks.machine.trajectory import TEST, Decision
from dcf.tasks.machine.view import View


def _projection(view: View, decision: Decision) -> dict[str, Any]:
    machine = view.machine
    if decision.kind == TEST:
        return {"outcomes": {m: machine.run(m, decision.operations) for m in machine.mechanisms}}
    payoffs = view.configuration.payoffs[str(decision.action)]
    return {"outcomes": {m: payoff - view.spent for m, payoff in payoffs.items()}}


AID_VARIABLES: dict[str, Callable[[View, Decision], dict[str, Any]]] = {
    "projection": _projection,
    "posterior": lambda view, _: {"posterior": view.posterior},
    "expected_payoffs": lambda view, _: {
        "expected_payoffs": view.configuration.expected_payoffs(view.possible)
    },
}
"""For each aid, the variables of the template that bears its name."""
