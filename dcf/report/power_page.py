"""A power calculation as a page."""

from dcf.analysis.power_plan import PowerPlan
from dcf.analysis.spend import SPENDS, amount
from dcf.protocol.schema import MAX_BLOCKS
from dcf.report.page import Line, Page, Table, dollars, points, whole, words
from dcf.report.study_page import SIMULATED


def power_page(plan: PowerPlan) -> Page:
    deviations = ", ".join(f"{sd:.3g} ({words(metric)})" for metric, sd in plan.sd.items())
    page: Page = [Line(f"Power for {plan.basis}", "title")]
    page += [Line(SIMULATED, "warning")] if plan.simulated else []
    page.append(Line(f"Standard deviation of a block's difference: {deviations}."))
    header = ["goal", "metric", "blocks", "power", "calls", "cost"]
    rows = []
    for need in plan.needs:
        goal = f"detect {need.effect:g}" if need.goal == "detect" else f"show ±{plan.margin:g}"
        rows.append(
            [
                goal,
                words(need.metric),
                _blocks(need.blocks),
                f"{need.power:.0%}" if need.power else "",
                whole(need.calls),
                dollars(need.usd),
            ]
        )
        rows[-1] += [_blocks(need.blocks_if_sd_is_exact)] if plan.pilot_blocks else []
    header += ["blocks if the sd were exact"] if plan.pilot_blocks else []
    page.append(Table(f"Needed for {plan.power:.0%} power", header, rows, text_columns=(0, 1)))
    if plan.margin:
        page.append(Line("Showing equivalence assumes that the true difference is 0.", "note"))
    if plan.at_equal:
        text = (
            "The sd is the jackknife's. The plan assumes that the spend stays inside the bracket."
        )
        page.append(Line(text, "note"))
    if plan.pilot_blocks:
        page.append(
            Line(
                f"The sd comes from {plan.pilot_blocks} blocks, so power is averaged over "
                "the values that it could really have. Rare losses that the pilot missed are not "
                "allowed for.",
                "note",
            )
        )
    if plan.reaches:
        rows = [
            [
                words(reach.metric),
                amount(reach.smallest_effect, reach.metric)
                if reach.metric in SPENDS
                else points(reach.smallest_effect),
                "n/a"
                if reach.chance_of_equivalence is None
                else f"{reach.chance_of_equivalence:.0%}",
            ]
            for reach in plan.reaches
        ]
        header = ["metric", "smallest detectable effect", "chance of showing equivalence"]
        page.append(Table(f"With {plan.reaches[0].blocks} blocks", header, rows))
    return page


def _blocks(count: int | None) -> str:
    return whole(count) if count else f"over {MAX_BLOCKS:,}"
