"""The machine's episodes as a sample of blocks, and what only the machine adds to a contrast."""

from collections.abc import Mapping, Sequence

import numpy as np

from dcf.analysis.contrasts import Rules, estimate_of, inference_of
from dcf.analysis.results import ContrastResult, WithoutForfeits
from dcf.analysis.sample import Sample
from dcf.analysis.spend import spend_metrics
from dcf.protocol.schema import Contrast
from dcf.stats.intervals import Values, t_interval
from dcf.store.folder import Run
from dcf.tasks.machine.grading import REGRET_CLASSES, Episode

_OTHER_SCORE = {"score": "adjusted_score", "adjusted_score": "score"}
_GRADED = ("score", "adjusted_score", "first_review_value", *REGRET_CLASSES)


class Grid:
    """Whole blocks' episodes, as arrays of block × unit × condition."""

    def __init__(self, episodes: Sequence[Episode], run: Run) -> None:
        protocol = run.manifest.protocol
        shape = (-1, run.manifest.units, len(protocol.conditions))
        self._forfeits = np.reshape([e.trajectory.forfeit for e in episodes], shape)
        self._shares: Values = np.reshape([e.weight for e in episodes], shape)
        self._cells: dict[str, Values] = {
            metric: np.reshape([e.contribution(metric) for e in episodes], shape)
            for metric in _GRADED
        }
        self._cells |= spend_metrics(
            [[run.journal.calls[place] for place in e.trajectory.calls] for e in episodes],
            self._shares,
            self._cells["score"],
            protocol.points_per_usd,
        )
        by_block = {metric: cells.sum(axis=1) for metric, cells in self._cells.items()}
        self.sample = Sample(tuple(protocol.conditions), by_block)

    def explained(self, result: ContrastResult, contrast: Contrast, rules: Rules) -> ContrastResult:
        """The result with the other score, the regrets, and the figure without forfeits."""
        if result.estimate is None:
            return result
        more: dict[str, object] = {}
        if other := _OTHER_SCORE.get(contrast.metric):
            mixture = result.mixture
            more["other_score"] = inference_of(self.sample, other, result.weights, mixture, rules)
            more["regret_difference"] = {
                name: estimate_of(self.sample, name, result.weights, mixture)
                for name in REGRET_CLASSES
            }
        # Dropping units would undo the match in spend.
        if contrast.metric in _GRADED and not contrast.at_equal:
            more["without_forfeits"] = self._without_forfeits(contrast.metric, contrast.weights)
        return result.model_copy(update=more)

    def _without_forfeits(
        self, metric: str, weights: Mapping[str, float]
    ) -> WithoutForfeits | None:
        compared = np.array([name in weights for name in self.sample.conditions])
        kept = (self._forfeits * compared).sum(axis=2) == 0
        if kept.all() or not kept.any():
            return None
        shares = self._shares[:, :, 0] * kept
        # The adjusted score rests on every world being played, so it has no such version.
        cells = self._cells["score" if metric == "adjusted_score" else metric]
        by_unit = cells @ np.array([weights.get(name, 0.0) for name in self.sample.conditions])
        left = kept.any(axis=1)
        differences = (by_unit * kept).sum(axis=1)[left] / shares.sum(axis=1)[left]
        return WithoutForfeits(
            estimate=float(differences.mean()),
            calibrated=t_interval(differences),
            units_dropped=int((~kept).sum()),
        )
