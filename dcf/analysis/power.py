"""Power for a user's question, from a pilot or from a standard deviation."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pydantic import computed_field

from dcf.analysis.inference.derived import with_metric
from dcf.analysis.inference.equal_spend import contenders
from dcf.analysis.inference.sample import Sample
from dcf.analysis.inference.uncertainty import uncertainty_of, worst_case
from dcf.analysis.results import ContrastResult, Inference, Interval, Study
from dcf.analysis.study import Findings, study_of
from dcf.analysis.task_analysis import analysis_class
from dcf.analysis.units import Units
from dcf.errors import InputError
from dcf.files.spec import Frozen
from dcf.notices import Notice
from dcf.options import Scope
from dcf.protocol.metrics import COSTS, PREFERENCE, SCORES, SPENDS
from dcf.protocol.schema import MAX_BLOCKS, Contrast
from dcf.run.looks import FEWEST_IN_A_GROUP
from dcf.run.planning.rehearsal import forecasts
from dcf.stats.intervals import WorstCase
from dcf.stats.power import Design, Goal, Runs
from dcf.stats.resampling import varies
from dcf.store.manifest import Manifest

MOST_ITEMS = 100_000


@dataclass(frozen=True)
class ItemShape:
    """How a sample of items is made up."""

    passes: int
    noise: float | None = None
    """The contrast's variance between passes of one item, if the pilot shows it."""
    cluster_size: float | None = None

    @property
    def replicate(self) -> str:
        return "cluster" if self.cluster_size else "item"


@dataclass(frozen=True)
class Basis:
    """What a plan rests on: a pilot, or a given standard deviation."""

    description: str
    designs: Mapping[str, Design]
    """The design for each metric."""
    calls: float | None
    usd: float | None
    """The calls and dollars of a block, or of one pass over one item, under every condition."""
    items: ItemShape | None = None
    """The make-up of the items, or None where the sample is blocks."""
    simulated: bool = False
    at_equal: str | None = None
    notices: tuple[Notice, ...] = ()
    looks: int = 1
    """The looks of the pilot or the protocol."""
    scope: Scope | None = None


@dataclass(frozen=True)
class PowerQuestion:
    """The flags of `dcf power`, by the same names."""

    effect: float | None
    power: float
    blocks: int | None
    """A budget in blocks. On items, where a block is a pass, the passes to plan for."""
    items: int | None
    max_calls: int | None
    max_cost: float | None
    cost_per_block: float | None
    looks: int | None = None


class Need(Frozen):
    """The sample that one goal needs."""

    metric: str
    goal: Goal
    effect: float
    blocks: int | None
    """The blocks that are needed, or None where that is more than their limit."""
    power: float | None
    blocks_if_sd_is_exact: int | None
    calls: int | None
    usd: float | None
    items: int | None = None
    clusters: int | None = None
    passes: int | None = None
    """The size of a sample of items, where a block is a pass. `items` is None past their limit."""
    expected_share: float | None = None
    expected_calls: int | None = None
    expected_usd: float | None = None
    """What a study with looks plays on average. The figures above are the largest."""


class Reach(Frozen):
    """What a budget can show."""

    metric: str
    blocks: int
    smallest_effect: float
    chance_of_equivalence: float | None
    items: int | None = None
    passes: int | None = None


