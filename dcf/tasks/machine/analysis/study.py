"""A run on the machine: its sample, and what the solver says of it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

import numpy as np

from dcf.analysis.calls import stage_effects
from dcf.analysis.inference.contrasts import criteria_of, estimate_of, inference_of, without_voting
from dcf.analysis.inference.sample import Sample, Weights
from dcf.analysis.inference.uncertainty import uncertainty_of
from dcf.analysis.results import FRESH_ENVIRONMENTS, ContrastResult, NoRoom, Rate, WithoutForfeits
from dcf.analysis.spend import Prices, weighted_metrics
from dcf.analysis.task_analysis import (
    ConditionFields,
    ContrastFields,
    Export,
    Scale,
    StudyFields,
    TableName,
    TaskAnalysis,
)
from dcf.notices import Notice
from dcf.options import Scope
from dcf.protocol.schema import Contrast, Protocol
from dcf.stats.intervals import Values, effective_count
from dcf.store.folder import Run
from dcf.store.manifest import Manifest
from dcf.tasks.machine.analysis.diagnostics import Examined, all_rates, diagnose, examine
from dcf.tasks.machine.analysis.episodes import in_complete_blocks, machine_export
from dcf.tasks.machine.environment import HARD_BENCHMARK, Environment
from dcf.tasks.machine.grading import REGRET_CLASSES, Episode
from dcf.tasks.machine.settings import MachineMaterials, setup_of
from dcf.tasks.machine.solver import Solver, baseline_scores, depth_of, rare_loss, solve
from dcf.tasks.machine.task import machine_of

_ROUNDING = 1e-9
_OTHER_SCORE = {"score": "adjusted_score", "adjusted_score": "score"}
_GRADED = ("adjusted_score", "first_review_value", *REGRET_CLASSES)


class MachineAnalysis(TaskAnalysis):
    def __init__(self, run: Run, prices: Prices, scope: Scope | None) -> None:
        environment = setup_of(run.manifest.protocol).environment
        self._episodes = in_complete_blocks(run)
        self.trajectories = [each.trajectory for each in self._episodes]
        self._examined = [examine(episode, run) for episode in self._episodes]
        solved = _solvers(self._episodes, run.manifest)
        by_block = list(map(baseline_scores, solved))
        self._baselines = {name: fmean(scores[name] for scores in by_block) for name in by_block[0]}
        self._depths = _depths(solved)
        self._environment = environment.name if environment else FRESH_ENVIRONMENTS
        super().__init__(run, prices, scope)

    @staticmethod
    def scale(manifest: Manifest) -> Scale:
        baselines = baseline_scores(solve(machine_of(manifest).environment(1)))
        return Scale(rare_loss(baselines, manifest.units), assumption="with one test an episode")

    @staticmethod
    def export(run: Run, table: TableName) -> Export:
        return machine_export(run, table)

    def weights(self) -> list[float]:
        return [each.weight for each in self._episodes]

    def sampled(self) -> Sample:
        cells = weighted_metrics(self.trajectories, self.shaped(self.weights()), self.run)
        cells |= {metric: self._contributions(metric) for metric in _GRADED}
        by_block = {metric: each.sum(axis=1) for metric, each in cells.items()}
        conditions, units = tuple(self.protocol.conditions), self.run.manifest.units
        in_a_block = [1 / effective_count(each) for each in self.shaped(self.weights())[:, :, 0]]
        return Sample(
            conditions,
            by_block,
            scope=None,
            episodes=dict.fromkeys(conditions, 1 / fmean(in_a_block or [1])),
            rare_loss=rare_loss(self._baselines, units),
        )

    def drawn(self) -> Sequence[Environment]:
        materials = self.run.manifest.materials
        assert isinstance(materials, MachineMaterials)
        return materials.environments[: self.blocks]

    def rates(self) -> dict[str, Rate]:
        return all_rates(self._examined, self.run)

    def study_fields(self) -> StudyFields:
        return StudyFields(
            environment=self._environment, baselines=self._baselines, depths=self._depths
        )

    def condition_fields(self, name: str) -> ConditionFields:
        own, by_configuration = self._examined_under(name), defaultdict(list)
        for each in own:
            by_configuration[each.episode.trajectory.configuration].append(each)
        gains = (e.episode.gain(stage) for e in own for stage in e.episode.trajectory.stages)
        diagnostics = diagnose(own, self.run)
        return ConditionFields(
            score=diagnostics.score,
            adjusted_score=diagnostics.adjusted_score,
            stages=stage_effects(self.under(name), gains, self.run),
            diagnostics=diagnostics,
            configurations={
                configuration: diagnose(examined, self.run, self._depths[configuration])
                for configuration, examined in by_configuration.items()
            },
        )

    def contrast_fields(self, result: ContrastResult) -> ContrastFields:
        fields = ContrastFields()
        if result.estimate is None:
            return fields
        metric, weights, mixture = result.metric, result.weights, result.mixture
        if other := _OTHER_SCORE.get(metric):
            twin = Contrast(name="", weights=weights, metric=other, margin=result.margin)
            criteria = criteria_of(self.sample, twin, mixture, self.rules, result.family)
            fields["other_score"] = inference_of(self.sample, other, weights, mixture, criteria)
            regrets = {n: estimate_of(self.sample, n, weights, mixture) for n in REGRET_CLASSES}
            fields["regret_difference"] = {name: each for name, each in regrets.items() if each}
        # Dropping units would undo the match in spend.
        if metric in ("score", *_GRADED) and not mixture:
            fields["without_forfeits"] = self._without_forfeits(metric, weights)
        return fields

    def task_caveats(self, result: ContrastResult) -> Iterator[Notice]:
        if _is_about_tools(self.protocol, result):
            examined = [each for name in result.weights for each in self._examined_under(name)]
            uses = all_rates(examined, self.run)["invocation"]
            text = (
                "This is the effect of offering the tool, not of using it. "
                f"It was used in {uses.count} of {uses.of} episodes that offered it."
            )
            yield Notice("tool-offered", "caveat", text)

    def task_warnings(
        self, contrasts: Sequence[ContrastResult], no_room: NoRoom | None
    ) -> list[Notice]:
        plays: dict[int, list[object]] = defaultdict(list)
        for trajectory in (each.trajectory for each in self._episodes):
            plays[trajectory.block].append([step.decision for step in trajectory.steps])
        blocks = list(plays.values())
        if len(blocks) < 2 or any(block != blocks[0] for block in blocks):
            return []
        cause = "The model may be deterministic, or a cache may be answering for it."
        if no_room and no_room.kind == "ceiling":
            cause = "Play at the ceiling has little reason to vary."
        text = f"All blocks are identical, so together they hold no more evidence than one. {cause}"
        return [Notice("identical-blocks", "warning", text)]

    def no_room(self, weights: Weights) -> NoRoom | None:
        # Adjusted scores are free of luck, which could hide a loss or feign one.
        scores = {n: fmean(self.sample.of("adjusted_score", n)) for n in self.sample.conditions}
        return self._ceiling(weights, scores) or self._floor(scores)

    def _ceiling(self, weights: Weights, scores: Mapping[str, float]) -> NoRoom | None:
        controls, margin = self._controls(weights), self.rules.margin
        if margin is None or not controls:
            return None
        mean = np.average([scores[name] for name in controls], weights=list(controls.values()))
        loss = self._baselines["optimal"] - mean
        if loss >= margin - _ROUNDING:
            return None
        who = " and ".join(controls) + (" lose on average" if len(controls) > 1 else " loses")
        generator = setup_of(self.protocol).generator
        harder = f"the machines of {HARD_BENCHMARK}, with `--set environment={HARD_BENCHMARK}`"
        if generator and generator.search_lead:
            harder = "a weaker model"
        return NoRoom(
            kind="ceiling",
            statement=f"At the ceiling: {who} {max(0.0, loss):.2f} points against optimal play, "
            f"which leaves no room to gain the margin of {margin:g}. Try {harder}.",
        )

    def _controls(self, weights: Weights) -> Weights:
        if len(self.sample.conditions) == 1:
            return weights
        controls: dict[str, float] = defaultdict(float)
        subtracted = {name: weight for name, weight in weights.items() if weight < 0}
        for name, weight in (subtracted or weights).items():
            if plain := without_voting(name, self.rules.resamplers):
                controls[plain] += weight
        return controls

    def _floor(self, scores: Mapping[str, float]) -> NoRoom | None:
        never = self._baselines["never-test"]
        if max(scores.values()) >= never - _ROUNDING * max(1.0, abs(never)):
            return None
        is_easiest = self._environment == "pressure-rig"
        easier = "" if is_easiest else ", or `--set environment=pressure-rig`"
        return NoRoom(
            kind="floor",
            statement="At the floor: every condition's adjusted score is below the "
            f"{never:.2f} of never testing. Try a stronger model{easier}.",
        )

    def _examined_under(self, condition: str) -> list[Examined]:
        return [each for each in self._examined if each.episode.trajectory.condition == condition]

    def shaped(self, values: Sequence[float]) -> Values:
        return np.reshape(values, (-1, self.run.manifest.units, len(self.protocol.conditions)))

    def _contributions(self, metric: str) -> Values:
        return self.shaped([each.contribution(metric) for each in self._episodes])

    def _without_forfeits(self, metric: str, weights: Weights) -> WithoutForfeits | None:
        """The contrast in the units with no forfeit."""
        forfeits = [
            e.trajectory.forfeit and e.trajectory.condition in weights for e in self._episodes
        ]
        kept = self.shaped(forfeits).sum(axis=2) == 0
        if kept.all() or not kept.any():
            return None
        shares = self.shaped(self.weights())[:, :, 0] * kept
        # The adjusted score rests on every world being played, so it has no such version.
        cells = self._contributions("score" if metric == "adjusted_score" else metric)
        by_unit = cells @ np.array([weights.get(name, 0.0) for name in self.protocol.conditions])
        left = kept.any(axis=1)
        differences = (by_unit * kept).sum(axis=1)[left] / shares.sum(axis=1)[left]
        found = uncertainty_of(self.sample, metric, weights, differences)
        return WithoutForfeits(
            **dict(found.estimate(self.sample.alpha)), units_dropped=int((~kept).sum())
        )


def _solvers(episodes: Sequence[Episode], manifest: Manifest) -> list[dict[str, Solver]]:
    """Each configuration's solver, for each environment that was played, or else for the first."""
    task = machine_of(manifest)
    by_block: dict[int, dict[str, Solver]] = defaultdict(dict)
    for each in episodes:
        block = each.trajectory.block if task.setup.generator else 1
        by_block[block][each.trajectory.configuration] = each.solver
    return list(by_block.values()) or [solve(task.environment(1))]


def _depths(blocks: Sequence[Mapping[str, Solver]]) -> dict[str, int | None]:
    """Each configuration's depth, where every block's environment gives it the same."""
    first, *others = blocks
    depths = {name: depth_of(solver) for name, solver in first.items()}
    return {
        name: depth if all(depth_of(block[name]) == depth for block in others) else None
        for name, depth in depths.items()
    }


def _is_about_tools(protocol: Protocol, contrast: ContrastResult) -> bool:
    """Whether a contrast compares tools, and does not only average over them."""
    by_tools: dict[tuple[str, ...], dict[str, float]] = defaultdict(dict)
    for name, weight in contrast.weights.items():
        condition = protocol.conditions[name]
        by_tools[condition.tools][condition.model_dump_json(exclude={"tools"})] = weight
    first, *others = by_tools.values()
    return any(weights != first for weights in others)
