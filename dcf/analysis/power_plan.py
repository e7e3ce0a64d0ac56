"""Power for a user's question, in blocks or items, calls and dollars."""

import math
from dataclasses import dataclass, replace

from dcf.analysis.power_basis import Basis, ItemShape
from dcf.analysis.spend import SPENDS
from dcf.errors import InputError
from dcf.files.spec import Frozen
from dcf.protocol.schema import MAX_BLOCKS
from dcf.run.looks import FEWEST_IN_A_GROUP
from dcf.stats.power import Design, Goal, PaddedDesign

MOST_ITEMS = 100_000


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
    expected_share: float | None = None
    expected_calls: int | None = None
    expected_usd: float | None = None
    """With looks, what is played on average at this effect. The figures above are the largest."""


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
    looks: int = 1
    warnings: tuple[str, ...] = ()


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
    tried = _passes_to_try(shape, asked.blocks)
    budget = _budget(basis, asked, tried[0])
    _check_effect(basis, asked.effect, budget)
    effects: dict[Goal, float | None] = {
        "detect": asked.effect or first.margin,
        "equivalence": 0.0 if first.margin else None,
    }
    return PowerPlan(
        basis=basis.description,
        simulated=basis.simulated,
        power=asked.power,
        margin=first.margin,
        sd={metric: design.sd for metric, design in basis.designs.items()},
        pilot_blocks=first.pilot_size and (shape.passes if shape else first.pilot_size),
        needs=tuple(
            _need(basis, metric, goal, effect, asked.power, passes)
            for goal, effect in effects.items()
            if effect is not None
            for metric in basis.designs
            for passes in tried
        ),
        reaches=tuple(
            _reach(basis, metric, budget, asked.power, tried[0])
            for metric in basis.designs
            if budget is not None
        ),
        at_equal=basis.at_equal,
        replicate="block" if not shape else "cluster" if shape.cluster_size else "item",
        looks=looks,
        pilot_replicates=first.pilot_size,
        warnings=basis.warnings,
    )


def _passes_to_try(shape: ItemShape | None, asked: int | None) -> list[int]:
    """The pilot's own come first. A block is played once."""
    if not shape:
        return [1]
    if asked or shape.noise is None:
        return [asked or shape.passes]
    return [shape.passes, *sorted({1, 2, 4, 8} - {shape.passes})]


def _budget(basis: Basis, asked: PowerQuestion, passes: int) -> int | None:
    """The most blocks or items that every limit allows."""
    given = asked.items if basis.items else asked.blocks
    most, counts = MOST_ITEMS if basis.items else MAX_BLOCKS, [given] if given else []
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
        if metric in SPENDS and not basis.items:
            raise InputError(
                "A spend has no margin to plan for. Give --effect, in tokens or dollars an episode."
            )
        if budget is None:
            raise InputError(
                "There is no margin to plan for. Give --effect, in the contrast's own units: in a "
                "pass/fail score, 0.05 is five percentage points."
            )
    reach = design.reach if isinstance(design, PaddedDesign) and metric == "score" else 0
    if reach and max(abs(effect or 0), design.margin or 0) >= reach:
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
            f"This pilot cannot show what {passes} passes would give. That takes two passes "
            "or more, no clusters, and a plain contrast in score. Leave out --blocks."
        )
    return design.with_passes(passes, shape.passes, shape.noise)


def _need(basis: Basis, metric: str, goal: Goal, effect: float, power: float, passes: int) -> Need:
    design, shape = _design(basis, metric, passes), basis.items
    cluster_size = shape and shape.cluster_size
    count = design.size_for(goal, effect, power, MOST_ITEMS if shape else MAX_BLOCKS)
    units = count and math.ceil(count * (cluster_size or 1))
    exact = replace(design, pilot_size=None)
    calls = units * passes * basis.calls if units and basis.calls else None
    usd = units * passes * basis.usd if units and basis.usd is not None else None
    share = design.share_played(goal, effect, count) if count and design.looks > 1 else None
    return Need(
        metric=metric,
        goal=goal,
        effect=effect,
        blocks=passes if shape else count,
        power=design.power(goal, effect, count) if count else None,
        blocks_if_sd_is_exact=None if shape else exact.size_for(goal, effect, power, MAX_BLOCKS),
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
    if shape and (count < 6 or design.power("detect", design.largest_effect, count) < power):
        raise InputError(f"{units} items are too few to detect any effect. Raise the budget.")
    return Reach(
        metric=metric,
        blocks=passes if shape else count,
        smallest_effect=design.smallest_effect(count, power),
        chance_of_equivalence=design.power("equivalence", 0, count) if design.margin else None,
        items=units if shape else None,
        passes=passes if shape else None,
    )
