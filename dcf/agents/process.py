"""An agent's process: what it is given, and its end."""

import asyncio
import contextlib
import os
import re
import shutil
import signal
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from dcf.episode.agent import AgentSettings
from dcf.episode.messages import Message
from dcf.errors import InputError, RunStopped
from dcf.secrets import holds_a_credential, is_secret_name

MAX_OUTPUT_BYTES = 4 * 1024 * 1024
_STDERR_KEPT = 8000
_REPLACED_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")
_PLAIN_SETTING = re.compile(r"[\d.]{0,7}|true|false", re.I)
_REACHES_A_PROVIDER = re.compile(
    r".*_(API_BASE|BASE_URL|CREDENTIALS)|AWS_PROFILE|AZURE_OPENAI_ENDPOINT"
)


def standard_input(messages: Sequence[Message]) -> str:
    if all(message.role != "assistant" for message in messages):
        return "\n\n".join(message.content for message in messages)
    return "\n\n".join(f"[{message.role}]\n{message.content}" for message in messages)


def program_of(settings: AgentSettings, folder: Path) -> str:
    """On PATH, or else beside dcf's own Python, so that `python` is always found."""
    name = settings.command[0]
    path = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
    found = shutil.which(str(folder.absolute() / name) if "/" in name else name, path=path)
    if found is None:
        raise InputError(f"The agent's program '{name}' was not found, or may not be run.")
    return str(Path(found).absolute())


def withheld(settings: AgentSettings) -> list[str]:
    """Variables that look like keys, beside those that dcf sends or replaces."""
    return sorted(
        name
        for name, value in os.environ.items()
        if is_secret_name(name) and name not in (*settings.env, *_REPLACED_KEYS)
        if not (_PLAIN_SETTING.fullmatch(value) or holds_a_credential(value))
    )


def environment(settings: AgentSettings, url: str, token: str) -> dict[str, str]:
    """With no key of a provider's, a call that goes round dcf fails."""
    keys = withheld(settings)
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in settings.env or not (name in keys or _REACHES_A_PROVIDER.fullmatch(name))
        if not holds_a_credential(value)
    }
    unproxied = ",".join(filter(None, [kept.get("no_proxy") or kept.get("NO_PROXY"), "127.0.0.1"]))
    return kept | {
        "OPENAI_BASE_URL": url,
        "OPENAI_API_BASE": url,
        "ANTHROPIC_BASE_URL": url.removesuffix("/v1"),
        **dict.fromkeys(_REPLACED_KEYS, token),
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "PYTHONIOENCODING": "utf-8",
        "NO_PROXY": unproxied,
        "no_proxy": unproxied,
    }


@dataclass(frozen=True)
class Process:
    handle: asyncio.subprocess.Process
    stdout: IO[bytes]
    stderr: IO[bytes]

    @property
    def is_flooding(self) -> bool:
        stdout, stderr = (os.fstat(file.fileno()).st_size for file in (self.stdout, self.stderr))
        return stdout > MAX_OUTPUT_BYTES or stderr > 64 * MAX_OUTPUT_BYTES

    async def end(self) -> None:
        """With every process that it started."""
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
        errors = re.sub(rb"\A\S*", b"", errors) if start else errors
        return said.decode(errors="replace").strip(), errors.decode(errors="replace").strip()


@asynccontextmanager
async def running(
    settings: AgentSettings, folder: Path, text: str, variables: dict[str, str]
) -> AsyncIterator[Process]:
    # Files, since a pipe stays open for as long as any child of the agent holds it.
    with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
        stdin.write(text.encode())
        stdin.seek(0)
        try:
            handle = await asyncio.create_subprocess_exec(
                program_of(settings, folder),
                *settings.command[1:],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                cwd=folder,
                env=variables,
                start_new_session=True,
            )
        except OSError as error:
            raise RunStopped(f"{settings.label} could not be started ({error.strerror}).") from None
        process = Process(handle, stdout, stderr)
        try:
            yield process
        finally:
            await process.end()
