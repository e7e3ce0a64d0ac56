"""Gathering the user's code files that a run keeps."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from dcf.process.command import code_files, neighbours_imported
from dcf.protocol.code import PYTHON_PREFIX
from dcf.protocol.loader import LoadedProtocol
from dcf.secrets import may_hold_a_key
from dcf.store.code import CodeFile, StoredCode

MAX_FILE_BYTES = 256 * 1024
MAX_TOTAL_BYTES = 4 * 1024 * 1024

Named = tuple[str, Path]
"""A file, with its path from the protocol's folder."""


def own_code(loaded: LoadedProtocol, model: str) -> StoredCode:
    """`model` is the run's own, which may name a file too."""
    # Extensions that lay side by side stay so, since they import each other.
    folders = list(dict.fromkeys(each.path.resolve().parent for each in loaded.sources.values()))
    extensions = {}
    for name, source in loaded.sources.items():
        number = folders.index(source.path.resolve().parent) + 1
        extensions[name] = f"code{f'-{number}' * (number > 1)}/{source.path.name}"
    named = [(extensions[name], source.path) for name, source in loaded.sources.items()]
    named += [*_models(loaded, model), *_of_commands(loaded, with_listed=False)]
    named += [*_imported(named), *_of_commands(loaded, with_listed=True)]
    files: dict[str, CodeFile] = {}
    left_out: dict[str, str] = {}
    room = MAX_TOTAL_BYTES
    for name, path in dict.fromkeys(named):
        try:
            file = _read(name, path, min(room, MAX_FILE_BYTES))
            if files.setdefault(name, file) != file:
                raise ValueError("two different files have this path, and only the first is kept")
            room -= len(file.text)
        except ValueError as reason:
            left_out[name] = str(reason)
    return StoredCode(files=files, left_out=left_out, extensions=extensions)


def _models(loaded: LoadedProtocol, model: str) -> Iterator[Named]:
    for name in (*loaded.agents, *[model] * model.startswith(PYTHON_PREFIX)):
        file = name.removeprefix(PYTHON_PREFIX).rpartition(":")[0].replace("\\", "/")
        if file:  # A callable has none.
            yield file, loaded.agents[name].path if name in loaded.agents else Path(file)


def _of_commands(loaded: LoadedProtocol, with_listed: bool) -> Iterator[Named]:
    agents = [each.agent for each in loaded.protocol.conditions.values() if each.agent]
    groups = [
        (
            folder := loaded.folders[agent.label],
            code_files(agent.command, agent.files * with_listed, folder),
        )
        for agent in agents
    ]
    groups += [(loaded.sites.study, list(loaded.sites.check_code))] if loaded.sites else []
    for folder, paths in groups:
        for path in paths:
            yield (
                (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix(),
                path,
            )


def _imported(named: Iterable[Named]) -> Iterator[Named]:
    for name, script in dict.fromkeys(named):
        is_small_script = script.suffix == ".py" and script.stat().st_size <= MAX_FILE_BYTES
        for path in neighbours_imported(script).values() if is_small_script else ():
            yield (Path(name).parent / os.path.relpath(path, script.parent)).as_posix(), path


def _read(name: str, path: Path, most_bytes: int) -> CodeFile:
    """Raises ValueError with the reason why the file is not kept."""
    if Path(name).is_absolute():
        raise ValueError("it is named by its full path")
    if path.name.startswith("."):
        raise ValueError("a hidden file may hold a key")
    if path.stat().st_size > most_bytes:
        raise ValueError("it is too large")
    try:
        text = path.read_bytes().decode()
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text") from None
    if may_hold_a_key(text):
        raise ValueError("it seems to hold a key")
    return CodeFile(text=text, is_executable=os.access(path, os.X_OK))
