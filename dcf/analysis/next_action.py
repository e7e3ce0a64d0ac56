"""With `probe`: whether two conditions act differently where they part, beyond chance.

Each side has two samples of its reply. The share of pairs that disagree across the sides, less the
share within a side, estimates half the squared distance between their distributions of actions.
"""

from collections.abc import Mapping, Sequence
from itertools import product
from statistics import fmean
from typing import NamedTuple

from dcf.agents.matching import masked
from dcf.agents.wire import APIS
from dcf.analysis.paired_units import PairedUnits
from dcf.analysis.results import Disagreement, NextAction
from dcf.episode.calls import probe_place
from dcf.episode.records import Trajectory
from dcf.episode.task import Task
from dcf.models.provider.transport import json_object
from dcf.store.folder import Run
from dcf.store.records import CallRecord
from dcf.store.split import Split

_EXTREMES = (-0.5, 1.0)
"""Of that difference in one unit."""


class Action(NamedTuple):
    named: object
    """The names of the tools that are called, or else the answer as it is read."""
    in_full: object
    """With the calls' arguments, or with the text of a reply that holds no answer."""


class Probed(NamedTuple):
    """Each side's actions in one unit. The first was executed."""

    one: tuple[Action, Action]
    other: tuple[Action, Action]

    @property
    def differed(self) -> bool:
        return self.one[0].named != self.other[0].named


def probed_at(splits: Mapping[str, Split], run: Run) -> dict[str, Probed]:
    """By unit, where all four samples were taken and none was refused."""
    calls, task, found = run.journal.calls, run.manifest.task(), {}
    for unit, split in splits.items():
        places = [each for p in split.places if p for each in (p, probe_place(p))]
        records = [calls[place] for place in places if place in calls and not calls[place].refusal]
        if len(records) == 4:
            one, other = split.episodes
            episodes = zip(records, (one, one, other, other), strict=True)
            a, b, c, d = (_action(record, episode, run, task) for record, episode in episodes)
            found[unit] = Probed((a, b), (c, d))
    return found


def next_action_of(
    probed: Mapping[str, Probed], units: PairedUnits, ways: int = 1
) -> NextAction | None:
    """`changed` allows for `ways` such tests."""
    if not probed:
        return None
    named, in_full = (_disagreement(probed, part, units, ways) for part in Action._fields)
    return NextAction(**dict(named), units=len(probed), with_arguments=in_full)


def _disagreement(
    probed: Mapping[str, Probed], part: str, units: PairedUnits, ways: int
) -> Disagreement:
    def share(pairs: Sequence[tuple[Action, Action]]) -> float:
        return fmean(getattr(first, part) != getattr(second, part) for first, second in pairs)

    across = {unit: share(list(product(*sides))) for unit, sides in probed.items()}
    within = {unit: share(sides) for unit, sides in probed.items()}
    excess = units.mean({unit: across[unit] - within[unit] for unit in probed}, _EXTREMES)
    return Disagreement(
        across=fmean(across.values()),
        within=fmean(within.values()),
        difference=excess.estimate(),
        changed=bool((strict := excess.interval(ways)) and strict[0] > 0),
    )


def _action(record: CallRecord, episode: Trajectory, run: Run, task: Task) -> Action:
    agent = run.manifest.protocol.conditions[episode.condition].agent
    volatile = agent.volatile if agent else ()
    if calls := sorted(
        APIS[record.api].calls(record), key=lambda call: (call.name, call.arguments)
    ):
        given = {"calls": [[c.name, json_object(c.arguments) or c.arguments] for c in calls]}
        return Action({call.name for call in calls}, masked(given, volatile)[0])
    effect = task.effect_of(episode.slot, record.reply)
    said = masked({"text": record.reply.text.strip()}, volatile)[0]
    return Action(effect, said if effect is None else effect)
