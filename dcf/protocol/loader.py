"""From a protocol file, what it extends and the flags, to one resolved protocol."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dcf.episode.extensions import OwnStage
from dcf.errors import InputError
from dcf.files.bundled import bundled, locate
from dcf.files.document import Document, Location, read_document
from dcf.files.spec import Problem, located, refusal, validated
from dcf.notices import tell
from dcf.process.command import code_files, digests_of, unhashed_scripts
from dcf.protocol.checks import idle_settings, protocol_problems
from dcf.protocol.code import PYTHON_PREFIX, SourceFile
from dcf.protocol.deviations import Deviation, changes_between
from dcf.protocol.file import ProtocolFile, file_schema
from dcf.protocol.kinds import Materials, kind_of, kinds
from dcf.protocol.overrides import check_review_settings, overridden
from dcf.protocol.schema import Protocol, Settings
from dcf.stages import STAGE_WORDING
from dcf.workspace.values import Sites

MAX_EXTENDS = 8
_NAMES_A_MODEL = ("model", "models", "reviewer", "judge")
_NOT_INHERITED = ("format", "name", "version", "question", "reported")


@dataclass(frozen=True)
class LoadedProtocol:
    protocol: Protocol
    deviations: tuple[Deviation, ...]
    sources: Mapping[str, SourceFile]
    agents: Mapping[str, SourceFile]
    """The files of the `python:` models that it names."""
    materials: Materials
    folders: Mapping[str, Path]
    """Where each agent's command runs, by its label."""
    warnings: tuple[str, ...]
    sites: Sites | None


def load_protocol(reference: str, overrides: Mapping[str, Any] | None = None) -> LoadedProtocol:
    document = _with_ancestors(locate(reference, "protocol"), MAX_EXTENDS)
    loaded = as_written = _resolved(document)
    if overrides:
        loaded = _resolved(document := overridden(document, overrides))
        check_review_settings(overrides, as_written.protocol)
    for warning in loaded.warnings:
        tell(f"Warning: {warning}")
    changes = changes_between(as_written.protocol, loaded.protocol) if overrides else ()
    return replace(loaded, deviations=tuple(map(Deviation.of, changes)), agents=_agents(document))


def _with_ancestors(path: Path, depth_left: int, keys: Collection[str] = ()) -> Document:
    document = read_document(path)
    if path == bundled("protocol")["base"]:
        kind = kind_of(keys)
        return read_document(kind.base).over(Document({"prompts": kind.wording}, str(kind.base)))
    for kind in kinds():
        if advice := kind.misplaced(document.data):
            raise InputError(f"{path} {advice}")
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
    skipped = (
        *_NOT_INHERITED,
        *(k.key for k in kinds() if k.key in document.data and not k.inherits),
    )
    data = {key: value for key, value in base.data.items() if key not in skipped}
    places = {key: place for key, place in base.places.items() if key[0] not in skipped}
    if blanks := list(_ambiguous_blanks(document.data, ())):
        raise refusal(document, blanks)
    return document.over(Document(data, base.source, places))


def _ambiguous_blanks(value: Any, location: Location) -> Iterator[Problem]:
    cures = {"review": "Write `review: true` or `review: false`.", "fields": "List the fields."}
    holds_names = location in (("conditions",), ("factors",)) or location[:-1] == ("factors",)
    for key, item in value.items() if isinstance(value, dict) else ():
        if item is None and key in cures and not holds_names:
            yield Problem((*location, key), f"a blank is ambiguous here. {cures[key]}")
        yield from _ambiguous_blanks(item, (*location, key))


def _resolved(document: Document) -> LoadedProtocol:
    if isinstance(conditions := document.data.get("conditions"), dict):
        kept = {name: part or {} for name, part in conditions.items() if part != "drop"}
        document = Document(document.data | {"conditions": kept}, document.source, document.places)
    file = validated(file_schema(), document, protocol_problems)
    conditions = file.resolved_conditions()
    sources = {
        name: SourceFile(reference, document.folder(("extensions", name)))
        for name, reference in sorted(file.extensions.items())
    }
    resolved = file.kind.resolve(file, document)
    sources |= resolved.sources
    stages = [entry.stage for each in conditions.values() for entry in each.named_stages.values()]
    used = {*resolved.templates, *(name for stage in stages for name in stage.templates)}
    if any(isinstance(stage, OwnStage) for stage in stages):
        # A user's stage may say any of them.
        used |= {n for n in STAGE_WORDING if file.prompts[n].strip() != file.kind.wording[n]}
    settings = {key: getattr(file, key) for key in Settings.model_fields.keys() - {"prompts"}}
    settings["margin"] = file.margin if document.data.get("margin") else file.kind.margin
    folders = _agent_folders(file, document)
    agents = {name: each.agent for name, each in conditions.items() if each.agent}
    code = {n: code_files(a.command, a.files, folders[a.label]) for n, a in agents.items()}
    warnings = located(document, idle_settings(file)) + [
        f"{script} stands inside the command of {name}, where dcf does not hash it. List it under "
        "the agent's `files`, so that a change is noticed."
        for name, agent in agents.items()
        for script in unhashed_scripts(agent.command, code[name], folders[agent.label])
    ]
    protocol = Protocol(
        agent_files={n: digests_of(code[n], folders[a.label]) for n, a in agents.items()},
        **settings,
        setup=resolved.setup,
        prompts={key: file.prompts[key].strip() for key in sorted(used)},
        conditions=conditions,
        contrasts=tuple(file.resolved_contrast(entry) for entry in file.contrasts),
        extensions={name: source.code for name, source in sources.items()},
    )
    if protocol.fork and len(conditions) > 1 and not protocol.fork_groups():
        message = "no two conditions have identical first requests. Write `fork: false`."
        raise refusal(document, [Problem(("fork",), message)])
    return LoadedProtocol(
        protocol,
        (),
        sources,
        {},
        resolved.materials,
        folders,
        (*warnings, *resolved.warnings),
        resolved.sites,
    )


def _agent_folders(file: ProtocolFile, document: Document) -> dict[str, Path]:
    folders: dict[str, Path] = {}
    for location, part in file.condition_parts():
        if part.agent:
            folder = document.folder((*location, "agent", "command"))
            if folders.setdefault(part.agent.label, folder).resolve() != folder.resolve():
                message = "this command also runs in another file's folder. Write its path in full."
                raise refusal(document, [Problem((*location, "agent"), message)])
    return folders


def _agents(document: Document) -> dict[str, SourceFile]:
    agents: dict[str, SourceFile] = {}
    for location, model in _python_models(document.data, ()):
        reference, folder = model.removeprefix(PYTHON_PREFIX), document.folder(location)
        source = SourceFile(reference, folder)
        if agents.setdefault(model, source).path.resolve() != source.path.resolve():
            message = f"{model} means {agents[model].path} elsewhere. Rename one of the files."
            raise refusal(document, [Problem(location, message)])
    return agents


def _python_models(value: Any, location: Location) -> Iterator[tuple[Location, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _python_models(item, (*location, key))
    elif [key for key in location if isinstance(key, str)][-1] in _NAMES_A_MODEL and str(
        value
    ).startswith(PYTHON_PREFIX):
        yield location, value
