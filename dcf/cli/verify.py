"""dcf verify"""

from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o


def verify(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders.")],
    allow_code: Annotated[
        bool, o.option("Run the run's own Python code again too.", None, "--allow-code")
    ] = False,
) -> None:
    """Replay a run's stored replies, and check every hash, request, reading and score."""
    from dcf.analysis.source import ends_the_study
    from dcf.cli.output import emit_page
    from dcf.report.page_parts import Line
    from dcf.run.stored.verify import verify_run

    for run in runs:
        checked = verify_run(run, allow_code, ends_the_study)
        extent = f"{checked.episodes} of {checked.planned} episodes, {checked.calls} calls"
        emit_page([Line(f"{run}: verified {extent}.", "verbatim")])
        if look := checked.ended_at_look:
            emit_page([Line(f"The run ended early, at look {look}.", "note")])
        if names := ", ".join(checked.code):
            how = (
                f"The code of {names} was run again, and did the same."
                if allow_code
                else f"The code of {names} was not run: its stored calls and results were "
                "replayed. --allow-code runs it again."
            )
            emit_page([Line(how, "note")])
