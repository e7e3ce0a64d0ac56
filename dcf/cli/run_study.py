"""dcf run-study"""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o
from dcf.cli.launch import Launcher, launching
from dcf.errors import RunStopped

_LOADED_WHILE_CALLS_ARE_OUT = ("dcf.analysis.run_findings", "dcf.cli.output")


@launching
def run_study(
    launcher: Launcher,
    context: typer.Context,
    protocol: Annotated[str, typer.Argument(help="A protocol's path or bundled name.")],
    model: Annotated[
        str,
        typer.Option(
            help="A litellm model, sim/NAME, or python:file.py:function.", metavar="MODEL"
        ),
    ] = "sim/noisy",
    out: Annotated[
        Path | None, o.option("The run's folder: runs/PROTOCOL_MODEL by default.")
    ] = None,
    require: o.Require = None,
) -> None:
    """Run a study, or resume it, and print its verdict and cost."""
    from dcf.cli.next_steps import offer_power, offer_real_model, offer_report, offer_resuming
    from dcf.notices import tell

    loaded = launcher.load(protocol)
    if require:
        from dcf.analysis.inference.requirement import check_protocol

        check_protocol(require, loaded.protocol)
    plan = launcher.plan(loaded, model)
    folder = out or plan.default_folder
    with ThreadPoolExecutor(1) as pool:
        pool.map(import_module, _LOADED_WHILE_CALLS_ARE_OUT)
        try:
            if not launcher.dry_run:
                launcher.run(plan, folder)
        except RunStopped as stop:
            tell(str(stop))
            offer_resuming(context, [stop])
            raise typer.Exit(stop.exit_status) from None

    from dcf.analysis.inference.requirement import enforce
    from dcf.analysis.run_findings import analyze_run
    from dcf.cli.output import emit_dry_runs, emit_page, emit_studies
    from dcf.report.pages.study import studies_page
    from dcf.report.pages.summary import summary_page
    from dcf.report.panels import panels_of
    from dcf.store.folder import read_run

    if launcher.dry_run:
        emit_dry_runs([launcher.rehearse(plan, folder)], launcher.output_format, launcher.caps)
        return
    run = read_run(folder)
    study = analyze_run(run)
    if launcher.output_format is o.Format.table:
        emit_page(summary_page(study, run.manifest.deviations))
    else:
        panels = panels_of(run.manifest)
        emit_studies([study], launcher.output_format, lambda: studies_page([study], [panels]))
        offer_report(folder)
    offer_power(study)
    if study.simulated and not all(each.model for each in loaded.protocol.conditions.values()):
        offer_real_model(context)
    if require:
        enforce(require, [study])
