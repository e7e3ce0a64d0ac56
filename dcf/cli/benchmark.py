"""dcf benchmark"""

from pathlib import Path
from typing import Annotated

import typer

from dcf.cli import options as o
from dcf.cli.launch import Launcher, launching
from dcf.errors import DcfError, InputError, RunInterrupted


@launching
def benchmark(
    launcher: Launcher,
    context: typer.Context,
    model: Annotated[list[str] | None, o.option("A model to rank. Repeat it for several.")] = None,
    out: Annotated[Path, o.option("Holds one run folder a model: runs by default.")] = Path("runs"),
    hard: Annotated[
        bool, o.option("Play hard-benchmark: 50 episodes on five fresh machines.", None, "--hard")
    ] = False,
) -> None:
    """Rank models by their points on 18 episodes. Caps apply to each model's run."""
    from dcf.analysis.run_findings import analyze_run
    from dcf.cli.next_steps import offer_report, offer_resuming
    from dcf.cli.output import emit_dry_runs, emit_studies, messages
    from dcf.notices import tell
    from dcf.store.folder import read_run
    from dcf.tasks.machine.environment import HARD_BENCHMARK
    from dcf.tasks.machine.report.leaderboard import leaderboard_page

    loaded = launcher.load(HARD_BENCHMARK if hard else "benchmark")
    if len(loaded.protocol.conditions) > 1:
        raise InputError("The benchmark has one condition. Compare several with `dcf run-study`.")
    models = list(dict.fromkeys(model or ["sim/noisy"]))
    launcher = launcher.for_models(models)
    studies, unplayed = [], []
    failures: dict[str, DcfError] = {}
    for name in models:
        try:
            plan = launcher.plan(loaded, name, peers=models)
            folder = out / plan.default_folder.name
            if launcher.dry_run:
                unplayed.append(launcher.rehearse(plan, folder))
                continue
            launcher.run(plan, folder)
            studies.append(analyze_run(read_run(folder)))
        except DcfError as error:
            tell(f"{name} did not finish. {error}")
            failures[name] = error
            if isinstance(error, RunInterrupted):
                break
    if unplayed:
        emit_dry_runs(unplayed, launcher.output_format, launcher.caps)
    if studies:
        why = messages(failures)
        emit_studies(
            studies, launcher.output_format, lambda: leaderboard_page(studies, why), failures=why
        )
        offer_report(*(study.source for study in studies))
    offer_resuming(context, failures.values())
    statuses = {error.exit_status for error in failures.values()}
    if statuses:
        # Status 2 promises that nothing was spent.
        raise typer.Exit(130 if 130 in statuses else 1 if studies else min(statuses))
