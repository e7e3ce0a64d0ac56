"""Ceiling and floor: when an environment leaves a study no room to show an effect."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dcf.analysis.contrasts import Rules
from dcf.analysis.headroom import without_voting
from dcf.analysis.results import NoRoom
from dcf.analysis.sample import Weights
from dcf.tasks.machine.depth import MAX_DEPTH
from dcf.tasks.machine.environment_file import HARD_BENCHMARK
from dcf.tasks.machine.settings import MachineSetup

_ROUNDING = 1e-9


@dataclass(frozen=True)
class MachineRoom:
    adjusted_scores: Mapping[str, float]
    """By condition. They are free of luck, which could hide a loss or feign one."""
    baselines: Mapping[str, float]
    rules: Rules
    setup: MachineSetup

    def check(self, weights: Weights) -> NoRoom | None:
        return self._ceiling(weights) or self._floor()

    def _ceiling(self, weights: Weights) -> NoRoom | None:
        controls, margin = self._controls(weights), self.rules.margin
        if margin is None or not controls:
            return None
        scores = [self.adjusted_scores[name] for name in controls]
        loss = self.baselines["optimal"] - np.average(scores, weights=list(controls.values()))
        if loss >= margin - _ROUNDING:
            return None
        who = " and ".join(controls) + (" lose on average" if len(controls) > 1 else " loses")
        return NoRoom(
            kind="ceiling",
            statement=f"At the ceiling: {who} {max(0.0, loss):.2f} points against optimal play, "
            f"which leaves no room to gain the margin of {margin:g}. Try {self._harder()}.",
        )

    def _controls(self, weights: Weights) -> Weights:
        if len(self.adjusted_scores) == 1:
            return weights
        controls: dict[str, float] = defaultdict(float)
        for name, weight in ({n: w for n, w in weights.items() if w < 0} or weights).items():
            if plain := without_voting(name, self.rules.resamplers):
                controls[plain] += weight
        return controls

    def _harder(self) -> str:
        generator = self.setup.generator
        if generator and generator.lead and generator.depth == MAX_DEPTH:
            return "a weaker model"
        return f"the machines of {HARD_BENCHMARK}, with `--set environment={HARD_BENCHMARK}`"

    def _floor(self) -> NoRoom | None:
        never = self.baselines["never-test"]
        if max(self.adjusted_scores.values()) >= never - _ROUNDING * max(1.0, abs(never)):
            return None
        is_easiest = self.setup.environment and self.setup.environment.name == "pressure-rig"
        easier = "" if is_easiest else ", or `--set environment=pressure-rig`"
        return NoRoom(
            kind="floor",
            statement="At the floor: every condition's adjusted score is below the "
            f"{never:.2f} of never testing. Try a stronger model{easier}.",
        )
