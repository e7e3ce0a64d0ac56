"""A run on the machine: its sample, and what the solver says of it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from dcf.analysis.headroom import MachineRoom, Weights
from dcf.analysis.results import FRESH_ENVIRONMENTS, NoRoom, Rate
from dcf.analysis.stage_effects import stage_chains
from dcf.stats.intervals import t_interval
from dcf.store.folder import Run
from dcf.tasks.machine.analysis.diagnostics import Examined, all_rates, diagnose, examine
from dcf.tasks.machine.analysis.episodes import Solutions, graded, in_complete_blocks
from dcf.tasks.machine.analysis.forfeits import Grid
from dcf.tasks.machine.baselines import baseline_scores, rare_loss
from dcf.tasks.machine.depth import depth_of
from dcf.tasks.machine.solver import Solver


class MachineFindings:
    def __init__(self, run: Run) -> None:
        manifest, solutions = run.manifest, Solutions(run.manifest)
        episodes = in_complete_blocks(graded(run, solutions), manifest)
        blocks = sorted({episode.trajectory.block for episode in episodes})
        played = (blocks if getattr(manifest.materials, "environments", ()) else []) or [1]
        by_block = [baseline_scores(solutions.of_block(block)) for block in played]
        grid = Grid(episodes, run)
        self._run = run
        self._baselines = {name: fmean(scores[name] for scores in by_block) for name in by_block[0]}
        self._depths = _depths([solutions.of_block(block) for block in played])
        environment = getattr(manifest.protocol.setup, "environment", None)
        self._environment = environment.name if environment else FRESH_ENVIRONMENTS
        self._examined = [examine(episode, run) for episode in episodes]
        self.trajectories = [episode.trajectory for episode in episodes]
        self.blocks = len(blocks)
        self.rare_loss = rare_loss(self._baselines, manifest.units)
        self.sample = grid.sample
        self.explained = grid.explained

    def rates(self, condition: str | None = None) -> dict[str, Rate]:
        return all_rates(self._of(condition) if condition else self._examined, self._run)

    def of_condition(self, name: str) -> dict[str, Any]:
        own, by_configuration = self._of(name), defaultdict(list)
        for each in own:
            by_configuration[each.episode.trajectory.configuration].append(each)
        diagnostics = diagnose(own, self._run)
        return {
            "score": diagnostics.score,
            "interval": t_interval(self.sample.of("score", name)),
            "adjusted_score": diagnostics.adjusted_score,
            "diagnostics": diagnostics,
            "configurations": {
                k: diagnose(of, self._run, self._depths[k]) for k, of in by_configuration.items()
            },
            "stages": stage_chains((each.episode for each in own), self._run),
        }

    def of_study(self) -> dict[str, Any]:
        return {
            "environment": self._environment,
            "baselines": self._baselines,
            "depths": self._depths,
        }

    def no_room(self, weights: Weights) -> NoRoom | None:
        scores = {n: fmean(self.sample.of("adjusted_score", n)) for n in self.sample.conditions}
        margin = self._run.manifest.protocol.margin
        room = MachineRoom(scores, self._baselines, margin, self._environment, self._depths)
        return room.check(weights)

    def warnings(self, at_ceiling: bool) -> Iterator[str]:
        plays: dict[int, list[object]] = defaultdict(list)
        for trajectory in self.trajectories:
            plays[trajectory.block].append([step.decision for step in trajectory.steps])
        blocks = list(plays.values())
        if len(blocks) > 1 and all(block == blocks[0] for block in blocks):
            cause = (
                "Play at the ceiling has little reason to vary."
                if at_ceiling
                else "The model may be deterministic, or a cache may be answering for it."
            )
            yield (
                "All blocks are identical, so together they hold no more evidence than one. "
                f"{cause}"
            )

    def _of(self, condition: str) -> list[Examined]:
        return [each for each in self._examined if each.episode.trajectory.condition == condition]


def _depths(blocks: Sequence[Mapping[str, Solver]]) -> dict[str, int | None]:
    """Each configuration's depth, where every block's environment gives it the same."""
    first, *others = blocks
    depths = {name: depth_of(solver) for name, solver in first.items()}
    return {
        name: depth if all(depth_of(block[name]) == depth for block in others) else None
        for name, depth in depths.items()
    }
