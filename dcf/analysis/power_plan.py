"""Power for a user's question, in blocks, calls and dollars."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from dcf.analysis.results import Study
from dcf.analysis.spend import SPENDS
from dcf.errors import InputError
from dcf.files.spec import Frozen
from dcf.protocol.schema import MAX_BLOCKS
from dcf.run.forecast import forecasts
from dcf.stats.intervals import varies
from dcf.stats.power import Design, Goal
from dcf.store.manifest import Manifest
from dcf.tasks.machine.baselines import baseline_scores, rare_loss
from dcf.tasks.machine.solver import solve
from dcf.tasks.machine.task import machine_of


@dataclass(frozen=True)
class Basis:
    description: str
    simulated: bool
    designs: Mapping[str, Design]
    """By metric."""
    calls_a_block: float | None
    usd_a_block: float | None
    at_equal: str | None = None


class Need(Frozen):
    metric: str
    goal: Goal
    effect: float
    blocks: int | None
    """None where more than the limit on blocks would be needed."""
    power: float | None
    blocks_if_sd_is_exact: int | None
    calls: int | None
    usd: float | None
    items: int | None = None
    clusters: int | None = None
    passes: int | None = None
    """Set on items, where a block is a pass, and `items` is None past their limit."""


class Reach(Frozen):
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
    warnings: tuple[str, ...] = ()


def basis_of_pilot(study: Study, contrast_index: int) -> Basis:
    if not study.contrasts or study.blocks < 2:
        raise InputError(
            "A pilot needs two conditions and at least two complete blocks. Or give --sd."
        )
    if study.margin is None:
        raise InputError("A file states no equivalence margin. Give one with --margin.")
    contrast = study.contrasts[contrast_index]
    if not contrast.differences:
        raise InputError(f"The pilot gives no sd for {contrast.name}. {contrast.statement}")
    margin = None if contrast.metric in SPENDS else study.margin
    loss = study.rare_loss and study.rare_loss * max(map(abs, contrast.weights.values()))
    designs = {
        each.metric: Design(float(np.std(each.differences, ddof=1)), study.blocks, margin, loss)
        for each in (contrast, contrast.other_score)
        if each and varies(np.array(each.differences))
    }
    if not designs:
        advice = contrast.no_room.statement if contrast.no_room else "Give --sd."
        raise InputError(f"The pilot's blocks do not vary, so they give no sd. {advice}")
    share = study.trajectories / (study.trajectories + study.left_out) / study.blocks
    spent = study.spent
    return Basis(
        f"{contrast.name}, in the pilot {study.source}",
        study.simulated,
        designs,
        spent.calls * share if spent else None,
        spent.usd * share if spent and spent.usd is not None else None,
        contrast.at_equal,
    )


def basis_of_sd(sd: float, pilot_blocks: int | None, manifest: Manifest) -> Basis:
    protocol = manifest.protocol
    loss = rare_loss(baseline_scores(solve(machine_of(manifest).environment(1))), manifest.units)
    designs = {"given": Design(sd, pilot_blocks, protocol.margin, loss)}
    for primary in protocol.contrasts[:1]:
        loss *= max(map(abs, primary.weights.values()))
        designs = (
            {primary.metric: Design(sd, pilot_blocks, None, None)}
            if primary.metric in SPENDS
            else {"given": Design(sd, pilot_blocks, protocol.margin, loss)}
        )
    return Basis(
        f"a given standard deviation, on {protocol.name} with one test an episode",
        False,
        designs,
        forecasts(manifest)["typical"].calls / protocol.blocks,
        None,
    )


def affordable_blocks(basis: Basis, max_calls: int | None, max_cost: float | None) -> int | None:
    counts = []
    for flag, budget, each in (
        ("--max-calls", max_calls, basis.calls_a_block),
        ("--max-cost", max_cost, basis.usd_a_block),
    ):
        if budget is not None:
            if not each:
                raise InputError(
                    f"{flag} needs a block's cost, which is unknown or 0. "
                    "Give --cost-per-block, or --blocks."
                )
            counts.append(math.floor(min(MAX_BLOCKS, budget / each + 1e-9)))
    if counts and min(counts) < 2:
        raise InputError("That budget does not buy two blocks, the fewest that give an interval.")
    return min(counts, default=None)


def with_margin(basis: Basis, margin: float) -> Basis:
    if any(metric in SPENDS for metric in basis.designs):
        raise InputError("A spend takes no margin. Give --effect in place of --margin.")
    return replace(basis, designs={k: replace(d, margin=margin) for k, d in basis.designs.items()})


def goals(effect: float | None, margin: float | None) -> list[tuple[Goal, float]]:
    if margin is not None:
        return [("detect", effect or margin), ("equivalence", 0.0)]
    if effect is None:
        raise InputError(
            "A spend has no margin to plan for. Give --effect, in tokens or dollars an episode."
        )
    return [("detect", effect)]


def plan_power(basis: Basis, effect: float | None, power: float, blocks: int | None) -> PowerPlan:
    first = next(iter(basis.designs.values()))
    needs = []
    for goal, size in goals(effect, first.margin):
        for metric, design in basis.designs.items():
            count = design.blocks_for(goal, size, power)
            calls, usd = basis.calls_a_block, basis.usd_a_block
            needs.append(
                Need(
                    metric=metric,
                    goal=goal,
                    effect=size,
                    blocks=count,
                    power=design.power(goal, size, count) if count else None,
                    blocks_if_sd_is_exact=replace(design, pilot_blocks=None).blocks_for(
                        goal, size, power
                    ),
                    calls=math.ceil(count * calls) if count and calls else None,
                    usd=count * usd if count and usd is not None else None,
                )
            )
    reaches = tuple(
        Reach(
            metric=metric,
            blocks=blocks,
            smallest_effect=design.smallest_effect(blocks, power),
            chance_of_equivalence=design.power("equivalence", 0, blocks) if design.margin else None,
        )
        for metric, design in basis.designs.items()
        if blocks
    )
    return PowerPlan(
        basis=basis.description,
        simulated=basis.simulated,
        power=power,
        margin=first.margin,
        sd={metric: design.sd for metric, design in basis.designs.items()},
        pilot_blocks=first.pilot_blocks,
        needs=tuple(needs),
        reaches=reaches,
        at_equal=basis.at_equal,
        pilot_replicates=first.pilot_blocks,
    )
