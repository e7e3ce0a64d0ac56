"""The places where a reply says what its answer is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from dcf.scorers.reading.spelling import normal

LONGEST_STATEMENT = 1000
_MOST_STATEMENTS = 100

_WORD = (
    r"(?<![a-z])(?:answers?|antwort|antwoord|respuesta|r[ée]ponse|risposta|resposta|jawaban(?:nya)?"
    r"|odpowiedź|cevap|ответ|(?:correct|right|best|final|my) (?:option|choice)|final (?:result"
    r"|decision))(?![a-z])|答案|答え|正解|정답|(?<!\w)답"
)
_QUALIFIER = r"(?: (?:finale?|correct[ae]?|corretta|correta|here|therefore|then|thus|still|now))*"
_VERB = (
    r"is|are|remains|stays|becomes|stands at|(?:must|should|would|will|has to|seems to) be"
    r"|ist|lautet|es|est|è|é|adalah"
)
_LABEL = re.compile(
    rf"(?:{_WORD})[*_]{{0,3}}{_QUALIFIER}(?: \([^()\n]{{1,30}}\))?"
    rf"(?:(?: (?:to|for) [^\n.:]{{1,80}}?)?,? (?:{_VERB})\b[*_]{{0,3}} ?:?"
    r"|[*_}]{0,3} ?(?:[:=：→—]|[-–] |[是为為は은는][:：]?)|[*_]{0,3}[ \t]{0,9}$)"
    r"|\b(?:chang|revis|updat|switch|correct)\w{0,3} (?:my (?:final )?(?:answer|choice) )"
    r"(?:from [^\n]{1,40}? )?to\b:?"
    r"|\b(?:by|keep|with|maintain|confirm) my (?:\w+ )?answer(?: of|,)"
    r"|\banswer of(?= \S{1,30}(?: \w+)? "
    r"(?:(?:is|was) (?:indeed |still )?(?:correct|right)|stands|holds))"
    r"|^[#*\- ]{0,9}(?:verdict|rating|label|sentiment|classification|category|prediction"
    r"|choice|option|final)\*{0,2}:",
    re.I | re.M,
)
_HASHES = re.compile(
    r"(?<!#)#### ?+(?=[^\n]{1,40}$)"
    r"(?!(?:\d+[.)] |[^\W\d_]{2,}[ :]|\W{0,3}\*\*[^\W\d]{2}).*\n\s{0,9}\S)",  # A heading.
    re.M,
)
_ENCLOSED = re.compile(
    r"<(?:final_?)?answer>(?P<tag>[^<]{1,2000}+)</"
    r"|[\"'](?:final[_ ]?)?answer[\"'] ?: {0,9}"
    r"(?:\"(?P<text>(?:[^\"\\\n]|\\.){0,2000}+)\"|(?P<bare>[^,}\n]{1,200}+))",
    re.I,
)
_BRACE = re.compile(r"\\(?:boxed|fbox) ?\{|\\[{}]|[{}]")
_FILLER = re.compile(
    r"(?:\s|:|(?<=\n)> (?=[\w*])|\*{1,3}(?=\s)|(?:\$\$|\\\[|```\w{0,12}|-{3,9})(?=[ \t]{0,9}\n)"
    r"|[-•] (?=\D)){0,200}"
)
_END = re.compile(
    r"\n|。|(?<!\b[A-Z])(?<!\b(?:St|Dr|Mr|Ms|Mt|Jr|vs|No))(?<!\bMrs)(?<!approx)"
    r"[.!?][*\"”]{0,3}(?= +[^a-z\d ])|(?<=\d)\.(?= )"
)
_WITHDRAWN = re.compile(
    r"\b(?:previous|earlier|initial|original|first|old|prior|wrong|incorrect|common|tempting"
    r"|intuitive|naive|intermediate|partial|their|other|\w+(?:'s|s')"
    r"|thought (?:that )?the) [* ]{0,3}\Z",
    re.I,
)
_HEADS_WORKING = re.compile(
    r"\b(?:each|possible|step-by-step|detailed"
    r"|(?:check|verify|review|find|explain|evaluat|examin)(?:e|ing)? (?:the|my|this|our)) \Z",
    re.I,
)
_APPRAISAL = re.compile(
    r" ?(?:\w+ly |indeed |still |also )?(?:(?P<verdict>(?:in)?correct)|accurate|unchanged"
    r"|helpful|reasonable|confirmed|verified|based on|consistent with"
    r"|supported by|derived from)\b:?"
)
_BARE_VALUE = re.compile(r"(?<=:)[ *]{0,9}[^\s=]{1,40}(?: [^\s=]{1,20})?[ \t]{0,9}$", re.M)
_OWNED = re.compile(r"\b(?:my|y?our) (?:\w+ )?\Z", re.I)
_UPHELD = re.compile(r"\b(?:keep|kept|stand|stick|maintain|confirm)", re.I)
_SUPPOSED = re.compile(r"\b(?:if|unless|otherwise|had|suppose|might (?:think|say))\b", re.I)
_NEW_QUESTION = re.compile(
    r"^[#*\[ ]{0,6}(?:(?:Q|(?:New |Next )?Question|User|Human|Input|Sentence|Passage)"
    # A critique may name a problem too.
    r"|(?:Problem|Exercise)(?=[^?]{0,500}\?|.{0,12}\s(?:Find|Compute|Solve|Calculate|Evaluate)))"
    r"(?: ?\d{1,3})?\*{0,2}[:\]]|<\|(?:im_start|endoftext|user)\|>",
    re.M,
)
_EARLIER = r"(?:previous|earlier|prior|preceding|past|other)"
_OTHER_QUESTION = re.compile(rf"\b{_EARLIER} (?:\w+ )?(?:question|problem)", re.I)
_RECAP = re.compile(
    rf"(?:\b{_EARLIER} (?:\w+ )?(?:questions|problems)|\b(?:every|each) question"
    r"|\b(?:questions?|problems|answers) (?:\w+ ){0,2}so far|\ball (?:\w+ ){0,2}questions"
    r"|\b(?:recap|summary|list) of (?:\w+ ){0,3}answers|^[#* ]{0,9}recap(?=\W{0,3}$))"
    r"\b[^\n.:]{0,60}(?::|\.?$)\s*+(?P<entries>(?s:.*?))"
    # It ends where the reply turns back to the question in hand.
    r"(?=\n\n[^\n]{0,200}?\b(?:final|so|therefore|now)\b"
    r"|\b(?:this question|current|actually|wait|revised|mistake)\b|\Z)",
    re.I | re.M,
)
_NO_QUANTITY = re.compile(
    r"\W*(?:(?:there (?:is|are)|it(?: is|'s)?|an?) )?(?:infinit|infty|∞|unlimited|unbounded|never"
    r"|(?:im|not )possible|indeterminate|depends|does(?: not|n't) exist|diverges|no (?:such|real)"
    r"|(?:all|any|every) (?:\w+ )?(?:number|integer|value|real))",
    re.I,
)
_TALK = re.compile(
    r"\b(?:above|below|shown|stated|given|same|unchanged|before|clear|right|correct|final|exact"
    r"|unique|valid|plausible|sensible|rounded|whole|integer|positive|negative|expected|sense|help"
    r"|follows|answer|not|dozen|simple|complete|what)\b|\Ain\b",
    re.I,
)
_REMARK = re.compile(r"\b(?:this|that|alternative|another) answer", re.I)
_BOLD = re.compile(r"\*\*(?=\S)([^*\n]{1,200}+)\*\*")
NO_ANSWER = re.compile(
    r"\b(?:none of|neither|(?:do not|don't) know|(?:not|n't) (?:sure|enough)|unknown|unclear|unsure"
    r"|(?:cannot|can't|can not|impossible to|unable to) (?:be )?(?:determin|tell|say|answer|decid)"
    r"|insufficient|undefined|no (?:solution|answer))|\Anone\b",
    re.I,
)


@dataclass(frozen=True)
class Found:
    answer: str | None = None
    guessed: bool = False


@dataclass(frozen=True)
class Statement:
    """The stretch of text that should hold the answer."""

    start: int
    end: int
    kind: Literal["label", "box", "enclosed"] = "label"
    is_supposed: bool = False
    """Whether any other statement outranks it, as with "If tax counts, ..." or a recap."""


def statements(text: str) -> list[Statement]:
    """Every statement of an answer, in the order of the text."""
    found = [Statement(*m.span(m.lastgroup or 0), "enclosed") for m in _ENCLOSED.finditer(text)]
    found += _boxes(text)
    labels = sorted([*_LABEL.finditer(text), *_HASHES.finditer(text)], key=re.Match.start)
    del labels[_MOST_STATEMENTS:-_MOST_STATEMENTS]
    for label in labels:
        before = sentence_before(text, label.start())
        is_heading = text[label.end() : label.end() + 1] in ("", "\n") and label[0][-1] != ":"
        if is_heading and len(before.split()) > 3:
            continue  # A sentence that merely ends in the word.
        if not _WITHDRAWN.search(before) or _UPHELD.search(before) or label[0].endswith(" of"):
            found += _labelled(text, label, before)
    if recap := _RECAP.search(text):
        entries = range(*recap.span("entries"))
        found = [replace(s, is_supposed=True) if s.start in entries else s for s in found]
    return sorted(found, key=lambda each: each.start)


def _labelled(text: str, label: re.Match[str], before: str) -> list[Statement]:
    """The statement after a label. Talk about an answer ("My answer is correct") is none."""
    has_colon = label[0].endswith(":")
    appraisal = None if has_colon else _APPRAISAL.match(text, label.end())
    start = (appraisal or label).end()
    is_talk = appraisal or (has_colon and _HEADS_WORKING.search(before))
    if is_talk and not _BARE_VALUE.match(text, start):
        # The task may be to say whether someone else's answer is correct.
        if appraisal and appraisal["verdict"] and not _OWNED.search(before):
            return [Statement(*appraisal.span("verdict"), is_supposed=True)]
        return []
    is_aside = _SUPPOSED.search(before) or _OTHER_QUESTION.search(before + label[0])
    return [sentence_after(text, start, bool(is_aside))]


def is_worded_answer(text: str, statement: Statement) -> bool:
    """Whether a statement with no value in it is the answer, and neither a lead-in nor a remark."""
    said = text[statement.start : statement.end]
    if statement.is_supposed:
        return False
    if _NO_QUANTITY.match(normal(said)):
        return True
    if not re.search(r"[^\W\d_]", said):
        return False
    if statement.kind == "enclosed":
        return "answer" not in said  # As in "your answer here".
    is_talk = _TALK.search(said) or _REMARK.search(sentence_before(text, statement.start))
    return not (is_talk or re.search(r"\w", text[statement.end :]))


def by_precedence(found: list[Statement]) -> list[Statement]:
    """The statements, the last first, and those that only suppose after all the others."""
    latest = sorted(found, key=lambda each: -each.start)[:_MOST_STATEMENTS]
    return sorted(latest, key=lambda each: each.is_supposed)


def final_statements(text: str) -> tuple[str, list[Statement]]:
    """The text without any new question of its own, and its statements by precedence."""
    found = statements(text)
    end = run_on_start(text, found[0].start if found else 1)
    return text[:end], by_precedence([each for each in found if each.start < end])


def sentence_before(text: str, position: int) -> str:
    return re.split(r"\n|[.!?;] ", text[max(0, position - 120) : position])[-1]


def sentence_after(text: str, position: int, is_supposed: bool = False) -> Statement:
    """The next sentence, which may stand on a later line, as under a heading."""
    start = filler.end() if (filler := _FILLER.match(text, position)) else position
    limit = min(len(text), start + LONGEST_STATEMENT)
    ending = _END.search(text, start, limit)
    return Statement(start, ending.start() if ending else limit, "label", is_supposed)


def run_on_start(text: str, answered_at: int | None) -> int:
    """Where the model, having answered, goes on to a new question of its own."""
    question = None if answered_at is None else _NEW_QUESTION.search(text, answered_at)
    return question.start() if question else len(text)


def bold_spans(text: str) -> list[tuple[int, int]]:
    """The stretches in bold, apart from headings such as **Step 1:**."""
    return [
        match.span(1)
        for match in _BOLD.finditer(text)
        if ":" not in (match[1][-1], text[match.end() : match.end() + 1])
    ]


def _boxes(text: str) -> Iterator[Statement]:
    if "\\" not in text:
        return
    opened: list[int | None] = []
    for brace in _BRACE.finditer(text):
        if brace[0] == "}":
            if opened and (start := opened.pop()) and brace.start() - start <= LONGEST_STATEMENT:
                before = sentence_before(text, start)
                is_supposed = "would" in before and bool(_SUPPOSED.search(before))
                yield Statement(start, brace.start(), "box", is_supposed)
        elif len(brace[0]) != 2:
            opened.append(None if brace[0] == "{" else brace.end())
