"""Results that repeat whole runs, as seeds do. A run can shift all its items together."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from dcf.analysis.results import Inference, Interval, Intervals
from dcf.analysis.uncertainty import Uncertainty
from dcf.stats.repeats import RunScores, RunSpread, run_spread


def widened(uncertainty: Uncertainty, spread: RunSpread) -> Uncertainty:
    excess, padding = spread.excess(), uncertainty.padding

    def wider(ends: Interval) -> Interval:
        centre, half = sum(ends) / 2, float(np.hypot((ends[1] - ends[0]) / 2, excess))
        return centre - half, centre + half

    bounds = uncertainty.bounds or (float(uncertainty.values.mean()),) * 2
    return Uncertainty(
        uncertainty.values,
        Intervals(calibrated=wider(uncertainty.intervals.calibrated or bounds)),
        wider(bounds),
        max(uncertainty.p_value or 0, spread.p_value(uncertainty.values)),
        padding and replace(padding, unpadded=wider(padding.unpadded), between_runs=excess),
    )


def run_caveats(
    runs: Mapping[str, RunScores], weights: Mapping[str, float], inference: Inference
) -> Iterator[str]:
    if not (spread := run_spread(runs, weights)) or inference.metric != "score":
        return
    advice = "The interval allows for that. More runs would narrow it, where more items may not."
    if alone := weights.keys() - runs.keys():
        yield (
            f"Whole runs may differ, and there is only one of {', '.join(sorted(alone))}, so the "
            "interval may be too narrow. Repeat it with other seeds."
        )
    elif spread.variance > chdtri(spread.freedom, 0.05) / spread.freedom * spread.noise:
        yield f"Whole runs differ by more than their items explain. {advice}"
    elif inference.verdict != "inconclusive" and not _backs(spread, inference):
        yield f"Whole runs may differ, and these {spread.runs} alone do not show this. {advice}"


def _backs(spread: RunSpread, inference: Inference) -> bool:
    """Whether the runs give the verdict by themselves, at the fewest degrees of freedom."""
    half = replace(spread, freedom=spread.runs - 1).half_width()
    low, high = inference.intervals.calibrated or (0, 0)
    if inference.verdict == "equivalent":
        return half <= (high - low) / 2
    return half < abs(inference.estimate or 0)
