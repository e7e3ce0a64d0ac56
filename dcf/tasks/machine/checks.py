"""What must hold of a protocol on the machine, and the templates that it uses."""

from collections.abc import Iterable, Iterator

from dcf.episode.templates import syntax_problem, variables_in
from dcf.errors import suggestion
from dcf.files.document import Location
from dcf.files.spec import Problem, repeated_names, unknown_names
from dcf.protocol.file import ProtocolFile
from dcf.protocol.schema import ESSENTIAL_FIELDS, Condition
from dcf.stages import STAGE_WORDING
from dcf.tasks.machine.experiments import MAX_JOINT_STEPS, MAX_SPLITS
from dcf.tasks.machine.settings import Generator
from dcf.tasks.machine.trajectory import ACT, AID_VARIABLES, PREDICT, TEST
from dcf.tasks.machine.wide_generator import SHORT

_MACHINE = "state reading operations mechanisms mechanism_names max_operations max_experiments"
_FORMAT = "tools kind_names native_tools max_tool_uses"
_EPISODE = "prior payoffs setup_cost operation_cost spent experiments_left tool_uses_left tests"
_OWN_VARIABLES = {
    "system": "rules reply_format instruction",
    "reply_format": "kinds fields",
    "case": _EPISODE,
    "stage_instruction": _EPISODE,
    **dict.fromkeys(("reading", "prediction"), f"{_EPISODE} decision value"),
    **dict.fromkeys(("review_instruction", "proposal", "when"), f"{_EPISODE} decision"),
    "tool_result": f"{_EPISODE} decision result",
    "projection": f"{_EPISODE} decision outcomes",
    "posterior": f"{_EPISODE} decision posterior",
    "expected_payoffs": f"{_EPISODE} decision expected_payoffs",
    "invalid": "reason",
    "error_missing": "field",
    "error_unknown": "field allowed",
}
ERRORS = (
    "empty", "refused", "cut_off", "no_decision", "conflict", "missing", "unknown", "too_long",
    "no_experiments",
)  # fmt: skip


def templates_used(conditions: Iterable[Condition]) -> set[str]:
    used = {"system", "rules", "reply_format", "case", "reading", "invalid", "empty_reply"}
    used |= {"kind_test", "kind_act", *(f"error_{name}" for name in ERRORS)}
    for condition in conditions:
        used |= {f"field_{name}" for name in condition.fields}
        if condition.tools:
            used |= {"tool_result", "error_no_tool_uses", "field_hypothesis", "field_query"}
        if PREDICT in condition.tools:
            used |= {"kind_predict", "prediction"}
        if any(entry.own for entry in condition.stages):
            used |= AID_VARIABLES.keys()
        for review in condition.reviews:
            used |= {"review_failed", *(AID_VARIABLES.keys() & review.aids)}
    return used


_MOST_MECHANISMS = 10


def generator_problems(generator: Generator, location: Location = ()) -> Iterator[Problem]:
    """The settings that contradict each other."""
    sizes, depth = generator.sized(), generator.depth
    if generator.search_lead and (depth or generator.lead):
        yield Problem((*location, "search_lead"), "it takes the place of `depth` and `lead`.")
        return
    if generator.search_lead:
        depth = SHORT + 1
    elif sizes.mechanisms > _MOST_MECHANISMS:
        message = f"{sizes.mechanisms} is past the limit of {_MOST_MECHANISMS}."
        yield Problem((*location, "mechanisms"), f"{message} For more, give a `search_lead`.")
    if depth is None:
        if generator.lead:
            message = "a lead needs a depth, which is the length of the experiment that leads."
            yield Problem((*location, "lead"), f"{message} Give a depth too, such as 9.")
        return
    if sizes.experiments != 1:
        message = "with a depth, an episode has one experiment. Leave this out."
        yield Problem((*location, "experiments"), message)
    if sizes.length < depth:
        message = f"a depth of {depth} needs experiments that long. Give {depth} or more."
        yield Problem((*location, "length"), message)
    elif sum(sizes.operations**n for n in range(1, sizes.length + 1)) > (
        MAX_SPLITS if generator.search_lead else MAX_JOINT_STEPS
    ):
        yield Problem(
            (*location, "length"),
            f"{sizes.operations} operations make too many experiments of {sizes.length} to "
            "certify a depth. Lower `length` or `operations`.",
        )


def machine_problems(file: ProtocolFile) -> Iterator[Problem]:
    source = file.task_settings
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
    for name in file.extensions:
        if name.upper() in (TEST, ACT, PREDICT.upper()):
            yield Problem(("extensions", name), "choose a name that dcf does not use itself.")
    yield from _template_problems(file)


def _template_problems(file: ProtocolFile) -> Iterator[Problem]:
    named = [name for name in file.prompts if not name.startswith("field_")]
    yield from unknown_names(("prompts",), "template", named, file.kind.wording)
    fields = {name for _, part in file.condition_parts() for name in part.fields}
    for location, source, name in file.templates():
        if syntax_problem(source, name):
            continue  # The checks of every protocol report it.
        known = f"{_MACHINE} {_FORMAT} {_OWN_VARIABLES.get(name, '')}".split()
        if name in STAGE_WORDING:
            known += [*_EPISODE.split(), "decision", "rules", "case"]
            known += sorted(variables_in(STAGE_WORDING[name]) - {"task", "system"})
        if name == "when":
            known += fields
        for variable in sorted(set(variables_in(source)) - set(known)):
            what = "nothing is named" if name == "when" else "this template has no variable"
            yield Problem(location, f"{what} '{variable}'. {suggestion(variable, known)}")
