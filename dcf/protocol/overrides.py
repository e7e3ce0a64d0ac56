"""The flags that override a protocol's settings, such as `--set`."""

import itertools
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from dcf.episode.messages import Json
from dcf.episode.settings import Sampling, Simulated
from dcf.episode.stage import Stage
from dcf.errors import InputError, suggestion
from dcf.files.document import Bare, Document, Position, merged, parse_value
from dcf.files.text import check_typed
from dcf.notices import warn
from dcf.options import RunOptions
from dcf.protocol.schema import MAX_CONDITIONS, Condition, Protocol, kind_of
from dcf.stages import STAGES, numbered

SMALL_MODEL: Mapping[str, Any] = {
    "reply_limits.rationale_length": 120,
    "reply_limits.legal_moves_only": True,
    "sampling.max_tokens": 256,
}
# Only what opens like YAML is read as YAML, so that a sentence may hold : and #.
_LIKE_YAML = re.compile(r"""\s*(["'[]|\{(?![{%])|(~|null)?\s*\Z)""")

Keys = tuple[str, ...]


def flag_overrides(options: RunOptions) -> dict[str, Any]:
    """The value for each dotted path, from --small-model, --set, --blocks, --seed and --scope."""
    settings = options.overrides
    if not isinstance(settings, Mapping):
        settings = parse_overrides(settings)
    overrides = dict(SMALL_MODEL) if options.small_model else {}
    overrides.update(settings)
    for name in ("blocks", "seed", "scope"):
        if (value := getattr(options, name)) is not None:
            if name in settings:
                warn(f"--set {name} does nothing, since --{name} is given too.")
            overrides[name] = value
    return overrides


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    overrides = {}
    for assignment in assignments:
        check_typed(assignment, "--set")
        path, equals, value = assignment.partition("=")
        if not equals or not path.strip():
            raise InputError(f"--set {assignment}: write it like --set sampling.temperature=0.7.")
        is_yaml = _LIKE_YAML.match(value)
        overrides[path.strip()] = parse_value(value, f"--set {path}") if is_yaml else Bare(value)
    return overrides


def check_review_settings(overrides: Mapping[str, Any], as_written: Protocol) -> None:
    """Refuse a review setting that would turn review on in a control unasked."""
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


def overridden(document: Document, overrides: Mapping[str, Any]) -> Document:
    """The document with the value at each dotted path changed, in turn."""
    has_limits = "reply_limits" in kind_of(document.data).own_settings
    if not has_limits and SMALL_MODEL.items() <= overrides.items():
        # Free text has no schema to tighten.
        overrides = {k: v for k, v in overrides.items() if not k.startswith("reply_limits.")}
    data, positions = dict(document.data), dict(document.positions)
    for path, value in overrides.items():
        flag, kind = f"--set {path}", kind_of(data)
        if kind.key in data:
            # Spell a name out, or one setting would replace all those that the name stands for.
            data[kind.key] = kind.spelt_out(data[kind.key])
        keys = _split(path, data)
        _check_names(keys, data, flag)
        for target in _targets(keys, data):
            data = merged(data, _change(target, value, data, flag))
            for length in range(1, len(target)):
                positions.setdefault(target[:length], Position(flag))
            positions[target] = Position(flag)
    return Document(data, document.source, positions)


def _split(path: str, data: Any) -> Keys:
    """The path split at its dots, except for those inside a name that is already there."""
    if not path:
        return ()
    fitting = [name for name in _names(data) if path == name or path.startswith(f"{name}.")]
    key = max(fitting, key=len, default=path.partition(".")[0])
    return (key, *_split(path[len(key) + 1 :], _at(data, key)))


