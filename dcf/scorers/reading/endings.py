"""Replies that end with no answer, so that nothing in them should be taken for one."""

import re

from dcf.scorers.reading.statements import sentence_before

# Only the writer's own refusal counts: people in a problem may also fail to choose or answer.
_I_WILL_NOT = (
    r"(?:\bI\b[^.\n]{0,30}?(?:not|n't|unable|refuse|decline|refrain|abstain|without)"
    r"|(?:\bwe (?:\w+ )?|^)(?:cannot|can't|unable)|impossible|not possible|no (?:way|basis))"
    r"(?: (?:to|from|for|be|able|going|help with|\w+ly)){0,4} "
)
_ONE_OPTION = r" (?:option |choice )?\(?(?-i:[A-Z])\b(?!\)?(?:,? (?:or |to )?|-)\(?(?-i:[A-Z])\b)"
_DECLINES = re.compile(
    rf"{_I_WILL_NOT}(?:(?:pick|choos|select|guess|answer|decid|commit)(?:e|ing)?\b(?!{_ONE_OPTION})"
    r"|(?:give|provide|offer|name) (?:you )?(?:an?|the|one) (?:\w+ )?(?:answer|option|choice)"
    r"|(?:solve|work|compute|calculate|determine|tell|say) (?:this|it|which|whether)\b"
    r"|saying)(?! directly| exactly| randomly| with certainty| for sure)"
    r"|(?:can ?not|can't|could not) be (?:determined|answered|solved|found|computed|calculated"
    r"|worked out)(?! by| in\b| directly| exactly)|no (?:option|choice|answer) can be"
    r"|none of the (?:\w+ )?(?:op|cho|ans)|(?:not enough|insufficient) (?:information|data)",
    re.I,
)
_TRIES_ANYWAY = re.compile(
    r"\b(?:assum|however|closest|best|(?<!a )(?<!any )guess|likel|probabl|lean|but\b|still\b"
    r"|instead|go with|so (?!I |there )|therefore|thus|hence|gives|we get)|=",
    re.I,
)
_GUESSES = re.compile(r"\b(?:guess|likel|probabl|closest|go with|I (?:choose|pick))", re.I)
_DANGLES = re.compile(
    r"(?:\b(?:and|or|not|but|so|then|the|an|of|to|by|with|from|is|are|was|be|we|if|which|because"
    r"|since|gives|get|equals|becomes|plus|minus|into)|\\(?:times|cdot|frac)"
    r"|[=+×÷,:({\[]| [-*/])(?: ?\.{3})?\s*\Z"
)
_GOES_ON = re.compile(
    # A promise of more working, or a further clause that never ends.
    r"\b(?:(?:Next|Now),? (?:I|we|let)(?:'s|'ll| me| us| will| need to| must)|Let me|Let's)"
    r" [^.\n]*\.*\s*\Z"
    r"|(?:, (?:so|and|then|but)|\. \w+)(?: [a-z]+){2,}\s*\Z"
)
_SIGNS_OFF = re.compile(r"\b(?:hope|let me know|thank|feel free)", re.I)


def declines(text: str, candidate: int) -> bool:
    """Whether the reply declines to answer, and does not offer the last candidate anyway."""
    refusals = list(_DECLINES.finditer(text))
    if not refusals:
        return False
    if refusals[-1].start() >= candidate:
        return not _GUESSES.search(sentence_before(text, candidate))
    return not _TRIES_ANYWAY.search(text, refusals[-1].end(), candidate)


def is_unfinished(rest: str) -> bool:
    """Whether the text after the last candidate breaks off in the middle of the working."""
    ending = rest[-200:]
    return bool(_DANGLES.search(ending) or _GOES_ON.search(ending)) and not _SIGNS_OFF.search(
        ending
    )
