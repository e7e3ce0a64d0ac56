"""Expected failures. The command line prints their message and no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Self


class DcfError(Exception):
    """A failure whose message names the cause and the cure."""

    exit_status = 1


class InputError(DcfError):
    """Bad input, found before anything was spent."""

    exit_status = 2


class RunStopped(DcfError):
    """The run stopped with work left. Running it again resumes it."""

    def adding(self, advice: str) -> Self:
        self.args = (f"{self}\n{advice}",)
        return self


class RunInterrupted(RunStopped):
    exit_status = 130


class CapReached(RunStopped):
    """`cap` names the option, and `higher` is a value under which the run can go on."""

    def __init__(self, message: str, cap: str = "", needed: float = 0) -> None:
        # The defaults let it be unpickled, as when a worker process raises it.
        super().__init__(message)
        self.cap, self.higher = cap, float(f"{2 * needed:.2g}")


class Hangup(KeyboardInterrupt):
    """The terminal closed. That stops a run as Ctrl-C does, but never abandons calls in flight."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them."""
    by_folded = {name.casefold(): name for name in known}
    if close := get_close_matches(word[:100].casefold(), by_folded, n=1, cutoff=0.7):
        return f"Did you mean '{by_folded[close[0]]}'?"
    if not by_folded:
        return "None is defined."
    return f"Choose from: {', '.join(list(by_folded.values())[:30])}."
