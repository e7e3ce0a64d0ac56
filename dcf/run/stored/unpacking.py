"""Writing out a run's protocol, items and code, so that it can be played again. No code runs."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PureWindowsPath

from dcf.errors import InputError
from dcf.protocol.deviations import changes_between
from dcf.protocol.kinds import WrittenTask
from dcf.protocol.loader import load_protocol
from dcf.protocol.schema import Protocol
from dcf.protocol.writing import protocol_text
from dcf.store.code import CodeFile, StoredCode, read_code
from dcf.store.folder import MANIFEST, check_is_run, read_manifest
from dcf.store.lines import Damaged
from dcf.store.manifest import Manifest

_MOST_LEVELS_UP = 8


@dataclass(frozen=True)
class Unpacked:
    protocol: Path
    manifest: Manifest
    lacking: tuple[str, ...]
    """A sentence for each file or folder that the run does not hold."""
    mismatch: str | None
    """Why the files do not give the run's protocol hash, if they do not."""


def unpack_run(run: Path, folder: Path) -> Unpacked:
    check_is_run(run)
    if folder.resolve().is_relative_to(run.resolve()):
        raise InputError(f"{folder} is within the run. Give a folder beside it.")
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Give a new folder.")
    manifest, code = read_manifest(run / MANIFEST), read_code(run)
    text, task = written_protocol(manifest.protocol, manifest, code.extensions)
    files: dict[str, bytes | CodeFile] = {**task.files, **code.files}
    names = (f"study{f'-{number}' * (number > 1)}.yaml" for number in count(1))
    own = next(name for name in names if name not in files)
    files[own] = text.encode()
    paths = _paths(files, folder, run)
    write_files({paths[name]: content for name, content in files.items()})
    lacking = (
        *_lacking_code(manifest, code),
        *(
            f"Folders are not stored in a run. Put {each} beside the protocol."
            for each in task.folders
        ),
    )
    return Unpacked(paths[own], manifest, lacking, _mismatch(paths[own], manifest))


def written_protocol(
    protocol: Protocol, manifest: Manifest, code_paths: Mapping[str, str], data_folder: str = ""
) -> tuple[str, WrittenTask]:
    """A protocol on the run's task, as text. It seeks the task's files under `data_folder`."""
    extensions = {}
    for name, each in protocol.extensions.items():
        file, _, attribute = each.reference.rpartition(":")
        extensions[name] = f"{code_paths.get(name, file)}:{attribute}"
    task = protocol.kind.written(protocol, manifest.materials, extensions)
    # A kind names its own extensions, as a scorer, among its settings.
    others = {name: each for name, each in extensions.items() if each not in task.settings.values()}
    moved = {
        key: data_folder + name
        for key, value in task.settings.items()
        for name in task.files
        if name == value
    }
    return protocol_text(protocol, task.settings | moved, others), task


def write_files(files: Mapping[Path, bytes | CodeFile]) -> None:
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.text.encode() if isinstance(content, CodeFile) else content)
        if isinstance(content, CodeFile) and content.is_executable:
            path.chmod(path.stat().st_mode | 0o100)


def _paths(names: Iterable[str], folder: Path, run: Path) -> dict[str, Path]:
    """Where a command names a file above its protocol, the protocol lies that much deeper."""
    plain = {name: posixpath.normpath(name) for name in names}
    levels = max(each.split("/").count("..") for each in plain.values())
    for name, each in plain.items():
        is_odd = (
            PureWindowsPath(each).anchor
            or {*each} & {*"\\\0"}
            or each.rpartition("/")[2] in (".", "..")
        )
        if is_odd or each.split("/").count("..") > _MOST_LEVELS_UP:
            raise Damaged(f"{run} names a file {name!r:.80}, which could lie outside {folder}.")
    base = "/".join([".", *["study"] * levels])
    return {name: folder / posixpath.normpath(f"{base}/{each}") for name, each in plain.items()}


def _lacking_code(manifest: Manifest, code: StoredCode) -> Iterator[str]:
    yield from (f"{name} is not stored, since {why}." for name, why in code.left_out.items())
    if code == StoredCode():
        protocol = manifest.protocol
        names = [each.reference.rpartition(":")[0] for each in protocol.extensions.values()]
        names += [name for files in protocol.agent_files.values() for name in files]
        for name in dict.fromkeys(names):
            yield f"{name} is not stored in this run. Put it beside the protocol."


def _mismatch(path: Path, manifest: Manifest) -> str | None:
    try:
        again = load_protocol(str(path.absolute())).protocol
    except InputError as error:
        return str(error)
    if again.hash == manifest.protocol_hash:
        return None
    changes = ", ".join(change.path for change in changes_between(manifest.protocol, again))
    return f"These differ from the run's: {changes or 'its templates'}."
