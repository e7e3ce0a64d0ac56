"""For each tool of an agent, the links from its offer to the score."""

from collections.abc import Collection, Iterator, Mapping

from dcf.analysis.failed_link import Evidence, diagnosis
from dcf.analysis.next_action import next_action_of, probed_at
from dcf.analysis.paired_units import Mean, PairedUnits
from dcf.analysis.results import Link, ToolChain
from dcf.analysis.tool_use import ToolUse
from dcf.analysis.units import Units
from dcf.protocol.pairs import Withholding, withholdings
from dcf.store.split import Split, edits_in

Uses = Mapping[str, Mapping[str, ToolUse]]
"""By condition, and then by unit."""
_SHARE = (0.0, 1.0)


def tool_chains(units: PairedUnits, uses: Uses, written_in: Units) -> Iterator[ToolChain]:
    """A tool whose result no condition withholds has only its first three links."""
    twins = list(withholdings(units.run.manifest.protocol))
    for twin in twins:
        own = uses[twin.delivering]
        yield _chain(twin.tool, twin.delivering, own, units, written_in, twin, len(twins))
    known = {twin.tool for twin in twins}
    conditions = units.run.manifest.protocol.conditions
    for name in sorted(uses, key=lambda name: len(conditions[name].intervene)):
        for tool in sorted({tool for use in uses[name].values() for tool in use.offered} - known):
            known.add(tool)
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
    failed, statement = diagnosis(
        chain, Evidence(shares, sign, protocol.margin, protocol.probe, written_in)
    )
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
    at_the_result = {unit: split for unit, split in splits.items() if _is_at(split, twin, units)}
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


def _is_at(split: Split, twin: Withholding, units: PairedUnits) -> bool:
    """Conditions that part sooner, as over a clock time, show nothing of the result there."""
    for episode, place in zip(split.episodes, split.places, strict=True):
        edit = edits_in(episode, units.run.journal.calls).get(str(place))
        if episode.condition == twin.withholding and edit and twin.label in edit.by:
            return True
    return False


def _link(passed: Collection[str], among: Collection[str], mean: Mean | None) -> Link:
    kept = set(passed)
    return Link(
        count=len(passed),
        of=len(among),
        **(dict(mean.estimate()) if mean else {}),
        passed=tuple(passed),
        lost=tuple(unit for unit in among if unit not in kept),
    )
