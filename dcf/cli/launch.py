"""Planning and playing runs in a terminal, one at a time or as a series, with their progress."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from dcf.api import Launcher
from dcf.errors import DcfError, InputError, RunInterrupted, RunStopped
from dcf.models.simulated import DEFAULT_MODEL
from dcf.notices import tell
from dcf.protocol.loader import LoadedProtocol
from dcf.report.wording import dollars
from dcf.run.caps import Spent
from dcf.run.event_loop import drive
from dcf.run.live.runner import Progress, Watcher
from dcf.run.planning.plan import Plan
from dcf.run.stored.left_to_pay import left_to_pay
from dcf.run.sweep import Account, as_texts, parse_variations, reseeded, variation_of

if TYPE_CHECKING:
    from dcf.report.pages.dry_run import DryRun

_SECONDS_BETWEEN_LINES = 30
_SECONDS_BETWEEN_FAULTS = 10


class _Meter:
    """A run's progress, which rich draws as a bar, and `narrate` tells in lines."""

    def __init__(self) -> None:
        self.read: Callable[[], Progress] | None = None
        self._start = (0.0, 0)

    def attach(self, read: Callable[[], Progress]) -> None:
        self._start = (time.monotonic(), read().done)
        if read().done:
            tell(f"Resuming: {read().done} of {read().total} episodes are done.")
        self.read = read

    def status(self, now: Progress) -> str:
        started, done_before = self._start
        left = "?"
        if now.done > done_before:
            pace = (time.monotonic() - started) / (now.done - done_before)
            left = str(timedelta(seconds=round(pace * (now.total - now.done))))
        spent = f"{now.calls} calls, cost {dollars(now.usd)}"
        return f"{now.done}/{now.total} episodes, {left} left, {spent}"

    def __rich__(self) -> Table | Text:
        if self.read is None:
            return Text("Preparing...")
        now, row = self.read(), Table.grid(padding=(0, 1))
        row.add_row(ProgressBar(now.total, now.done, width=18), Text(self.status(now)))
        return row

    def narrate(self, ended: threading.Event, with_lines: bool) -> None:
        seconds = faults = quiet_until = 0
        while not ended.wait(1):
            seconds += 1
            if self.read is None:
                continue
            now = self.read()
            if now.faults > faults and seconds >= quiet_until:
                tell(f"Retrying after a provider fault ({now.faults} so far): {now.last_fault}")
                faults, quiet_until = now.faults, seconds + _SECONDS_BETWEEN_FAULTS
            if with_lines and seconds % _SECONDS_BETWEEN_LINES == 0:
                tell(self.status(now))


@contextmanager
def watching() -> Iterator[Watcher]:
    """Show the progress of the run that is given this watcher."""
    meter, console, ended = _Meter(), Console(stderr=True), threading.Event()
    threading.Thread(
        target=meter.narrate, args=(ended, not console.is_terminal), daemon=True
    ).start()
    bar = Live(meter, console=console, transient=True, redirect_stdout=False)
    try:
        with bar if console.is_terminal else nullcontext():
            yield meter.attach
    finally:
        ended.set()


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
    """The plan as a dry run, with what is left to pay after the replies in `folder`."""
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
