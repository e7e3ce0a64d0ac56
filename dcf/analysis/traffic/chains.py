"""The links from each tool's offer to the score, and the one that failed."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from dcf.analysis.results import Disagreement, Estimate, Interval, Link, LinkName, ToolChain
from dcf.analysis.traffic.parting import PairedUnits, next_action_of, probed_at, volatile_in
from dcf.analysis.traffic.tools import ToolUse, chat_request
from dcf.analysis.units import Units
from dcf.episode.messages import message_text
from dcf.protocol.schema import Withholding, withholdings
from dcf.stats.intervals import is_within, spans_zero
from dcf.store.folder import Run
from dcf.store.split import Split, edits_in

_SHARE = (0.0, 1.0)
_EARLY_LINKS: tuple[LinkName, ...] = ("offered", "invoked", "delivered")
_CANNOT_TELL = "the data cannot tell where most is lost"


@dataclass(frozen=True)
class Evidence:
    """What a diagnosis needs beside the chain's own figures."""

    ends: Sequence[Interval | None]
    """The share of episodes that is lost at each of the first three links, and the share left."""
    sign: int
    """The sign of the effect on the score, or 0 where the data show none."""
    unseen: int
    """The episodes with no delivery in which the result may have arrived in another form."""
    margin: float | None
    has_probe: bool
    units: Units


def tool_chains(
    units: PairedUnits, uses: Mapping[str, Mapping[str, ToolUse]]
) -> Iterator[ToolChain]:
    """A chain for each twin, and for every other tool under the least changed condition."""
    protocol = units.run.manifest.protocol
    conditions, twins = protocol.conditions, list(withholdings(protocol))
    ways = sum(any(t.tool in use.delivered for use in uses[t.delivering].values()) for t in twins)
    plainest: dict[str, str] = {}
    for name in sorted(uses, key=lambda name: len(conditions[name].intervene)):
        withheld = {entry.tool for entry in conditions[name].intervene if entry.withhold_result}
        offered = {tool for use in uses[name].values() for tool in use.offered}
        plainest |= dict.fromkeys(sorted(offered - withheld - plainest.keys()), name)
    for twin in twins:
        own = uses[twin.delivering]
        yield _chain(twin.tool, twin.delivering, own, units, twin, max(1, ways))
    for tool, name in plainest.items():
        if not any((twin.tool, twin.delivering) == (tool, name) for twin in twins):
            yield _chain(tool, name, uses[name], units)


def _chain(
    tool: str,
    condition: str,
    uses: Mapping[str, ToolUse],
    units: PairedUnits,
    twin: Withholding | None = None,
    ways: int = 1,
) -> ToolChain:
    offered = share_link([unit for unit in uses if tool in uses[unit].offered], uses, units)
    called = [unit for unit in offered.passed if tool in uses[unit].invoked]
    invoked = share_link(called, offered.passed, units)
    delivered = share_link([u for u in called if tool in uses[u].delivered], called, units)
    chain = ToolChain(
        tool=tool, condition=condition, offered=offered, invoked=invoked, delivered=delivered
    )
    sign = 0
    if twin:
        chain, sign = _with_effects(chain, twin, units, ways)
    ends = (offered.lost, invoked.lost, delivered.lost, delivered.passed)
    protocol = units.run.manifest.protocol
    evidence = Evidence(
        ends=[share_link(each, uses, units).calibrated for each in ends],
        sign=sign,
        unseen=sum(tool in uses[unit].may_follow for unit in delivered.lost),
        margin=protocol.margin,
        has_probe=protocol.probe,
        units=units.sample.units,
    )
    failed, clause = diagnosis(chain, evidence)
    if protocol.conditions[condition].intervene:
        statement = f"Under {condition}, {clause}"
    else:
        statement = clause[0].upper() + clause[1:]
    return chain.model_copy(update={"failed_link": failed, "statement": statement})


