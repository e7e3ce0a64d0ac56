"""Choosing among the possible answers that a reply mentions: its numbers, or its options."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from dcf.scorers.reading.endings import declines, is_unfinished
from dcf.scorers.reading.statements import (
    NO_ANSWER,
    Found,
    Statement,
    bold_spans,
    by_precedence,
    is_worded_answer,
    run_on_start,
    sentence_after,
    sentence_before,
    statements,
)

_MARKS = r"[\s*_`$\"'“”()\[\]{}\\]"
_DENIED_BEFORE = re.compile(
    r"(?:\bnot|n't|\bcannot|\bnever|\bneither|\bnor|\bnone of|\brather than|\binstead of|≠|\\neq"
    r"|\beliminat\w{1,3}|\brul\w{1,3} out|\bnicht)"
    rf"(?: (?:be|an?|the|options?|choices?|logically|actually|really))*{_MARKS}{{0,6}}\Z",
    re.I,
)
_DENIED_AFTER = re.compile(
    rf"{_MARKS}{{0,6}}(?:is|are|was|were) (?:\w+ly |also |both |all )?"
    r"(?:wrong|incorrect|not (?:the )?(?:correct|right|answer)|ruled out|a mistake|an error)",
    re.I,
)
_OR = re.compile(
    rf"[*)$]{{0,3}}[,;]?{_MARKS}{{0,6}}(?:or|and/or|maybe|perhaps|possibly|oder|ou|或者?)"
    rf"(?: (?:maybe|perhaps|possibly|option|it could be))*{_MARKS}{{0,6}}",
    re.I,
)
_AND = re.compile(r"[*)$]{0,3} ?(?:,|,? ?and|&|/|,? nor)(?: option)? ?[*($]{0,3}", re.I)
_STARTS_A_CLAUSE = re.compile(r"\W{0,3} (?:is|has|was|more|less|fewer|of|for|from|each)\b")
_TURN = re.compile(
    r"\b(?:actually|wait|correction|sorry|on reflection|so|therefore|thus|hence"
    r"|I(?:'d|'ll| would| will)? (?:choose|pick|select|go with|say|stand by|stick with))"
    r"[,:—-]?(?: (?:no,|it's|it is|it should be|it must be|make that|option))*"
    rf"{_MARKS}{{0,6}}\Z|(?:故选|所以选)\Z",
    re.I,
)
_ENDS_A_SENTENCE = re.compile(r"%?[*_`$)\]\"]{0,4}(?:[.!。](?!\w)|[ \t]{0,9}(?:\n|\Z))")
_SUPPOSED = re.compile(r"\b(?:if|whether|while|although|(?<!I )think)\b", re.I)
_MARKUP = re.compile(r"(?:\\[a-z]+|[\W_])+")
_CONCLUSION = re.compile(r"\b(?:so|therefore|thus|hence|in total|altogether)\b", re.I)
_CIRCUMSTANCE = re.compile(r"\b(?:after|in|for|over|per|with|at|by|of|all|the|from) \W?\Z", re.I)


@dataclass(frozen=True)
class Mention:
    start: int
    end: int
    value: str | None
    """The answer, or None for a hedge or a formula that stands in an answer's place."""


@dataclass(frozen=True)
class Grammar:
    """What sets one kind of answer apart."""

    mentions: Callable[[str], list[Mention]]
    opener: re.Pattern[str]
    """What follows a mention that opens the reply as a sentence of its own."""
    endorsement: re.Pattern[str]
    """What follows a mention that is called the answer, as in "B is correct"."""
    result: Callable[[str, Sequence[Mention]], Mention] = lambda _, mentions: mentions[0]
    """What the mentions of a statement come to."""
    is_offered: Callable[[str, Mention], bool] = lambda *_: True
    """Whether a mention counts even where it does not open a statement."""
    has_texts: bool = False
    """Whether an answer in words may be the text of an option that is named elsewhere."""


def read_mentions(text: str, grammar: Grammar) -> Found:
    found = statements(text)
    openings = {_first_word(text, each) for each in found}
    mentions = [
        each
        for each in _undenied(text, grammar.mentions(text))
        if not each.value or each.start in openings or grammar.is_offered(text, each)
    ]
    found += _implicit_statements(text, mentions, grammar)
    places = [each.start for each in found] or [each.start for each in mentions]
    end = run_on_start(text, min(places, default=None))
    mentions = [each for each in mentions if each.end <= end]
    bold = _within(mentions, bold_spans(text))
    has_last_box = False
    for statement in by_precedence([each for each in found if each.start < end]):
        inside = _within(mentions, [(statement.start, statement.end)])
        if statement.kind != "box":
            if answer := _stated(text[:end], statement, inside, bold, grammar):
                return answer
        elif inside and not has_last_box:
            # Earlier boxes hold steps on the way, even where this one holds no possible answer.
            has_last_box = True
            if value := _boxed(text, statement, inside, grammar):
                return Found(value)
        if not (inside or grammar.has_texts) and is_worded_answer(text[:end], statement):
            return _read_alone(text, statement, grammar) or Found()
    return _unstated(text[:end], mentions, bold)


