"""A power calculation as a page."""

from collections.abc import Iterator

from dcf.analysis.inference.verdicts import CLAIMS
from dcf.analysis.power import MOST_ITEMS, Need, PowerPlan, Reach
from dcf.analysis.units import amount
from dcf.protocol.metrics import COSTS
from dcf.protocol.schema import MAX_BLOCKS
from dcf.report.page_parts import Line, Page, Table
from dcf.report.pages.study_labels import simulated_lines
from dcf.report.wording import counted, dollars, points, whole, words


def power_page(plan: PowerPlan) -> Page:
    page: Page = [Line(f"Power for {plan.basis}", "title"), *simulated_lines(plan.simulated)]
    page += (Line(f"Warning: {text}", "warning") for text in plan.warnings)
    whose = "an item" if plan.replicate == "item" else f"a {plan.replicate}"
    deviations = ", ".join(f"{sd:.3g} ({words(metric)})" for metric, sd in plan.sd.items())
    page.append(Line(f"Standard deviation of {whose}'s difference: {deviations}."))
    if plan.needs:
        title = f"Needed for {plan.power:.0%} power"
        needed = [_needed_cells(plan, need) for need in plan.needs]
        if plan.looks == 1:
            page.append(Table.of(title, needed, (0, 1)))
        else:
            expected = [_expected_cells(plan, need) for need in plan.needs]
            page.append(Table.of(f"{title}, at the largest", needed, (0, 1)))
            page.append(Table.of(f"Expected, with {plan.looks} looks", expected, (0, 1)))
    page += (Line(text, "note") for text in _notes(plan))
    if plan.reaches:
        first = plan.reaches[0]
        size = f"{first.blocks} blocks"
        if first.items:
            size = f"{counted(first.items, 'item')} and {counted(first.blocks, 'pass')}"
        header = ["metric", "smallest detectable effect", "chance of showing equivalence"]
        page.append(Table(f"With {size}", header, list(map(_reach_cells, plan.reaches))))
    return page


def _goal_cells(plan: PowerPlan, need: Need) -> dict[str, str]:
    goal = f"detect {need.effect:g}" if need.goal == "detect" else f"show ±{plan.margin:g}"
    return {"goal": goal, "metric": words(need.metric)}


def _needed_cells(plan: PowerPlan, need: Need) -> dict[str, str]:
    cells = _goal_cells(plan, need)
    if need.passes:
        cells["items"] = _count(need.items, MOST_ITEMS)
        if plan.replicate == "cluster":
            cells["clusters"] = _count(need.clusters, MOST_ITEMS)
        cells["passes"] = str(need.passes)
    else:
        cells["blocks"] = _count(need.blocks, MAX_BLOCKS)
    cells["power"] = f"{need.power:.0%}" if need.power else ""
    cells |= {"calls": whole(need.calls), "cost": dollars(need.usd)}
    if plan.pilot_blocks and not need.passes:
        cells["blocks if the sd were exact"] = _count(need.blocks_if_sd_is_exact, MAX_BLOCKS)
    return cells


def _expected_cells(plan: PowerPlan, need: Need) -> dict[str, str]:
    cells = _goal_cells(plan, need)
    if need.passes:
        cells["passes"] = str(need.passes)
    cells["share played"] = f"{need.expected_share:.0%}" if need.expected_share else ""
    return cells | {"calls": whole(need.expected_calls), "cost": dollars(need.expected_usd)}


def _reach_cells(reach: Reach) -> list[str]:
    size, chance = reach.smallest_effect, reach.chance_of_equivalence
    in_score = f"{size:.3g}" if reach.items else points(size)
    effect = amount(size, reach.metric) if reach.metric in COSTS else in_score
    return [words(reach.metric), effect, "n/a" if chance is None else f"{chance:.0%}"]


def _notes(plan: PowerPlan) -> Iterator[str]:
    if plan.scope:
        yield f"The plan is for a verdict{CLAIMS[plan.scope]}."
    if plan.family > 1:
        yield f"It allows for a family of {plan.family} contrasts, as the verdict does."
    if any(need.metric in COSTS and need.effect > 0 for need in plan.needs):
        yield "It is for a rise in spend. For a saving, give a negative --effect."
    if plan.margin:
        yield "Showing equivalence assumes that the true difference is 0."
    if plan.looks > 1:
        yield (
            "Plan the largest size, which a study plays if no look ends it sooner. The expected "
            "cost is the average if the true effect is that of the goal."
        )
    if plan.at_equal:
        yield "The plan assumes that the condition's spend stays between that of the same controls."
    if plan.pilot_replicates:
        yield (
            f"The sd comes from {plan.pilot_replicates} {plan.replicate}s, so power is averaged "
            "over the values that it could really have."
        )
    if plan.replicate == "item" and plan.pilot_blocks == 1:
        yield "One pass cannot show what more would add. To plan passes, run a pilot of two."


def _count(count: int | None, limit: int) -> str:
    return whole(count) if count else f"over {limit:,}"
