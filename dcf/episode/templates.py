"""Sandboxed Jinja templates and expressions, and the values that an expression compares."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, meta, nodes, pass_context
from jinja2.environment import TemplateExpression
from jinja2.exceptions import SecurityError, UndefinedError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from dcf.errors import InputError
from dcf.files.text import parse_number, plain_number

MAX_PROMPT_CHARACTERS = 200_000
AS_TEXT = "dcf:as_text"
"""The variable that may hold a function, which each value passes through as it is printed."""
Agrees = Callable[[Any], bool]


class TemplateFailed(InputError):
    """A template could not be rendered with the values at hand."""


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if operator == "*" and all(isinstance(side, int | float) for side in (left, right)):
            return left * right
        raise SecurityError("powers and repetition are not allowed in a template")


@pass_context
def _as_text(context: Context, value: Any) -> Any:
    return context[AS_TEXT](value) if AS_TEXT in context else value


_SANDBOX = _Sandbox(
    undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_as_text
)
_SANDBOX.globals.clear()
# A random prompt could not be replayed.
del _SANDBOX.filters["random"]
_SANDBOX.filters["number"] = plain_number
_SANDBOX.filters["significant"] = lambda value, digits: f"{value:.{digits}g}"


@lru_cache(maxsize=512)
def _compiled(source: str) -> Template:
    return _SANDBOX.from_string(source)


@lru_cache(maxsize=512)
def variables_in(source: str) -> set[str]:
    """The names that a template reads. Raises TemplateSyntaxError or RecursionError."""
    return meta.find_undeclared_variables(_SANDBOX.parse(source)) if "{" in source else set()


def keys_read(source: str, variable: str) -> Iterator[str]:
    """The keys that a template spells out, as in `item.level`, `item["level"]` or `item.get`."""
    for node in _SANDBOX.parse(source).find_all(nodes.Expr):
        match node:
            case (
                nodes.Getattr(node=nodes.Name(name=name), attr=key)
                | nodes.Getitem(node=nodes.Name(name=name), arg=nodes.Const(value=key))
                | nodes.Call(
                    node=nodes.Getattr(node=nodes.Name(name=name), attr="get"),
                    args=[nodes.Const(value=key), *_],
                )
            ) if name == variable and not hasattr(dict, str(key)):
                yield str(key)


def syntax_problem(source: str, name: str) -> str | None:
    try:
        variables_in(source)
    except TemplateSyntaxError as error:
        if name == "when":
            return "this is no expression. Write it like `confidence < 0.7`, with no braces."
        return f"line {error.lineno} of this template is not valid Jinja: {error.message}"
    except RecursionError:
        return "this template is nested too deeply."
    return None


@lru_cache(maxsize=64)
def _expression(source: str) -> TemplateExpression:
    return _SANDBOX.compile_expression(source, undefined_to_none=False)


def holds(source: str, variables: Mapping[str, Any]) -> bool | None:
    """Whether an expression is true, or None if a value that it needs is missing or unfit."""
    try:
        return bool(_expression(source)(variables))
    except SecurityError as error:
        raise TemplateFailed(f"The expression `{source}` is not allowed: {error}.") from None
    except (TypeError, ValueError, ArithmeticError, UndefinedError):
        return None


def render(source: str, name: str, variables: Mapping[str, Any]) -> str:
    if "{" not in source:
        return source.strip()
    parts, length = [], 0
    try:
        for part in _compiled(source).generate(variables):
            parts.append(part)
            if (length := length + len(part)) > MAX_PROMPT_CHARACTERS:
                raise SecurityError(f"it is past the limit of {MAX_PROMPT_CHARACTERS:,} characters")
    except Exception as error:
        raise TemplateFailed(f"The template `{name}` cannot be rendered: {error}.") from None
    return "".join(parts).strip()


def loose(value: Any, agrees: Agrees | None = None) -> Any:
    """The value as an expression sees it. `agrees` accepts further values as equal to it."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return value
    made: _Loose
    try:
        made = _Number(parse_number(str(value)))
    except ValueError:
        made = _Text(value)
    made.written, made.agrees = value, agrees
    return made


def loose_field(value: Any) -> Any:
    """An item's field. A CSV file holds true and false as text, and 3 is not to print as 3.0."""
    made = loose(value)
    if isinstance(made, _Number):
        made = _WrittenNumber(made)
    elif isinstance(made, _Text) and made.casefold() in ("true", "false"):
        made = _Truth(made)
    else:
        return made
    made.written, made.agrees = value, None
    return made


class _Loose:
    written: Any
    agrees: Agrees | None

    def __eq__(self, other: object) -> bool:
        other = loose(other) if not isinstance(other, _Loose) else other
        if self._equals(other):
            return True
        if not isinstance(other, _Loose):
            return False
        return any(a.agrees and a.agrees(b.written) for a, b in ((self, other), (other, self)))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def _equals(self, other: object) -> bool:
        raise NotImplementedError


class _Number(_Loose, float):
    __hash__ = float.__hash__

    def _equals(self, other: object) -> bool:
        return isinstance(other, float) and float(self) == float(other)


class _Text(_Loose, str):
    __hash__ = str.__hash__

    def _equals(self, other: object) -> bool:
        return isinstance(other, str | bool) and self.casefold() == str(other).casefold()


class _Truth(_Text):
    def __bool__(self) -> bool:
        return self.casefold() == "true"


class _WrittenNumber(_Number):
    def __str__(self) -> str:
        return str(self.written)
