"""A file that `dcf export` wrote. Its labels are exact, and it may say how it is analysed."""

import re

import pandas as pd
from pydantic import ValidationError

from dcf.files.sheet import Sheet, each_distinct
from dcf.importers.export_settings import COLUMN, ExportSettings
from dcf.importers.layout import Layout

GRADED_COLUMNS = ("adjusted_score", "first_review_value")
"""Further metrics that an export may hold."""


def is_export(sheet: Sheet) -> bool:
    return sheet.has("run_hash")


def is_of_blocks(sheet: Sheet) -> bool:
    """Whether it is the export of a run whose sample is its blocks, whatever the scores are."""
    return is_export(sheet) and bool(sheet.first_of(("world", "case")))


def export_settings(sheet: Sheet, selected: Sheet) -> ExportSettings | None:
    """Those of the run whose rows are `selected`. In a large file only some rows hold it."""
    if not (is_export(sheet) and sheet.has(COLUMN)):
        return None
    cells = sheet.column(COLUMN)[sheet.column("run_hash") == selected.column("run_hash").iloc[0]]
    for line in cells.index[cells != ""][:1]:
        try:
            return ExportSettings.model_validate_json(cells[line])
        except ValidationError:
            message = (
                f"{COLUMN} is not as dcf wrote it. Export the run again, or remove the column."
            )
            raise sheet.error(line, message) from None
    return None


def check_needed_columns(sheet: Sheet, settings: ExportSettings, layout: Layout) -> None:
    for name, given in (("weight", layout.weight_column), ("cluster", layout.cluster_column)):
        if name in settings.needed_columns and not (given or sheet.has(name)):
            raise sheet.error(
                sheet.header_line,
                f"the column '{name}' is missing, and the run's analysis rests on it. Export the "
                f"run again, or give --{name}-column none.",
            )


def exact_labels(sheet: Sheet, name: str) -> "pd.Series[str]":
    """Labels that read the same, though the run held them apart, get their number added."""
    labels = each_distinct(sheet.column(name), lambda text: re.sub(r"^' ?(?=[-=+@])", "", text))
    if not sheet.has(f"{name}_number"):
        return labels
    numbers = sheet.column(f"{name}_number")
    is_clear = (numbers.groupby(labels).transform("nunique") == 1) & (labels != "")
    return labels.where(is_clear | (numbers == ""), labels + "  #" + numbers)
