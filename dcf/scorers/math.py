"""math: the expression that the reply states is mathematically equal to the target."""

import asyncio
import re
from functools import lru_cache
from typing import Any

from dcf.episode.calls import Work
from dcf.episode.messages import Reply
from dcf.files.digest import digest
from dcf.scorers.base import Item, Scorer, Scoring
from dcf.scorers.math_worker import are_equal
from dcf.scorers.number import NumberScorer
from dcf.scorers.reading.endings import declines, is_unfinished
from dcf.scorers.reading.numerals import sole_value
from dcf.scorers.reading.statements import (
    LONGEST_STATEMENT,
    NO_ANSWER,
    Found,
    Statement,
    final_statements,
    is_worded_answer,
)

_FORMULA = re.compile(
    r"\$\$([^$]{1,1000}+)\$\$|(?<!\\)\$((?:\\\$|[^$\n]){1,1000}+)\$(?!\d)"
    r"|\\[(\[]((?:[^\\]|\\[^()\[\]]){1,1000}+)\\[)\]]"
)
_JOINS = re.compile(r" ?(?:,|,? ?and|,? ?or) ?")
_JOINS_BOXES = re.compile(r"\}(?:\$|\\\))?(?:,|,? and|,? or) (?:\$|\\\()?(?:[a-z] ?= ?)?\\boxed\{")
_SUBJECT = re.compile(r"\A[Tt]he (?:(?!which|that)[^,\n]){1,200}? (?:is|are|equals) ")
_EXPLANATION = re.compile(r",? (?:because|since|which|where|as)\b|, (?:not|so|but)\b| \([a-z]{2}")
_AS_LATEX = (
    (r"\*\*(?=\S)([^*]+)\*\*|\*\*\.?\Z|`", r"\1"),
    (r"(?:√|(?<!\\)\bsqrt)(?:\(([^()]*)\)|(\d+|[a-z]))", r"\\sqrt{\1\2}"),
    (r"π|(?<![\\A-Za-z])pi\b", r"\\pi "),
    ("²", "^2"),
    ("³", "^3"),
    ("[−–]", "-"),
    ("°", r"^\\circ"),
    ("∞", r"\\infty"),
    (r"\\[dt]frac", r"\\frac"),
    (r"(?<=\d)\\[,;](?=[a-z])", " "),
    (r"\\(?:left|right|displaystyle)(?![a-z])|\\[!,;]", ""),
)
_LIST = re.compile(r"-?\d+,\d\d?")
_UNIT = re.compile(
    r"(?<=[\d})])(?: (?!(?:or|and|hundred|thousand|\w+illion|squared|cubed|[a-c][a-d]|[xy][yz])\b)"
    r"[a-z]{2,}){1,2}\Z"
)


class MathScorer(Scorer):
    is_comparable = True

    def find(self, text: str, item: Item) -> Found:
        text, statements = final_statements(text)
        for statement in statements:
            said = _said(text, statement, statements)
            if statement.kind == "label" and NO_ANSWER.match(said):
                return Found()
            if answer := _expression(said, is_whole=statement.kind != "label"):
                return Found(answer)
            if is_worded_answer(text, statement):
                return NumberScorer(self.settings).find(f"Answer: {said}", item)
        if matches := list(_FORMULA.finditer(text)):
            if declines(text, matches[-1].start()) or is_unfinished(text[matches[-1].end() :]):
                return Found()
            formulas = [_as_latex(match[match.lastindex or 0]) for match in matches]
            return Found(formulas[-1], guessed=len(set(formulas)) > 1)
        if whole := _expression(text.strip()[: LONGEST_STATEMENT + 1]):
            return Found(whole)
        return NumberScorer(self.settings).find(text, item)

    def read_target(self, target: Any, item: Item) -> str:
        text, statements = final_statements(str(target).strip())
        text = _said(text, statements[0], statements) if statements else text
        expression = _expression(text, is_whole=not _FORMULA.fullmatch(text)) or ""
        if _is_prose(expression) or not (sole_value(expression) or _equal(expression, expression)):
            raise ValueError(
                f"{target!r:.60} is no expression that math-verify reads. Write it in LaTeX, or "
                "use `scorer: exact`"
            )
        return expression

    def matches(self, answer: str, target: str) -> bool:
        return bool(_equal(target, answer))

    def effect(self, answer: str) -> str:
        unbraced = re.sub(r"\{(\w)\}", r"\1", answer.replace(" ", ""))
        return sole_value(answer) or re.sub(r"\A[a-z]=", "", unbraced)

    async def score(self, scoring: Scoring) -> float:
        def compare() -> Reply:
            results = [_equal(target, scoring.answer) for target in self.targets(scoring.item)]
            late = None in results and not any(results)
            low, high = self.settings.range
            return Reply(score=high if any(results) else low, timed_out=late)

        # It is journalled, so that a replay depends on neither the clock nor SymPy's version.
        work = Work(None, {"answer": scoring.answer}, lambda *_: asyncio.to_thread(compare))
        reply, _ = await scoring.call(digest(scoring.answer)[:16], work)
        return self.settings.range[0] if reply.score is None else reply.score


@lru_cache(maxsize=100_000)
def _equal(target: str, answer: str) -> bool | None:
    # Here 1,5 is a list, and 5k a product.
    is_plain = not (_LIST.fullmatch(target) or {target[-1:], answer[-1:]} & set("kKMB"))
    if is_plain and (wanted := sole_value(target)) and wanted == sole_value(answer):
        return True
    return are_equal(target, answer)


def _said(text: str, statement: Statement, latest_first: list[Statement]) -> str:
    """The text of a statement, with that of any boxes joined to it, as by "and"."""
    joined = [statement]
    for each in latest_first:
        if each.kind == "box" and _JOINS_BOXES.fullmatch(text, each.end, joined[0].start):
            joined.insert(0, each)
    return ", ".join(dict.fromkeys(text[each.start : each.end] for each in joined))


def _expression(said: str, is_whole: bool = False) -> str | None:
    """The formulas that a statement starts with, or else its own words."""
    parts: list[str] = []
    said, end = said if is_whole else _SUBJECT.sub("", said), 0
    for formula in _FORMULA.finditer(said):
        if parts and not _JOINS.fullmatch(said, end, formula.start()):
            break
        parts.append(formula[formula.lastindex or 0])
        end = formula.end()
    if parts or is_whole:
        return _as_latex(", ".join(parts) or said) or None
    bare = _as_latex(_EXPLANATION.split(said)[0].strip().removesuffix("."))
    bare = _UNIT.sub("", bare)
    return None if _is_prose(bare) or len(bare) > LONGEST_STATEMENT else bare or None


def _as_latex(text: str) -> str:
    for pattern, replacement in _AS_LATEX:
        text = re.sub(pattern, replacement, text)
    return " ".join(text.split()).removesuffix(".")


def _is_prose(text: str) -> bool:
    words = re.sub(r"\\[a-z]+(?:\{[A-Za-z ]*\})?|\b(?:and|or|sin|cos|tan|log)\b", "", text)
    return bool(re.search(r"[A-Za-z]{3,} |[A-Za-z] [A-Za-z]{2}", words))