class PowerPlan(Frozen):
    basis: str
    simulated: bool
    power: float
    margin: float | None
    sd: dict[str, float]
    pilot_blocks: int | None
    needs: tuple[Need, ...]
    reaches: tuple[Reach, ...]
    at_equal: str | None = None
    replicate: str = "block"
    """What the sd is of: a block, an item or a cluster."""
    pilot_replicates: int | None = None
    looks: int = 1
    scope: Scope | None = None
    family: int = 1
    notices: tuple[Notice, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(notice.text for notice in self.notices)


def basis_of_pilot(findings: Findings, name: str | None, margin: float | None) -> Basis:
    """The basis in a pilot's primary contrast, or in the contrast or expression `name`."""
    study = study_of(findings)
    contrast = next((each for each in study.contrasts if not name or each.name == name), None)
    if name and not contrast:
        contrast = study_of(findings, [name]).contrasts[-1]
    items, count = findings.sample.items, len(contrast.differences) if contrast else 0
    if contrast and not count:
        raise InputError(f"The pilot gives no sd for {contrast.name}. {contrast.statement}")
    if items and count < 2:
        raise InputError("A pilot needs a contrast with a result on two items or more.")
    if not contrast or (not items and study.blocks < 2):
        raise InputError(
            "A pilot needs two conditions and at least two complete blocks. Or give --sd."
        )
    if not (items or study.margin or margin or contrast.metric not in SCORES):
        source = "The protocol" if study.protocol else "A file"
        raise InputError(f"{source} states no equivalence margin. Give one with --margin.")
    margin = margin or contrast.effective_margin
    measured = Contrast(name="", weights=contrast.weights, metric=contrast.metric)
    sample = with_metric(findings.sample, measured)
    shape = _shape(findings, study, contrast) if items else None
    designs = {
        each.metric: _of_pilot(sample, study, contrast, each, margin)
        for each in (contrast, contrast.other_score)
        if each and (items or varies(np.array(each.differences)))
    }
    if not any(design.sd for design in designs.values()):
        advice = contrast.no_room.statement if contrast.no_room else "Give --sd."
        raise InputError(
            f"The pilot's {findings.sample.replicate}s do not vary, so they give no sd. {advice}"
        )
    return Basis(
        f"{contrast.name}, in the pilot {study.source}",
        designs,
        calls=_for_a_unit(study.as_if_paid.calls, study) if study.as_if_paid else None,
        usd=_unit_price(study),
        items=shape,
        simulated=study.simulated,
        at_equal=contrast.at_equal,
        notices=tuple(_pilot_warnings(study, contrast)),
        scope=study.scope,
        looks=study.looks.planned if study.looks else 1,
    )


def _pilot_warnings(study: Study, contrast: ContrastResult) -> Iterator[Notice]:
    if contrast.no_room:
        yield contrast.no_room.notice
    if study.looks and study.looks.ended_early:
        text = "The pilot ended early, so do not take its estimate for the --effect."
        yield Notice("pilot-ended-early", "warning", text)
    if contrast.runs and not any(each.code == "runs-differ" for each in contrast.notices):
        text = (
            "The pilot's whole runs do not clearly differ, so the plan assumes that none do. The "
            "verdict must still allow for it, so two or three runs can need more items than one."
        )
        yield Notice("plan-ignores-runs", "warning", text)
    if study.uncounted_models and not study.spent:
        text = "An export leaves out its uncounted models, and so does this plan's cost."
        yield Notice("plan-lacks-uncounted", "warning", text)


def basis_of_sd(
    sd: float, size: int | None, manifest: Manifest, margin: float | None, scope: Scope | None
) -> Basis:
    """The basis in a given standard deviation, which came from `size` replicates."""
    protocol = manifest.protocol
    scale, primary = analysis_class(protocol).scale(manifest), next(iter(protocol.contrasts), None)
    if scale.is_clustered:
        raise InputError("With clusters, power needs a pilot run in place of --sd.")
    metric: str = primary.metric if primary else "score"
    if metric == "net_score" or metric not in (*SCORES, PREFERENCE):
        what = "spend" if metric in (*SPENDS, "net_score") else "and the range"
        raise InputError(
            f"A verdict on {metric} depends on the mean {what}, so give a pilot in place of --sd."
        )
    weights = list(map(abs, primary.weights.values())) if primary else [1, 1]
    worst = WorstCase(loss=(scale.rare_loss or 0) * max(weights))
    design = Design(
        sd=sd,
        worst=worst,
        best=_reach_of(worst, sd),
        margin=margin or (primary and primary.margin) or protocol.margin,
        pilot_size=size,
        family=1 if primary else max(1, len(protocol.conditions) - 1),
        rivals=max(1, len(primary.against)) if primary else 1,
    )
    description = f"a given standard deviation, on {protocol.name} {scale.assumption}".strip()
    calls = forecasts(manifest)["typical"].calls / protocol.blocks
    if not scale.item_range:
        return Basis(description, {"given": design}, calls=calls, usd=None, looks=protocol.looks)
    scope = scope or protocol.scope
    low, high = (0, 1) if metric == PREFERENCE else scale.item_range
    reach = (high - low) * (1 if primary and primary.at_equal else sum(weights) / 2)
    worst = WorstCase((-reach, reach), chances=protocol.blocks if scope == "these" else 1)
    return Basis(
        description,
        {metric: replace(design, worst=worst, best=reach)},
        calls=calls / manifest.units,
        usd=None,
        items=ItemShape(protocol.blocks),
        looks=protocol.looks,
        scope=scope,
    )


def _of_pilot(
    sample: Sample, study: Study, contrast: ContrastResult, shown: Inference, margin: float | None
) -> Design:
    values, worst, items = np.array(shown.differences), shown.worst, sample.items
    best = _reach_of(worst, values.std()) * (-1 if shown.lower_is_better else 1)
    extremes_at = None
    if shown.metric in COSTS:
        baseline = sum(
            w * sample.of(shown.metric, n).mean() for n, w in contrast.weights.items() if w < 0
        )
        best, extremes_at = baseline, partial(_spend_extremes, sample, contrast)
    variance, step, runs = values.var(ddof=1), 0.0, None
    rivals = 1
    if mixture := contrast.mixture:
        each = contenders(sample, shown.metric, mixture)
        variance = max(rival.var(ddof=1) for rival in each)
        rivals = min(len(each), len(mixture.spends) - 1)
    if items and sample.measure(shown.metric).range and worst.extremes:
        reach = (worst.extremes[1] - worst.extremes[0]) / 2
        # Half an imagined item, or a pilot in which nothing differed would promise too much.
        variance += reach**2 / (2 * len(values) * (study.blocks or 1))
        if shown.units is Units.PERCENT and np.isin(values, (-reach, 0, reach)).all():
            step = reach
    if spread := uncertainty_of(sample, shown.metric, contrast.weights).runs:
        shift = spread.variances.sum() - spread.noise if spread.differ else 0
        runs = Runs(spread.counts, spread.noise * len(values), shift)
    return Design(
        sd=math.sqrt(variance),
        worst=worst,
        margin=margin,
        best=best,
        extremes_at=extremes_at,
        pilot_size=len(values),
        pilot=tuple(values),
        step=step,
        family=contrast.family,
        rivals=rivals,
        runs=runs,
    )


def _reach_of(worst: WorstCase, sd: float) -> float:
    """The size of the largest effect that is worth planning for."""
    return worst.extremes[1] if worst.extremes else 1000 * (sd + worst.loss)


def _spend_extremes(sample: Sample, contrast: ContrastResult, effect: float) -> Interval | None:
    """The worst case's extremes, if the added conditions spent what gives that effect."""
    rows, metric, weights = sample.rows, contrast.metric, contrast.weights
    added = np.array([weights.get(name, 0) > 0 for name in rows.conditions])
    more = (effect - (contrast.estimate or 0)) / sum(w for w in weights.values() if w > 0)
    # The pilot's means are raised by a standard error, since the study's may be higher.
    spent = rows.metrics[metric]
    doubt = spent.std(axis=0, ddof=1) / math.sqrt(len(spent))
    moved = replace(rows, metrics={metric: spent + doubt + more * added})
    return worst_case(moved, metric, weights).extremes


def _shape(findings: Findings, study: Study, contrast: ContrastResult) -> ItemShape:
    passes = study.blocks or 1
    if study.items and study.clusters:
        return ItemShape(passes, cluster_size=study.items / study.clusters)
    is_plain = contrast.metric == "score" and not contrast.at_equal
    sample = findings.sample
    if not (is_plain and passes > 1 and "score" in sample.cells):
        return ItemShape(passes)
    differences = (sample.cells["score"] @ sample.vector(contrast.weights)).T
    if differences.shape[1] < 2 or np.isnan(differences).any():
        return ItemShape(passes)
    return ItemShape(passes, noise=float(differences.var(axis=1, ddof=1).mean()))


def _for_a_unit(total: float, study: Study) -> float:
    """The part of a run's total that falls to a block, or to one pass over one item."""
    played = study.trajectories + study.left_out
    if study.items:
        return total / (played / len(study.conditions))
    return total * (study.trajectories / played / study.blocks)


def _unit_price(study: Study) -> float | None:
    if study.as_if_paid:
        return None if study.as_if_paid.usd is None else _for_a_unit(study.as_if_paid.usd, study)
    # A file holds the mean for an episode, which does not tell what a whole block costs.
    means = [condition.spend.get("usd") for condition in study.conditions.values()]
    return sum(mean.estimate for mean in means if mean) if study.items and all(means) else None


def plan_power(basis: Basis, asked: PowerQuestion) -> PowerPlan:
    shape, first = basis.items, next(iter(basis.designs.values()))
    if shape and asked.cost_per_block is not None:
        raise InputError("On items the cost is the pilot's. Give --price, or --cost-column.")
    if not shape and (asked.items or asked.blocks == 1):
        raise InputError("This study's sample is its blocks. Give --blocks, of 2 or more.")
    if asked.cost_per_block is not None:
        basis = replace(basis, usd=asked.cost_per_block)
    if (looks := asked.looks or basis.looks) > 1:
        fewest = looks * FEWEST_IN_A_GROUP
        designs = {m: replace(d, looks=looks, fewest=fewest) for m, d in basis.designs.items()}
        basis = replace(basis, designs=designs)
    tried = _passes_to_try(shape, asked.blocks, first)
    budget = _budget(basis, asked, tried[0])
    _check_effect(basis, asked.effect, budget)
    effects: dict[Goal, float | None] = {
        "detect": asked.effect or (first.margin and math.copysign(first.margin, first.best)),
        "equivalence": 0.0 if first.margin else None,
    }
    needs = [
        _need(basis, metric, goal, effect, asked.power, passes)
        for goal, effect in effects.items()
        if effect is not None
        for metric in basis.designs
        for passes in tried
    ]
    reaches = []
    if budget is not None:
        reaches = [_reach(basis, metric, budget, asked.power, tried[0]) for metric in basis.designs]
    return PowerPlan(
        basis=basis.description,
        simulated=basis.simulated,
        power=asked.power,
        margin=first.margin,
        sd={metric: design.sd for metric, design in basis.designs.items()},
        pilot_blocks=shape.passes if shape and first.pilot_size else first.pilot_size,
        needs=tuple(needs),
        reaches=tuple(reaches),
        at_equal=basis.at_equal,
        replicate=shape.replicate if shape else "block",
        looks=looks,
        scope=basis.scope,
        family=first.family,
        pilot_replicates=first.pilot_size,
        notices=basis.notices,
    )


def _passes_to_try(shape: ItemShape | None, asked: int | None, design: Design) -> list[int]:
    """The numbers of passes to plan for, with the pilot's own first. A block is played once."""
    if not shape:
        return [1]
    if asked or shape.noise is None:
        return [asked or shape.passes]
    # One run would hide the differences between runs that the pilot has shown.
    usual = {2, 4, 8} if design.runs and design.runs.shift else {1, 2, 4, 8}
    return [shape.passes, *sorted(usual - {shape.passes})]


def _budget(basis: Basis, asked: PowerQuestion, passes: int) -> int | None:
    """The most blocks or items that every limit allows."""
    given = asked.items if basis.items else asked.blocks
    most = MOST_ITEMS if basis.items else MAX_BLOCKS
    counts = [given] if given else []
    for flag, limit, each in (
        ("--max-calls", asked.max_calls, basis.calls),
        ("--max-cost", asked.max_cost, basis.usd),
    ):
        if limit is None:
            continue
        if not each:
            whose = "an item's" if basis.items else "a block's"
            cure = "--items" if basis.items else "--cost-per-block, or --blocks"
            raise InputError(f"{flag} needs {whose} cost, which is unknown or 0. Give {cure}.")
        counts.append(math.floor(min(most, limit / each / passes + 1e-9)))
    if not basis.items and min(counts, default=2) < 2:
        raise InputError("That budget does not buy two blocks, the fewest that give an interval.")
    return min(counts, default=None)


def _check_effect(basis: Basis, effect: float | None, budget: int | None) -> None:
    metric, design = next(iter(basis.designs.items()))
    if effect is None and design.margin is None:
        if metric in COSTS and not basis.items:
            raise InputError(
                "A spend has no margin to plan for. Give --effect, in tokens or dollars an episode."
            )
        if budget is None:
            raise InputError(
                "There is no margin to plan for. Give --effect, in the contrast's own units: in a "
                "pass/fail score, 0.05 is five percentage points."
            )
    if metric in COSTS and (effect or 0) < design.best:
        raise InputError("--effect is a saving of more than the whole spend.")
    extremes = None if metric in (*COSTS, *SCORES[1:]) else design.worst.extremes
    if extremes and max(abs(effect or 0), design.margin or 0) >= extremes[1]:
        raise InputError(
            "--effect and --margin must be less than the score's range. They are in its own "
            "units: 0.05 is five percentage points."
        )


def _design(basis: Basis, metric: str, passes: int) -> Design:
    design, shape = basis.designs[metric], basis.items
    if not shape or passes == shape.passes:
        return design
    if shape.noise is None:
        raise InputError(
            f"To plan for {passes} passes takes a pilot with two or more, no clusters, and a plain "
            "contrast in score. Leave out --passes, or --blocks."
        )
    are_evidence = basis.scope == "these" and design.worst.chances > 1
    return design.with_passes(passes, shape.passes, shape.noise, are_evidence)


def _need(basis: Basis, metric: str, goal: Goal, effect: float, power: float, passes: int) -> Need:
    design, shape = _design(basis, metric, passes), basis.items
    cluster_size = shape and shape.cluster_size
    count = design.size_for(goal, effect, power, MOST_ITEMS if shape else MAX_BLOCKS)
    units = count and math.ceil(count * (cluster_size or 1))
    exact = count
    if design.pilot_size and not shape:
        exact = replace(design, pilot_size=None).size_for(goal, effect, power, MAX_BLOCKS)
    calls = units * passes * basis.calls if units and basis.calls else None
    usd = units * passes * basis.usd if units and basis.usd is not None else None
    share = design.share_played(goal, effect, count) if count and design.looks > 1 else None
    return Need(
        metric=metric,
        goal=goal,
        effect=effect,
        blocks=passes if shape else count,
        power=design.power(goal, effect, count) if count else None,
        blocks_if_sd_is_exact=None if shape else exact,
        calls=math.ceil(calls) if calls else None,
        usd=usd,
        expected_share=share,
        expected_calls=math.ceil(share * calls) if share and calls else None,
        expected_usd=share * usd if share and usd is not None else None,
        items=units if shape else None,
        clusters=count if cluster_size else None,
        passes=passes if shape else None,
    )


def _reach(basis: Basis, metric: str, units: int, power: float, passes: int) -> Reach:
    design, shape = _design(basis, metric, passes), basis.items
    count = int(units / ((shape and shape.cluster_size) or 1))
    if design.looks > 1 and count < design.fewest:
        raise InputError(
            f"That budget is too small for {design.looks} looks. Raise it, or give --looks 1."
        )
    if count < 2 or (effect := design.smallest_effect(count, power)) is None:
        noun = "items" if shape else "blocks"
        raise InputError(f"{units} {noun} are too few to detect any effect. Raise the budget.")
    return Reach(
        metric=metric,
        blocks=passes if shape else count,
        smallest_effect=effect,
        chance_of_equivalence=design.power("equivalence", 0, count) if design.margin else None,
        items=units if shape else None,
        passes=passes if shape else None,
    )
