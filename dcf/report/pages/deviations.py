"""Deviations from a protocol in words, and which studies share them."""

import re
from collections import defaultdict
from collections.abc import Sequence

from dcf.analysis.results import Study

# A run stores a deviation as text, which its hash covers.
_OVERRIDE = re.compile(r"(\S+) is (.+); in the protocol it is (.+)", re.DOTALL)
_PHRASES = {
    "blocks": "the number of blocks was {}",
    "seed": "the seed was {}",
    "margin": "the margin was {}",
    "environment": "the environment was {}",
    "sampling.temperature": "the temperature was {}",
    "sampling.max_tokens": "replies were capped at {} tokens",
    "reply_limits.rationale_length": "rationales were capped at {} characters",
}
_SWITCHES = {("reply_limits.legal_moves_only", "true"): "only legal moves could be written"}
_VALUES = {"true": "on", "false": "off"}


def in_words(deviation: str) -> str:
    if not (override := _OVERRIDE.fullmatch(deviation)):
        return deviation
    path, now, was = override.groups()
    if switch := _SWITCHES.get((path, now)):
        return switch
    if path in _PHRASES and now != "unset":
        change = _PHRASES[path].format(now)
    else:
        change = f"{path} was {_VALUES.get(now, now)}"
    return f"{change} (protocol: {'not set' if was == 'unset' else _VALUES.get(was, was)})"


def _holders(studies: Sequence[Study]) -> dict[str, list[int]]:
    numbers = defaultdict(list)
    for number, study in enumerate(studies, 1):
        for deviation in dict.fromkeys(study.deviations):
            numbers[deviation].append(number)
    return numbers


def own_deviations(study: Study, studies: Sequence[Study]) -> list[str]:
    holders = _holders(studies)
    return [in_words(text) for text in study.deviations if len(holders[text]) == 1]


def shared_deviations(studies: Sequence[Study]) -> list[str]:
    """A sentence for each set of studies that deviate alike."""
    groups = defaultdict(list)
    for deviation, numbers in _holders(studies).items():
        if len(numbers) > 1:
            groups[tuple(numbers)].append(in_words(deviation))
    return [
        f"{_whose(numbers, len(studies))} from the protocol: {'; '.join(texts)}."
        for numbers, texts in groups.items()
    ]


def _whose(numbers: Sequence[int], total: int) -> str:
    if len(numbers) == total:
        return "Every study deviates"
    return f"Studies {', '.join(map(str, numbers[:-1]))} and {numbers[-1]} deviate"
