"""Storing each part of a JSON value once, under its digest."""

import json
from collections import UserDict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from dcf.files.digest import compact_json, text_digest

_MARK = "@"
_SEQUENCES = (list, tuple)
_CONTAINERS = (dict, *_SEQUENCES)
_LONGEST_INLINE = 48
_LONGEST_INLINE_TEXT = 40
_SHORTEST_CONTINUED = 6


def blob_id(value: Any) -> str:
    return _id_of(compact_json(value))


@lru_cache(maxsize=1024)
def _id_of(text: str) -> str:
    return _MARK + text_digest(text)[:16]


def pack(value: Any, blobs: dict[str, str]) -> str:
    """A reference to the value. `blobs` gets the JSON of every part that it needs."""
    text = compact_json(_with_references(value, blobs))
    blobs[reference := _id_of(text)] = text
    return reference


def _with_references(value: Any, blobs: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _packed_part(item, blobs) for key, item in value.items()}
    if isinstance(value, _SEQUENCES):
        return [_packed_part(item, blobs) for item in value]
    return value


def _packed_part(value: Any, blobs: dict[str, str]) -> Any:
    if isinstance(value, str):
        # Text that looks like a reference is always stored as one.
        inline = len(value) <= _LONGEST_INLINE_TEXT and not value.startswith(_MARK)
        if inline:
            return value
        reference, blobs[reference] = _stored_text(value)
        return reference
    if not isinstance(value, _CONTAINERS):
        return value
    if isinstance(value, dict) and "properties" in value:
        packed, parts = _packed_schema(compact_json(value))
        blobs.update(parts)
        return packed
    return _packed_container(value, blobs)


@lru_cache(maxsize=64)
def _packed_schema(text: str) -> tuple[Any, dict[str, str]]:
    """A schema is packed once, since it has many parts and is the same in every request."""
    parts: dict[str, str] = {}
    return _packed_container(json.loads(text), parts), parts


def _packed_container(value: Any, blobs: dict[str, str]) -> Any:
    shallow = _with_references(value, blobs)
    text = compact_json(shallow)
    if len(text) <= _LONGEST_INLINE and _MARK not in text:
        return shallow
    blobs[reference := _id_of(text)] = text
    return reference


@lru_cache(maxsize=1024)
def _stored_text(value: str) -> tuple[str, str]:
    """A text is hashed once, since every request repeats the messages of the one before."""
    text = compact_json(value)
    return _id_of(text), text


def has_every_part(blobs: Mapping[str, Any]) -> bool:
    def is_whole(value: Any) -> bool:
        if isinstance(value, str):
            return not value.startswith(_MARK) or value in blobs
        parts = value.values() if isinstance(value, dict) else value
        return not isinstance(value, _CONTAINERS) or all(map(is_whole, parts))

    return all(isinstance(value, str) or is_whole(value) for value in blobs.values())


def unpack(value: Any, blobs: Mapping[str, Any], known: dict[str, Any] | None = None) -> Any:
    """The value with its references filled in. A missing one raises KeyError.

    `known` keeps the parts that were filled in, and later values share them.
    """
    known = {} if known is None else known
    if isinstance(value, str) and value.startswith(_MARK):
        if value not in known:
            part = blobs[value]
            known[value] = part if isinstance(part, str) else unpack(part, blobs, known)
        return known[value]
    if isinstance(value, dict):
        return {key: unpack(item, blobs, known) for key, item in value.items()}
    if isinstance(value, list):
        return [unpack(item, blobs, known) for item in value]
    return value


class Parsed(UserDict[str, Any]):
    """Blobs that are held as JSON, and parsed when they are read."""

    def __getitem__(self, reference: str) -> Any:
        return json.loads(self.data[reference])


class ListPrefixes:
    """The long lists that are stored, so that a new one can be written as the sequel of another.

    Each request of a conversation repeats the one before. Written out whole, their lists of
    messages would take room as the square of its length.
    """

    def __init__(self) -> None:
        # A trie. Each item leads to a list that begins so, and to the items that may follow.
        self._root: dict[str, tuple[str, Any]] = {}

    def add(self, reference: str, text: str) -> None:
        node = self._root
        for item in _items_if_long(text):
            _, node = node.setdefault(repr(item), (reference, {}))

    def continued(self, text: str) -> tuple[tuple[str, int], list[Any]] | None:
        """A stored list and how many of its items this one begins with, and then the rest."""
        items, node, reference, length = _items_if_long(text), self._root, "", 0
        while length < len(items) and repr(items[length]) in node:
            reference, node = node[repr(items[length])]
            length += 1
        return ((reference, length), items[length:]) if length > 2 else None


def _items_if_long(text: str) -> list[Any]:
    """The items of a long list of references, such as a conversation. Other JSON gives none."""
    if not text.startswith("[") or text.count(f'"{_MARK}') < _SHORTEST_CONTINUED:
        return []
    items: list[Any] = json.loads(text)
    return items
