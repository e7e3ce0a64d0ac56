"""dcf report"""

from itertools import product
from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o
from dcf.cli.columns import reading_files
from dcf.errors import InputError
from dcf.importers.layout import Layout


@reading_files
def report(
    layout: Layout,
    sources: o.Sources,
    out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
    figures: Annotated[
        Path | None, o.option("A folder for the figures as SVG, PNG and PDF.")
    ] = None,
    price: o.Reprice = None,
) -> None:
    """Write one HTML file with the verdicts, the figures and every transcript."""
    from dcf.analysis.repricing import read_prices
    from dcf.analysis.run_findings import analyze_run
    from dcf.analysis.source import check_unused, is_run, studies_of_files
    from dcf.notices import tell
    from dcf.report.figures.style import save
    from dcf.report.html.document import Report
    from dcf.run.verify import open_run

    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must name an .html file, not {out}.")
    runs = list(filter(is_run, sources))
    if runs == sources:
        check_unused(layout, margin_too=True)
    of_files = studies_of_files([path for path in sources if path not in runs], layout)
    opened = [open_run(run) for run in runs]
    prices = read_prices(price or (), (run.manifest for run in opened))
    document = Report(opened, [*(analyze_run(run, (), prices) for run in opened), *of_files])
    html = document.html()
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(html.encode())
    if figures:
        for (name, figure), suffix in product(document.figures.items(), o.FIGURE_SUFFIXES):
            save(figure, figures / (name + suffix))
    tell(f"Wrote {out}{f', and the figures in {figures}' if figures else ''}.")
