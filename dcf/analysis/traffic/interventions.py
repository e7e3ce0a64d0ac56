"""In which episodes each intervention really reached the model."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from dcf.analysis.results import Applied
from dcf.apis import APIS
from dcf.episode.records import Trajectory
from dcf.errors import suggestion
from dcf.interventions import InterventionEntry
from dcf.notices import Notice
from dcf.store.folder import Run
from dcf.store.split import edits_in


def applied_in(episodes: Sequence[Trajectory], condition: str, run: Run) -> dict[str, Applied]:
    """How often each intervention applied in one condition's episodes, by its label."""
    labels = run.manifest.protocol.conditions[condition].named_interventions
    if not labels:
        return {}
    calls = run.journal.calls
    applied: Counter[str] = Counter()
    unheeded: Counter[str] = Counter()
    for episode in episodes:
        edits = [edit for edit in edits_in(episode, calls).values() if not calls[edit.call].refusal]
        own = {label for edit in edits for label in edit.by if label not in edit.unheeded}
        applied.update(own)
        unheeded.update({label for edit in edits for label in edit.unheeded} - own)
    return {
        label: Applied(applied=applied[label], episodes=len(episodes), unheeded=unheeded[label])
        for label in labels
    }


def idle_interventions(
    applied: Mapping[str, Mapping[str, Applied]], tools: Callable[[], list[str]], run: Run
) -> dict[str, Notice]:
    """A blocker for each condition with an intervention that never applied.

    `tools` gives the tools that any condition was offered.
    """
    blockers = {}
    for name, counts in applied.items():
        entries = run.manifest.protocol.conditions[name].named_interventions
        reasons = [
            f"{label} never applied under {name}. {_why_idle(entries[label], count, tools())}"
            for label, count in counts.items()
            if count.episodes and not count.applied
        ]
        if reasons:
            text = " ".join([*reasons, "So this condition does not test it."])
            blockers[name] = Notice("idle-intervention", "blocker", text)
    return blockers


def _why_idle(entry: InterventionEntry, count: Applied, tools: Sequence[str]) -> str:
    if count.unheeded:
        return "The model was never made to call the tool; its server may ignore `tool_choice`."
    if entry.tool and entry.tool not in tools:
        return f"It was never offered. {suggestion(entry.tool, tools) if tools else 'No tool was.'}"
    if entry.withhold_result:
        return "No result of that tool was on its way to the model."
    return "It changed no request that the model answered."


def intervention_warnings(
    episodes: Sequence[Trajectory], condition: str, applied: Mapping[str, Applied], run: Run
) -> Iterator[Notice]:
    """Warnings about interventions that did only a part of what they say."""
    for label, entry in run.manifest.protocol.conditions[condition].named_interventions.items():
        count = applied[label]
        if count.unheeded and count.applied:
            text = (
                f"Under {condition}, the model did not make the call that {label} required in "
                f"{count.unheeded:,} of {count.episodes:,} episodes. They still count."
            )
            yield Notice("required-call-not-made", "warning", text)
        if not entry.remove_tool:
            continue
        if anyway := sum(entry.tool in _tools_called(each, run) for each in episodes):
            text = (
                f"Under {condition}, the model called {entry.tool} in {anyway:,} of "
                f"{len(episodes):,} episodes although it was not offered, and the agent may have "
                "run it. That hides a part of the tool's effect. A prompt may name the tool."
            )
            yield Notice("removed-tool-called", "warning", text)


def _tools_called(episode: Trajectory, run: Run) -> set[str]:
    records = (run.journal.calls[place] for place in episode.calls)
    return {call.name for record in records for call in APIS[record.api].calls(record)}
