"""Flags that override a protocol. Each is recorded as a deviation."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from dcf.episode.sampling import Sampling
from dcf.episode.simulated import Simulated
from dcf.episode.stage import Stage
from dcf.errors import InputError, suggestion
from dcf.files.document import Bare, Document, Location, merged, parse_value
from dcf.files.text import check_typed
from dcf.notices import tell
from dcf.protocol.kinds import kind_of
from dcf.protocol.schema import MAX_CONDITIONS, Condition, Protocol
from dcf.stages import STAGES, numbered


def nested(keys: Location, value: Any) -> Any:
    return {keys[0]: nested(keys[1:], value)} if keys else value


def stage_names(stages: Any) -> list[str]:
    return numbered(name for name, _ in _entries(stages))


def with_stage_setting(stages: Any, keys: Sequence[str], value: Any, path: str) -> list[Any]:
    """The list with one stage changed. `keys` are those after `stages`."""
    entries, names = _entries(stages), stage_names(stages)
    name, *rest = keys
    if name.isdecimal() and int(name) < len(names):
        index = int(name)
        rest = rest[1:] if rest[:1] == [entries[index][0]] else rest
    elif name in names:
        index = names.index(name)
    else:
        raise InputError(f"--set {path}: there is no stage '{name}'. {suggestion(name, names)}")
    kind, settings = entries[index]
    in_full = STAGES.get(kind, Stage).in_full
    change = nested(tuple(rest), value)
    entries[index] = kind, merged(in_full(settings), in_full(change))
    return [{kind: settings} for kind, settings in entries]


def _entries(stages: Any) -> list[tuple[str, Any]]:
    listed = stages if isinstance(stages, list) else [stages] if stages else []
    return [
        next(iter(entry.items())) if isinstance(entry, dict) and entry else (str(entry), None)
        for entry in listed
    ]


SMALL_MODEL: Mapping[str, Any] = {
    "reply_limits.rationale_length": 120,
    "reply_limits.legal_moves_only": True,
    "sampling.max_tokens": 256,
}


def flag_overrides(
    settings: Mapping[str, Any],
    blocks: int | None = None,
    seed: int | None = None,
    small_model: bool = False,
) -> dict[str, Any]:
    given = {name: n for name, n in (("blocks", blocks), ("seed", seed)) if n is not None}
    for name in given.keys() & settings.keys():
        tell(f"Warning: --set {name} does nothing, since --{name} is given too.")
    return {**(SMALL_MODEL if small_model else {}), **settings, **given}


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    overrides = {}
    for assignment in assignments:
        check_typed(assignment, "--set")
        path, equals, value = assignment.partition("=")
        if not equals or not path.strip():
            raise InputError(f"--set {assignment}: write it like --set sampling.temperature=0.7.")
        # Only what opens like YAML is read as YAML, so that a sentence may hold : and #.
        is_yaml = value.strip() in ("", "~", "null") or re.match(
            r"""\s*(["'[]|\{(?![{%]))""", value
        )
        overrides[path.strip()] = parse_value(value, f"--set {path}") if is_yaml else Bare(value)
    return overrides


def overridden(document: Document, overrides: Mapping[str, Any]) -> Document:
    """A condition's setting that is given without a condition applies to every one."""
    has_limits = "reply_limits" in kind_of(document.data).own_settings
    if not has_limits and SMALL_MODEL.items() <= overrides.items():
        # Free text has no schema to tighten.
        overrides = {k: v for k, v in overrides.items() if not k.startswith("reply_limits.")}
    for path, value in overrides.items():
        if (kind := kind_of(document.data)).key in document.data:
            # Or a setting would replace the name, and the other settings that it stands for.
            spelt = {kind.key: kind.spelt_out(document.data[kind.key])}
            document = Document(document.data | spelt, document.source, document.places)
        keys = _keys(path, document.data)
        _check_target(path, keys, document.data)
        for target in _targets(keys, document.data):
            change = _change(target, value, document.data, path)
            places = {target[:n]: f"--set {path}" for n in range(1, len(target) + 1)}
            places = {**places, **document.places, target: f"--set {path}"}
            document = Document(merged(document.data, change), document.source, places)
    return document


def _targets(keys: Location, data: dict[str, Any]) -> list[Location]:
    if keys[0] not in Condition.model_fields:
        return [keys]
    if keys[0] == "stages" and len(keys) > 1:
        # A stage's setting changes the conditions that have the stage, and not the control.
        holders = [
            (*part, *keys)
            for part in _parts_that_set(("stages",), data)
            if (names := stage_names(_at(data, (*part, "stages"))))
            and keys[1] in (*names, *map(str, range(len(names))))
        ]
        if holders:
            return holders
    return [(*part, *keys) for part in _parts_that_set(keys, data)]


def _change(target: Location, value: Any, data: dict[str, Any], path: str) -> Any:
    """What to merge into the document. A list of stages is replaced whole, with one changed."""
    depth = {"defaults": 2, "conditions": 3, "factors": 4}.get(str(target[0]), 0)
    head, rest = target[:depth], list(map(str, target[depth:]))
    if head[-1:] == ("stages",) and rest:
        stages = _at(data, head) or _at(data, ("defaults", "stages"))
        if stages:
            changed = with_stage_setting(stages, rest, value, path)
            return nested(head, changed)
    return nested(target, value)


def _at(data: Any, location: Location) -> Any:
    for key in location:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _check_target(path: str, keys: Location, data: dict[str, Any]) -> None:
    """A slip of the finger must not add a condition to a paid run."""
    conditions = [name for name, _ in _items(data.get("conditions"))]
    factors = {name: dict(_items(levels)) for name, levels in _items(data.get("factors"))}
    if 0 < math.prod(map(len, factors.values())) <= MAX_CONDITIONS and factors:
        conditions += map("+".join, itertools.product(*factors.values()))
    head, *rest = map(str, keys)
    known: list[Iterable[str]] = []
    if head == "conditions":
        known = [conditions]
    elif head == "factors" and rest:
        known = [factors, factors.get(rest[0], ())]
    for name, names in zip(rest, known, strict=False):
        if name not in names:
            raise InputError(
                f"--set {path}: the protocol has no '{name}'. {suggestion(name, names)}"
            )
    groups = {
        "conditions": conditions,
        "sampling": Sampling.model_fields,
        "simulated": Simulated.model_fields,
    }
    for group, members in groups.items():
        if head in members and head not in {*data, *Condition.model_fields}:
            raise InputError(f"--set {path}: write it as {group}.{path}.")


def check_review_settings(overrides: Mapping[str, Any], as_written: Protocol) -> None:
    """Any review setting turns review on, which must not happen to a control unasked."""
    reviewed = [name for name, condition in as_written.conditions.items() if condition.review]
    controls = [name for name in as_written.conditions if name not in reviewed]
    if not (reviewed and controls) or "review" in overrides:
        return
    for path in overrides:
        if path.startswith("review."):
            raise InputError(
                f"--set {path} would turn review on in {', '.join(controls)} too. Name a "
                f"condition, as in conditions.{reviewed[0]}.{path}, or put --set review=true first."
            )


def _keys(path: str, data: Any) -> Location:
    """The path split at its dots, except for those inside a name that is already there."""
    if not path:
        return ()
    names = data if isinstance(data, dict) else {}
    fitting = [name for name in names if path == name or path.startswith(f"{name}.")]
    key = max(fitting, key=len, default=path.partition(".")[0])
    return (key, *_keys(path[len(key) + 1 :], names.get(key)))


def _parts_that_set(keys: Location, data: dict[str, Any]) -> Iterator[Location]:
    yield ("defaults",)
    parts: list[tuple[Location, Any]] = [
        (("conditions", name), part) for name, part in _items(data.get("conditions"))
    ]
    for factor, levels in _items(data.get("factors")):
        parts += [(("factors", factor, name), part) for name, part in _items(levels)]
    for location, part in parts:
        for key in keys:
            part = dict(_items(part)).get(str(key))
        if part is not None:
            yield location


def _items(value: Any) -> list[tuple[str, Any]]:
    return list(value.items()) if isinstance(value, dict) else []
