"""In which episodes each intervention really reached the model."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from dcf.analysis.results import Applied
from dcf.apis import APIS
from dcf.episode.records import Trajectory
from dcf.errors import suggestion
from dcf.interventions import InterventionEntry
from dcf.store.folder import Run
from dcf.store.split import edits_in


def applied_in(episodes: Sequence[Trajectory], condition: str, run: Run) -> dict[str, Applied]:
    """For one condition's episodes, by the interventions' labels."""
    labels = run.manifest.protocol.conditions[condition].named_interventions
    calls = run.journal.calls
    applied: Counter[str] = Counter()
    unheeded: Counter[str] = Counter()
    for episode in episodes if labels else ():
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
) -> dict[str, str]:
    """For each condition with an intervention that never applied, a warning.

    `tools` gives those that any condition was offered.
    """
    warnings = {}
    for name, counts in applied.items():
        entries = run.manifest.protocol.conditions[name].named_interventions
        if reasons := [
            f"{label} never applied under {name}. {_why_idle(entries[label], count, tools())}"
            for label, count in counts.items()
            if count.episodes and not count.applied
        ]:
            warnings[name] = " ".join([*reasons, "So this condition does not test it."])
    return warnings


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
) -> Iterator[str]:
    """For interventions that did only a part of what they say."""
    calls = run.journal.calls
    for label, entry in run.manifest.protocol.conditions[condition].named_interventions.items():
        if (count := applied[label]).unheeded and count.applied:
            yield (
                f"Under {condition}, the model did not make the call that {label} required in "
                f"{count.unheeded:,} of {count.episodes:,} episodes. They still count."
            )
        if entry.remove_tool and (
            anyway := sum(
                any(
                    c.name == entry.tool
                    for p in e.calls
                    for c in APIS[calls[p].api].calls(calls[p])
                )
                for e in episodes
            )
        ):
            yield (
                f"Under {condition}, the model called {entry.tool} in {anyway:,} of "
                f"{len(episodes):,} episodes although it was not offered, and the agent may have "
                "run it. That hides a part of the tool's effect. A prompt may name the tool."
            )
