"""The process of an agent or a check: its temporary folder, its variables and its end."""

import asyncio
import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from dcf.errors import RunStopped
from dcf.files.digest import digest
from dcf.process import janitor
from dcf.secrets import holds_a_credential, is_secret_name

ROOM = r"dcf-[0-9a-f]{16}/[0-9a-f]{16}"
"""What differs between the paths of two episodes' folders."""


class Scratch:
    """A run's temporary folder, which is removed however the run ends."""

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
        """Tell the janitor of a process group, once as it starts and once as it ends."""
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


MAX_OUTPUT_BYTES = 4 * 1024 * 1024
_STDERR_KEPT = 8000
REPLACED_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")
_PLAIN_SETTING = re.compile(r"[\d.]{0,7}|true|false", re.I)
_REACHES_A_PROVIDER = re.compile(
    r".*_(API_BASE|BASE_URL|CREDENTIALS)|AWS_PROFILE|AZURE_OPENAI_ENDPOINT"
)


class NotStarted(RunStopped):
    pass


def withheld(allowed: Sequence[str]) -> list[str]:
    """The names of the variables that look like keys, apart from those allowed or replaced."""
    return sorted(
        name
        for name, value in os.environ.items()
        if is_secret_name(name) and name not in (*allowed, *REPLACED_KEYS)
        if not (_PLAIN_SETTING.fullmatch(value) or holds_a_credential(value))
    )


def without_keys(allowed: Sequence[str]) -> dict[str, str]:
    """The environment without keys, so that a call which goes round dcf fails."""
    keys = withheld(allowed)
    return {
        name: value
        for name, value in os.environ.items()
        if name in allowed or not (name in keys or _REACHES_A_PROVIDER.fullmatch(name))
        if not holds_a_credential(value)
    }


@dataclass(frozen=True)
class Launch:
    name: str
    words: Sequence[str]
    folder: Path
    variables: dict[str, str]
    text: str
    """What the process gets on its standard input."""


@dataclass(frozen=True)
class Process:
    handle: asyncio.subprocess.Process
    stdout: IO[bytes]
    stderr: IO[bytes]

    @property
    def is_flooding(self) -> bool:
        stdout, stderr = (os.fstat(file.fileno()).st_size for file in (self.stdout, self.stderr))
        return stdout > MAX_OUTPUT_BYTES or stderr > 64 * MAX_OUTPUT_BYTES

    async def ends_within(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.handle.wait(), seconds)
        return self.handle.returncode is not None

    async def end(self) -> None:
        """Kill the process, and every process that it started."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self.handle.kill()
            else:
                os.killpg(self.handle.pid, signal.SIGKILL)
        await self.handle.wait()

    def output(self) -> tuple[str, str]:
        """Its standard output, and the last whole lines of its standard error."""
        self.stdout.seek(0)
        start = self.stderr.seek(max(0, self.stderr.seek(0, os.SEEK_END) - _STDERR_KEPT))
        said, errors = self.stdout.read(MAX_OUTPUT_BYTES), self.stderr.read()
        # Half a key would get past scrubbing.
        if start:
            errors = re.sub(rb"\A\S*", b"", errors)
        return said.decode(errors="replace").strip(), errors.decode(errors="replace").strip()


@asynccontextmanager
async def running(
    launch: Launch, scratch: Scratch, joins_output: bool = False
) -> AsyncIterator[Process]:
    # Files, since a pipe stays open for as long as any child of the process holds it.
    with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
        stdin.write(launch.text.encode())
        stdin.seek(0)
        try:
            handle = await asyncio.create_subprocess_exec(
                *launch.words,
                stdin=stdin,
                stdout=stderr if joins_output else stdout,
                stderr=stderr,
                cwd=launch.folder,
                env=launch.variables,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise not_started(launch, getattr(error, "strerror", error)) from None
        process = Process(handle, stdout, stderr)
        scratch.note_group(handle.pid)
        try:
            yield process
        finally:
            await process.end()
            scratch.note_group(handle.pid)


def not_started(launch: Launch, cause: object) -> NotStarted:
    return NotStarted(f"{launch.name} could not be started ({cause}), so nothing was scored.")
