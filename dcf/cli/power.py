"""dcf power"""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dcf.cli import options as o
from dcf.cli.columns import reading_files
from dcf.errors import InputError
from dcf.importers.layout import Layout

if TYPE_CHECKING:
    from dcf.analysis.item_power_plan import ItemBasis
    from dcf.analysis.power_plan import Basis, PowerPlan

_USUAL_DESIGN = "explicit-falsification"


@reading_files
def power(
    layout: Layout,
    pilot: Annotated[
        list[Path] | None,
        typer.Argument(help="A pilot's run folder, its file of results, or a file a system."),
    ] = None,
    sd: Annotated[
        float | None,
        o.option("Instead: the sd of a block's or an item's difference.", min=1e-9, max=1e9),
    ] = None,
    sd_blocks: Annotated[
        int | None, o.option("How many blocks or items --sd came from.", min=2)
    ] = None,
    protocol: Annotated[
        str | None, o.option(f"With --sd: the design, {_USUAL_DESIGN} by default.")
    ] = None,
    contrast: Annotated[
        str | None, o.option("The pilot's contrast, if not the primary one: its name, or 'b - a'.")
    ] = None,
    effect: Annotated[
        float | None, o.option("The effect to detect: the margin by default.")
    ] = None,
    target: Annotated[
        float, typer.Option("--power", help="The power wanted.", min=0.5, max=0.99)
    ] = 0.8,
    blocks: Annotated[
        int | None,
        o.option(
            "A budget in blocks. On items, the passes.",
            None,
            "--blocks",
            "--passes",
            min=1,
            max=10_000,
        ),
    ] = None,
    items: Annotated[int | None, o.option("A budget in items.", min=2, max=100_000)] = None,
    max_calls: Annotated[int | None, o.option("A budget in calls.", min=1)] = None,
    max_cost: Annotated[float | None, o.option("A budget in US dollars.", min=0)] = None,
    cost_per_block: Annotated[
        float | None, o.option("US dollars, if not the pilot's.", min=0)
    ] = None,
    output_format: o.PlainFormatted = o.PlainFormat.table,
    price: o.Reprice = None,
) -> None:
    """Work out the blocks or items, calls and cost that a study needs, or what a budget detects."""
    from dcf.analysis.power_plan import Basis
    from dcf.cli.output import emit_json, emit_page
    from dcf.notices import tell
    from dcf.report.pages.power import power_page

    numbers = (sd, effect, layout.margin, target, max_cost, cost_per_block)
    if effect == 0 or not all(math.isfinite(n) for n in numbers if n is not None):
        raise InputError("Every number must be finite, and --effect must not be 0.")
    warnings: tuple[str, ...] = ()
    if pilot and sd is None:
        basis, warnings = _of_pilot(pilot, contrast, layout, price or [])
    elif price:
        raise InputError("--price reprices a pilot run. With --sd, give --cost-per-block.")
    elif not pilot and sd is not None:
        basis = _of_sd(sd, sd_blocks, protocol or _USUAL_DESIGN, layout.margin)
    else:
        raise InputError("Give either a pilot run or --sd.")
    idle = (
        {"--sd-blocks": sd_blocks, "--protocol": protocol}
        if pilot
        else {"--contrast": contrast, "A flag for files": layout != Layout(margin=layout.margin)}
    )
    for flag in (flag for flag, value in idle.items() if value):
        tell(f"Warning: {flag} does nothing {'with' if pilot else 'without'} a pilot.")
    asked = _Question(effect, target, blocks, items, max_calls, max_cost, cost_per_block)
    plan = (
        asked.in_blocks(basis, layout.margin) if isinstance(basis, Basis) else asked.in_items(basis)
    ).model_copy(update={"warnings": warnings})
    if output_format is o.PlainFormat.json:
        emit_json(plan.model_dump(mode="json"))
    else:
        emit_page(power_page(plan))


def _of_pilot(
    pilot: list[Path], contrast: str | None, layout: Layout, price: list[str]
) -> "tuple[Basis | ItemBasis, tuple[str, ...]]":
    from dcf.analysis.item_power_plan import item_basis
    from dcf.analysis.power_plan import basis_of_pilot
    from dcf.analysis.results import Study
    from dcf.analysis.source import analyze_sources, compare_files

    def analysed(*asked: str) -> Study:
        if len(pilot) > 1:
            return compare_files(pilot, asked, layout)
        return analyze_sources(pilot, asked, layout, price)[0]

    study = analysed()
    names = [each.name for each in study.contrasts]
    if contrast and contrast not in names:
        study = analysed(contrast)
    index = names.index(contrast) if contrast in names else -1 if contrast else 0
    is_of_blocks = study.items is None
    basis = (
        basis_of_pilot(study, index) if is_of_blocks else item_basis(study, index, pilot, layout)
    )
    planned = study.contrasts[index]
    warnings = [planned.no_room.statement] if planned.no_room else []
    if planned.runs:
        warnings.append("This plan assumes that whole runs do not differ. If they do, add runs.")
    return basis, tuple(warnings)


def _of_sd(
    sd: float, count: int | None, protocol: str, margin: float | None
) -> "Basis | ItemBasis":
    from dcf.analysis.item_power_plan import item_basis_of_sd
    from dcf.analysis.power_plan import basis_of_sd
    from dcf.protocol.loader import load_protocol
    from dcf.run.plan import draft_manifest

    manifest = draft_manifest(load_protocol(protocol), "", {}, 1)
    if getattr(manifest.protocol.setup, "task", None):
        return item_basis_of_sd(sd, count, manifest, margin)
    return basis_of_sd(sd, count, manifest)


@dataclass(frozen=True)
class _Question:
    effect: float | None
    power: float
    blocks: int | None
    items: int | None
    max_calls: int | None
    max_cost: float | None
    cost_per_block: float | None

    def in_blocks(self, basis: "Basis", margin: float | None) -> "PowerPlan":
        from dcf.analysis.power_plan import affordable_blocks, plan_power, with_margin

        if self.items or self.blocks == 1:
            raise InputError("This study's sample is its blocks. Give --blocks, of 2 or more.")
        if margin:
            basis = with_margin(basis, margin)
        if self.cost_per_block is not None:
            basis = replace(basis, usd_a_block=self.cost_per_block)
        budgets = (self.blocks, affordable_blocks(basis, self.max_calls, self.max_cost))
        return plan_power(basis, self.effect, self.power, min(filter(None, budgets), default=None))

    def in_items(self, basis: "ItemBasis") -> "PowerPlan":
        from dcf.analysis.item_power_plan import affordable_items, plan_items

        if self.cost_per_block is not None:
            raise InputError("On items the cost is the pilot's. Give --price, or --cost-column.")
        bought = affordable_items(basis, self.blocks or basis.passes, self.max_calls, self.max_cost)
        items = min((count for count in (self.items, bought) if count is not None), default=None)
        return plan_items(basis, self.effect, self.power, items, self.blocks)
