"""The two templates that a command's argument may hold. Nothing else in it is interpreted."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from dcf.secrets import scrubbed, scrubbed_error

_TEMPLATE = re.compile(r"\{\{ *(?:prompt|item\.([^{}]+?)) *\}\}")
_VARIABLE = re.compile(r"\$\{?[A-Z_][A-Z0-9_]*\}?")


class Filled(str):
    """An argument that held a template. It is never taken for a file's name."""


def fields_named(command: Sequence[str]) -> Iterator[str]:
    return (name for word in command for name in _TEMPLATE.findall(word) if name)


def filled(command: Sequence[str], prompt: str, fields: Mapping[str, Any]) -> list[str]:
    def value(template: re.Match[str]) -> str:
        found = fields[template[1]] if template[1] else prompt
        text = found if isinstance(found, str) else json.dumps(found, ensure_ascii=False)
        return text.replace("\0", "\ufffd")  # No argument can hold a null byte.

    return [Filled(_TEMPLATE.sub(value, w)) if _TEMPLATE.search(w) else w for w in command]


def _words(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return shlex.split(_TEMPLATE.sub(lambda template: template[0].replace(" ", ""), value))


def _without_keys(command: tuple[str, ...]) -> tuple[str, ...]:
    def holds_one(word: str) -> bool:
        literal = _VARIABLE.sub("", word)
        return scrubbed_error(literal) != literal or scrubbed(word) != word

    if any(holds_one(word) and not os.path.exists(word) for word in command):  # noqa: PTH110
        raise ValueError("the command is stored, and this one seems to hold a key. Use `env`.")
    return command


Command = Annotated[
    tuple[str, ...], Field(min_length=1), BeforeValidator(_words), AfterValidator(_without_keys)
]