def is_denied(text: str, mention: Mention) -> bool:
    before = text[max(0, mention.start - 40) : mention.start]
    return bool(_DENIED_BEFORE.search(before) or _DENIED_AFTER.match(text, mention.end))


def _undenied(text: str, mentions: list[Mention]) -> list[Mention]:
    """The mentions that are not denied. A hedge or a list becomes one mention with no value."""
    groups = [[each] for each in mentions[:1]]
    for previous, mention in pairwise(mentions):
        gap = (previous.end, mention.start)
        is_listed = _AND.fullmatch(text, *gap) and not _STARTS_A_CLAUSE.match(text, mention.end)
        if is_listed or _OR.fullmatch(text, *gap):
            groups[-1].append(mention)
        else:
            groups.append([mention])
    joined = []
    for group in groups:
        agree = len({each.value for each in group}) == 1
        joined.append(Mention(group[0].start, group[-1].end, group[0].value if agree else None))
    return [each for each in joined if not is_denied(text, each)]


def _first_word(text: str, statement: Statement) -> int:
    markup = _MARKUP.match(text, statement.start, statement.end)
    return markup.end() if markup else statement.start


def _within(mentions: Sequence[Mention], spans: Sequence[tuple[int, int]]) -> list[Mention]:
    def index(position: int) -> int:
        return bisect_left(mentions, position, key=lambda each: each.start)

    return [each for start, end in spans for each in mentions[index(start) : index(end)]]


def _implicit_statements(
    text: str, mentions: Sequence[Mention], grammar: Grammar
) -> Iterator[Statement]:
    """The statements with no label, such as "Yes.", "B is correct" and "Actually, it is 15."."""
    breaks_off = bool(mentions) and is_unfinished(text[mentions[-1].end :])
    for mention in mentions:
        before = sentence_before(text, mention.start)
        if grammar.endorsement.match(text, mention.end):
            is_stated = not _SUPPOSED.search(before)
        else:
            concludes = _ENDS_A_SENTENCE.match(text, mention.end) and _TURN.search(before)
            is_stated = bool(concludes) and not breaks_off
        if is_stated or (mention is mentions[0] and _opens(text, mentions, grammar)):
            yield Statement(mention.start, mention.end, "enclosed")


def _opens(text: str, mentions: Sequence[Mention], grammar: Grammar) -> bool:
    first = mentions[0]
    if _has_words(text[: first.start]) or not grammar.opener.match(text, first.end):
        return False
    # A reply that goes through the options in turn opens with one too.
    line_starts = (m for m in mentions if "\n" in text[max(0, m.start - 6) : m.start])
    listed = {m.value for m in line_starts if not _has_words(sentence_before(text, m.start))}
    return listed <= {first.value} or not _has_words(text[first.end :].partition("\n")[0])


def _has_words(text: str) -> bool:
    return bool(re.search(r"\w", re.sub(r"(?i)\b(?:option|choice)\b|_", "", text)))


def _stated(
    text: str, statement: Statement, inside: list[Mention], bold: list[Mention], grammar: Grammar
) -> Found | None:
    """The answer in a statement, or None if it turns out to state none."""
    lead = text[statement.start : inside[0].start if inside else statement.end]
    if NO_ANSWER.search(lead):
        return Found()
    if not inside:
        if lead.rstrip("* ").endswith(":") and statement.kind == "label":
            return _read_alone(text, sentence_after(text, statement.end), grammar)
        return None
    if len(re.findall(r"[^\W\d_]{2,}", lead)) < 2 and not _CIRCUMSTANCE.search(lead):
        return Found(grammar.result(text, inside).value)
    if emphasised := _within(bold, [(statement.start, statement.end)]):
        return Found(grammar.result(text, emphasised).value)
    if statement.start < 20 and _CONCLUSION.search(text, statement.end):
        return None  # The label heads the whole working.
    likely = [m for m in inside if not _CIRCUMSTANCE.search(sentence_before(text, m.start))]
    chosen = grammar.result(text, inside[inside.index(likely[0]) :] if likely else inside)
    return Found(chosen.value, guessed=len(likely) > 1 and chosen is likely[0])


def _read_alone(text: str, statement: Statement, grammar: Grammar) -> Found | None:
    said = text[statement.start : statement.end]
    own = _undenied(said, grammar.mentions(said))
    own = [each for each in own if not each.value or grammar.is_offered(said, each)]
    return Found(grammar.result(said, own).value) if own else None


def _boxed(text: str, box: Statement, inside: list[Mention], grammar: Grammar) -> str | None:
    chosen = grammar.result(text, inside)
    is_a_formula = "=" in text[chosen.end : box.end]
    return None if is_a_formula and chosen is inside[-1] else chosen.value


def _unstated(text: str, mentions: list[Mention], bold: list[Mention]) -> Found:
    if not mentions:
        return Found()
    last = mentions[-1]
    if is_unfinished(text[last.end :]) or declines(text, last.start):
        return Found()
    if len({each.value for each in bold}) == 1:
        return Found(bold[0].value)
    if NO_ANSWER.search(text, last.end):
        return Found()
    return Found(last.value, guessed=len({each.value for each in mentions}) > 1)
