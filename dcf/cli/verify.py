"""The commands that work on a stored run's folder: `verify`, `repair` and `unpack`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o
from dcf.errors import DcfError
from dcf.files.text import harmless
from dcf.notices import tell, warn


def verify(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN", help="Run folders.")],
    allow_code: Annotated[
        bool, o.option("Run the run's own Python code again too.", "--allow-code")
    ] = False,
) -> None:
    """Replay a run's stored replies, and check every hash, request, reading and score."""
    from dcf.analysis.source import ends_the_study
    from dcf.cli.output import emit_page
    from dcf.report.page_parts import Line, Page
    from dcf.run.stored.verify import verify_run

    for run in runs:
        checked = verify_run(run, allow_code, ends_the_study)
        extent = f"{checked.episodes} of {checked.planned} episodes, {checked.calls} calls"
        page: Page = [Line(f"{run}: verified {extent}.", "verbatim")]
        if slots := checked.read_differently:
            text = (
                f"The run keeps the scores of the reading rules that it was played under. Today's "
                f"rules read {len(slots)} episodes differently: {', '.join(map(str, slots))}."
            )
            page.append(Line(text, "note"))
        if look := checked.ended_at_look:
            page.append(Line(f"The run ended early, at look {look}.", "note"))
        if names := ", ".join(checked.code):
            how = (
                f"The code of {names} was run again, and did the same."
                if allow_code
                else f"The code of {names} was not run: its stored calls and results were "
                "replayed. --allow-code runs it again."
            )
            page.append(Line(how, "note"))
        emit_page(page)


def repair(run: o.RunFolder) -> None:
    """Set a damaged journal's bad lines aside, so that the run can be read and resumed."""
    from dcf.run.stored.repair import SET_ASIDE, repair_run

    done = repair_run(run)
    tell(f"{done.kept:,} replies are kept.")
    if done.damaged_lines:
        tell(
            f"{done.damaged_lines} damaged lines are passed over from now on, and are copied to "
            f"{run / SET_ASIDE}. This is recorded as a deviation. The command that made the run "
            "asks for what is missing."
        )


def unpack(
    run: o.RunFolder,
    folder: Annotated[Path, typer.Argument(help="A new folder for the files.")],
) -> None:
    """Write out a run's protocol, items and code, to play it again. No code is run."""
    from dcf.run.stored.unpacking import unpack_run

    done = unpack_run(run, folder)
    manifest = done.manifest
    for text in done.lacking:
        warn(text)
    if done.mismatch:
        raise DcfError(
            f"{done.protocol} is written, but does not yet give the run's protocol hash, "
            f"{manifest.protocol_hash[:12]}. {done.mismatch}"
        )
    command = ["dcf", "run-study", done.protocol.name]
    if manifest.model in manifest.routes:
        command += ["--model", manifest.model]
    lines = [
        f"{done.protocol} gives the run's protocol hash, {manifest.protocol_hash[:12]}.",
        *(f"It includes the run's deviation: {d.text}." for d in manifest.deviations if d.setting),
        f"To play it again, in {done.protocol.parent}: {shlex.join(command)}",
    ]
    print(harmless("\n".join(lines)))
