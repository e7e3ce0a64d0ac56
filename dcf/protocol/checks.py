"""What must hold across a protocol file's settings."""

import re
from collections.abc import Iterable, Iterator

from dcf.episode.agent import AgentSettings
from dcf.episode.settings import Sampling
from dcf.episode.templates import syntax_problem
from dcf.files.document import Location
from dcf.files.spec import Problem, repeated_names, unknown_names
from dcf.interventions import INTERVENTIONS
from dcf.protocol.file import ProtocolFile
from dcf.protocol.presets import presets
from dcf.protocol.schema import Condition, TaskKind, kinds
from dcf.stages import STAGES

Conditions = dict[str, Condition]


def protocol_problems(file: ProtocolFile) -> Iterator[Problem]:
    if not file.conditions and not file.factors:
        yield Problem(("conditions",), "there are none. Add `conditions:` or `factors:`.")
    yield from _problems_of_other_kind(file)
    yield from repeated_names(("conditions",), file.condition_names())
    for location, part in file.condition_parts():
        if part.agent and file.replies == "tools":
            yield Problem((*location, "agent"), "an agent answers in text. Write `replies: json`.")
        if part.agent:
            yield from _preset_problems(part.agent, (*location, "agent", "preset"))
        if (part.add_files or part.remove_files) and not getattr(
            file.task_settings, "workspace", None
        ):
            yield Problem(location, "`add_files` and `remove_files` need `task.workspace`.")
    if file.looks > 1 and not file.contrasts:
        yield Problem(("looks",), "a look judges the primary contrast. Name it under `contrasts`.")
    if file.probe and not file.share:
        yield Problem(("probe",), "it samples again where sharing ends, so it needs `share: true`.")
    yield from _stage_problems(file)
    for location, source, name in file.templates():
        if message := syntax_problem(source, name):
            yield Problem(location, message)
    yield from file.task_problems()
    yield from _extension_problems(file)
    if problems := list(file.factor_problems()):
        yield from problems
        return  # The checks below need the conditions that the factors expand to.
    conditions = file.resolved_conditions()
    yield from _contrast_problems(file, conditions)
    if file.share:
        yield from _share_problems(conditions)
    yield from _agent_problems(file, conditions)


def idle_settings(file: ProtocolFile) -> Iterator[Problem]:
    """The settings under `simulated` that this kind of task's simulated agents ignore."""
    for location, part in file.condition_parts():
        names = [f"simulated.{name}" for name in part.simulated.model_fields_set]
        yield from _settings_of_other_kind(file, location, names)


def _preset_problems(agent: AgentSettings, location: Location) -> Iterator[Problem]:
    if not agent.preset:
        return
    yield from unknown_names(location, "preset", [agent.preset], presets())
    usual = presets()[agent.preset].command if agent.preset in presets() else ()
    # An unpacked protocol has both, and they agree.
    if agent.command and agent.command[: len(usual)] != usual:
        cure = "To drop an inherited one, write `preset: ''` or `command: []`."
        yield Problem(location, f"give a preset or a command. {cure}")


def _other_kind(file: ProtocolFile) -> TaskKind:
    (other,) = (kind for kind in kinds() if kind is not file.kind)
    return other


def _problems_of_other_kind(file: ProtocolFile) -> Iterator[Problem]:
    other = _other_kind(file)
    if getattr(file, other.key):
        yield Problem((other.key,), f"a protocol has `{other.key}` or `{file.kind.key}`, not both.")
    for index, contrast in enumerate(file.contrasts):
        if contrast.metric and other.owns(contrast.metric):
            yield Problem(
                ("contrasts", index, "metric"), f"this needs {other.noun}, or is misspelt."
            )
    for location, part in (((), file), *file.condition_parts()):
        yield from _settings_of_other_kind(file, location, part.model_fields_set)


def _settings_of_other_kind(
    file: ProtocolFile, location: Location, names: Iterable[str]
) -> Iterator[Problem]:
    other = _other_kind(file)
    for name in sorted(set(names) & set(other.own_settings)):
        yield Problem(
            (*location, *name.split(".")),
            f"this is a setting of {other.noun}, and means nothing for {file.kind.noun}. "
            "Remove it.",
        )


def _stage_problems(file: ProtocolFile) -> Iterator[Problem]:
    for place, index, entry in file.stage_entries():
        yield from unknown_names(place[:-1], "stage", [entry.name], [*STAGES, *file.extensions])
        if entry.review:
            aids = [*file.kind.aids, *file.extensions]
            yield from unknown_names((*place, "aids"), "aid", entry.review.aids, aids)
            yield from repeated_names((*place, "aids"), entry.review.aids)
        if entry.stage.replaces_draft and index:
            yield Problem(place, f"{entry.name} takes the draft's place. Put it first.")


def _agent_problems(file: ProtocolFile, conditions: Conditions) -> Iterator[Problem]:
    known = [*INTERVENTIONS, *file.extensions]
    for location, part in file.condition_parts():
        for index, entry in enumerate(part.intervene):
            place = (*location, "intervene", index)
            yield from unknown_names(place, "intervention", [entry.name], known)
    for name, condition in conditions.items():
        if condition.agent and not (condition.agent.command or condition.agent.preset):
            yield Problem(
                ("conditions", name, "agent"), "give the agent a `command` or a `preset`."
            )
        if condition.intervene and not condition.agent:
            message = (
                f"an intervention changes an agent's requests, and {name} has no `agent`. Give it "
                "one. For a model alone, write `instruction`."
            )
            yield Problem(("conditions", name, "intervene"), message)


def _extension_problems(file: ProtocolFile) -> Iterator[Problem]:
    yield from repeated_names(("extensions",), file.extensions)
    for name, reference in file.extensions.items():
        is_taken = name.casefold() in ("advice", *file.kind.aids)
        if is_taken or not re.fullmatch(r"[A-Za-z][\w-]{0,63}", name, re.ASCII):
            message = "choose a name of letters, digits, _ and - that dcf does not use itself."
            yield Problem(("extensions", name), message)
        if not re.fullmatch(r".+\.py:\w+", reference):
            yield Problem(("extensions", name), "name the code as `file.py:name`.")


def _share_problems(conditions: Conditions) -> Iterator[Problem]:
    # Requests are compared without `num_ctx`, because it may be raised on resuming.
    contexts: dict[tuple[str | None, ...], tuple[str, int | None]] = {}
    for name, condition in conditions.items():
        reviews = (review for review in condition.reviews if review.reviewer)
        own: dict[tuple[str | None, ...], Sampling] = {(condition.model,): condition.sampling}
        own |= {(condition.model, r.reviewer): r.reviewer_sampling for r in reviews}
        for asked, sampling in own.items():
            first, context = contexts.setdefault(asked, (name, sampling.num_ctx))
            if context != sampling.num_ctx:
                message = (
                    f"{first} and {name} differ in `num_ctx`, and would get each other's replies. "
                    "Give them the same one, or turn `share` off."
                )
                yield Problem(("share",), message)
                return


def _contrast_problems(file: ProtocolFile, conditions: Conditions) -> Iterator[Problem]:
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
        has_review = any(conditions[name].reviews for name in contrast.weights)
        if contrast.metric == "first_review_value" and not has_review:
            yield Problem(location, "first_review_value needs a condition with a review.")
        if contrast.metric == "net_score" and file.points_per_usd is None:
            yield Problem(location, "net_score needs `points_per_usd`. Add it at the top level.")
