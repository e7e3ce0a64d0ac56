"""What a run stores of work in a folder: the agent's change, and the check's result."""

from typing import Literal

from dcf.files.digest import digest
from dcf.files.spec import Frozen

GIT_INDEX = ".git/index"


class FileState(Frozen):
    kind: Literal["text", "binary", "link", "folder", "deleted"]
    content: str = ""
    """The text, the bytes in base64, or where the link points."""
    mode: int = 0o644
    modified_ns: int = 0
    """The time of its last change, which build tools go by. Equal changes may differ in it."""


class FolderChange(Frozen):
    """What an agent left, against the untouched folder."""

    files: dict[str, FileState] = {}
    diff: str = ""
    """The change as people read it. A long one is cut short."""
    left_out: int = 0
    """How many more files changed than a run stores."""
    origin: str = ""
    """The call that made the files that are not stored whole. They last until its unit ends."""
    unstored: str = ""
    """A digest of those files' names, sizes and times."""
    lacked_files: bool = False
    """The agent went on from an attempt whose unstored files were lost."""

    @property
    def summary(self) -> str:
        """A short text that two changes share only if they are equal."""
        # Git rewrites its index even when it only looks.
        files = {n: (s.kind, s.content, s.mode) for n, s in self.files.items() if n != GIT_INDEX}
        if not (files or self.left_out):
            return "no change"
        names = [name for name in files if self.files[name].kind != "folder"] or list(files)
        shown = sorted(names, key=lambda name: name.startswith("."))[:3]
        if others := len(names) + self.left_out - len(shown):
            shown.append(f"{others:,} more")
        return f"{', '.join(shown)} ({digest([files, self.unstored])[:8]})"


class CheckResult(Frozen):
    status: int | None
    """The exit status, or None if it ran out of time."""
    output: str = ""
    credit: str | None = None
    """What it wrote to $DCF_SCORE."""
    failed_tests: str | None = None
    """Why its tests make it a fail. It is empty for a pass, and None if no tests are listed."""
    passes_untouched: bool = False
    uncounted_failures: int = 0
    """How many tests fail on the solution too."""
    undone: tuple[str, ...] = ()
    """The check's scripts and the project's files that the agent changed, and were restored."""
    kept_nothing: bool = False
    """The agent changed files, and `keep` let none of them through."""
    lacked_files: bool = False
    """Files that were too large to store were lost, as the run was stopped before the check."""

    @property
    def has_passed(self) -> bool:
        if self.status is None or self.failed_tests is None:
            return self.status == 0
        return not self.failed_tests
