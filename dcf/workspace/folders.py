"""A fresh folder for each run of an agent, and for each check."""

import asyncio
import os
import re
import site as site_module
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path

from dcf.errors import InputError
from dcf.files.digest import Listing, digest, listing
from dcf.process import janitor
from dcf.process.command import located, module_files, neighbours_imported
from dcf.process.running import Launch, NotStarted, Scratch, not_started, running, without_keys
from dcf.secrets import scrubbed_error
from dcf.workspace import sandbox
from dcf.workspace.changes import change_in, lay, put
from dcf.workspace.sites import Sites
from dcf.workspace.values import CheckResult, FileState, FolderChange

_TICK = 0.1
_CANNOT_RUN = 126  # As a shell has it.


@dataclass(frozen=True)
class Workspace:
    item: str
    room: Path
    copied: Listing
    """The untouched copy, before any change was laid on it."""
    changed: Sequence[str]
    lacks_files: bool


class Workspaces:
    """A run's workspaces. An agent's run and a check each get a fresh one."""

    def __init__(
        self, sites: Sites, run_folder: Path, scratch: Scratch, check_halt: Callable[[], None]
    ) -> None:
        if any(run_folder.resolve().is_relative_to(s.start.path) for s in sites.by_item.values()):
            raise InputError(f"{run_folder} is inside a workspace. Give another --out.")
        self._sites = sites
        self._scratch = scratch
        self._check_halt = check_halt
        self._sandbox = sandbox.Sandbox(sites, run_folder, scratch.root) if sites.sandbox else None
        self._left_out: dict[str, tuple[Path, list[str]]] = {}
        self._origins: dict[str, set[str]] = defaultdict(set)
        # More checks than cores would run out of time through no fault of the agent's.
        self._checking = asyncio.Semaphore(max(2, os.cpu_count() or 1))
        self._numbers = count()

    @asynccontextmanager
    async def fresh(
        self, key: str, item: str, change: FolderChange | None, keep: Sequence[str] = ()
    ) -> AsyncIterator[Workspace]:
        """A copy of the item's folder with the change, or with the part of it that `keep` names."""
        async with self._scratch.room(key) as room:
            yield await asyncio.to_thread(self._filled, room, item, change or FolderChange(), keep)

    async def change(self, workspace: Workspace, unit: str, origin: str) -> FolderChange:
        """What the agent changed. `origin` names its call, under which large files are kept."""

        def find() -> tuple[FolderChange, list[str]]:
            if folder.is_symlink() or not folder.is_dir():  # The agent removed it.
                folder.unlink(missing_ok=True)
                folder.mkdir()
            try:
                return change_in(folder, seen_as, start, workspace.copied)
            except PermissionError:
                janitor.open_up(folder)
                return change_in(folder, seen_as, start, workspace.copied)

        folder, start = workspace.room / "work", self._sites.by_item[workspace.item].start
        seen_as = sandbox.WORKSPACE if self._sandbox else folder
        change, left_out = await asyncio.to_thread(find)
        if left_out:
            kept = self._scratch.root / digest([origin, next(self._numbers)])[:16]
            self._left_out[origin] = folder.rename(kept), left_out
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
        site, room = self._sites.by_item[workspace.item], workspace.room
        # Against the untouched files, or an agent could put its own in place of the check.
        words = located(launch.words, launch.folder, site.listings(is_check))
        work = sandbox.WORKSPACE if self._sandbox else room / "work"
        temporary = sandbox.TEMPORARY if self._sandbox else room / "tmp"
        variables = launch.variables | {
            "DCF_WORKSPACE": str(work),
            "PWD": str(work),
            "TMPDIR": str(temporary),
        }
        if is_check:
            variables["DCF_SCORE"] = str(temporary / "score")
        if "-m" in words and module_files(words[words.index("-m") + 1 :][:1], launch.folder):
            paths = (str(launch.folder), variables.get("PYTHONPATH"))
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        if self._sandbox:
            variables |= {"HOME": str(temporary), "PYTHONUSERBASE": site_module.getuserbase()}
            words = [
                *self._sandbox.around(room, Path(words[0]), _with_imports(tuple(code))),
                *words,
            ]
        return Launch(launch.name, words, room / "work", variables, launch.text)

    async def check(
        self,
        item: str,
        change: FolderChange,
        reply: str,
        command: Sequence[str],
        keep: Sequence[str],
        timeout: float,
    ) -> CheckResult:
        sites, key = self._sites, f"check {next(self._numbers)}"
        variables = without_keys(()) | {"DCF_ITEM": item, "DCF_STUDY": str(sites.study)}
        async with self._checking, self.fresh(key, item, change, keep) as workspace:
            if files := sites.by_item[item].check_files:
                await asyncio.to_thread(lay, files, workspace.room / "work")
            plain = Launch("The check", command, sites.study, variables, reply)
            launch = self.launch(workspace, plain, sites.check_code, is_check=True)
            try:
                status, output = await self._checked(launch, timeout)
            except NotStarted:
                program = os.path.normpath(command[0])
                if program not in workspace.changed or (files and program in files.entries):
                    raise
                status, output = _CANNOT_RUN, f"The agent left {program} unable to start."
            return CheckResult(
                status=status,
                output=output.replace(launch.variables["DCF_WORKSPACE"], "."),
                credit=_credit(workspace.room / "tmp/score"),
                kept_nothing=bool(change.files and not workspace.changed),
                lacked_files=workspace.lacks_files,
            )

    async def _checked(self, launch: Launch, timeout: float) -> tuple[int | None, str]:
        async with running(launch, self._scratch, joins_output=True) as process:
            deadline = time.monotonic() + timeout
            while time.monotonic() < deadline and not process.is_flooding:
                self._check_halt()
                if await process.ends_within(min(_TICK, timeout)):
                    break
            status = process.handle.returncode
            await process.end()
            output = scrubbed_error(process.output()[1])
        self.check_started(launch, status, output)
        return status, output

    def check_started(self, launch: Launch, status: int | None, errors: str) -> None:
        """Raise NotStarted if the program did not start. In the sandbox that looks like a fail."""
        if self._sandbox and status == 1 and re.fullmatch(r"bwrap: .*", errors):
            raise not_started(launch, errors)

    def _filled(
        self, room: Path, item: str, change: FolderChange, keep: Sequence[str]
    ) -> Workspace:
        folder = room / "work"
        lay(self._sites.by_item[item].start, folder, is_empty=True)
        copied = listing(folder)
        kept, names = self._left_out.get(change.origin, (room, []))
        states: dict[str, FileState | Path] = {**change.files, **{n: kept / n for n in names}}
        wanted = re.compile("|".join(map(_as_pattern, keep)) or ".*", re.S)
        changed = sorted(filter(wanted.fullmatch, states))
        for name in changed:
            put(folder, name, states[name])
        lacks_files = change.lacked_files or bool(change.origin and not names)
        return Workspace(item, room, copied=copied, changed=changed, lacks_files=lacks_files)


@cache
def _with_imports(code: tuple[Path, ...]) -> list[Path]:
    scripts = (path for path in code if path.suffix == ".py")
    return [*code, *(each for path in scripts for each in neighbours_imported(path).values())]


def _as_pattern(glob: str) -> str:
    """A glob as a regular expression. A folder stands for all that it holds."""
    parts = re.split(r"(\*\*/|\*\*|\*|\?)", glob.removeprefix("./").rstrip("/"))
    marks = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    return "".join(marks.get(part) or re.escape(part) for part in parts) + "(?:/.*)?"


def _credit(path: Path) -> str | None:
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return file.read(100).decode(errors="replace").strip() or None