def _with_effects(
    chain: ToolChain, twin: Withholding, units: PairedUnits, ways: int
) -> tuple[ToolChain, int]:
    """The chain with its last two links, and the sign of the effect on the score."""
    weights, run = {twin.delivering: 1.0, twin.withholding: -1.0}, units.run
    # Without `share`, the conditions are apart from their first call.
    splits = units.splits(weights) if run.manifest.protocol.share else {}
    parted = splits if run.manifest.protocol.share else units.episodes
    effect = units.effect(parted, weights) if parted else None
    gains = units.differences(parted, weights)
    at_the_result = {unit: split for unit, split in splits.items() if _is_at(split, twin, run)}
    probed = probed_at(at_the_result, run)
    probes = next_action_of(probed, units, ways)
    differed = [unit for unit in probed if probed[unit].differed]
    alpha = units.sample.alpha
    low, high = (effect and effect.interval(alpha / ways)) or (0, 0)
    measured = {
        "withheld_in": twin.withholding,
        "probes": probes,
        "next_action": link_of(differed, probed, probes.difference) if probes else None,
        "score": link_of(
            [unit for unit in gains if gains[unit]],
            gains,
            effect.estimate(alpha) if effect else None,
        ),
        "overall": units.effect(units.episodes, weights).estimate(alpha),
    }
    return chain.model_copy(update=measured), (low > 0) - (high < 0)


def _is_at(split: Split, twin: Withholding, run: Run) -> bool:
    """Whether the twins part at the result alone, and not sooner, as over a clock time."""
    side = [each.condition for each in split.episodes].index(twin.withholding)
    if not (places := split.both_places):
        return False
    edit = edits_in(split.episodes[side], run.journal.calls).get(places[side])
    if not (edit and twin.label in edit.by):
        return False
    histories: list[list[str]] = []
    for place in places:
        messages = chat_request(run, run.journal.calls[place])["messages"]
        # A result's images follow it from the user, so only what leads up to the call is compared.
        turns = [n for n, each in enumerate(messages) if each["role"] == "assistant"]
        said = [message_text(each) for each in messages[: max(turns, default=-1) + 1]]
        histories.append(volatile_in(twin.withholding, run).masked(said))
    return histories[0] == histories[1]


def share_link(passed: Collection[str], among: Collection[str], units: PairedUnits) -> Link:
    """The link whose figure is the share of the units that passed."""
    by_unit = dict.fromkeys(among, 0.0) | dict.fromkeys(passed, 1.0)
    share = units.mean(by_unit, _SHARE).estimate(units.sample.alpha) if among else None
    return link_of(passed, among, share)


def link_of(passed: Collection[str], among: Collection[str], figure: Estimate | None) -> Link:
    kept = set(passed)
    return Link(
        count=len(passed),
        of=len(among),
        estimate=figure.estimate if figure else None,
        calibrated=figure.calibrated if figure else None,
        passed=tuple(passed),
        lost=tuple(unit for unit in among if unit not in kept),
    )


