"""What the stored traffic shows: an agent's tools and failures, and which interventions applied."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from dcf.analysis.results import Applied, ConditionResult, Rate, Traffic
from dcf.apis import APIS
from dcf.apis.base import results_in, tools_in
from dcf.episode.messages import ENDINGS, AgentReport, Json, message_text
from dcf.episode.place import Place
from dcf.episode.records import Trajectory
from dcf.errors import suggestion
from dcf.interventions import InterventionEntry
from dcf.notices import Notice
from dcf.protocol.schema import Condition, Protocol
from dcf.store.folder import Run
from dcf.store.records import CallRecord
from dcf.store.split import edits_in

_HARMLESS = re.compile(
    r"(HEAD|OPTIONS) .*|GET (/v1)?/?|POST /api/show"
    r"|GET .*/(models(/.*)?|model/info|tags|version|props|status|ping)/?"
    r"|.*/(health\w*|ready\w*|livez?|metrics|traces|logs|telemetry)(/.*)?"
)
"""The routes of health checks and telemetry, on which no answer depends."""


@dataclass
class ToolUse:
    """How far each tool got in one episode, with the place of the first call that got so far."""

    offered: dict[str, Place] = field(default_factory=dict)
    invoked: dict[str, Place] = field(default_factory=dict)
    delivered: dict[str, Place] = field(default_factory=dict)
    """The tools of which a result was in a request that the model answered."""
    may_follow: set[str] = field(default_factory=set)
    """The tools whose result could have reached the model in a form that dcf cannot see."""
    watched: set[str] = field(default_factory=set)
    """The names under `watch` whose text reached the model."""


class RunTraffic:
    """The tools and interventions of the episodes that count."""

    def __init__(self, run: Run, episodes: Mapping[str, Sequence[Trajectory]]) -> None:
        self._run, self._episodes = run, episodes
        self._conditions = run.manifest.protocol.conditions
        self.applied = {name: _applied_in(own, name, run) for name, own in episodes.items()}
        self.idle = dict(self._idle_notices())
        """A blocker for each condition with an intervention that never applied."""
        self.blockers = (*gate_blockers(run), *self.idle.values())

    @cached_property
    def uses(self) -> dict[str, dict[str, ToolUse]]:
        """Each episode's use of tools, by condition and then by unit."""
        return {
            name: {each.slot.unit: tool_use(each, self._run) for each in self._episodes[name]}
            for name, condition in self._conditions.items()
            if condition.has_traffic
        }

    def under(self, name: str) -> Traffic | None:
        if name not in self.uses:
            return None
        uses = self.uses[name].values()
        return traffic_of(self._episodes[name], uses, self._conditions[name], self._run)

    def outcomes(self, episodes: Sequence[Trajectory]) -> dict[str, list[float]]:
        """Whether each episode called each tool, and was delivered each watched text."""
        uses = [self.uses.get(each.condition, {}).get(each.slot.unit) for each in episodes]
        outcomes = {
            f"invocation:{tool}": [float(tool in use.invoked) if use else math.nan for use in uses]
            for tool in sorted({tool for use in uses if use for tool in use.offered})
        }
        for name in dict.fromkeys(n for each in self._conditions.values() for n in each.watch):
            outcomes[f"delivery:{name}"] = [
                float(name in use.watched)
                if use and name in self._conditions[each.condition].watch
                else math.nan
                for each, use in zip(episodes, uses, strict=True)
            ]
        return outcomes

    def notices(self) -> Iterator[Notice]:
        yield from _agent_warnings(self._run)
        for name, applied in self.applied.items():
            yield from _intervention_warnings(self._episodes[name], name, applied, self._run)

    def _idle_notices(self) -> Iterator[tuple[str, Notice]]:
        for name, counts in self.applied.items():
            entries = self._conditions[name].named_interventions
            reasons = [
                f"{label} never applied under {name}. {self._why_idle(entries[label], count)}"
                for label, count in counts.items()
                if count.episodes and not count.applied
            ]
            if reasons:
                text = f"{' '.join(reasons)} So this condition does not test it."
                yield name, Notice("idle-intervention", "blocker", text)

    def _why_idle(self, entry: InterventionEntry, count: Applied) -> str:
        if count.unheeded:
            return "The model was never made to call the tool; its server may ignore `tool_choice`."
        uses = (use for by_unit in self.uses.values() for use in by_unit.values())
        tools = sorted({tool for use in uses for tool in use.offered})
        if entry.tool and entry.tool not in tools:
            hint = suggestion(entry.tool, tools) if tools else "No tool was."
            return f"It was never offered. {hint}"
        if entry.withhold_result:
            return "No result of that tool was on its way to the model."
        return "It changed no request that the model answered."


