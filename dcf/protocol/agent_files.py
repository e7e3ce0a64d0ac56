"""The files that say which agent ran."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from dcf.errors import InputError

MAX_FILES = 2000
_PASSED_OVER = {"__pycache__", "node_modules"}


def code_files(command: Sequence[str], patterns: Sequence[str], folder: Path) -> list[Path]:
    """Those that the command names beside the protocol, and those that are listed."""
    paths = [*_named(command, folder), *islice(_listed(patterns, folder), MAX_FILES + 1)]
    if len(set(paths)) > MAX_FILES:
        raise InputError(f"The agent's files are past the limit of {MAX_FILES:,}. List fewer.")
    return paths


def digests_of(paths: Iterable[Path], folder: Path) -> dict[str, str]:
    """By each file's path from the folder."""
    digests = {}
    for path in paths:
        name = path.relative_to(folder).as_posix() if path.is_relative_to(folder) else path.name
        with path.open("rb") as file:
            digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return dict(sorted(digests.items()))


def unhashed_scripts(command: Sequence[str], hashed: Sequence[Path], folder: Path) -> list[str]:
    """Files beside the protocol that stand inside an argument, as in `sh -c "python run.py"`."""
    inner = (
        name for word in command if " " in word for name in re.findall(r"[\w./-]{1,255}", word)
    )
    names = dict.fromkeys(name.removeprefix("DCF_STUDY/") for name in inner)
    return [n for n in names if n[0] != "/" and (folder / n).is_file() and folder / n not in hashed]


def module_files(names: Sequence[str], folder: Path) -> list[Path]:
    modules = (folder / name.replace(".", "/") for name in names)
    paths = (p for m in modules for p in (m.with_suffix(".py"), *sorted(m.rglob("*.py"))))
    return list(filter(Path.is_file, paths))


def _named(command: Sequence[str], folder: Path) -> Iterator[Path]:
    for before, word in zip(("", *command), command, strict=False):
        if len(word) > 255 or "\0" in word:
            continue
        path = folder / word.rpartition("=")[2]
        # An interpreter is no part of the agent, and differs from machine to machine.
        is_interpreter = (
            not before and (path.is_symlink() or Path(word).is_absolute()) and command[1:]
        )
        if before == "-m":
            yield from module_files([word], folder)
        elif path.is_file() and not is_interpreter:
            yield path


def _listed(patterns: Sequence[str], folder: Path) -> Iterator[Path]:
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
