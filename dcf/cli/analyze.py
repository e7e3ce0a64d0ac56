"""dcf analyze"""

from typing import Annotated

from dcf.cli import options as o
from dcf.cli.columns import reading_files
from dcf.importers.layout import Layout


@reading_files
def analyze(
    layout: Layout,
    sources: o.Sources,
    output_format: o.Formatted = o.Format.table,
    contrast: o.Contrasts = None,
    by_configuration: Annotated[
        bool, o.option("Add each configuration's diagnostics.", None, "--by-configuration")
    ] = False,
    price: o.Reprice = None,
    require: o.Require = None,
) -> None:
    """Print scores, contrasts and diagnostics: one set of tables a study, never pooled."""
    from dcf.analysis.inference.requirement import enforce
    from dcf.analysis.source import analyze_sources, check_unused, is_run
    from dcf.cli.output import emit_studies
    from dcf.notices import tell
    from dcf.report.pages.study import studies_page
    from dcf.report.panels import panels_of
    from dcf.store.folder import MANIFEST, read_manifest

    if all(map(is_run, sources)):
        check_unused(layout, margin_too=True)
    studies = analyze_sources(sources, contrast or (), layout, price or ())
    panels = [panels_of(read_manifest(p / MANIFEST) if is_run(p) else None) for p in sources]
    if by_configuration and (output_format == "csv" or not all(p.has_details for p in panels)):
        tell(
            "Warning: --by-configuration adds tables for runs on the machine only, and not to CSV."
        )
    emit_studies(studies, output_format, lambda: studies_page(studies, panels, by_configuration))
    if require:
        enforce(require, studies)
