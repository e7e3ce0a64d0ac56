"""exact and contains: the reply states the target's text, or holds it."""

import re
from decimal import Decimal
from typing import Any

from dcf.scorers.base import Item, Scorer
from dcf.scorers.reading.numerals import all_values, sole_value
from dcf.scorers.reading.spelling import as_whole_words, normal, plain
from dcf.scorers.reading.statements import (
    Found,
    bold_spans,
    final_statements,
    sentence_after,
)

_MARKED = re.compile(r"\*\*([^*]+)\*\*|`([^`]+)`|\"([^\"]+)\"|“([^”]+)”")
_EXPLANATION = re.compile(r",? (?:because|since)\b|, (?:not|which|as|but)\b| [-—] | \((?=[A-Za-z])")
_AMOUNT = re.compile(r"-?(?:[$€£¥] ?\d[\d,]*(?:\.\d+)?|\d{1,3}(?:,\d{3})+(?:\.\d+)?|[1-9]\d*\.0+)")
_FEW_WORDS = 5


class ExactScorer(Scorer):
    is_comparable = True

    def find(self, text: str, item: Item) -> Found:
        text, stated = _stated(text)
        if stated:
            return Found(_canonical(_core(stated)))
        bold = {plain(text[start:end]) for start, end in bold_spans(text)}
        if len(bold) == 1:
            return Found(_canonical(bold.pop()))
        lines = [line for line in text.strip().split("\n") if line.strip("` ")] or [""]
        opening = text[: sentence_after(text, 0).end]
        if len(lines) > 1 and _is_short(lines[-1]):
            return Found(_canonical(lines[-1]), guessed=True)
        if _is_short(opening) and not opening.endswith(":") and plain(opening) != plain(text):
            return Found(_canonical(opening), guessed=True)
        return Found(_canonical(text), guessed=len(lines) > 1 or _is_a_sentence(text))

    def find_in_capture(self, text: str, item: Item) -> str:
        return _canonical(text)

    def read_target(self, target: Any, item: Item) -> str:
        if type(target) in (int, float):
            return f"{Decimal(repr(target)).normalize():f}"
        boxed = re.fullmatch(r"(?s).*(?:\\boxed\{(.+)\}\W*|\n#### (.+))", str(target))
        return _canonical(boxed[boxed.lastindex or 0] if boxed else str(target))

    def is_right(self, reply: str, answer: str, item: Item) -> bool:
        # The target may itself hold what looks like an explanation, or several sentences.
        wider = () if self.settings.answer else (reply, _stated(reply)[1], _rest_of_line(reply))
        if not {answer, *map(_canonical, wider)}.isdisjoint(self.targets(item)):
            return True
        listed = item.target if isinstance(item.target, list) else [item.target]
        numbers = {sole_value(repr(each)) for each in listed if type(each) in (int, float)}
        return bool(numbers) and sole_value(answer) in numbers


def _stated(reply: str) -> tuple[str, str]:
    """The reply without any new question of its own, and what its last statement says."""
    text, found = final_statements(normal(reply))
    said = (text[each.start : each.end].strip() for each in found)
    return text, next((each for each in said if each.strip("*") and each[-1] != ":"), "")


def _rest_of_line(reply: str) -> str:
    text, found = final_statements(normal(reply))
    return text[found[0].start :].partition("\n")[0] if found else ""


def _core(statement: str) -> str:
    marked = _MARKED.match(statement)
    if marked and not re.match(r",? (?:or|and)\b|, ?[*`\"“]| [*`\"“]", statement[marked.end() :]):
        return marked[marked.lastindex or 0]
    core = _EXPLANATION.split(statement)[0]
    is_a_hedge = re.search(r"\bor\b", statement[len(core) : len(core) + 8])
    # The emphasis may have opened before the label.
    return statement if is_a_hedge else re.sub(r"\A([^*]+?)\.?\*\*\.?\Z", r"\1", core)


def _canonical(text: str) -> str:
    """One spelling of the text. An amount may be written in any way, but 1.10 is not 1.1."""
    text = plain(text)
    return (sole_value(text.replace(" ", "")) or text) if _AMOUNT.fullmatch(text) else text


def _is_short(text: str) -> bool:
    return 0 < len(text.split()) <= _FEW_WORDS


def _is_a_sentence(text: str) -> bool:
    return bool(re.search(r" (?:is|was|are|were) ", text))


class ContainsScorer(Scorer):
    def matches(self, answer: str, target: str) -> bool:
        wanted = plain(target)
        if value := sole_value(wanted):
            return value in all_values(answer)
        unmarked = " ".join(re.sub(r"\*\*|`", "", normal(answer)).split()).casefold()
        return bool(wanted and re.search(as_whole_words(wanted), unmarked))
