"""dcf show"""

from collections.abc import Iterable
from typing import Annotated

import typer

from dcf.cli import options as o
from dcf.errors import InputError, suggestion
from dcf.tasks.machine.task import machine_of


def show(
    run: o.RunFolder,
    unit: Annotated[
        str | None,
        typer.Argument(help="BLOCK/CONFIGURATION/WORLD, or an item's id, to read that unit."),
    ] = None,
    block: Annotated[int | None, o.option("Only this block.")] = None,
    condition: Annotated[list[str] | None, o.option("Only these conditions.")] = None,
    configuration: Annotated[list[str] | None, o.option("Only these configurations.")] = None,
    regret: Annotated[
        list[str] | None, o.option("Only with regret of a class, such as wrong-action.")
    ] = None,
    outcome: Annotated[
        list[str] | None,
        o.option("On items: only where a stage kept, mended or spoiled the answer."),
    ] = None,
    reading: Annotated[
        list[str] | None, o.option("On items: only answers that were stated, guessed or missing.")
    ] = None,
    forfeit: Annotated[
        bool, o.option("Only forfeits, or replies with no answer.", None, "--forfeit")
    ] = False,
    transcript: Annotated[
        bool, o.option("Print the conversations in full.", None, "--transcript")
    ] = False,
) -> None:
    """List episodes, or read one unit's conditions side by side."""
    from dcf.cli.output import emit_page
    from dcf.report.pages.episodes import list_page, readings_page, transcript_page, unit_page
    from dcf.run.verify import open_run
    from dcf.tasks.items.report.tables import OUTCOMES
    from dcf.tasks.items.task import case_of
    from dcf.tasks.machine.report.episodes import classes_of, episode_views

    stored = open_run(run)
    manifest, episodes = stored.manifest, episode_views(stored)
    on_items = getattr(manifest.protocol.setup, "task", None) is not None
    if regret or configuration if on_items else outcome or reading:
        raise InputError(
            "--outcome and --reading are for items, "
            "and --regret and --configuration for the machine."
        )
    conditions = _chosen("--condition", condition, manifest.protocol.conditions)
    names = () if on_items else machine_of(manifest).environment(1).configurations
    configurations = _chosen("--configuration", configuration, names)
    classes = _chosen("--regret", regret, classes_of(stored))
    endings = tuple(f" {name}" for name in _chosen("--outcome", outcome, OUTCOMES))
    readings = _chosen("--reading", reading, ("stated", "guessed", "missing"))
    if manifest.reading_rules <= 2 and reading and readings != {"missing"}:
        raise InputError("This run's reading rules did not tell stated answers from guessed ones.")
    if unit is not None:
        if any(item.id == unit for item in getattr(manifest.materials, "items", ())):
            unit = f"{block or 1}/{case_of(unit)[0]}"
        (unit,) = _chosen("UNIT", [unit], dict.fromkeys(e.trajectory.slot.unit for e in episodes))
    episodes = [
        episode
        for episode in episodes
        if (trajectory := episode.trajectory).condition in conditions
        and (not configuration or episode.configuration in configurations)
        and block in (None, trajectory.block)
        and unit in (None, trajectory.slot.unit)
        and (not reading or episode.reading in readings)
        and (episode.forfeit or not forfeit)
        and (not regret or classes & set(episode.classes))
        and (not outcome or any(name.endswith(endings) for name in episode.classes))
    ]
    page = transcript_page if transcript else unit_page if unit and episodes else list_page
    page = readings_page if reading and page is list_page else page
    emit_page(page(stored, episodes))


def _chosen(flag: str, given: list[str] | None, known: Iterable[str]) -> set[str]:
    def loose(name: str) -> str:
        return name.casefold().replace("_", "-").replace(" ", "-")

    names = {loose(name): name for name in known} | {name: name for name in known}
    for name in given or ():
        if name not in names and loose(name) not in names:
            raise InputError(f"{flag}: this run has no '{name}'. {suggestion(name, known)}")
    return {names.get(name) or names[loose(name)] for name in given or known}
