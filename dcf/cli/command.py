"""How every command shows its help, and takes a flag that is given twice."""

import inspect
from collections import Counter, defaultdict
from enum import EnumType
from pathlib import Path
from typing import Any, get_args

from typer.core import TyperCommand, TyperGroup

_WIDEST_FLAG = 26
_VALUES = {int: "N", float: "X", Path: "PATH", str: "TEXT"}


class _PlainHelp:
    """Typer's own help shows Python's types, and cuts off long flags."""

    def format_help(self: Any, context: Any, formatter: Any) -> None:
        parameters = self.get_params(context)
        arguments = [each for each in parameters if each.param_type_name == "argument"]
        commands = getattr(self, "commands", {})
        usage = [*map(_argument, arguments), *["COMMAND"] * bool(commands), "[OPTIONS]"]
        formatter.write_usage(context.command_path, " ".join(usage))
        formatter.write_paragraph()
        formatter.write_text(self.help)
        sections: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for name, command in commands.items():
            sections[command.rich_help_panel].append((name, command.help.partition("\n")[0]))
        for each in sorted(parameters, key=lambda each: each not in arguments):
            kind = _kind(self.callback, each.name)
            if each in arguments:
                title, name = "Arguments", _argument(each)
            else:
                title, name = each.rich_help_panel or "Options", _flag(each, kind)
            sections[title].append((name, _explained(each, kind)))
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows, col_max=_WIDEST_FLAG)
        if self.epilog:
            formatter.write_paragraph()
            formatter.write_text(self.epilog)


class Group(_PlainHelp, TyperGroup):
    pass


class Command(_PlainHelp, TyperCommand):
    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        _, _, given = self.make_parser(context).parse_args(list(arguments))
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", True)):
                from dcf.notices import tell

                cure = " To run each, use `dcf sweep`." if option.name == "model" else ""
                tell(
                    f"Warning: {option.opts[0]} is given {count} times, and the last counts.{cure}"
                )
        return super().parse_args(context, arguments)


def _argument(parameter: Any) -> str:
    name = parameter.metavar or parameter.name.upper() + "..." * (parameter.nargs < 0)
    return str(name if parameter.required or name.startswith("[") else f"[{name}]")


def _kind(function: Any, name: str) -> Any:
    """The type inside `Annotated[list[...] | None, ...]`. Typer's own record of it is private."""
    parameter = inspect.signature(function).parameters.get(name)
    kind = parameter.annotation if parameter else bool
    while inner := get_args(kind):
        kind = inner[0]
    return kind


def _flag(option: Any, kind: Any) -> str:
    value = "" if option.is_flag else f" {option.metavar or _VALUES.get(kind, 'WORD')}"
    return ", ".join(option.opts) + value


def _explained(parameter: Any, kind: Any) -> str:
    choices = ", ".join(kind) if isinstance(kind, EnumType) else ""
    default = parameter.default
    shows_default = (
        parameter.show_default and default not in (None, False) and not callable(default)
    )
    parts = [
        parameter.help,
        choices and f"One of: {choices}.",
        shows_default and f"Default: {default}.",
    ]
    return " ".join(part for part in parts if part)
