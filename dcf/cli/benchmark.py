"""dcf benchmark"""

from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o
from dcf.errors import DcfError, InputError, RunInterrupted


def benchmark(
    model: Annotated[list[str] | None, o.option("A model to rank. Repeat it for several.")] = None,
    out: Annotated[Path, o.option("Holds one run folder a model: runs by default.")] = Path("runs"),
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
    """Rank models by their points on 18 episodes. Caps apply to each model's run."""
    from dcf.analysis.study import analyze_run
    from dcf.cli.launch import Launcher
    from dcf.cli.output import emit_leaderboard, emit_page
    from dcf.models.connection import Connection
    from dcf.notices import tell
    from dcf.protocol.loader import load_protocol
    from dcf.protocol.overrides import flag_overrides, parse_overrides
    from dcf.report.preview import dry_run_page
    from dcf.run.caps import Caps
    from dcf.store.folder import read_run

    overrides = flag_overrides(parse_overrides(settings or ()), blocks, seed, small_model)
    launcher = Launcher(
        load_protocol("benchmark", overrides),
        Connection(api_base or (), api_key_env or (), price or (), timeout, allow_code, dry_run),
        Caps(concurrency, max_calls, max_cost, requests_per_minute, patience),
        allow_deviations,
        note or (),
    )
    if len(launcher.loaded.protocol.conditions) > 1:
        raise InputError("The benchmark has one condition. Compare several with `dcf run-study`.")
    models = list(dict.fromkeys(model or ["sim/noisy"]))
    studies = []
    failures: dict[str, DcfError] = {}
    for name in models:
        try:
            plan = launcher.plan(name, peers=models)
            if dry_run:
                emit_page(dry_run_page(plan.manifest))
                continue
            folder = out / plan.default_folder.name
            launcher.run(plan, folder)
            studies.append(analyze_run(read_run(folder)))
        except DcfError as error:
            tell(f"{name} did not finish. {error}")
            failures[name] = error
            if isinstance(error, RunInterrupted):
                break
    if studies:
        emit_leaderboard(studies, failures, output_format)
    statuses = {error.exit_status for error in failures.values()}
    if statuses:
        # Status 2 promises that nothing was spent.
        raise typer.Exit(130 if 130 in statuses else 1 if studies else min(statuses))
