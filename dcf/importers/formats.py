"""Any file of results as a sheet. One that is neither JSON nor an Inspect log is read as CSV."""

from pathlib import Path

from dcf.files.sheet import Sheet, read_sheet
from dcf.importers.inspect_log import read_inspect_log
from dcf.importers.json_records import read_json
from dcf.importers.layout import CONDITION_NAMES, ITEM_NAMES, SCORE_NAMES, Layout


def read_results(path: Path, layout: Layout) -> Sheet:
    suffix = path.suffix.lower()
    if suffix == ".eval" and path.exists():
        return read_inspect_log(path)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return read_json(path)
    given = (layout.block_column, layout.condition_column, layout.utility_column)
    usual = (ITEM_NAMES, CONDITION_NAMES, SCORE_NAMES)
    return read_sheet(
        path, [[own] if own else names for own, names in zip(given, usual, strict=True)]
    )
