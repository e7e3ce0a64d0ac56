"""file.py:function: a user's own function gives the score."""

import asyncio
import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from dcf.episode.calls import Work
from dcf.episode.messages import Reply
from dcf.episode.records import SCORE
from dcf.episode.user_code import MEND, CodeFailed, call_user_code
from dcf.errors import InputError
from dcf.scorers.base import Item, Scorer, ScorerSettings, Scoring, returned_scores
from dcf.scorers.reading.spelling import plain

SCORER = "scorer"


def extension_of(outcome: str) -> str:
    """The extension under which a scorer's function is hashed and loaded."""
    return f"{SCORER}:{outcome.replace('.', ':')}" if outcome else SCORER


@dataclass(frozen=True)
class Submission:
    """What a user's scorer is given. It returns True, False, a number, or a dict of those.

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

    async def scores(self, scoring: Scoring) -> dict[str, float]:
        settings, item = self.settings, scoring.item
        whole = item.fields | ({settings.target: item.target} if settings.target else {})
        diff = scoring.change.diff if scoring.change else ""
        submission = Submission(scoring.reply, scoring.answer, item.target, whole, diff)

        async def run(function: Any, seconds: float | None) -> Reply:
            name, clock = f"The scorer {settings.scorer}", asyncio.timeout(seconds)
            try:
                got = await call_user_code(
                    name, clock, _run_function, function, submission, settings
                )
            except CodeFailed as failure:
                raise CodeFailed(f"{failure}\nIt was scoring item '{item.id}'. {MEND}") from None
            return Reply(score=got.pop(SCORE, None), outcomes=got or None)

        # The function may look at files or services, so equal replies share no result.
        work = Work(
            extension_of(settings.name), {"reply": scoring.reply}, run, basis=[scoring.answer, diff]
        )
        reply, _ = await scoring.call(scoring.occasion, work)
        if reply.score is None:
            return reply.outcomes or {SCORE: settings.range[0]}  # A rehearsal has neither.
        return {SCORE: reply.score} | (reply.outcomes or {})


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
    scorer: Callable[..., Any], submission: Submission, settings: ScorerSettings
) -> dict[str, float]:
    """Call the function on this thread. An async one gets a loop here, since it may block."""
    submission = copy.deepcopy(submission)
    named = _arguments_for(scorer, submission)
    result = scorer(submission) if named is None else scorer(**named)
    return returned_scores(asyncio.run(result) if inspect.iscoroutine(result) else result, settings)
