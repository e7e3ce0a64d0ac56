"""Finding the valid JSON objects in a reply. This is reading rules 1, and must not change."""

import json
import re
from collections.abc import Iterator
from typing import Any

from dcf.episode.messages import Json, ToolCall

_OPENING = re.compile(r"<(think|thinking|reasoning)>|</(?:think|thinking|reasoning)>|\{\s*\"", re.I)
_TRAILING_COMMA = re.compile(r",\s*(?=[}\]])")
_MAX_TRAILING_COMMAS = 4
_MAX_FALSE_STARTS = 200
_OPENS_A_DECISION = re.compile(r'\{[^{]*"kind"[^{]*:\s*\{', re.I)
_BRACE = re.compile("[{}]")
_LONGEST_BROKEN_OBJECT = 20_000
_PADDING = 8


class Conflicting:
    """The value of a key that an object gives twice, differently."""


def _folded(pairs: list[tuple[str, Any]]) -> Json:
    result: Json = {}
    for key, value in pairs:
        key = key.strip().casefold()
        result[key] = value if result.get(key, value) == value else Conflicting
    return result


DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_folded)


def decision_objects(text: str) -> list[Json]:
    """Every object with a `kind`, outside thinking blocks. Keys come in lower case."""
    found: list[Json] = []
    index = false_starts = 0
    while false_starts < _MAX_FALSE_STARTS and (match := _OPENING.search(text, index)):
        index = match.end()
        if match[1]:
            if closing := re.compile(f"</{match[1]}>", re.I).search(text, index):
                index = closing.end()
            elif not text[: match.start()].strip():
                break  # The reply is one thought that never ended.
            else:
                false_starts += 1
        elif match[0].startswith("<"):
            # Some chat templates open the thinking block themselves: all so far was thought.
            if text[index:].strip():
                found.clear()
        elif decoded := object_at(text, match.start()):
            value, index = decoded
            found += _with_kind(value)
        else:
            # An object inside a broken one is not the decision.
            unclosed = len(text) if _OPENS_A_DECISION.match(text, match.start()) else index
            index = _end_of_braces(text, match.start()) or unclosed
            false_starts += 1
    return found


def _end_of_braces(text: str, start: int) -> int | None:
    depth = 0
    for brace in _BRACE.finditer(text, start, start + _LONGEST_BROKEN_OBJECT):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.end()
    return None


def object_at(text: str, start: int) -> tuple[Json, int] | None:
    """The object that starts there and where it ends, forgiving commas before a bracket."""
    for _ in range(_MAX_TRAILING_COMMAS + 1):
        try:
            value, end = DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # Python versions point either at the comma or at the bracket after it.
            comma = text.rfind(",", start, error.pos + 1)
            match = _TRAILING_COMMA.match(text, comma) if comma > 0 else None
            if not match or match.end() < error.pos:
                return None
            text = f"{text[:comma]} {text[comma + 1 :]}"
        except (ValueError, RecursionError):
            return None
        else:
            return value, end
    return None


def _with_kind(value: Any, depth: int = 3) -> Iterator[Json]:
    if isinstance(value, dict) and "kind" in value:
        yield value
    elif isinstance(value, dict | list) and depth:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _with_kind(item, depth - 1)


def call_object(call: ToolCall) -> Json | None:
    """A function call as a decision object, or None if its arguments are no JSON object."""
    try:
        arguments = DECODER.decode(call.arguments or "{}")
    except (ValueError, RecursionError):
        return None
    return arguments | {"kind": call.name} if isinstance(arguments, dict) else None


def is_padded_object(text: str) -> bool:
    """Under a schema, small models may finish the object and then write blanks until stopped."""
    if len(text) - len(text.rstrip()) < _PADDING:
        return False
    try:
        return isinstance(DECODER.decode(text), dict)
    except (ValueError, RecursionError):
        return False
