"""Which conditions only resample: a plain one, and its pure votes."""

from collections import defaultdict
from collections.abc import Mapping

from dcf.protocol.schema import Condition


def vote_sizes(conditions: Mapping[str, Condition]) -> dict[str, int]:
    """The samples of each in the largest set that differs only in that. The plain one has 1."""
    families: dict[str, dict[str, int]] = defaultdict(dict)
    for name, condition in conditions.items():
        if size := _size(condition):
            families[condition.model_dump_json(exclude={"stages"})][name] = size
    return max(families.values(), key=lambda family: len(set(family.values())), default={})


def _size(condition: Condition) -> int | None:
    stages = list(condition.named_stages.values())
    if not stages:
        return 1
    vote = stages[0].vote
    return vote.n if vote and len(stages) == 1 and not vote.model else None