def tool_use(episode: Trajectory, run: Run) -> ToolUse:
    use = ToolUse()
    called: dict[str, str] = {}  # The tool of each call so far, by the call's id.
    texts: set[str] = set()
    watch = run.manifest.protocol.conditions[episode.condition].watch
    for call in (run.journal.calls[place] for place in episode.calls):
        api = APIS[call.api]
        if call.refusal or not (call.is_a_models and api.purpose == "reply"):
            continue
        chat, made = api.as_chat(run.journal.request(call.place)), api.calls(call)
        if call.model in run.manifest.protocol.uncounted_models:
            continue  # It is no part of the agent.
        if watch:
            texts.update(map(message_text, chat.body["messages"]))
        use.may_follow |= {*use.invoked, *chat.built_in}
        for tool in tools_in(chat.body):
            use.offered.setdefault(tool, call.place)
        for answered, _ in results_in(chat.body, called):
            if answered in use.invoked:
                use.delivered.setdefault(answered, call.place)
        for each in made:
            if each.name in use.offered:
                use.invoked.setdefault(each.name, call.place)
        called |= {each.id: each.name for each in made}
    use.watched = {n for n, pattern in watch.items() if any(re.search(pattern, t) for t in texts)}
    return use


def chat_request(run: Run, call: CallRecord) -> Json:
    """A call's request in the chat format, whichever API it was written in."""
    return APIS[call.api].as_chat(run.journal.request(call.place)).body


def agent_reports(episode: Trajectory, run: Run) -> list[AgentReport]:
    reports = (run.journal.calls[place].reply.agent for place in episode.calls)
    return [report for report in reports if report]


def traffic_of(
    trajectories: Sequence[Trajectory], uses: Collection[ToolUse], condition: Condition, run: Run
) -> Traffic:
    """The counts for one condition's episodes."""
    offered = Counter(name for use in uses for name in use.offered)
    invoked = Counter(name for use in uses for name in use.invoked)
    delivered = Counter(name for use in uses for name in use.watched)
    failures: Counter[str] = Counter()
    for trajectory in trajectories:
        causes = [report.failure for report in agent_reports(trajectory, run) if report.failure]
        if causes:
            failures[causes[0]] += 1
    episodes = len(trajectories)
    failed = Rate(count=failures.total(), of=episodes, reasons=dict(sorted(failures.items())))
    return Traffic(
        episodes=episodes,
        invocation={name: Rate(count=invoked[name], of=offered[name]) for name in sorted(offered)},
        delivery={name: Rate(count=delivered[name], of=episodes) for name in condition.watch},
        failures=failed if condition.agent else None,
    )


def traffic_rates(results: Mapping[str, ConditionResult], protocol: Protocol) -> dict[str, Rate]:
    """The rates over all conditions, under names such as `invocation:calculator`."""
    rates: dict[str, Rate] = {}
    for condition, result in results.items():
        if not (traffic := result.traffic):
            continue
        # A call that was required says nothing of how often the model chooses to make one.
        forced = {e.tool for e in protocol.conditions[condition].intervene if e.require_tool}
        own = {f"invocation:{n}": rate for n, rate in traffic.invocation.items() if n not in forced}
        own |= {f"delivery:{name}": rate for name, rate in traffic.delivery.items()}
        if traffic.failures:
            own["agent_failures"] = traffic.failures
        for name, rate in own.items():
            old = rates.get(name, Rate(count=0, of=0))
            reasons = dict(Counter(old.reasons) + Counter(rate.reasons))
            rates[name] = Rate(count=old.count + rate.count, of=old.of + rate.of, reasons=reasons)
    return rates


