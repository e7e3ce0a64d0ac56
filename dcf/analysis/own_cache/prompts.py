"""A request in any provider's format, as the one text whose prefixes a cache keeps."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from dcf.apis.json_values import at, text_in
from dcf.episode.messages import Json
from dcf.files.digest import compact_json, text_digest

_BEFORE_THE_TURNS = (
    "tools", "toolConfig", "response_format", "text",
    "system", "instructions", "systemInstruction", "system_instruction",
)  # fmt: skip
_MARKS = ("cache_control", "prompt_cache_breakpoint", "cachePoint")
_LONG_LIVES = ("1h", "12h")
_SCHEMAS = ("input_schema", "parameters", "schema")
_ENCODED = ("data", "bytes", "url", "image_url", "file_data", "signature", "encrypted_content")
_MOST_ENCODED_CHARACTERS = 4000
_TURNS_THAT_MAY_CHANGE = 4
"""An agent moves its marks from the last few turns to the new ones."""
_CLAUDE_CODES_HEADER = "x-anthropic-billing-header:"


class Mark(NamedTuple):
    """A request to cache the prompt up to this character."""

    end: int
    is_long_lived: bool


class Prompt(NamedTuple):
    text: str
    marks: list[Mark]


_NOTHING = Prompt("", [])


class PromptReader:
    """Reads one episode's requests to one model, in order."""

    def __init__(self, *, is_claude: bool, marks_the_end: bool) -> None:
        self._is_claude = is_claude
        self._marks_the_end = marks_the_end
        """The provider adds a mark of its own, unless the request says not to."""
        self._held_turns: dict[str, list[Any]] = {}
        """The turns that the provider holds, by the id of a response or a conversation."""
        self._parts: dict[int, Prompt] = {}
        """The journal gives a repeated message as the same object, so each is read once."""
        self._settled: tuple[list[Any], Prompt] = [], _NOTHING

    def read(self, body: Json, response_id: object) -> Prompt:
        head = self._joined(self._head(body), _NOTHING)
        turns = self._read_turns(self._turns(body, response_id))
        text, marks = _concatenated([head, turns])
        options = body.get("prompt_cache_options")
        if whole := body.get("cache_control"):
            marks.append(Mark(len(text), _is_long_lived(whole)))
        elif self._marks_the_end and at(options, "mode") != "explicit":
            marks.append(Mark(len(text), False))
        if _is_long_lived(options):
            marks = [Mark(mark.end, True) for mark in marks]
        return Prompt(text, marks)

    def _read_turns(self, turns: list[Any]) -> Prompt:
        """Most requests go on from the last one, which need not be read again."""
        settled, read = self._settled
        if turns[: len(settled)] != settled:
            settled, read = [], _NOTHING
        end = max(len(settled), len(turns) - _TURNS_THAT_MAY_CHANGE)
        read = self._joined(turns[len(settled) : end], read)
        self._settled = turns[:end], read
        return self._joined(turns[end:], read)

    def _joined(self, parts: list[Any], start: Prompt) -> Prompt:
        for part in parts:
            if id(part) not in self._parts:
                self._parts[id(part)] = _read_part(part)
        return _concatenated([start, *(self._parts[id(part)] for part in parts)])

    def _head(self, body: Json) -> list[Any]:
        parts = [part for name in _BEFORE_THE_TURNS for part in _as_list(body.get(name))]
        if not self._is_claude:
            return parts
        # The header changes with every request, and Anthropic drops it before it caches.
        return [p for p in parts if not text_in([p]).startswith(_CLAUDE_CODES_HEADER)]

    def _turns(self, body: Json, response_id: object) -> list[Any]:
        if "input" not in body:
            return _as_list(body.get("messages") or body.get("contents"))
        conversation = body.get("conversation")
        earlier = self._held_turns.get(str(conversation or body.get("previous_response_id")), [])
        turns = earlier + _as_list(body["input"])
        if holder := conversation or response_id:
            self._held_turns[str(holder)] = turns
        return turns


def _concatenated(parts: list[Prompt]) -> Prompt:
    marks, length = [], 0
    for part in parts:
        marks += [Mark(length + mark.end, mark.is_long_lived) for mark in part.marks]
        length += len(part.text)
    return Prompt("".join(part.text for part in parts), marks)


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _is_long_lived(setting: Any) -> bool:
    return at(setting, "ttl") in _LONG_LIVES


def _read_part(part: Any) -> Prompt:
    text, marks = "", []
    for piece in _pieces(part):
        if isinstance(piece, str):
            text += piece
        else:
            marks.append(Mark(len(text), _is_long_lived(piece)))
    return Prompt(text, marks)


def _pieces(value: Any, name: str = "") -> Iterator[str | Json]:
    """The texts and the marks in a value. A text reads the same whether or not it is in a block."""
    if name in _SCHEMAS:
        yield compact_json(value)
    elif isinstance(value, list):
        for item in value:
            yield from _pieces(item)
    elif isinstance(value, dict):
        for key in sorted(value, key=lambda key: (key != "role", key)):
            if key != "type" and key not in _MARKS:
                yield from _pieces(value[key], key)
        yield from (value[key] for key in _MARKS if isinstance(value.get(key), dict))
    elif name in _ENCODED and len(str(value)) > _MOST_ENCODED_CHARACTERS:
        # An image has far fewer tokens than its length suggests.
        yield text_digest(str(value)).ljust(_MOST_ENCODED_CHARACTERS)
    elif value is not None:
        yield str(value)
