"""Each item's untouched folder, check files and solution, found and hashed before any call."""

import filecmp
import os
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from dcf.files.digest import Listing, digest, listing, tree_digest
from dcf.process.command import digests_of
from dcf.secrets import is_env_file
from dcf.workspace.commits import Commit
from dcf.workspace.variants import PROSE, Variant, is_under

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
    elsewhere: Mapping[str, str] = field(default_factory=dict)
    """The source of each entry that is not in the folder, such as a file of git's, made anew."""

    @cached_property
    def top(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    def source(self, name: str) -> str:
        return self.elsewhere.get(name) or f"{self.top}/{name}"

    def having(self, entries: Listing, sources: Mapping[str, str]) -> Self:
        return replace(
            self, entries=self.entries | entries, elsewhere={**self.elsewhere, **sources}
        )

    def without(self, names: Collection[str]) -> Self:
        gone = set(names)
        return replace(self, entries={n: s for n, s in self.entries.items() if n not in gone})

    @property
    def files(self) -> list[str]:
        """Its files and links, without git's."""
        entries = self.entries.items()
        return [
            name for name, status in entries if not (stat.S_ISDIR(status.st_mode) or is_gits(name))
        ]

    def __contains__(self, name: object) -> bool:
        return name in self.entries

    def content(self, name: str) -> bytes:
        """What a file holds, or nothing."""
        path = Path(self.source(name))
        return path.read_bytes() if name in self.entries and path.is_file() else b""

    def prose(self, sought: Collection[str], left_out: Collection[str]) -> str:
        """Those of these that stand in its prose."""
        names = (n for n in self.entries if n.endswith(PROSE) and not is_under(n, left_out))
        texts = (self.content(name).decode(errors="replace") for name in names)
        return "\n".join({each for text in texts for each in sought if each in text})


@dataclass(frozen=True)
class Site:
    """One item's files."""

    start: Tree | Commit
    check_files: Tree | None
    solution: Tree | None
    """A folder to lay over the untouched one, or a patch."""

    @property
    def trees(self) -> list[Tree]:
        return [
            each for each in (self.start, self.check_files, self.solution) if isinstance(each, Tree)
        ]

    @property
    def has_solution(self) -> bool:
        return bool(self.solution) or isinstance(self.start, Commit)

    @property
    def digests(self) -> list[str]:
        own = [self.start.sha256, self.start.solution] if isinstance(self.start, Commit) else []
        return [*own, *(tree.sha256 for tree in self.trees)]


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
    network: bool = True
    variants: Mapping[str, Variant] = field(default_factory=dict)
    """By condition, the files that it adds or removes."""
    outcome_checks: Sequence[Sequence[str]] = ()

    @property
    def checks(self) -> list[Sequence[str]]:
        return list(filter(None, (self.check, *self.outcome_checks)))

    @cached_property
    def added_sources(self) -> set[Path]:
        return {path for variant in self.variants.values() for path in variant.added.values()}

    @cached_property
    def sources_inside(self) -> tuple[str, ...]:
        """The sources of added files that lie in a workspace, where all would get them."""
        tops = {site.start.path for site in self.by_item.values()}
        inside = {
            p.relative_to(top) for p in self.added_sources for top in tops.intersection(p.parents)
        }
        added = {name for variant in self.variants.values() for name in variant.added}
        return tuple(sorted({path.as_posix() for path in inside} - added))

    @cached_property
    def varied(self) -> tuple[str, ...]:
        """The paths that are not the same under every condition. No change or commit holds them."""
        own = (path for variant in self.variants.values() for path in variant.paths)
        return tuple(dict.fromkeys([*own, *self.sources_inside]))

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
        if not self.checks:
            return None
        trees = [each for site in self.by_item.values() for each in site.digests[1:]]
        return digest([trees, self.code_digest])


def without_committed(code: Sequence[Path], by_item: Mapping[str, Site]) -> list[Path]:
    """A file that the commits hold is each task's own. The checkout's is from after the fixes."""
    start = next(iter(by_item.values())).start
    if not isinstance(start, Commit):
        return list(code)
    inside = (path for path in code if path.resolve().is_relative_to(start.path))
    committed = {path for path in inside if path.resolve().relative_to(start.path) in start}
    return [path for path in code if path not in committed]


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
        laid, answer = (self._tree(path) if path else None for path in (files, solved))
        return Site(_without_hidden_answers(self._tree(start), answer), laid, answer)

    def site_of_commit(
        self, workspace: str, check_files: str | None, commit: str, ignored: Sequence[str]
    ) -> Site:
        start = Commit.named((self._study / workspace).resolve(), commit, ignored)
        laid = self._tree((self._study / check_files).resolve()) if check_files else None
        return Site(start, laid, None)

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


def _without_hidden_answers(start: Tree, solution: Tree | None) -> Tree:
    """The untouched folder, without hidden copies of the solution, such as .meta/example.py."""
    if not solution:
        return start

    def are_equal(answer: str, name: str) -> bool:
        paths = solution.source(answer), start.source(name)
        return all(map(os.path.isfile, paths)) and filecmp.cmp(*paths, shallow=False)

    answers = [n for n, s in solution.entries.items() if s.st_size and not are_equal(n, n)]
    hidden = (name for name in start.entries if name.startswith(".") and "/" in name)
    return start.without([n for n in hidden if any(are_equal(answer, n) for answer in answers)])
