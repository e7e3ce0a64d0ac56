"""Ceiling and floor: when an environment leaves a study no room to show an effect."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dcf.analysis.results import NoRoom
from dcf.analysis.sample import Weights
from dcf.tasks.machine.depth import MAX_DEPTH

_ROUNDING = 1e-9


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
