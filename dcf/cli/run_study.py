"""dcf run-study"""

from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o
from dcf.cli.launch import Launcher, launching


@launching
def run_study(
    launcher: Launcher,
    protocol: Annotated[str, typer.Argument(help="A protocol's path or bundled name.")],
    model: Annotated[
        str, typer.Option(help="A litellm model, sim/NAME, or python:file.py:function.")
    ] = "sim/noisy",
    out: Annotated[
        Path | None, o.option("The run's folder: runs/PROTOCOL_MODEL by default.")
    ] = None,
    require: o.Require = None,
) -> None:
    """Run a study, or resume it, and print its analysis."""
    from dcf.analysis.requirement import check_protocol
    from dcf.analysis.study import analyze_run
    from dcf.cli.output import emit_page, emit_studies
    from dcf.report.preview import dry_run_page
    from dcf.run.verify import open_run

    loaded = launcher.load(protocol)
    if require:
        check_protocol(require, loaded.protocol)
    plan = launcher.plan(loaded, model)
    if launcher.dry_run:
        emit_page(dry_run_page(plan.manifest))
        return
    folder = out or plan.default_folder
    launcher.run(plan, folder)
    emit_studies([analyze_run(open_run(folder))], launcher.output_format, require=require)
