"""What must hold across a protocol file's settings."""

import re
from collections.abc import Iterator

from dcf.errors import suggestion
from dcf.files.bundled import locate
from dcf.files.document import Location, read_document
from dcf.files.spec import Problem, repeated_names, unknown_names
from dcf.protocol.file import ProtocolFile
from dcf.protocol.schema import BUILT_IN_AIDS, ESSENTIAL_FIELDS, PREDICT, Condition
from dcf.protocol.stages import BUILT_IN_STAGES, Review
from dcf.protocol.templates import expression_problems, template_problems

_RESERVED = ("test", "act", "advice", PREDICT, *BUILT_IN_AIDS)


def protocol_problems(file: ProtocolFile) -> Iterator[Problem]:
    if not file.conditions and not file.factors:
        yield Problem(("conditions",), "there are none. Add `conditions:` or `factors:`.")
    if (file.environment.file is None) == (file.environment.generate is None):
        yield Problem(("environment",), "give a path or bundled name, or else `generate: {}`.")
    yield from repeated_names(("conditions",), file.condition_names())
    for location, part in file.condition_parts():
        yield from _condition_problems(location, part, file)
    yield from _prompt_problems(file)
    yield from _extension_problems(file)
    factor_problems = list(file.factor_problems())
    yield from factor_problems or [*_expression_problems(file), *_contrast_problems(file)]


def _condition_problems(
    location: Location, part: Condition, file: ProtocolFile
) -> Iterator[Problem]:
    yield from _template((*location, "instruction"), part.instruction, "instruction")
    if missing := [name for name in ESSENTIAL_FIELDS if name not in part.fields]:
        yield Problem((*location, "fields"), f"every decision needs {', '.join(missing)}. Add it.")
    described = [name.removeprefix("field_") for name in file.prompts if name.startswith("field_")]
    for name in part.fields:
        if name not in described:
            yield Problem(
                (*location, "fields"),
                f"no field is named '{name}'. {suggestion(name, described)} "
                f"For a field of your own, describe it in prompts.field_{name}.",
            )
    yield from repeated_names((*location, "fields"), part.fields)
    yield from unknown_names((*location, "tools"), "tool", part.tools, [PREDICT, *file.extensions])
    yield from repeated_names((*location, "tools"), part.tools)
    if part.review:
        yield from _review_problems((*location, "review"), part.review, file)
    for index, entry in enumerate(part.stages):
        place = (*location, "stages", index)
        if entry.review:
            yield from _review_problems((*place, "review"), entry.review, file)
        elif entry.own:
            yield from unknown_names(
                place, "stage", [entry.kind], [*BUILT_IN_STAGES, *file.extensions]
            )
        elif instruction := getattr(entry.settings, "instruction", ""):
            yield from _template(
                (*place, entry.kind, "instruction"), instruction, "stage_instruction"
            )
        if entry.plan and index:
            yield Problem(place, "plan takes the draft's place. Put it first.")


def _review_problems(location: Location, review: Review, file: ProtocolFile) -> Iterator[Problem]:
    yield from _template((*location, "instruction"), review.instruction, "review_instruction")
    aids = [*BUILT_IN_AIDS, *file.extensions]
    yield from unknown_names((*location, "aids"), "aid", review.aids, aids)
    yield from repeated_names((*location, "aids"), review.aids)


def _expression_problems(file: ProtocolFile) -> Iterator[Problem]:
    for name, condition in file.resolved_conditions().items():
        for when in filter(None, (review.when for review in condition.reviews)):
            for message in expression_problems(when, condition.fields):
                yield Problem(("conditions", name), f"in `when`, {message}")


def _prompt_problems(file: ProtocolFile) -> Iterator[Problem]:
    if unusual := [name for name in file.prompts if not name.startswith("field_")]:
        known = read_document(locate("base", "protocol")).data["prompts"]
        yield from unknown_names(("prompts",), "template", unusual, known)
    for name, source in file.prompts.items():
        yield from _template(("prompts", name), source, name)


def _template(location: Location, source: str, name: str) -> Iterator[Problem]:
    return (Problem(location, message) for message in template_problems(source, name))


def _extension_problems(file: ProtocolFile) -> Iterator[Problem]:
    yield from repeated_names(("extensions",), file.extensions)
    for name, reference in file.extensions.items():
        if name.casefold() in _RESERVED or not re.fullmatch(r"[A-Za-z][\w-]{0,63}", name, re.ASCII):
            message = "choose a name of letters, digits, _ and - that dcf does not use itself."
            yield Problem(("extensions", name), message)
        if not re.fullmatch(r".+\.py:\w+", reference):
            yield Problem(("extensions", name), "name the code as `file.py:name`.")


def _contrast_problems(file: ProtocolFile) -> Iterator[Problem]:
    conditions = file.resolved_conditions()
    names = set()
    for index, entry in enumerate(file.contrasts):
        location = ("contrasts", index)
        try:
            contrast = file.resolved_contrast(entry)
        except ValueError as error:
            yield Problem(location, str(error))
            continue
        if contrast.name in names:
            yield Problem(location, f"'{contrast.name}' is there already. Remove or rename one.")
        names.add(contrast.name)
        if contrast.metric == "first_review_value" and not any(
            conditions[name].reviews for name in contrast.weights
        ):
            yield Problem(location, "first_review_value needs a condition with a review.")
        if contrast.metric == "net_score" and file.points_per_usd is None:
            yield Problem(location, "net_score needs `points_per_usd`. Add it at the top level.")
