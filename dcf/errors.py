"""Expected failures. The command line prints their message and no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class DcfError(Exception):
    """A failure whose message names the cause and the cure."""

    exit_status = 1


class InputError(DcfError):
    """Bad input, found before anything was spent."""

    exit_status = 2


class RunStopped(DcfError):
    """The run stopped with work left. Running it again resumes it."""


class RunInterrupted(RunStopped):
    exit_status = 130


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
