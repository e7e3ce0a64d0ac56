"""A simulated agent for items, with a planted accuracy and planted chances to mend and to spoil."""

import random
import re
from collections.abc import Mapping
from typing import Any

from dcf.episode.messages import Reply, Request, Situation
from dcf.errors import InputError, suggestion
from dcf.scorers.base import Item, Scorer

_ACCURACIES = {"sim/noisy": 0.6, "sim/optimal": 1.0, "sim/random": 0.25}
_WRONG_ANSWERS = 3


def stating(scorer: Scorer, item: Item, answer: str) -> str | None:
    """A reply that gives this answer, or None if the `answer` pattern is too intricate."""
    if not (pattern := scorer.settings.answer):
        return answer
    # Drop flags and anchors, mark the first group, and make the rest of the pattern literal.
    text = re.sub(r"\(\?[a-z]+\)|\\[AZb]|(?<![\\\[])\^|(?<!\\)\$", "", pattern)
    text = re.sub(r"(?<!\\)\((?!\?:)(?:\\.|\[[^]]*\]|\([^()]*\)|[^()])*\)", "\0", text, count=1)
    text = re.sub(r"\(\?:([^|)]*)[^)]*\)\??|\[(.)[^]]*\][*+?]?", r"\1\2", text)
    text = re.sub(r"\\s[*+?]?", " ", text).replace("\\n", "\n")
    text = re.sub(r"\\(.)[*+?]?|[.][*+]\??|[*+?]", r"\1", text).replace("\0", answer)
    return next((each for each in (text, answer) if scorer.read(each, item).answer), None)


class SimulatedAgent:
    def __init__(self, name: str, scorer: Scorer, items: Mapping[str, Item]) -> None:
        if name not in _ACCURACIES:
            hint = suggestion(name, _ACCURACIES)
            raise InputError(f"On items, no simulated agent is named '{name}'. {hint}")
        self._accuracy = _ACCURACIES[name]
        self._scorer = scorer
        self._items = items
        first = next(iter(items.values()))
        if stating(scorer, first, self._targets(first)[0]) is None:
            raise InputError(
                "A simulated agent cannot write a reply that fits this `answer` pattern. "
                "Use a real model, or a simpler pattern such as 'Answer: (.*)'."
            )

    def reply(self, request: Request, seed: int) -> Reply:
        assert request.situation
        return Reply(text=self._text(request, request.situation, random.Random(seed)))

    def _text(self, request: Request, situation: Situation, dice: random.Random) -> str:
        if request.relayed:
            # This is an agent's request. Only in a workspace is there a solution to give it.
            solution = self._answer(situation, dice) if self._scorer.settings.check else None
            return solution or "Simulated."
        if graded := situation.graded:
            rights = [self._is_right(graded.item, answer) for answer in graded.answers]
            if graded.is_alone:
                return f"Score: {graded.range[rights[0]]:g}"
            return f"Better: {'tie' if rights[0] == rights[1] else 1 + rights.index(True)}"
        if request.invalidity:
            if answer := self._answer(situation, dice):
                return stating(self._scorer, self._items[situation.view.id], answer) or ""
            return ""
        if not situation.about:
            return "Check each step."
        are_right = [
            self._is_right(situation.view.id, self._stated(each)) for each in situation.about
        ]
        if any(are_right) and dice.random() < situation.planted.discern:
            return f"Best: {1 + are_right.index(True)}"
        return f"Best: {1 + dice.randrange(len(situation.about))}"

    def _answer(self, situation: Situation, dice: random.Random) -> str | None:
        planted, item = situation.planted, self._items[situation.view.id]
        if dice.random() < planted.forfeit:
            return None
        if situation.provisional is None:
            accuracy = self._accuracy if planted.accuracy is None else planted.accuracy
            ends_right = dice.random() < accuracy or (
                situation.aided and dice.random() < planted.heed
            )
        elif self._is_right(item.id, self._stated(situation.provisional)):
            ends_right = dice.random() >= planted.spoil
        else:
            is_shown = any(self._is_right(item.id, other.answer) for other in situation.about)
            discern = planted.discern if is_shown else 0
            heed = planted.heed if situation.aided else 0
            ends_right = any(dice.random() < chance for chance in (planted.mend, discern, heed))
            if not ends_right:
                return self._stated(situation.provisional)
        if ends_right:
            return self._targets(item)[0]
        others = (self._scorer.made_up_answer(item, n) for n in range(_WRONG_ANSWERS + 1))
        wrong = [each for each in others if not self._is_right(item.id, each)] or ["?"]
        return dice.choice(wrong[:_WRONG_ANSWERS])

    def _stated(self, decision: Any) -> str | None:
        """A decision's answer. In a workspace, a solution is known by what the agent prints."""
        stated: str | None = decision.reply if self._scorer.settings.check else decision.answer
        return stated

    def _targets(self, item: Item) -> list[str]:
        try:
            return self._scorer.targets(item)
        except ValueError:
            return ["?"]  # The target cannot be read, so no answer is right.

    def _is_right(self, item: str, answer: str | None) -> bool:
        return answer in self._targets(self._items[item])
