"""What the stored traffic shows: an agent's tools and failures, and what reached the model."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dcf.analysis.results import Rate, Traffic
from dcf.analysis.spend import usage_of
from dcf.episode.calls import AGENT
from dcf.episode.messages import Json, message_text
from dcf.episode.records import Trajectory
from dcf.protocol.schema import Condition
from dcf.store.folder import Run
from dcf.store.records import CallRecord

_HARMLESS = re.compile(
    r"(HEAD|OPTIONS) .*|GET (/v1)?/?|POST /api/show"
    r"|GET .*/(models(/.*)?|model/info|tags|version|props|status|ping)/?"
    r"|.*/(health\w*|ready\w*|livez?|metrics|traces|logs|telemetry)(/.*)?"
)
"""Probes and telemetry, on which no answer depends."""


def traffic_of(
    trajectories: Sequence[Trajectory], condition: Condition, run: Run
) -> Traffic | None:
    """For one condition's episodes."""
    if not (condition.agent or condition.watch):
        return None
    offered: Counter[str] = Counter()
    invoked: Counter[str] = Counter()
    delivered: Counter[str] = Counter()
    failures: Counter[str] = Counter()
    for trajectory in trajectories:
        calls = [run.journal.calls[place] for place in trajectory.calls]
        answered = [call for call in calls if call.attempt and not call.was_refused]
        requests = [run.journal.request(call.place) for call in answered]
        tools = {name for request in requests for name in _offered(request)}
        offered.update(tools)
        invoked.update(tools & {name for call in answered for name in _invoked(call)})
        texts = {message_text(message) for request in requests for message in request["messages"]}
        delivered.update(
            n for n, pattern in condition.watch.items() if any(re.search(pattern, t) for t in texts)
        )
        causes = [call.reply.agent.failure for call in calls if call.reply.agent]
        failures.update(list(filter(None, causes))[:1])
    episodes = len(trajectories)
    return Traffic(
        episodes=episodes,
        invocation={name: Rate(count=invoked[name], of=offered[name]) for name in sorted(offered)},
        delivery={name: Rate(count=delivered[name], of=episodes) for name in condition.watch},
        failures=Rate(count=failures.total(), of=episodes, reasons=dict(sorted(failures.items())))
        if condition.agent
        else None,
    )


def traffic_rates(by_condition: Mapping[str, Traffic | None]) -> dict[str, Rate]:
    """Over all conditions, under names such as `invocation:calculator`."""
    rates: dict[str, Rate] = {}
    for traffic in filter(None, by_condition.values()):
        own = {f"invocation:{name}": rate for name, rate in traffic.invocation.items()}
        own |= {f"delivery:{name}": rate for name, rate in traffic.delivery.items()}
        own |= {"agent_failures": traffic.failures} if traffic.failures else {}
        for name, rate in own.items():
            sum_ = rates.get(name, Rate(count=0, of=0))
            reasons = dict(Counter(sum_.reasons) + Counter(rate.reasons))
            rates[name] = Rate(count=sum_.count + rate.count, of=sum_.of + rate.of, reasons=reasons)
    return rates


def agent_warnings(run: Run) -> Iterator[str]:
    runs = [call for call in run.journal.calls.values() if call.reply.agent]
    totals = Counter(call.model for call in runs)
    for name, count in Counter(call.model for call in runs if call.is_unmetered).items():
        yield (
            f"{name} made no call through dcf in {count} of {totals[name]} runs, so its cost is "
            "unknown. Check that it takes its address from OPENAI_BASE_URL."
        )
    for name, count in Counter(
        c.model for c in runs if c.reply.agent and c.reply.agent.failure
    ).items():
        yield f"{name} failed in {count} of {totals[name]} runs, which count against it."
    made = [run.journal.calls[p] for c in runs if c.reply.agent for p in c.reply.agent.calls]
    if refused := [call for call in made if call.was_refused]:
        yield (
            f"The provider refused {len(refused)} of the agents' {len(made)} requests, and the "
            f"scores include that. The first: {str(refused[0].reply.carried['response'])[:200]}"
        )
    yield from _paid_again(run)


def _paid_again(run: Run) -> Iterator[str]:
    """Calls of an agent's interrupted run that its finished run did not make."""
    calls = run.journal.calls
    used = {p: set(call.reply.agent.calls) for p, call in calls.items() if call.reply.agent}
    unused = [
        call
        for place, call in calls.items()
        if (holder := place.rpartition(":")[0]) in used and place not in used[holder]
        if call.role == AGENT and not call.was_refused
    ]
    if unused:
        usd = usage_of(unused).usd
        amount = "at an unknown price" if usd is None else f"${usd:.4f}"
        yield (
            f"{len(unused)} calls ({amount}) were paid for again, because an agent's requests "
            "differed when it was started anew. The run's cost includes them, and no condition's "
            "does. Keep times and random ids out of the agent's messages."
        )


def gate_blockers(run: Run) -> Iterator[str]:
    episodes: dict[str, Counter[str]] = defaultdict(Counter)
    for trajectory in run.trajectories:
        reports = (run.journal.calls[place].reply.agent for place in trajectory.calls)
        for route in {route for report in reports if report for route in report.unserved}:
            if not _HARMLESS.fullmatch(route):
                episodes[route][trajectory.condition] += 1
    for route in sorted(episodes, key=lambda route: (-episodes[route].total(), route))[:5]:
        where = ", ".join(
            f"{count} under {name}" for name, count in sorted(episodes[route].items())
        )
        yield (
            f"An agent called {route}, which dcf does not serve (episodes: {where}). The call "
            "failed, so the scores do not measure the agent as it is meant to work. Have it use "
            "chat completions, or send that call to another address."
        )


def _offered(request: Json) -> Iterator[str]:
    functions = request.get("functions")
    yield from _names(
        [*(request.get("tools") or ()), *(functions if isinstance(functions, list) else ())]
    )


def _invoked(call: CallRecord) -> Iterator[str]:
    choices = call.reply.carried.get("response", {}).get("choices") if call.role == AGENT else None
    for choice in choices or ():
        message = choice.get("message") or {}
        yield from _names([*(message.get("tool_calls") or ()), message.get("function_call")])


def _names(entries: list[Any]) -> Iterator[str]:
    for entry in entries:
        named = (
            (entry.get("function") or entry.get("custom") or entry)
            if isinstance(entry, dict)
            else None
        )
        if isinstance(named, dict) and named.get("name"):
            yield str(named["name"])
