"""The files that say which agent ran."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from dcf.episode.agent import AgentSettings
from dcf.errors import InputError

MAX_FILES = 2000
_PASSED_OVER = {"__pycache__", "node_modules"}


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
