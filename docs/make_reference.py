"""Write the fields of the JSON into reference.md, from the classes that hold them."""

import ast
import inspect
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel

from dcf.analysis.results import Comparison, Study

PAGE = Path(__file__).with_name("reference.md")
MARK = "<!-- The rest is written by docs/make_reference.py. -->\n"


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for part in get_args(annotation):
        yield from models_in(part)


def docstrings_of(model: type[BaseModel]) -> dict[str, str]:
    """The text under each field in the source."""
    found = {}
    for base in (each for each in model.__mro__ if each.__module__.startswith("dcf.")):
        for field, text in pairwise(ast.parse(inspect.getsource(base)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                found[field.target.id] = " ".join(text.value.value.split())
    return found


def fields_of(model: type[BaseModel]) -> Iterator[tuple[str, list[type[BaseModel]], str]]:
    """Each field of the JSON, the objects that it holds, and its description."""
    docstrings = docstrings_of(model)
    for name, field in model.model_fields.items():
        if not field.exclude:
            yield name, list(models_in(field.annotation)), docstrings.get(name, "")
    for name, computed in model.model_computed_fields.items():
        yield name, [], computed.description or ""


def section(model: type[BaseModel]) -> str:
    plain, described = [], []
    for name, held, description in fields_of(model):
        links = "".join(f" ([{each.__name__}](#{each.__name__.lower()}))" for each in held)
        if description:
            described.append(f"- `{name}`{links}: {description}")
        else:
            plain.append(f"`{name}`{links}")
    opening = " ".join([model.__doc__ or "", f"It has {', '.join(plain)}." if plain else ""])
    parts = (f"### {model.__name__}", " ".join(opening.split()), "\n".join(described))
    text = re.sub(r"(?<=[.:] )None\b", "Null", "\n\n".join(filter(None, parts)))
    return re.sub(r"\bNone\b", "null", text)


def page() -> str:
    models: list[type[BaseModel]] = [Study, Comparison]
    for model in models:
        for _, held, _ in fields_of(model):
            models += [each for each in held if each not in models]
    written = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return written + MARK + "\n" + "\n\n".join(map(section, models)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
