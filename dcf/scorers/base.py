"""What every scorer is."""

import math
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Any, ClassVar

from pydantic import Field

from dcf.episode.calls import Work
from dcf.episode.messages import Json, Reply, Request
from dcf.episode.records import SCORE
from dcf.episode.settings import Sampling
from dcf.files.spec import NAME, Frozen, Number, OneOrMany, Spec
from dcf.files.text import plain_number
from dcf.process.command import Command
from dcf.scorers.reading.spelling import plain
from dcf.scorers.reading.statements import Found
from dcf.workspace.checking import Checker
from dcf.workspace.values import FolderChange


class Item(Frozen):
    id: str
    fields: dict[str, Any]
    """Every field but the target."""
    target: Any = None
    cluster: str | None = None


class Check(Spec):
    """A command that is run on a copy of what the agent left. Exit status 0 is a pass."""

    command: Command
    files: str | None = None
    """A template that names a folder, whose files are laid over that copy."""
    keep: Annotated[tuple[str, ...], OneOrMany] = ()
    """Patterns for the only files of the agent's that reach the check."""
    timeout: Annotated[Number, Field(gt=0)] = 600
    """Seconds, after which it is a fail."""
    env: Annotated[tuple[str, ...], OneOrMany] = ()
    """Variables to pass on that would be taken away, such as HOME."""


class ScorerSettings(Frozen):
    """The keys under a protocol's `task` that concern scoring."""

    scorer: str
    target: str | None = None
    answer: str | None = None
    range: tuple[float, float] = (0, 1)
    choices: tuple[str, ...] = ()
    judge: str | None = None
    rubric: str = ""
    check: Check | None = None
    name: str = ""
    """The name of its outcome. The main scorer has none."""
    is_bounded: bool = True
    """Whether a number outside the range is an error."""


@dataclass(frozen=True)
class Scoring:
    """One answer to be scored, and the means to do it."""

    item: Item
    reply: str
    answer: str
    unit: str
    occasion: str
    """A key for this answer of this episode, and no other."""
    call: Callable[[str, Request | Work], Awaitable[tuple[Reply, bool]]]
    """A journalled call, made once for each key and item, and whether it is newly made."""
    variables: Json
    say: Callable[..., str]
    """One of the protocol's templates, about the item."""
    sampling: Sampling
    """A judge's settings, which are the same for all conditions."""
    change: FolderChange | None
    """What the agent changed, in a workspace."""
    checker: Checker | None


class Scorer:
    """Finds the answer in a reply, and scores it. By default the answer is the whole text."""

    is_comparable: ClassVar[bool] = False
    """Whether two replies can share an answer, as a vote needs."""
    own_settings: ClassVar[tuple[str, ...]] = ()
    wording: ClassVar[Mapping[str, str]] = {}
    """Its default templates."""

    def __init__(self, settings: ScorerSettings) -> None:
        self.settings = settings

    @property
    def needs_target(self) -> bool:
        return True

    def find(self, text: str, item: Item) -> Found:
        """The answer in a reply, in the one spelling that `read_target` gives too."""
        return Found(text.strip() or None)

    def find_in_capture(self, text: str, item: Item) -> str | None:
        """The answer in what the protocol's `answer` pattern captured."""
        return self.find(f"Answer: {text}" if self.is_comparable else text, item).answer

    def read_target(self, target: Any, item: Item) -> str:
        """The target as an answer. Raises ValueError, with the cure, unless it is read whole."""
        return str(target).strip()

    def matches(self, answer: str, target: str) -> bool:
        return answer == target

    async def score(self, scoring: Scoring) -> float:
        low, high = self.settings.range
        try:
            return high if self.is_right(scoring.reply, scoring.answer, scoring.item) else low
        except ValueError:
            return low  # No answer matches a target that cannot be read.

    async def scores(self, scoring: Scoring) -> dict[str, float]:
        """The score, and any further outcomes that come with it."""
        return {SCORE: await self.score(scoring)}

    def keeps_score(self, before: str, after: str) -> bool:
        """Whether an answer that a stage has reworded needs no new score."""
        return False

    def effect(self, answer: str) -> str:
        """What a vote compares."""
        return plain(answer) if self.settings.answer and not self.is_comparable else answer

    def made_up_answer(self, item: Item, number: int) -> str:
        """An answer for a rehearsal or a simulated agent. Each number gives another."""
        return str(900_001 + number)

    def read(self, text: str, item: Item) -> Found:
        if not self.settings.answer:
            found = self.find(text, item)
            return found if found.answer else Found()
        matches = list(re.finditer(self.settings.answer, text, re.M))
        groups = (matches[-1].groups() or [matches[-1][0]]) if matches else []
        captured = next(filter(None, groups), "").strip()
        return Found(self.find_in_capture(captured, item) or None) if captured else Found()

    def targets(self, item: Item) -> list[str]:
        """Each answer that counts as right."""
        listed = item.target if isinstance(item.target, list) and item.target else [item.target]
        for target in listed:
            if target is None or isinstance(target, dict | list) or not str(target).strip():
                raise ValueError(f"{target!r:.60} is neither a text nor a number")
        return [self.read_target(target, item) for target in listed]

    def is_right(self, reply: str, answer: str, item: Item) -> bool:
        return any(self.matches(answer, target) for target in self.targets(item))

    def agrees(self, answer: str, value: Any, item: Item) -> bool:
        """Whether the answer would be right, were the value its target."""
        try:
            return self.is_right(answer, answer, item.model_copy(update={"target": value}))
        except ValueError:
            return False


def returned_scores(result: Any, settings: ScorerSettings) -> dict[str, float]:
    """What a user's function or check gave: one score, or several by name. Raises ValueError."""
    named = dict(result) if isinstance(result, Mapping) else {SCORE: result}
    if settings.name in named and SCORE not in named:
        named[SCORE] = named.pop(settings.name)
    if not (named if settings.name else SCORE in named):
        raise ValueError(f"it returned {result!r:.60}, which has no '{SCORE}'")
    scores = {}
    for name, value in named.items():
        low, high = settings.range if name == SCORE else (0, 1)
        is_bounded = name == SCORE and settings.is_bounded
        if not (isinstance(name, str) and re.fullmatch(NAME, name)):
            raise ValueError(f"it returned the key {name!r:.40}, not letters, digits and _ . + -")
        if type(value).__name__ in ("bool", "bool_"):  # NumPy's is no Python bool.
            value = high if value else low
        is_number = isinstance(value, Real) and math.isfinite(value)
        if not is_number or (is_bounded and not low <= value <= high):
            wanted = f"{plain_number(low)} to {plain_number(high)}" if is_bounded else "a number"
            raise ValueError(f"it returned {value!r:.60}, not True, False or {wanted}")
        scores[name] = float(value)
    return scores
