"""dcf compare"""

from pathlib import Path
from typing import Annotated

import typer

from dcf.analysis.external.layout import Layout
from dcf.cli import options as o
from dcf.cli.columns import reading_files


@reading_files
def compare(
    layout: Layout,
    files: Annotated[
        list[Path],
        typer.Argument(metavar="BASELINE OTHER...", help="CSV, JSON Lines or Inspect AI logs."),
    ],
    output_format: o.Formatted = o.Format.table,
    contrast: o.Contrasts = None,
    require: o.Require = None,
) -> None:
    """Pair one file of results a system by item, and set each against the first."""
    from dcf.analysis.source import compare_files
    from dcf.cli.output import emit_studies

    emit_studies([compare_files(files, contrast or (), layout)], output_format, require=require)
