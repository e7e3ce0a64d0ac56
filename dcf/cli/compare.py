"""dcf compare"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dcf.cli import options as o
from dcf.cli.columns import reading_files
from dcf.errors import InputError
from dcf.importers.layout import Layout

if TYPE_CHECKING:
    from dcf.analysis.results import Comparison, Study


@reading_files
def compare(
    layout: Layout,
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="RUN_OR_FILE...",
            help="Folders of runs or sweeps. Or CSV, JSON Lines or Inspect AI logs, one a system.",
        ),
    ],
    output_format: o.Formatted = o.Format.table,
    contrast: o.Contrasts = None,
    require: o.Require = None,
    figures: Annotated[
        Path | None, o.option("A folder for the figure as SVG, PNG and PDF.")
    ] = None,
    figure: Annotated[Path | None, o.option("One .svg, .png or .pdf file for it.")] = None,
) -> None:
    """Set runs side by side, or pair files of results by item against the first."""
    from dcf.analysis.inference.requirement import enforce
    from dcf.analysis.results import Study
    from dcf.analysis.source import compare_sources
    from dcf.cli.output import emit_comparison, emit_studies
    from dcf.report.pages.study import studies_page
    from dcf.report.panels import Panels

    if figure and figure.suffix.lower() not in o.FIGURE_SUFFIXES:
        raise InputError(f"--figure must name an .svg, .png or .pdf file, not {figure}.")
    result = compare_sources(sources, contrast or (), layout)
    if figure or figures:
        _write_figure(result, figure, figures)
    if isinstance(result, Study):
        emit_studies([result], output_format, lambda: studies_page([result], [Panels()]))
    else:
        emit_comparison(result, output_format)
    if require:
        enforce(require, [result] if isinstance(result, Study) else result.studies)


def _write_figure(result: "Study | Comparison", file: Path | None, folder: Path | None) -> None:
    from dcf.analysis.results import Study
    from dcf.notices import tell
    from dcf.report.figures.comparison import comparison_figure
    from dcf.report.figures.effects import forest
    from dcf.report.figures.style import save
    from dcf.report.pages.contrasts import in_points

    if isinstance(result, Study) and not in_points(result):
        raise InputError("No contrast in score has an estimate, so there is no figure to draw.")
    name, drawn = (
        ("forest", forest(result)) if isinstance(result, Study) else comparison_figure(result)
    )
    paths = [folder / (name + suffix) for suffix in o.FIGURE_SUFFIXES] if folder else []
    paths += [file] if file else []
    for path in paths:
        save(drawn, path)
    tell(f"Wrote {', '.join(map(str, paths))}.")
