"""YAML as a tree of strings that remembers where each value stood.

Scalars stay text until the schema says what they are, so `NO` can be a name and `"3"` a number.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from dcf.errors import InputError
from dcf.files.text import read_text

MAX_BYTES = 512 * 1024
MAX_DEPTH = 32
MAX_VALUES = 50_000

Location = tuple[str | int, ...]

_TOO_DEEP = f"nesting is past the limit of {MAX_DEPTH} levels."
# Web pages put these where YAML needs plain spaces, and it would read them as part of a key.
_NO_BREAK_SPACE_AS_SYNTAX = re.compile(r"^ *+(?:[\w.+-]++:|-)?\xa0", re.M)
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class Bare(str):
    """A scalar that was not quoted."""


@dataclass(frozen=True)
class Document:
    data: dict[str, Any]
    source: str
    places: Mapping[Location, str] = field(default_factory=dict)
    """`file:line` of each key and list item."""

    def place(self, location: Location) -> str:
        """Where the value stood, or else its nearest parent."""
        for length in range(len(location), 0, -1):
            if location[:length] in self.places:
                return self.places[location[:length]]
        return self.source

    def folder(self, location: Location) -> Path:
        """A path is relative to the file that holds it, or to the working folder after a flag."""
        place = self.place(location)
        return Path() if place.startswith("--set ") else Path(place.rpartition(":")[0]).parent

    def over(self, base: "Document") -> "Document":
        """This document laid over `base`."""
        data = merged(base.data, self.data, blank_keeps_mapping=True)
        return Document(data, self.source, {**base.places, **self.places})


def merged(base: Any, change: Any, blank_keeps_mapping: bool = False) -> Any:
    """Mappings merge key by key; anything else is replaced."""
    if not (isinstance(base, dict) and isinstance(change, dict)):
        return base if blank_keeps_mapping and change is None and isinstance(base, dict) else change
    return base | {
        key: merged(base.get(key), value, blank_keeps_mapping) for key, value in change.items()
    }


def read_document(path: Path) -> Document:
    text = read_text(path, MAX_BYTES)
    if pasted := _NO_BREAK_SPACE_AS_SYNTAX.search(text):
        line = text.count("\n", 0, pasted.start()) + 1
        raise InputError(f"{path}:{line}: a no-break space stands here. Type a plain space.")
    builder = _Builder(text, str(path))
    data = builder.build()
    if not isinstance(data, dict):
        found = "is empty" if data is None else "does not hold `key: value` settings"
        raise InputError(f"{path}:1: the file {found}. `dcf init` writes one to start from.")
    return Document(data, str(path), builder.places)


def parse_value(text: str, source: str) -> Any:
    """One YAML value, as given on the command line."""
    return _Builder(text, source).build()


class _Builder:
    """Works from parser events, so that each limit trips before the work is done."""

    def __init__(self, text: str, source: str) -> None:
        self.places: dict[Location, str] = {}
        self._text = text
        self._source = source
        self._events: Iterator[Any] = iter(yaml.parse(text, Loader=_LOADER))
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = 0
        self._deepest = 0

    def build(self) -> Any:
        data = None
        try:
            for event in self._events:
                if isinstance(event, yaml.NodeEvent):
                    value = self._node(event, ())
                    if data is not None and value is not None:
                        raise self._error(event, "a second document starts here. Keep one a file.")
                    data = value if data is None else data
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except yaml.reader.ReaderError as error:
            line = self._text.encode().count(b"\n", 0, error.position) + 1
            raise InputError(
                f"{self._source}:{line}: a control character stands here. Remove it."
            ) from None
        return data

    def _node(self, event: Any, location: Location) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"*{event.anchor} refers to no finished &{event.anchor}.")
            value, size, height = self._anchors[event.anchor]
            self._count(event, size, len(location) + height)
            return value
        values_before, deepest_before, self._deepest = self._values, self._deepest, 0
        self._count(event, 1, len(location))
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(location)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(location)
        else:
            value = event.value
            if not event.style:
                value = None if value in ("", "~", "null") else Bare(value)
            # Long text weighs more, or aliases could repeat it without bound.
            self._count(event, len(event.value) // 100, len(location))
        if event.anchor:
            height = self._deepest - len(location)
            self._anchors[event.anchor] = (value, self._values - values_before, height)
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _mapping(self, location: Location) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(
                    event, "a key must be a plain word. Quote text that starts with {{ or [."
                )
            key = event.value.strip()
            if key in own:
                first = self.places[(*location, key)].rpartition(":")[2]
                raise self._error(event, f"'{key}' is already set on line {first}. Keep one.")
            self.places[(*location, key)] = self._place(event)
            value = self._node(next(self._events), (*location, key))
            if key != "<<":
                own[key] = value
                continue
            for part in value if isinstance(value, list) else [value]:
                if not isinstance(part, dict):
                    raise self._error(event, "<< must be given a mapping to merge.")
                inherited |= {name: item for name, item in part.items() if name not in inherited}
        return inherited | own

    def _sequence(self, location: Location) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            self.places[(*location, len(items))] = self._place(event)
            items.append(self._node(event, (*location, len(items))))
        return items

    def _count(self, event: Any, values: int, depth: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(event, _TOO_DEEP)
        if self._values > MAX_VALUES:
            raise self._error(
                event, f"with aliases expanded, this is past the limit of {MAX_VALUES:,} values."
            )

    def _place(self, event: Any) -> str:
        return f"{self._source}:{event.start_mark.line + 1}"

    def _error(self, event: Any, message: str) -> InputError:
        return InputError(f"{self._place(event)}: {message}")

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> InputError:
        number = error.problem_mark.line if error.problem_mark else 0
        line = [*self._text.split("\n")[number:], ""][0]
        indent = line[: len(line) - len(line.lstrip())]
        if "nesting depth" in str(error.problem):
            message = _TOO_DEEP
        elif "\t" in indent:
            message = "this line is indented with a tab. Indent with spaces."
        elif line.startswith("```"):
            message = "this is a Markdown fence. Remove it, and the one that closes it."
        else:
            opened = error.context_mark.line if error.context_mark else number
            start = f" (in what starts on line {opened + 1})" if opened != number else ""
            message = (
                f"this is not valid YAML: {error.problem}{start}. "
                "Check the indentation, and quote text that holds ': ' or starts with a symbol."
            )
        return InputError(f"{self._source}:{number + 1}: {message}")
