"""Reading JSON that an agent or a server wrote, and which may have any shape."""

import json
from typing import Any

from dcf.episode.messages import Json


def json_object(text: object) -> Json | None:
    """The object that the text spells, or None if it spells anything else."""
    try:
        value = json.loads(text) if isinstance(text, str) else None
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def at(value: Any, *path: str) -> Any:
    """The value under these nested keys, or None if there is none."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def objects(items: Any) -> list[Json]:
    """The objects in a list. Any other value holds none."""
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def first(items: Any) -> Json:
    return next(iter(objects(items)), {})


def are_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)


def text_in(value: Any) -> str:
    """A string as it is, or the text in a list of parts."""
    if isinstance(value, str):
        return value
    return "".join(text_in(part.get("text")) for part in objects(value))


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def without_none(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
