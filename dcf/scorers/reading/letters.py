"""The letters in a text that name options, and not units, symbols, things or parts."""

import re
from collections.abc import Mapping

from dcf.scorers.reading.mentions import Mention
from dcf.scorers.reading.statements import sentence_before

_LETTER = re.compile(
    r"(?<![0-9A-Za-z°'/^_-])(?<![A-Z]\.)(?<!\d )(?<!\\)[A-Za-z]"
    r"(?![0-9A-Za-z+#^_']|[.-][A-Za-z]| ?=)"
    r"|(?<=\b[A-Z]/)[A-Z]\b"
)
# "A" and "I" are words too, unless what follows could only follow an option.
_AS_A_WORD = re.compile(
    r" \*{0,2}(?!(?:is|and|or|because|since|as|was|seems|fits|but|would|has|ist|es|est)\b)[a-z0-9]"
)
_NAMES_A_THING = re.compile(
    r"(?i)\b(?:(?:vitamin|hepatitis|type|point|class|group|plan|phase|gene|matrix|set) "
    r"|(?:parts?|steps?|section|figure|equation|panel|table|appendix|exhibit) \(?)\Z"
)
_LEADS_TO_A_LETTER = re.compile(r"(?i)(?:\A|answer|option|choice)(?: is)?[\W_]*\Z|(?<!\w)\(\Z")
_ENDS_A_LETTER = re.compile(r"[.)*$}\"<]|[ \t]{0,9}(?:\n|\Z)")

_MARKS = r"(?:[ *_$`\"'“(\[]|\\\()*"
_CALLED_AN_OPTION = re.compile(
    r"(?:\b(?:op[tcz]\w+|choices?|answer(?:ed)?|letter|alternativ\w|cho+se|choosing|pick(?:ed)?"
    r"|select(?:ed)?|recommend|vote for|go(?:ing)? (?:with|for)|stand by|(?:agree|stick) with):?"
    rf"|[选選]\w?){_MARKS}\Z",
    re.I,
)
# A letter after a noun names a thing, as in "train B". Scripts whose nouns are unknown pass.
_AFTER_NO_NOUN = re.compile(
    r"(?:\A|[:,→—>]| -|[\u0400-\u1fff\u2e80-\uffff]|'s|\b(?:is|be|was|\w{3,}ly|so|thus|hence"
    r"|therefore|then|but|or|maybe|perhaps|wait|still|that|think|believe|say|guess|prefer|leaves"
    r"|leaving|remains|matches|gives|makes|supports|(?:us|consistent|aligns) with"
    r"|(?:correspond|point|lean|switch|chang|clos|lead)\w*(?: \w+)? to(?:wards?)?"
    rf"|antwort|ist|es|est|è|é|la|choisis|wähle|elijo)){_MARKS}\Z",
    re.I,
)
_ENDS_A_CLAUSE = re.compile(
    r"[*_$`\"'”\]]*(?:[.,;:!?)}<|]|\\\)| ?[-—(]\s?[A-Za-z]{2}|[ \t]*(?:\n|\Z)|[^\x00-\u2e7f]"
    r"| (?:because|since|as|here|then|though|given|over|in th\w+|holds|ist|for (?:this|sure)"
    r"|the \w+ (?:answer|choice)|makes (?:\w+ ){0,2}sense"
    r"|(?:\w+ly |best )?(?:fits|matches|describes|explains|captures|works|seems|looks|remains)"
    r"|(?:is|would be) (?:the |my )?(?:best|better|closest|most|only|true|it|left))\b)"
)
_COMPARED = re.compile(r"\b(?:statement|response|assistant|output|candidate|and) \Z", re.I)
_GLOSS = re.compile(
    r"\b(?:force\W+F|area\W+A|energy\W+E|field\W+[BE]|current\W+I|joules?\W+J|coulombs?\W+C"
    r"|amp(?:ere)?s?\W+A|(?:unit|symbol) is\W+[A-Z])\Z"
)
_ONE_PHRASE = re.compile(r"\s{0,9}[^.,\n]{1,100}\s{0,9}")
_NEAR = 2000


def letters_in(options: Mapping[str, str], text: str) -> list[Mention]:
    mentions = []
    for match in _LETTER.finditer(text):
        letter, before = match[0], text[max(0, match.start() - 30) : match.start()]
        is_led = _LEADS_TO_A_LETTER.search(before)
        if letter.islower():
            counts = bool(is_led and _ENDS_A_LETTER.match(text, match.end()))
        else:
            opens_a_sentence = before.rstrip(' *"')[-1:] in ("", ".", "!", "?", ":", "\n", "-")
            could_be_a_word = letter == "I" or (letter == "A" and opens_a_sentence)
            is_a_word = (could_be_a_word and _AS_A_WORD.match(text, match.end())) or (
                text.startswith("I w", match.start())
            )
            counts = not is_a_word
        is_possible = letter.upper() in options or (is_led and "nswer" in before)
        if counts and is_possible and not _NAMES_A_THING.search(before):
            mentions.append(Mention(*match.span(), options.get(letter.upper())))
    return mentions


def is_offered(endorsement: re.Pattern[str], text: str, mention: Mention) -> bool:
    """Whether a letter with no label before it is still put forward as an option."""
    before = sentence_before(text, mention.start).lstrip("#>-•* ")
    letter, after = text[mention.start], text[mention.end : mention.end + 2]
    if _CALLED_AN_OPTION.search(before):
        return True
    if _GLOSS.search(before + letter):
        return False
    near = text[max(0, mention.start - _NEAR) : mention.start + _NEAR]
    if letter.islower() and "(a) " in near and "(b) " in near:
        return False  # These label the parts of a question.
    if re.search(r"(?<![\w\\}])[(\[]\Z", before) and after.startswith((")", "]")):
        return True
    if text.endswith("**", 0, mention.start) and after.startswith(("**", ")", ".", ":")):
        return True
    if re.match(r"\. [a-z]", text[mention.end : mention.end + 3]):
        return True  # An option's text follows.
    if before == "Only " or (not before and _ONE_PHRASE.fullmatch(text)):
        return True
    is_endorsed = endorsement.match(text, mention.end)
    stands_alone = is_endorsed or _ENDS_A_CLAUSE.match(text, mention.end)
    is_compared = _COMPARED.search(before) and text.startswith(" is ", mention.end)
    return bool(stands_alone and (is_compared or _AFTER_NO_NOUN.search(before)))
