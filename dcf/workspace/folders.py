"""A fresh folder for each run of an agent, and for each check."""

import asyncio
import os
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from dcf.errors import InputError
from dcf.files.digest import Listing, listing
from dcf.process import janitor
from dcf.process.command import located, module_files, with_imports
from dcf.process.running import Launch, not_started
from dcf.process.scratch import Scratch
from dcf.process.variables import environment, is_own_setup
from dcf.secrets import Vault
from dcf.workspace import sandbox
from dcf.workspace.changes import change_in, changed_files, lay, put
from dcf.workspace.history import copy_history, git
from dcf.workspace.sites import Site, Sites, Tree, is_gits
from dcf.workspace.values import FileState, FolderChange

T = TypeVar("T")


@dataclass(frozen=True)
class Workspace:
    item: str
    room: Path
    start: Tree
    copied: Listing
    """The untouched copy, before any change was laid on it."""
    changed: Sequence[str]
    lacks_files: bool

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
        if any(run_folder.resolve().is_relative_to(s.start.path) for s in sites.by_item.values()):
            raise InputError(f"{run_folder} is inside a workspace. Give another --out.")
        self.sites = sites
        self.scratch = scratch
        self.check_halt = check_halt
        self._vault = vault
        self._sandbox = sandbox.Sandbox(sites, run_folder, scratch.root) if sites.sandbox else None
        self._left_out: dict[str, tuple[Path, list[str]]] = {}
        self._origins: dict[str, set[str]] = defaultdict(set)
        self._prepared: dict[object, asyncio.Future[Any]] = {}
        self._numbers = count()

    @asynccontextmanager
    async def fresh(
        self, unit: str, item: str, change: FolderChange, wanted: Callable[[str], bool] = bool
    ) -> AsyncIterator[Workspace]:
        """A copy of the item's folder, with the files of the change that are wanted."""
        tree = self.sites.by_item[item].start
        start = await self._once(tree.path, lambda: self._without_its_future(tree))
        if self._sandbox:
            entered = self.scratch.room(str(next(self._numbers)))
        else:
            entered = self.scratch.common_room(f"{unit} {tree.sha256}")
        async with entered as room:
            self.check_halt()
            yield await asyncio.to_thread(self._filled, room, item, start, change, wanted)

    async def solution(self, item: str) -> dict[str, Path | None]:
        """Each file that the item's solution changes, with its source, or None if it is deleted."""
        site = self.sites.by_item[item]
        if not site.solution:
            return {}
        return await self._once((site.start.path, site.solution.path), lambda: self._solved(site))

    async def change(self, workspace: Workspace, unit: str, origin: str) -> FolderChange:
        """What the agent changed. `origin` names its call, under which large files are kept."""

        def find() -> tuple[FolderChange, list[str]]:
            if folder.is_symlink() or not folder.is_dir():  # The agent removed it.
                folder.unlink(missing_ok=True)
                folder.mkdir()
            try:
                return change_in(folder, workspace.start, workspace.copied, self._vault)
            except PermissionError:
                janitor.open_up(folder)
                return change_in(folder, workspace.start, workspace.copied, self._vault)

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
        words = located(launch.words, launch.folder, site.listings(is_check))
        work = sandbox.WORKSPACE if self._sandbox else workspace.folder
        temporary = sandbox.TEMPORARY if self._sandbox else room / "tmp"
        variables = environment(launch.allowed, temporary) | launch.variables
        variables |= {"DCF_WORKSPACE": str(work), "PWD": str(work), "TMPDIR": str(temporary)}
        if "-m" in words and module_files(words[words.index("-m") + 1 :][:1], launch.folder):
            paths = (str(launch.folder), variables.get("PYTHONPATH"))
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        if self._sandbox:
            shows_home = any(map(is_own_setup, launch.allowed))
            around = self._sandbox.around(room, Path(words[0]), with_imports(code), shows_home)
            words = [*around, *words]
        # The next episode of the unit gets this path, where no stray process may go on writing.
        mark = None if self._sandbox else f"DCF_WORKSPACE={work}"
        return replace(launch, words=words, folder=workspace.folder, variables=variables, mark=mark)

    def check_started(self, launch: Launch, status: int | None, errors: str) -> None:
        """Raise NotStarted if the program did not start. In the sandbox that looks like a fail."""
        if self._sandbox and status == 1 and re.fullmatch(r"bwrap: .*", errors):
            raise not_started(launch, errors)

    def _once(self, key: object, make: Callable[[], T]) -> Awaitable[T]:
        if key not in self._prepared:
            self._prepared[key] = asyncio.ensure_future(asyncio.to_thread(make))
        return asyncio.shield(self._prepared[key])

    def _new_path(self) -> Path:
        return self.scratch.root / f"kept-{next(self._numbers)}"

    def _without_its_future(self, tree: Tree) -> Tree:
        """The tree with a repository made anew for each one that it holds."""
        if not tree.repositories:
            return tree
        (history := self._new_path()).mkdir()
        for name in tree.repositories:
            copy_history(tree.path / name, history / name)
        made = {name: status for name, status in listing(history).items() if is_gits(name)}
        return replace(tree, entries=tree.entries | made, history=history)

    def _solved(self, site: Site) -> dict[str, Path | None]:
        assert site.solution
        if site.solution.path.is_dir():
            return changed_files(site.solution.path, site.solution.entries, site.start)
        (folder := self._new_path()).mkdir()
        lay(site.start, folder, is_empty=True)
        # An editor may have changed the patch's line ends, or dropped its last one.
        patch = site.solution.path.read_bytes() + b"\n"
        git(folder, "apply", "--whitespace=nowarn", "--ignore-whitespace", given=patch)
        now = listing(folder)
        files = changed_files(folder, now, site.start)
        for name in now.keys() - files.keys():
            if not (folder / name).is_dir():
                (folder / name).unlink()
        return files | dict.fromkeys(site.start.entries.keys() - now.keys())

    def _filled(
        self,
        room: Path,
        item: str,
        start: Tree,
        change: FolderChange,
        wanted: Callable[[str], bool],
    ) -> Workspace:
        folder = room / "work"
        lay(start, folder, is_empty=True)
        copied = listing(folder)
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
