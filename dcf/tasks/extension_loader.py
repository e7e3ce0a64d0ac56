"""Loading the code that a protocol names, and checking that each is what it is used as."""

import inspect
from collections.abc import Mapping
from typing import Any

from dcf.episode.extensions import takes_context
from dcf.errors import InputError
from dcf.protocol.code import SourceFile, describe
from dcf.protocol.schema import Protocol
from dcf.tasks.items.scorers import Submission, arguments_for
from dcf.tasks.items.settings import SCORER
from dcf.tasks.machine.extensions import Aid, Tool


def load_extensions(
    protocol: Protocol, sources: Mapping[str, SourceFile], allowed: bool
) -> dict[str, Any]:
    conditions = protocol.conditions.values()
    uses = {
        Tool: {name for condition in conditions for name in condition.tools},
        Aid: {name for c in conditions for review in c.reviews for name in review.aids},
    }
    stages = {entry.kind for condition in conditions for entry in condition.stages}
    extensions = {}
    for name, source in sources.items():
        made, reference = source.load(allowed), source.code.reference
        for base, names in uses.items():
            if name in names and not (isinstance(made, type) and issubclass(made, base)):
                raise InputError(f"{reference} must be a subclass of dcf.{base.__name__}.")
        try:
            extensions[name] = made() if isinstance(made, type) else made
        except Exception as error:
            raise InputError(f"{reference}() failed: {describe(error)}") from None
        if name in stages and not _is_stage(extensions[name]):
            raise InputError(f"{reference} must be a stage: `async def name(context, draft)`.")
    if protocol.task and SCORER in extensions:
        try:
            arguments_for(extensions[SCORER], Submission("", "", None, {}))
        except (TypeError, ValueError):
            raise InputError(
                f"{protocol.task.scorer} must be a function of one dcf.Submission, or of any of "
                "its fields by name: reply, answer, target, item."
            ) from None
    return extensions


def call_budgets(extensions: Mapping[str, Any]) -> dict[str, int]:
    """For each aid or tool that takes a context, the most calls that it may make."""
    budgets = {}
    for name, extension in extensions.items():
        methods = [getattr(extension, verb) for verb in ("show", "use") if hasattr(extension, verb)]
        if isinstance(extension, Aid | Tool) and any(map(takes_context, methods)):
            if not all(inspect.iscoroutinefunction(m) for m in methods if takes_context(m)):
                raise InputError(f"The extension '{name}' takes a context. Make its method async.")
            budgets[name] = int(extension.calls)
    return budgets


def _is_stage(code: Any) -> bool:
    try:
        inspect.signature(code).bind(None, None)
    except (TypeError, ValueError):
        return False
    return any(map(inspect.iscoroutinefunction, (code, type(code).__call__)))
