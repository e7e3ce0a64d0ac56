"""What is particular to the samples that lm-evaluation-harness logs, which are JSON Lines."""

import re
from pathlib import Path

from dcf.files.sheet import Sheet

METRICS_COLUMN = "metrics"
"""It lists the fields that are scores."""


def listed_scores(sheet: Sheet) -> list[str]:
    names = sheet.column(METRICS_COLUMN).iloc[0].split(",") if sheet.has(METRICS_COLUMN) else []
    return list(filter(sheet.has, names))


def undated_name(path: Path) -> str:
    """The harness dates its files, and names the model only in their folder."""
    return re.sub(r"_\d{4}-\d\d-\d\dT[\d.-]+$", "", path.stem)
