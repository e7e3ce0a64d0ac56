"""dcf solve"""

from typing import Annotated

import typer

from dcf.cli import options as o


def solve(
    environment: Annotated[str, typer.Argument(help="A path or bundled name.")] = "pressure-rig",
    output_format: o.PlainFormatted = o.PlainFormat.table,
) -> None:
    """Print each configuration's exact values and optimal play."""
    from dcf.cli.output import emit_json, emit_page
    from dcf.tasks.machine.environment import load_environment
    from dcf.tasks.machine.report.solution import solution_json, solution_page
    from dcf.tasks.machine.solver import solve as solved

    loaded = load_environment(environment)
    solution = solution_json(loaded, solved(loaded))
    if output_format is o.PlainFormat.json:
        emit_json(solution)
    else:
        emit_page(solution_page(solution))
