"""How two protocols differ, and the ways in which a run departs from its own."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from dcf.files.spec import Frozen
from dcf.protocol.schema import Protocol


@dataclass(frozen=True)
class Change:
    path: str
    was: Any
    now: Any


class Deviation(Frozen):
    kind: Literal["override", "extended", "route", "code", "repair"]
    text: str
    """The deviation in words, which are part of the run's hash."""
    setting: str | None = None
    """The path of the setting that it concerns."""
    values: tuple[str, str] | None = None
    """For a flag's override: the protocol's value and the run's, as they are shown."""

    @classmethod
    def of(cls, change: Change) -> "Deviation":
        was, now = shown(change.was), shown(change.now)
        text = f"{change.path} is {now}; in the protocol it is {was}"
        return cls(kind="override", text=text, setting=change.path, values=(was, now))


def differences(before: Any, after: Any, path: str = "") -> Iterator[Change]:
    """Each setting that differs between two JSON values, with both of its values."""
    if isinstance(before, dict) and isinstance(after, dict):
        if set(before) == set(after) and list(before) != list(after):
            yield Change(f"the order of {path}", list(before), list(after))
        for key in before | after:
            yield from differences(before.get(key), after.get(key), f"{path}.{key}".lstrip("."))
    elif path.endswith("stages") and _same_stages(before, after):
        for number, (old, new) in enumerate(zip(before, after, strict=True)):
            yield from differences(old, new, f"{path}.{number}")
    elif before != after:
        yield Change(path, before, after)


def _same_stages(before: Any, after: Any) -> bool:
    def kinds(stages: list[Any]) -> list[list[str]]:
        return [[kind for kind, settings in each.items() if settings] for each in stages]

    return isinstance(before, list) and isinstance(after, list) and kinds(before) == kinds(after)


class _Name(str):
    """A name, which is shown without quotation marks."""


def shown(value: Any) -> str:
    if isinstance(value, _Name):
        return value
    text = "unset" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 70 else f"{text[:67]}..."


def changes_between(before: Protocol, after: Protocol) -> list[Change]:
    """How two protocols differ. A change that every condition shares is listed once."""
    old, new = before.meaning(), after.meaning()
    # A template comes or goes only with the setting that uses it, which is the change to report.
    shared = before.prompts.keys() & after.prompts.keys()
    for dump in (old, new):
        dump["prompts"] = {name: dump["prompts"][name] for name in sorted(shared)}
    changes = []
    if type(before.setup) is type(after.setup) and (titles := after.setup.replacing(before.setup)):
        changes.append(Change(after.kind.key, *map(_Name, titles)))
        for key in type(before.setup).model_fields:
            del old[key], new[key]
    if list(before.conditions) == list(after.conditions):
        old_conditions, new_conditions = old.pop("conditions"), new.pop("conditions")
        holders: dict[str, tuple[Change, list[str]]] = {}
        for name, condition in old_conditions.items():
            for change in differences(condition, new_conditions[name]):
                holders.setdefault(repr(change), (change, []))[1].append(name)
        for change, names in holders.values():
            if len(names) == len(before.conditions):
                changes.append(change)
            else:
                changes += [replace(change, path=f"conditions.{n}.{change.path}") for n in names]
    return [*differences(old, new), *changes]
