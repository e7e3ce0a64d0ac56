"""An override that reaches into a list of stages, as in `stages.vote.n` or `stages.0.vote.n`."""

from collections.abc import Sequence
from typing import Any

from dcf.episode.stage import Stage
from dcf.errors import InputError, suggestion
from dcf.files.document import Location, merged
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
