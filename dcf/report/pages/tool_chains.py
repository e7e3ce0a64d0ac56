"""What the interventions did, and each tool's chain from its offer to the score."""

import json
from collections.abc import Iterator
from itertools import starmap

from dcf.analysis.results import Disagreement, Link, NextAction, Study, ToolChain
from dcf.analysis.units import Units, units_of
from dcf.interventions import InterventionEntry
from dcf.protocol.schema import Condition, Protocol
from dcf.report.page_parts import Line, Page, Table, UnitList
from dcf.report.pages.looks import confidence
from dcf.report.wording import counted, in_unit, level_span

_HEADLINES = 4
_HOW_TO_READ = (
    "Each of the first three links counts among the episodes that passed the one before. The last "
    "two set a condition against its twin, which withholds the results. Their counts include "
    "differences that arose by chance, and their estimates allow for that."
)


def intervention_table(study: Study) -> Page:
    rows = [
        [name, label, f"{count.applied:,} of {count.episodes:,}"]
        for name, condition in study.conditions.items()
        for label, count in condition.interventions.items()
    ]
    header = ["condition", "intervention", "episodes in which it applied"]
    return [Table("Interventions", header, rows, text_columns=(0, 1))] if rows else []


def chain_tables(study: Study) -> Page:
    page: Page = []
    for chain in study.tool_chains:
        page += [_chain_table(chain, study), Line(chain.statement)]
        page += [Line(text, "note") for text in action_sentences(chain.probes)]
    return [*page, Line(_HOW_TO_READ, "note")] if page else []


def chain_headlines(study: Study) -> list[Line]:
    """For a first screen: the sentences on the tools whose results were withheld."""
    tested = {chain.tool for chain in study.tool_chains if chain.withheld_in}
    lines = [Line(chain.statement) for chain in study.tool_chains if chain.tool in tested]
    more = len(lines) - _HEADLINES
    return lines[:_HEADLINES] + [Line(f"The tables have {counted(more, 'more chain')}.")] * (
        more > 0
    )


def intervention_sentences(study: Study, protocol: Protocol) -> Iterator[str]:
    """For the methods."""
    for name, condition in protocol.conditions.items():
        if condition.intervene:
            changes = interventions_of(condition)
            yield f"Under {name}, the agent's requests were changed by {changes}."
    if protocol.probe:
        yield (
            "Where two conditions parted, each side's request was sampled once more, and that "
            "sample was not executed. The change in the next action is the share of pairs of "
            "actions that disagreed across the conditions, less the share within one."
        )
    if any(chain.withheld_in for chain in study.tool_chains):
        yield "A tool's effect on the score was also estimated among the units that parted."


def interventions_of(condition: Condition) -> str:
    def described(label: str, entry: InterventionEntry) -> str:
        settings = entry.intervention.model_dump(exclude={"tool", "name"})
        given = settings.get("settings", settings)
        shown = ", ".join(f"{key} {json.dumps(given[key], ensure_ascii=False)}" for key in given)
        return f"{label} ({shown})" if shown else label

    return ", then ".join(starmap(described, condition.named_interventions.items())) or "none"


def action_sentences(probes: NextAction | None) -> Iterator[str]:
    def figures(actions: Disagreement) -> str:
        excess, percent = actions.difference, Units.PERCENT
        verdict = "which is more than chance" if actions.changed else "which may be chance"
        return (
            f"{percent.level(actions.across)} of pairs across the conditions, and "
            f"{percent.level(actions.within)} within one: {percent.difference(excess.estimate)} "
            f"{percent.span(excess.calibrated)}, {verdict}."
        )

    if probes:
        yield f"In {probes.units:,} probed units, the next action differs in {figures(probes)}"
        full = probes.with_arguments
        if (full.across, full.within) != (probes.across, probes.within):
            yield f"With arguments and free text counted, it differs in {figures(full)}"


def _chain_table(chain: ToolChain, study: Study) -> Table:
    units, level, sides = units_of(study), confidence(study), chain.sides
    rows: list[list[str]] = []
    links = {}
    for name, link, effect_in, sentences in _links(chain, study):
        if link is None:
            rows.append([name, "not measured", "", "", ""])
            continue
        for column, listed, sentence in zip(
            (1, 2), (link.passed, link.lost), sentences, strict=True
        ):
            if listed:
                links[len(rows), column] = UnitList(f"In these units, {sentence}.", listed, sides)
        counts = [f"{link.count:,} of {link.of:,}", f"{link.of - link.count:,}"]
        rows.append([name, *counts, *_figures(link, effect_in)])
    if (overall := chain.overall) and chain.score and chain.score.of < chain.offered.of:
        figures = units.difference(overall.estimate), units.span(overall.calibrated)
        rows.append(["  effect in all episodes", "", "", *figures])
    title = f"The chain of {chain.tool}, under {' against '.join(sides)}"
    return Table(
        title, ["link", "episodes", "others", "estimate", f"{level} interval"], rows, links=links
    )


def _links(
    chain: ToolChain, study: Study
) -> Iterator[tuple[str, Link | None, Units | None, tuple[str, str]]]:
    """Each with the units of its effect, or None for a share, and what its two lists hold."""
    tool, score = chain.tool, chain.score
    yield "offered", chain.offered, None, (f"{tool} was offered", f"{tool} was not offered")
    yield (
        "invoked",
        chain.invoked,
        None,
        (f"{tool} was called", f"{tool} was offered, and not called"),
    )
    reached = f"a result of {tool} reached the model", f"{tool} was called, and no result followed"
    yield "delivered", chain.delivered, None, reached
    without = f"without {tool}'s result"
    acted = (
        f"the next action differed {without}, if only by chance",
        f"the next action was the same {without}",
    )
    yield "changed the next action", chain.next_action, Units.PERCENT, acted
    scored = f"the score differed {without}, if only by chance", f"the score was the same {without}"
    yield f"changed the score{in_unit(study)}", score, units_of(study), scored


def _figures(link: Link, effect_in: Units | None) -> tuple[str, str]:
    if link.estimate is None:
        return "", ""
    if effect_in:
        return effect_in.difference(link.estimate), effect_in.span(link.calibrated)
    interval = level_span(link.calibrated, Units.PERCENT) if link.calibrated else "none"
    return Units.PERCENT.level(link.estimate), interval
