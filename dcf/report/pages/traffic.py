"""What went on in the calls: the use of tools, the interventions, and each tool's chain."""

import json
from collections.abc import Collection, Iterator
from itertools import starmap

from dcf.analysis.results import (
    Disagreement,
    FileChain,
    Link,
    NextAction,
    Rate,
    Study,
    ToolChain,
    Traffic,
)
from dcf.analysis.traffic.tools import tool_use, traffic_of
from dcf.analysis.units import Units
from dcf.episode.records import Trajectory
from dcf.interventions import InterventionEntry
from dcf.protocol.schema import Condition
from dcf.report.page_parts import Cell, EpisodeFilter, Line, Page, Table, UnitList
from dcf.report.pages.looks import confidence
from dcf.report.wording import counted, fraction, in_unit, level_span, words
from dcf.store.folder import Run

_HEADLINES, _FEW_TOOLS = 4, 5
_TOOL_LINKS = {
    "offered": ("{tool} was offered", "{tool} was not offered"),
    "invoked": ("{tool} was called", "{tool} was offered, and not called"),
    "delivered": (
        "a result of {tool} reached the model",
        "{tool} was called, and no result followed",
    ),
    "next_action": (
        "the next action differed without {tool}'s result, if only by chance",
        "the next action was the same without {tool}'s result",
    ),
    "score": (
        "the score differed without {tool}'s result, if only by chance",
        "the score was the same without {tool}'s result",
    ),
}
"""What it means that a unit passed each link of a chain, and that it did not."""
_FILE_LINKS = {
    "listed": ("{tool} was listed", "{tool} was not listed"),
    "delivered": ("{tool} was delivered", "{tool} was not delivered"),
    "score": ("the scores differed", "the scores were the same"),
}
_HOW_TO_READ = (
    "Each of the first three links counts among the episodes that passed the one before. The last "
    "two set a condition against its twin, which withholds the results. Their counts include "
    "differences that arose by chance, and their estimates allow for that."
)


def traffic_table(study: Study) -> Page:
    rows: list[list[str]] = []
    links: dict[Cell, EpisodeFilter] = {}
    unused = _unused_tools(study)
    for name, condition in study.conditions.items():
        for label, rate in _rates(condition.traffic, unused):
            causes = ", ".join(f"{n} by {words(why)}" for why, n in rate.reasons.items())
            if rate.count:
                links[len(rows), 2] = EpisodeFilter(name, traffic=label)
            rows.append([name, f"{label} ({causes})" if causes else label, fraction(rate)])
        for path, rates in condition.files.items():
            rows += [[name, f"{path} {link}", fraction(rate)] for link, rate in rates if rate]
    header = ["condition", "in the traffic", "episodes"]
    return [Table("Invocation and delivery", header, rows, (0, 1), links)] if rows else []


def _unused_tools(study: Study) -> set[str]:
    """A coding agent's many tools that all were offered, and none called."""
    traffics = [each.traffic for each in study.conditions.values() if each.traffic]
    idle = [{tool for tool, rate in each.invocation.items() if not rate.count} for each in traffics]
    unused = set.intersection(*idle) if idle else set()
    has_files = any(each.files for each in study.conditions.values())
    return unused if has_files or len(unused) > _FEW_TOOLS else set()


def rate_lines(study: Study) -> Iterator[Line]:
    """A summary's rates of tools and watched texts, for each condition."""
    unused = _unused_tools(study)
    for name, condition in study.conditions.items():
        if traffic := condition.traffic:
            used = {tool: rate for tool, rate in traffic.invocation.items() if tool not in unused}
            rates = [f"invocation of {tool} {fraction(rate)}" for tool, rate in used.items()]
            rates += [
                f"delivery of {watch} {fraction(rate)}" for watch, rate in traffic.delivery.items()
            ]
            if rates:
                yield Line(f"Rates under {name}: {', '.join(rates)}.")


