"""Ceiling and floor: when a task leaves a study no room to show an effect."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dcf.analysis.results import ContrastResult, NoRoom
from dcf.analysis.sample import Items
from dcf.tasks.machine.depth import MAX_DEPTH

NEARLY_ALL = 0.9
_ROUNDING = 1e-9
_SCORES = ("score", "adjusted_score", "first_review_value")

Weights = Mapping[str, float]
RoomCheck = Callable[[Weights], NoRoom | None]


@dataclass(frozen=True)
class MachineRoom:
    adjusted_scores: Mapping[str, float]
    """By condition. They are free of luck, which could hide a loss or feign one."""
    baselines: Mapping[str, float]
    margin: float | None
    environment: str
    depths: Mapping[str, int | None]

    def check(self, weights: Weights) -> NoRoom | None:
        return self._ceiling(weights) or self._floor()

    def _ceiling(self, weights: Weights) -> NoRoom | None:
        controls = {name: w for name, w in weights.items() if w < 0} or weights
        scores = [self.adjusted_scores[name] for name in controls]
        loss = self.baselines["optimal"] - np.average(scores, weights=list(controls.values()))
        if self.margin is None or loss >= self.margin - _ROUNDING:
            return None
        who = " and ".join(controls) + (" lose on average" if len(controls) > 1 else " loses")
        return NoRoom(
            kind="ceiling",
            statement=f"At the ceiling: {who} {max(0.0, loss):.2f} points against optimal play, "
            f"which leaves no room to gain the margin of {self.margin:g}. Try {self._harder()}.",
        )

    def _harder(self) -> str:
        if set(self.depths.values()) <= {0, MAX_DEPTH} and any(self.depths.values()):
            return "a weaker model"
        if self.environment == "deep-rig":
            return f"`--set environment.generate.depth={MAX_DEPTH}`, or a weaker model"
        return "`--set environment=deep-rig`"

    def _floor(self) -> NoRoom | None:
        never = self.baselines["never-test"]
        if max(self.adjusted_scores.values()) >= never - _ROUNDING * max(1.0, abs(never)):
            return None
        easier = ", or `--set environment=pressure-rig`" * (self.environment != "pressure-rig")
        return NoRoom(
            kind="floor",
            statement="At the floor: every condition's adjusted score is below the "
            f"{never:.2f} of never testing. Try a stronger model{easier}.",
        )


@dataclass(frozen=True)
class ItemRoom:
    items: Items | None
    lower_is_better: bool = False

    def check(self, weights: Weights) -> NoRoom | None:
        if self.items is None or self.items.score_range is None:
            return None
        scores = np.array([self.items.each.of("score", name) for name in weights])
        worst, best = sorted(self.items.score_range, reverse=self.lower_is_better)
        at_best, at_worst = (
            int((np.abs(scores - end) <= _ROUNDING * abs(best - worst)).all(axis=0).sum())
            for end in (best, worst)
        )
        count, is_ceiling = scores.shape[1], at_best > at_worst
        if max(at_best, at_worst) < NEARLY_ALL * count:
            return None
        if self.items.pass_fail and not self.lower_is_better:
            what = "are passed by" if is_ceiling else "are failed by"
        else:
            what = f"get the {'best' if is_ceiling else 'worst'} score in"
        share = f"{max(at_best, at_worst):,} of {count:,} items {what} every condition compared"
        if is_ceiling:
            advice = "Try harder items, or a weaker model."
            return NoRoom(kind="ceiling", statement=f"At the ceiling: {share}. {advice}")
        advice = "Check the scorer, or try easier items or a stronger model."
        return NoRoom(kind="floor", statement=f"At the floor: {share}. {advice}")


def with_room(result: ContrastResult, check: RoomCheck) -> ContrastResult:
    """A contrast that counts spend has room whatever the scores are."""
    is_judged = result.metric in _SCORES and (result.mixture or not result.at_equal)
    if not is_judged or not (no_room := check(result.weights)):
        return result
    caveats = (*result.caveats, no_room.statement)
    return result.model_copy(update={"no_room": no_room, "caveats": caveats})


def room_of_study(
    contrasts: Sequence[ContrastResult], conditions: Sequence[str], check: RoomCheck
) -> NoRoom | None:
    """That of the first contrast without room. A lone condition is its own control."""
    if len(conditions) == 1:
        return check({conditions[0]: -1})
    return next((each.no_room for each in contrasts if each.no_room), None)