def _check_names(keys: Keys, data: Json, flag: str) -> None:
    """Refuse an unknown condition, factor or level, so that no slip adds one to a paid run."""
    factors = {name: _names(data, "factors", name) for name in _names(data, "factors")}
    conditions = _names(data, "conditions")
    if factors:
        cells = itertools.islice(itertools.product(*factors.values()), MAX_CONDITIONS)
        conditions += map("+".join, cells)

    def check(name: str, known: Collection[str]) -> None:
        if name not in known:
            raise InputError(f"{flag}: the protocol has no '{name}'. {suggestion(name, known)}")

    match keys:
        case ("conditions", name, *_):
            check(name, conditions)
        case ("factors", factor, *rest):
            check(factor, factors)
            if rest:
                check(rest[0], factors[factor])
        case (name, *_) if name not in data and name not in Condition.model_fields:
            groups: dict[str, Collection[str]] = {
                "conditions": conditions,
                "sampling": Sampling.model_fields,
                "simulated": Simulated.model_fields,
            }
            for group, members in groups.items():
                if name in members:
                    raise InputError(f"{flag}: write it as {group}.{'.'.join(keys)}.")


def _targets(keys: Keys, data: Json) -> list[Keys]:
    """The places to change. A condition's setting that names no condition applies to every one."""
    if keys[0] not in Condition.model_fields:
        return [keys]
    parts: list[Keys] = [("conditions", name) for name in _names(data, "conditions")]
    for factor in _names(data, "factors"):
        parts += [("factors", factor, level) for level in _names(data, "factors", factor)]
    if keys[0] == "stages" and len(keys) > 1:
        # A stage's setting changes the conditions that have the stage, and not the control.
        holders = [
            (*part, *keys)
            for part in [("defaults",), *parts]
            if _position(keys[1], _stages(_at(data, *part, "stages"))) is not None
        ]
        if holders:
            return holders
    overruling = [(*part, *keys) for part in parts if _at(data, *part, *keys) is not None]
    return [("defaults", *keys), *overruling]


def _change(target: Keys, value: Any, data: Json, flag: str) -> Any:
    """What to merge into the document. A list of stages is replaced whole, with one changed."""
    depth = {"defaults": 1, "conditions": 2, "factors": 3}.get(target[0], len(target))
    part = target[:depth]
    match target[depth:]:
        case ("stages", name, *keys):
            if stages := _stages(_at(data, *part, "stages") or _at(data, "defaults", "stages")):
                return _nested((*part, "stages"), _with_setting(stages, name, keys, value, flag))
    return _nested(target, value)


def _with_setting(
    stages: list[tuple[str, Any]], name: str, keys: list[str], value: Any, flag: str
) -> list[Json]:
    index = _position(name, stages)
    if index is None:
        names = numbered(kind for kind, _ in stages)
        raise InputError(f"{flag}: there is no stage '{name}'. {suggestion(name, names)}")
    kind, settings = stages[index]
    if name.isdecimal() and keys[:1] == [kind]:  # A deviation gives its path as stages.0.vote.n.
        keys = keys[1:]
    in_full = STAGES.get(kind, Stage).in_full
    stages[index] = kind, merged(in_full(settings), in_full(_nested(tuple(keys), value)))
    return [{kind: settings} for kind, settings in stages]


def _stages(written: Any) -> list[tuple[str, Any]]:
    """Each stage's kind and settings, from any of the forms in which they may be written."""
    if not written:
        return []
    if isinstance(written, list):
        return [stage for entry in written for stage in _stages(entry)]
    return list(written.items()) if isinstance(written, dict) else [(str(written), None)]


def _position(name: str, stages: list[tuple[str, Any]]) -> int | None:
    """The index of the stage that a name or a number means."""
    for index, label in enumerate(numbered(kind for kind, _ in stages)):
        if name in (label, str(index)):
            return index
    return None


def _at(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _names(data: Any, *keys: str) -> list[str]:
    value = _at(data, *keys)
    return list(value) if isinstance(value, dict) else []


def _nested(keys: Keys, value: Any) -> Any:
    return {keys[0]: _nested(keys[1:], value)} if keys else value
