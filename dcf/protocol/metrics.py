"""What a contrast can measure. Any name that is not dcf's own is that of an outcome."""

import re
from typing import Literal, get_args

from dcf.files.spec import Frozen

Spend = Literal["tokens", "usd", "calls"]
SPENDS: tuple[Spend, ...] = get_args(Spend)
COSTS = (*SPENDS, "seconds")
"""The metrics that have no upper limit, and of which less is better."""
SCORES = ("score", "adjusted_score", "first_review_value", "net_score")
"""The metrics in the units of the main score."""
PREFERENCE = "preference"
OF_PASSES = re.compile(r"pass([\^@])([1-9]\d{0,4})")
"""pass^k is the chance that all of k passes succeed, and pass@k that any does."""
OF_TRAFFIC = re.compile(r"(invocation|delivery|delivered|listed):.+")
"""Whether a tool was called, a `watch` or a file reached the model, or a skill was listed."""


class Outcome(Frozen):
    """How a metric is read."""

    range: tuple[float, float] | None = None
    lower_is_better: bool = False


def is_in_score(metric: str) -> bool:
    """Whether the metric follows from the main score."""
    return metric in SCORES or bool(OF_PASSES.fullmatch(metric))


def is_built_in(metric: str) -> bool:
    return is_in_score(metric) or metric in (*COSTS, PREFERENCE)


# These name what an episode holds beside its metrics. An export has them as columns.


def preference_over(condition: str) -> str:
    return f"{PREFERENCE}:{condition}"


def orders_against(condition: str) -> str:
    """It is 1 where the judge's two orders disagreed."""
    return f"orders_disagree:{condition}"


def length_of(metric: str) -> str:
    """The characters that a metric's judge was shown."""
    return f"length:{metric}"


def labels_of(metric: str) -> str:
    return f"label:{metric}"


def is_a_detail(name: str) -> bool:
    return name.startswith((preference_over(""), orders_against(""), length_of("")))
