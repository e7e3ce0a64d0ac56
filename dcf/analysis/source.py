"""The analysis of whatever a path holds."""

from collections.abc import Sequence
from pathlib import Path

from dcf.analysis.external import Layout, analyze_table
from dcf.analysis.repricing import read_prices
from dcf.analysis.results import Study
from dcf.analysis.study import analyze_run
from dcf.run.verify import open_run


def analyze_sources(
    paths: Sequence[Path],
    contrasts: Sequence[str],
    layout: Layout,
    margin: float | None,
    price: Sequence[str] = (),
) -> list[Study]:
    """`layout` and `margin` are for CSV files, and `price` is for runs."""
    folders = [path for path in paths if path.is_dir() or not path.exists()]
    prices = read_prices(price, (open_run(folder).manifest for folder in folders))
    return [
        analyze_run(open_run(path), contrasts, prices)
        if path in folders
        else analyze_table(path, layout, contrasts, margin)
        for path in paths
    ]
