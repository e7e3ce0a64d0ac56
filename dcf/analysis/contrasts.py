"""A run's contrasts, from its episodes."""

from collections.abc import Mapping, Sequence

import numpy as np

from dcf.analysis.inference import infer
from dcf.analysis.intervals import Values, t_interval
from dcf.analysis.results import ContrastResult, Estimate, WithoutForfeits
from dcf.errors import InputError
from dcf.protocol.linear import parse_weights
from dcf.protocol.schema import Contrast
from dcf.tasks.machine.grading import REGRET_CLASSES, Episode

_OTHER_SCORE = {"score": "adjusted_score", "adjusted_score": "score"}


class Grid:
    """Whole blocks' episodes, as arrays of block × unit × condition."""

    def __init__(self, episodes: Sequence[Episode], units: int, conditions: Sequence[str]) -> None:
        self._episodes = episodes
        self._conditions = list(conditions)
        self._shape: tuple[int, ...] = (-1, units, len(conditions))
        self._cells: dict[str, Values] = {}

    def by_block(self, metric: str, weights: Mapping[str, float]) -> Values:
        totals: Values = self._by_unit(metric, weights).sum(axis=1)
        return totals

    def without_forfeits(self, metric: str, weights: Mapping[str, float]) -> WithoutForfeits | None:
        forfeits = np.reshape([e.trajectory.forfeit for e in self._episodes], self._shape)
        compared = np.array([name in weights for name in self._conditions])
        kept = (forfeits * compared).sum(axis=2) == 0
        if kept.all() or not kept.any():
            return None
        shares = np.reshape([e.weight for e in self._episodes], self._shape)[:, :, 0] * kept
        # The adjusted score rests on every world being played, so it has no such version.
        by_unit = self._by_unit("score" if metric == "adjusted_score" else metric, weights)
        left = kept.any(axis=1)
        differences = (by_unit * kept).sum(axis=1)[left] / shares.sum(axis=1)[left]
        return WithoutForfeits(**dict(_estimate(differences)), units_dropped=int((~kept).sum()))

    def _by_unit(self, metric: str, weights: Mapping[str, float]) -> Values:
        if metric not in self._cells:
            contributions = [episode.contribution(metric) for episode in self._episodes]
            self._cells[metric] = np.reshape(contributions, self._shape)
        vector = np.array([weights.get(name, 0.0) for name in self._conditions])
        by_unit: Values = (self._cells[metric] * vector).sum(axis=2)
        return by_unit


def contrast_result(
    grid: Grid, contrast: Contrast, status: str, margin: float, rare_loss: float
) -> ContrastResult:
    weights = contrast.weights
    loss = rare_loss * max(abs(weight) for weight in weights.values())
    other = _OTHER_SCORE.get(contrast.metric)
    return ContrastResult.model_validate(
        dict(infer(grid.by_block(contrast.metric, weights), contrast.metric, margin, loss))
        | {
            "name": contrast.name,
            "weights": weights,
            "status": status,
            "other_score": other and infer(grid.by_block(other, weights), other, margin, loss),
            "regret_difference": {
                name: _estimate(grid.by_block(name, weights)) for name in REGRET_CLASSES if other
            },
            "without_forfeits": grid.without_forfeits(contrast.metric, weights),
        }
    )


def _estimate(differences: Values) -> Estimate:
    return Estimate(estimate=float(differences.mean()), calibrated=t_interval(differences))


def asked_contrasts(expressions: Sequence[str], conditions: Sequence[str]) -> list[Contrast]:
    try:
        return [
            Contrast(name=" ".join(text.split()), weights=parse_weights(text, conditions))
            for text in expressions
        ]
    except ValueError as error:
        raise InputError(f"In the contrast, {error}") from None


def each_against_first(conditions: Sequence[str]) -> list[Contrast]:
    first, *others = conditions
    return [Contrast(name=f"{name} - {first}", weights={first: -1, name: 1}) for name in others]
