"""Work in a folder, as values: where it starts, what an agent changed, and how it is checked."""

import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from dcf.files.digest import digest
from dcf.files.spec import Frozen
from dcf.files.tree import Listing

WORKSPACES = "dcf:workspaces"
"""The name under which a run offers its `Folders` to scorers, as it does a user's code."""
GIT_INDEX = ".git/index"


class FileState(Frozen):
    kind: Literal["text", "binary", "link", "folder", "deleted"]
    content: str = ""
    """The text, the bytes in base64, or where the link points."""
    mode: int = 0o644
    modified_ns: int = 0
    """Build tools go by it. It is no part of what makes two changes equal."""


class FolderChange(Frozen):
    """What an agent left, against the untouched folder."""

    files: dict[str, FileState] = {}
    diff: str = ""
    """For reading. A long one is cut short."""
    left_out: int = 0
    """How many more files changed than a run stores."""
    origin: str = ""
    """Where any are not stored whole, the call that made them. They last until its unit ends."""
    unstored: str = ""
    """A digest of those files' names, sizes and times."""
    lacked_files: bool = False
    """It went on from an attempt whose unstored files were lost."""
    dropped_links: tuple[str, ...] = ()
    """Those that pointed out of the folder."""

    @property
    def summary(self) -> str:
        """Equal for equal changes alone. Git rewrites its index even when it only looks."""
        files = {n: (s.kind, s.content, s.mode) for n, s in self.files.items() if n != GIT_INDEX}
        if not (files or self.left_out):
            return "no change"
        names = [name for name in files if self.files[name].kind != "folder"] or list(files)
        names.sort(key=lambda name: name.startswith("."))
        count, content = len(names) + self.left_out, digest([files, self.unstored])[:8]
        more = [f"{count - len(names[:3]):,} more"] * (count > len(names[:3]))
        return f"{', '.join([*names[:3], *more])} ({content})"


class CheckResult(Frozen):
    status: int | None
    """The exit status, or None if it ran out of time."""
    output: str = ""
    credit: str | None = None
    """What it wrote to $DCF_SCORE."""
    kept_nothing: bool = False
    """The agent changed files, and `keep` let none of them through."""
    lacked_files: bool = False
    """Files that were too large to store were lost, as the run was stopped before the check."""


@dataclass(frozen=True)
class Tree:
    """A folder, or one file, as it was when the protocol was read."""

    path: Path
    entries: Listing


@dataclass(frozen=True)
class Site:
    """One item's files."""

    start: Tree
    check_files: Tree | None

    def trees(self, is_check: bool) -> list[Tree]:
        """What a process finds in its folder, but for the agent's change."""
        return [self.start, self.check_files] if is_check and self.check_files else [self.start]


@dataclass(frozen=True)
class Sites:
    by_item: Mapping[str, Site]
    study: Path
    """The protocol's folder."""
    items_file: Path
    check: Sequence[str]
    """The check's command, if there is one."""
    check_code: Sequence[Path]
    """The files beside the protocol that the check's command names."""
    sandbox: bool


class Folders(typing.Protocol):
    async def check(
        self,
        item: str,
        change: FolderChange,
        reply: str,
        command: Sequence[str],
        keep: Sequence[str],
        timeout: float,
    ) -> CheckResult: ...
