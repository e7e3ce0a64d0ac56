"""Each item's untouched folder, check files and solution, found and hashed before any call."""

import filecmp
import os
import stat
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from dcf.files.digest import Listing, digest, listing, tree_digest
from dcf.process.command import digests_of
from dcf.secrets import is_env_file

MAX_ENTRIES = 200_000


def is_gits(name: str) -> bool:
    return ".git" in name and ".git" in name.split("/")


@dataclass(frozen=True)
class Tree:
    """A folder, or one file, as it was when the protocol was read. It lists no file of git's."""

    path: Path
    entries: Listing
    sha256: str
    repositories: tuple[str, ...]
    """The folders in it that have a .git."""
    history: Path | None = None
    """Where git's files are, once they have been made anew and added to the entries."""

    @cached_property
    def top(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    def source(self, name: str) -> str:
        return f"{self.history if is_gits(name) else self.top}/{name}"


@dataclass(frozen=True)
class Site:
    """One item's files."""

    start: Tree
    check_files: Tree | None
    solution: Tree | None
    """A folder to lay over the untouched one, or a patch."""

    @property
    def trees(self) -> list[Tree]:
        return [tree for tree in (self.start, self.check_files, self.solution) if tree]

    @property
    def digests(self) -> list[str]:
        return [tree.sha256 for tree in self.trees]

    @property
    def files(self) -> list[str]:
        """The files that a check finds in the untouched folder."""
        entries = self.start.entries | (self.check_files.entries if self.check_files else {})
        return [name for name, status in entries.items() if not stat.S_ISDIR(status.st_mode)]

    def listings(self, is_check: bool) -> list[Container[str]]:
        """The names that a process may find in its folder, as far as they are known."""
        return [tree.entries for tree in (self.trees if is_check else [self.start])]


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
    proves: bool
    homes: Sequence[Path]
    """The folders under which the templates look, which may hold tasks that are not played."""

    @cached_property
    def code_digest(self) -> dict[str, str]:
        return digests_of(self.check_code, self.study)

    def env_files(self) -> Iterator[Path]:
        trees = {tree.path: tree for site in self.by_item.values() for tree in site.trees}
        for tree in trees.values():
            yield from (Path(tree.source(name)) for name in filter(is_env_file, tree.entries))

    @property
    def start_digest(self) -> str:
        return digest([site.start.sha256 for site in self.by_item.values()])

    @property
    def check_digest(self) -> str | None:
        if not self.check:
            return None
        trees = [each for site in self.by_item.values() for each in site.digests[1:]]
        return digest([trees, self.code_digest])


class SiteFinder:
    """Lists each folder once, and raises ValueError for one that an agent cannot be given."""

    def __init__(self, study: Path, items_file: Path) -> None:
        self._study = study
        self._items_file = items_file.resolve()
        self._trees: dict[Path, Tree] = {}

    def site(self, workspace: str, check_files: str | None, solution: str | None) -> Site:
        """The site whose paths start at the protocol's folder."""
        start = (self._study / workspace).resolve()
        files, solved = (
            None if name is None else (self._study / name).resolve()
            for name in (check_files, solution)
        )
        if not start.is_dir():
            raise ValueError(f"the workspace {start} is no folder.")
        secret = {"the items' file": self._items_file, "the check's files": files}
        for what, path in (secret | {"the solution": solved}).items():
            if path and not path.exists():
                raise ValueError(f"{path}, which is to be {what}, does not exist.")
            if path and path.is_relative_to(start):
                raise ValueError(
                    f"the workspace {start} holds {what}, which the agent must not have."
                )
        site = Site(self._tree(start), *(self._tree(p) if p else None for p in (files, solved)))
        return replace(site, start=_without_hidden_answers(site))

    def _tree(self, path: Path) -> Tree:
        if path in self._trees:
            return self._trees[path]
        listed = listing(path)
        entries = {name: status for name, status in listed.items() if not is_gits(name)}
        if len(entries) > MAX_ENTRIES:
            raise ValueError(f"{path} is past the limit of {MAX_ENTRIES:,} files.")
        for name, status in entries.items():
            if stat.S_ISLNK(status.st_mode) and self._is_lost_in_a_copy(path / name, path):
                raise ValueError(f"{path / name} links out of its folder. Put a copy in its place.")
        repositories = tuple(str(Path(n).parent) for n in listed if f"/{n}".endswith("/.git"))
        self._trees[path] = Tree(path, entries, tree_digest(path, listed), repositories)
        return self._trees[path]

    def _is_lost_in_a_copy(self, link: Path, top: Path) -> bool:
        # A link to the system, such as a venv's Python, still works. The study may be hidden.
        end = Path(os.path.normpath(link.parent / link.readlink()))
        is_near = not link.readlink().is_absolute() or end.is_relative_to(self._study.resolve())
        return is_near and link.exists() and not end.is_relative_to(top)


def _without_hidden_answers(site: Site) -> Tree:
    """The untouched folder, without hidden copies of the solution, such as .meta/example.py."""
    start, solution = site.start, site.solution
    if not solution:
        return start

    def are_equal(answer: str, name: str) -> bool:
        paths = solution.source(answer), start.source(name)
        return all(map(os.path.isfile, paths)) and filecmp.cmp(*paths, shallow=False)

    answers = [n for n, s in solution.entries.items() if s.st_size and not are_equal(n, n)]
    hidden = (name for name in start.entries if name.startswith(".") and "/" in name)
    copies = {name for name in hidden if any(are_equal(answer, name) for answer in answers)}
    return replace(start, entries={n: s for n, s in start.entries.items() if n not in copies})
