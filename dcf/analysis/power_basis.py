"""What a plan for power rests on: a pilot, or a standard deviation and a protocol."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dcf.analysis.contrasts import weighted_loss
from dcf.analysis.kind import analysed_kind
from dcf.analysis.results import ContrastResult, Study
from dcf.analysis.sample import Items
from dcf.analysis.spend import SPENDS
from dcf.analysis.study import Findings, study_of
from dcf.errors import InputError
from dcf.run.forecast import forecasts
from dcf.stats.intervals import varies
from dcf.stats.power import Design, PaddedDesign
from dcf.store.manifest import Manifest


@dataclass(frozen=True)
class ItemShape:
    """How a sample of items is made up."""

    passes: int
    noise: float | None = None
    """The contrast's variance between passes of one item, if the pilot shows it."""
    cluster_size: float | None = None


@dataclass(frozen=True)
class Basis:
    description: str
    designs: Mapping[str, Design]
    """By metric."""
    calls: float | None
    usd: float | None
    """Both are for a block, or for one pass over one item, under every condition."""
    items: ItemShape | None = None
    """None where the sample is blocks."""
    simulated: bool = False
    at_equal: str | None = None
    warnings: tuple[str, ...] = ()
    looks: int = 1
    """Those of the pilot or the protocol."""


def basis_of_pilot(findings: Findings, name: str | None, margin: float | None) -> Basis:
    """`name` is that of a contrast, or an expression. By default the primary one is planned for."""
    study = study_of(findings)
    contrast = next((each for each in study.contrasts if not name or each.name == name), None)
    if name and not contrast:
        contrast = study_of(findings, [name]).contrasts[-1]
    items, count = findings.sample.items, len(contrast.differences) if contrast else 0
    if items and count < 2:
        raise InputError("A pilot needs a contrast with a result on two items or more.")
    if not contrast or (not items and study.blocks < 2):
        raise InputError(
            "A pilot needs two conditions and at least two complete blocks. Or give --sd."
        )
    if not items and study.margin is None and margin is None:
        source = "The protocol" if study.protocol else "A file"
        raise InputError(f"{source} states no equivalence margin. Give one with --margin.")
    if not count:
        raise InputError(f"The pilot gives no sd for {contrast.name}. {contrast.statement}")
    margin, shape = _margin(contrast.metric, margin, study.margin), None
    if items:
        shape = _shape(findings, study, contrast)
        designs = _over_items(items, contrast, margin, shape.passes)
    else:
        designs = _over_blocks(study, contrast, margin)
    warnings = [contrast.no_room.statement] if contrast.no_room else []
    if study.looks and study.looks.ended_early:
        warnings.append("The pilot ended early, so do not take its estimate for the --effect.")
    if contrast.runs:
        warnings.append("This plan assumes that whole runs do not differ. If they do, add runs.")
    if study.uncounted_models and not study.spent:
        warnings.append("An export leaves out its uncounted models, and so does this plan's cost.")
    return Basis(
        f"{contrast.name}, in the pilot {study.source}",
        designs,
        calls=_for_a_unit(study.as_if_paid.calls, study) if study.as_if_paid else None,
        usd=_unit_price(study),
        items=shape,
        simulated=study.simulated,
        at_equal=contrast.at_equal,
        warnings=tuple(warnings),
        looks=study.looks.planned if study.looks else 1,
    )


def basis_of_sd(sd: float, size: int | None, manifest: Manifest, margin: float | None) -> Basis:
    """`size` is how many replicates the sd came from."""
    protocol = manifest.protocol
    scale, primary = analysed_kind(protocol).scale(manifest), next(iter(protocol.contrasts), None)
    if scale.is_clustered:
        raise InputError("With clusters, power needs a pilot run in place of --sd.")
    metric: str = primary.metric if primary else "score"
    is_spend, calls = metric in SPENDS, forecasts(manifest)["typical"].calls / protocol.blocks
    description = f"a given standard deviation, on {protocol.name} {scale.assumption}".strip()
    if scale.item_range:
        low, high = scale.item_range
        scored = PaddedDesign(sd, size, margin or protocol.margin, reach=high - low)
        designs = {metric: PaddedDesign(sd, size, None) if is_spend else scored}
        shape = ItemShape(protocol.blocks)
        return Basis(
            description, designs, calls / manifest.units, None, shape, looks=protocol.looks
        )
    loss = weighted_loss(scale.rare_loss, primary.weights) if primary else scale.rare_loss
    design = Design(sd, size, _margin(metric, margin, protocol.margin), loss)
    name = metric if is_spend else "given"
    return Basis(description, {name: design}, calls, None, looks=protocol.looks)


def _margin(metric: str, given: float | None, own: float | None) -> float | None:
    if metric in SPENDS and given:
        raise InputError("A spend takes no margin. Give --effect in place of --margin.")
    return None if metric in SPENDS else given or own


def _over_blocks(study: Study, contrast: ContrastResult, margin: float | None) -> dict[str, Design]:
    loss = weighted_loss(study.rare_loss, contrast.weights)
    designs = {
        each.metric: Design(float(np.std(each.differences, ddof=1)), study.blocks, margin, loss)
        for each in (contrast, contrast.other_score)
        if each and varies(np.array(each.differences))
    }
    if not designs:
        advice = contrast.no_room.statement if contrast.no_room else "Give --sd."
        raise InputError(f"The pilot's blocks do not vary, so they give no sd. {advice}")
    return designs


def _over_items(
    items: Items, contrast: ContrastResult, margin: float | None, passes: int
) -> dict[str, Design]:
    low, high = (contrast.metric not in SPENDS and items.score_range) or (0, 0)
    reach = (high - low) * sum(map(abs, contrast.weights.values())) / 2
    count = len(contrast.differences)
    # Half an imagined item, so that a pilot in which nothing differed does not promise too much.
    sd = math.sqrt(np.var(contrast.differences, ddof=1) + reach**2 / (2 * count * passes))
    if not sd:
        raise InputError("The pilot's items do not vary, so they give no sd. Run more items.")
    step = reach / passes / (items.count / count) if items.pass_fail else 0
    return {contrast.metric: PaddedDesign(sd, count, margin, reach=reach, step=step)}


def _shape(findings: Findings, study: Study, contrast: ContrastResult) -> ItemShape:
    passes = study.blocks or 1
    if study.items and study.clusters:
        return ItemShape(passes, cluster_size=study.items / study.clusters)
    is_plain = contrast.metric == "score" and not contrast.at_equal
    if not (is_plain and passes > 1 and (scores := findings.scores_by_pass())):
        return ItemShape(passes)
    differences = np.sum([w * scores[name] for name, w in contrast.weights.items()], axis=0)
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
