"""A condition's `agent`, and the files that say what ran."""

import hashlib
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from dcf.errors import InputError
from dcf.files.spec import Count, Integer, Number, OneOrMany, Spec
from dcf.secrets import scrubbed_error

MAX_FILES = 2000
_PASSED_OVER = {"__pycache__", "node_modules"}


def _words(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


def _without_keys(command: tuple[str, ...]) -> tuple[str, ...]:
    if any(scrubbed_error(word) != word and not Path(word).exists() for word in command):
        raise ValueError("the command is stored, and this one seems to hold a key. Use `env`.")
    return command


class AgentSettings(Spec):
    """A command that reads the request on standard input, and prints its reply."""

    command: Annotated[
        tuple[str, ...], Field(min_length=1), BeforeValidator(_words), AfterValidator(_without_keys)
    ]
    """It runs in the protocol's folder, with no shell."""
    files: Annotated[tuple[str, ...], OneOrMany] = ()
    """Files, folders or patterns to hash, beside the files that the command names."""
    models: dict[str, str] = {}
    """For a name that the agent asks for, the model that answers. Others get the condition's."""
    timeout: Annotated[Number, Field(gt=0)] = 600
    """Seconds for one reply, without its waits for the model."""
    calls: Annotated[Integer, Field(ge=0, le=10_000)] = 50
    """Its budget of model calls for one reply."""
    max_tokens: Count | None = None
    """A length limit for those of its requests that set none."""
    env: Annotated[tuple[str, ...], OneOrMany] = ()
    """Variables with keys that it needs for its own tools. All others are taken away."""

    @property
    def label(self) -> str:
        return f"agent:{shlex.join(self.command)}"


def file_digests(settings: AgentSettings, folder: Path) -> dict[str, str]:
    """By each file's path from the folder."""
    digests = {}
    for path in (*_named(settings.command, folder), *_listed(settings.files, folder)):
        name = path.relative_to(folder).as_posix() if path.is_relative_to(folder) else path.name
        with path.open("rb") as file:
            digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
        if len(digests) > MAX_FILES:
            raise InputError(f"The agent's files are past the limit of {MAX_FILES:,}. List fewer.")
    return dict(sorted(digests.items()))


def _named(command: tuple[str, ...], folder: Path) -> Iterator[Path]:
    for before, word in zip(("", *command), command, strict=False):
        if before == "-m":
            module = folder / word.replace(".", "/")
            yield from filter(
                Path.is_file, [module.with_suffix(".py"), *sorted(module.rglob("*.py"))]
            )
        elif len(word) < 256 and "\0" not in word:
            path = folder / word.rpartition("=")[2]
            # An interpreter is no part of the agent, and differs from machine to machine.
            is_interpreter = (
                not before and (path.is_symlink() or Path(word).is_absolute()) and command[1:]
            )
            if path.is_file() and not is_interpreter:
                yield path


def _listed(patterns: tuple[str, ...], folder: Path) -> Iterator[Path]:
    for pattern in patterns:
        is_pattern = any(mark in pattern for mark in "*?[") and not Path(pattern).is_absolute()
        found = [
            p for p in (folder.glob(pattern) if is_pattern else [folder / pattern]) if p.exists()
        ]
        if not found:
            raise InputError(f"{folder / pattern}, under the agent's `files`, does not exist.")
        for top in found:
            for path in top.rglob("*") if top.is_dir() else [top]:
                parts = path.relative_to(top).parts
                if path.is_file() and not any(p in _PASSED_OVER or p[0] == "." for p in parts):
                    yield path
