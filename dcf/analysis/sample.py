"""What a contrast is worked out from, whatever the task."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dcf.analysis.intervals import Values


@dataclass(frozen=True)
class Sample:
    """Independent replicates, such as blocks, each played under every condition."""

    conditions: tuple[str, ...]
    metrics: Mapping[str, Values]
    """Each is replicate × condition, as a mean for an episode. NaN is unknown."""
    replicate: str = "block"
    """What a row is called."""

    def of(self, metric: str, condition: str) -> Values:
        return self.metrics[metric][:, self.conditions.index(condition)]

    def differences(self, metric: str, weights: Mapping[str, float]) -> Values:
        terms = [weight * self.of(metric, name) for name, weight in weights.items() if weight]
        return np.asarray(np.sum(terms, axis=0), dtype=float)

    def unknown(self, metric: str, conditions: tuple[str, ...]) -> list[str]:
        return [name for name in conditions if np.isnan(self.of(metric, name)).any()]
