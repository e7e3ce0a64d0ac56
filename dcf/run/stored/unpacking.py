"""Writing out a run's protocol, items and code, so that it can be played again. No code runs.

The protocol is written from the manifest, which holds it with its ancestors and overrides applied.
"""

import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path, PureWindowsPath

import yaml

from dcf.episode.messages import Json
from dcf.errors import InputError
from dcf.protocol.deviations import changes_between
from dcf.protocol.file import parse_weights
from dcf.protocol.loader import load_protocol
from dcf.protocol.schema import Condition, Contrast, Materials, Protocol, Settings, WrittenTask
from dcf.scorers.function import SCORER
from dcf.store.folder import MANIFEST, CodeFile, StoredCode, check_is_run, read_code, read_manifest
from dcf.store.lines import Damaged
from dcf.store.manifest import Manifest

_MOST_LEVELS_UP = 8
_ALWAYS_WRITTEN = {"format", "name", "blocks", "seed", "replies", "margin"}


@dataclass(frozen=True, kw_only=True)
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
    if folder.is_file() or (folder.exists() and any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Give a new folder.")
    manifest, code = read_manifest(run / MANIFEST), read_code(run)
    text, task = written_protocol(manifest.protocol, manifest.materials, code.extensions)
    files: dict[str, bytes | CodeFile] = {**task.files, **code.files}
    study, number = "study.yaml", 1
    while study in files:  # An agent may have a file of that name.
        number += 1
        study = f"study-{number}.yaml"
    files[study] = text.encode()
    paths = _paths(files, folder, run)
    write_files({paths[name]: content for name, content in files.items()})
    return Unpacked(
        protocol=paths[study],
        manifest=manifest,
        lacking=tuple(_lacking(manifest.protocol, code, task)),
        mismatch=_mismatch(paths[study], manifest),
    )


def write_files(files: Mapping[Path, bytes | CodeFile]) -> None:
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.text.encode() if isinstance(content, CodeFile) else content)
        if isinstance(content, CodeFile) and content.is_executable:
            path.chmod(path.stat().st_mode | 0o100)


def _paths(names: Iterable[str], folder: Path, run: Path) -> dict[str, Path]:
    """Each file's path. If a command names a file above its protocol, the protocol lies deeper."""
    plain = {name: posixpath.normpath(name) for name in names}
    levels = 0
    for name, path in plain.items():
        parts = path.split("/")
        levels = max(levels, parts.count(".."))
        is_odd = PureWindowsPath(path).anchor or "\\" in path or "\0" in path
        if is_odd or parts[-1] in (".", "..") or levels > _MOST_LEVELS_UP:
            raise Damaged(f"{run} names a file {name!r:.80}, which could lie outside {folder}.")
    base = "study/" * levels
    return {name: folder / posixpath.normpath(base + path) for name, path in plain.items()}


def _lacking(protocol: Protocol, code: StoredCode, task: WrittenTask) -> Iterator[str]:
    for name, reason in code.left_out.items():
        yield f"{name} is not stored, since {reason}."
    if code == StoredCode():
        names = [each.reference.rpartition(":")[0] for each in protocol.extensions.values()]
        names += [name for files in protocol.agent_files.values() for name in files]
        for name in dict.fromkeys(names):
            yield f"{name} is not stored in this run. Put it beside the protocol."
    for name in task.folders:
        yield f"Folders are not stored in a run. Put {name} beside the protocol."


def _mismatch(path: Path, manifest: Manifest) -> str | None:
    try:
        again = load_protocol(str(path.absolute())).protocol
    except InputError as error:
        return str(error)
    if again.hash == manifest.protocol_hash:
        return None
    changes = ", ".join(change.path for change in changes_between(manifest.protocol, again))
    return f"These differ from the run's: {changes or 'its templates'}."


def written_protocol(
    protocol: Protocol, materials: Materials, code_paths: Mapping[str, str], data_folder: str = ""
) -> tuple[str, WrittenTask]:
    """The text of a file that loads to this protocol, and the task's files under `data_folder`."""
    kind, code = protocol.kind, {}
    for name, each in protocol.extensions.items():
        file, _, attribute = each.reference.rpartition(":")
        code[name] = f"{code_paths.get(name, file)}:{attribute}"
    task = kind.written(protocol, materials, code, data_folder)

    data = protocol.model_dump(mode="json", include=_ALWAYS_WRITTEN)
    rest = Settings.model_fields.keys() - _ALWAYS_WRITTEN - {"prompts"}
    data |= protocol.model_dump(mode="json", include=rest, exclude_defaults=True)
    data[kind.key] = task.settings
    # A scoring function is named among the task's settings.
    data["extensions"] = {
        n: each for n, each in code.items() if n.partition(":")[0] != SCORER or kind.key != "task"
    }
    has_fields = "fields" in kind.own_settings
    conditions = {name: _condition(each, has_fields) for name, each in protocol.conditions.items()}
    agent, *others = (each.get("agent") for each in conditions.values())
    if agent and others and all(other == agent for other in others):
        data["defaults"] = {"agent": agent}
        for condition in conditions.values():
            del condition["agent"]
    data["conditions"] = conditions
    data["contrasts"] = [
        _contrast(each, list(conditions), "preference" in task.settings)
        for each in protocol.contrasts
    ]
    data["prompts"] = {n: t for n, t in protocol.prompts.items() if t != kind.wording.get(n)}
    stated = {key: value for key, value in data.items() if value not in (None, [], {})}
    return yaml.safe_dump(stated, sort_keys=False, width=100), task


def _condition(condition: Condition, has_fields: bool) -> Json:
    """A condition's settings, with those that it would inherit if they were left out."""
    written = condition.model_dump(mode="json", exclude_defaults=True)
    if has_fields:
        written["fields"] = list(condition.fields)
    if condition.agent:
        written["agent"]["calls"] = condition.agent.calls
    if condition.intervene:
        written["intervene"] = list(map(_intervention, written["intervene"]))
    stages = (*written.get("stages", ()), written)
    reviews = [stage["review"] for stage in stages if "review" in stage]
    for review, settings in zip(reviews, condition.reviews, strict=True):
        if settings.reviewer:
            review["reviewer_sampling"] = settings.reviewer_sampling.model_dump(mode="json")
    return written


def _intervention(entry: Json) -> Json:
    """An intervention in its short form, where it has one."""
    ((name, settings),) = entry.items()
    return {name: next(iter(settings.values()))} if name != "own" and len(settings) == 1 else entry


def _contrast(contrast: Contrast, conditions: list[str], has_preference: bool) -> Json | str:
    written = contrast.model_dump(mode="json", exclude_defaults=True, exclude={"weights"})
    written["metric"], name = contrast.metric, contrast.name
    if contrast.metric == "score" and not has_preference:
        del written["metric"]
    if contrast.at_equal:
        return written | {"compare": next(iter(contrast.weights))}
    with suppress(ValueError):
        if parse_weights(name, conditions) == contrast.weights:
            if written.keys() == {"name"} and name == " ".join(name.split()):
                return name
            return written | {"compare": name}
    terms = (
        f"{'-' if weight < 0 else '+'} {_number(abs(weight), conditions)} * {condition}"
        for condition, weight in contrast.weights.items()
    )
    return written | {"compare": " ".join(terms)}


def _number(value: float, conditions: Collection[str]) -> str:
    """A weight with every digit, spelt so that it is not taken for a condition's name."""
    text = f"{Decimal(repr(value)):f}"
    while text in conditions:
        text += "0"
    return text
