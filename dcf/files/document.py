"""Finding and reading YAML files, as trees of strings that remember where each value stood."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import yaml
from yaml.composer import Composer

from dcf.errors import InputError, suggestion
from dcf.files.text import read_text

# Scalars stay text until the schema says what they are, so `NO` can be a name and `"3"` a number.
MAX_BYTES = 512 * 1024
MAX_DEPTH = 32
MAX_VALUES = 50_000

Location = tuple[str | int, ...]
"""The keys and indices that lead to a value."""

_TOO_DEEP = f"nesting is past the limit of {MAX_DEPTH} levels."
# Web pages put these where YAML needs plain spaces, and it would read them as part of a key.
_NO_BREAK_SPACE_AS_SYNTAX = re.compile(r"^ *+(?:[\w.+-]++:|-)?\xa0", re.M)
_PARSER: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
Kind = Literal["protocol", "environment"]
_PACKAGE = Path(__file__).parent.parent
# A wheel holds the files inside the package; a checkout keeps them at its top.
ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent / "protocols"


class Bare(str):
    """A scalar that was not quoted."""


@dataclass(frozen=True)
class Position:
    """Where a value was written: on a line of a file, or else in a flag."""

    source: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source


@dataclass(frozen=True)
class Document:
    data: dict[str, Any]
    source: str
    positions: Mapping[Location, Position] = field(default_factory=dict)
    """The position of each key and list item."""

    def position(self, location: Location) -> Position:
        """Where the value was written, or else where its nearest parent was."""
        for length in range(len(location), 0, -1):
            if location[:length] in self.positions:
                return self.positions[location[:length]]
        return Position(self.source)

    def folder(self, location: Location) -> Path:
        """The folder that a path at `location` starts from: its file's, or else the working one."""
        position = self.position(location)
        return Path(position.source).parent if position.line else Path()

    def over(self, base: "Document") -> "Document":
        """This document laid over `base`."""
        data = merged(base.data, self.data, blank_keeps_mapping=True)
        return Document(data, self.source, {**base.positions, **self.positions})


def merged(base: Any, change: Any, blank_keeps_mapping: bool = False) -> Any:
    """Mappings merge key by key; anything else is replaced."""
    if blank_keeps_mapping and change is None and isinstance(base, dict):
        return base
    if not (isinstance(base, dict) and isinstance(change, dict)):
        return change
    return base | {
        key: merged(base.get(key), value, blank_keeps_mapping) for key, value in change.items()
    }


def read_document(path: Path) -> Document:
    text = read_text(path, MAX_BYTES)
    if pasted := _NO_BREAK_SPACE_AS_SYNTAX.search(text):
        line = text.count("\n", 0, pasted.start()) + 1
        raise InputError(f"{path}:{line}: a no-break space stands here. Type a plain space.")
    tree = _Tree(str(path))
    data = tree.parse(text)
    if not isinstance(data, dict):
        found = "is empty" if data is None else "does not hold `key: value` settings"
        raise InputError(f"{path}:1: the file {found}. `dcf init` writes one to start from.")
    return Document(data, str(path), tree.positions)


def parse_value(text: str, source: str) -> Any:
    """One YAML value, as given on the command line."""
    return _Tree(source).parse(text)


class _Loader(_PARSER, Composer):  # type: ignore[misc]
    """Composes in Python, since deep nesting can overflow the stack of the composer in C."""

    check_node, get_node = Composer.check_node, Composer.get_node

    def __init__(self, text: str) -> None:
        _PARSER.__init__(self, text)
        Composer.__init__(self)

    def compose_node(self, parent: Any, index: Any) -> Any:
        # YAML lets an anchor's name be used again, and PyYAML does not.
        if not self.check_event(yaml.AliasEvent):
            self.anchors.pop(self.peek_event().anchor, None)
        return super().compose_node(parent, index)


