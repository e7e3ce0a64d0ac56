"""A progress bar on a terminal, and an occasional line elsewhere."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from dcf.notices import tell
from dcf.report.wording import dollars
from dcf.run.live.runner import Progress, Watcher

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
