"""From a protocol file, what it extends and the flags, to one resolved protocol."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dcf.errors import InputError
from dcf.files.bundled import ITEMS_BASE, bundled, locate
from dcf.files.digest import derived_seed
from dcf.files.document import Document, Location, read_document
from dcf.files.spec import Problem, refusal, validated
from dcf.notices import tell
from dcf.protocol.agent import file_digests
from dcf.protocol.checks import protocol_problems, templates_of
from dcf.protocol.code import PYTHON_PREFIX, SourceFile
from dcf.protocol.file import ProtocolFile
from dcf.protocol.item_checks import variable_problems
from dcf.protocol.overrides import Deviation, check_review_settings, describe_changes, overridden
from dcf.protocol.schema import Generator, Protocol, Settings
from dcf.protocol.templates import templates_used, variables_in
from dcf.tasks.items.item_set import check_templates, load_items
from dcf.tasks.items.settings import SCORER, SCORERS, Item, ItemSet, ItemSettings
from dcf.tasks.machine.deep_generator import configurations_of_depth, generate_deep_environment
from dcf.tasks.machine.environment import Environment
from dcf.tasks.machine.environment_file import load_environment
from dcf.tasks.machine.generator import generate_environment

MAX_EXTENDS = 8
_GRADER = {"grader_system", "grader_request"}
_NAMES_A_MODEL = ("model", "models", "reviewer", "judge")
_NOT_INHERITED = ("format", "name", "version", "question", "reported")


@dataclass(frozen=True)
class LoadedProtocol:
    protocol: Protocol
    deviations: tuple[Deviation, ...]
    sources: Mapping[str, SourceFile]
    agents: Mapping[str, SourceFile]
    """The files of the `python:` models that it names."""
    items: tuple[Item, ...] = ()
    folders: Mapping[str, Path] = field(default_factory=dict)
    """Where each agent's command runs, by its label."""


def load_protocol(reference: str, overrides: Mapping[str, Any] | None = None) -> LoadedProtocol:
    document = _with_ancestors(locate(reference, "protocol"), MAX_EXTENDS)
    as_written = _resolved(document)
    if not overrides:
        return replace(as_written, agents=_agents(document))
    loaded = _resolved(document := overridden(document, overrides))
    check_review_settings(overrides, as_written.protocol)
    deviations = tuple(
        Deviation(kind="override", text=f"{path} is {now}; in the protocol it is {was}")
        for path, was, now in describe_changes(as_written.protocol, loaded.protocol)
    )
    return replace(loaded, deviations=deviations, agents=_agents(document))


def environment_of_block(protocol: Protocol, block: int) -> Environment:
    if protocol.environment:
        return protocol.environment
    assert protocol.generator
    seed = protocol.seed if protocol.generator.seed is None else protocol.generator.seed
    return generated(protocol.generator, derived_seed(seed, "environment", block))


def generated(generator: Generator, seed: int) -> Environment:
    sizes = (generator.mechanisms, generator.operations, generator.length)
    if generator.depth:
        return generate_deep_environment(seed, configurations_of_depth(generator.depth), *sizes)
    return generate_environment(seed, *sizes, generator.experiments)


def _with_ancestors(path: Path, depth_left: int, on_items: bool = False) -> Document:
    document = read_document(path)
    if path == bundled("protocol")["base"]:
        return read_document(ITEMS_BASE) if on_items else document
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
    base = _with_ancestors(parent_path, depth_left - 1, on_items or "task" in document.data)
    skipped = (*_NOT_INHERITED, *(["environment"] if "environment" in document.data else []))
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
    file = validated(ProtocolFile, document, protocol_problems)
    conditions = file.resolved_conditions()
    sources = {
        name: SourceFile(reference, _folder(document, ("extensions", name)))
        for name, reference in sorted(file.extensions.items())
    }
    used = templates_used(conditions.values())
    settings = {key: getattr(file, key) for key in Settings.model_fields.keys() - {"prompts"}}
    items: tuple[Item, ...] = ()
    if file.task:
        settings["task"], items = _items(file, file.task, document)
        settings["margin"] = file.margin if document.data.get("margin") else None
        used = (used & file.prompts.keys()) | (_GRADER if file.task.scorer == "judge" else set())
        if file.task.scorer not in SCORERS:
            sources[SCORER] = _scorer(file.task.scorer, document)
    else:
        settings |= _environment(file, document)
    folders = _agent_folders(file, document)
    protocol = Protocol(
        agent_files={
            name: file_digests(condition.agent, folders[condition.agent.label])
            for name, condition in conditions.items()
            if condition.agent
        },
        **settings,
        prompts={key: file.prompts[key].strip() for key in sorted(used)},
        conditions=conditions,
        contrasts=tuple(file.resolved_contrast(entry) for entry in file.contrasts),
        extensions={name: source.code for name, source in sources.items()},
    )
    if protocol.fork and len(conditions) > 1 and not protocol.fork_groups():
        message = "no two conditions have identical first requests. Write `fork: false`."
        raise refusal(document, [Problem(("fork",), message)])
    return LoadedProtocol(protocol, (), sources, {}, items, folders)


