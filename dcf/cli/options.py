"""Flags that several commands take, and the flags that a dataclass of options declares."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import Field, fields
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from dcf.options import Requirement, from_keywords, spellings

Command = Callable[..., None]


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"


class PlainFormat(StrEnum):
    table = "table"
    json = "json"


def option(text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, **settings)


RunFolder = Annotated[Path, typer.Argument(help="A run's folder.")]
Formatted = Annotated[Format, option("The form of the output.", "--format")]
PlainFormatted = Annotated[PlainFormat, option("The form of the output.", "--format")]
Models = Annotated[
    list[str] | None, option("A model to run. Repeat it for several.", metavar="MODEL")
]
DryRun = Annotated[bool, option("Show the prompts and the likely cost; make no call.", "--dry-run")]
Contrasts = Annotated[
    list[str] | None,
    option("An exploratory contrast, such as 'b - a' or 'b - a (usd)'.", metavar="TEXT"),
]
Reprice = Annotated[
    list[str] | None,
    option("Reprice stored tokens: [MODEL=]IN,OUT[,CACHED], as for a run.", metavar="IN,OUT"),
]
Labels = Annotated[
    list[Path] | None,
    option("Correct a judge by this file, filled in from `export --table labels`.", metavar="FILE"),
]
Require = Annotated[
    Requirement | None,
    option(
        "Exit 1 unless each --contrast shows this; by default the primary one, or else all. "
        "Those with a `require` must meet theirs."
    ),
]


def taking(options_class: type) -> Callable[[Command], Command]:
    """Give a command a flag for each field of the class, and their values as its first argument."""
    flags = list(map(_parameter, fields(options_class)))

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_flags(**given: Any) -> None:
            values = {flag.name: given.pop(flag.name) for flag in flags}
            command(from_keywords(options_class, values), **given)

        _, *own = inspect.signature(command).parameters.values()
        parameters = [*own, *flags]
        vars(with_flags)["__signature__"] = inspect.Signature(parameters)
        with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_flags

    return decorate


def _parameter(field: Field[Any]) -> inspect.Parameter:
    kind, flag = get_args(field.type)
    default = field.default
    if default == ():
        kind, default = list[str] | None, None
    annotation = Annotated[kind, option(flag.help, *spellings(field), metavar=flag.metavar)]  # type: ignore[valid-type]
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )
