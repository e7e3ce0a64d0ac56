"""Sandboxed Jinja templates, and which of them a protocol needs."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, meta
from jinja2.environment import TemplateExpression
from jinja2.exceptions import SecurityError, UndefinedError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from dcf.errors import InputError, suggestion
from dcf.files.numbers import plain_number
from dcf.protocol.schema import BUILT_IN_AIDS, PREDICT, Condition

MAX_PROMPT_CHARACTERS = 200_000

_MACHINE = "state reading operations mechanisms mechanism_names max_operations max_experiments"
_FORMAT = "tools kind_names native_tools max_tool_uses"
_EPISODE = "prior payoffs setup_cost operation_cost spent experiments_left tool_uses_left tests"
_OWN_VARIABLES = {
    "system": "rules reply_format instruction",
    "rules": "",
    "reply_format": "kinds fields",
    "case": _EPISODE,
    "reading": f"{_EPISODE} decision value",
    "prediction": f"{_EPISODE} decision value",
    "tool_result": f"{_EPISODE} decision result",
    "review": f"{_EPISODE} decision shown instruction",
    "review_instruction": f"{_EPISODE} decision",
    "projection": f"{_EPISODE} decision outcomes",
    "posterior": f"{_EPISODE} decision posterior",
    "expected_payoffs": f"{_EPISODE} decision expected_payoffs",
    "reviewer_system": "rules",
    "reviewer_request": f"{_EPISODE} decision case",
    "advice": f"{_EPISODE} decision advice",
    "stage_instruction": _EPISODE,
    "proposal": f"{_EPISODE} decision",
    "when": f"{_EPISODE} decision",
    "debate": f"{_EPISODE} decision others instruction",
    "judge_system": "rules",
    "judge_request": f"{_EPISODE} case candidates instruction",
    "planner_system": "rules",
    "planner_request": f"{_EPISODE} case instruction",
    "plan": f"{_EPISODE} plan",
    "invalid": "reason",
    "error_missing": "field",
    "error_unknown": "field allowed",
}
_OF_STAGES = {
    "best_of": ("proposal", "judge_system", "judge_request"),
    "debate": ("proposal", "debate"),
    "plan": ("planner_system", "planner_request", "plan"),
    "own": ("proposal", *BUILT_IN_AIDS),
}
ERRORS = (
    "empty", "refused", "cut_off", "no_decision", "conflict", "missing", "unknown", "too_long",
    "no_experiments",
)  # fmt: skip


class TemplateFailed(InputError):
    """A template could not be rendered with the values at hand."""


@lru_cache(maxsize=256)
def variables_of(template: str) -> list[str]:
    return f"{_MACHINE} {_FORMAT} {_OWN_VARIABLES.get(template, '')}".split()


def templates_used(conditions: Iterable[Condition]) -> set[str]:
    """Only these enter the hash, so that templates added to `base` later do not move it."""
    used = {"system", "rules", "reply_format", "case", "reading", "invalid", "empty_reply"}
    used |= {"kind_test", "kind_act", *(f"error_{name}" for name in ERRORS)}
    for condition in conditions:
        used |= {f"field_{name}" for name in condition.fields}
        if condition.tools:
            used |= {"tool_result", "error_no_tool_uses", "field_hypothesis", "field_query"}
        if PREDICT in condition.tools:
            used |= {"kind_predict", "prediction"}
        for entry in condition.stages:
            used |= {*_OF_STAGES.get("own" if entry.own else entry.kind, ())}
        for review in condition.reviews:
            used |= {"review", "review_failed", *(a for a in review.aids if a in BUILT_IN_AIDS)}
            if review.reviewer:
                used |= {"reviewer_system", "reviewer_request", "advice"}
    return used


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if operator == "*" and all(isinstance(side, int | float) for side in (left, right)):
            return left * right
        raise SecurityError("powers and repetition are not allowed in a template")


_SANDBOX = _Sandbox(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
_SANDBOX.globals.clear()
# A random prompt could not be replayed.
del _SANDBOX.filters["random"]
_SANDBOX.filters["number"] = plain_number
_SANDBOX.filters["significant"] = lambda value, digits: f"{value:.{digits}g}"


@lru_cache(maxsize=512)
def _compiled(source: str) -> Template:
    return _SANDBOX.from_string(source)


def variables_in(source: str) -> set[str]:
    """Raises TemplateSyntaxError or RecursionError."""
    return meta.find_undeclared_variables(_SANDBOX.parse(source)) if "{" in source else set()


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


def variable_problems(source: str, name: str, fields: Iterable[str]) -> Iterator[str]:
    """On the machine. An expression may also use the decision's `fields`."""
    known = [*variables_of(name), *(fields if name == "when" else ())]
    for variable in sorted(variables_in(source) - set(known)):
        what = "nothing is named" if name == "when" else "this template has no variable"
        yield f"{what} '{variable}'. {suggestion(variable, known)}"


@lru_cache(maxsize=64)
def _expression(source: str) -> TemplateExpression:
    return _SANDBOX.compile_expression(source, undefined_to_none=False)


def holds(source: str, variables: Mapping[str, Any]) -> bool | None:
    """None where the values do not settle it, as when a model left out a number."""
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
