"""The commands that help to design a study: `validate`, `power` and `schema`."""

import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from dcf.cli import options as o
from dcf.errors import InputError
from dcf.importers.layout import Layout
from dcf.notices import warn
from dcf.options import several

_USUAL_DESIGN = "explicit-falsification"
_CHECKS_NOT_RUN = "Its checks were not run. Pass --allow-code to run them on the untouched folders."


def validate(
    file: Annotated[
        str, typer.Argument(help="A protocol's or environment's path or bundled name.")
    ],
    allow_code: Annotated[
        bool, o.option("Run the code that the protocol names.", "--allow-code")
    ] = False,
) -> None:
    """Check a protocol or an environment, and show how the conditions differ."""
    from dcf.analysis.inference.requirement import check_protocol
    from dcf.cli.output import emit_page
    from dcf.protocol.extensions import load_extensions
    from dcf.protocol.loader import load_protocol
    from dcf.protocol.schema import kinds
    from dcf.report.page_parts import Line
    from dcf.report.pages.design import design_page
    from dcf.run.looks import check_looks
    from dcf.run.planning.plan import check_uncounted, draft_manifest, try_checks
    from dcf.run.planning.rehearsal import sample_requests

    for kind in kinds():
        if sentence := kind.check_own_file(file):
            emit_page([Line(sentence)])
            return
    loaded = load_protocol(file)
    loaded.check_may_start()
    extensions = load_extensions(loaded.protocol, loaded.sources, True) if allow_code else {}
    manifest = draft_manifest(loaded, "", extensions, 1)
    check_protocol(None, loaded.protocol)
    check_looks(manifest)
    sample_requests(manifest)
    check_uncounted(manifest)
    page = [*design_page(manifest), Line("The protocol is valid.", "heading")]
    if loaded.sites and loaded.sites.check:
        if allow_code:
            page += map(Line, try_checks(loaded, manifest))
        else:
            page.append(Line(_CHECKS_NOT_RUN))
    if loaded.sources and not allow_code:
        page.append(Line("Its Python code was not run. Pass --allow-code to check that it loads."))
    emit_page(page)


@o.taking(Layout)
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
        float | None, o.option("The effect to detect, with its sign: the margin by default.")
    ] = None,
    target: Annotated[float, o.option("The power wanted.", "--power", min=0.5, max=0.99)] = 0.8,
    blocks: Annotated[
        int | None,
        o.option(
            "A budget in blocks. On items, the passes.", "--blocks", "--passes", min=1, max=10_000
        ),
    ] = None,
    items: Annotated[int | None, o.option("A budget in items.", min=2, max=100_000)] = None,
    max_calls: Annotated[int | None, o.option("A budget in calls.", min=1)] = None,
    max_cost: Annotated[float | None, o.option("A budget in US dollars.", min=0)] = None,
    cost_per_block: Annotated[
        float | None, o.option("US dollars, if not the pilot's.", min=0)
    ] = None,
    looks: Annotated[
        int | None, o.option("Plan for so many looks, if not those of the protocol.", min=1)
    ] = None,
    output_format: o.PlainFormatted = o.PlainFormat.table,
    price: o.Reprice = None,
) -> None:
    """Work out the blocks or items, calls and cost that a study needs, or what a budget detects."""
    from dcf.analysis.power import PowerQuestion, basis_of_pilot, basis_of_sd, plan_power
    from dcf.analysis.source import findings_of, findings_of_files
    from dcf.cli.output import emit_json, emit_page
    from dcf.protocol.loader import load_protocol
    from dcf.protocol.schema import MAX_LOOKS
    from dcf.report.pages.power import power_page
    from dcf.run.planning.plan import draft_manifest

    if looks and looks > MAX_LOOKS:
        raise InputError(f"--looks {looks} is past the limit of {MAX_LOOKS}.")
    numbers = (sd, effect, layout.margin, target, max_cost, cost_per_block)
    if effect == 0 or not all(math.isfinite(n) for n in numbers if n is not None):
        raise InputError("Every number must be finite, and --effect must not be 0.")
    if pilot and sd is None:
        if len(pilot) == 1:
            findings = next(findings_of(pilot, layout, price or [], several(contrast)))
        else:
            findings = findings_of_files(pilot, layout, several(contrast))
        basis = basis_of_pilot(findings, contrast, layout.margin)
    elif price:
        raise InputError("--price reprices a pilot run. With --sd, give --cost-per-block.")
    elif not pilot and sd is not None:
        manifest = draft_manifest(load_protocol(protocol or _USUAL_DESIGN), "", {}, 1)
        basis = basis_of_sd(sd, sd_blocks, manifest, layout.margin, layout.scope)
    else:
        raise InputError("Give either a pilot run or --sd.")
    if pilot and sd_blocks:
        warn("--sd-blocks does nothing with a pilot.")
    if pilot and protocol:
        warn("--protocol does nothing with a pilot.")
    if not pilot and contrast:
        warn("--contrast does nothing without a pilot.")
    if not pilot and layout != Layout(margin=layout.margin, scope=layout.scope):
        warn("A flag for files does nothing without a pilot.")
    question = PowerQuestion(
        effect=effect,
        power=target,
        blocks=blocks,
        items=items,
        max_calls=max_calls,
        max_cost=max_cost,
        cost_per_block=cost_per_block,
        looks=looks,
    )
    plan = plan_power(basis, question)
    if output_format is o.PlainFormat.json:
        emit_json(plan.model_dump(mode="json"))
    else:
        emit_page(power_page(plan))


class FileKind(StrEnum):
    protocol = "protocol"
    environment = "environment"


def schema(kind: Annotated[FileKind, typer.Argument(help="Which file's schema.")]) -> None:
    """Print the JSON Schema of a protocol or environment file, for editors."""
    from dcf.cli.output import emit_json

    emit_json(schema_of(kind))


def schema_of(kind: FileKind) -> dict[str, Any]:
    from dcf.protocol.file import file_schema
    from dcf.protocol.json_schema import json_schema
    from dcf.protocol.schema import kinds

    files = {each.key: each.own_file for each in kinds()}
    return json_schema(files.get(kind) or file_schema())
