"""What episodes spent, and how a spend is written."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from dcf.analysis.results import Estimate
from dcf.analysis.sample import Sample
from dcf.protocol.schema import Protocol, Spend
from dcf.stats.intervals import Values, t_interval
from dcf.store.records import CallRecord

SPENDS: tuple[Spend, ...] = ("tokens", "usd", "calls")
SPEND_WORDS = {"tokens": "tokens", "usd": "dollars", "calls": "calls"}


def spend_metrics(
    calls: Sequence[Sequence[CallRecord]],
    weights: Values,
    score: Values,
    points_per_usd: float | None,
) -> dict[str, Values]:
    """Each episode's part in each spend, and in net_score.

    `calls` has a list for each episode. `weights` are the score's own, and `score` is already
    weighted. Both hold the same episodes in the same order, in any shape.
    """
    metrics: dict[str, Values] = {
        spend: weights * np.reshape([_total(own, spend) for own in calls], weights.shape)
        for spend in SPENDS
    }
    if points_per_usd is not None:
        metrics["net_score"] = score - points_per_usd * metrics["usd"]
    return metrics


def _total(calls: Iterable[CallRecord], spend: Spend) -> float:
    made = [call for call in calls if call.attempt or call.is_unmetered]
    if spend == "calls":
        return math.nan if any(call.is_unmetered for call in made) else len(made)
    parts = ("usd",) if spend == "usd" else ("input_tokens", "output_tokens")
    amounts = [getattr(call, part) for call in made for part in parts]
    return math.nan if None in amounts else math.fsum(amounts)


def mean_spend(sample: Sample, condition: str) -> dict[str, Estimate | None]:
    return {spend: known_mean(sample.of(spend, condition)) for spend in SPENDS}


def known_mean(values: Values) -> Estimate | None:
    if np.isnan(values).any():
        return None
    return Estimate(estimate=float(values.mean()), calibrated=t_interval(values))


def own_code(protocol: Protocol, condition: str) -> tuple[str, ...]:
    """The user's extensions in a condition. Any of them could call a model unseen."""
    names = protocol.conditions[condition].extension_names & protocol.extensions.keys()
    return tuple(sorted(names))


def unseen_calls(protocol: Protocol, conditions: Iterable[str]) -> list[str]:
    """A warning, if any of these conditions runs a user's code."""
    coded = [
        f"{name} ({', '.join(code)})" for name in conditions if (code := own_code(protocol, name))
    ]
    warning = (
        f"The spend of {', '.join(coded)} may be too low. A user's code runs there: model calls "
        "that it makes through dcf's context are counted, and any others cannot be."
    )
    return [warning] if coded else []


def amount(value: float, spend: str, sign: bool = False) -> str:
    """A mean spend without its unit, to three figures at least."""
    if abs(value) < 1e-12 or (spend != "usd" and abs(value) < 1e-6):
        return "$0" if spend == "usd" else "0"
    places = max(2 if spend == "usd" else 0, 2 - math.floor(math.log10(abs(value))))
    mark = "-" if value < 0 else "+" if sign else ""
    return f"{mark}{'$' if spend == 'usd' else ''}{abs(value):,.{places}f}"


def quantity(value: float, spend: str, sign: bool = False) -> str:
    return amount(value, spend, sign) + ("" if spend == "usd" else f" {spend}")