def _agent_folders(file: ProtocolFile, document: Document) -> dict[str, Path]:
    folders: dict[str, Path] = {}
    for location, part in file.condition_parts():
        if part.agent:
            folder = _folder(document, (*location, "agent", "command"))
            if folders.setdefault(part.agent.label, folder).resolve() != folder.resolve():
                message = "this command also runs in another file's folder. Write its path in full."
                raise refusal(document, [Problem((*location, "agent"), message)])
    return folders


def _items(
    file: ProtocolFile, settings: ItemSettings, document: Document
) -> tuple[ItemSet, tuple[Item, ...]]:
    path = (
        _folder(document, ("task", "items")) / Path(settings.items.replace("\\", "/")).expanduser()
    )
    if not path.is_file():
        raise refusal(document, [Problem(("task", "items"), f"{path} is no file. Check the path.")])
    templates = list(templates_of(file))
    own = {
        ".".join(map(str, at)): (source, name)
        for at, source, name in templates
        if at[0] != "prompts"
    }
    wanted = {name for source, _ in own.values() for name in variables_in(source)}
    task, items = load_items(settings, path, file.seed, wanted)
    problems = [
        Problem(location, message)
        for location, source, name in templates
        if not document.place(location).startswith(str(ITEMS_BASE))
        for message in variable_problems(source, name, task)
    ]
    if problems:
        raise refusal(document, problems)
    others = ("task.prompt", "task.rubric", "when")
    check_templates(
        task, path, items, {k: s for k, (s, name) in own.items() if name not in others and "{" in s}
    )
    return task, tuple(item for _, item in items)


def _scorer(reference: str, document: Document) -> SourceFile:
    try:
        return SourceFile(reference, _folder(document, ("task", "scorer")))
    except InputError as error:
        raise refusal(document, [Problem(("task", "scorer"), str(error))]) from None


def _environment(file: ProtocolFile, document: Document) -> dict[str, Any]:
    assert file.environment
    if file.environment.generate:
        generator = file.environment.generate.sized()
        if generator.each_block:
            return {"generator": generator}
        seed = file.seed if generator.seed is None else generator.seed
        return {"environment": generated(generator, seed)}
    reference, folder = str(file.environment.file), _folder(document, ("environment",))
    try:
        locate(reference, "environment", folder)
    except InputError as error:
        raise refusal(document, [Problem(("environment",), str(error))]) from None
    return {"environment": load_environment(reference, folder)}


def _agents(document: Document) -> dict[str, SourceFile]:
    agents: dict[str, SourceFile] = {}
    for location, model in _python_models(document.data, ()):
        reference, folder = model.removeprefix(PYTHON_PREFIX), _folder(document, location)
        file = reference.rpartition(":")[0].replace("\\", "/")
        if not (folder / file).exists() and Path(file).exists():
            tell(
                f"Warning: {document.place(location)}: {file} is in the working folder, and not "
                "beside the protocol. It is used; to run from anywhere, move it or mend the path."
            )
            folder = Path()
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


def _folder(document: Document, location: Location) -> Path:
    """Paths are relative to the file that holds them."""
    place = document.place(location)
    return Path() if place.startswith("--set ") else Path(place.rpartition(":")[0]).parent
