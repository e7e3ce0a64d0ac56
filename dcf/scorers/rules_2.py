"""The scorers as reading rules 2 had them, for the runs that began under those. Never change it."""

import re
from typing import Any

from dcf.files.digest import digest
from dcf.scorers.base import Item, Scorer, Scoring
from dcf.scorers.function import FunctionScorer
from dcf.scorers.judge import GRADE, JudgeScorer
from dcf.scorers.reading.rules_2 import (
    as_amount,
    contains,
    is_same,
    last_number,
    last_option,
    plain,
)
from dcf.scorers.reading.statements import Found

_LABEL = re.compile(r"""\b(?:score|grade|verdict)(?: is:?|["'*]*\s*[:=])[\s"'*\[]*""", re.I)


class TextScorer2(Scorer):
    def find(self, text: str, item: Item) -> Found:
        match self.settings.scorer:
            case "number":
                return Found(last_number(text.strip()))
            case "choice":
                return Found(last_option(text.strip(), self.settings.choices))
        return Found(plain(text) if self.settings.scorer == "exact" else text.strip())

    def read_target(self, target: Any, item: Item) -> str:
        return self.find(str(target), item).answer or ""

    def matches(self, answer: str, target: str) -> bool:
        return (contains if self.settings.scorer == "contains" else is_same)(answer, target)

    def effect(self, answer: str) -> str:
        is_free = self.settings.scorer not in ("exact", "choice", "number")
        return plain(answer) if self.settings.answer and is_free else as_amount(answer)


class JudgeScorer2(JudgeScorer):
    effect = TextScorer2.effect

    def keeps_score(self, before: str, after: str) -> bool:
        return False

    def _grade_in(self, text: str) -> float | None:
        if labels := list(_LABEL.finditer(text)):
            return self._value(GRADE.match(text, labels[-1].end()))
        return self._value(GRADE.fullmatch(text.strip(" \n*.[]")))


class FunctionScorer2(FunctionScorer):
    effect = TextScorer2.effect

    def _key(self, scoring: Scoring) -> str:
        return f"{digest(scoring.reply)[:16]}.1"
