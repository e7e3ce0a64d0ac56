"""A fresh folder for each run of an agent, and for each check."""

import asyncio
import os
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Container, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from dcf.errors import InputError
from dcf.files.digest import Listing
from dcf.process import janitor
from dcf.process.command import located, module_files, with_imports
from dcf.process.running import Launch, not_started
from dcf.process.scratch import Scratch
from dcf.process.variables import environment, is_own_setup
from dcf.secrets import Vault
from dcf.workspace import sandbox
from dcf.workspace.changes import change_in, put, refresh
from dcf.workspace.commits import Commit
from dcf.workspace.installed import import_roots
from dcf.workspace.sites import Sites, Tree
from dcf.workspace.starts import Starts
from dcf.workspace.values import FileState, FolderChange

_WORTH_KEEPING = 500
"""A copy with more entries is cleaned and used again, which is faster than making a new one."""


@dataclass(frozen=True)
class Workspace:
    item: str
    room: Path
    start: Tree
    copied: Listing
    """The untouched copy, before any change was laid on it."""
    changed: Sequence[str]
    lacks_files: bool
    solved: Container[str] = ()
    """For a check, the files of the solution."""

    @property
    def folder(self) -> Path:
        return self.room / "work"


class Workspaces:
    """A run's workspaces. All those of one unit have the same path."""

    def __init__(
        self,
        sites: Sites,
        run_folder: Path,
        scratch: Scratch,
        vault: Vault,
        check_halt: Callable[[], None],
    ) -> None:
        folders = (site.start for site in sites.by_item.values() if isinstance(site.start, Tree))
        if any(run_folder.resolve().is_relative_to(each.path) for each in folders):
            raise InputError(f"{run_folder} is inside a workspace. Give another --out.")
        self.sites = sites
        self.scratch = scratch
        self.check_halt = check_halt
        self._vault = vault
        self._sandbox = sandbox.Sandbox(sites, run_folder, scratch.root) if sites.sandbox else None
        self._left_out: dict[str, tuple[Path, list[str]]] = {}
        self._origins: dict[str, set[str]] = defaultdict(set)
        self._starts = Starts(sites, self._new_path)
        self._used: list[tuple[Path, Workspace]] = []
        self._numbers = count()

    @asynccontextmanager
    async def fresh(
        self,
        unit: str,
        item: str,
        change: FolderChange,
        wanted: Callable[[str], bool] = bool,
        condition: str | None = None,
    ) -> AsyncIterator[Workspace]:
        """A copy of the item's folder, with the files of the change that are wanted.

        Only an agent has a `condition`, whose files the copy then holds.
        """
        if self._sandbox:
            entered = self.scratch.room(str(next(self._numbers)))
        else:
            entered = self.scratch.common_room(f"{unit} {self.sites.by_item[item].start.sha256}")
        async with entered as room:
            self.check_halt()
            start = await self.start(item, condition)
            used = self._take_a_used_copy(start, room / "work")
            workspace = await asyncio.to_thread(
                self._filled, room, item, start, used, change, wanted
            )
            yield workspace
            folder = workspace.folder
            if len(start.entries) > _WORTH_KEEPING and folder.is_dir() and not folder.is_symlink():
                folder.chmod(room.stat().st_mode)
                self._used.append((folder.rename(self._new_path()), workspace))

    async def start(self, item: str, condition: str | None = None) -> Tree:
        return await asyncio.to_thread(self._starts.tree, item, condition)

    async def solution(self, item: str) -> dict[str, Path | None]:
        return await asyncio.to_thread(self._starts.solution, item)

    async def change(self, workspace: Workspace, unit: str, origin: str) -> FolderChange:
        """What the agent changed. `origin` names its call, under which large files are kept."""

        def find() -> tuple[FolderChange, list[str]]:
            if folder.is_symlink() or not folder.is_dir():  # The agent removed it.
                folder.unlink(missing_ok=True)
                folder.mkdir()
            try:
                return change_in(
                    folder, workspace.start, workspace.copied, self._vault, self.sites.varied
                )
            except PermissionError:
                janitor.open_up(folder)
                return change_in(
                    folder, workspace.start, workspace.copied, self._vault, self.sites.varied
                )

        folder = workspace.folder
        change, left_out = await asyncio.to_thread(find)
        if left_out:
            self._left_out[origin] = folder.rename(self._new_path()), left_out
            self._origins[unit].add(origin)
        found = {"lacked_files": workspace.lacks_files, "origin": origin if left_out else ""}
        return change.model_copy(update=found)

    def has_lost(self, change: FolderChange | None) -> bool:
        """Whether the change had files that were not stored, and were lost when the run stopped."""
        return bool(change and change.origin and change.origin not in self._left_out)

    async def release(self, unit: str) -> None:
        """Remove the unstored files of a unit whose episodes have all ended."""
        for origin in self._origins.pop(unit, ()):
            await asyncio.to_thread(janitor.remove, self._left_out.pop(origin)[0])

    def launch(
        self, workspace: Workspace, launch: Launch, code: Sequence[Path], is_check: bool = False
    ) -> Launch:
        """The launch, moved into the workspace. It needs `code`, which is beside the protocol."""
        site, room = self.sites.by_item[workspace.item], workspace.room
        # Against the untouched files, or an agent could put its own in place of the check.
        trees = [workspace.start, *([*site.trees, workspace.solved] if is_check else [])]
        words = located(launch.words, launch.folder, trees)
        work = sandbox.WORKSPACE if self._sandbox else workspace.folder
        temporary = sandbox.TEMPORARY if self._sandbox else room / "tmp"
        variables = environment(launch.allowed, temporary) | launch.variables
        variables |= {"DCF_WORKSPACE": str(work), "PWD": str(work), "TMPDIR": str(temporary)}
        paths = []
        if isinstance(site.start, Commit):
            # These come before an editable install, which leads to the user's checkout.
            paths = [str(work / root) for root in import_roots(site.start.path)]
            code = [*code, *site.start.package_folders]
        if "-m" in words and module_files(words[words.index("-m") + 1 :][:1], launch.folder):
            paths.append(str(launch.folder))
        if paths:
            variables["PYTHONPATH"] = os.pathsep.join(
                filter(None, [*paths, variables.get("PYTHONPATH")])
            )
        if self._sandbox:
            shows_home = any(map(is_own_setup, launch.allowed))
            around = self._sandbox.around(room, Path(words[0]), with_imports(code), shows_home)
            words = [*around, *launch.first, *words]
        # The next episode of the unit gets this path, where no stray process may go on writing.
        mark = None if self._sandbox else f"DCF_WORKSPACE={work}"
        return replace(launch, words=words, folder=workspace.folder, variables=variables, mark=mark)

    def check_started(self, launch: Launch, status: int | None, errors: str) -> None:
        """Raise NotStarted if the program did not start. In the sandbox that looks like a fail."""
        if self._sandbox and status == 1 and re.fullmatch(r"bwrap: .*", errors):
            raise not_started(launch, errors)

    def _new_path(self) -> Path:
        return self.scratch.root / f"kept-{next(self._numbers)}"

    def _take_a_used_copy(self, start: Tree, folder: Path) -> Workspace | None:
        """Move the used copy that is most like the tree to the folder, and say what it was."""
        if not self._used or len(start.entries) <= _WORTH_KEEPING:
            return None
        self._used.sort(key=lambda each: each[1].start.sha256 == start.sha256)
        path, workspace = self._used.pop()
        folder.rmdir()
        path.rename(folder)
        return workspace

    def _filled(
        self,
        room: Path,
        item: str,
        start: Tree,
        used: Workspace | None,
        change: FolderChange,
        wanted: Callable[[str], bool],
    ) -> Workspace:
        folder = room / "work"
        copied = refresh(start, folder, used.start if used else None, used.copied if used else {})
        kept, names = self._left_out.get(change.origin, (room, []))
        states: dict[str, FileState | Path] = {
            name: state.model_copy(update={"content": self._vault.restored(state.content)})
            for name, state in change.files.items()
        }
        states |= {name: kept / name for name in names}
        changed = sorted(filter(wanted, states))
        for name in changed:
            put(folder, name, states[name])
        lacks_files = change.lacked_files or bool(change.origin and not names)
        return Workspace(item, room, start, copied, changed=changed, lacks_files=lacks_files)
