"""From a protocol file, what it extends and the flags, to one resolved protocol."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dcf.episode.extensions import OwnStage
from dcf.errors import InputError
from dcf.files.document import Document, Location, bundled, locate, read_document
from dcf.files.spec import Problem, located, refusal, validated
from dcf.notices import warn
from dcf.process.command import code_files, digests_of, unhashed_scripts
from dcf.protocol.checks import idle_settings, protocol_problems
from dcf.protocol.code import PYTHON_PREFIX, SourceFile
from dcf.protocol.deviations import Deviation, changes_between
from dcf.protocol.file import ProtocolFile, file_schema
from dcf.protocol.overrides import check_review_settings, overridden
from dcf.protocol.presets import with_its_command
from dcf.protocol.schema import Condition, Materials, Protocol, Settings, kind_of, kinds
from dcf.stages import STAGE_WORDING
from dcf.workspace.sites import Sites

MAX_EXTENDS = 8
_NAMES_A_MODEL = ("model", "models", "reviewer", "judge")
_NOT_INHERITED = ("format", "name", "version", "question", "reported")
_CALLS_IN_A_WORKSPACE = 200
_CURES_FOR_BLANKS = {
    "review": "Write `review: true` or `review: false`.",
    "fields": "List the fields.",
}


@dataclass(frozen=True, kw_only=True)
class LoadedProtocol:
    """A resolved protocol, and where the files that it names are on this computer."""

    protocol: Protocol
    materials: Materials
    sources: Mapping[str, SourceFile]
    """The file of each extension, and of a scoring function."""
    agents: Mapping[str, SourceFile] = field(default_factory=dict)
    """The file of each `python:` model."""
    folders: Mapping[str, Path]
    """Where each agent's command runs, by its label."""
    sites: Sites | None
    mistakes: Sequence[str]
    deviations: tuple[Deviation, ...] = ()

    def check_may_start(self) -> None:
        if self.mistakes:
            raise InputError("\n".join(self.mistakes))


def load_protocol(reference: str, overrides: Mapping[str, Any] | None = None) -> LoadedProtocol:
    document = _with_ancestors(locate(reference, "protocol"), MAX_EXTENDS)
    if not overrides:
        return replace(_resolved(document, warn), agents=_python_files(document))
    as_written = _resolved(document, warn=lambda _: None).protocol
    check_review_settings(overrides, as_written)
    document = overridden(document, overrides)
    loaded = _resolved(document, warn)
    deviations = tuple(map(Deviation.of, changes_between(as_written, loaded.protocol)))
    return replace(loaded, agents=_python_files(document), deviations=deviations)


def _with_ancestors(path: Path, depth_left: int, keys: Collection[str] = ()) -> Document:
    """The file laid over those that it extends. `keys` are those of the files that extend it."""
    if path == bundled("protocol")["base"]:
        kind = kind_of(keys)
        return read_document(kind.base).over(Document({"prompts": kind.wording}, str(kind.base)))
    document = read_document(path)
    if "mechanisms" in document.data and "conditions" not in document.data:
        raise InputError(f"{path} is an environment. Name it in a protocol, as `environment:`.")
    parent = document.data.get("extends") or "base"
    try:
        if not isinstance(parent, str):
            raise InputError("give one bundled name or path.")
        if not depth_left:
            raise InputError(f"this forms a loop, or is past the limit of {MAX_EXTENDS} files.")
        parent_path = locate(parent, "protocol", path.parent)
    except InputError as error:
        raise refusal(document, [Problem(("extends",), str(error))]) from None
    base = _with_ancestors(parent_path, depth_left - 1, {*keys, *document.data})
    if blanks := list(_ambiguous_blanks(document.data, ())):
        raise refusal(document, blanks)
    replaced = [kind.key for kind in kinds() if kind.key in document.data and not kind.inherits]
    skipped = (*_NOT_INHERITED, *replaced)
    data = {key: value for key, value in base.data.items() if key not in skipped}
    positions = {key: each for key, each in base.positions.items() if key[0] not in skipped}
    return document.over(Document(data, base.source, positions))


def _ambiguous_blanks(data: dict[str, Any], location: Location) -> Iterator[Problem]:
    holds_names = location in (("conditions",), ("factors",)) or location[:-1] == ("factors",)
    for key, value in data.items():
        if isinstance(value, dict):
            yield from _ambiguous_blanks(value, (*location, key))
        elif value is None and key in _CURES_FOR_BLANKS and not holds_names:
            yield Problem((*location, key), f"a blank is ambiguous here. {_CURES_FOR_BLANKS[key]}")


