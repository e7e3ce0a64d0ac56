"""Tasks that are commits of a repository. Nothing here writes to that repository."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Self

from dcf.errors import InputError
from dcf.files.digest import CACHES, digest, listing, tree_digest
from dcf.secrets import is_env_file
from dcf.workspace.history import git, git_lines
from dcf.workspace.variants import PROSE

PACKAGES = "node_modules"
_LINK, _PROGRAM = "120000", "100755"
_SOME_TIME_AGO = 1_600_000_000
"""Every file's time, so that a listing is the same in each run."""
_BLOBS_AT_A_TIME = 2000
_NEVER_COPIED = re.compile(
    r"(?:.*/)?(?:\.(?:claude|codex|agents|opencode|cursor|gemini|aider|mcp|git|tox|nox)\b[^/]*"
    r"|(?:CLAUDE|AGENTS|GEMINI)\b[^/]*\.md|opencode\.jsonc?|\.?venv|\.env\w*|\.[\w-]*cache"
    r"|__pycache__|build|dist|target|out|lib|esm|cjs|coverage|htmlcov"
    r"|[^/]*\.(?:py[cod]|so|dll|dylib|[oa]|class|jar|wasm|node|map|whl|tgz|min\.js))(?:/.*)?"
)
_COMPILED_FROM = {".js": (".ts", ".tsx", ".jsx", ".coffee"), ".c": (".pyx",), ".cpp": (".pyx",)}


@dataclass(frozen=True)
class Commit:
    """A task whose untouched folder is a commit's parent, and whose solution is the commit."""

    path: Path
    """The user's checkout."""
    parent: str
    solution: str
    ignored: tuple[str, ...] = ()
    """The files and folders that git ignores, and that are taken from the checkout."""

    @classmethod
    def named(cls, checkout: Path, name: str, ignored: Sequence[str] = ()) -> Self:
        """Raises ValueError for a commit that cannot be a task."""
        if not (checkout / ".git").exists():
            raise ValueError(f"with `commit`, the workspace {checkout} must be a repository's top.")
        asked = ("rev-list", "--parents", "-1", "--end-of-options", name, "--")
        found = "".join(git_lines(checkout, *asked)).split()
        if len(found) < 2:
            raise ValueError(
                f"{checkout} has no commit '{name:.80}' with a parent. If the clone is shallow, "
                "run `git fetch --unshallow`."
            )
        for each in ignored:
            if not (checkout / each).exists() or not may_be_copied(checkout, each):
                raise ValueError(
                    f"the ignored file {checkout / each} is missing, or is never copied."
                )
        return cls(checkout, found[1], found[0], tuple(each.strip("/") for each in ignored))

    @cached_property
    def sha256(self) -> str:
        return digest([self.parent, [_ignored_digest(self.path, name) for name in self.ignored]])

    @property
    def package_folders(self) -> list[Path]:
        return [self.path / name for name in self.ignored if Path(name).name == PACKAGES]

    def __contains__(self, name: object) -> bool:
        return any(git_lines(self.path, "ls-tree", each, "--", str(name)) for each in self.both)

    @property
    def both(self) -> tuple[str, str]:
        return self.parent, self.solution

    def content(self, name: str) -> bytes:
        """What a file holds in the untouched folder, or nothing."""
        return git(self.path, "cat-file", "blob", f"{self.parent}:{name}", may_fail=True)

    def prose(self, sought: Collection[str], left_out: Collection[str]) -> str:
        """The lines of the untouched folder's prose that hold any of these."""
        files = [*(f"*{each}" for each in PROSE), *(f":(exclude,literal){n}" for n in left_out)]
        asked, given = ("grep", "-IhF", "-f", "-", self.parent, "--"), "\n".join(sought).encode()
        return git(self.path, *asked, *files, given=given, may_fail=True).decode(errors="replace")