def diagnosis(chain: ToolChain, evidence: Evidence) -> tuple[LinkName | None, str]:
    """The link at which most is lost, if the data show one, and a clause that says so."""
    tool, probes, largest = chain.tool, chain.probes, _surely_largest(evidence.ends)
    changes = bool(probes and (probes.changed or probes.with_arguments.changed))
    acts = "change the next action, and " if changes else ""
    # Harm comes first, since mending an earlier link would only add to it.
    if evidence.sign < 0:
        effect = _effect(chain, evidence.units)
        return "score", f"most is lost at the score: {tool}'s results {acts}lower it ({effect})."
    helps = f"raise the score ({_effect(chain, evidence.units)})" if evidence.sign else ""
    is_hidden = 2 * evidence.unseen > len(chain.delivered.lost)
    if largest == _EARLY_LINKS.index("delivered") and is_hidden:
        return None, (
            f"{_CANNOT_TELL}: no result of {tool} was seen in {len(chain.delivered.lost):,} of "
            f"{chain.delivered.of:,} episodes that called it, but dcf cannot see one that the "
            "provider gives, or that the agent pastes into another message."
        )
    if largest is not None and largest < len(_EARLY_LINKS):
        rest = f", though its results {helps}" if helps else ""
        return _EARLY_LINKS[largest], f"{_early_loss(chain, _EARLY_LINKS[largest])}{rest}."
    reach = f"reached the model in {chain.delivered.count:,} of {chain.offered.of:,} episodes"
    if helps:
        return None, f"the chain holds: {tool}'s results {reach}, {acts or 'and '}{helps}."
    if largest is not None and probes and chain.score:
        is_alike = _is_mostly_alike(probes) and _is_mostly_alike(probes.with_arguments)
        if is_alike and not _hints_at_an_effect(chain):
            return "next_action", (
                f"most is lost at the next action: {tool}'s results {reach}, but it acts much "
                "the same without them. No effect on the score was detected, though a small one "
                f"is possible ({_effect(chain, evidence.units)})."
            )
        if changes and evidence.margin and is_within(chain.score.calibrated, evidence.margin):
            return "score", (
                f"most is lost at the score: {tool}'s results change the next action, but move "
                f"the score by less than the margin ({_effect(chain, evidence.units)})."
            )
    doubt = _doubt(chain, evidence, changes, largest is not None)
    return None, f"{_CANNOT_TELL}: {tool}'s results {reach}, {doubt}."


def _surely_largest(shares: Sequence[Interval | None]) -> int | None:
    """The index of the share whose interval lies above all the others."""
    if len(known := [each for each in shares if each]) < len(shares):
        return None
    best = max(range(len(known)), key=lambda index: known[index][0])
    others = (high for index, (_, high) in enumerate(known) if index != best)
    return best if known[best][0] > max(others) else None


def _is_mostly_alike(actions: Disagreement) -> bool:
    """Whether the difference is shown to be under half of the largest that it could be.

    Sides that never act alike give the largest, which is 1 - within. Where two samples of one side
    hardly ever agree, as with free text, this cannot be shown.
    """
    interval = actions.difference.calibrated
    return interval is not None and interval[1] < (1 - actions.within) / 2


def _hints_at_an_effect(chain: ToolChain) -> bool:
    """Whether an interval in the table leaves out zero, before any allowance for other chains."""
    assert chain.probes and chain.score
    excesses = (each.difference.calibrated for each in (chain.probes, chain.probes.with_arguments))
    estimate = chain.score.estimate or 0
    score = chain.score.calibrated or (estimate, estimate)
    return not spans_zero(score) or any(each and each[0] > 0 for each in excesses)


def _early_loss(chain: ToolChain, name: LinkName) -> str:
    link, tool = getattr(chain, name), chain.tool
    count = f"{link.count:,} of {link.of:,} episodes"
    if name == "offered":
        advice = "" if link.count else ", so check its name"
        return f"most is lost at the offer: {tool} was offered in {count}{advice}"
    if name == "invoked":
        return f"most is lost at invocation: the model called {tool} in {count} that offered it"
    return (
        f"most is lost at delivery: a result of {tool} reached the model in {count} that called "
        "it, which is right only for a tool that ends the agent's run"
    )


def _effect(chain: ToolChain, units: Units) -> str:
    score = chain.score
    assert score and score.estimate is not None
    where = " where the conditions parted" if score.of < chain.offered.of else ""
    return units.effect(score.estimate, score.calibrated) + where


def _doubt(chain: ToolChain, evidence: Evidence, changes: bool, most_arrive: bool) -> str:
    if not most_arrive:
        return "and no link loses clearly more of these episodes than the others"
    if not chain.withheld_in:
        return "but no condition differs from this one only in withholding them"
    if not evidence.has_probe:
        return "but the effect on the score is open, and the next action needs `probe: true`"
    if not chain.probes:
        return "but no probe could be taken at the call that first held one"
    if changes:
        return "and change the next action, but their effect on the score is not settled"
    if _hints_at_an_effect(chain):
        return "and seem to have an effect, but too few units show it to be sure"
    return "but the next action varies too much by chance to show whether they change it"
