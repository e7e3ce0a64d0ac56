"""When an agent is run again, which of its earlier calls each request is.

It is the same program on the same replies, so its nth request is its nth earlier one, whatever
noise has done to the text. Requests that come in no fixed order are told apart by their content.
"""

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from dcf.agents.takeover import is_like_an_id, words_in
from dcf.apis import APIS
from dcf.episode.messages import Json
from dcf.episode.place import Place, Samples
from dcf.files.text import texts_in
from dcf.store.records import Turn

_WAIT_FOR_OTHERS = 0.2
_FIGURE = re.compile(r"\d")
_LABEL = r"[(\[]?[A-Ja-j1-9](?:[.:] | ?[)\]=] ?| - )"
_OPTION = re.compile(rf"(?<!\S){_LABEL}(.+?)(?=[,;]? +{_LABEL}|$)", re.M)


class Likeness(IntEnum):
    ANY = 0
    WORDS = 1
    """Two requests differ only in ids, times and the like. A small number is a word."""
    SAME = 2


@dataclass(eq=False)
class Asked:
    """A request, as far as it is needed to recognise it."""

    model: str
    api: str
    stem: Samples
    request: Callable[[], Json]

    @cached_property
    def messages(self) -> int:
        return len(APIS[self.api].as_chat(self.request()).body["messages"])

    @cached_property
    def words(self) -> list[str]:
        return [word for text in texts_in(self.request()) for word in words_in(text)]

    def likeness(self, other: "Asked") -> Likeness:
        if self.stem == other.stem:
            return Likeness.SAME
        if self.messages != other.messages or len(self.words) != len(other.words):
            return Likeness.ANY
        pairs = (pair for pair in zip(self.words, other.words, strict=True) if pair[0] != pair[1])
        is_noise = all(any(map(_may_be_noise, pair)) for pair in pairs)
        return Likeness.WORDS if is_noise else Likeness.ANY

    def shuffles(self, other: "Asked") -> bool:
        """Whether it lists the other's options in another order, so that a letter means another."""
        mine, theirs = (_OPTION.findall("\n".join(texts_in(a.request()))) for a in (self, other))
        # By characters, since whatever follows the last option on its line is taken for part of it.
        return mine != theirs and Counter("".join(mine)) == Counter("".join(theirs))

    def distance(self, other: "Asked") -> int:
        mine, theirs = Counter(self.words), Counter(other.words)
        return ((mine - theirs) + (theirs - mine)).total()


def _may_be_noise(word: str) -> bool:
    return is_like_an_id(word) or (len(word) > 3 and bool(_FIGURE.search(word)))


class EarlierCalls:
    def __init__(
        self, turns: Iterable[Turn], request: Callable[[str], Json], least: Likeness
    ) -> None:
        """`request` gives a stored request by its reference."""

        def asked(turn: Turn) -> Asked:
            return Asked(turn.model, turn.api, turn.place.samples, lambda: request(turn.request))

        self.left = {turn: asked(turn) for turn in turns}
        self.least = least
        """How alike a request must be. It rises once position is seen to say nothing."""
        self._guessed: dict[Asked, Likeness] = {}
        """The earlier requests whose replies went to others that were not the same."""
        self._were_side_by_side = any(turn.is_beside_another for turn in self.left)
        self._waiting: list[Asked] = []
        self._matches: dict[Asked, Turn] = {}

    @property
    def was_misled(self) -> bool:
        return any(likeness < self.least for likeness in self._guessed.values())

    @property
    def reworded(self) -> int:
        return sum(likeness == Likeness.ANY for likeness in self._guessed.values())

    async def take(self, asked: Asked) -> Turn | None:
        """The earlier call that this request is, or None if it is a new one."""
        candidates = self._candidates(asked)
        turn = next((turn for turn in candidates if turn.place.samples == asked.stem), None)
        best = Likeness.SAME
        if not turn:
            alike = (turn for turn in candidates if asked.likeness(self.left[turn]))
            turn = next(alike, None)
            best = Likeness.WORDS if turn else Likeness.ANY
            for earlier, likeness in self._guessed.items():
                if asked.likeness(earlier) > max(best, likeness):
                    self.least = max(self.least, Likeness(likeness + 1))
        if not turn and any(asked.shuffles(self.left[each]) for each in candidates):
            self.least = max(self.least, Likeness.WORDS)
        if not candidates or best < self.least:
            return None
        if best == Likeness.SAME or not self._were_side_by_side:
            if turn and turn != candidates[0] and not self._were_side_by_side:
                self.least, self._were_side_by_side = max(self.least, Likeness.WORDS), True
            return self._give(turn or candidates[0], asked)
        # A request that comes a moment later may be the better match.
        self._waiting.append(asked)
        await asyncio.sleep(_WAIT_FOR_OTHERS)
        self._match_the_closest_first()
        return self._matches.pop(asked, None)

    def holds(self, place: Place) -> bool:
        """Whether an earlier call that no request has taken yet is at this place."""
        return any(turn.place == place for turn in self.left)

    def _candidates(self, asked: Asked) -> list[Turn]:
        return [turn for turn in self.left if (turn.model, turn.api) == (asked.model, asked.api)]

    def _give(self, turn: Turn, asked: Asked) -> Turn:
        earlier = self.left.pop(turn)
        if (likeness := asked.likeness(earlier)) < Likeness.SAME:
            self._guessed[earlier] = likeness
        return turn

    def _match_the_closest_first(self) -> None:
        pairs = [
            (asked, turn)
            for asked in self._waiting
            for turn in self._candidates(asked)
            if asked.messages == self.left[turn].messages
            if asked.likeness(self.left[turn]) >= self.least
        ]
        self._waiting.clear()
        pairs.sort(key=lambda pair: pair[0].distance(self.left[pair[1]]))
        for asked, turn in pairs:
            if asked not in self._matches and turn in self.left:
                self._matches[asked] = self._give(turn, asked)