def _agent_warnings(run: Run) -> Iterator[Notice]:
    runs = [(call, call.reply.agent) for call in run.journal.calls.values() if call.reply.agent]
    totals = Counter(call.model for call, _ in runs)
    for name, count in Counter(call.model for call, _ in runs if call.is_unmetered).items():
        text = (
            f"{name} made no call through dcf in {count} of {totals[name]} runs, so its cost is "
            "unknown. Check that it takes its address from OPENAI_BASE_URL or "
            "ANTHROPIC_BASE_URL."
        )
        yield Notice("agent-unmetered", "warning", text)
    for name in totals:
        endings = Counter(r.failure for call, r in runs if call.model == name and r.failure)
        if endings:
            how = ", ".join(f"{ENDINGS[cause]} in {n}" for cause, n in sorted(endings.items()))
            text = f"{name} failed in {endings.total()} of {totals[name]} runs: it {how}."
            yield Notice("agent-failed", "warning", text)
    if reworded := sum(bool(report.reworded) for _, report in runs):
        text = (
            f"In {reworded:,} runs, an agent that was started again asked in other words, and got "
            "its earlier replies by position. If those words matter, seed them by DCF_ITEM."
        )
        yield Notice("replayed-by-position", "warning", text)
    made = [run.journal.calls[place] for _, report in runs for place in report.calls]
    if refused := [call.refusal for call in made if call.refusal]:
        text = (
            f"The provider refused {len(refused)} of the agents' {len(made)} requests, and the "
            f"scores include that. The first: {str(refused[0].body)[:200]}"
        )
        yield Notice("requests-refused", "warning", text)
    yield from _left_out(made)


def _left_out(calls: Sequence[CallRecord]) -> Iterator[Notice]:
    for model in sorted({call.model for call in calls}):
        own = [call for call in calls if call.model == model]
        if counts := Counter(name for call in own for name in call.left_out):
            names = ", ".join(f"{name} ({count})" for name, count in sorted(counts.items()))
            text = (
                f"The route to {model} cannot carry all that the agents sent. Their "
                f"{len(own)} requests went without these, as often as shown: {names}."
            )
            yield Notice("settings-left-out", "warning", text)
        responses = [c.reply.response for c in own if APIS[c.api].purpose == "count"]
        if None in responses:
            text = f"{model} cannot count tokens in the agents' API, so they got rough estimates."
            yield Notice("token-counts-estimated", "warning", text)


def gate_blockers(run: Run) -> Iterator[Notice]:
    """A blocker for each of the commonest calls of an agent that dcf could not answer."""
    episodes: dict[str, Counter[str]] = defaultdict(Counter)
    for trajectory in run.trajectories:
        reports = agent_reports(trajectory, run)
        for cause in {cause for report in reports for cause in _unanswered(report)}:
            episodes[cause][trajectory.condition] += 1
    for cause in sorted(episodes, key=lambda cause: (-episodes[cause].total(), cause))[:5]:
        where = ", ".join(f"{n} under {name}" for name, n in sorted(episodes[cause].items()))
        text = (
            f"{cause} The call failed (episodes: {where}), so the scores do not measure the "
            "agent as it is meant to work."
        )
        yield Notice("call-not-served", "blocker", text)


def _unanswered(report: AgentReport) -> Iterator[str]:
    yield from report.declined
    for route in report.unserved:
        if not _HARMLESS.fullmatch(route):
            yield f"An agent called {route}, which dcf did not serve. Send it to another address."


def _applied_in(episodes: Sequence[Trajectory], condition: str, run: Run) -> dict[str, Applied]:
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


def _intervention_warnings(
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
