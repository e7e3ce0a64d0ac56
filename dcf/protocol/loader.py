"""From a protocol file, what it extends and the flags, to one resolved protocol."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dcf.errors import InputError
from dcf.files.bundled import bundled, locate
from dcf.files.digest import derived_seed
from dcf.files.document import Document, Location, read_document
from dcf.files.spec import Problem, refusal, validated
from dcf.notices import tell
from dcf.protocol.checks import protocol_problems
from dcf.protocol.code import PYTHON_PREFIX, SourceFile
from dcf.protocol.file import ProtocolFile
from dcf.protocol.overrides import Deviation, check_review_settings, describe_changes, overridden
from dcf.protocol.schema import Generator, Protocol, Settings
from dcf.protocol.templates import templates_used
from dcf.tasks.machine.environment import Environment
from dcf.tasks.machine.environment_file import load_environment
from dcf.tasks.machine.generator import generate_environment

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


def load_protocol(reference: str, overrides: Mapping[str, Any] | None = None) -> LoadedProtocol:
    document = _with_ancestors(locate(reference, "protocol"), MAX_EXTENDS)
    as_written, sources = _resolved(document)
    if not overrides:
        return LoadedProtocol(as_written, (), sources, _agents(document))
    protocol, sources = _resolved(document := overridden(document, overrides))
    check_review_settings(overrides, as_written)
    deviations = tuple(
        Deviation(kind="override", text=f"{path} is {now}; in the protocol it is {was}")
        for path, was, now in describe_changes(as_written, protocol)
    )
    return LoadedProtocol(protocol, deviations, sources, _agents(document))


def environment_of_block(protocol: Protocol, block: int) -> Environment:
    if protocol.environment:
        return protocol.environment
    assert protocol.generator
    seed = protocol.seed if protocol.generator.seed is None else protocol.generator.seed
    return generated(protocol.generator, derived_seed(seed, "environment", block))


def generated(generator: Generator, seed: int) -> Environment:
    return generate_environment(seed, **generator.model_dump(exclude={"seed", "each_block"}))


def _with_ancestors(path: Path, depth_left: int) -> Document:
    document = read_document(path)
    if path == bundled("protocol")["base"]:
        return document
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
    base = _with_ancestors(parent_path, depth_left - 1)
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


def _resolved(document: Document) -> tuple[Protocol, dict[str, SourceFile]]:
    if isinstance(conditions := document.data.get("conditions"), dict):
        kept = {name: part or {} for name, part in conditions.items() if part != "drop"}
        document = Document(document.data | {"conditions": kept}, document.source, document.places)
    file = validated(ProtocolFile, document, protocol_problems)
    conditions = file.resolved_conditions()
    sources = {
        name: SourceFile(reference, _folder(document, ("extensions", name)))
        for name, reference in sorted(file.extensions.items())
    }
    protocol = Protocol(
        **{key: getattr(file, key) for key in Settings.model_fields.keys() - {"prompts"}},
        **_environment(file, document),
        prompts={
            key: file.prompts[key].strip() for key in sorted(templates_used(conditions.values()))
        },
        conditions=conditions,
        contrasts=tuple(file.resolved_contrast(entry) for entry in file.contrasts),
        extensions={name: source.code for name, source in sources.items()},
    )
    if protocol.fork and len(conditions) > 1 and not protocol.fork_groups():
        message = "no two conditions have identical first requests. Write `fork: false`."
        raise refusal(document, [Problem(("fork",), message)])
    return protocol, sources


def _environment(file: ProtocolFile, document: Document) -> dict[str, Any]:
    if generator := file.environment.generate:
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
