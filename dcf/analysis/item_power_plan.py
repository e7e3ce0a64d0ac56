"""Power for a user's question, in items, passes, calls and dollars."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dcf.analysis.power_plan import Need, PowerPlan, Reach, goals
from dcf.analysis.results import ContrastResult, Interval, Study
from dcf.analysis.source import is_run
from dcf.analysis.spend import SPENDS
from dcf.errors import InputError
from dcf.importers.layout import Layout
from dcf.run.forecast import forecasts
from dcf.run.verify import open_run
from dcf.stats.intervals import Values
from dcf.stats.item_power import MOST_ITEMS, ItemDesign, pass_noise, passes_to_try
from dcf.stats.power import Goal
from dcf.store.manifest import Manifest
from dcf.tasks.items.analysis.findings import counted, item_episodes
from dcf.tasks.items.settings import settings_of


@dataclass(frozen=True)
class ItemBasis:
    description: str
    metric: str
    design: ItemDesign
    passes: int
    calls: float | None
    usd: float | None
    """Both are for one pass over one item, under every condition."""
    noise: float | None = None
    cluster_size: float | None = None
    simulated: bool = False
    at_equal: str | None = None

    def design_for(self, passes: int) -> ItemDesign:
        if passes == self.passes:
            return self.design
        if self.noise is None:
            raise InputError(
                f"This pilot cannot show what {passes} passes would give. That takes two passes "
                "or more, no clusters, and a plain contrast in score. Leave out --blocks."
            )
        return self.design.with_passes(passes, self.passes, self.noise)


def item_basis(
    study: Study, contrast_index: int, pilot: Sequence[Path], layout: Layout
) -> ItemBasis:
    if not study.contrasts or len(study.contrasts[contrast_index].differences) < 2:
        raise InputError("A pilot needs a contrast with a result on two items or more.")
    contrast = study.contrasts[contrast_index]
    assert study.items
    is_spend, passes, count = (
        contrast.metric in SPENDS,
        study.blocks or 1,
        len(contrast.differences),
    )
    if is_spend and layout.margin:
        raise InputError("A spend takes no margin. Give --effect in place of --margin.")
    task = (
        getattr(open_run(pilot[0]).manifest.protocol.setup, "task", None)
        if is_run(pilot[0])
        else None
    )
    reach = 0 if is_spend else _reach(task.range if task else study.score_range, contrast)
    # Half an imagined item, so that a pilot in which nothing differed does not promise too much.
    sd = math.sqrt(np.var(contrast.differences, ddof=1) + reach**2 / (2 * count * passes))
    if not sd:
        raise InputError("The pilot's items do not vary, so they give no sd. Run more items.")
    size = study.items / count
    margin = None if is_spend else layout.margin or study.margin
    step = reach / passes / size if study.pass_fail else 0
    is_plain = contrast.metric == "score" and not (contrast.at_equal or study.clusters)
    scores = _by_pass(pilot, layout) if is_plain and passes > 1 else None
    return ItemBasis(
        f"{contrast.name}, in the pilot {study.source}",
        contrast.metric,
        ItemDesign(sd, count, margin, None, reach, step),
        passes,
        *_unit_cost(study),
        noise=pass_noise(scores, contrast.weights) if scores else None,
        cluster_size=size if study.clusters else None,
        simulated=study.simulated,
        at_equal=contrast.at_equal,
    )


def item_basis_of_sd(
    sd: float, pilot_items: int | None, manifest: Manifest, margin: float | None
) -> ItemBasis:
    protocol = manifest.protocol
    if settings_of(protocol).cluster:
        raise InputError("With clusters, power needs a pilot run in place of --sd.")
    metric = protocol.contrasts[0].metric if protocol.contrasts else "score"
    design = ItemDesign(sd, pilot_items, None, None)
    if metric not in SPENDS:
        low, high = settings_of(protocol).range
        design = replace(design, margin=margin or protocol.margin, reach=high - low)
    calls = forecasts(manifest)["typical"].calls / protocol.blocks / manifest.units
    description = f"a given standard deviation, on {protocol.name}"
    return ItemBasis(description, metric, design, protocol.blocks, calls, None)


def _reach(score_range: Interval | None, contrast: ContrastResult) -> float:
    low, high = score_range or (0, 0)
    return (high - low) * sum(map(abs, contrast.weights.values())) / 2


def _unit_cost(study: Study) -> tuple[float | None, float | None]:
    if spent := study.spent:
        units = (study.trajectories + study.left_out) / len(study.conditions)
        return spent.calls / units, None if spent.usd is None else spent.usd / units
    means = [condition.spend.get("usd") for condition in study.conditions.values()]
    return None, sum(mean.estimate for mean in means if mean) if all(means) else None


def _by_pass(pilot: Sequence[Path], layout: Layout) -> dict[str, Values] | None:
    """Each condition's scores as item × pass, if the results say which pass is which."""
    import pandas as pd

    from dcf.analysis.file_findings import read_pairs

    if is_run(pilot[0]):
        run = open_run(pilot[0])
        played = (each.trajectory for each in counted(item_episodes(run), run))
        rows = [(each.item, each.condition, each.block, each.utility) for each in played]
        frame = pd.DataFrame(rows, columns=["item", "condition", "pass", "score"])
    else:
        frame = read_pairs(pilot, layout)[1].frame
    if "pass" not in frame:
        return None
    table = frame.pivot_table("score", "item", ["condition", "pass"], dropna=False)
    return {name: table[name].to_numpy(float) for name in frame["condition"].unique()}


