"""A run on the machine: its sample, and what the solver says of it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from dcf.analysis.counts import stage_effects
from dcf.analysis.inference.contrasts import Rules, estimate_of, inference_of, without_voting
from dcf.analysis.inference.sample import Sample, Weights
from dcf.analysis.results import (
    FRESH_ENVIRONMENTS,
    ConditionResult,
    ContrastResult,
    NoRoom,
    Rate,
    StageChain,
    Study,
    WithoutForfeits,
)
from dcf.analysis.run_findings import RunFindings
from dcf.analysis.spend import SPENDS, Prices, weighted_metrics
from dcf.protocol.schema import Contrast, Protocol
from dcf.stats.intervals import t_interval
from dcf.store.folder import Run
from dcf.store.manifest import Manifest
from dcf.tasks.machine.analysis.diagnostics import Examined, all_rates, diagnose, examine
from dcf.tasks.machine.analysis.episodes import graded, in_complete_blocks, solutions_of
from dcf.tasks.machine.baselines import MAX_DEPTH, baseline_scores, depth_of, rare_loss
from dcf.tasks.machine.environment import HARD_BENCHMARK, Environment
from dcf.tasks.machine.grading import REGRET_CLASSES, Episode
from dcf.tasks.machine.settings import MachineMaterials, MachineSetup, setup_of
from dcf.tasks.machine.solver import Solver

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


_OTHER_SCORE = {"score": "adjusted_score", "adjusted_score": "score"}
_GRADED = ("adjusted_score", "first_review_value", *REGRET_CLASSES)


class MachineFindings(RunFindings):
    def __init__(self, run: Run, prices: Prices) -> None:
        solutions, environment = solutions_of(run), setup_of(run.manifest.protocol).environment
        self._episodes = in_complete_blocks(graded(run), run.manifest)
        self._examined = [examine(episode, run) for episode in self._episodes]
        blocks = [] if environment else sorted({each.trajectory.block for each in self._episodes})
        solved = [solutions(block) for block in blocks or [1]]
        by_block = list(map(baseline_scores, solved))
        self._baselines = {name: fmean(scores[name] for scores in by_block) for name in by_block[0]}
        self._depths = _depths(solved)
        self._environment = environment.name if environment else FRESH_ENVIRONMENTS
        super().__init__(run, prices)

    def weights(self) -> list[float]:
        return [each.weight for each in self._episodes]

    def sampled(self) -> Sample:
        shape = (-1, self.run.manifest.units, len(self.protocol.conditions))
        weights = np.reshape(self.weights(), shape)
        cells = weighted_metrics(self.trajectories, weights, self.run)
        cells |= {
            m: np.reshape([e.contribution(m) for e in self._episodes], shape) for m in _GRADED
        }
        by_block = {metric: each.sum(axis=1) for metric, each in cells.items()}
        return Sample(tuple(self.protocol.conditions), by_block)

    def rare_loss(self) -> float:
        return rare_loss(self._baselines, self.run.manifest.units)

    def drawn(self) -> Sequence[Environment]:
        materials = self.run.manifest.materials
        assert isinstance(materials, MachineMaterials)
        return materials.environments[: self.blocks]

    def rates(self, condition: str | None = None) -> dict[str, Rate]:
        return all_rates(self._of(condition), self.run)

    def stages(self, condition: str) -> dict[str, StageChain]:
        own = (each.episode for each in self._of(condition))
        gains = (episode.gain(stage) for episode in own for stage in episode.trajectory.stages)
        return stage_effects(self.under(condition), self.run, gains)

    def outline(self) -> Study:
        solved = {
            "environment": self._environment,
            "baselines": self._baselines,
            "depths": self._depths,
        }
        return super().outline().model_copy(update=solved)

    def condition(self, name: str) -> ConditionResult:
        own, by_configuration = self._of(name), defaultdict(list)
        for each in own:
            by_configuration[each.episode.trajectory.configuration].append(each)
        diagnostics = diagnose(own, self.run)
        solved = {
            "score": diagnostics.score,
            "adjusted_score": diagnostics.adjusted_score,
            "diagnostics": diagnostics,
            "configurations": {
                k: diagnose(of, self.run, self._depths[k]) for k, of in by_configuration.items()
            },
        }
        return super().condition(name).model_copy(update=solved)

    def explained(self, result: ContrastResult, contrast: Contrast) -> ContrastResult:
        """With the other score, the regrets, and the figure without forfeits."""
        result = super().explained(result, contrast)
        if result.estimate is None:
            return result
        metric, weights, mixture = result.metric, result.weights, result.mixture
        if other := _OTHER_SCORE.get(metric):
            second = inference_of(self.sample, other, weights, mixture, self.rules)
            regrets = {n: estimate_of(self.sample, n, weights, mixture) for n in REGRET_CLASSES}
            result = result.model_copy(update={"other_score": second, "regret_difference": regrets})
        # Dropping units would undo the match in spend.
        if metric in ("score", *_GRADED) and not mixture:
            level = self.sample.rates.level
            rest = without_forfeits(self._episodes, self.run.manifest, metric, weights, level)
            result = result.model_copy(update={"without_forfeits": rest})
        return result

    def caveats(self, result: ContrastResult) -> Iterator[str]:
        yield from super().caveats(result)
        if result.metric not in SPENDS and result.intervals.calibrated:
            yield from forfeit_caveats(self._episodes, result.weights, self.blocks)
        if _is_about_tools(self.protocol, result):
            uses = [self.rates(name)["invocation"] for name in result.weights]
            used, offered = sum(each.count for each in uses), sum(each.of for each in uses)
            yield (
                "This is the effect of offering the tool, not of using it. "
                f"It was used in {used} of {offered} episodes that offered it."
            )

    def no_room(self, weights: Weights) -> NoRoom | None:
        scores = {n: fmean(self.sample.of("adjusted_score", n)) for n in self.sample.conditions}
        room = MachineRoom(scores, self._baselines, self.rules, setup_of(self.protocol))
        return room.check(weights)

    def task_warnings(
        self, contrasts: Sequence[ContrastResult], no_room: NoRoom | None
    ) -> Iterator[str]:
        plays: dict[int, list[object]] = defaultdict(list)
        for trajectory in (each.trajectory for each in self._episodes):
            plays[trajectory.block].append([step.decision for step in trajectory.steps])
        blocks = list(plays.values())
        if len(blocks) > 1 and all(block == blocks[0] for block in blocks):
            cause = (
                "Play at the ceiling has little reason to vary."
                if no_room and no_room.kind == "ceiling"
                else "The model may be deterministic, or a cache may be answering for it."
            )
            yield (
                "All blocks are identical, so together they hold no more evidence than one. "
                f"{cause}"
            )

    def _of(self, condition: str | None) -> list[Examined]:
        return [e for e in self._examined if condition in (None, e.episode.trajectory.condition)]


def _depths(blocks: Sequence[Mapping[str, Solver]]) -> dict[str, int | None]:
    """Each configuration's depth, where every block's environment gives it the same."""
    first, *others = blocks
    depths = {name: depth_of(solver) for name, solver in first.items()}
    return {
        name: depth if all(depth_of(block[name]) == depth for block in others) else None
        for name, depth in depths.items()
    }


def _is_about_tools(protocol: Protocol, contrast: ContrastResult) -> bool:
    """False where the contrast only averages over tools, giving each set the same weights."""
    by_tools: dict[tuple[str, ...], dict[str, float]] = defaultdict(dict)
    for name, weight in contrast.weights.items():
        condition = protocol.conditions[name]
        by_tools[condition.tools][condition.model_dump_json(exclude={"tools"})] = weight
    first, *others = by_tools.values()
    return any(weights != first for weights in others)
