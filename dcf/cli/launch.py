"""Planning and playing runs in a terminal, one at a time or as a series."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from dcf.api import Launcher
from dcf.cli.progress import watching
from dcf.errors import DcfError, InputError, RunInterrupted, RunStopped
from dcf.models.simulated import DEFAULT_MODEL
from dcf.notices import tell
from dcf.protocol.loader import LoadedProtocol
from dcf.run.caps import Spent
from dcf.run.event_loop import drive
from dcf.run.planning.plan import Plan
from dcf.run.stored.left_to_pay import left_to_pay
from dcf.run.sweep import Account, as_texts, parse_variations, reseeded, variation_of

if TYPE_CHECKING:
    from dcf.report.pages.dry_run import DryRun


def distinct_models(given: Sequence[str] | None) -> list[str]:
    return list(dict.fromkeys(given or [DEFAULT_MODEL]))


def plan_run(
    launcher: Launcher, loaded: LoadedProtocol, model: str, require: str | None = None
) -> Plan:
    return drive(lambda _: launcher.plan(loaded, model, require))


def plan_sweep(
    launcher: Launcher, protocol: str, models: Sequence[str], vary: Sequence[str]
) -> list[Plan]:
    """A plan of the protocol for each model and each combination of the varied values."""
    base = launcher.load(protocol)
    plans, seen = [], []
    for values in parse_variations(vary, launcher.overrides):
        varied = as_texts(values)
        flags = " ".join(f"--vary {key}={value}" for key, value in varied.items())
        try:
            loaded = launcher.load(protocol, values)
        except InputError as error:
            raise InputError(f"With {flags}: {error}") from None
        if loaded.protocol in seen:
            raise InputError(f"{flags} makes the same study as an earlier value. Drop it.")
        seen.append(loaded.protocol)
        variation = variation_of(base, loaded, varied)
        for model in models:
            plan = plan_run(launcher, reseeded(loaded, model, varied), model)
            manifest = plan.manifest.model_copy(update={"variation": variation})
            plans.append(replace(plan, manifest=manifest))
    return plans


def rehearse(plan: Plan, folder: Path) -> "DryRun":
    from dcf.report.pages.dry_run import DryRun

    return DryRun(plan.manifest, left_to_pay(plan, folder))


def play(launcher: Launcher, plan: Plan, folder: Path, elsewhere: Spent | None = None) -> None:
    """Play one run, and show its progress. `elsewhere` is what others spent under its caps."""
    try:
        with watching() as watcher:
            worked = drive(
                lambda halt: launcher.play(plan, folder, halt, watcher, elsewhere),
                lambda: tell("Waiting for the calls in flight. Ctrl-C again abandons them."),
            )
    except RunStopped as stop:
        raise stop.adding(f"The replies so far are kept in {folder}.") from None
    if not worked:
        tell(f"{folder} was finished already, so no call was made. For a new run, give --out.")


def play_all(
    launcher: Launcher, plans: Mapping[Path, Plan], account: Account | None = None
) -> dict[Path, DcfError]:
    """Play the runs in turn, and return the errors of those that did not finish.

    With an account, the caps cover all its runs together. Without one, each run has its own.
    """
    failures: dict[Path, DcfError] = {}
    for number, (folder, plan) in enumerate(plans.items(), 1):
        tell(f"Run {number} of {len(plans)}: {folder}")
        try:
            play(launcher, plan, folder, account.beside(folder) if account else None)
        except DcfError as error:
            tell(f"{folder.name} did not finish. {error}")
            failures[folder] = error
            if isinstance(error, RunInterrupted):
                unreached = RunInterrupted("The command was interrupted before this run.")
                return failures | dict.fromkeys(list(plans)[number:], unreached)
        if account:
            account.update(folder)
    return failures
