"""`dcf report`: the HTML report, and its figures as files."""

from itertools import product
from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o
from dcf.errors import InputError
from dcf.importers.layout import Layout
from dcf.options import FIGURE_SUFFIXES


@o.taking(Layout)
def report(
    layout: Layout,
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="RUN_OR_FILE", help="Folders of runs or sweeps, or files of results."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
    figures: Annotated[
        Path | None, o.option("A folder for the figures as SVG, PNG and PDF.")
    ] = None,
    price: o.Reprice = None,
) -> None:
    """Write one HTML file with the verdicts, the figures and every transcript."""
    from dcf.analysis.comparison import compare_runs
    from dcf.analysis.source import (
        check_unused,
        findings_by_study,
        is_run,
        read_runs,
        without_strays,
    )
    from dcf.analysis.spend import read_prices
    from dcf.analysis.study import study_of
    from dcf.notices import tell
    from dcf.report.figures.style import save
    from dcf.report.html.document import Report

    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must name an .html file, not {out}.")
    sources = without_strays(sources, layout)
    folders = list(filter(is_run, sources))
    if folders == sources:
        check_unused(layout, margin_too=True)
    files = findings_by_study([path for path in sources if path not in folders], layout)
    runs = read_runs(folders)
    prices = read_prices(price or (), (run.manifest for run in runs))
    comparison = compare_runs(runs, prices=prices)
    document = Report(runs, comparison, [(study_of(each), each.item_scores()) for each in files])
    html = document.html()
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(html.encode())
    if figures:
        for (name, figure), suffix in product(document.figures.items(), FIGURE_SUFFIXES):
            save(figure, figures / (name + suffix))
    tell(f"Wrote {out}, and the figures in {figures}." if figures else f"Wrote {out}.")