def may_be_copied(checkout: Path, name: str) -> bool:
    """Whether an ignored path is none of a key, an agent's settings and compiled source."""
    path = checkout / name
    sources = (path.with_suffix(suffix) for suffix in _COMPILED_FROM.get(path.suffix, ()))
    is_outside = not path.parent.resolve().is_relative_to(checkout) or path.name == ".."
    is_refused = _NEVER_COPIED.fullmatch(name.rstrip("/")) or is_env_file(path.name) or is_outside
    return not (is_refused or any(map(Path.exists, sources)) or (path / "pyvenv.cfg").exists())


def _ignored_digest(checkout: Path, name: str) -> list[str]:
    path = checkout / name
    if path.name == PACKAGES:
        return [name]  # Installed packages are no more hashed here than those of a venv are.
    return [name, tree_digest(path, listing(path))]


class Blobs:
    """The files of a repository's commits. Each version is on disk once, however many hold it."""

    def __init__(self, checkout: Path, folder: Path, is_read_only: bool) -> None:
        """Only a checkout that agents cannot write to is linked into their folders."""
        self.folder = folder
        self._checkout, self._is_read_only = checkout, is_read_only
        self._written: set[str] = set()
        self.ignored = cache(self._ignored)
        folder.mkdir()

    def sources(self, commit: str) -> dict[str, str]:
        """Where each entry of the commit is, with a folder before what it holds."""
        sources, missing = {}, {}
        listed = os.fsdecode(git(self._checkout, "ls-tree", "-r", "-t", "-z", commit))
        for line in listed.split("\0")[:-1]:
            facts, _, name = line.partition("\t")
            if "cache" in name and not CACHES.isdisjoint(name.split("/")):
                continue
            mode, kind, blob = facts.split()
            sources[name] = f"{self.folder}/{mode}-{blob}" if kind == "blob" else str(self.folder)
            if kind == "blob" and sources[name] not in self._written:
                missing[sources[name]] = mode, blob
        paths = list(missing)
        for start in range(0, len(paths), _BLOBS_AT_A_TIME):
            self._write({path: missing[path] for path in paths[start : start + _BLOBS_AT_A_TIME]})
        return sources

    def _write(self, wanted: dict[str, tuple[str, str]]) -> None:
        asked = "".join(f"{blob}\n" for _, blob in wanted.values()).encode()
        stream, start = git(self._checkout, "cat-file", "--batch", given=asked), 0
        for path, (mode, _) in wanted.items():
            header = stream[start : (start := stream.index(b"\n", start) + 1)].split()
            if header[-1] == b"missing":
                raise InputError(
                    f"{self._checkout} lacks files of its earlier commits. Clone it whole."
                )
            content = stream[start : (start := start + int(header[2]) + 1) - 1]
            if mode == _LINK:
                Path(path).symlink_to(os.fsdecode(content))
            else:
                Path(path).write_bytes(content)
                Path(path).chmod(0o755 if mode == _PROGRAM else 0o644)
                os.utime(path, (_SOME_TIME_AGO, _SOME_TIME_AGO))
            self._written.add(path)

    def _ignored(self, name: str) -> dict[str, str]:
        """Where each entry of an ignored path is."""
        path = self._checkout / name
        is_packages = path.name == PACKAGES
        if is_packages and self._is_read_only:
            return dict(self._packages(name))
        if not path.is_dir():
            return {name: str(path.resolve())}
        inside = (f"{name}/{each}" for each in listing(path))
        names = (each for each in inside if is_packages or may_be_copied(self._checkout, each))
        return {name: str(path.resolve())} | {each: str(self._checkout / each) for each in names}

    def _packages(self, name: str) -> Iterator[tuple[str, str]]:
        """A link to each installed package, in a folder in which tools can keep their caches."""
        yield name, str(self.folder)
        for path in sorted((self._checkout / name).iterdir()):
            inner = f"{name}/{path.name}"
            if path.name.startswith("@") and not path.is_symlink():
                yield from self._packages(inner)
            elif not path.name.startswith(".") or path.name in (".bin", ".pnpm"):
                link = self.folder / digest(inner)
                # A package of the repository's own is linked by a relative path, and stays so.
                link.symlink_to(path.readlink() if path.is_symlink() else path)
                yield inner, str(link)
