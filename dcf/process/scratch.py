"""The temporary folders in which agents and checks run. They are removed however a run ends."""

import asyncio
import getpass
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from dcf.errors import RunStopped
from dcf.files.digest import digest
from dcf.process import janitor
from dcf.process.crowd import Crowd

ROOM = r"dcf-[0-9a-f]{16}(?:/[0-9a-f]{16})?"
"""What differs between the paths of two rooms."""
_POLL = 0.05
_NO_BYTES, _FEW_BYTES = 2**18, 2**30
_NO_SPACE = re.compile("No space left on device|ENOSPC|quota exceeded|disk is full", re.I)


class Scratch:
    """A run's rooms. A room is a folder that holds an empty `work` and `tmp`."""

    def __init__(self, run_folder: Path) -> None:
        self._top = _outside_any_repository()
        # The same on every resumption, since an agent may put its folder's path into requests.
        self.root = self._top / f"dcf-{digest(str(run_folder.resolve()))[:16]}"
        janitor.remove(self.root)
        try:
            self.root.mkdir(mode=0o700)
        except OSError as error:
            raise _unusable(error) from None
        self.crowd = Crowd()
        self._queues: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", janitor.__file__, str(self.root)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def note(self, name: int | str) -> None:
        """Tell the janitor of a process group or a room, once as it starts and once as it ends."""
        assert self._janitor.stdin
        with suppress(OSError):
            self._janitor.stdin.write(f"{name}\n".encode())

    @asynccontextmanager
    async def room(self, key: str) -> AsyncIterator[Path]:
        """A room within this run's folder. Its name does not give away the key."""
        async with _furnished(self.root / digest(key)[:16]) as room:
            yield room

    @asynccontextmanager
    async def common_room(self, key: str) -> AsyncIterator[Path]:
        """The room that this user has for the key in every run, once nobody else is in it."""
        user = getpass.getuser() if sys.platform == "win32" else os.getuid()
        path = self._top / f"dcf-{digest([user, key])[:16]}"
        async with self._queues[key]:
            try:
                while not (claim := janitor.claim(path)):
                    await asyncio.sleep(_POLL)
            except OSError as error:
                raise _unusable(error) from None
            self.note(path.name)
            claim.callback(self.note, path.name)
            with claim:
                async with _furnished(path) as room:
                    yield room

    def is_full(self, output: str = "") -> bool:
        """Whether the disk is full, or has been by the look of a process's output."""
        free = shutil.disk_usage(self._top).free
        if sys.platform != "win32" and (disk := os.statvfs(self._top)).f_files:
            free = min(free, disk.f_favail * 2**14)
        has_been = free < _FEW_BYTES and _NO_SPACE.search(output)
        return bool(free < _NO_BYTES or has_been)

    def full(self) -> RunStopped:
        return RunStopped(
            f"The disk that holds {self._top} filled up, so that episode was not scored. Free some "
            "space, set TMPDIR or lower --concurrency, and resume."
        )

    def close(self) -> None:
        self._janitor.communicate()


@asynccontextmanager
async def _furnished(room: Path) -> AsyncIterator[Path]:
    try:
        for name in ("work", "tmp"):
            janitor.remove(room / name)  # A power cut may have left it.
            (room / name).mkdir(parents=True)
        yield room
    except OSError as error:
        raise _unusable(error) from None
    finally:
        await asyncio.to_thread(janitor.remove, room)


def _outside_any_repository() -> Path:
    """A temporary folder above which an agent finds no git repository, with its instructions."""
    for folder in map(Path, (tempfile.gettempdir(), "/tmp", "/var/tmp")):
        top = folder.resolve()
        if top.is_dir() and not any((each / ".git").exists() for each in (top, *top.parents)):
            return top
    raise RunStopped("The temporary folder lies in a git repository. Set TMPDIR to another one.")


def _unusable(error: OSError) -> RunStopped:
    return RunStopped(f"A temporary folder could not be used: {error}. Free it, or set TMPDIR.")
