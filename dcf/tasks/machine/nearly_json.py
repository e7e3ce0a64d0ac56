"""Finding the decisions in an answer whose JSON may be a little off."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import json_repair

from dcf.episode.messages import Json, ToolCall
from dcf.files.text import well_formed

_TRAILING_COMMA = re.compile(r",\s*(?=[}\]])")
_MAX_TRAILING_COMMAS = 4
_PADDING = 8
_START = re.compile(r"""\{\s*(?:["'“]|[A-Za-z_]+\s*:)|<function=([\w-]+)>(.*?)</function>""", re.S)
_PARAMETER = re.compile(r"<parameter=(\w+)>(.*?)</parameter>", re.S)
_ESSENTIAL = ("kind", "action", "operations")
_TELLING = (*_ESSENTIAL, "rationale", "hypothesis")
_KEY = re.compile(rf"""(?<![\w\\])(["'“]?)({"|".join(_TELLING)})["'”]?\s*:""", re.I)
_WHOLE_VALUE = re.compile(r"""(?:(?<!\\)["'\]]|\d|null|None),?\Z""")
_BRACE = re.compile("[{}]")
_LONGEST_REPAIRED = 40_000
_MAX_REPAIRS = 50
_MAX_ENDINGS_TRIED = 4


class Conflicting:
    """The value of a key that an object gives twice, differently."""


def _folded(pairs: list[tuple[str, Any]]) -> Json:
    result: Json = {}
    for key, value in pairs:
        key = key.strip().casefold()
        result[key] = value if result.get(key, value) == value else Conflicting
    return result


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_folded)


def _object_at(text: str, start: int) -> tuple[Json, int] | None:
    """The object that starts there and where it ends, forgiving commas before a bracket."""
    for _ in range(_MAX_TRAILING_COMMAS + 1):
        try:
            value, end = _DECODER.raw_decode(text, start)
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


def call_object(call: ToolCall) -> Json | None:
    """A function call as a decision object, or None if its arguments are no JSON object."""
    arguments = _decoded(call.arguments or "{}")
    return arguments | {"kind": call.name} if isinstance(arguments, dict) else None


def is_padded_object(text: str) -> bool:
    """Whether a whole object is followed by blanks, which small models write until stopped."""
    return len(text) - len(text.rstrip()) >= _PADDING and isinstance(_decoded(text), dict)


@dataclass
class FoundDecisions:
    objects: list[Json] = field(default_factory=list)
    """The decisions, each with a `kind`, and with its keys in lower case."""
    repaired: bool = False
    broken: bool = False
    """Whether the last try at a decision cannot be read, which makes those before it drafts."""
    tail: str = ""
    """What follows the last decision."""


def find_decisions(text: str) -> FoundDecisions:
    found = FoundDecisions()
    index = repairs = 0
    while match := _START.search(text, index):
        start = match.start()
        if match[1]:
            parameters = {name: given.strip() for name, given in _PARAMETER.findall(match[2])}
            value, index, exact = parameters | {"kind": match[1]}, match.end(), False
        elif decoded := _object_at(text, start):
            value, index = decoded
            exact = _decoded(text[start:index]) is not None
        elif (repairs := repairs + 1) > _MAX_REPAIRS:
            found.broken = True
            break
        else:
            value, index = _repaired_at(text, start)
            exact = False
        if decisions := list(_decisions_in(value)):
            found.objects += [decision for decision, _ in decisions]
            found.repaired |= not (exact and all(plain for _, plain in decisions))
            found.broken, found.tail = False, text[index:]
        elif value.keys() & _TELLING or (not value and _KEY.search(text, start, index)):
            found.broken = True
    return found


def mended_call(call: ToolCall) -> ToolCall:
    """The call as the model meant it, or unchanged if it is sound or past mending."""
    name = call.name.partition("<|")[0].removeprefix("functions.").strip()
    arguments = call.arguments
    value = _decoded(arguments)
    if isinstance(value, str):  # The arguments were encoded twice.
        arguments, value = value, _decoded(value)
    if value is None and (text := arguments.strip()).startswith("{"):
        repaired, end = _repaired_at(text, 0)
        if repaired and end == len(text):
            value, arguments = repaired, well_formed(json.dumps(repaired, default=lambda _: None))
    kept = arguments if isinstance(value, dict) else call.arguments
    return call.model_copy(update={"name": name, "arguments": kept})


def is_one_object(text: str) -> bool:
    text = re.sub(r"\A```(?:json)?|```\Z", "", text.strip()).strip()
    if not text.startswith("{"):
        return False
    value, end = _object_at(text, 0) or _repaired_at(text, 0)
    return bool(value) and end == len(text) and text.endswith("}")


def _decoded(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError):
        return None


def _repaired_at(text: str, start: int) -> tuple[Json, int]:
    """The object, or {} if it is past repair, and where it ends."""
    ends, depth = [], 0
    for brace in _BRACE.finditer(text, start, start + _LONGEST_REPAIRED):
        depth += 1 if brace[0] == "{" else -1
        if depth <= 0:
            ends.append(brace.end())
    if not ends:
        # Only the last brace may be missing: with more gone, a list or a name could be short.
        span = text[start:].rstrip().removesuffix("```").rstrip()
        whole = span.endswith("}") or (
            _WHOLE_VALUE.search(span[-8:]) and span.rfind("[") <= span.rfind("]")
        )
        if whole and len(span) < _LONGEST_REPAIRED and (value := _repaired(span)):
            return value, len(text)
        keys = _KEY.search(text, start + 1)
        is_decision = keys and "{" not in text[start + 1 : keys.start()]
        return {}, len(text) if is_decision else start + 1
    # A brace inside a string makes the object seem to end early.
    for end in ends[:_MAX_ENDINGS_TRIED]:
        if any(_decisions_in(value := _repaired(text[start:end]))):
            return value, end
    return _repaired(text[start : ends[0]]), ends[0]


def _repaired(span: str) -> Json:
    keys = [name.lower() for quote, name in _KEY.findall(span) if quote]
    # The library keeps the last of two equal keys, which could be a quoted draft's.
    if any(keys.count(name) > 1 for name in _ESSENTIAL):
        return {}
    try:
        value = _decoded(json.dumps(json_repair.loads(span, skip_json_loads=True)))
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _decisions_in(value: Any, depth: int = 3, plain: bool = True) -> Iterator[tuple[Json, bool]]:
    """Each decision, and whether it stood there as asked."""
    if isinstance(value, str) and value.startswith("{"):
        value, plain = _decoded(value), False
    if isinstance(value, dict):
        # In a schema that the model repeats, `kind` is an object.
        if "kind" in value and not isinstance(value["kind"], dict):
            yield value, plain
            return
        given = value.get("arguments", value.get("parameters"))
        given = _decoded(given) if isinstance(given, str) else given
        is_named = isinstance(value.get("name"), str)
        if is_named and isinstance(given, dict) and not given.keys() & {"kind", "properties"}:
            yield given | {"kind": value["name"]}, False
            return
    if isinstance(value, dict | list) and depth:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _decisions_in(item, depth - 1, plain)
