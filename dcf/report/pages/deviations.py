"""Deviations from a protocol in words, and which studies share them."""

from collections import defaultdict
from collections.abc import Sequence

from dcf.protocol.deviations import Deviation
from dcf.report.wording import listed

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


Deviations = Sequence[Deviation]
"""Those of one study."""


def in_brief(deviation: Deviation) -> str:
    return f"{deviation.setting} is {deviation.values[1]}" if deviation.values else deviation.text


def in_words(deviation: Deviation) -> str:
    if deviation.setting == "seed" and not deviation.values:
        return "the seed was derived from that of the sweep"
    if not (deviation.setting and deviation.values):
        return deviation.text
    path, (was, now) = deviation.setting, deviation.values
    if switch := _SWITCHES.get((path, now)):
        return switch
    if path in _PHRASES and now != "unset":
        change = _PHRASES[path].format(now)
    else:
        change = f"{path} was {_VALUES.get(now, now)}"
    return f"{change} (protocol: {'not set' if was == 'unset' else _VALUES.get(was, was)})"


def _holders(studies: Sequence[Deviations]) -> dict[str, list[int]]:
    numbers = defaultdict(list)
    for number, deviations in enumerate(studies, 1):
        for text in dict.fromkeys(each.text for each in deviations):
            numbers[text].append(number)
    return numbers


def own_deviations(deviations: Deviations, studies: Sequence[Deviations]) -> list[str]:
    holders = _holders(studies)
    return [in_words(each) for each in deviations if len(holders[each.text]) == 1]


def shared_deviations(studies: Sequence[Deviations]) -> list[str]:
    """A sentence for each set of studies that deviate alike."""
    worded = {each.text: in_words(each) for deviations in studies for each in deviations}
    groups = defaultdict(list)
    for text, numbers in _holders(studies).items():
        if len(numbers) > 1:
            groups[tuple(numbers)].append(worded[text])
    return [
        f"{_whose(numbers, len(studies))} from the protocol: {'; '.join(texts)}."
        for numbers, texts in groups.items()
    ]


def _whose(numbers: Sequence[int], total: int) -> str:
    if len(numbers) == total:
        return "Every study deviates"
    return f"Studies {listed(map(str, numbers))} deviate"
