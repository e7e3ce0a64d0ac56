"""How a field that is not text is written into a prompt."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from jinja2 import Undefined, UndefinedError

from dcf.episode.messages import Message, transcript_of
from dcf.episode.templates import AS_TEXT, TemplateFailed, render
from dcf.files.digest import text_digest
from dcf.tasks.items.images import address_in

_ROLES: dict[str, Any] = {"system": "system", "developer": "system", "model": "assistant"}
_ROLES |= {"user": "user", "human": "user", "assistant": "assistant", "gpt": "assistant"}


class _Absent(Undefined):
    """A field that some items lack. A template may test for it, but not print it."""

    def __init__(self, field: str, is_null: bool) -> None:
        super().__init__(name=field)
        self.problem = (
            f"the field '{field}' is null" if is_null else f"the item has no field '{field}'"
        )

    def __str__(self) -> str:
        raise UndefinedError(self.problem)


def field_variables(names: Iterable[str], fields: Mapping[str, Any]) -> dict[str, Any]:
    values = {n: _Absent(n, n in fields) if fields.get(n) is None else fields[n] for n in names}
    return {"item": values, **values}


class FieldText:
    """A conversation is written as its turns, an image as a mark, and other values as JSON."""

    def __init__(self, names: Iterable[str]) -> None:
        self.images: dict[str, str] = {}
        """The address of each image so far, by its mark."""
        self._names = names

    def variables(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return field_variables(self._names, self._printable(fields)) | {AS_TEXT: self.text}

    def prompt(self, source: str, fields: Mapping[str, Any]) -> tuple[str, tuple[Message, ...]]:
        """As one text, and as turns: those of a conversation that opens it, and then the rest."""
        printed: list[Any] = []

        def noting(value: Any) -> Any:
            printed.append(value)
            return self.text(value)

        variables = self.variables(fields) | {AS_TEXT: noting}
        text = render(source, "task.prompt", variables)
        turns = self._turns(printed[0]) if printed else []
        if not (turns and text.startswith(opening := transcript_of(turns).strip())):
            return text, (Message("user", text),)
        rest = text.removeprefix(opening).strip()
        if turns[-1].role == "user":
            rest = "\n\n".join(filter(None, [turns.pop().content, rest]))
        if not rest:
            raise TemplateFailed(
                "The conversation does not end with the user's turn, and its last may be the "
                "answer. Leave that out, as in {{ messages[:-1] }}, or ask something after it."
            )
        return text, (*turns, Message("user", rest))

    def text(self, value: Any) -> Any:
        if address := address_in(value):
            self.images[mark := f"[image {text_digest(address)[:12]}]"] = address
            return mark
        if turns := self._turns(value):
            return transcript_of(turns)
        if isinstance(value, list) and any(map(address_in, value)):
            return self._content(value)
        if isinstance(value, list | tuple | dict | bool | None):
            return json.dumps(self._marked(value), ensure_ascii=False)
        return value

    def _turns(self, value: Any) -> list[Message]:
        """Empty, unless it is a list of turns that need no tools."""
        turns = []
        for turn in value if isinstance(value, list) else ():
            match turn:
                case {"role": str(role), "content": said} | {"from": str(role), "value": said}:
                    if role.lower() not in _ROLES or turn.get("tool_calls"):
                        return []
                    turns.append(Message(_ROLES[role.lower()], self._content(said)))
                case _:
                    return []
        return turns

    def _content(self, content: Any) -> str:
        def part(each: Any) -> str:
            if isinstance(each, dict) and "type" in each and not address_in(each):
                if not isinstance(each.get("text"), str):
                    raise ValueError(f"a part of type '{each['type']}' is neither text nor image")
                each = each["text"]
            return str(self.text(each))

        return "\n".join(map(part, content if isinstance(content, list) else [content or ""]))

    def _marked(self, value: Any) -> Any:
        if address_in(value):
            return self.text(value)
        if isinstance(value, dict):
            return {key: self._marked(each) for key, each in value.items()}
        return list(map(self._marked, value)) if isinstance(value, list) else value

    def _printable(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """So that `join` and `~`, which make text by themselves, write values in the same way."""

        def wrapped(value: Any) -> Any:
            if isinstance(value, str) and address_in(value):
                return _Mapping({"type": "image", "image": value}, self)
            if isinstance(value, dict):
                return _Mapping(value if "type" in value else self._printable(value), self)
            if isinstance(value, list):
                return _List(map(wrapped, value), self)
            return value

        return {name: wrapped(value) for name, value in fields.items()}


class _Printable:
    def __init__(self, content: Any, writer: FieldText) -> None:
        super().__init__(content)  # type: ignore[call-arg]
        self._writer = writer

    def __repr__(self) -> str:
        return str(self._writer.text(self))


class _List(_Printable, list[Any]):
    pass


class _Mapping(_Printable, dict[str, Any]):
    pass
