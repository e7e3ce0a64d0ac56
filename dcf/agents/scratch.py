"""A run's temporary folder, which is removed however the run ends."""

import asyncio
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from dcf.agents import janitor
from dcf.errors import RunStopped
from dcf.files.digest import digest

ROOM = r"dcf-[0-9a-f]{16}/[0-9a-f]{16}"
"""What differs between the paths of two episodes' folders."""


class Scratch:
    def __init__(self, run_folder: Path) -> None:
        # The same on every resumption, since an agent may put its folder's path into requests.
        name = f"dcf-{digest(str(run_folder.resolve()))[:16]}"
        self.root = Path(tempfile.gettempdir()).resolve() / name
        janitor.remove(self.root)
        try:
            self.root.mkdir(mode=0o700)
        except OSError as error:
            raise RunStopped(
                f"{self.root} cannot be made ({error.strerror}). Set TMPDIR."
            ) from None
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", janitor.__file__, str(self.root)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def note_group(self, group: int) -> None:
        """Once as a process group starts, and once as it ends."""
        assert self._janitor.stdin
        with suppress(OSError):
            self._janitor.stdin.write(b"%d\n" % group)

    @asynccontextmanager
    async def room(self, key: str) -> AsyncIterator[Path]:
        """A folder that holds an empty `work` and `tmp`. Its name does not give away the key."""
        room = self.root / digest(key)[:16]
        try:
            for name in ("work", "tmp"):
                (room / name).mkdir(parents=True)
            yield room
        except OSError as error:
            raise RunStopped(f"A temporary folder could not be used: {error}.") from None
        finally:
            await asyncio.to_thread(janitor.remove, room)

    def close(self) -> None:
        self._janitor.communicate()