class _Tree:
    """Turns YAML's nodes into plain values, and notes the position of each."""

    def __init__(self, source: str) -> None:
        self.positions: dict[Location, Position] = {}
        self._source = source
        self._size = 0

    def parse(self, text: str) -> Any:
        try:
            roots = [root for root in yaml.compose_all(text, _Loader) if not _is_null(root)]
        except RecursionError:
            raise InputError(f"{self._source}: {_TOO_DEEP}") from None
        except yaml.MarkedYAMLError as error:
            raise InputError(f"{self._source}:{_syntax_problem(text, error)}") from None
        except yaml.reader.ReaderError as error:
            line = text.encode().count(b"\n", 0, error.position) + 1
            raise InputError(
                f"{self._source}:{line}: a control character stands here. Remove it."
            ) from None
        if len(roots) > 1:
            raise self._error(roots[1], "a second document starts here. Keep one a file.")
        return self._value(roots[0], ()) if roots else None

    def _value(self, node: yaml.Node, location: Location) -> Any:
        # Long text weighs more, or aliases could repeat it without bound.
        self._size += 1 + len(node.value) // 100
        if self._size > MAX_VALUES:
            raise InputError(
                f"{self.positions.get(location[:1], self._source)}: with aliases expanded, this "
                f"is past the limit of {MAX_VALUES:,} values."
            )
        if len(location) > MAX_DEPTH:
            raise self._error(node, _TOO_DEEP)
        if isinstance(node, yaml.ScalarNode):
            if _is_null(node):
                return None
            return node.value if node.style else Bare(node.value)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location)
        for index, item in enumerate(node.value):
            self.positions[(*location, index)] = self._position(item)
        return [self._value(item, (*location, index)) for index, item in enumerate(node.value)]

    def _mapping(self, node: yaml.Node, location: Location) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                message = "a key must be a plain word. Quote text that starts with {{ or [."
                raise self._error(key_node, message)
            key = key_node.value.strip()
            if key in own:
                first = self.positions[(*location, key)].line
                raise self._error(key_node, f"'{key}' is already set on line {first}. Keep one.")
            self.positions[(*location, key)] = self._position(key_node)
            value = self._value(value_node, (*location, key))
            if key != "<<":
                own[key] = value
                continue
            for part in value if isinstance(value, list) else [value]:
                if not isinstance(part, dict):
                    raise self._error(key_node, "<< must be given a mapping to merge.")
                inherited |= {name: item for name, item in part.items() if name not in inherited}
        return inherited | own

    def _position(self, node: yaml.Node) -> Position:
        return Position(self._source, node.start_mark.line + 1)

    def _error(self, node: yaml.Node, message: str) -> InputError:
        return InputError(f"{self._position(node)}: {message}")


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value in ("", "~", "null")


def _syntax_problem(text: str, error: yaml.MarkedYAMLError) -> str:
    """The number of the line that YAML refused, and what to do about it."""
    number = error.problem_mark.line + 1 if error.problem_mark else 1
    line = text.split("\n", number - 1)[-1]
    if "nesting depth" in str(error.problem):
        return f"{number}: {_TOO_DEEP}"
    if re.match(" *\t", line):
        return f"{number}: this line is indented with a tab. Indent with spaces."
    if line.startswith("```"):
        return f"{number}: this is a Markdown fence. Remove it, and the one that closes it."
    opened = error.context_mark.line + 1 if error.context_mark else number
    start = f" (in what starts on line {opened})" if opened != number else ""
    return (
        f"{number}: this is not valid YAML: {error.problem}{start}. "
        "Check the indentation, and quote text that holds ': ' or starts with a symbol."
    )


def bundled(kind: Kind) -> dict[str, Path]:
    folder = ROOT if kind == "protocol" else ROOT / "environments"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def locate(reference: str, kind: Kind, folder: Path = Path()) -> Path:
    """The file that a reference names. A bundled name always wins, so write `./name` otherwise."""
    shipped = bundled(kind)
    if reference in shipped:
        return shipped[reference]
    path = folder / Path(reference.replace("\\", "/")).expanduser()
    try:
        if path.exists():
            return path
    except OSError as error:
        raise InputError(f"{reference[:80]}: cannot be read ({error.strerror}).") from None
    raise InputError(
        f"'{path}' is neither a file nor a bundled {kind}. Check the path, or name a bundled "
        f"one. {suggestion(reference, shipped)}"
    )


def starter_text(name: str) -> str:
    return (ROOT / "starters" / name).read_text(encoding="utf-8")
