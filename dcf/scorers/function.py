"""file.py:function: a user's own function gives the score."""

import asyncio
import copy
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from dcf.episode.calls import Work
from dcf.episode.messages import Reply
from dcf.episode.user_code import MEND, CodeFailed, call_user_code
from dcf.errors import InputError
from dcf.files.text import plain_number
from dcf.scorers.base import Item, Scorer, Scoring
from dcf.scorers.reading.spelling import plain

SCORER = "scorer"
"""The extension under which the function is hashed and loaded."""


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
    """Every field of the item."""
    diff: str = ""
    """In a workspace, what the agent changed."""


class FunctionScorer(Scorer):
    @property
    def needs_target(self) -> bool:
        return False

    def targets(self, item: Item) -> list[str]:
        return ["42" if item.target is None else str(item.target).strip()]

    def agrees(self, answer: str, value: object, item: Item) -> bool:
        return plain(answer) == plain(str(value))

    async def score(self, scoring: Scoring) -> float:
        settings, item = self.settings, scoring.item
        whole = item.fields | ({settings.target: item.target} if settings.target else {})
        diff = scoring.change.diff if scoring.change else ""
        submission = Submission(scoring.reply, scoring.answer, item.target, whole, diff)

        async def run(function: Any, seconds: float | None) -> Reply:
            name, clock = f"The scorer {settings.scorer}", asyncio.timeout(seconds)
            try:
                score = await call_user_code(
                    name, clock, _run_function, function, submission, settings.range
                )
            except CodeFailed as failure:
                raise CodeFailed(f"{failure}\nIt was scoring item '{item.id}'. {MEND}") from None
            return Reply(score=score)

        # The function may look at files or services, so equal replies share no result.
        work = Work(SCORER, {"reply": scoring.reply}, run, basis=[scoring.answer, diff])
        reply, _ = await scoring.call(scoring.occasion, work)
        return settings.range[0] if reply.score is None else reply.score


def check_function(function: Any, reference: str) -> None:
    try:
        _arguments_for(function, Submission("", "", None, {}))
    except (TypeError, ValueError):
        raise InputError(
            f"{reference} must be a function of one dcf.Submission, or of any of its fields by "
            "name: reply, answer, target, item."
        ) from None


def _arguments_for(scorer: Callable[..., Any], submission: Submission) -> dict[str, Any] | None:
    """The submission's fields that the function names, or None if it takes the whole."""
    parameters = inspect.signature(scorer).parameters
    needed = [name for name, each in parameters.items() if each.default is each.empty]
    if needed and set(needed) <= vars(submission).keys():
        return {name: value for name, value in vars(submission).items() if name in parameters}
    inspect.signature(scorer).bind(submission)
    return None


def _run_function(
    scorer: Callable[..., Any], submission: Submission, ends: tuple[float, float]
) -> float:
    """Call the function on this thread. An async one gets a loop here, since it may block."""
    submission = copy.deepcopy(submission)
    named = _arguments_for(scorer, submission)
    result = scorer(submission) if named is None else scorer(**named)
    result = asyncio.run(result) if inspect.iscoroutine(result) else result
    if type(result).__name__ in ("bool", "bool_"):  # NumPy's is no Python bool.
        return ends[1] if result else ends[0]
    if not (
        isinstance(result, Real) and math.isfinite(result) and ends[0] <= float(result) <= ends[1]
    ):
        low, high = map(plain_number, ends)
        raise ValueError(f"it returned {result!r:.60}, not True, False or {low} to {high}")
    return float(result)
