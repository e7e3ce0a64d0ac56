"""What must hold of a protocol with a `task`, and of its items."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from dcf.episode.templates import TemplateFailed, keys_read, render, syntax_problem, variables_in
from dcf.errors import suggestion
from dcf.files.document import Document, Location
from dcf.files.spec import Problem, located, refusal, repeated_names, unknown_names
from dcf.process.command import fields_named
from dcf.protocol.file import ContrastEntry, ProtocolFile
from dcf.protocol.metrics import COSTS, OF_PASSES, OF_TRAFFIC, PREFERENCE, is_built_in
from dcf.scorers import SCORERS, scorer_of
from dcf.scorers.base import ScorerSettings
from dcf.scorers.function import SCORER
from dcf.scorers.judge import JudgeScorer
from dcf.scorers.preference import PreferenceScorer
from dcf.stages import STAGE_WORDING
from dcf.tasks.items.field_text import FieldText, field_variables
from dcf.tasks.items.item_file import has_types
from dcf.tasks.items.item_set import NumberedItems, RowProblems, located_rows, refuse_rows
from dcf.tasks.items.scoring import as_seen_by
from dcf.tasks.items.settings import ItemSet, ItemSettings, OutcomeSettings

_LIKE_A_LIST = re.compile(r"""\[\s*(["']).*\1\s*\]""", re.S)
_DRAFT = "reply answer decision"
_OWN_VARIABLES = {
    "task.rubric": "target",
    **dict.fromkeys(("review_instruction", "when"), _DRAFT),
    "proposal": f"{_DRAFT} task",
    **dict.fromkeys(JudgeScorer.wording, "target low high rubric submitted task"),
    **dict.fromkeys(PreferenceScorer.wording, "target low high rubric first second task"),
    **{
        name: " ".join([_DRAFT, "task system", *variables_in(text)])
        for name, text in STAGE_WORDING.items()
    },
}
"""What each template may use beside the item's fields."""


def item_templates(file: ProtocolFile) -> Iterator[tuple[Location, str, str]]:
    """The location, source and name of each template that the user wrote."""
    for key in ("prompt", "system", "rubric"):
        yield ("task", key), getattr(file.task_settings, key), f"task.{key}"
    for each in file.task_settings.other_scorers():
        place = [PREFERENCE] if each.name == PREFERENCE else ["outcomes", each.name]
        yield ("task", *place, "rubric"), each.rubric, "task.rubric"
    for location, source, name in file.templates():
        if location[0] != "prompts" or source.strip() != file.kind.wording.get(name):
            yield location, source, name


def item_problems(file: ProtocolFile) -> Iterator[Problem]:
    task: ItemSettings = file.task_settings
    if file.replies != "text":
        yield Problem(("replies",), "replies to items are free text. Remove this.")
    yield from unknown_names(("prompts",), "template", file.prompts, file.kind.wording)
    for location, source, name in item_templates(file):
        if message := syntax_problem(source, name):
            yield Problem(location, message)
    if SCORER in file.extensions:
        yield Problem(("extensions", SCORER), "name a scorer under `task`, and this otherwise.")
    if task.scorer == PREFERENCE and not task.preference:
        yield Problem(("task", "scorer"), "this setting is required. Add `scorer:`.")
        return
    yield from _scorer_problems(("task",), task, task.target)
    yield from _outcome_problems(file, task)
    scorer = scorer_of(task)
    yield from _workspace_problems(file, task)
    width = task.range[1] - task.range[0]
    if "margin" in file.model_fields_set and file.margin and file.margin >= width:
        message = f"this is as large as the range of scores, {width:g}. Two percentage points are"
        yield Problem(("margin",), f"{message} {0.02 * width:g}.")
    for location, part in file.condition_parts():
        votes = any(entry.stage.compares_answers for entry in part.stages)
        if votes and task.workspace:
            message = "changes to a folder cannot be voted on. Use `best_of` as the control."
            yield Problem((*location, "stages"), message)
        elif votes and not scorer.is_comparable and not task.answer:
            yield Problem(
                (*location, "stages"),
                "a vote compares answers, and free texts never match. "
                "Give `task.answer`, a pattern such as 'Answer: (.*)'.",
            )


def _scorer_problems(
    location: Location, given: ItemSettings | OutcomeSettings, target: str | None
) -> Iterator[Problem]:
    at = (*location, "scorer")
    if given.scorer not in SCORERS and not re.fullmatch(r".+\.py:\w+", given.scorer):
        hint = f"{suggestion(given.scorer, SCORERS)} Your own is `file.py:function`."
        yield Problem(at, f"no scorer is named '{given.scorer}'. {hint}")
        return
    scorer = scorer_of(ScorerSettings(scorer=given.scorer, rubric=given.rubric))
    if scorer.needs_target and not target:
        yield Problem(at, f"`{given.scorer}` needs `target`, the field to score by.")
    if given.scorer == "check" and not given.check:
        yield Problem(at, "give the command, as in `scorer: {check: [pytest]}`.")
    # The task's judge is also that of its outcomes and its preference.
    others = given.other_scorers() if isinstance(given, ItemSettings) else ()
    inherited = ["judge"] if any(each.scorer in ("judge", PREFERENCE) for each in others) else []
    for other, kind in SCORERS.items():
        for name in kind.own_settings:
            if getattr(given, name) and name not in (*scorer.own_settings, *inherited):
                yield Problem((*location, name), f"this is for `scorer: {other}`.")


def _outcome_problems(file: ProtocolFile, task: ItemSettings) -> Iterator[Problem]:
    yield from repeated_names(("task", "outcomes"), task.outcomes)
    for name, each in task.outcomes.items():
        location = ("task", "outcomes", name)
        if is_built_in(name.casefold()):
            yield Problem(location, "dcf uses this name itself. Choose another.")
        if each.scorer == PREFERENCE:
            yield Problem(location, "write a preference as `task.preference`.")
        elif each.scorer:
            yield from _scorer_problems(location, each, each.target or task.target)
        elif each.model_fields_set - {"range", "lower_is_better"} or not _returns_several(task):
            yield Problem(location, "give it a `scorer`, such as `judge` or `file.py:function`.")
        if each.scorer == "choice" and not each.choices:
            yield Problem(location, "give its `choices`.")
        if each.check and (each.check.files or not task.workspace):
            yield Problem(location, "an outcome's check needs `workspace`, and takes no `files`.")
    if task.preference and len(file.condition_names()) < 2:
        yield Problem(("task", "preference"), "it compares two conditions. Add a second.")
    if task.scorer == PREFERENCE and task.range != (0, 1):
        yield Problem(("task", "range"), "with no scorer, a score is a win rate. Remove this.")
    for index, entry in enumerate(file.contrasts):
        if problem := _metric_problem(entry, file, task):
            yield Problem(("contrasts", index), problem)


def _returns_several(task: ItemSettings) -> bool:
    scorers = (task.scorer, *(each.scorer for each in task.other_scorers()))
    return any(each == "check" or each not in SCORERS for each in scorers)


def _metric_problem(entry: ContrastEntry, file: ProtocolFile, task: ItemSettings) -> str | None:
    metric = entry.metric or file.default_metric
    if metric == PREFERENCE and not task.preference:
        return "this metric needs `task.preference`."
    if (passes := OF_PASSES.fullmatch(metric)) and int(passes[2]) > file.blocks:
        return f"{metric} needs {passes[2]} passes or more. Set `blocks: {passes[2]}`."
    is_known = is_built_in(metric) or OF_TRAFFIC.fullmatch(metric) or metric in task.outcomes
    if not (is_known or _returns_several(task)):
        known = ["score", *COSTS, PREFERENCE, "pass^2", "pass@2", *task.outcomes]
        return f"no metric is named '{metric}'. {suggestion(metric, known)}"
    ends = task.outcomes[metric].range if metric in task.outcomes else None
    if metric == "score":
        ends = task.range
    elif passes or metric == PREFERENCE or OF_TRAFFIC.fullmatch(metric):
        ends = (0, 1)
    elif metric in task.outcomes and task.outcomes[metric].scorer in SCORERS.keys() - {"check"}:
        ends = ends or (0, 1)
    if ends and entry.margin and entry.margin >= ends[1] - ends[0]:
        return (
            "its margin is as large as the range. On a range of 1, 0.02 is two percentage points."
        )
    return None


def _workspace_problems(file: ProtocolFile, task: ItemSettings) -> Iterator[Problem]:
    if not task.check and (task.solution or not task.prove):
        yield Problem(("task",), "`solution` and `prove` are for `scorer: {check: COMMAND}`.")
    if (task.commit and (task.solution or not task.check)) or (task.ignored and not task.commit):
        message = "`commit` needs a check and is its own `solution`, and `ignored` needs `commit`."
        yield Problem(("task",), message)
    if not task.workspace:
        if task.check or task.sandbox or not task.network:
            yield Problem(
                ("task",), "a check or a sandbox needs `workspace`, the folder to work in."
            )
        return
    if not any(file.factor_problems()):
        for name, condition in file.resolved_conditions().items():
            if not condition.agent:
                message = "a model alone cannot work in a folder. Give this condition an `agent`."
                yield Problem(("conditions", name), message)
    for location, _, entry in file.stage_entries():
        if getattr(entry.stage, "model", None) and not entry.stage.replaces_draft:
            message = "another model would answer in the agent's place, without the folder."
            yield Problem((*location, "model"), message)


def has_agents(file: ProtocolFile) -> bool:
    return any(part.agent for _, part in file.condition_parts())


def check_items(
    file: ProtocolFile, document: Document, task: ItemSet, path: Path, items: NumberedItems
) -> list[str]:
    """Raise InputError for what cannot be played, and return what would be played badly."""
    unknown, unreachable, instructions = [], [], {}
    for location, source, name in item_templates(file):
        unknown += [Problem(location, text) for text in _variable_problems(source, name, task)]
        unreachable += [Problem(location, text) for text in _path_problems(source, task)]
        is_instruction = name not in ("task.prompt", "task.rubric", "when")
        if is_instruction and location[0] != "prompts" and "{" in source:
            instructions[".".join(map(str, location))] = source
    unknown += _command_problems(file, task, items)
    if unknown:
        raise refusal(document, unknown)
    refuse_rows(path, _template_problems(task, items, instructions))
    return [
        *located(document, unreachable),
        *located_rows(path, _target_problems(task, items, path)),
        *located_rows(path, _outcome_target_problems(task, items)),
        *located_rows(path, _prompt_problems(task, items, has_agents(file))),
    ]


def _command_problems(file: ProtocolFile, task: ItemSet, items: NumberedItems) -> Iterator[Problem]:
    """The fields that an agent's or the check's arguments name must be there in every item."""
    parts = ((at, part.agent) for at, part in file.condition_parts())
    commands = [((*at, "agent", "command"), agent.command) for at, agent in parts if agent]
    if task.check:
        commands.append((("task", "scorer"), task.check.command))
    commands += [
        (("task", "outcomes", n), o.check.command) for n, o in task.outcomes.items() if o.check
    ]
    for location, command in commands:
        for name in fields_named(command):
            lacking = [i.id for _, i in items if ({"id": i.id} | i.fields).get(name) is None]
            if name == task.target and location[0] != "task":
                yield Problem(location, f"item.{name} is the target, which an agent must not see.")
            elif name not in (*task.field_names, "id", task.target):
                hint = suggestion(name, task.field_names)
                yield Problem(location, f"the items have no field '{name}'. {hint}")
            elif lacking and name != task.target:
                yield Problem(location, f"the item '{lacking[0]}' has no value for '{name}'.")


def _variable_problems(source: str, name: str, task: ItemSet) -> Iterator[str]:
    own = _OWN_VARIABLES.get(name, "").split()
    known = [*task.field_names, "item", *own]
    if name != "task.prompt":
        known.append("prompt")
    sees_target = "target" in own
    for variable in sorted(variables_in(source)):
        if variable == task.target and not sees_target and (name, variable) != ("when", "answer"):
            draft = " The draft's answer is `decision.answer`." if "decision" in own else ""
            yield f"'{variable}' is the target, which the model must not see.{draft}"
        elif variable not in (*known, task.target):
            yield f"the items have no field '{variable}'. {suggestion(variable, known)}"


def _path_problems(source: str, task: ItemSet) -> Iterator[str]:
    """The keys that an expression reads in vain, which would make it true for every item."""
    if "item" not in task.field_names:
        for key in keys_read(source, "item"):
            if key == task.target:
                yield (
                    f"item.{key} is the target, which is out of reach: only the scorer may see it."
                )
            elif key not in task.field_names:
                yield f"the items have no field '{key}'. {suggestion(key, task.field_names)}"
    if "decision" not in task.field_names:
        for key in keys_read(source, "decision"):
            if key not in ("reply", "answer"):
                yield f"a decision has `reply` and `answer`, and no '{key}'."


def _template_problems(
    task: ItemSet, items: NumberedItems, others: Mapping[str, str]
) -> RowProblems:
    """The items on which the prompt, or one of the other templates, fails."""
    draft = {"reply": "", "answer": "", "prompt": "", "decision": {"reply": "", "answer": ""}}
    needed = sorted(variables_in(task.prompt) & set(task.field_names))
    for line, item in items:
        variables = field_variables(task.field_names, item.fields)
        try:
            prompt = render(task.prompt, "task.prompt", variables)
            for name, source in others.items():
                render(source, name, draft | variables)
        except TemplateFailed as error:
            yield line, str(error)
        else:
            if needed and not any(str(item.fields.get(name, "")).strip() for name in needed):
                yield line, f"{', '.join(needed)} is empty. Fill it in, or remove the row."
            elif needed and not prompt.strip():
                yield line, "the prompt is empty. Fill in the row, or remove it."


def _target_problems(task: ItemSet, items: NumberedItems, path: Path) -> RowProblems:
    """The targets that the scorer cannot read whole."""
    scorer = scorer_of(task)
    # A CSV cell cannot say whether it holds a list, or text that looks like one.
    is_untyped = not has_types(path) and task.scorer in ("exact", "contains")
    for line, item in items:
        try:
            if is_untyped and _LIKE_A_LIST.fullmatch(str(item.target)):
                raise ValueError(
                    f"{item.target:.60} could be a list of right answers, or one text. "
                    "Save the items as JSON Lines, where the two differ"
                )
            scorer.targets(item)
        except ValueError as error:
            yield line, f"in the target, {task.target}, {error}."


def _outcome_target_problems(task: ItemSet, items: NumberedItems) -> RowProblems:
    for scorer in filter(lambda each: each.needs_target, map(scorer_of, task.other_scorers())):
        for line, item in items:
            try:
                scorer.targets(as_seen_by(scorer, item, task))
            except ValueError as error:
                yield line, f"in the target of {scorer.settings.name}, {error}."


def _prompt_problems(task: ItemSet, items: NumberedItems, for_agents: bool) -> RowProblems:
    """The conversations and images that cannot be sent."""
    writer = FieldText(task.field_names)
    for line, item in items:
        try:
            writer.prompt(task.prompt, item.fields)
        except TemplateFailed as error:
            yield line, str(error)
        if for_agents and writer.images:
            yield line, "an agent reads only text. Give it the path of the image's file."
            return
