"""What must hold across a protocol file's settings."""

import re
from collections.abc import Iterator

from dcf.errors import suggestion
from dcf.files.bundled import ITEMS_BASE, locate
from dcf.files.document import Location, read_document
from dcf.files.spec import Problem, repeated_names, unknown_names
from dcf.protocol.file import ProtocolFile
from dcf.protocol.item_checks import item_problems
from dcf.protocol.schema import BUILT_IN_AIDS, ESSENTIAL_FIELDS, PREDICT, Condition, Generator
from dcf.protocol.stages import BUILT_IN_STAGES, StageEntry
from dcf.protocol.templates import syntax_problem, variable_problems
from dcf.tasks.machine.experiments import MAX_JOINT_STEPS

_RESERVED = ("test", "act", "advice", PREDICT, *BUILT_IN_AIDS)


def protocol_problems(file: ProtocolFile) -> Iterator[Problem]:
    if not file.conditions and not file.factors:
        yield Problem(("conditions",), "there are none. Add `conditions:` or `factors:`.")
    yield from item_problems(file, file.task) if file.task else _machine_problems(file)
    yield from repeated_names(("conditions",), file.condition_names())
    for location, part in file.condition_parts():
        yield from _stage_problems(location, part, file)
        if part.agent and file.replies == "tools":
            yield Problem((*location, "agent"), "an agent answers in text. Write `replies: json`.")
    base = read_document(ITEMS_BASE if file.task else locate("base", "protocol"))
    unusual = [name for name in file.prompts if file.task or not name.startswith("field_")]
    yield from unknown_names(("prompts",), "template", unusual, base.data["prompts"])
    fields = {name for _, part in file.condition_parts() for name in part.fields}
    for location, source, name in templates_of(file):
        if message := syntax_problem(source, name):
            yield Problem(location, message)
        elif not file.task:
            yield from (Problem(location, text) for text in variable_problems(source, name, fields))
    yield from _extension_problems(file)
    factor_problems = list(file.factor_problems())
    yield from factor_problems or _contrast_problems(file)


def templates_of(file: ProtocolFile) -> Iterator[tuple[Location, str, str]]:
    """Each template's place, its source, and the name that says which variables it has."""
    for key in ("prompt", "system", "rubric") if file.task else ():
        yield ("task", key), getattr(file.task, key), f"task.{key}"
    for name, source in file.prompts.items():
        yield ("prompts", name), source, name
    for location, part in file.condition_parts():
        yield (*location, "instruction"), part.instruction, "instruction"
        for place, entry in _stages(location, part):
            name = "review_instruction" if entry.review else "stage_instruction"
            yield (*place, "instruction"), getattr(entry.settings, "instruction", ""), name
            if entry.review and entry.review.when:
                yield (*place, "when"), f"{{{{ ({entry.review.when}) }}}}", "when"


def _stages(location: Location, part: Condition) -> Iterator[tuple[Location, StageEntry]]:
    for index, entry in enumerate(part.named_stages.values()):
        listed = ("stages", index) if index < len(part.stages) else ()
        yield (*location, *listed, entry.kind), entry


def generator_problems(generator: Generator, location: Location = ()) -> Iterator[Problem]:
    """The sizes that `depth` cannot honour."""
    sizes, depth = generator.sized(), generator.depth
    if depth is None:
        return
    if sizes.experiments != 1:
        message = "with a depth, an episode has one experiment. Leave this out."
        yield Problem((*location, "experiments"), message)
    if sizes.length < depth:
        message = f"a depth of {depth} needs experiments that long. Give {depth} or more."
        yield Problem((*location, "length"), message)
    elif sum(sizes.operations**n for n in range(1, sizes.length + 1)) > MAX_JOINT_STEPS:
        yield Problem(
            (*location, "length"),
            f"{sizes.operations} operations make too many experiments of {sizes.length} to "
            "certify a depth. Lower `length` or `operations`.",
        )


def _machine_problems(file: ProtocolFile) -> Iterator[Problem]:
    source = file.environment
    if source is None or (source.file is None) == (source.generate is None):
        yield Problem(("environment",), "give a path or bundled name, or else `generate: {}`.")
    elif source.generate:
        yield from generator_problems(source.generate, ("environment", "generate"))
    described = [name.removeprefix("field_") for name in file.prompts if name.startswith("field_")]
    for location, part in file.condition_parts():
        if missing := [name for name in ESSENTIAL_FIELDS if name not in part.fields]:
            message = f"every decision needs {', '.join(missing)}. Add it."
            yield Problem((*location, "fields"), message)
        for name in part.fields:
            if name not in described:
                yield Problem(
                    (*location, "fields"),
                    f"no field is named '{name}'. {suggestion(name, described)} "
                    f"For a field of your own, describe it in prompts.field_{name}.",
                )
        yield from repeated_names((*location, "fields"), part.fields)
        yield from unknown_names(
            (*location, "tools"), "tool", part.tools, [PREDICT, *file.extensions]
        )
        yield from repeated_names((*location, "tools"), part.tools)


def _stage_problems(location: Location, part: Condition, file: ProtocolFile) -> Iterator[Problem]:
    for index, (place, entry) in enumerate(_stages(location, part)):
        yield from unknown_names(
            place[:-1], "stage", [entry.kind], [*BUILT_IN_STAGES, *file.extensions]
        )
        if entry.review:
            aids = [*BUILT_IN_AIDS, *file.extensions]
            yield from unknown_names((*place, "aids"), "aid", entry.review.aids, aids)
            yield from repeated_names((*place, "aids"), entry.review.aids)
        if entry.plan and index:
            yield Problem(place, "plan takes the draft's place. Put it first.")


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
