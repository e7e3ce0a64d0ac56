"""The tables that a run on items exports."""

from collections.abc import Sequence

from dcf.analysis.export import LABELS, SPENT, Export, Row, label_cells, spend_cells, stage_cells
from dcf.analysis.kind import TableName
from dcf.store.folder import Run
from dcf.tasks.items.analysis.episodes import counted, item_episodes, items_of

_SLOT = ["block", "item", "pass", "cluster", "condition"]
_TURN = ["stage", "ran", "failed", "before", "after", "score_before", "score_after", "outcome"]


def item_export(run: Run, table: TableName) -> Export:
    """A decision is a stage's turn. `block` is the item, as `dcf analyze` takes it from a file."""
    items, rows = items_of(run), []
    for episode in counted(item_episodes(run), run):
        t = episode.trajectory
        shared = label_cells(t, run) | {"block": t.item, "item": t.item, "pass": t.block}
        shared["cluster"] = items[t.item].cluster
        if table == "episodes":
            own: Row = {"utility": t.utility, "answer": t.answer, "invalid_replies": len(t.invalid)}
            rows.append(shared | own | spend_cells(t.calls, run))
            continue
        for stage, before in zip(t.stages, t.scores, strict=True):
            own = {"score_before": before, "score_after": before + episode.gain(stage)}
            rows.append(
                shared | own | stage_cells(stage, run) | {"outcome": episode.outcome(stage)}
            )
    if table == "decisions":
        return Export(rows, [*_SLOT, *_TURN, *SPENT, *LABELS])
    numbers = [_number(rows, "item"), _number(rows, "cluster")]
    columns = [*_SLOT, "utility", "answer", "invalid_replies", *SPENT, *LABELS]
    return Export(rows, columns, later=numbers, counts=numbers)


def _number(rows: Sequence[Row], column: str) -> str:
    """Adds and names a column that tells apart labels that a spreadsheet would make the same."""
    numbers: dict[str, int] = {}
    for row in rows:
        if row[column] is not None:
            row[f"{column}_number"] = numbers.setdefault(row[column], len(numbers) + 1)
    return f"{column}_number"
