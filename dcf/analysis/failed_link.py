"""The link of a tool's chain at which most is lost, in one sentence."""

from collections.abc import Sequence
from dataclasses import dataclass

from dcf.analysis.results import Disagreement, Interval, LinkName, ToolChain
from dcf.analysis.units import Units
from dcf.stats.intervals import is_within, spans_zero

_EARLY_LINKS: tuple[LinkName, ...] = ("offered", "invoked", "delivered")
_CANNOT_TELL = "The data cannot tell where most is lost"


@dataclass(frozen=True)
class Evidence:
    ends: Sequence[Interval | None]
    """The share of episodes that is lost at each of the first three links, and the share left."""
    sign: int
    """Of the effect on the score, where the data show one."""
    unseen: int
    """The episodes with no delivery in which the result may have arrived in another form."""
    margin: float | None
    has_probe: bool
    units: Units


def diagnosis(chain: ToolChain, evidence: Evidence) -> tuple[LinkName | None, str]:
    tool, probes, largest = chain.tool, chain.probes, _surely_largest(evidence.ends)
    changes = bool(probes and (probes.changed or probes.with_arguments.changed))
    acts = "change the next action, and " * changes
    # Harm comes first, since mending an earlier link would only add to it.
    if evidence.sign < 0:
        effect = _effect(chain, evidence.units)
        return "score", f"Most is lost at the score: {tool}'s results {acts}lower it ({effect})."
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
        return None, f"The chain holds: {tool}'s results {reach}, {acts or 'and '}{helps}."
    if largest is not None and probes and chain.score:
        is_alike = _is_mostly_alike(probes) and _is_mostly_alike(probes.with_arguments)
        if is_alike and not _hints_at_an_effect(chain):
            return "next_action", (
                f"Most is lost at the next action: {tool}'s results {reach}, but it acts much "
                "the same without them. No effect on the score was detected, though a small one "
                f"is possible ({_effect(chain, evidence.units)})."
            )
        if changes and evidence.margin and is_within(chain.score.calibrated, evidence.margin):
            return "score", (
                f"Most is lost at the score: {tool}'s results change the next action, but move "
                f"the score by less than the margin ({_effect(chain, evidence.units)})."
            )
    doubt = _doubt(chain, evidence, changes, largest is not None)
    return None, f"{_CANNOT_TELL}: {tool}'s results {reach}, {doubt}."


def _surely_largest(shares: Sequence[Interval | None]) -> int | None:
    """The one whose interval lies above all the others."""
    if len(known := [each for each in shares if each]) < len(shares):
        return None
    best = max(range(len(known)), key=lambda index: known[index][0])
    others = (high for index, (_, high) in enumerate(known) if index != best)
    return best if known[best][0] > max(others) else None


def _is_mostly_alike(actions: Disagreement) -> bool:
    """The difference is at most 1 - within, if the sides never act alike. Is it under half that?

    Where two samples of one side hardly ever agree, as with free text, it cannot be shown to be.
    """
    interval = actions.difference.calibrated
    return interval is not None and interval[1] < (1 - actions.within) / 2


def _hints_at_an_effect(chain: ToolChain) -> bool:
    """At the level that the table shows, before any allowance for other chains."""
    assert chain.probes and chain.score
    excesses = (each.difference.calibrated for each in (chain.probes, chain.probes.with_arguments))
    score = chain.score.calibrated or (chain.score.estimate or 0,) * 2
    return not spans_zero(score) or any(each and each[0] > 0 for each in excesses)


def _early_loss(chain: ToolChain, name: LinkName) -> str:
    link, tool = getattr(chain, name), chain.tool
    count = f"{link.count:,} of {link.of:,} episodes"
    return {
        "offered": f"Most is lost at the offer: {tool} was offered in {count}"
        + ", so check its name" * (not link.count),
        "invoked": f"Most is lost at invocation: the model called {tool} in {count} "
        "that offered it",
        "delivered": f"Most is lost at delivery: a result of {tool} reached the model in {count} "
        "that called it, which is right only for a tool that ends the agent's run",
    }[name]


def _effect(chain: ToolChain, units: Units) -> str:
    score = chain.score
    assert score and score.estimate is not None
    interval = f" {units.span(score.calibrated)}" if score.calibrated else ""
    where = " where the conditions parted" * (score.of < chain.offered.of)
    return f"{units.difference(score.estimate)}{interval}{where}"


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
