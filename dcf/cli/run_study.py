"""dcf run-study"""

from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o


def run_study(
    protocol: Annotated[str, typer.Argument(help="A protocol's path or bundled name.")],
    model: Annotated[
        str, typer.Option(help="A litellm model, sim/NAME, or python:file.py:function.")
    ] = "sim/noisy",
    out: Annotated[
        Path | None, o.option("The run's folder: runs/PROTOCOL_MODEL by default.")
    ] = None,
    dry_run: o.DryRun = False,
    note: o.Notes = None,
    output_format: o.Formatted = o.Format.table,
    blocks: o.Blocks = None,
    seed: o.Seed = None,
    settings: o.Settings = None,
    small_model: o.SmallModel = False,
    allow_deviations: o.AllowDeviations = False,
    api_base: o.ApiBase = None,
    api_key_env: o.ApiKeyEnv = None,
    price: o.Price = None,
    allow_code: o.AllowCode = False,
    concurrency: o.Concurrency = None,
    max_calls: o.MaxCalls = None,
    max_cost: o.MaxCost = None,
    requests_per_minute: o.RequestsPerMinute = None,
    timeout: o.Timeout = 600,
    patience: o.Patience = 300,
) -> None:
    """Run a study, or resume it, and print its analysis."""
    from dcf.analysis.study import analyze_run
    from dcf.cli.launch import Launcher
    from dcf.cli.output import emit_page, emit_studies
    from dcf.models.connection import Connection
    from dcf.protocol.loader import load_protocol
    from dcf.protocol.overrides import flag_overrides, parse_overrides
    from dcf.report.preview import dry_run_page
    from dcf.run.caps import Caps
    from dcf.store.folder import read_run

    overrides = flag_overrides(parse_overrides(settings or ()), blocks, seed, small_model)
    launcher = Launcher(
        load_protocol(protocol, overrides),
        Connection(api_base or (), api_key_env or (), price or (), timeout, allow_code, dry_run),
        Caps(concurrency, max_calls, max_cost, requests_per_minute, patience),
        allow_deviations,
        note or (),
    )
    plan = launcher.plan(model)
    if dry_run:
        emit_page(dry_run_page(plan.manifest))
        return
    folder = out or plan.default_folder
    launcher.run(plan, folder)
    emit_studies([analyze_run(read_run(folder))], output_format)