def _resolved(document: Document, warn: Callable[[str], None]) -> LoadedProtocol:
    if isinstance(written := document.data.get("conditions"), dict):
        kept = {name: part or {} for name, part in written.items() if part != "drop"}
        document = replace(document, data=document.data | {"conditions": kept})
    kind = kind_of(document.data)
    file = validated(file_schema(kind.file), document, protocol_problems)
    for text in located(document, idle_settings(file)):
        warn(text)
    conditions = file.resolved_conditions()
    sources = {
        name: SourceFile(reference, document.folder(("extensions", name)))
        for name, reference in sorted(file.extensions.items())
    }
    task = file.resolved_task(document, warn)
    sources |= task.sources
    conditions = {name: _with_whole_agent(each, task.sites) for name, each in conditions.items()}
    templates = {*task.templates, *_templates_of_stages(file, conditions)}
    folders = _agent_folders(file, document, conditions)
    settings = {key: getattr(file, key) for key in Settings.model_fields.keys() - {"prompts"}}
    if not document.data.get("margin"):
        settings["margin"] = kind.margin
    protocol = Protocol(
        **settings,
        setup=task.setup,
        prompts={name: file.prompts[name].strip() for name in sorted(templates)},
        conditions=conditions,
        contrasts=tuple(file.resolved_contrasts()),
        extensions={name: source.code for name, source in sources.items()},
        agent_files=_agent_files(conditions, folders, task.sites, warn),
    )
    if protocol.fork and len(conditions) > 1 and not protocol.fork_groups():
        message = "no two conditions have identical first requests. Write `fork: false`."
        raise refusal(document, [Problem(("fork",), message)])
    return LoadedProtocol(
        protocol=protocol,
        materials=task.materials,
        sources=sources,
        folders=folders,
        sites=task.sites,
        mistakes=task.mistakes,
    )


def _with_whole_agent(condition: Condition, sites: Sites | None) -> Condition:
    if not condition.agent:
        return condition
    agent = with_its_command(condition.agent, is_sandboxed=bool(sites and sites.sandbox))
    if sites and "calls" not in agent.model_fields_set:
        agent = agent.model_copy(update={"calls": _CALLS_IN_A_WORKSPACE})
    return condition.model_copy(update={"agent": agent})


def _templates_of_stages(file: ProtocolFile, conditions: Mapping[str, Condition]) -> set[str]:
    stages = [entry.stage for each in conditions.values() for entry in each.named_stages.values()]
    used = {name for stage in stages for name in stage.templates}
    if any(isinstance(stage, OwnStage) for stage in stages):
        # A user's stage may use any of them, so each one that was reworded counts.
        standard = file.kind.wording
        used |= {name for name in STAGE_WORDING if file.prompts[name].strip() != standard[name]}
    return used


def _agent_folders(
    file: ProtocolFile, document: Document, conditions: Mapping[str, Condition]
) -> dict[str, Path]:
    folders: dict[str, Path] = {}
    for name, condition in conditions.items():
        if agent := condition.agent:
            location = file.written_at(name, "agent", "preset" if agent.preset else "command")
            folder = document.folder(location)
            if folders.setdefault(agent.label, folder).resolve() != folder.resolve():
                message = "this command also runs in another file's folder. Write its path in full."
                raise refusal(document, [Problem(location[:-1], message)])
    return folders


def _agent_files(
    conditions: Mapping[str, Condition],
    folders: Mapping[str, Path],
    sites: Sites | None,
    warn: Callable[[str], None],
) -> dict[str, dict[str, str]]:
    """The SHA-256 of each agent's files, by condition."""
    digests = {}
    for name, condition in conditions.items():
        if agent := condition.agent:
            folder = folders[agent.label]
            paths = code_files(agent.command, agent.files, folder)
            digests[name] = digests_of(paths, folder)
            if sites and name in sites.variants:
                digests[name] |= digests_of(sites.variants[name].added.values(), folder.resolve())
            for script in unhashed_scripts(agent.command, paths, folder):
                warn(
                    f"{script} stands inside the command of {name}, where dcf does not hash it. "
                    "List it under the agent's `files`, so that a change is noticed."
                )
    return digests


def _python_files(document: Document) -> dict[str, SourceFile]:
    files: dict[str, SourceFile] = {}
    for location, model in _python_models(document.data, (), ""):
        source = SourceFile(model.removeprefix(PYTHON_PREFIX), document.folder(location))
        if files.setdefault(model, source).path.resolve() != source.path.resolve():
            message = f"{model} means {files[model].path} elsewhere. Rename one of the files."
            raise refusal(document, [Problem(location, message)])
    return files


def _python_models(value: Any, location: Location, key: str) -> Iterator[tuple[Location, str]]:
    """Each `python:` model that is named within `value`, which stands under `key`."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _python_models(item, (*location, name), name)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _python_models(item, (*location, index), key)
    elif key in _NAMES_A_MODEL and str(value).startswith(PYTHON_PREFIX):
        yield location, value
