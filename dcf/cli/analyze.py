"""dcf analyze"""

from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o
from dcf.errors import InputError


def analyze(
    sources: Annotated[
        list[Path], typer.Argument(metavar="RUN_OR_CSV...", help="Run folders or CSV files.")
    ],
    output_format: o.Formatted = o.Format.table,
    contrast: Annotated[
        list[str] | None, o.option("An exploratory contrast, such as 'b - a' or 'b - a (usd)'.")
    ] = None,
    by_configuration: Annotated[
        bool, o.option("Add each configuration's diagnostics.", None, "--by-configuration")
    ] = False,
    block_column: o.BlockColumn = "block",
    condition_column: o.ConditionColumn = "condition",
    utility_column: o.UtilityColumn = "utility",
    weight_column: o.WeightColumn = None,
    decimal: o.Decimal = None,
    margin: Annotated[float | None, o.option("The equivalence margin.", o.CSV, min=1e-12)] = None,
    price: Annotated[
        list[str] | None,
        o.option("Reprice stored tokens: [MODEL=]IN,OUT, in US dollars a million tokens."),
    ] = None,
) -> None:
    """Print scores, contrasts and diagnostics: one set of tables a study, never pooled."""
    from dcf.analysis.external import Layout
    from dcf.analysis.source import analyze_sources
    from dcf.cli.output import emit_studies

    if margin is not None and not any(path.is_file() for path in sources):
        raise InputError("--margin is for CSV files. A run's margin was fixed by its protocol.")
    layout = Layout(block_column, condition_column, utility_column, weight_column, decimal)
    studies = analyze_sources(sources, contrast or (), layout, margin, price or ())
    emit_studies(studies, output_format, by_configuration)
