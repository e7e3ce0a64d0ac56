"""The commands that run studies: `run-study` and `sweep`."""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o
from dcf.errors import RunStopped
from dcf.notices import tell
from dcf.options import RunOptions


@o.taking(RunOptions)
def run_study(
    options: RunOptions,
    context: typer.Context,
    protocol: Annotated[str, typer.Argument(help="A protocol's path or bundled name.")],
    model: Annotated[
        str,
        o.option("A litellm model, sim/NAME, or python:file.py:function.", metavar="MODEL"),
    ] = "sim/noisy",
    out: Annotated[
        Path | None, o.option("The run's folder: runs/PROTOCOL_MODEL by default.")
    ] = None,
    require: o.Require = None,
    dry_run: o.DryRun = False,
    output_format: o.Formatted = o.Format.table,
) -> None:
    """Run a study, or resume it, and print its verdict and cost."""
    from dcf.api import Launcher
    from dcf.cli.launch import plan_run, play, rehearse
    from dcf.cli.next_steps import exit_unfinished, offer_power, offer_real_model, offer_report

    launcher = Launcher(options, dry_run)
    loaded = launcher.load(protocol)
    plan = plan_run(launcher, loaded, model, require)
    folder = out or plan.default_folder()
    if dry_run:
        from dcf.cli.output import emit_dry_runs

        emit_dry_runs([rehearse(plan, folder)], output_format, launcher.caps)
        return
    with ThreadPoolExecutor(1) as pool:
        # What prints the result is loaded while the calls are out.
        pool.submit(import_module, "dcf.cli.output")
        try:
            play(launcher, plan, folder)
        except RunStopped as stop:
            tell(str(stop))
            exit_unfinished(context, [stop], stop.exit_status)

    from dcf.analysis.inference.requirement import enforce
    from dcf.analysis.task_analysis import analyze_run
    from dcf.cli.output import emit_page, emit_studies
    from dcf.report.pages.study import studies_page
    from dcf.report.pages.summary import end_of_run_page
    from dcf.report.panels import panels_of
    from dcf.store.folder import read_run

    run = read_run(folder)
    study = analyze_run(run)
    if output_format is o.Format.table:
        emit_page(end_of_run_page(study, run.manifest.deviations))
    else:
        panels = panels_of(run.manifest)
        emit_studies([study], output_format, lambda: studies_page([study], [panels]))
        offer_report(folder)
    offer_power(study)
    if study.simulated and not all(each.model for each in loaded.protocol.conditions.values()):
        offer_real_model(context)
    enforce(require, [study])


@o.taking(RunOptions)
def sweep(
    options: RunOptions,
    context: typer.Context,
    protocols: Annotated[
        list[str], typer.Argument(metavar="PROTOCOL", help="Paths or bundled names.")
    ],
    model: o.Models = None,
    vary: Annotated[
        list[str] | None, o.option("Any setting, with a run for each value.", metavar="KEY=X,Y,Z")
    ] = None,
    out: Annotated[
        Path | None, o.option("Holds a folder for each run: runs/sweep_PROTOCOL by default.")
    ] = None,
    dry_run: o.DryRun = False,
    output_format: o.Formatted = o.Format.table,
) -> None:
    """Run studies on several models or settings, and compare them.

    --max-calls and --max-cost cover all the runs in the folder together.
    """
    from dcf.analysis.comparison import compare_runs
    from dcf.analysis.inference.requirement import enforce
    from dcf.api import Launcher
    from dcf.cli.launch import distinct_models, plan_sweep, play_all, rehearse
    from dcf.cli.next_steps import exit_unfinished, offer, offer_report
    from dcf.cli.output import emit, emit_comparison, messages
    from dcf.report.pages.dry_run import price_json, price_page, price_rows
    from dcf.run.sweep import Account, check_resumable, folders_of, held_for_sweep
    from dcf.store.folder import read_run, runs_in

    models = distinct_models(model)
    launcher = Launcher(options, dry_run, models)
    planned = []
    for protocol in dict.fromkeys(protocols):
        planned += plan_sweep(launcher, protocol, models, vary or ())
    out = out or Path("runs") / f"sweep_{planned[0].manifest.protocol.name}"
    plans = folders_of(planned, out)
    check_resumable(out, plans)
    if dry_run:
        others = Account(out, launcher.caps).beside(*plans)
        runs = {folder: rehearse(plan, folder) for folder, plan in plans.items()}
        emit(
            output_format,
            lambda: price_json(runs, launcher.caps, others),
            lambda: price_rows(runs),
            lambda: price_page(runs, launcher.caps, others),
        )
        return
    with held_for_sweep(out):
        failures = play_all(launcher, plans, Account(out, launcher.caps))
    begun = compare_runs([read_run(folder) for folder in plans if folder in runs_in(out)])
    if begun.studies:
        reasons = messages({str(folder): error for folder, error in failures.items()})
        emit_comparison(begun, output_format, reasons)
    if failures:
        exit_unfinished(context, failures.values(), 1)
    offer_report(out)
    if any(len(plan.manifest.protocol.conditions) > 1 for plan in planned):
        offer("One figure of all the runs", "compare", out, "--figure", out / "effects.svg")
    enforce(None, begun.studies)
