"""Each item's untouched folder and check files, found and hashed before any call."""

import os
import stat
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dcf.files.digest import Listing, digest, listing, tree_digest
from dcf.process.command import digests_of

MAX_ENTRIES = 200_000


@dataclass(frozen=True)
class Tree:
    """A folder, or one file, as it was when the protocol was read."""

    path: Path
    entries: Listing
    sha256: str


@dataclass(frozen=True)
class Site:
    """One item's files."""

    start: Tree
    check_files: Tree | None

    def listings(self, is_check: bool) -> list[Listing]:
        """What a process finds in its folder, but for the agent's change."""
        if is_check and self.check_files:
            return [self.start.entries, self.check_files.entries]
        return [self.start.entries]


@dataclass(frozen=True)
class Sites:
    """The folders of a study's items, and how work in them is checked."""

    by_item: Mapping[str, Site]
    study: Path
    """The protocol's folder."""
    items_file: Path
    check: Sequence[str]
    """The check's command, if there is one."""
    check_code: Sequence[Path]
    """The files beside the protocol that the check's command names."""
    sandbox: bool

    @property
    def start_digest(self) -> str:
        return digest([site.start.sha256 for site in self.by_item.values()])

    @property
    def check_digest(self) -> str | None:
        if not self.check:
            return None
        trees = [site.check_files.sha256 for site in self.by_item.values() if site.check_files]
        return digest([trees, digests_of(self.check_code, self.study)])


class SiteFinder:
    """Lists each folder once, and raises ValueError for one that an agent cannot be given."""

    def __init__(self, study: Path, items_file: Path) -> None:
        self._study = study
        self._items_file = items_file.resolve()
        self._trees: dict[Path, Tree] = {}

    def site(self, workspace: str, check_files: str | None) -> Site:
        """The site whose paths start at the protocol's folder."""
        start = (self._study / workspace).resolve()
        files = None if check_files is None else (self._study / check_files).resolve()
        if not start.is_dir():
            raise ValueError(f"the workspace {start} is no folder.")
        if (start / ".git").is_file():
            raise ValueError(
                f"the workspace {start} is a git worktree or submodule, whose history no copy "
                "would have to itself. Use `git clone`."
            )
        if files and not files.exists():
            raise ValueError(f"the check's files, {files}, do not exist.")
        for what, path in (("the items' file", self._items_file), ("the check's files", files)):
            if path and path.is_relative_to(start):
                raise ValueError(
                    f"the workspace {start} holds {what}, which the agent must not have."
                )
        return Site(self._tree(start), self._tree(files) if files else None)

    def _tree(self, path: Path) -> Tree:
        if path in self._trees:
            return self._trees[path]
        if len(entries := listing(path)) > MAX_ENTRIES:
            raise ValueError(f"{path} is past the limit of {MAX_ENTRIES:,} files.")
        for name, status in entries.items():
            if stat.S_ISLNK(status.st_mode) and self._is_lost_in_a_copy(path / name, path):
                raise ValueError(f"{path / name} links out of its folder. Put a copy in its place.")
        self._trees[path] = Tree(path, entries, tree_digest(path, entries))
        return self._trees[path]

    def _is_lost_in_a_copy(self, link: Path, top: Path) -> bool:
        # A link to the system, such as a venv's Python, still works. The study may be hidden.
        end = Path(os.path.normpath(link.parent / link.readlink()))
        is_near = not link.readlink().is_absolute() or end.is_relative_to(self._study.resolve())
        return is_near and link.exists() and not end.is_relative_to(top)
