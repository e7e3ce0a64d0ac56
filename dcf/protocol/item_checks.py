"""What must hold of a protocol with a `task`."""

from collections.abc import Iterator

from dcf.errors import suggestion
from dcf.files.spec import Problem
from dcf.protocol.file import ProtocolFile
from dcf.protocol.schema import BUILT_IN_AIDS
from dcf.protocol.templates import variables_in
from dcf.tasks.items.settings import COMPARABLE, SCORER, SCORERS, ItemSet, ItemSettings

_DRAFT = "reply answer decision"
_OWN_VARIABLES = {
    "task.prompt": "",
    "task.rubric": "target",
    "review_instruction": _DRAFT,
    "review": f"{_DRAFT} shown instruction",
    "reviewer_system": f"{_DRAFT} system",
    "reviewer_request": f"{_DRAFT} system",
    "advice": f"{_DRAFT} advice",
    "proposal": _DRAFT,
    "debate": f"{_DRAFT} others instruction",
    "judge_system": "system",
    "judge_request": "system candidates instruction",
    "planner_system": "system",
    "planner_request": "system instruction",
    "plan": "plan",
    "grader_system": "target low high rubric submitted",
    "grader_request": "target low high rubric submitted",
    "when": _DRAFT,
}
_MACHINE_ONLY = "this is a setting of the machine, and means nothing for items. Remove it."


def item_problems(file: ProtocolFile, task: ItemSettings) -> Iterator[Problem]:
    if file.environment:
        yield Problem(("environment",), "a protocol has an `environment` or a `task`, not both.")
    if file.replies != "text":
        yield Problem(("replies",), "replies to items are free text. Remove this.")
    if "budgets" in file.model_fields_set:
        yield Problem(("budgets",), _MACHINE_ONLY)
    if SCORER in file.extensions:
        yield Problem(("extensions", SCORER), "name a scorer under `task`, and this otherwise.")
    if not task.target and task.scorer in SCORERS and not (task.scorer == "judge" and task.rubric):
        yield Problem(("task", "scorer"), f"`{task.scorer}` needs `target`, the field to score by.")
    for name, scorer in (("judge", "judge"), ("rubric", "judge"), ("choices", "choice")):
        if getattr(task, name) and task.scorer != scorer:
            yield Problem(("task", name), f"this is for `scorer: {scorer}`.")
    width = task.range[1] - task.range[0]
    if "margin" in file.model_fields_set and file.margin and file.margin >= width:
        message = f"this is as large as the range of scores, {width:g}. Two percentage points are"
        yield Problem(("margin",), f"{message} {0.02 * width:g}.")
    for index, contrast in enumerate(file.contrasts):
        if contrast.metric in ("adjusted_score", "first_review_value"):
            yield Problem(("contrasts", index, "metric"), "this needs the machine's solver.")
    for location, part in file.condition_parts():
        for name in part.model_fields_set & {"fields", "tools", "reply_limits"}:
            yield Problem((*location, name), _MACHINE_ONLY)
        if {aid for review in part.reviews for aid in review.aids} & set(BUILT_IN_AIDS):
            yield Problem(location, "the built-in aids are the machine's. Name your own.")
        votes = any(entry.vote or entry.debate for entry in part.stages)
        if votes and task.scorer not in COMPARABLE and not task.answer:
            yield Problem(
                (*location, "stages"),
                "a vote compares answers, and free texts never match. "
                "Give `task.answer`, a pattern such as 'Answer: (.*)'.",
            )


def variable_problems(source: str, name: str, task: ItemSet) -> Iterator[str]:
    own = _OWN_VARIABLES.get(name, "").split()
    known = [
        *task.field_names,
        "item",
        *own,
        *(["prompt", "task"] if name != "task.prompt" else []),
    ]
    sees_target = "target" in own
    for variable in sorted(variables_in(source)):
        if variable == task.target and not sees_target and (name, variable) != ("when", "answer"):
            draft = " The draft's answer is `decision.answer`." if "decision" in own else ""
            yield f"'{variable}' is the target, which the model must not see.{draft}"
        elif variable not in (*known, task.target):
            yield f"the items have no field '{variable}'. {suggestion(variable, known)}"
