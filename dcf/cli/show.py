"""`dcf show`: a run's episodes, as a list, side by side or as transcripts."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from dcf.cli import options as o
from dcf.errors import InputError, suggestion

if TYPE_CHECKING:
    from dcf.analysis.results import FileChain, Link, ToolChain

    Chain = ToolChain | FileChain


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
        bool, o.option("Only forfeits, or replies with no answer.", "--forfeit")
    ] = False,
    transcript: Annotated[
        bool, o.option("Print the conversations in full.", "--transcript")
    ] = False,
    passed: Annotated[
        str | None, o.option("Only units that passed a link of a chain, such as search:invoked.")
    ] = None,
    failed: Annotated[str | None, o.option("Only units that got to a link and failed it.")] = None,
) -> None:
    """List episodes, or read one unit's conditions side by side."""
    from dcf.analysis.task_analysis import analyze_run
    from dcf.cli.output import emit_page
    from dcf.report.pages.episodes import list_page, transcript_page, unit_page
    from dcf.report.panels import run_panels
    from dcf.store.folder import read_run

    stored = read_run(run)
    manifest, panels = stored.manifest, run_panels(stored.manifest)
    flags = {
        "--configuration": configuration,
        "--regret": regret,
        "--outcome": outcome,
        "--reading": reading,
    }
    given = {flag: names for flag, names in flags.items() if names}
    known = panels.filters(manifest)
    if given.keys() - known.keys():
        raise InputError(
            "--outcome and --reading are for items, "
            "and --regret and --configuration for the machine."
        )
    conditions = _chosen("--condition", condition, manifest.protocol.conditions)
    chosen = {flag: _chosen(flag, names, known[flag]) for flag, names in given.items()}
    episodes = list(panels.episodes(stored))
    if unit is not None:
        units = dict.fromkeys(episode.trajectory.slot.unit for episode in episodes)
        (unit,) = _chosen("UNIT", [panels.unit_named(manifest, unit, block or 1)], units)
    named = set(conditions if condition else ())
    for flag, name in {"--passed": passed, "--failed": failed}.items():
        if name is not None:
            study = analyze_run(stored)
            chain, link = _link(flag, name, [*study.tool_chains, *study.file_chains], named)
            listed = set(link.passed if flag == "--passed" else link.lost)
            episodes = [each for each in episodes if each.trajectory.slot.unit in listed]
            conditions &= {*chain.sides}
    episodes = [
        episode
        for episode in episodes
        if (trajectory := episode.trajectory).condition in conditions
        and block in (None, trajectory.block)
        and unit in (None, trajectory.slot.unit)
        and (episode.forfeit or not forfeit)
        and all(names.intersection(episode.filters[flag]) for flag, names in chosen.items())
    ]
    if transcript:
        emit_page(transcript_page(stored, episodes))
    elif unit and episodes:
        emit_page(unit_page(stored, episodes))
    else:
        emit_page(list_page(stored, episodes, chosen))


def _link(
    flag: str, name: str, chains: Sequence["Chain"], conditions: set[str]
) -> tuple["Chain", "Link"]:
    """The link with this name, in the one chain of its subject that has these conditions."""
    from dcf.analysis.results import Link

    links: dict[str, list[tuple[Chain, Link]]] = {}
    for chain in (each for each in chains if conditions <= {*each.sides}):
        for key, link in chain:
            if isinstance(link, Link):
                links.setdefault(f"{chain.name}:{key}", []).append((chain, link))
    if not links:
        under = " under that --condition" if conditions else ""
        raise InputError(f"{flag}: this run has no chain{under}.")
    (name,) = _chosen(flag, [name], links)
    if len(links[name]) > 1:
        choices = "; ".join(" and ".join(chain.sides) for chain, _ in links[name])
        raise InputError(f"{flag}: several chains have {name}. Choose with --condition: {choices}.")
    return links[name][0]


def _chosen(flag: str, given: list[str] | None, known: Iterable[str]) -> set[str]:
    """The known names that were given, in any spelling, or all of them if none was."""

    def loose(name: str) -> str:
        return name.casefold().replace("_", "-").replace(" ", "-")

    names = {loose(name): name for name in known} | {name: name for name in known}
    for name in given or ():
        if name not in names and loose(name) not in names:
            raise InputError(f"{flag}: this run has no '{name}'. {suggestion(name, known)}")
    return {names.get(name) or names[loose(name)] for name in given or known}
