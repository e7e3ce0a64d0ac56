"""dcf show"""

from collections.abc import Iterable
from typing import Annotated

import typer

from dcf.cli import options as o
from dcf.errors import InputError, suggestion


def show(
    run: o.RunFolder,
    unit: Annotated[
        str | None, typer.Argument(help="BLOCK/CONFIGURATION/WORLD, to read that unit.")
    ] = None,
    block: Annotated[int | None, o.option("Only this block.")] = None,
    condition: Annotated[list[str] | None, o.option("Only these conditions.")] = None,
    configuration: Annotated[list[str] | None, o.option("Only these configurations.")] = None,
    regret: Annotated[
        list[str] | None, o.option("Only with regret of a class, such as wrong-action.")
    ] = None,
    forfeit: Annotated[bool, o.option("Only forfeits.", None, "--forfeit")] = False,
    transcript: Annotated[
        bool, o.option("Print the conversations in full.", None, "--transcript")
    ] = False,
) -> None:
    """List episodes, or read one unit's conditions side by side with the solver's notes."""
    from dcf.analysis.grades import graded
    from dcf.cli.output import emit_page
    from dcf.report.episodes_page import list_page, transcript_page, unit_page
    from dcf.run.verify import open_run
    from dcf.tasks.machine.grading import REGRET_CLASSES

    stored = open_run(run)
    conditions = _chosen("--condition", condition, stored.manifest.protocol.conditions)
    names = stored.manifest.environment(1).configurations
    configurations = _chosen("--configuration", configuration, names)
    classes = _chosen("--regret", regret, REGRET_CLASSES)
    episodes = graded(stored)
    if unit is not None:
        (unit,) = _chosen("UNIT", [unit], dict.fromkeys(e.trajectory.slot.unit for e in episodes))
    episodes = [
        episode
        for episode in episodes
        if (trajectory := episode.trajectory).condition in conditions
        and trajectory.configuration in configurations
        and block in (None, trajectory.block)
        and unit in (None, trajectory.slot.unit)
        and (trajectory.forfeit or not forfeit)
        and (not regret or any(classes & grade.regrets.keys() for grade in episode.grades))
    ]
    page = transcript_page if transcript else unit_page if unit and episodes else list_page
    emit_page(page(stored, episodes))


def _chosen(flag: str, given: list[str] | None, known: Iterable[str]) -> set[str]:
    def loose(name: str) -> str:
        return name.casefold().replace("_", "-").replace(" ", "-")

    names = {loose(name): name for name in known} | {name: name for name in known}
    for name in given or ():
        if name not in names and loose(name) not in names:
            raise InputError(f"{flag}: this run has no '{name}'. {suggestion(name, known)}")
    return {names.get(name) or names[loose(name)] for name in given or known}
