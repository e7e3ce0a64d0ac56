"""dcf sweep"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dcf.cli import options as o
from dcf.cli.launch import Launcher, launching
from dcf.errors import DcfError, InputError, RunInterrupted

if TYPE_CHECKING:
    from dcf.protocol.loader import LoadedProtocol
    from dcf.run.planning.plan import Plan


@launching
def sweep(
    launcher: Launcher,
    context: typer.Context,
    protocols: Annotated[
        list[str], typer.Argument(metavar="PROTOCOL...", help="Paths or bundled names.")
    ],
    model: Annotated[
        list[str] | None, o.option("A model to run. Repeat it for several.", metavar="MODEL")
    ] = None,
    vary: Annotated[
        list[str] | None, o.option("Any setting, with a run for each value.", metavar="KEY=X,Y,Z")
    ] = None,
    out: Annotated[
        Path | None, o.option("Holds a folder for each run: runs/sweep_PROTOCOL by default.")
    ] = None,
) -> None:
    """Run studies on several models or settings, and compare them.

    --max-calls and --max-cost cover all the runs in the folder together.
    """
    from dcf.analysis.comparison import compare_runs
    from dcf.cli.next_steps import offer, offer_report, offer_resuming
    from dcf.cli.output import emit, emit_comparison, messages
    from dcf.report.pages.dry_run import price_json, price_page, price_rows
    from dcf.run.sweep import Account, check_resumable, folders_of, held_for_sweep
    from dcf.store.folder import read_run, runs_in

    models = list(dict.fromkeys(model or ["sim/noisy"]))
    launcher = launcher.for_models(models)
    planned = [
        plan
        for protocol in dict.fromkeys(protocols)
        for plan in _plans(launcher, protocol, models, vary or ())
    ]
    out = out or Path("runs") / f"sweep_{planned[0].manifest.protocol.name}"
    plans = folders_of(planned, out)
    check_resumable(out, plans)
    if launcher.dry_run:
        others = Account(out, launcher.caps).beside(*plans)
        runs = {folder: launcher.rehearse(plan, folder) for folder, plan in plans.items()}
        emit(
            launcher.output_format,
            lambda: price_json(runs, launcher.caps, others),
            lambda: price_rows(runs),
            lambda: price_page(runs, launcher.caps, others),
        )
        return
    with held_for_sweep(out):
        failures = _run_all(launcher, plans, out)
    if begun := [read_run(folder) for folder in plans if folder in runs_in(out)]:
        emit_comparison(compare_runs(begun), launcher.output_format, messages(failures))
    if not failures:
        offer_report(out)
        if any(len(plan.manifest.protocol.conditions) > 1 for plan in planned):
            offer("One figure of all the runs", "compare", out, "--figure", out / "effects.svg")
    else:
        offer_resuming(context, failures.values())
        raise typer.Exit(130 if any(e.exit_status == 130 for e in failures.values()) else 1)


def _plans(
    launcher: Launcher, protocol: str, models: Sequence[str], vary: Sequence[str]
) -> Iterator["Plan"]:
    from dcf.run.sweep import as_texts, parse_variations, reseeded, variation_of

    base = launcher.load(protocol)
    seen = []
    for values in parse_variations(vary, launcher.overrides):
        loaded, varied = _varied(launcher, protocol, values), as_texts(values)
        if loaded.protocol in seen:
            given = ", ".join(f"{key}={value}" for key, value in varied.items())
            raise InputError(f"--vary: {given} makes the same study as an earlier value. Drop it.")
        seen.append(loaded.protocol)
        variation = variation_of(base, loaded, varied)
        for model in models:
            plan = launcher.plan(reseeded(loaded, model, varied), model, peers=models)
            yield replace(plan, manifest=plan.manifest.model_copy(update={"variation": variation}))


def _varied(launcher: Launcher, protocol: str, values: Mapping[str, Any]) -> "LoadedProtocol":
    try:
        return launcher.load(protocol, values)
    except InputError as error:
        message = str(error)
        for key in values:
            message = message.replace(f"--set {key}", f"--vary {key}")
        flags = " ".join(f"--vary {key}={value}" for key, value in values.items())
        raise InputError(message if "--vary" in message else f"With {flags}: {message}") from None


def _run_all(launcher: Launcher, plans: Mapping[Path, "Plan"], out: Path) -> dict[str, DcfError]:
    from dcf.notices import tell
    from dcf.run.sweep import Account

    account = Account(out, launcher.caps)
    failures: dict[str, DcfError] = {}
    for number, (folder, plan) in enumerate(plans.items(), 1):
        tell(f"Run {number} of {len(plans)}: {folder}")
        try:
            launcher.run(plan, folder, account.beside(folder))
        except DcfError as error:
            tell(f"{folder.name} did not finish. {error}")
            failures[str(folder)] = error
            if isinstance(error, RunInterrupted):
                unreached = RunInterrupted("The sweep was interrupted before it.")
                return failures | dict.fromkeys(map(str, list(plans)[number:]), unreached)
        account.update(folder)
    return failures
