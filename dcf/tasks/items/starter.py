"""First protocols: for a user's file, with its fields and scorer guessed, or for coding."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dcf.errors import InputError
from dcf.files.document import ROOT, starter_text
from dcf.tasks.items.field_text import names_an_image
from dcf.tasks.items.item_file import read_rows

_TARGETS = ("answer", "target", "label", "gold", "expected", "solution", "reference", "output")
_QUESTIONS = ("question", "prompt", "input", "problem", "query", "instruction", "text")
_QUESTIONS_OR_CHATS = (*_QUESTIONS, "messages", "conversation", "conversations")
_OPTIONS = tuple("ABCDEFGHIJ")
_LISTED_CHOICES = (
    "{% for text in choices %}{{ 'ABCDEFGHIJ'[loop.index0] }}. {{ text }}\n{% endfor %}"
)
_ENDINGS = {
    "number": "End with the number alone.",
    "choice": "End with the letter of your choice.",
    "math": "End with the answer in \\boxed{}.",
    "exact": 'End with "Answer: " and the answer alone.',
}


@dataclass(frozen=True)
class Starter:
    """What `dcf init` writes."""

    text: str
    beside: Mapping[Path, str] = field(default_factory=dict)
    remark: str = ""


def items_starter(folder: Path, given: Path | None) -> Starter:
    example = ROOT / "starters/questions.jsonl"
    items = given or folder / example.name
    lines, guesses = _task_lines(given or example, Path(os.path.relpath(items, folder)).as_posix())
    return Starter(
        starter_text("task.yaml").replace("TASK", lines),
        {} if given else {items: starter_text(example.name)},
        f"It is for {items}. {guesses}",
    )


def workspace_starter(folder: Path) -> Starter:
    files = {name: starter_text(f"workspace/{name}") for name in ("agent.py", "check.py")}
    tasks = [json.loads(line) for line in starter_text("workspace/tasks.jsonl").splitlines()]
    for task in tasks:
        files[f"tasks/{task['id']}/start/solution.py"] = task.pop("start")
        files[f"tasks/{task['id']}/solution/solution.py"] = f"{task['solution']}\n"
        files[f"tasks/{task['id']}/tests/tests.py"] = task.pop("tests")
    files["tasks.jsonl"] = "".join(f"{json.dumps(task)}\n" for task in tasks)
    return Starter(
        starter_text("workspace/study.yaml"),
        {folder / name: text for name, text in files.items()},
        f"Beside it are a small agent, a check and {len(tasks)} coding tasks.",
    )


def _task_lines(path: Path, reference: str) -> tuple[str, str]:
    """The lines under `task:`, and a sentence on what was guessed."""
    rows = [row for _, row in read_rows(path, (*_TARGETS, *_QUESTIONS, "id", "choices"))]
    first = rows[0]
    names = [name for name in first if name != "id"]
    if len(names) < 2:
        raise InputError(f"{path}:1: items need a field for the question and one for the answer.")
    target = next((name for name in _TARGETS if name in names), names[-1])
    others = [name for name in names if name != target]
    question = next((name for name in _QUESTIONS_OR_CHATS if name in others), others[0])
    scorer = _scorer_for([str(row.get(target, "")).strip() for row in rows])
    paths = [name for name in others if names_an_image(first[name])]
    images = [n for n in others if n in paths or str(first[n]).startswith("data:image/")]
    prompt = [_variable(name) for name in dict.fromkeys([question, *images])]
    prompt += [f"{letter}. {_variable(letter)}" for letter in _OPTIONS if letter in others]
    if isinstance(first.get("choices"), list):
        prompt.append(_LISTED_CHOICES)
    prompt.append(_ENDINGS[scorer])
    task = {"items": reference, "prompt": "\n".join(prompt), "target": target, "scorer": scorer}
    if scorer == "exact":
        task["answer"] = r"Answer\**:\**\s*(.*)"
    lines = [f"  {key}: {_as_yaml(value)}" for key, value in task.items()]
    if paths:
        lines.append(f"  images: {json.dumps(paths)}")
    guesses = f"It asks '{question}', and scores against '{target}' with `{scorer}`; check that."
    return "\n".join(lines), guesses


def _scorer_for(targets: list[str]) -> str:
    if all(re.fullmatch(r"(?s)(.*####\s*)?[-+−$€£ ]*[\d.][\d,./]*%?", text) for text in targets):
        return "number"
    if all(re.fullmatch(r"\(?[A-Ja-j1-9]\)?", text) for text in targets):
        return "choice"
    if any(re.search(r"\\(?:d?frac|sqrt|boxed|pi)\b", text) for text in targets):
        return "math"
    return "exact"


def _variable(name: str) -> str:
    expression = name if name.isidentifier() else f"item[{name!r}]"
    return "{{ " + expression + " }}"


def _as_yaml(text: str) -> str:
    return text if re.fullmatch(r"\w[\w./-]*", text) else json.dumps(text, ensure_ascii=False)
