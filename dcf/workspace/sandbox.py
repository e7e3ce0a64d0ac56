"""The sandbox: bubblewrap's arguments for one process that works in a folder."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from dcf.errors import InputError
from dcf.workspace.commits import Commit
from dcf.workspace.history import other_copies, storage_of
from dcf.workspace.installed import installed_copies
from dcf.workspace.sites import Sites

WORKSPACE, TEMPORARY = Path("/workspace"), Path("/tmp")
_OF_ITS_OWN = ("dev", "proc", "run", "tmp", "workspace")
_APART = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
_MOST_HIDDEN_SINGLY = 100
"""Each hidden path is a mount, so past this many tasks the folder above them is hidden."""
_TOOL_FOLDERS = (".venv", "venv", "node_modules")
_OWN_SETUP = (
    ".claude", ".claude.json", ".codex", ".agents", ".gemini", ".cursor", ".config/opencode",
    ".local/share/opencode", ".config/mini-swe-agent", ".config/gh", ".ssh", ".aws", ".netrc",
    ".git-credentials",
)  # fmt: skip
"""What is hidden in the user's real home, whose tools stay in reach."""


@cache
def bubblewrap() -> str:
    """The path of bubblewrap. Raises InputError unless it works here."""
    if not (program := shutil.which("bwrap")):
        raise InputError(
            "`sandbox: true` needs bubblewrap, which is for Linux, and `bwrap` was not found. "
            "Install it, as with `apt-get install bubblewrap` or `dnf install bubblewrap`."
        )
    trial = [program, *_APART, "--share-net", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    if (done := subprocess.run(trial, capture_output=True, text=True)).returncode:
        raise InputError(
            f"bubblewrap cannot make a sandbox here: {done.stderr.strip()[:300]}\n"
            "Allow unprivileged user namespaces, or take out `sandbox: true`."
        )
    return program


def is_available() -> bool:
    try:
        return bool(bubblewrap())
    except InputError:
        return False


class Sandbox:
    """Everything is read-only, but for the workspace and /tmp. The study's own files are hidden."""

    def __init__(self, sites: Sites, run_folder: Path, scratch: Path) -> None:
        study, run = sites.study.resolve(), run_folder.resolve()
        trees = [tree for site in sites.by_item.values() for tree in site.trees]
        self._secret = {tree.path for tree in trees} | {sites.items_file.resolve(), scratch}
        # Other runs, and the history of the study's repository, hold the same items.
        self._secret |= {
            *filter(Path.exists, [run]),
            *(each.parent for each in run.parent.glob("*/manifest.json")),
        }
        self._secret |= sites.added_sources
        starts = (site.start for site in sites.by_item.values())
        self._checkouts = {start.path for start in starts if isinstance(start, Commit)}
        above = {top for path in (study, *(tree.path for tree in trees)) for top in path.parents}
        above |= self._checkouts
        self._secret |= {git for top in above if (git := top / ".git").exists()}
        repositories = {*above, *(tree.path / name for tree in trees for name in tree.repositories)}
        worktrees = (each for each in repositories if (each / ".git").is_file())
        storages = {path.resolve() for each in worktrees for path in storage_of(each)}
        self._secret |= storages
        self._holders = {parent for path in self._secret for parent in path.parents}
        # The checkout that a worktree belongs to may be at a later commit.
        around = {*sites.homes, *(path.parent for path in storages if path.name == ".git")}
        around |= {path for each in self._checkouts for path in (each, *other_copies(each))}
        hidden = {
            study,
            *self._secret,
            *self._checkouts,
            *(around - {Path.home(), *Path.home().parents}),
        }
        if len(sites.by_item) > _MOST_HIDDEN_SINGLY:
            hidden |= {tree.path.parent.parent for tree in trees}
        self._hidden = _outermost(path for path in hidden if len(path.parts) > 1)
        self._installed = [path for each in self._checkouts for path in installed_copies(each)]
        self._study, self._has_network = study, sites.network

    def around(
        self, room: Path, program: Path, code: Sequence[Path], shows_home: bool
    ) -> list[str]:
        """The words that go before a command. It needs `code`, which is beside the protocol."""
        arguments = [bubblewrap(), *_APART, "--dev", "/dev", "--proc", "/proc"]
        if self._has_network:
            arguments.append("--share-net")
        for top in Path("/").iterdir():
            if top.is_symlink():
                arguments += ["--symlink", str(top.readlink()), str(top)]
            elif top.name not in _OF_ITS_OWN:
                arguments += ["--ro-bind", str(top), str(top)]
        arguments += ["--bind", str(room / "work"), str(WORKSPACE)]
        arguments += ["--bind", str(room / "tmp"), str(TEMPORARY)]
        setup = [] if shows_home else [(Path.home() / name).resolve() for name in _OWN_SETUP]
        setup = [p for p in setup if p.exists() and not program.resolve().is_relative_to(p)]
        covered = [p for p in _outermost([*self._hidden, *setup]) if p.parts[1] not in _OF_ITS_OWN]
        for path in covered:
            arguments += _covering(path)
        shown = _outermost(filter(self._is_to_be_shown, self._tools(program, code)))
        for path in shown:
            arguments += ["--ro-bind", str(path), str(path)]
        for path in self._installed:
            if not self._is_covered(path) or any(map(path.is_relative_to, shown)):
                arguments += _covering(path)
        for path in (*filter(Path.is_dir, covered), Path("/")):
            arguments += ["--remount-ro", str(path)]
        return [*arguments, "--chdir", str(WORKSPACE), "--"]

    def _tools(self, program: Path, code: Sequence[Path]) -> Iterator[Path]:
        yield from (*code, program, Path(sys.prefix), Path(sys.base_prefix))
        yield from (top / name for top in (self._study, *self._checkouts) for name in _TOOL_FOLDERS)
        yield Path("/etc/resolv.conf").resolve()  # It often leads into /run.
        on_path = (Path(each) for each in os.get_exec_path() if Path(each).is_absolute())
        for folder in (*on_path, program.parent, program.resolve().parent):
            if folder.name in ("bin", ".bin"):
                yield from (folder, folder.parent)

    def _is_covered(self, path: Path) -> bool:
        return path.parts[1:2] in (("tmp",), ("run",)) or any(
            map(path.is_relative_to, self._hidden)
        )

    def _is_to_be_shown(self, path: Path) -> bool:
        real = path.resolve()
        is_secret = real in self._holders or not self._secret.isdisjoint([real, *real.parents])
        # A checkout is at a later commit than its tasks, so only its tools may be seen.
        is_later = real.is_dir() and any(map(real.is_relative_to, self._checkouts))
        is_tool = not set(_TOOL_FOLDERS).isdisjoint(real.parts) or (real / "pyvenv.cfg").exists()
        is_allowed = not is_secret and (is_tool or not is_later)
        return self._is_covered(path) and path.exists() and len(path.parts) > 2 and is_allowed


def _covering(path: Path) -> list[str]:
    return ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]


def _outermost(paths: Iterable[Path]) -> list[Path]:
    given = set(paths)
    return sorted(path for path in given if given.isdisjoint(path.parents))
