"""Results that repeat whole runs, as seeds do. A run can shift all its items together."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri, ndtri, stdtrit

from dcf.analysis.results import Inference, Interval, Intervals
from dcf.analysis.uncertainty import Evidence
from dcf.stats.intervals import Values

_SHARED_LUCK = 2
"""Runs are paired by label if that divides the squared half-width by this. A rule that took the
narrower interval every time would give too many false verdicts."""


@dataclass(frozen=True)
class RunScores:
    """One condition's runs."""

    labels: tuple[str, ...]
    residuals: Values
    """Item × run: each score less its item's mean, and 0 where there is none."""


@dataclass(frozen=True)
class RunSpread:
    """How much a contrast's estimate varies, going by its whole runs."""

    runs: int
    variance: float
    """With the runs as replicates."""
    noise: float
    """The part of that which the items' own noise explains. Their interval has it already."""
    freedom: int

    def half_width(self, alpha: float = 0.05) -> float:
        """With the runs as replicates."""
        return float(-stdtrit(self.freedom, alpha / 2) * np.sqrt(self.variance))

    def backs(self, inference: Inference) -> bool:
        """Whether the runs give the verdict by themselves, at the fewest degrees of freedom."""
        half = replace(self, freedom=self.runs - 1).half_width()
        low, high = inference.intervals.calibrated or (0, 0)
        if inference.verdict == "equivalent":
            return half <= (high - low) / 2
        return half < abs(inference.estimate or 0)

    def excess(self, alpha: float = 0.05) -> float:
        """What the runs add to an interval over items, in quadrature."""
        explained = ndtri(alpha / 2) ** 2 * self.noise
        return float(np.sqrt(max(0, self.half_width(alpha) ** 2 - explained)))


def run_spread(
    runs: Mapping[str, RunScores], weights: Mapping[str, float], metric: str
) -> RunSpread | None:
    """None unless the contrast is in score, and one of its conditions has several runs."""
    tables = [weight * runs[name].residuals for name, weight in weights.items() if name in runs]
    if not tables or metric != "score":
        return None
    apart = _spread(tables)
    if len(tables) < len(weights) or len({runs[name].labels for name in weights}) > 1:
        return apart
    paired = _spread([np.sum(tables, axis=0)])
    return paired if _SHARED_LUCK * paired.half_width() ** 2 < apart.half_width() ** 2 else apart


def _spread(tables: list[Values]) -> RunSpread:
    counts = [table.shape[1] for table in tables]
    variance = noise = 0.0
    for table, count in zip(tables, counts, strict=True):
        variance += table.mean(axis=0).var(ddof=1) / count
        noise += table.var(axis=0, ddof=1).sum() / (count - 1) / table.size
    return RunSpread(min(counts), variance, noise, sum(counts) - len(counts))


def widened(evidence: Evidence, spread: RunSpread) -> Evidence:
    excess, padding = spread.excess(), evidence.padding

    def wider(ends: Interval) -> Interval:
        centre, half = sum(ends) / 2, float(np.hypot((ends[1] - ends[0]) / 2, excess))
        return centre - half, centre + half

    bounds = evidence.bounds or (float(evidence.values.mean()),) * 2
    return Evidence(
        evidence.values,
        Intervals(calibrated=wider(evidence.intervals.calibrated or bounds)),
        wider(bounds),
        max(evidence.p_value or 0, _p_value(evidence.values, spread)),
        padding and replace(padding, unpadded=wider(padding.unpadded), between_runs=excess),
    )


def _p_value(values: Values, spread: RunSpread) -> float:
    """The error rate at which the widened Student's interval just reaches zero."""
    # Imported here, so that a run does not wait for it.
    from scipy.optimize import brentq

    def reach(alpha: float) -> float:
        half = stdtrit(len(values) - 1, alpha / 2) * values.std(ddof=1) / np.sqrt(len(values))
        return float(np.hypot(half, spread.excess(alpha)) - abs(values.mean()))

    least, most = 1e-12, 1 - 1e-9
    return least if reach(least) <= 0 else 1 if reach(most) >= 0 else brentq(reach, least, most)


def run_caveats(
    runs: Mapping[str, RunScores], weights: Mapping[str, float], inference: Inference
) -> Iterator[str]:
    if not (spread := run_spread(runs, weights, inference.metric)):
        return
    advice = "The interval allows for that. More runs would narrow it, where more items may not."
    if alone := weights.keys() - runs.keys():
        yield (
            f"Whole runs may differ, and there is only one of {', '.join(sorted(alone))}, so the "
            "interval may be too narrow. Repeat it with other seeds."
        )
    elif spread.variance > chdtri(spread.freedom, 0.05) / spread.freedom * spread.noise:
        yield f"Whole runs differ by more than their items explain. {advice}"
    elif inference.verdict != "inconclusive" and not spread.backs(inference):
        yield f"Whole runs may differ, and these {spread.runs} alone do not show this. {advice}"
