"""From a reply to its answer, and from an answer to its score."""

import asyncio
import copy
import inspect
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from dcf.files.numbers import plain_number
from dcf.tasks.items.answers import contains, is_same, last_number, last_option, plain
from dcf.tasks.items.settings import ItemSettings

_LABELLED = re.compile(r"""\b(?:score|grade|verdict)(?: is:?|["'*]*\s*[:=])[\s"'*\[]*""", re.I)
_GRADE = re.compile(
    r"(?:(-?\d+(?:\.\d+)?)(?:\s*(?:/|out of)\s*(\d+))?(?![\d%]|[.,]\d| ?(?:-|to|or) ?\d)"
    r"|(?i:(correct|pass|yes|true)|incorrect|fail|no|false)\b|(?:(C)|I)(?=\W*$))"
)
_AMBIGUOUS = {
    r"\D*[\d.]+,(\d{1,2}|\d{4,})\D*": "has a decimal comma. Write it with a point",
    r"\(\W?[\d.,]+\)|\W?[\d.,]+-": "could be negative. Write it with a leading minus, or none",
    r"#[A-Z].*": "is a spreadsheet's error",
}


@dataclass(frozen=True)
class Submission:
    """What a user's scorer is given. It returns True, False, or a number within the range.

    def score(submission):
        return submission.answer == submission.target
    """

    reply: str
    """The whole text, without the model's thinking."""
    answer: str
    """What the `answer` pattern captured, or else the reply."""
    target: Any
    item: Mapping[str, Any]
    """Every field."""


def answer_of(settings: ItemSettings, text: str) -> str | None:
    """It is read without the target."""
    if settings.answer:
        matches = list(re.finditer(settings.answer, text, re.M))
        groups = [*filter(None, matches[-1].groups() or [matches[-1][0]]), ""] if matches else [""]
        text = groups[0]
    return _read(settings, text.strip()) or None


def targets_of(settings: ItemSettings, target: Any) -> list[str]:
    """Each answer that counts as right. Raises ValueError where the scorer cannot read one."""
    read = []
    for each in target if isinstance(target, list) and target else [target]:
        text = "" if each is None or isinstance(each, dict | list) else str(each).strip()
        for pattern, problem in _AMBIGUOUS.items() if settings.scorer == "number" else ():
            if re.fullmatch(pattern, text):
                raise ValueError(f"'{text}' {problem}")
        if not (answer := _read(settings, text)):
            raise ValueError(f"the scorer `{settings.scorer}` finds no answer in {each!r:.60}")
        read.append(answer)
    return read


def _read(settings: ItemSettings, text: str) -> str | None:
    match settings.scorer:
        case "number":
            return last_number(text)
        case "choice":
            return last_option(text, settings.choices)
        case "exact":
            return plain(text)
    return text


def is_right(settings: ItemSettings, answer: str, target: Any) -> bool:
    matches = contains if settings.scorer == "contains" else is_same
    return any(matches(answer, each) for each in targets_of(settings, target))


def grade_of(text: str, ends: tuple[float, float]) -> float | None:
    """The last score that a judge's reply states, if it is within the range."""
    labels = list(_LABELLED.finditer(text))
    stated = (
        _GRADE.match(text, labels[-1].end()) if labels else _GRADE.fullmatch(text.strip(" \n*.[]"))
    )
    if not stated:
        return None
    number, out_of, *passes = stated.groups()
    passed = any(passes)
    if not number:
        return ends[passed]
    fits = ends[0] <= float(number) <= ends[1] and float(out_of or ends[1]) == ends[1]
    return float(number) if fits else None


def arguments_for(scorer: Callable[..., Any], submission: Submission) -> dict[str, Any] | None:
    """Those of its fields that the function names, or None if it takes the whole."""
    parameters = inspect.signature(scorer).parameters
    needed = [name for name, each in parameters.items() if each.default is each.empty]
    if needed and set(needed) <= vars(submission).keys():
        return {name: value for name, value in vars(submission).items() if name in parameters}
    inspect.signature(scorer).bind(submission)
    return None


def run_scorer(
    scorer: Callable[..., Any], submission: Submission, ends: tuple[float, float]
) -> float:
    """It is called on a thread. An async one gets a loop there, since it too may block."""
    submission = copy.deepcopy(submission)
    named = arguments_for(scorer, submission)
    result = scorer(submission) if named is None else scorer(**named)
    result = asyncio.run(result) if inspect.iscoroutine(result) else result
    if type(result).__name__ in ("bool", "bool_"):  # NumPy's is no Python bool.
        return ends[bool(result)]
    if not (
        isinstance(result, Real) and math.isfinite(result) and ends[0] <= float(result) <= ends[1]
    ):
        low, high = map(plain_number, ends)
        raise ValueError(f"it returned {result!r:.60}, not True, False or {low} to {high}")
    return float(result)
