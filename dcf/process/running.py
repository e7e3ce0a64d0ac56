"""The process of an agent or a check, from its start to its end."""

import asyncio
import contextlib
import os
import re
import signal
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from dcf.errors import RunStopped
from dcf.process.clock import awake
from dcf.process.scratch import Scratch

MAX_OUTPUT_BYTES = 4 * 1024 * 1024
_STDERR_KEPT = 8000
_TICK = 0.1


class NotStarted(RunStopped):
    pass


@dataclass(frozen=True)
class Launch:
    name: str
    words: Sequence[str]
    folder: Path
    variables: dict[str, str]
    text: str
    """What the process gets on its standard input."""
    allowed: Sequence[str]
    """The variables that it is to get although they hold a key or point to the user's set-up."""
    mark: str | None = None
    """A NAME=VALUE that only this process and those that it starts have."""
    first: Sequence[str] = ()
    """In a sandbox, a command that runs first, and is given the other words."""
    inherited: Sequence[int] = ()
    """The file descriptors that it keeps."""


@dataclass
class Process:
    handle: asyncio.subprocess.Process
    stdout: IO[bytes]
    stderr: IO[bytes]
    scratch: Scratch
    met_a_full_disk: bool = False

    @property
    def is_flooding(self) -> bool:
        stdout, stderr = (os.fstat(file.fileno()).st_size for file in (self.stdout, self.stderr))
        return stdout > MAX_OUTPUT_BYTES or stderr > 64 * MAX_OUTPUT_BYTES

    async def watch(
        self, limit: float, must_end: Callable[[], object], is_waiting: Callable[[], bool] = bool
    ) -> bool:
        """Wait until it ends, or must, and say whether it ran out of time. Waits use up none."""
        ended = asyncio.ensure_future(self.handle.wait())
        try:
            while not (ended.done() or must_end() or self.is_flooding or self.met_a_full_disk):
                if limit <= 0:
                    return True
                since, was_waiting = awake(), is_waiting()
                await asyncio.wait([ended], timeout=min(_TICK, limit))
                if not (was_waiting or is_waiting()):
                    limit -= awake() - since
                self.met_a_full_disk = self.scratch.is_full()
        finally:
            ended.cancel()
        return False

    def check_disk(self, output: str) -> None:
        if self.met_a_full_disk or self.scratch.is_full(output):
            raise self.scratch.full()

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
    with _nameless_file() as stdin, _nameless_file() as stdout, _nameless_file() as stderr:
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
                pass_fds=launch.inherited,
            )
        except (OSError, ValueError) as error:
            raise not_started(launch, getattr(error, "strerror", error)) from None
        process = Process(handle, stdout, stderr, scratch)
        scratch.note(handle.pid)
        try:
            yield process
        finally:
            await process.end()
            if launch.mark:
                _end_marked(launch.mark)
            scratch.note(handle.pid)


def _end_marked(mark: str) -> None:
    """On Linux, kill the processes that have left their group but still carry the mark."""
    for variables in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if os.fsencode(mark) in variables.read_bytes().split(b"\0"):
                os.kill(int(variables.parent.name), signal.SIGKILL)


def _nameless_file() -> IO[bytes]:
    """A file in memory where possible, so that a process can still say that the disk is full."""
    if sys.platform == "linux":
        return os.fdopen(os.memfd_create("dcf"), "w+b")
    return TemporaryFile()


def not_started(launch: Launch, cause: object) -> NotStarted:
    return NotStarted(f"{launch.name} could not be started ({cause}), so nothing was scored.")
