"""How images, conversations and other fields that are not text are written into a prompt.

An image is held as a data URL, so that a run needs no other file.
"""

import base64
import io
import json
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from jinja2 import Undefined, UndefinedError

from dcf.episode.messages import Message, transcript_of
from dcf.episode.templates import AS_TEXT, TemplateFailed, render
from dcf.files.digest import text_digest

MAX_IMAGE_BYTES = 20 * 1024 * 1024
_ADDRESSES = ("data:image/", "http://", "https://")
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_ROLES: dict[str, Any] = {"system": "system", "developer": "system", "model": "assistant"}
_ROLES |= {"user": "user", "human": "user", "assistant": "assistant", "gpt": "assistant"}


class _Absent(Undefined):
    """A field that some items lack. A template may test for it, but not print it."""

    def __init__(self, field: str, is_null: bool) -> None:
        super().__init__(name=field)
        self.problem = f"the item has no field '{field}'"
        if is_null:
            self.problem = f"the field '{field}' is null"

    def __str__(self) -> str:
        raise UndefinedError(self.problem)


def field_variables(names: Iterable[str], fields: Mapping[str, Any]) -> dict[str, Any]:
    values = {n: _Absent(n, n in fields) if fields.get(n) is None else fields[n] for n in names}
    return {"item": values, **values}


class FieldText:
    """Writes a conversation as its turns, an image as a mark, and other values as JSON."""

    def __init__(self, names: Iterable[str]) -> None:
        self.images: dict[str, str] = {}
        """The address of each image so far, by its mark."""
        self._names = names

    def variables(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return field_variables(self._names, self._printable(fields)) | {AS_TEXT: self.text}

    def prompt(self, source: str, fields: Mapping[str, Any]) -> tuple[str, tuple[Message, ...]]:
        """The prompt as one text, and as turns. A conversation that opens it keeps its turns."""
        printed: list[Any] = []

        def noting(value: Any) -> Any:
            printed.append(value)
            return self.text(value)

        variables = self.variables(fields) | {AS_TEXT: noting}
        text = render(source, "task.prompt", variables)
        turns = self._turns(printed[0]) if printed else []
        opening = transcript_of(turns).strip()
        if not (turns and text.startswith(opening)):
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
            mark = f"[image {text_digest(address)[:12]}]"
            self.images[mark] = address
            return mark
        if turns := self._turns(value):
            return transcript_of(turns)
        if isinstance(value, list) and any(map(address_in, value)):
            return self._content(value)
        if isinstance(value, list | tuple | dict | bool | None):
            return json.dumps(self._marked(value), ensure_ascii=False)
        return value

    def _turns(self, value: Any) -> list[Message]:
        """The turns of a conversation without tool calls. Any other value has none."""
        if not isinstance(value, list):
            return []
        turns = []
        for turn in value:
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
        """The fields, wrapped so that `join` and `~` write a value as `{{ }}` does."""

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
    """A list or mapping whose text is the one that its writer gives."""

    def __init__(self, content: Any, writer: FieldText) -> None:
        super().__init__(content)  # type: ignore[call-arg]
        self._writer = writer

    def __repr__(self) -> str:
        return str(self._writer.text(self))


class _List(_Printable, list[Any]):
    pass


class _Mapping(_Printable, dict[str, Any]):
    pass


def data_url(data: bytes) -> str | None:
    """The data URL of an image, or None. Providers take no BMP or TIFF, so those become PNG."""
    from PIL import Image

    with suppress(OSError, Image.DecompressionBombError):
        image = Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF"])
        if image.format in ("BMP", "TIFF"):
            converted = io.BytesIO()
            image.convert("RGBA").save(converted, "PNG")
            return data_url(converted.getvalue())
        kind = "jpeg" if image.format == "MPO" else str(image.format).lower()
        return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return None


def address_in(value: Any) -> str | None:
    """The address of an image in any provider's form, or None. A file's name is a ValueError."""
    match value:
        case str() if value.startswith("data:image/"):
            return value
        case {"type": "image", "source": {"media_type": str(kind), "data": str(data)}}:
            return f"data:{kind};base64,{data}"
        case (
            {"type": "image_url", "image_url": {"url": str(url)} | str(url)}
            | {"type": "input_image", "image_url": str(url)}
            | {"type": "image", "source": {"url": str(url)}}
            | {"type": "image", "image": str(url)}
        ):
            if not url.startswith(_ADDRESSES):
                raise ValueError(f"the image {url:.60} is no URL. Name its field under `images`")
            return url
    return None


def with_images(fields: dict[str, Any], names: Collection[str], folder: Path) -> dict[str, Any]:
    """The fields, with the paths or addresses in the named ones read as images."""

    def image(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(image, value))
        if isinstance(value, dict) and not value.get("bytes"):
            value = value.get("path", value)  # As Hugging Face writes an image in JSON.
        if not isinstance(value, str) or not value:
            return value or None
        if value.startswith(_ADDRESSES):
            return {"type": "image_url", "image_url": {"url": value}}
        path = folder / value.replace("\\", "/")
        if not path.is_file() or path.stat().st_size > MAX_IMAGE_BYTES:
            raise ValueError(f"{path} is no file, or is past {MAX_IMAGE_BYTES >> 20} MB")
        if not (url := data_url(path.read_bytes())):
            raise ValueError(f"{path} is no PNG, JPEG, GIF or WebP image")
        return url

    return fields | {name: image(fields[name]) for name in names if name in fields}


def names_an_image(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return (
        isinstance(first, str)
        and first.lower().endswith(_IMAGE_SUFFIXES)
        and len(first.split()) < 4
    )
