"""dcf power"""

from pathlib import Path
from typing import Annotated

import typer

from dcf.analysis.external.layout import Layout
from dcf.cli import options as o
from dcf.cli.columns import reading_files
from dcf.errors import InputError


@reading_files
def power(
    layout: Layout,
    pilot: Annotated[
        Path | None, typer.Argument(help="A pilot's run folder or file of results.")
    ] = None,
    sd: Annotated[
        float | None, o.option("Instead: the sd of a block's difference.", min=1e-9, max=1e9)
    ] = None,
    sd_blocks: Annotated[int | None, o.option("How many blocks --sd came from.", min=2)] = None,
    protocol: Annotated[
        str, typer.Option(help="With --sd: the design.")
    ] = "explicit-falsification",
    contrast: Annotated[
        str | None, o.option("The pilot's contrast, if not the primary one: its name, or 'b - a'.")
    ] = None,
    effect: Annotated[
        float | None, o.option("The effect to detect: the margin by default.")
    ] = None,
    target: Annotated[
        float, typer.Option("--power", help="The power wanted.", min=0.5, max=0.99)
    ] = 0.8,
    blocks: Annotated[int | None, o.option("A budget in blocks.", min=2, max=10_000)] = None,
    max_calls: Annotated[int | None, o.option("A budget in calls.", min=1)] = None,
    max_cost: Annotated[float | None, o.option("A budget in US dollars.", min=0)] = None,
    cost_per_block: Annotated[
        float | None, o.option("US dollars, if not the pilot's.", min=0)
    ] = None,
    output_format: o.PlainFormatted = o.PlainFormat.table,
    price: o.Reprice = None,
) -> None:
    """Work out the blocks, calls and cost that a study needs, or what a budget can detect."""
    import math
    from dataclasses import replace

    from dcf.analysis.power_plan import (
        affordable_blocks,
        basis_of_pilot,
        basis_of_sd,
        plan_power,
        with_margin,
    )
    from dcf.analysis.source import analyze_sources
    from dcf.cli.output import emit_json, emit_page
    from dcf.protocol.loader import load_protocol
    from dcf.report.power_page import power_page
    from dcf.run.plan import draft_manifest

    margin = layout.margin
    numbers = [n for n in (sd, effect, margin, target, max_cost, cost_per_block) if n is not None]
    if effect == 0 or not all(map(math.isfinite, numbers)):
        raise InputError("Every number must be finite, and --effect must not be 0.")
    if pilot is not None and sd is None:
        (study,) = analyze_sources([pilot], (), layout, price or ())
        names = [each.name for each in study.contrasts]
        if contrast and contrast not in names:
            (study,) = analyze_sources([pilot], [contrast], layout, price or ())
        index = names.index(contrast) if contrast in names else -1 if contrast else 0
        basis = basis_of_pilot(study, index)
    elif price:
        raise InputError("--price reprices a pilot run. With --sd, give --cost-per-block.")
    elif pilot is None and sd is not None:
        basis = basis_of_sd(sd, sd_blocks, draft_manifest(load_protocol(protocol), "", {}, 1))
    else:
        raise InputError("Give either a pilot run or --sd.")
    if margin:
        basis = with_margin(basis, margin)
    if cost_per_block is not None:
        basis = replace(basis, usd_a_block=cost_per_block)
    budgets = [count for count in (blocks, affordable_blocks(basis, max_calls, max_cost)) if count]
    plan = plan_power(basis, effect, target, min(budgets, default=None))
    if output_format is o.PlainFormat.json:
        emit_json(plan.model_dump(mode="json"))
    else:
        emit_page(power_page(plan))
