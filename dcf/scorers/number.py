"""number: the number that the reply states equals the target."""

import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any

from dcf.scorers.base import Item, Scorer
from dcf.scorers.reading.mentions import Grammar, Mention, read_mentions
from dcf.scorers.reading.numerals import numbers_in, with_plain_numbers
from dcf.scorers.reading.statements import Found, statements

_UNIT = r"%?[*$]{0,3}(?: ?[^\W\d]{1,20}){0,2}[*$]{0,3}"
_EQUALS = re.compile(r"=|≈|\\approx|\bequals\b")
_OPERATES = re.compile(r"[-+×÷*/] |\b(?:plus|minus|times|divided|multiplied|of)\b")
_LEAVES_THE_CALCULATION = re.compile(r"[,;]|\b(?:since|because|as|and|which|so)\b")
_MONTH = r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_BEFORE_A_TARGET = re.compile(r"(?:[A-Za-z] ?= ?|[+*$€£¥₹ ]|USD|EUR|Rs\.?)*")
_AFTER_A_TARGET = re.compile(
    rf"(?<!\d[KMB])(?! ?(?i:{_MONTH})(?:\b|uary|ruary|ch\b|il\b|e\b|y\b|ust|t?ember|ober))"
    r"(?!.*\b(?:or|to|more|less|fewer|half|dozen|squared|lakh|crore|mn|bn|k)\b)"
    r"(?:[^\W\d]|[ %°/.*$€£¥]|\^\d)*"
)
_AMBIGUOUS = {
    r"\D*[\d.]+,(\d{1,2}|\d{4,})\D*": "has a decimal comma. Write it with a point",
    r"\(\W?[\d.,]+\)|\W?[\d.,]+-": "could be negative. Write it with a leading minus, or none",
    r"#[A-Z].*": "is a spreadsheet's error",
}


def _result(text: str, mentions: Sequence[Mention]) -> Mention:
    """The first number, or what it comes to if it starts a calculation."""
    chosen = mentions[0]
    following = text[chosen.end : mentions[1].start] if len(mentions) > 1 else ""
    is_a_term = "/" in text[chosen.start : chosen.end] or _OPERATES.search(
        following.replace("**", "")
    )
    if chosen.value and not is_a_term:
        return chosen
    for previous, mention in pairwise(mentions):
        gap = text[previous.end : mention.start]
        if _LEAVES_THE_CALCULATION.search(gap):
            break
        if mention.value and _EQUALS.search(gap) and not _OPERATES.search(gap):
            # A percentage after a fraction only says it again.
            return chosen if chosen.value and text.startswith("%", mention.end) else mention
    return chosen


_GRAMMAR = Grammar(
    numbers_in,
    opener=re.compile(rf"{_UNIT}(?:\.(?!\d)|[ \t]*(?:\n\n|\Z))|[*$]{{0,3}}[ \t]*\n"),
    endorsement=re.compile(
        rf"{_UNIT} (?:is (?:the |my )(?:correct |right |final )?answer|(?:still )?stands\b)"
    ),
    result=_result,
)


class NumberScorer(Scorer):
    is_comparable = True

    def find(self, text: str, item: Item) -> Found:
        # GSM8K's own label. Among options, "A:" would be one of them.
        text = re.sub(r"(?m)^A:(?= ?\S+$)", "Answer:", with_plain_numbers(text))
        return read_mentions(text, _GRAMMAR)

    def read_target(self, target: Any, item: Item) -> str:
        given = f"{Decimal(repr(target)):f}" if isinstance(target, float) else str(target).strip()
        text = with_plain_numbers(given)
        if stated := statements(text):
            text = text[stated[-1].start : stated[-1].end].strip()
        for pattern, problem in _AMBIGUOUS.items():
            if len(text) < 100 and re.fullmatch(pattern, text):
                raise ValueError(f"'{text}' {problem}")
        match numbers_in(text[:1000]):
            case [Mention(start, end, str(value))] if _BEFORE_A_TARGET.fullmatch(
                text[:start]
            ) and _AFTER_A_TARGET.fullmatch(text, end):
                return value
        raise ValueError(
            f"{given!r:.60} is not one number. For an expression or a pair use `scorer: math`, "
            "and for a time, a date or words use `scorer: exact`"
        )
