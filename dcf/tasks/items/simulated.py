"""A simulated agent for items, with a planted accuracy and planted chances to mend and to spoil."""

import random
import re
from collections.abc import Sequence

from dcf.episode.messages import Cue, Reply, Request
from dcf.errors import InputError, suggestion
from dcf.tasks.items.scorers import answer_of, is_right, targets_of
from dcf.tasks.items.settings import COMPARABLE, Item, ItemSet

_ACCURACIES = {"sim/noisy": 0.6, "sim/optimal": 1.0, "sim/random": 0.25}
_WRONG_ANSWERS = 3


def other_answer(settings: ItemSet, number: int) -> str:
    if settings.scorer == "choice":
        return settings.choices[number % len(settings.choices)]
    return str(900_001 + number)


def stating(settings: ItemSet, answer: str) -> str | None:
    """A reply that gives this answer, or None if the `answer` pattern is too intricate."""
    if not settings.answer:
        return answer
    text = re.sub(r"\(\?[a-z]+\)|\\[AZb]|(?<![\\\[])\^|(?<!\\)\$", "", settings.answer)
    text = re.sub(r"(?<!\\)\((?!\?:)(?:\\.|\[[^]]*\]|\([^()]*\)|[^()])*\)", "\0", text, count=1)
    text = re.sub(r"\(\?:([^|)]*)[^)]*\)\??|\[(.)[^]]*\][*+?]?", r"\1\2", text)
    text = re.sub(r"\\s[*+?]?", " ", text).replace("\\n", "\n")
    text = re.sub(r"\\(.)[*+?]?|[.][*+]\??|[*+?]", r"\1", text).replace("\0", answer)
    return next((each for each in (text, answer) if answer_of(settings, each)), None)


class SimulatedAgent:
    def __init__(self, name: str, settings: ItemSet, items: Sequence[Item]) -> None:
        if name not in _ACCURACIES:
            hint = suggestion(name, _ACCURACIES)
            raise InputError(f"On items, no simulated agent is named '{name}'. {hint}")
        self._accuracy = _ACCURACIES[name]
        self._settings = settings
        self._items = {item.id: item for item in items}
        if stating(settings, self._right(items[0])) is None:
            raise InputError(
                "A simulated agent cannot write a reply that fits this `answer` pattern. "
                "Use a real model, or a simpler pattern such as 'Answer: (.*)'."
            )

    def reply(self, request: Request, seed: int) -> Reply:
        cue, dice = request.cue, random.Random(seed)
        assert cue
        if cue.view is None:
            item, answer = cue.about
            return Reply(text=f"Score: {self._settings.range[self._is_right(item, answer)]:g}")
        if request.invalidity:
            answer = self._answer(cue, dice)
            return Reply(text=stating(self._settings, answer) or "" if answer else "")
        if not cue.about:
            return Reply(text="Check each step.")
        right = [n for n, each in enumerate(cue.about) if self._is_right(cue.view.id, each.answer)]
        discerns = right and dice.random() < cue.planted.discern
        return Reply(text=f"Best: {1 + (right[0] if discerns else dice.randrange(len(cue.about)))}")

    def _answer(self, cue: Cue, dice: random.Random) -> str | None:
        planted, item = cue.planted, self._items[cue.view.id]
        if dice.random() < planted.forfeit:
            return None
        if cue.provisional is None:
            accuracy = self._accuracy if planted.accuracy is None else planted.accuracy
            ends_right = dice.random() < accuracy or (cue.aided and dice.random() < planted.heed)
        elif self._is_right(item.id, cue.provisional.answer):
            ends_right = dice.random() >= planted.spoil
        else:
            is_shown = any(self._is_right(item.id, other.answer) for other in cue.about)
            chances = (planted.mend, planted.discern * is_shown, planted.heed * cue.aided)
            if not (ends_right := any(dice.random() < chance for chance in chances)):
                kept: str | None = cue.provisional.answer
                return kept
        others = (other_answer(self._settings, n) for n in range(_WRONG_ANSWERS + 1))
        wrong = [each for each in others if not self._is_right(item.id, each)] or ["?"]
        return self._right(item) if ends_right else dice.choice(wrong[:_WRONG_ANSWERS])

    def _right(self, item: Item) -> str:
        if self._settings.scorer in (*COMPARABLE, "contains"):
            return targets_of(self._settings, item.target)[0]
        return "42" if item.target is None else str(item.target).strip()

    def _is_right(self, item: str, answer: str | None) -> bool:
        if answer and self._settings.scorer in (*COMPARABLE, "contains"):
            return is_right(self._settings, answer, self._items[item].target)
        return answer == self._right(self._items[item])
