"""Commands that read results. None calls a model or runs a user's code."""

from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o
from dcf.errors import InputError, suggestion

RunFolder = Annotated[Path, typer.Argument(help="A run's folder.")]


class TableName(StrEnum):
    episodes = "episodes"
    decisions = "decisions"


def analyze(
    sources: Annotated[
        list[Path], typer.Argument(metavar="RUN_OR_CSV...", help="Run folders or CSV files.")
    ],
    output_format: o.Formatted = o.Format.table,
    contrast: Annotated[
        list[str] | None, o.option("An exploratory contrast, such as 'b - a'.")
    ] = None,
    by_configuration: Annotated[
        bool, o.option("Add each configuration's diagnostics.", None, "--by-configuration")
    ] = False,
    block_column: o.BlockColumn = "block",
    condition_column: o.ConditionColumn = "condition",
    utility_column: o.UtilityColumn = "utility",
    weight_column: o.WeightColumn = None,
    decimal: o.Decimal = None,
    margin: Annotated[float | None, o.option("The equivalence margin.", o.CSV, min=1e-12)] = None,
) -> None:
    """Print scores, contrasts and diagnostics: one set of tables a study, never pooled."""
    from dcf.analysis.external import Layout
    from dcf.analysis.source import analyze_source
    from dcf.cli.output import emit_studies

    if margin is not None and not any(path.is_file() for path in sources):
        raise InputError("--margin is for CSV files. A run's margin was fixed by its protocol.")
    layout = Layout(block_column, condition_column, utility_column, weight_column, decimal)
    studies = [analyze_source(path, contrast or (), layout, margin) for path in sources]
    emit_studies(studies, output_format, by_configuration)


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders.")],
    out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
    figures: Annotated[
        Path | None, o.option("A folder for the figures as SVG, PNG and PDF.")
    ] = None,
) -> None:
    """Write one HTML file with the verdicts, the figures and every transcript."""
    from dcf.notices import tell
    from dcf.report.html.document import Report
    from dcf.report.html.figures import as_file
    from dcf.run.folder import read_run

    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must name an .html file, not {out}.")
    document = Report([read_run(run) for run in runs])
    files = {out: document.html().encode()}
    if figures:
        files |= {
            figures / f"{name}.{extension}": as_file(figure, extension)
            for name, figure in document.figures.items()
            for extension in ("svg", "png", "pdf")
        }
    for path, data in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    tell(f"Wrote {out}{f', and the figures in {figures}' if figures else ''}.")


def export(
    run: RunFolder,
    table: Annotated[TableName, typer.Option(help="What a row is.")] = TableName.episodes,
) -> None:
    """Write a run's complete blocks as CSV."""
    from dcf.analysis.frames import frame
    from dcf.cli.output import emit_text
    from dcf.notices import tell
    from dcf.report.spreadsheet import csv_text
    from dcf.run.folder import read_run

    stored = read_run(run)
    rows = frame(stored, "episodes" if table is TableName.episodes else "decisions")
    for deviation in stored.manifest.deviations:
        tell(f"Deviation: {deviation.text}.")
    if len(stored.trajectories) < stored.manifest.episodes:
        tell("Warning: the run is unfinished. Incomplete blocks are left out.")
    cells = rows.astype(object).where(rows.notna(), None)
    emit_text(csv_text(list(rows.columns), cells.itertuples(index=False)))


def show(
    run: RunFolder,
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
    from dcf.analysis.grading import REGRET_CLASSES, graded
    from dcf.cli.output import emit_page
    from dcf.report.episodes_page import list_page, transcript_page, unit_page
    from dcf.run.folder import read_run

    stored = read_run(run)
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


def verify(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders.")],
) -> None:
    """Replay a run's stored replies, and check every hash, request, reading and score."""
    from dcf.cli.output import emit_page
    from dcf.report.page import Line
    from dcf.run.verify import verify_run

    for run in runs:
        checked = verify_run(run)
        extent = f"{checked.episodes} of {checked.planned} episodes, {checked.calls} calls"
        emit_page([Line(f"{run}: verified {extent}.", "verbatim")])


def power(
    pilot: Annotated[Path | None, typer.Argument(help="A pilot's run folder or CSV file.")] = None,
    sd: Annotated[
        float | None, o.option("Instead: the sd of a block's difference.", min=1e-9, max=1e9)
    ] = None,
    sd_blocks: Annotated[int | None, o.option("How many blocks --sd came from.", min=2)] = None,
    protocol: Annotated[
        str, typer.Option(help="With --sd: the design.")
    ] = "explicit-falsification",
    contrast: Annotated[
        str | None, o.option("The pilot's contrast, if not the primary one.")
    ] = None,
    effect: Annotated[
        float | None, o.option("The effect to detect: the margin by default.")
    ] = None,
    margin: Annotated[
        float | None, o.option("The margin, if not the protocol's.", min=1e-12)
    ] = None,
    target: Annotated[
        float, typer.Option("--power", help="The power wanted.", min=0.5, max=0.99)
    ] = 0.8,
    blocks: Annotated[int | None, o.option("A budget in blocks.", min=2, max=10_000)] = None,
    max_calls: Annotated[int | None, o.option("A budget in calls.", min=1)] = None,
    max_cost: Annotated[float | None, o.option("A budget in US dollars.", min=0)] = None,
    cost_per_block: Annotated[
        float | None, o.option("US dollars, if not the pilot's.", min=0)
    ] = None,
    block_column: o.BlockColumn = "block",
    condition_column: o.ConditionColumn = "condition",
    utility_column: o.UtilityColumn = "utility",
    weight_column: o.WeightColumn = None,
    decimal: o.Decimal = None,
    output_format: o.PlainFormatted = o.PlainFormat.table,
) -> None:
    """Work out the blocks, calls and cost that a study needs, or what a budget can detect."""
    import math
    from dataclasses import replace

    from dcf.analysis.external import Layout
    from dcf.analysis.planning import affordable_blocks, basis_of_pilot, basis_of_sd, plan_power
    from dcf.analysis.source import analyze_source
    from dcf.cli.output import emit_json, emit_page
    from dcf.protocol.loading import load_protocol
    from dcf.report.power_page import power_page
    from dcf.run.plan import draft_manifest

    numbers = [n for n in (sd, effect, margin, target, max_cost, cost_per_block) if n is not None]
    if effect == 0 or not all(map(math.isfinite, numbers)):
        raise InputError("Every number must be finite, and --effect must not be 0.")
    asked = [contrast] if contrast else []
    if pilot is not None and sd is None:
        layout = Layout(block_column, condition_column, utility_column, weight_column, decimal)
        study = analyze_source(pilot, asked, layout, margin)
        basis = basis_of_pilot(study, -1 if asked else 0)
    elif pilot is None and sd is not None:
        basis = basis_of_sd(sd, sd_blocks, draft_manifest(load_protocol(protocol), "", {}, 1))
    else:
        raise InputError("Give either a pilot run or --sd.")
    if margin:
        basis = replace(
            basis, designs={k: replace(d, margin=margin) for k, d in basis.designs.items()}
        )
    if cost_per_block is not None:
        basis = replace(basis, usd_a_block=cost_per_block)
    budgets = [count for count in (blocks, affordable_blocks(basis, max_calls, max_cost)) if count]
    plan = plan_power(basis, effect, target, min(budgets, default=None))
    if output_format is o.PlainFormat.json:
        emit_json(plan.model_dump(mode="json"))
    else:
        emit_page(power_page(plan))
