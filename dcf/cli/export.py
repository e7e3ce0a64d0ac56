"""dcf export"""

from enum import StrEnum
from typing import Annotated

import typer

from dcf.cli import options as o


class TableName(StrEnum):
    episodes = "episodes"
    decisions = "decisions"


def export(
    run: o.RunFolder,
    table: Annotated[TableName, typer.Option(help="What a row is.")] = TableName.episodes,
) -> None:
    """Write a run's complete blocks as CSV."""
    from dcf.analysis.export import frame
    from dcf.cli.output import emit_text
    from dcf.notices import tell
    from dcf.report.formats.csv import csv_text
    from dcf.report.page_parts import Rows
    from dcf.report.pages.cautions import deviation_sentence
    from dcf.store.folder import read_run

    stored = read_run(run)
    rows = frame(stored, "episodes" if table is TableName.episodes else "decisions")
    for deviation in stored.manifest.deviations:
        tell(deviation_sentence(deviation.text))
    if len(stored.trajectories) < stored.manifest.episodes:
        parts = "groups" if stored.manifest.protocol.looks > 1 else "blocks"
        tell(f"Warning: the run is unfinished. Incomplete {parts} are left out.")
    cells = rows.astype(object).where(rows.notna(), None)
    emit_text(csv_text(Rows(list(rows.columns), cells.itertuples(index=False))))
