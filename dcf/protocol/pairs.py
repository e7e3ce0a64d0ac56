"""The pairs of conditions that are set against each other call by call."""

from collections.abc import Iterator
from typing import NamedTuple

from dcf.protocol.schema import Protocol

Pair = frozenset[str]


class Withholding(NamedTuple):
    """Two conditions that differ only in whether one tool's results reach the model."""

    tool: str
    delivering: str
    withholding: str
    label: str
    """That of the intervention."""


def withholdings(protocol: Protocol) -> Iterator[Withholding]:
    # A `watch` only counts, so it makes no difference to the play.
    plain = {n: each.model_copy(update={"watch": {}}) for n, each in protocol.conditions.items()}
    for name, condition in plain.items():
        for label, entry in condition.named_interventions.items():
            if entry.withhold_result:
                others = tuple(each for each in condition.intervene if each is not entry)
                twin = condition.model_copy(update={"intervene": others})
                if delivering := next((n for n, each in plain.items() if each == twin), None):
                    yield Withholding(entry.withhold_result.tool, delivering, name, label)


def probed_pairs(protocol: Protocol) -> set[Pair]:
    """Those of the contrasts, and those that a tool's chain needs."""
    if not protocol.probe:
        return set()
    first, *others = protocol.conditions
    compared = [Pair(each.weights) for each in protocol.contrasts]
    pairs = {*(compared or (Pair((first, other)) for other in others))}
    pairs |= {Pair((each.delivering, each.withholding)) for each in withholdings(protocol)}
    return {pair for pair in pairs if len(pair) == 2}
