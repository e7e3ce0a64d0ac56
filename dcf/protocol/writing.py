"""A resolved protocol as a file again, which loads to the same hash."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from decimal import Decimal
from itertools import count

import yaml

from dcf.episode.messages import Json
from dcf.protocol.file import parse_weights
from dcf.protocol.schema import Condition, Contrast, Protocol, Settings


def protocol_text(protocol: Protocol, task: Json, extensions: Mapping[str, str]) -> str:
    """`task` is what its kind writes, and `extensions` gives each as `file.py:name`."""
    stated = {"format", "name", "blocks", "seed", "replies", "margin"}
    settings = protocol.model_dump(mode="json", include=stated)
    rest = Settings.model_fields.keys() - stated - {"prompts"}
    settings |= protocol.model_dump(mode="json", include=rest, exclude_defaults=True)
    standard = protocol.kind.wording
    has_fields = "fields" in protocol.kind.own_settings
    conditions = {name: _condition(each, has_fields) for name, each in protocol.conditions.items()}
    agent, *others = (each.get("agent") for each in conditions.values())
    is_common = bool(agent and others) and all(other == agent for other in others)
    for written in conditions.values() if is_common else ():
        del written["agent"]
    parts = {
        protocol.kind.key: task,
        "extensions": dict(extensions),
        "defaults": {"agent": agent} if is_common else {},
        "conditions": conditions,
        "contrasts": [_contrast(each, protocol.conditions) for each in protocol.contrasts],
        "prompts": {n: text for n, text in protocol.prompts.items() if text != standard.get(n)},
    }
    data = {key: value for key, value in (settings | parts).items() if value or value == 0}
    return yaml.safe_dump(data, sort_keys=False, width=100)


def _condition(condition: Condition, has_fields: bool) -> Json:
    """What would be inherited if it were left out is always written."""
    written = condition.model_dump(mode="json", exclude_defaults=True)
    written |= {"fields": list(condition.fields)} if has_fields else {}
    if condition.intervene:
        written["intervene"] = list(map(_intervention, written["intervene"]))
    reviews = [
        stage["review"] for stage in (*written.get("stages", ()), written) if "review" in stage
    ]
    for review, settings in zip(reviews, condition.reviews, strict=True):
        if settings.reviewer:
            review["reviewer_sampling"] = settings.reviewer_sampling.model_dump(mode="json")
    return written


def _intervention(entry: Json) -> Json:
    """In its short form, where it has one."""
    ((name, settings),) = entry.items()
    return {name: next(iter(settings.values()))} if name != "own" and len(settings) == 1 else entry


def _contrast(contrast: Contrast, conditions: Collection[str]) -> Json | str:
    written = contrast.model_dump(mode="json", exclude_defaults=True, exclude={"weights"})
    if contrast.at_equal:
        return written | {"compare": next(iter(contrast.weights))}
    with suppress(ValueError):
        if parse_weights(contrast.name, list(conditions)) == contrast.weights:
            is_plain = (
                written.keys() == {"name"} and contrast.name.split(" ") == contrast.name.split()
            )
            return contrast.name if is_plain else written | {"compare": contrast.name}
    terms = (
        f"{'-' if weight < 0 else '+'} {_number(abs(weight), conditions)} * {name}"
        for name, weight in contrast.weights.items()
    )
    return written | {"compare": " ".join(terms)}


def _number(value: float, conditions: Collection[str]) -> str:
    """With every digit, and not spelt as any condition is named."""
    spellings = (f"{Decimal(repr(value)):f}{'0' * zeros}" for zeros in count())
    return next(text for text in spellings if text not in conditions)
