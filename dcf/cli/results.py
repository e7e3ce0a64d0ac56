"""The commands that give results: `analyze`, `compare`, `report` and `export`."""

from enum import StrEnum
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o
from dcf.errors import InputError
from dcf.importers.layout import Layout
from dcf.notices import tell, warn
from dcf.options import FIGURE_SUFFIXES

_Details = Annotated[bool, o.option("Print every table, as other formats do.", "--details")]


class TableName(StrEnum):
    episodes = "episodes"
    decisions = "decisions"
    labels = "labels"


@o.taking(Layout)
def analyze(
    layout: Layout,
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="RUN_OR_FILE", help="Run folders or files of results."),
    ],
    output_format: o.Formatted = o.Format.table,
    contrast: o.Contrasts = None,
    details: _Details = False,
    by_configuration: Annotated[
        bool, o.option("Add each configuration's diagnostics.", "--by-configuration")
    ] = False,
    price: o.Reprice = None,
    labels: o.Labels = None,
    require: o.Require = None,
) -> None:
    """Print each study's verdicts and scores, never pooled."""
    from dcf.analysis.inference.requirement import enforce_if_asked
    from dcf.analysis.source import is_run
    from dcf.api import studies_of
    from dcf.cli.output import emit_studies, emit_summaries
    from dcf.report.pages.study import studies_page
    from dcf.report.panels import panels_of
    from dcf.store.folder import MANIFEST, read_manifest

    studies = studies_of(sources, contrast or (), layout, price or (), labels or ())
    panels = [panels_of(read_manifest(p / MANIFEST) if is_run(p) else None) for p in sources]
    if by_configuration and (output_format == "csv" or not all(p.has_details for p in panels)):
        warn("--by-configuration adds tables for runs on the machine only, and not to CSV.")
    if output_format is o.Format.table and not (details or by_configuration):
        emit_summaries(studies)
    else:
        page = partial(studies_page, studies, panels, by_configuration)
        emit_studies(studies, output_format, page)
    enforce_if_asked(require, studies)


@o.taking(Layout)
def compare(
    layout: Layout,
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="RUN_OR_FILE",
            help="Folders of runs or sweeps. Or CSV, JSON Lines or Inspect AI logs, one a system.",
        ),
    ],
    output_format: o.Formatted = o.Format.table,
    contrast: o.Contrasts = None,
    details: _Details = False,
    require: o.Require = None,
    figures: Annotated[
        Path | None, o.option("A folder for the figure as SVG, PNG and PDF.")
    ] = None,
    figure: Annotated[Path | None, o.option("One .svg, .png or .pdf file for it.")] = None,
) -> None:
    """Set runs side by side, or pair files of results by item against the first."""
    from dcf import api
    from dcf.analysis.inference.requirement import enforce_if_asked
    from dcf.analysis.results import Study
    from dcf.cli.output import emit_comparison, emit_studies, emit_summaries
    from dcf.report.pages.study import studies_page
    from dcf.report.panels import Panels

    result = api.compare(
        *sources, contrast=contrast or (), figure=figure, figures=figures, **vars(layout)
    )
    if not isinstance(result, Study):
        emit_comparison(result, output_format, details=details)
    elif output_format is o.Format.table and not details:
        emit_summaries([result])
    else:
        emit_studies([result], output_format, lambda: studies_page([result], [Panels()]))
    enforce_if_asked(require, [result] if isinstance(result, Study) else result.studies)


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
    labels: o.Labels = None,
) -> None:
    """Write one HTML file with the verdicts, the figures and every transcript."""
    from dcf.analysis.comparison import compare_runs
    from dcf.analysis.source import (
        check_labels,
        check_unused,
        findings_by_study,
        is_run,
        read_runs,
        without_strays,
    )
    from dcf.analysis.spend import read_prices
    from dcf.analysis.study import study_of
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
    check_labels(labels or (), len(runs), len(runs) + len(files))
    comparison = compare_runs(runs, prices=prices, scope=layout.scope, labels=labels or ())
    document = Report(runs, comparison, [(study_of(each), each.item_scores()) for each in files])
    html = document.html()
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(html.encode())
    if figures:
        for (name, figure), suffix in product(document.figures.items(), FIGURE_SUFFIXES):
            save(figure, figures / (name + suffix))
    tell(f"Wrote {out}, and the figures in {figures}." if figures else f"Wrote {out}.")


def export(
    run: o.RunFolder,
    table: Annotated[TableName, o.option("What a row is.")] = TableName.episodes,
    sample: Annotated[
        int | None, o.option("For labels: the units to draw, 100 by default.", min=1)
    ] = None,
    metric: Annotated[str | None, o.option("For labels: the judged metric to label.")] = None,
) -> None:
    """Write a run's complete blocks as CSV, or a blinded sample of its answers to label."""
    from dcf.analysis.export import frame
    from dcf.analysis.task_analysis import findings_of_run
    from dcf.cli.output import emit_text
    from dcf.report.formats import csv_text
    from dcf.report.page_parts import Rows
    from dcf.report.pages.study_labels import deviation_sentence
    from dcf.store.folder import read_run

    stored = read_run(run)
    if table is TableName.labels:
        drawn = findings_of_run(stored).labels_to_fill(sample or 100, metric)
        emit_text(csv_text(Rows.of(drawn.columns, drawn.rows)))
        tell(
            f"Fill in `label` in these {len(drawn.rows):,} rows, from the top. "
            "Then give the file to --labels."
        )
        return
    if sample or metric:
        raise InputError("--sample and --metric are for --table labels.")
    rows = frame(stored, "episodes" if table is TableName.episodes else "decisions")
    for deviation in stored.manifest.deviations:
        tell(deviation_sentence(deviation.text))
    if len(stored.trajectories) < stored.manifest.episodes:
        parts = "groups" if stored.manifest.protocol.looks > 1 else "blocks"
        warn(f"the run is unfinished. Incomplete {parts} are left out.")
    cells = rows.astype(object).where(rows.notna(), None)
    emit_text(csv_text(Rows(list(rows.columns), cells.itertuples(index=False))))
