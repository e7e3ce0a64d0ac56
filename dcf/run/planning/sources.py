"""Gathering the user's code files that a run keeps."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from dcf.process.command import code_files, neighbours_imported
from dcf.protocol.code import PYTHON_PREFIX
from dcf.protocol.loader import LoadedProtocol
from dcf.secrets import may_hold_a_key
from dcf.store.folder import CodeFile, StoredCode

MAX_FILE_BYTES = 256 * 1024
MAX_TOTAL_BYTES = 4 * 1024 * 1024

NamedFile = tuple[str, Path]
"""A file's path from the protocol's folder, and its path on this computer."""


def own_code(loaded: LoadedProtocol, model: str) -> StoredCode:
    """The code that a run keeps. `model` is the run's own, which may name a file too."""
    extensions = _extension_paths(loaded)
    named = [(extensions[name], source.path) for name, source in loaded.sources.items()]
    named += _model_files(loaded, model)
    listed: list[NamedFile] = []
    for condition in loaded.protocol.conditions.values():
        if agent := condition.agent:
            folder = loaded.folders[agent.label]
            named += _from_folder(code_files(agent.command, (), folder), folder)
            listed += _from_folder(code_files((), agent.files, folder), folder)
    if loaded.sites:
        named += _from_folder(loaded.sites.check_code, loaded.sites.study)
        listed += _from_folder(sorted(loaded.sites.added_sources), loaded.sites.study.resolve())
    files: dict[str, CodeFile] = {}
    left_out: dict[str, str] = {}
    room = MAX_TOTAL_BYTES
    # Listed files come last, so that they are the ones left out if there is no room.
    for name, path in dict.fromkeys([*named, *_imported(named), *listed]):
        try:
            file = _read(name, path, min(room, MAX_FILE_BYTES))
            if files.setdefault(name, file) != file:
                raise ValueError("two different files have this path, and only the first is kept")
            room -= len(file.text)
        except ValueError as reason:
            left_out[name] = str(reason)
    return StoredCode(files=files, left_out=left_out, extensions=extensions)


def _extension_paths(loaded: LoadedProtocol) -> dict[str, str]:
    """Where each extension is kept. Those of one folder stay together, to import each other."""
    folders: dict[Path, str] = {}
    paths = {}
    for name, source in loaded.sources.items():
        new = f"code-{len(folders) + 1}" if folders else "code"
        paths[name] = f"{folders.setdefault(source.path.resolve().parent, new)}/{source.path.name}"
    return paths


def _model_files(loaded: LoadedProtocol, model: str) -> Iterator[NamedFile]:
    for name in (*loaded.agents, model):
        file = name.removeprefix(PYTHON_PREFIX).rpartition(":")[0].replace("\\", "/")
        if name in loaded.agents:
            yield file, loaded.agents[name].path
        elif name.startswith(PYTHON_PREFIX) and file:  # A callable has no file.
            yield file, Path(file)


def _from_folder(paths: Iterable[Path], folder: Path) -> Iterator[NamedFile]:
    for path in paths:
        name = path.relative_to(folder) if path.is_relative_to(folder) else path
        yield name.as_posix(), path


def _imported(named: Iterable[NamedFile]) -> Iterator[NamedFile]:
    for name, script in dict.fromkeys(named):
        if script.suffix == ".py" and script.stat().st_size <= MAX_FILE_BYTES:
            for path in neighbours_imported(script).values():
                yield (Path(name).parent / os.path.relpath(path, script.parent)).as_posix(), path


def _read(name: str, path: Path, most_bytes: int) -> CodeFile:
    """The file as a run keeps it. Raises ValueError with the reason why it is not kept."""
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