def affordable_items(
    basis: ItemBasis, passes: int, max_calls: int | None, max_cost: float | None
) -> int | None:
    counts = []
    for flag, budget, each in (
        ("--max-calls", max_calls, basis.calls),
        ("--max-cost", max_cost, basis.usd),
    ):
        if budget is not None:
            if not each:
                raise InputError(
                    f"{flag} needs an item's cost, which is unknown or 0. Give --items."
                )
            counts.append(math.floor(min(MOST_ITEMS, budget / each / passes + 1e-9)))
    return min(counts, default=None)


def plan_items(
    basis: ItemBasis, effect: float | None, power: float, items: int | None, passes: int | None
) -> PowerPlan:
    design = basis.design
    if effect is None and design.margin is None and items is None:
        raise InputError(
            "There is no margin to plan for. Give --effect, in the contrast's own units: in a "
            "pass/fail score, 0.05 is five percentage points."
        )
    aims = goals(effect, design.margin) if effect or design.margin else []
    if (
        design.reach
        and basis.metric == "score"
        and max(abs(effect or 0), design.margin or 0) >= design.reach
    ):
        raise InputError(
            "--effect and --margin must be less than the score's range. They are in its own "
            "units: 0.05 is five percentage points."
        )
    tried = [passes] if passes else list(passes_to_try(basis.passes, basis.noise))
    return PowerPlan(
        basis=basis.description,
        simulated=basis.simulated,
        power=power,
        margin=design.margin,
        sd={basis.metric: design.sd},
        pilot_blocks=basis.passes if design.pilot_blocks else None,
        needs=tuple(_need(basis, *aim, power, count) for aim in aims for count in tried),
        reaches=() if items is None else (_within(basis, items, tried[0], power),),
        at_equal=basis.at_equal,
        replicate="cluster" if basis.cluster_size else "item",
        pilot_replicates=design.pilot_blocks,
    )


def _need(basis: ItemBasis, goal: Goal, effect: float, power: float, passes: int) -> Need:
    design = basis.design_for(passes)
    count = design.blocks_for(goal, effect, power)
    items = math.ceil(count * (basis.cluster_size or 1)) if count else None
    return Need(
        metric=basis.metric,
        goal=goal,
        effect=effect,
        blocks=passes,
        passes=passes,
        items=items,
        clusters=count if basis.cluster_size else None,
        power=design.power(goal, effect, count) if count else None,
        blocks_if_sd_is_exact=None,
        calls=math.ceil(items * passes * basis.calls) if items and basis.calls else None,
        usd=items * passes * basis.usd if items and basis.usd is not None else None,
    )


def _within(basis: ItemBasis, items: int, passes: int, power: float) -> Reach:
    design, count = basis.design_for(passes), int(items / (basis.cluster_size or 1))
    if count < 6 or (design.reach and design.power("detect", design.reach, count) < power):
        raise InputError(f"{items} items are too few to detect any effect. Raise the budget.")
    return Reach(
        metric=basis.metric,
        blocks=passes,
        passes=passes,
        items=items,
        smallest_effect=design.smallest_effect(count, power),
        chance_of_equivalence=design.power("equivalence", 0, count) if design.margin else None,
    )