def traffic_labels(trajectory: Trajectory, run: Run) -> list[str]:
    """The rows of the table of invocation and delivery that count this episode."""
    condition = run.manifest.protocol.conditions[trajectory.condition]
    if not condition.has_traffic:
        return []
    traffic = traffic_of([trajectory], [tool_use(trajectory, run)], condition, run)
    return [label for label, rate in _rates(traffic) if rate.count]


def _rates(traffic: Traffic | None, unused: Collection[str] = ()) -> Iterator[tuple[str, Rate]]:
    if not traffic:
        return
    for tool, rate in traffic.invocation.items():
        if tool not in unused:
            yield f"{tool} offered", Rate(count=rate.of, of=traffic.episodes)
            yield f"{tool} invoked", rate
    for watch, rate in traffic.delivery.items():
        yield f"{watch} delivered", rate
    if traffic.failures:
        yield "agent failed", traffic.failures


def chain_tables(study: Study) -> Page:
    """How often each intervention applied, and then each tool's chain."""
    rows = [
        [name, label, f"{count.applied:,} of {count.episodes:,}"]
        for name, condition in study.conditions.items()
        for label, count in condition.interventions.items()
    ]
    header = ["condition", "intervention", "episodes in which it applied"]
    page: Page = [Table("Interventions", header, rows, text_columns=(0, 1))] if rows else []
    for chain in study.tool_chains:
        page += [_chain_table(chain, study), Line(chain.statement)]
        page += [Line(text, "note") for text in action_sentences(chain.probes)]
    if study.tool_chains:
        page.append(Line(_HOW_TO_READ, "note"))
    for file in study.file_chains:
        page += [_chain_table(file, study), Line(file.statement)]
    return page


def chain_headlines(study: Study) -> list[Line]:
    """The statements on the tools whose results were withheld, for a summary."""
    tested = {chain.tool for chain in study.tool_chains if chain.withheld_in}
    lines = [Line(chain.statement) for chain in study.tool_chains if chain.tool in tested]
    if len(lines) <= _HEADLINES:
        return lines
    more = counted(len(lines) - _HEADLINES, "more chain")
    return [*lines[:_HEADLINES], Line(f"The tables have {more}.")]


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


def _chain_table(chain: ToolChain | FileChain, study: Study) -> Table:
    is_tool = isinstance(chain, ToolChain)
    labels = {
        "next_action": "changed the next action",
        "score": f"changed the score{in_unit(study)}",
    }
    effect_units = {"next_action": Units.PERCENT, "score": study.units}
    rows: list[list[str]] = []
    links = {}
    for name, meanings in (_TOOL_LINKS if is_tool else _FILE_LINKS).items():
        label, link = labels.get(name, name), getattr(chain, name)
        if link is None:
            rows += [[label, "not measured", "", "", ""]] if is_tool else []
            continue
        for column, listed, meaning in zip((1, 2), (link.passed, link.lost), meanings, strict=True):
            if listed:
                sentence = f"In these units, {meaning.format(tool=chain.name)}."
                links[len(rows), column] = UnitList(sentence, listed, chain.sides)
        counts = [f"{link.count:,} of {link.of:,}", f"{link.of - link.count:,}"]
        rows.append([label, *counts, *_figures(link, effect_units.get(name))])
    if isinstance(chain, ToolChain) and (overall := chain.overall):
        figures = study.units.difference(overall.estimate), study.units.span(overall.calibrated)
        if chain.score and chain.score.of < chain.offered.of:
            rows.append(["  effect in all episodes", "", "", *figures])
    title = f"The chain of {chain.name}, under {' against '.join(chain.sides)}"
    header = ["link", "episodes", "others", "estimate", f"{confidence(study)} interval"]
    return Table(title, header, rows, links=links)


def _figures(link: Link, effect_in: Units | None) -> tuple[str, str]:
    """A link's estimate and interval: an effect in those units, or else a share."""
    if link.estimate is None:
        return "", ""
    if effect_in:
        return effect_in.difference(link.estimate), effect_in.span(link.calibrated)
    return Units.PERCENT.level(link.estimate), level_span(link.calibrated, Units.PERCENT)
