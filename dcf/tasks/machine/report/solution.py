"""An environment's exact values and optimal play."""

from collections.abc import Iterator, Mapping
from typing import Any

from dcf.report.page_parts import Line, Page, Table
from dcf.report.wording import points
from dcf.tasks.machine.baselines import baseline_scores, depth_of, lead_of
from dcf.tasks.machine.environment import Environment
from dcf.tasks.machine.report.diagnostics import DEPTH_KEY, depth_cell
from dcf.tasks.machine.solver import Position, Solver

_EXPERIMENTS_SHOWN = 15


def solution_json(environment: Environment, solvers: Mapping[str, Solver]) -> dict[str, Any]:
    configurations = {}
    for name, solver in solvers.items():
        start = solver.appraise(solver.start)
        configurations[name] = {
            "depth": depth_of(solver),
            "lead": round(lead_of(solver), 10),
            "optimal": round(start.value, 10),
            "best_action_value": round(start.best_action_value, 10),
            "best_test_value": round(max(start.tests.values()), 10),
            "best_action": start.best_action,
            "best_test": start.best_test,
            "play": _play(solver, solver.start),
        }
    experiments = [
        {
            "operations": e.operations,
            "readings": dict(zip(environment.mechanisms, e.readings, strict=True)),
        }
        for e in next(iter(solvers.values())).experiments
        if len(e.groups) > 1
    ]
    return {
        "environment": environment.name,
        "configurations": configurations,
        "baselines": {name: round(score, 10) for name, score in baseline_scores(solvers).items()},
        "experiments": experiments,
    }


def _play(solver: Solver, position: Position) -> dict[str, Any]:
    move = solver.appraise(position).best_move
    if isinstance(move, str):
        return {"possible": position.possible, "action": move}
    outcomes = solver.outcomes(position, move).items()
    then = {str(reading): _play(solver, after) for reading, after in outcomes}
    return {"possible": position.possible, "test": move, "readings": then}


def solution_page(solution: Mapping[str, Any]) -> Page:
    values = ("optimal", "best_action_value", "best_test_value")
    configurations = solution["configurations"].items()
    baselines = ", ".join(f"{name} {score:.4f}" for name, score in solution["baselines"].items())
    page: Page = [
        Table(
            f"{solution['environment']}: exact values",
            ["configuration", "depth", "optimal", "best action now", "best test now"],
            [
                [name, depth_cell(entry["depth"]), *(points(entry[key]) for key in values)]
                for name, entry in configurations
            ],
        ),
        Line(DEPTH_KEY, "note"),
        Line(f"Scores: {baselines}.", "note"),
        Line("Optimal play", "heading"),
    ]
    for name, entry in configurations:
        page += [Line(text, "verbatim") for text in _steps(entry["play"], f"{name}: ", "  ")]
    if experiments := solution["experiments"]:
        rows = [[" ".join(e["operations"]), *map(str, e["readings"].values())] for e in experiments]
        title = "The cheapest experiment for each way to split the mechanisms"
        page.append(
            Table(title, ["experiment", *experiments[0]["readings"]], rows[:_EXPERIMENTS_SHOWN])
        )
        if len(rows) > _EXPERIMENTS_SHOWN:
            page.append(Line(f"--format json lists all {len(rows)}.", "note"))
    return page


def _steps(play: Mapping[str, Any], lead: str, indent: str) -> Iterator[str]:
    if "action" in play:
        yield f"{lead}ACT {play['action']}"
        return
    yield f"{lead}TEST {' '.join(play['test'])}"
    for reading, then in play["readings"].items():
        yield from _steps(
            then, f"{indent}on {reading} ({', '.join(then['possible'])}): ", indent + "  "
        )
