"""The analysis of whatever a path holds."""

from collections.abc import Sequence
from pathlib import Path

from dcf.analysis.external import Layout, analyze_table
from dcf.analysis.results import Study
from dcf.analysis.study import analyze_run
from dcf.run.verify import open_run


def analyze_source(
    path: Path, contrasts: Sequence[str], layout: Layout, margin: float | None
) -> Study:
    """`layout` and `margin` are for a CSV file. A run has its own."""
    if path.is_dir() or not path.exists():
        return analyze_run(open_run(path), contrasts)
    return analyze_table(path, layout, contrasts, margin)
