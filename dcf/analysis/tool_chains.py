"""For each tool of an agent, the links from its offer to the score."""

from collections.abc import Collection, Iterator, Mapping

from dcf.agents.matching import masked
from dcf.analysis.failed_link import Evidence, diagnosis
from dcf.analysis.next_action import next_action_of, probed_at
from dcf.analysis.paired_units import Mean, PairedUnits
from dcf.analysis.results import Link, ToolChain
from dcf.analysis.tool_use import ToolUse, chat_request
from dcf.analysis.units import Units
from dcf.episode.messages import message_text
from dcf.protocol.pairs import Withholding, withholdings
from dcf.store.folder import Run
from dcf.store.split import Split, edits_in

Uses = Mapping[str, Mapping[str, ToolUse]]
"""By condition, and then by unit."""
_SHARE = (0.0, 1.0)


def tool_chains(units: PairedUnits, uses: Uses, written_in: Units) -> Iterator[ToolChain]:
    """One for each twin. Under the least changed condition, every tool has one even without."""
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
        yield _chain(twin.tool, twin.delivering, own, units, written_in, twin, max(1, ways))
    for tool, name in plainest.items():
        if not any((twin.tool, twin.delivering) == (tool, name) for twin in twins):
            yield _chain(tool, name, uses[name], units, written_in)


def _chain(
    tool: str,
    condition: str,
    uses: Mapping[str, ToolUse],
    units: PairedUnits,
    written_in: Units,
    twin: Withholding | None = None,
    ways: int = 1,
) -> ToolChain:
    def share(passed: Collection[str], among: Collection[str]) -> Mean:
        return units.mean(dict.fromkeys(among, 0.0) | dict.fromkeys(passed, 1.0), _SHARE)

    def counted(passed: list[str], among: Collection[str]) -> Link:
        return _link(passed, among, share(passed, among) if among else None)

    offered = counted([unit for unit in uses if tool in uses[unit].offered], uses)
    invoked = counted([u for u in offered.passed if tool in uses[u].invoked], offered.passed)
    delivered = counted([u for u in invoked.passed if tool in uses[u].delivered], invoked.passed)
    chain = ToolChain(
        tool=tool, condition=condition, offered=offered, invoked=invoked, delivered=delivered
    )
    sign = 0
    if twin:
        chain, sign = _with_effects(chain, twin, units, ways)
    ends = (offered.lost, invoked.lost, delivered.lost, delivered.passed)
    shares = [share(each, uses).interval() for each in ends]
    protocol = units.run.manifest.protocol
    unseen = sum(tool in uses[unit].may_follow for unit in delivered.lost)
    failed, statement = diagnosis(
        chain, Evidence(shares, sign, unseen, protocol.margin, protocol.probe, written_in)
    )
    if protocol.conditions[condition].intervene:
        statement = f"Under {condition}, {statement[0].lower()}{statement[1:]}"
    return chain.model_copy(update={"failed_link": failed, "statement": statement})


def _with_effects(
    chain: ToolChain, twin: Withholding, units: PairedUnits, ways: int
) -> tuple[ToolChain, int]:
    """With the sign of the effect on the score, where the data show one."""
    weights, run = {twin.delivering: 1.0, twin.withholding: -1.0}, units.run
    # Without `share`, the conditions are apart from their first call.
    splits = units.splits(weights) if run.manifest.protocol.share else {}
    parted = splits if run.manifest.protocol.share else units.episodes
    effect = units.effect(parted, weights) if parted else None
    gains = units.differences(parted, weights)
    at_the_result = {unit: split for unit, split in splits.items() if _is_at(split, twin, run)}
    probed = probed_at(at_the_result, run)
    probes = next_action_of(probed, units, ways)
    action = _link([unit for unit in probed if probed[unit].differed], probed, None)
    measured = {
        "withheld_in": twin.withholding,
        "probes": probes,
        "next_action": probes and action.model_copy(update=dict(probes.difference)),
        "score": _link([unit for unit in gains if gains[unit]], gains, effect),
        "overall": units.effect(units.episodes, weights).estimate(),
    }
    return chain.model_copy(update=measured), effect.sign(ways) if effect else 0


def _is_at(split: Split, twin: Withholding, run: Run) -> bool:
    """Whether they part at the result alone, and not sooner, as over a clock time."""
    side = [each.condition for each in split.episodes].index(twin.withholding)
    edit = edits_in(split.episodes[side], run.journal.calls).get(str(split.places[side]))
    if not (edit and twin.label in edit.by and all(split.places)):
        return False
    agent, histories = run.manifest.protocol.conditions[twin.withholding].agent, []
    for place in split.places:
        messages = chat_request(run, run.journal.calls[str(place)])["messages"]
        # A result's images follow it from the user, so only what leads up to the call is compared.
        turns = [n for n, each in enumerate(messages) if each["role"] == "assistant"]
        said = [message_text(each) for each in messages[: max(turns, default=-1) + 1]]
        histories.append(masked({"said": said}, agent.volatile if agent else ())[0])
    return histories[0] == histories[1]


def _link(passed: Collection[str], among: Collection[str], mean: Mean | None) -> Link:
    kept = set(passed)
    return Link(
        count=len(passed),
        of=len(among),
        **(dict(mean.estimate()) if mean else {}),
        passed=tuple(passed),
        lost=tuple(unit for unit in among if unit not in kept),
    )
