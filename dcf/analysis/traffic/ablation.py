"""From a run of an agent, the study that tests each of its tools, and what that would cost."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dcf.analysis.results import Usage
from dcf.analysis.spend import usage_of
from dcf.analysis.traffic.tools import ToolUse, tool_use
from dcf.episode.place import Place
from dcf.episode.records import Trajectory
from dcf.errors import InputError, suggestion
from dcf.interventions import InterventionEntry
from dcf.protocol.schema import MAX_CONDITIONS, Condition, Contrast, Protocol, Reported
from dcf.store.folder import Run

_MOST_TOOLS = (MAX_CONDITIONS - 1) // 4
_BASE = "plain"

Episodes = Sequence[tuple[Trajectory, ToolUse]]


@dataclass(frozen=True, kw_only=True)
class SeenTool:
    """A tool, and how many episodes offered it, invoked it and delivered its result."""

    name: str
    offered: int
    invoked: int
    delivered: int

    @property
    def is_rare(self) -> bool:
        """Whether the tool's results can be tested only by making the model call it."""
        return 2 * self.invoked < self.offered and bool(self.delivered or not self.invoked)


@dataclass(frozen=True, kw_only=True)
class Ablation:
    protocol: Protocol
    condition: str
    """The run's condition that the study starts from."""
    tools: Sequence[SeenTool]
    left_out: Sequence[str]
    """The tools for which there is no room."""
    sampled: Usage
    """What the study would have taken on the episodes that were played."""
    scale: float
    """The whole study's episodes, as a multiple of those that were played."""


def ablation_of(run: Run, condition: str | None, study_name: str) -> Ablation:
    old = run.manifest.protocol
    name, episodes = _episodes_with_tools(run, condition)
    uses = [use for _, use in episodes]
    tools = [
        SeenTool(
            name=tool,
            offered=sum(tool in use.offered for use in uses),
            invoked=sum(tool in use.invoked for use in uses),
            delivered=sum(tool in use.delivered for use in uses),
        )
        for tool in {tool for use in uses for tool in use.offered}
    ]
    tools.sort(key=lambda tool: (-tool.delivered, -tool.invoked, tool.name))
    base, kept = old.conditions[name], tools[:_MOST_TOOLS]
    conditions, contrasts = {_BASE: base}, []
    for tool in kept:
        for twin, added, (first, second) in _twins(tool, conditions):
            entries = (InterventionEntry.model_validate({kind: tool.name}) for kind in added)
            conditions[twin] = base.model_copy(update={"intervene": (*base.intervene, *entries)})
            contrasts.append(Contrast(name=f"{first} - {second}", weights={first: 1, second: -1}))
    unused = {n for each in old.conditions.values() for n in each.extension_names}
    unused -= base.extension_names
    changes = {
        "name": study_name,
        "question": "Do this agent's tools change what it does, and its score?",
        "version": "1",
        "conditions": conditions,
        "contrasts": tuple(contrasts),
        "extensions": {key: code for key, code in old.extensions.items() if key not in unused},
        "share": True,
        "probe": True,
        "fork": False,
        "looks": 1,
        "reported": Reported(),
    }
    places = (place for episode, use in episodes for place in _paid_for(episode, use, kept))
    return Ablation(
        protocol=old.model_copy(update=changes),
        condition=name,
        tools=kept,
        left_out=[tool.name for tool in tools[_MOST_TOOLS:]],
        sampled=usage_of(run.journal.calls[place] for place in places),
        scale=old.blocks * run.manifest.units / len(episodes),
    )


def _episodes_with_tools(run: Run, wanted: str | None) -> tuple[str, Episodes]:
    agents = [name for name, each in run.manifest.protocol.conditions.items() if each.agent]
    if not agents:
        raise InputError(f"--ablate needs a run of an agent, and {run.folder} has no `agent`.")
    if wanted is not None and wanted not in agents:
        raise InputError(
            f"No condition with an agent is named '{wanted}'. {suggestion(wanted, agents)}"
        )
    if wanted:
        agents = [wanted]
    for name in agents:
        episodes = [(t, tool_use(t, run)) for t in run.trajectories if t.condition == name]
        if any(use.offered for _, use in episodes):
            return name, episodes
    raise InputError(
        f"No finished episode of {wanted or run.folder} offered the model a tool. dcf sees only "
        "the tools that an agent lists in its requests."
    )


def _twins(
    tool: SeenTool, taken: dict[str, Condition]
) -> Iterator[tuple[str, tuple[str, ...], tuple[str, str]]]:
    """Each condition's name and interventions, and the two sides of its contrast."""
    stem = re.sub(r"\W", "_", tool.name)[:60]
    while f"forced-{stem}".casefold() in map(str.casefold, taken):
        stem += "_"
    blind, without, forced = (f"{word}-{stem}" for word in ("blind", "without", "forced"))
    if tool.delivered:
        yield blind, ("withhold_result",), (_BASE, blind)
    yield without, ("remove_tool",), (_BASE, without)
    yield forced, ("require_tool",), (forced, _BASE)
    if tool.is_rare:
        both = f"forced-{blind}"
        yield both, ("require_tool", "withhold_result"), (forced, both)


def _paid_for(episode: Trajectory, use: ToolUse, tools: Sequence[SeenTool]) -> Iterator[Place]:
    """The places of an episode's calls, once for each condition that would make their like."""
    yield from episode.places
    probed = set()
    for tool in tools:
        # Removing and requiring part at the offer, and withholding at the result.
        offer, result = use.offered.get(tool.name), use.delivered.get(tool.name)
        partings = [offer, offer, result]
        if tool.is_rare:
            partings.append(offer)
        for place in filter(None, partings):
            yield from episode.places[episode.places.index(place) :]
            yield place  # That side's probe.
            probed.add(place)
    yield from probed
