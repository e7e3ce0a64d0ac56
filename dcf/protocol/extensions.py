"""Loading the code that a protocol names, and checking that each is what it is used as."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from dcf.episode.agent import OwnIntervention
from dcf.episode.extensions import OwnStage, takes_context
from dcf.episode.stage import Stage
from dcf.episode.user_code import Aid, Tool, describe
from dcf.errors import InputError, suggestion
from dcf.files.document import Document
from dcf.files.spec import validated
from dcf.protocol.code import SourceFile
from dcf.protocol.schema import Protocol


def load_extensions(
    protocol: Protocol, sources: Mapping[str, SourceFile], allowed: bool
) -> dict[str, Any]:
    conditions = protocol.conditions.values()
    uses = {
        Tool: {name for condition in conditions for name in condition.tools},
        Aid: {name for c in conditions for review in c.reviews for name in review.aids},
    }
    stages = [entry.own for condition in conditions for entry in condition.stages if entry.own]
    interventions = [entry.own for each in conditions for entry in each.intervene if entry.own]
    extensions = {}
    for name, source in sources.items():
        made, reference = source.load(allowed), source.code.reference
        for base, names in uses.items():
            if name in names and not (isinstance(made, type) and issubclass(made, base)):
                raise InputError(f"{reference} must be a subclass of dcf.{base.__name__}.")
        if isinstance(made, type) and not issubclass(made, Stage):
            try:
                made = made()
            except Exception as error:
                raise InputError(f"{reference}() failed: {describe(error)}") from None
        extensions[name] = made
        for stage in stages:
            if stage.name == name:
                _check_stage(stage, made, reference)
        for intervention in interventions:
            if intervention.name == name:
                _check_intervention(intervention, made, reference)
    return extensions


def call_budgets(extensions: Mapping[str, Any]) -> dict[str, int]:
    """The most calls that each aid or tool may make, if it takes a context."""
    budgets = {}
    for name, extension in extensions.items():
        if not isinstance(extension, Aid | Tool):
            continue
        methods = [getattr(extension, verb) for verb in ("show", "use") if hasattr(extension, verb)]
        for method in filter(takes_context, methods):
            if not inspect.iscoroutinefunction(method):
                raise InputError(f"The extension '{name}' takes a context. Make its method async.")
            budgets[name] = int(extension.calls)
    return budgets


def _check_stage(entry: OwnStage, code: Any, reference: str) -> None:
    if isinstance(code, type):
        validated(code, Document(entry.settings, f"The stage {entry.name}"), lambda _: ())
    elif entry.settings:
        key = next(iter(entry.settings))
        hint = suggestion(key, ("calls", "models"))
        raise InputError(f"The stage {entry.name} has no setting '{key}'. {hint}")
    stage = entry.configured(code)
    with suppress(TypeError, ValueError):
        inspect.signature(stage).bind(None, None)
        if any(map(inspect.iscoroutinefunction, (stage, type(stage).__call__))):
            return
    raise InputError(f"{reference} must be a stage: `async def name(context, draft)`.")


def _check_intervention(entry: OwnIntervention, code: Any, reference: str) -> None:
    try:
        inspect.signature(code).bind(None, **entry.settings)
        entry.configured(code)
    except ValidationError as error:
        detail = error.errors()[0]
        raise InputError(f"{entry.name} is given {detail['input']!r}. {detail['msg']}.") from None
    except (TypeError, ValueError, NameError) as error:
        arguments = ", ".join(["request", *entry.settings])
        raise InputError(
            f"{reference} must be an intervention, `def name({arguments})`: {error}."
        ) from None
