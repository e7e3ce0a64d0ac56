"""Remarks for the user: notices on a result, and lines on standard error."""

import os
import sys
from dataclasses import dataclass, replace
from typing import Literal

from dcf.files.text import harmless
from dcf.secrets import scrubbed_error

Level = Literal["note", "warning", "caveat", "blocker"]
"""A note needs no action. A warning may bend a result, and a caveat qualifies one verdict. A
blocker is a warning under which no `--require` is met."""


@dataclass(frozen=True)
class Notice:
    """One remark on a result. Programs go by its code, and never by its text."""

    code: str
    level: Level
    text: str
    scope: str | None = None
    """The name of the contrast that it concerns, or None for the whole result."""

    def as_caveat(self, contrast: str) -> "Notice":
        """The same remark, to stand beside the verdict on this contrast."""
        return replace(self, level="caveat", scope=contrast)


def warn(text: str) -> None:
    tell(f"Warning: {text}")


def tell(message: str) -> None:
    """Write a line to standard error, without keys or control characters."""
    try:
        print(harmless(scrubbed_error(message)), file=sys.stderr, flush=True)
    except OSError:
        # The reader is gone, as `tee` is after Ctrl-C, and paid calls are still to be kept.
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), sys.stderr.fileno())
