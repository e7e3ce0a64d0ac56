"""dcf verify"""

from pathlib import Path
from typing import Annotated

import typer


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
