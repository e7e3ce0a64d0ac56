"""What forfeits do to a contrast."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from dcf.analysis.results import WithoutForfeits
from dcf.analysis.sample import Weights
from dcf.stats.intervals import t_interval
from dcf.store.manifest import Manifest
from dcf.tasks.machine.grading import Episode

_BLOCKS_ENOUGH_FOR_FORFEITS = 100
"""From there on, the error rates held in calibration."""


def forfeit_caveats(episodes: Sequence[Episode], weights: Weights, blocks: int) -> Iterator[str]:
    forfeits = Counter(each.trajectory.condition for each in episodes if each.trajectory.forfeit)
    is_uneven = abs(sum(weight * forfeits[name] for name, weight in weights.items())) > 1e-9
    if is_uneven and blocks < _BLOCKS_ENOUGH_FOR_FORFEITS:
        tally = ", ".join(f"{forfeits[name]} under {name}" for name in weights)
        yield (
            f"Forfeits are uneven ({tally}). Where such losses are rare, the interval is too "
            "narrow and false verdicts exceed 5%. More blocks mend that."
        )


def without_forfeits(
    episodes: Sequence[Episode], manifest: Manifest, metric: str, weights: Weights, level: float
) -> WithoutForfeits | None:
    """`episodes` are those of complete blocks, in order."""
    conditions = manifest.protocol.conditions
    shape = (-1, manifest.units, len(conditions))
    forfeits = [e.trajectory.forfeit and e.trajectory.condition in weights for e in episodes]
    kept = np.reshape(forfeits, shape).sum(axis=2) == 0
    if kept.all() or not kept.any():
        return None
    shares = np.reshape([each.weight for each in episodes], shape)[:, :, 0] * kept
    # The adjusted score rests on every world being played, so it has no such version.
    metric = "score" if metric == "adjusted_score" else metric
    cells = np.reshape([each.contribution(metric) for each in episodes], shape)
    by_unit = cells @ np.array([weights.get(name, 0.0) for name in conditions])
    left = kept.any(axis=1)
    differences = (by_unit * kept).sum(axis=1)[left] / shares.sum(axis=1)[left]
    return WithoutForfeits(
        estimate=float(differences.mean()),
        calibrated=t_interval(differences, level),
        units_dropped=int((~kept).sum()),
    )
